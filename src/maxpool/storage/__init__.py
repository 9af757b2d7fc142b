"""Where bytes are kept. `files.File` is the interface, which `disk` and `remote` implement."""
