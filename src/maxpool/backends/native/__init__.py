"""The native back end: vector kernels written in Python and compiled by LLVM."""
