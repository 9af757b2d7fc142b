"""Read files of named arrays: NetCDF, HDF5, Zarr. `source` applies CF's rules to one array."""
