"""What labelled data means, by the CF conventions and GDAL's and rioxarray's additions to them.

Everything here works on plain attributes and NumPy arrays, so that NetCDF, HDF5, Zarr, rasters and
xarray share one copy of each rule.
"""
