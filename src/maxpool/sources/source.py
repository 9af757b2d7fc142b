"""The two ends of a job: a source to read boxes from, and a result to write."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .. import dtypes
from ..arguments import window_plan
from ..boxes import Box
from ..formats.metadata import CFMetadata, Metadata
from ..formats.ome import Microscopy
from ..geometry import Plan
from ..labels.georeferencing import Georeferencing
from ..reporting import Note
from ..storage.location import Location

MOST_COLOUR_CHANNELS = 4
LARGEST_INTERLEAVED_PIXEL = 128  # in bytes; a Cloud Optimized GeoTIFF stores more band by band
# A header that claims more is taken to be corrupt: the whole Earth at 30 m has 0.9e12 pixels.
_MOST_CELLS = 10**12 - 1
_SHORTEST_READ_BYTES = 4096
_LARGEST_BLOCK_BYTES = 2 << 30  # GDAL cannot count further

# Gives the stored cells of a non-empty box. Several threads call it at once, and it is pickled.
Read = Callable[[Box], np.ndarray]


class Opening(NamedTuple):
    """What a format is given to open a source."""

    location: Location
    note: Note
    cleanup: ExitStack  # runs when the source is no longer needed
    variable: str | None = None
    nodata: float | None = None  # if given, the declared value is to be ignored
    skip_rows: int = 0
    bands: Sequence[int] = ()  # those that the user named; an alpha band among them is data


class Packing(NamedTuple):
    """The physical value is the stored one times `scale`, plus `offset`."""

    scale: float = 1.0
    offset: float = 0.0


class Storage(NamedTuple):
    """How a file holds its cells. Outputs follow it where they can."""

    type_name: str | None = None  # rasterio's, which has a complex integer
    compressed: bool = False
    has_mask: bool = False  # one for all bands, apart from alpha
    masks_differ: bool = False  # whether each band has its own mask or nodata value
    spare_values: tuple[int, ...] = ()  # the first to try, if an output needs a new nodata value
    zarr_format: int | None = None


class Source(NamedTuple):
    """An array in a file, and all that is known of it. A view is a changed copy of another."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Read

    # Reading
    chunks: tuple[int, ...] | None = None  # the box that is read as cheaply as one of its cells
    fortran: bool = False  # whether the first axis, not the last, is contiguous
    sequential: bool = False  # whether reading has to go from start to end, on one thread
    files: tuple[str, ...] = ()  # what no output may replace

    # Values
    nodata: float | None = None  # a stored value
    masked: bool = False  # whether `read` may return a masked array
    read_alpha: Read | None = None  # takes a box of rows and columns
    packing: tuple[Packing, ...] = (Packing(),)  # one in all, or one for each band before the rows

    # Axes. Those that are neither rows nor columns hold layers, which count in row-major order.
    dims: tuple[str, ...] = ()  # their names, if they have any
    map_axes: tuple[int, int] | None = None  # the rows and the columns, if the file says which
    georeferencing: Georeferencing | None = None  # of the `map_axes`
    microscopy: Microscopy | None = None  # for a microscope image: the pixel size along `dims`
    band_numbers: Sequence[int] = ()  # of the layers, where they are not simply 1, 2, 3, ...
    layer_shape: tuple[int, ...] | None = None  # of the layers in a .npy file, if not their own

    # What an output of the same kind keeps
    metadata: Metadata | None = None
    cf: CFMetadata | None = None
    storage: Storage = Storage()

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
    def grid_axes(self) -> tuple[int, ...]:
        """Like `plane`, but for any array: the last two axes, or the only one."""
        ndim = len(self.shape)
        return self.plane if self.map_axes or ndim == 3 else tuple(range(ndim))[-2:]

    @property
    def grid_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.grid_axes)

    @property
    def map_dims(self) -> tuple[str, ...]:
        """The names of the `map_axes`, if there are such."""
        return tuple(self.dims[axis] for axis in self.map_axes or ()) if self.dims else ()

    @property
    def is_georeferenced(self) -> bool:
        return self.georeferencing is not None and any(self.georeferencing._replace(crs=None))

    @property
    def is_scaled(self) -> bool:
        return set(self.packing) != {Packing()}

    @property
    def scales_differ(self) -> bool:
        return len(set(self.packing)) > 1


class Result(NamedTuple):
    """What a writer will be given: the maxima of `source` by `plan`, or their coordinates."""

    source: Source
    plan: Plan
    is_coords: bool = False
    minimum: bool = False  # whether they are minima instead

    @classmethod
    def unchanged(cls, source: Source, minimum: bool = False) -> Result:
        """The cells of `source` themselves."""
        plan = window_plan(source.shape, 1, axes=sorted(source.grid_axes))
        return cls(source, plan, minimum=minimum)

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


# Takes each box of a result once. Missing cells hold their fill value, and may be masked as well.
Write = Callable[[Box, np.ndarray], None]
# Creates a file for a result that comes in boxes of the given shape. The file is complete when
# the context ends without an error.
Writer = Callable[[Any, Result, Sequence[int], Note], AbstractContextManager[Write]]


def native_type(stored: np.dtype, name: str) -> np.dtype:
    """`stored` in this machine's byte order; TypeError if the file `name` cannot be pooled."""
    return stored.newbyteorder("=") if is_complex(stored) else dtypes.result_dtype(stored, name)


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


def contiguous_chunks(ndim: int, dtype: np.dtype) -> tuple[int, ...]:
    """For a row-major array that is stored in one piece: a run of cells that is worth a read."""
    return (*[1] * (ndim - 1), _SHORTEST_READ_BYTES // dtype.itemsize)


def common_chunks(sources: Sequence[tuple[int, ...] | None]) -> tuple[int, ...]:
    """For files that are read together: a box that is as large as any of their chunks."""
    return tuple(map(max, zip(*filter(None, sources), strict=True)))


def storable(dtype: np.dtype) -> np.dtype:
    """The narrowest type that holds these values, of those that GDAL and NetCDF have."""
    widened = {"bool": "uint8", "float16": "float32", "bfloat16": "float32"}
    return np.dtype(widened.get(dtype.name, dtype.name))


def is_complex(dtype: np.dtype) -> bool:
    return dtype.kind == "c"


def has_empty_windows(plan: Plan) -> bool:
    """Whether some window lies wholly in the padding."""
    return any(axis.occupied() != slice(0, axis.length) for axis in plan.windows)
