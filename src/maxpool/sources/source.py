"""Define `Source`: an array's metadata, with a function that reads slices of the array."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from .. import dtypes
from ..boxes import Read
from ..labels.description import Description
from ..labels.georeferencing import Grid
from ..labels.layers import layer_position
from ..storage.files import File

MOST_COLOUR_CHANNELS = 4
# If all bands of one pixel take more than this many bytes, a Cloud Optimized GeoTIFF is written
# band-interleaved instead of pixel-interleaved.
LARGEST_INTERLEAVED_PIXEL = 128

# A header that claims more is taken to be corrupt: the whole Earth at 30 m has 0.9e12 pixels.
_MOST_CELLS = 10**12 - 1
_SHORTEST_READ_BYTES = 4096
_LARGEST_BLOCK_BYTES = 2 << 30  # GDAL cannot address a larger block.


class Source(NamedTuple):
    """An array that is read on demand from a file, or that is derived from such an array.

    It can be pickled, and read on several threads.
    """

    name: str  # the file's name, for messages
    description: Description
    read: Read
    chunks: tuple[int, ...] | None = None  # the shape of the blocks that the file decodes at once
    fortran: bool = False  # True if the first axis, not the last, is contiguous
    sequential: bool = False  # True if the file must be read from start to end, on one thread
    files: tuple[File, ...] = ()  # the array's input files, which no output may overwrite

    @property
    def shape(self) -> tuple[int, ...]:
        return self.description.shape

    @property
    def dtype(self) -> np.dtype:
        return self.description.dtype

    @property
    def nodata(self) -> float | None:
        return self.description.nodata

    @property
    def grid(self) -> Grid:
        """Return the raster size and the georeferencing that all bands and time steps share."""
        return self.grid_of(None)

    def grid_of(self, layer: int | None) -> Grid:
        """Return the raster size and the georeferencing of one `layer` (a band or a time step).

        Georeferencing can change with time, as in a weather model whose grid follows a storm.
        """
        array = self.description
        return Grid(self.name, array.plane_shape, layer_position(array, layer, self.name))


def native_type(stored: np.dtype, name: str) -> np.dtype:
    """Return `stored` in this machine's byte order, or raise TypeError if it cannot be pooled."""
    return stored.newbyteorder("=") if is_complex(stored) else dtypes.result_dtype(stored, name)


def check_cells(what: str, shape: tuple[int, ...]) -> None:
    if prod(shape) > _MOST_CELLS:
        raise ValueError(
            f"{what} {' x '.join(map(str, shape))} cells, "
            f"and a file must have fewer than {_MOST_CELLS + 1:,}"
        )


def check_block(shape: Sequence[int], dtype: np.dtype) -> None:
    """Raise OSError if a file's chunks or tiles, of this `shape`, are larger than 2 GiB.

    Format libraries decode a whole chunk into memory, however few of its cells are wanted.
    """
    if prod(shape) * dtype.itemsize > _LARGEST_BLOCK_BYTES:
        raise OSError(
            f"it claims blocks of {' x '.join(map(str, shape))} cells, above 2 GiB each; "
            "save it in smaller chunks"
        )


def contiguous_chunks(ndim: int, dtype: np.dtype) -> tuple[int, ...]:
    """Return a chunk shape for an unchunked row-major array: the shortest efficient read."""
    return (*[1] * (ndim - 1), _SHORTEST_READ_BYTES // dtype.itemsize)


def common_chunks(chunks: Sequence[tuple[int, ...] | None]) -> tuple[int, ...]:
    """Return the largest chunk size along each axis, among files that are read together."""
    return tuple(map(max, zip(*filter(None, chunks), strict=True)))


def is_complex(dtype: np.dtype) -> bool:
    return dtype.kind == "c"
