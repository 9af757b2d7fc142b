"""Files of named arrays with attributes. A format lists them, and `source` interprets one."""
