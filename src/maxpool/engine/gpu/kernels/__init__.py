"""The GPU kernels. In each module, `offer` divides the work and `write` emits a thread's code."""
