"""What the cells of an array mean: its description, its dates, its units and its position.

Everything here works on plain attributes and NumPy arrays, so that every file format and xarray
share one copy of each rule. Metadata that is not understood gives None or `NotUnderstood`, never a
default.
"""
