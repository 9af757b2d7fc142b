"""Rasters, through rasterio. Import these modules only after `extras.require`."""
