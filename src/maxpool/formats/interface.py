"""Define what the reader of a format is given, and what its writer has to do."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any, NamedTuple

import numpy as np

from ..boxes import Box
from ..labels.description import Description
from ..reporting import Note
from ..storage.location import Location
from .options import ReadOptions


class Opening(NamedTuple):
    """Everything that a format's reader is given in order to open a file as a `Source`."""

    location: Location
    note: Note
    cleanup: ExitStack  # The reader registers here what must be closed along with the source.
    options: ReadOptions
    # the bands that the user asked for; an alpha band among them is read as data
    bands: Sequence[int] = ()


# A function that writes an array of cells to one region (a tuple of slices) of an output. It is
# called once for each region. Missing cells already hold the output's nodata value, and may be
# masked as well.
Write = Callable[[Box, np.ndarray], None]
# A function that creates an output file. It takes the path, the array's description, the shape of
# the regions in which cells will be written, and a callback for messages to the user. It returns a
# context manager that yields a `Write`. The file is complete when that context exits without an
# error.
Writer = Callable[[Any, Description, Sequence[int], Note], AbstractContextManager[Write]]


def storable(dtype: np.dtype) -> np.dtype:
    """Return the narrowest of GDAL's and NetCDF's types that holds these values."""
    widened = {"bool": "uint8", "float16": "float32", "bfloat16": "float32"}
    return np.dtype(widened.get(dtype.name, dtype.name))
