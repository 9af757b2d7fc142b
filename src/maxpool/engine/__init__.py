"""The engine, which runs validated pooling calls with compiled kernels or with NumPy."""
