"""Runs a checked `Call`, on compiled kernels or on NumPy."""
