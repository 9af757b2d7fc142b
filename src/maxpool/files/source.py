"""The two ends of the streaming path: a source to read boxes from, and a result to write."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .. import dtypes
from ..conventions.georeferencing import Georeferencing
from ..geometry import Plan
from .metadata import CFMetadata, Metadata
from .reporting import Note

MOST_COLOUR_CHANNELS = 4
# A header that claims more is taken to be corrupt: the whole Earth at 30 m has 0.9e12 pixels.
_MOST_CELLS = 10**12 - 1
_SHORTEST_READ_BYTES = 4096
_LARGEST_BLOCK_BYTES = 2 << 30  # GDAL cannot count further

Box = tuple[slice, ...]  # a start and a stop for every axis


class Storage(NamedTuple):
    """How a file holds its cells."""

    type_name: str | None = None  # rasterio's, which has a complex integer
    compressed: bool = False
    has_mask: bool = False  # one for all bands, apart from alpha
    masks_differ: bool = False  # whether the bands mark their missing cells in different ways
    band_nodatas: tuple[float, ...] = ()  # the values that they use for it
    zarr_format: int | None = None


class Source:
    """An array in a file, and all that is known of it. Jobs and writers need nothing else.

    A subclass reads it, and sets whichever attributes it knows better.
    """

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    # Reading
    chunks: tuple[int, ...] | None = None  # the box that is read as cheaply as one of its cells
    fortran: bool = False  # whether the first axis, not the last, is contiguous
    sequential: bool = False  # whether reading has to go from start to end, on one thread
    files: tuple[str | Path, ...] = ()  # what no output may replace

    # Values
    nodata: float | None = None  # a stored value
    masked: bool = False  # whether `read` may return a masked array
    scales: tuple[float, ...] = (1.0,)  # one for all cells, or one per index of the first axis
    offsets: tuple[float, ...] = (0.0,)

    # Axes. Those that are neither rows nor columns hold layers, which count in row-major order.
    dims: tuple[str, ...] = ()  # their names, if they have any
    map_axes: tuple[int, int] | None = None  # the rows and the columns, if the file says which
    placement: Georeferencing | None = None  # of the `map_axes`
    band_numbers: Sequence[int] = ()  # of the layers, where they are not simply 1, 2, 3, ...
    layer_shape: tuple[int, ...] | None = None  # of the layers in a .npy file, if not their own

    # What an output of the same kind keeps
    metadata: Metadata | None = None
    labels: CFMetadata | None = None
    storage: Storage = Storage()

    def __init__(self, name: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.name = name
        self.shape = shape
        self.dtype = (
            dtype.newbyteorder("=") if is_complex(dtype) else dtypes.result_dtype(dtype, name)
        )

    def read(self, box: Box) -> np.ndarray:
        """The stored cells in a non-empty box. Several threads call it at once."""
        raise NotImplementedError

    def read_alpha(self, box: Box) -> np.ndarray | None:
        """The alpha band in the box's rows and columns, if there is one."""
        return None

    def close(self) -> None:
        """Release whatever reading holds."""

    def replace_nodata(self, value: float) -> None:
        """Skip `value` instead of the declared one."""
        dtypes.checked_nodata(np.dtype(float) if is_complex(self.dtype) else self.dtype, value)
        self.nodata = None if value != value and self.dtype.kind in "biu" else value

    @property
    def plane(self) -> tuple[int, int]:
        """The rows and columns: the map's, else the last two axes, but a photo's first two."""
        ndim = len(self.shape)
        if self.map_axes is not None:
            return self.map_axes
        if ndim not in (2, 3) and not (ndim > 3 and self.dims):
            raise ValueError(
                f"{self.name} has shape {self.shape} and does not say which axes are rows and "
                "columns; give an array of 2 or 3 axes"
            )
        is_photo = ndim == 3 and self.shape[2] <= MOST_COLOUR_CHANNELS < min(self.shape[:2])
        return (0, 1) if is_photo else (ndim - 2, ndim - 1)

    @property
    def map_dims(self) -> tuple[str, ...]:
        """The names of the `map_axes`, if there are such."""
        return tuple(self.dims[axis] for axis in self.map_axes or ()) if self.dims else ()

    @property
    def is_scaled(self) -> bool:
        return any(scale != 1 for scale in self.scales) or any(self.offsets)


class ArraySource(Source):
    """An array that is already in memory, such as a table."""

    def __init__(self, name: str, array: np.ndarray) -> None:
        super().__init__(name, array.shape, array.dtype)
        self.masked = dtypes.is_masked(array)
        self._array = array

    def read(self, box: Box) -> np.ndarray:
        return self._array[box]


class Result(NamedTuple):
    """What a writer will be given: the maxima of `source` by `plan`, or their coordinates."""

    source: Source
    plan: Plan
    is_coords: bool = False
    minimum: bool = False  # whether they are minima instead

    @property
    def shape(self) -> tuple[int, ...]:
        leading = (len(self.plan.axes),) if self.is_coords else ()
        return (*leading, *self.plan.out_shape)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.int64) if self.is_coords else self.source.dtype

    @property
    def nodata(self) -> float | None:
        return -1 if self.is_coords else self.source.nodata

    @property
    def may_be_masked(self) -> bool:
        """Whether only a mask can tell some windows to be empty."""
        is_exposed = self.nodata is None and self.dtype.kind in "biu"
        return is_exposed and (self.source.masked or has_empty_windows(self.plan))


# Takes each box of a result once, always on the same thread. Cells without data already hold
# their fill value, and may be masked as well.
Write = Callable[[Box, np.ndarray], None]
# Creates a file for a result; the file is complete when the context ends without an error.
Writer = Callable[[Path, Result, Note], AbstractContextManager[Write]]


def check_cells(what: str, shape: tuple[int, ...]) -> None:
    if prod(shape) > _MOST_CELLS:
        raise ValueError(
            f"{what} {' x '.join(map(str, shape))} cells, "
            f"and a file must have fewer than {_MOST_CELLS + 1:,}"
        )


def check_block(shape: Sequence[int], dtype: np.dtype) -> None:
    """Every library decodes a block at once, however few of its cells are wanted."""
    if prod(shape) * dtype.itemsize > _LARGEST_BLOCK_BYTES:
        raise OSError(
            f"it claims blocks of {' x '.join(map(str, shape))} cells, above 2 GiB each; "
            "save it in smaller chunks"
        )


def contiguous_chunks(source: Source) -> tuple[int, ...]:
    """For a source that is stored in one piece: a run of cells that is worth a read."""
    run = _SHORTEST_READ_BYTES // source.dtype.itemsize
    return (*(1 for _ in source.shape[1:]), run)[:: -1 if source.fortran else 1]


def storable(dtype: np.dtype) -> np.dtype:
    """The narrowest type that holds these values, of those that GDAL and NetCDF have."""
    widened = {"bool": "uint8", "float16": "float32", "bfloat16": "float32"}
    return np.dtype(widened.get(dtype.name, dtype.name))


def is_complex(dtype: np.dtype) -> bool:
    return dtype.kind == "c"


def has_empty_windows(plan: Plan) -> bool:
    """Whether some window lies wholly in the padding."""
    return any(axis.occupied() != slice(0, axis.length) for axis in plan.windows)


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in box)


def whole_box(shape: Sequence[int]) -> Box:
    return tuple(slice(0, size) for size in shape)
