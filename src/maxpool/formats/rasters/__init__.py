"""Read and write rasters with rasterio.

rasterio is optional. Call `extras.require` before importing these modules, so that a user who lacks
it is told what to install.
"""
