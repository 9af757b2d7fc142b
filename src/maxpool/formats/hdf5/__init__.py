"""Read plain HDF5 files, and handle the compressed chunks of both HDF5 and NetCDF-4."""
