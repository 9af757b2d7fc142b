"""The GPU kernels.

Each kernel's module has `offer`, which divides the work among GPU threads, and `write`, which emits
the LLVM IR for one thread.
"""
