"""Kernels as C source or objects, with headers, for computers without Python."""
