"""Lazy views of a `Source` array: transposed, cropped, concatenated, or with chosen bands.

A view reads nothing until its cells are asked for. `labels.operations` computes each view's
metadata, and the functions here read its cells.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ..boxes import Box, Read, assembled, box_shape, read_joined
from ..labels import operations
from ..labels.alignment import grid_difference
from ..labels.description import OFFSET, SCALE, Description, check_layers
from ..labels.georeferencing import Grid
from ..labels.layers import band_indices
from ..labels.missing import nodata_as
from . import samples
from .source import Source, common_chunks, is_complex


def transposed(source: Source, dims: Sequence[str]) -> Source:
    """Put the dimensions in the order of `dims`. A name that is new adds an axis of one cell."""
    old = source.description.dims
    if tuple(dims) == old:
        return source
    chunks = dict(zip(old, source.chunks or (), strict=False))
    return source._replace(
        description=operations.transposed(source.description, dims),
        read=partial(_read_transposed, source.read, old, tuple(dims)),
        chunks=tuple(chunks.get(dim, 1) for dim in dims),
    )


def _read_transposed(
    read: Read, old: tuple[str, ...], new: tuple[str, ...], box: Box
) -> np.ndarray:
    x = read(tuple(box[new.index(dim)] for dim in old))
    return x.transpose([old.index(dim) for dim in new if dim in old]).reshape(box_shape(box))


def with_plane_last(source: Source, plane: Sequence[str] | None = None) -> Source:
    """Put the layers' axes first, then the rows, then the columns. A 1-D array is one row."""
    array = source.description
    if len(array.dims) > 3 and not (array.has_names or array.map_dims):
        raise ValueError(
            f"{source.name} has shape {source.shape} and does not say which axes are rows and "
            "columns; give an array of 2 or 3 axes"
        )
    plane = array.plane_dims if plane is None else tuple(plane)
    plane = (*("axis/row", "axis/column")[: 2 - len(plane)], *plane)
    view = transposed(source, [*(dim for dim in array.dims if dim not in plane), *plane])
    return view._replace(description=view.description._replace(map_dims=plane))


def bands(source: Source, numbers: Sequence[int] | None, *, keep_axis: bool = False) -> Source:
    """Return the layers of these `numbers`, by default all, as (layers, rows, columns).

    A single layer has only rows and columns, unless `keep_axis` is true.
    """
    source = with_plane_last(source)
    array = source.description
    if numbers is None:
        check_layers(array.layer_count)
        layers = np.arange(array.layer_count)
    else:
        layers = np.array(band_indices(array, numbers, source.name))
    if len(layers) == 1 and not keep_axis:
        return selected(source, layers.reshape(()), ())
    return selected(source, layers, [band_dim(array, array.dims[:-2])])


def band_dim(array: Description, dims: Sequence[str]) -> str:
    """Return the name of the single band dimension that replaces the dimensions `dims`.

    A lone dimension keeps its name. Several, such as time and level, become "band", or a
    placeholder if the array's dimensions have no names.
    """
    return dims[0] if len(dims) == 1 else "band" if array.has_names else "axis/band"


def selected(source: Source, layers: np.ndarray, dims: Sequence[str]) -> Source:
    """Return a lazy selection of the 2-D layers (such as bands) whose flat indices are `layers`.

    The result's shape is `layers.shape` plus rows and columns. `dims` names the axes of `layers`.
    """
    source = with_plane_last(source)
    sizes, chunks = source.shape[:-2], source.chunks or (1,) * len(source.shape)
    numbers = chunk_numbers(source, layers)
    lines = (np.moveaxis(numbers, at, -1)[(0,) * (layers.ndim - 1)] for at in range(layers.ndim))
    depths = [int(np.unique(line, return_counts=True)[1].max()) for line in lines]
    is_unchanged = layers.shape == sizes and (layers.ravel() == np.arange(layers.size)).all()
    read = partial(_read_layers, source.read, sizes, chunks[:-2], layers)
    return source._replace(
        description=operations.selected(source.description, layers, dims),
        read=source.read if is_unchanged else read,
        chunks=(*depths, *chunks[-2:]),
    )


def renumbered(layers: np.ndarray, old: dict[str, int], new: dict[str, int]) -> np.ndarray:
    """Convert flat layer indices from one shape of the non-spatial axes (`old`) to `new`.

    Both map axis names to lengths. `old` may list the axes in another order, or have shorter ones.
    An axis that `old` lacks gets the index 0.
    """
    if not old or list(old.items()) == list(new.items()):
        return layers
    places = dict(zip(old, np.unravel_index(layers, tuple(old.values())), strict=True))
    indices: list[Any] = [places.get(dim, 0) for dim in new]
    return np.asarray(np.ravel_multi_index(indices, tuple(new.values())))


