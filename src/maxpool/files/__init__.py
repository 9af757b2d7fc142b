"""Files in and out: a source is read tile by tile, and results go to staged outputs."""
