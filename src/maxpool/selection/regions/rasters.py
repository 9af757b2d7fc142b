"""Sample a mask that lies on another grid, at the centre of each pixel."""

from __future__ import annotations

from contextlib import ExitStack, closing
from functools import partial
from itertools import product
from math import isqrt, prod
from typing import Any

import numpy as np

from ...boxes import Box, Read, assembled, box_shape, chunks_meeting, overlap, whole_box
from ...geometry import ceil_div
from ...labels.alignment import grid_difference
from ...labels.georeferencing import Grid
from ...sources.chunks import SharedChunks
from ...sources.source import Source
from .centres import Centres, to_pixels
from .squares import Bounds, held_pixels, held_squares

_BLOCK_CELLS = 1 << 18  # the least that is worth a read
_WINDOW_CELLS = 1 << 24  # the most to hold at once
_ALWAYS = 1 << 30  # no count of reads tells that a block is used up
_ROUNDING = 1e-8  # in pixels: a centre on the edge between two belongs to the later, as in GDAL


def sampled_marks(layers: list[Source], source: Grid, cleanup: ExitStack) -> list[Read]:
    """For each layer of a mask of bools, what reads it on the rows and columns of `source`."""
    mask = layers[0]
    what, place = f"the mask {mask.name}", mask.grid.georeferencing
    if not (place.transform or place.centres or place.gcps):
        way = "arrays of longitude and latitude" if place.lon_lat else "RPCs"
        raise ValueError(
            f"{what} is placed by {way}, so it cannot be sampled on the grid of {source.name}; "
            "warp it onto a map first, as with gdalwarp"
        )
    centres = _InPixels(source, mask, what)
    grid = whole_box(source.shape)
    if not any(len(found.rows) for found in held_squares(_Frame(mask.shape), centres, grid)):
        raise ValueError(
            f"{what} is not on the grid of {source.name} ({grid_difference(mask.grid, source)}), "
            "and lies wholly outside it"
        )
    sample: Any = _by_rows_and_columns if centres.is_separable else held_pixels
    return [partial(sample, _Marks(layer, cleanup), centres) for layer in layers]


def _by_rows_and_columns(marks: _Marks, centres: Centres, area: Box) -> np.ndarray:
    rows, cols = (np.arange(cells.start, cells.stop) for cells in area)
    places = centres(rows, cols[:1])[1], centres(rows[:1], cols)[0]
    inside = [(at >= 0) & (at < size) for at, size in zip(places, marks.shape, strict=True)]
    if not all(map(np.any, inside)):
        return np.zeros(box_shape(area), bool)
    down, across = (np.nan_to_num(at, nan=-1).astype(np.int64) for at in places)
    ends = down[inside[0]], across[inside[1]]
    window = tuple(slice(int(at.min()), int(at.max()) + 1) for at in ends)
    if prod(box_shape(window)) > _WINDOW_CELLS:
        return held_pixels(marks, centres, area)
    held = marks.window(window).take(across - window[1].start, axis=1, mode="clip") & inside[1]
    held = held.take(down - window[0].start, axis=0, mode="clip")
    held[~inside[0]] = False
    return held


class _InPixels(Centres):
    """As columns and rows of the mask, counted from its corner."""

    def __init__(self, source: Grid, mask: Source, what: str) -> None:
        self._mask = place = mask.grid.georeferencing
        super().__init__(source, place.crs, what)
        height, width = mask.shape
        middle = place.xy(np.array([height // 2] * 2), np.array([0, width - 1]))
        if middle is None and self.turn:  # control points may lie on both sides of 180°
            xs = np.array([point.x for point in place.gcps])
            middle = np.unwrap(xs, period=self.turn), xs
            points = zip(place.gcps, middle[0].tolist(), strict=True)
            self._mask = place._replace(gcps=tuple(point._replace(x=x) for point, x in points))
        self._middle = middle and (middle[0].min() + middle[0].max()) / 2

    @property
    def is_separable(self) -> bool:
        """Whether the mask's row depends on the row alone, and its column on the column."""
        ours, theirs = self.transform, self._mask.transform
        is_upright = self._mask.centres is not None or (theirs and theirs[1] == theirs[3] == 0)
        return bool(ours and ours[1] == ours[3] == 0 and is_upright)

    def __call__(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        x, y = super().__call__(rows, cols)
        if self.turn and self._middle is not None:
            x -= self.turn * np.floor((x - self._middle) / self.turn + 0.5 + 1e-12)
        return to_pixels(self._mask, x, y) + _ROUNDING


class _Frame:
    """The whole of a raster, as a `Region` in its own pixels."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape

    def holds(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (x >= 0) & (y >= 0) & (x < self.shape[1]) & (y < self.shape[0])

    def may_cross(self, bounds: Bounds) -> np.ndarray:
        left, top, right, bottom = bounds
        meets = (right >= 0) & (bottom >= 0) & (left < self.shape[1]) & (top < self.shape[0])
        return meets & ~(self.holds(left, top) & self.holds(right, bottom))


class _Marks:
    """The marked cells of a raster, as a `Region` in its own pixels."""

    def __init__(self, mask: Source, cleanup: ExitStack) -> None:
        self.shape, (height, width) = mask.shape, mask.chunks or (1, 1)
        width = min(width * ceil_div(isqrt(_BLOCK_CELLS), width), mask.shape[1])
        self._block = height * ceil_div(_BLOCK_CELLS, height * width), width
        shared = SharedChunks(mask.read, mask.shape, self._block, _ALWAYS)
        self._read = cleanup.enter_context(closing(shared))

    def window(self, box: Box) -> np.ndarray:
        blocks = product(*map(chunks_meeting, box, self._block, self.shape))
        parts = (overlap(block, box) for block in blocks)
        return assembled(box, ((part, self._read(part)) for part in parts))

    def holds(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        inside = _Frame(self.shape).holds(x, y)
        rows, cols = y[inside].astype(np.int64), x[inside].astype(np.int64)
        blocks = rows // self._block[0] * self.shape[1] + cols // self._block[1]
        order, found = np.argsort(blocks, kind="stable"), np.empty(len(rows), bool)
        for some in (
            np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1) if len(rows) else ()
        ):
            down, across = rows[some], cols[some]
            box = tuple(slice(int(at.min()), int(at.max()) + 1) for at in (down, across))
            found[some] = self._read(box)[down - box[0].start, across - box[1].start]
        inside[inside] = found
        return inside

    def may_cross(self, bounds: Bounds) -> np.ndarray:
        """Count the marks in each rectangle, from running sums."""
        ends = np.floor(bounds) + np.array([0, 0, 1, 1])[:, None]
        cells = (ends[2] - ends[0]) * (ends[3] - ends[1])
        ends = ends.clip(0, np.tile(self.shape[::-1], 2)[:, None]).astype(np.int64)
        crossed = (ends[:2] < ends[2:]).all(0)
        if not crossed.any():
            return crossed
        left, top, right, bottom = ends[:, crossed]
        box = slice(int(top.min()), int(bottom.max())), slice(int(left.min()), int(right.max()))
        if prod(box_shape(box)) > _WINDOW_CELLS:
            return crossed
        if not (marks := self.window(box)).any():
            return np.zeros_like(crossed)
        sums = np.zeros(np.add(marks.shape, 1), np.int32)
        marks.cumsum(1, out=sums[1:, 1:])
        sums.cumsum(0, out=sums)
        top, bottom = top - box[0].start, bottom - box[0].start
        left, right = left - box[1].start, right - box[1].start
        counts = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        crossed[crossed] = (counts > 0) & (counts < cells[crossed])
        return crossed