def chunk_numbers(source: Source, layers: np.ndarray) -> np.ndarray:
    """Return a chunk number for each of `layers`. Layers with equal numbers decode together."""
    sizes = source.shape[:-2]
    if not (sizes and source.chunks):
        return layers
    places = zip(np.unravel_index(layers, sizes), source.chunks, strict=False)
    return np.asarray(np.ravel_multi_index([at // depth for at, depth in places], sizes))


def _read_layers(
    read: Read, sizes: tuple[int, ...], depths: tuple[int, ...], layers: np.ndarray, box: Box
) -> np.ndarray:
    wanted, area = np.asarray(layers[box[:-2]]), box[-2:]
    if not sizes:
        return read(area)[None][wanted] if wanted.size > 1 else read(area).reshape(box_shape(box))
    places = np.unravel_index(wanted.ravel(), sizes)
    around = tuple(slice(int(at.min()), int(at.max()) + 1) for at in places)
    count = prod(box_shape(around))
    is_one_chunk = all(
        a.start // d == (a.stop - 1) // d for a, d in zip(around, depths, strict=True)
    )
    # One read of the whole range of layers would also decode unwanted layers between the wanted
    # ones. So read each half of the wanted layers separately.
    if count > wanted.size and not is_one_chunk:
        at = max(axis for axis, size in enumerate(wanted.shape) if size > 1)
        middle = (box[at].start + box[at].stop) // 2
        sides = slice(box[at].start, middle), slice(middle, box[at].stop)
        halves = ((*box[:at], side, *box[at + 1 :]) for side in sides)
        return assembled(box, ((h, _read_layers(read, sizes, depths, layers, h)) for h in halves))
    x = read((*around, *area))
    picks = tuple(at - side.start for at, side in zip(places, around, strict=True))
    is_in_order = np.array_equal(np.ravel_multi_index(picks, x.shape[:-2]), np.arange(count))
    return (x if is_in_order else x[picks]).reshape(box_shape(box))


def cropped(source: Source, rows: range, cols: range, turn: float | None = None) -> Source:
    """Return a lazy crop of `source` to these rows and columns.

    On a global grid the columns may wrap around past either edge. `turn` is then 360° in the unit
    of the CRS.
    """
    array = source.description
    if (rows, cols) == tuple(map(range, array.plane_shape)):
        return source
    result = operations.cropped(array, rows, cols, turn)
    return source._replace(
        description=result,
        read=partial(_read_cropped, source.read, array.plane, rows, cols, array.plane_shape[1]),
        chunks=source.chunks and tuple(map(min, source.chunks, result.shape)),
    )


def _read_cropped(
    read: Read, plane: Sequence[int], rows: range, cols: range, width: int, box: Box
) -> np.ndarray:
    row_axis, col_axis = plane
    top, bottom = sorted([rows[box[row_axis].start], rows[box[row_axis].stop - 1]])

    def part(start: int, stop: int) -> tuple[Box, np.ndarray]:
        target, stored, left = list(box), list(box), cols[start] % width
        target[col_axis], stored[col_axis] = slice(start, stop), slice(left, left + stop - start)
        stored[row_axis] = slice(top, bottom + 1)
        x = read(tuple(stored))
        return tuple(target), x if rows.step > 0 else np.flip(x, row_axis)

    start, stop, seam = box[col_axis].start, box[col_axis].stop, -cols.start % width
    runs = [(start, seam), (seam, stop)] if start < seam < stop else [(start, stop)]
    return assembled(box, (part(*run) for run in runs))


def same_way_up(source: Source, grid: Grid, *, only_if_equal: bool = True) -> Source:
    """Flip `source` vertically if its rows run the opposite way to those of `grid`.

    With `only_if_equal`, it is flipped only if that makes the two grids match.
    """
    ways = {source.description.georeferencing.runs_north, grid.georeferencing.runs_north}
    if ways != {True, False}:
        return source
    height, width = source.description.plane_shape
    turned = cropped(source, range(height)[::-1], range(width))
    return source if only_if_equal and grid_difference(turned.grid_of(0), grid) else turned


def concatenated(sources: Sequence[Source]) -> Source:
    """Lazily concatenate sources that share a grid along their first dimension.

    The result has their common dtype. If their nodata values differ, it marks missing cells by NaN,
    or for integers by a mask.
    """
    if len(sources) == 1:
        return sources[0]
    result = operations.concatenated([source.description for source in sources])
    reads = [partial(_read_as, source, result.dtype, result.nodata) for source in sources]
    starts = np.cumsum([0, *(source.shape[0] for source in sources)]).tolist()
    return sources[0]._replace(
        description=result,
        read=partial(read_joined, reads, starts),
        chunks=common_chunks([source.chunks or (1,) * len(source.shape) for source in sources]),
        sequential=any(source.sequential for source in sources),
        files=tuple(file for source in sources for file in source.files),
    )


def _read_as(source: Source, dtype: np.dtype, nodata: float | None, box: Box) -> np.ndarray:
    """Read cells in another type, with their missing ones marked by another nodata value."""
    stored = source.read(box)
    x = stored.astype(dtype, copy=False)
    is_marked = repr(nodata_as(source.nodata, source.dtype, dtype)) == repr(nodata)
    if is_marked and not (nodata != nodata and source.description.mask):
        return x
    absent = samples.missing(stored, source.nodata)
    return np.ma.MaskedArray(x, absent) if nodata is None else np.where(absent, np.nan, x)


def as_listed(source: Source) -> Source:
    """Return `source` with its values in the units that peaks are reported and thresholded in.

    The file's scale and offset are applied, unless the user asked for the raw stored values.
    """
    array = source.description
    if array.as_stored:
        array = array.without_coords(SCALE, OFFSET)._replace(doubts=array.doubts.without_packing())
    source = source._replace(description=array)
    is_plain = not (array.is_scaled or array.doubts.needs or is_complex(array.dtype))
    return source if is_plain else physical(source)


def physical(source: Source) -> Source:
    """Apply the scale and offset. The values are float64, with NaN for the missing ones."""
    description = operations.unpacked(source.description)
    return source._replace(description=description, read=partial(_read_physical, source))


def _read_physical(source: Source, box: Box) -> np.ndarray:
    return samples.physical(source.description, box, source.read(box))
