"""Read and publish files, on a disk or behind a URL."""
