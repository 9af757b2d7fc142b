"""What labelled data means: CF, GDAL's and rioxarray's additions to it, ODIM, OME and GRIB.

Everything here works on plain attributes and NumPy arrays, so that every file format and xarray
share one copy of each rule. What is not understood gives None or `NotUnderstood`, never a default.
"""
