"""The kinds of kernel. In each, `offer` tiles a pass, and `write` emits one thread's code."""
