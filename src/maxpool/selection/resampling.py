"""Sample a raster mask that lies on another grid, at the centre of each pixel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from math import isqrt, prod

import numpy as np

from ..boxes import Box, Read, assembled, box_shape, chunks_in, overlap, whole_box
from ..geometry import ceil_div
from ..labels.georeferencing import Georeferencing, Grid
from ..sources.chunks import SharedChunks
from ..sources.source import Source
from .locating import full_turn, has_map_coordinates, map_coordinates, pixel_centres, to_pixels
from .quadtree import Rectangle, Search

_BLOCK_CELLS = 1 << 18  # the mask is read in blocks of at least this size
_WINDOW_CELLS = 1 << 24  # at most this much of the mask is held as one array
# This fraction of a pixel is added to each sampling position. A position exactly between two of the
# mask's pixels then falls in the one with the higher index, as in GDAL.
_ROUNDING = 1e-8
_BESIDE_POLE = 1e-6  # Latitudes are kept this many degrees away from a pole.


def resampled_reads(
    layers: Source, grid: Grid, subject: str, cleanup: ExitStack
) -> Callable[[int, Box], np.ndarray]:
    """Return a function that resamples the raster `layers` onto `grid`, by nearest neighbour.

    `layers` is a mask or a raster of zone labels. The function takes the index of a layer and a
    region of `grid`. `subject` names the raster in error messages.
    """
    mask = layers.grid
    georeferencing = mask.georeferencing
    if not has_map_coordinates(georeferencing):
        method = "RPCs" if georeferencing.rpcs else "arrays of coordinates"
        raise ValueError(
            f"{subject} is georeferenced by {method}, so it cannot be sampled on the grid of "
            f"{grid.name}; warp it onto a map first, and give gdalwarp a nodata value"
        )
    centres, (height, width) = pixel_centres(grid, georeferencing.crs, subject), mask.shape
    ends = map_coordinates(georeferencing, np.full(2, height // 2), np.array([0, width - 1]))
    in_mask = partial(_in_mask_pixels, partial(centres, near=ends[0].mean()), georeferencing)
    search = Search(Rectangle(0, 0, width, height), in_mask, centres.is_smooth)
    if not any(corners.size for _, corners in search.squares(whole_box(grid.shape))):
        raise ValueError(f"{subject} is not on the grid of {grid.name}, and lies wholly outside it")
    transforms = centres.transform, georeferencing.transform
    is_aligned = all(transform and transform[1] == transform[3] == 0 for transform in transforms)
    chunk_rows, chunk_cols = (layers.chunks or (1, 1))[-2:]
    cols = min(chunk_cols * ceil_div(isqrt(_BLOCK_CELLS), chunk_cols), width)
    block = chunk_rows * ceil_div(_BLOCK_CELLS, chunk_rows * cols), cols
    # There is no telling how often each part of the mask will be read. The huge `repeats` keeps a
    # part in the cache for as long as there is room.
    cached = SharedChunks(layers.read, layers.shape, (1, *block), repeats=1 << 30)
    cleanup.enter_context(closing(cached))
    cells_of = partial(_MaskedCells, cached, mask.shape, layers.dtype, block)
    return partial(_read_layer, cells_of, search, is_aligned)


def _read_layer(
    cells_of: Callable[[int], _MaskedCells], search: Search, is_aligned: bool, layer: int, area: Box
) -> np.ndarray:
    search = search._replace(footprint=(cells := cells_of(layer)))
    return (_read_aligned if is_aligned else _read_any)(cells, search, area)


def _in_mask_pixels(centres: partial, mask: Georeferencing, *pixels: np.ndarray) -> np.ndarray:
    x, y = centres(*pixels)
    # A row on or beyond a pole is sampled from the mask's outermost row.
    if turn := full_turn(mask.crs):
        y = y.clip(-turn / 4 + _BESIDE_POLE, turn / 4 - _BESIDE_POLE)
    return to_pixels(mask, x, y) + _ROUNDING


def _read_any(mask: _MaskedCells, search: Search, area: Box) -> np.ndarray:
    if mask.dtype == bool:
        return search.read(area)
    return mask.contains(*search.centres(*np.ogrid[area]))


def _read_aligned(mask: _MaskedCells, search: Search, area: Box) -> np.ndarray:
    """Resample `mask` onto `area` of the data's grid, if neither grid is rotated.

    A pixel's row in the mask then depends only on its row in the data, and likewise its column. So
    only the pixel centres of one row and one column have to be transformed.
    """
    rows, cols = (np.arange(cells.start, cells.stop) for cells in area)
    rows, cols = search.centres(rows, cols[:1])[1], search.centres(rows[:1], cols)[0]
    has_row, has_col = (rows >= 0) & (rows < mask.shape[0]), (cols >= 0) & (cols < mask.shape[1])
    if not (has_row.any() and has_col.any()):
        return np.zeros(box_shape(area), mask.dtype)
    window = _window_around(rows[has_row], cols[has_col])
    if prod(box_shape(window)) > _WINDOW_CELLS:
        return _read_any(mask, search, area)
    cells = mask.read(window).take(cols.astype(int) - window[1].start, 1, mode="clip")
    cells[:, ~has_col] = 0
    cells = cells.take(rows.astype(int) - window[0].start, 0, mode="clip")
    cells[~has_row] = 0
    return cells


def _window_around(rows: np.ndarray, cols: np.ndarray) -> Box:
    return tuple(slice(int(indices.min()), int(indices.max()) + 1) for indices in (rows, cols))


class _MaskedCells:
    """The True cells of a mask, as a `Footprint` whose x and y are the mask's columns and rows."""

    def __init__(
        self, read: Read, shape: Sequence[int], dtype: np.dtype, block: Sequence[int], layer: int
    ) -> None:
        self.dtype = dtype
        self._read_layers, self.shape, self._block, self._layer = read, shape, block, layer

    def _read(self, part: Box) -> np.ndarray:
        return self._read_layers((slice(self._layer, self._layer + 1), *part))[0]

    def read(self, window: Box) -> np.ndarray:
        parts = (overlap(block, window) for block in chunks_in(window, self._block, self.shape))
        return assembled(window, ((part, self._read(part)) for part in parts))

    def contains(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the mask's value at each point, or 0 for a point outside it."""
        inside = (x >= 0) & (y >= 0) & (x < self.shape[1]) & (y < self.shape[0])
        rows, cols = y[inside].astype(np.int64), x[inside].astype(np.int64)
        blocks = rows // self._block[0] * self.shape[1] + cols // self._block[1]
        order, cells = np.argsort(blocks, kind="stable"), np.empty(len(rows), self.dtype)
        for group in filter(len, np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1)):
            box = _window_around(rows[group], cols[group])
            cells[group] = self._read(box)[rows[group] - box[0].start, cols[group] - box[1].start]
        values = np.zeros(inside.shape, self.dtype)
        values[inside] = cells
        return values

    def may_cross(self, bounds: np.ndarray) -> np.ndarray:
        """Return which rectangles may hold both masked and unmasked cells.

        A summed-area table counts the masked cells in each.
        """
        ends = np.floor(bounds) + np.array([0, 0, 1, 1])[:, None]
        sizes = (ends[2] - ends[0]) * (ends[3] - ends[1])
        ends = ends.clip(0, np.tile(self.shape[::-1], 2)[:, None]).astype(np.int64)
        crossed = (ends[:2] < ends[2:]).all(0)
        if not crossed.any():
            return crossed
        left, top, right, bottom = ends[:, crossed]
        row, col = int(top.min()), int(left.min())
        window = slice(row, int(bottom.max())), slice(col, int(right.max()))
        if prod(box_shape(window)) > _WINDOW_CELLS:
            return crossed
        if not (cells := self.read(window)).any():
            return np.zeros_like(crossed)
        sums = np.zeros(np.add(cells.shape, 1), np.int32)
        cells.cumsum(1, out=sums[1:, 1:])
        sums.cumsum(0, out=sums)
        left, top, right, bottom = left - col, top - row, right - col, bottom - row
        counts = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        crossed[crossed] = (counts > 0) & (counts < sizes[crossed])
        return crossed
