"""Read classic NetCDF and NetCDF-4 files, and write NetCDF-4."""
