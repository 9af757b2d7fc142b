"""One module for each suite. `SUITES` in `benchmarks/__main__.py` lists them."""
