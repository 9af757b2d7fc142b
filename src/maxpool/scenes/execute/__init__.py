"""The tile job that every command builds, and its two executors: threads, and Dask."""
