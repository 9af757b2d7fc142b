"""Read and write files. `files.File` is the interface, which `disk` and `remote` implement."""
