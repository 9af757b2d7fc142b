"""Find the block of pixels that covers a box of longitudes and latitudes."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from .. import extras
from ..boxes import Box, whole_box
from ..labels.georeferencing import WGS84, Grid
from ..reporting import Note
from .locating import goes_round, pixel_centres
from .quadtree import Rectangle, Search
from .runs import Runs, counted_on

_ROUNDING = 1e-9  # degrees added on each side, so that a centre on the box's edge is inside


class DegreeBox(NamedTuple):
    """If `west` is greater than `east`, the box crosses the antimeridian."""

    west: float
    south: float
    east: float
    north: float

    def __str__(self) -> str:
        return ",".join(f"{side:.10g}" for side in self)

    def block_of(self, grid: Grid, note: Note) -> Box | None:
        """Return the smallest slices of `grid` that hold every pixel whose centre is in this bbox.

        If the bbox holds no centre, the slices hold the pixels that it touches. If the columns go
        round the Earth, the column slice may wrap around from the last column to the first.
        """
        east = self.east if self.east >= self.west else self.west + (self.east - self.west) % 360
        sides = np.add((self.west, self.south, east, self.north), np.repeat([-1, 1], 2) * _ROUNDING)
        # If the box reaches a pole, extend it past the pole. Pooling can give a grid's first or
        # last row a centre beyond ±90°, and that row should still be selected.
        is_polar = abs(sides[1::2]) >= 90
        sides[1::2] *= np.where(is_polar & (sides[1::2] * [-1, 1] > 0), 2, 1)
        centres = pixel_centres(grid, WGS84, "`bbox`")
        near_box = partial(centres, near=(self.west + east) / 2)
        search = Search(Rectangle(*sides), near_box, centres.is_smooth)
        rows, cols = (np.zeros(size, bool) for size in grid.shape)
        for side, corners in search.squares(whole_box(grid.shape)):
            for used, starts in zip((rows, cols), corners, strict=True):
                used.put(np.unique(starts)[:, None] + np.arange(side), True, mode="clip")
        if not rows.any():
            runs = _touched(grid, (self.west, self.south, east, self.north))
            rows[runs.rows], cols[counted_on(runs.starts, runs.stops - runs.starts)] = True, True
        if not rows.any():
            return None
        (top, bottom), (left, right) = (np.flatnonzero(u)[[0, -1]].tolist() for u in (rows, cols))
        if cols[0] and cols[-1] and not cols.all() and goes_round(grid):
            gap = np.flatnonzero(~cols).tolist()
            left, right = gap[-1] + 1, len(cols) + gap[0] - 1
            note(f"`bbox` crosses the edge of {grid.name}, so its first columns follow its last")
        return slice(top, bottom + 1), slice(left, right + 1)


def _touched(grid: Grid, sides: tuple[float, ...]) -> Runs:
    shapely = extras.require("shapely", "`bbox`")
    from .rasterising import Rasteriser

    box = np.array([shapely.box(*sides)])
    rasteriser = Rasteriser(box, WGS84, grid, "`bbox`")
    return rasteriser.touched(
        whole_box(grid.shape), lambda numbers: numbers == 0, shapely.area(box) == 0
    )
