"""Zarr stores: bare arrays, and the groups that xarray writes. Formats 2 and 3."""
