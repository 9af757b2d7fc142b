"""Apply CF's rules to the formats that hold named arrays: NetCDF, HDF5 and Zarr."""
