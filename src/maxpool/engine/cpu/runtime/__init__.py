"""Launch compiled kernels, and divide their work among threads."""
