"""Crop an input to a bounding box, mask its cells, or join several inputs into a mosaic."""
