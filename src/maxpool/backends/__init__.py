"""The two ways to run a plan: compiled kernels, and plain NumPy."""
