"""The benchmarks. In a clone, `python -m benchmarks` lists the suites and runs one.

    suites/       one module for each suite
    peers/        the other libraries and programs, each set up the way that is fastest for it
    timing.py     the timer, for calls in this process and for whole commands
    tables.py     the writer of Markdown tables
    options.py    the options that several suites take
    arrays.py     the arrays that are pooled
    inputs.py     the files that are read
    versions.py   the comparison of two versions of maxpool (`--against`)
    cluster.py    a Dask cluster on loopback
    pytorch.py    what the suites for PyTorch share

To add a suite, write a module in `suites/` with `add_arguments(parser)` and `run(options)`, and
give it a line in `SUITES` in `__main__.py`. Its docstring becomes its `--help`.
"""

from pathlib import Path

FOLDER = Path(__file__).resolve().parent
REPOSITORY = FOLDER.parent
