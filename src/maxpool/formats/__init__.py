"""Read and write file formats. Each has a module or a folder, and `registry` lists them all."""
