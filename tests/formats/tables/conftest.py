from text_io import feed, read, run  # noqa: F401
