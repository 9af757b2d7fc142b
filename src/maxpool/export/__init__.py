"""Export pooling kernels as C source or object files, for computers without Python."""
