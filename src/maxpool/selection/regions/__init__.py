"""Regions on the ground, such as a box or polygons, and the pixels whose centres they hold."""
