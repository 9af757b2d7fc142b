"""Plain HDF5 files, and the compressed chunks that NetCDF-4 shares with them."""
