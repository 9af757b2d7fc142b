"""NetCDF files: classic ones and NetCDF-4."""
