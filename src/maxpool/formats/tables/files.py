"""A table as the input or the output of a job. It is held in memory."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ... import dtypes, limits
from ...boxes import Box
from ...labels.description import Description, unnamed_dims
from ...reporting import Note
from ...sources import samples
from ...sources.source import Source, is_complex
from ..interface import Opening, Write
from .reader import read_table
from .writer import write_table


def open_table(opening: Opening) -> Source:
    name = opening.location.name
    path = opening.location.path if opening.location.original else name
    table = read_table(path, **opening.options.of_tables, note=opening.note)
    array = Description(unnamed_dims(2), table.shape, table.dtype)
    return Source(
        name, array._replace(mask="shared" if dtypes.is_masked(table) else ""), table.__getitem__
    )


@contextmanager
def table_writer(
    suffix: str, path: Path | None, array: Description, chunks: Sequence[int], note: Note
) -> Iterator[Write]:
    """Yield a function that collects cells, and at the end write them as a table.

    Without a `path` the table is printed, so a failed run prints nothing.
    """
    shape = array.shape
    if any(size > 1 for size in shape[:-2]):
        raise ValueError(
            f"a table has two axes, and the result has shape {shape}; "
            "choose one layer with `band`, or name a .npy, .tif, .nc or .zarr file as the output"
        )
    dtype = np.dtype(float) if is_complex(array.dtype) else array.dtype
    limits.check_fits(shape, dtype.itemsize + 1, "name a .npy or .tif file as the output")
    cells, absent = np.empty(shape, dtype), np.empty(shape, bool)

    def write(box: Box, values: np.ndarray) -> None:
        cells[box], absent[box] = samples.magnitudes(values), samples.missing(values, array.nodata)

    yield write
    table = np.ma.MaskedArray(cells, absent).reshape(shape[-2:])
    if path is None:
        write_table(table, sys.stdout.buffer)
    else:
        with open(path, "wb") as file:
            write_table(table, file, suffix)
