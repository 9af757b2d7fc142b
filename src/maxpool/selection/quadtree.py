"""Find the pixels whose centres lie in a box or under a raster mask, without locating each one.

One pixel decides for a whole square if that is far from the boundary. Any other square is cut
into smaller ones, and only in the smallest is every pixel located.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from ..boxes import Box, box_shape
from ..geometry import ceil_div

_SMALLEST_SIDE = 8
_CUTS = 4  # each side of a square is cut into this many parts
_FIRST_SQUARES = 16  # the search starts with at most this many along the longer side
_SQUARES_AT_ONCE = 1 << 12


class Footprint(Protocol):
    def contains(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Say which points are inside. A point that is NaN is outside."""

    def may_cross(self, bounds: np.ndarray) -> np.ndarray:
        """Return, for each bounding box, whether this region's boundary may pass through it.

        `bounds` has four rows: min x, min y, max x and max y.
        """


class Rectangle(NamedTuple):
    """A rectangular region for selecting pixels. Points on its edges count as inside."""

    min_x: float
    min_y: float
    max_x: float
    max_y: float

    def contains(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (x >= self.min_x) & (y >= self.min_y) & (x <= self.max_x) & (y <= self.max_y)

    def may_cross(self, bounds: np.ndarray) -> np.ndarray:
        x0, y0, x1, y1 = bounds
        meets = (x1 >= self.min_x) & (y1 >= self.min_y) & (x0 <= self.max_x) & (y0 <= self.max_y)
        return meets & ~(self.contains(x0, y0) & self.contains(x1, y1))


class Search(NamedTuple):
    footprint: Footprint
    # This converts pixels' rows and columns to the x and y of their centres, in the coordinate
    # system of the region `footprint`.
    centres: Callable[[np.ndarray, np.ndarray], np.ndarray]
    # If true, map coordinates change smoothly from pixel to pixel, so a few sampled pixels show
    # where a whole square of pixels lies. It is false for a swath, which may have gaps and jumps.
    is_smooth: bool

    def squares(self, area: Box) -> Iterator[tuple[int, np.ndarray]]:
        """Yield batches of squares inside the footprint: their side and top left corners."""
        side = _SMALLEST_SIDE
        while side * _FIRST_SQUARES < max(box_shape(area)):
            side *= _CUTS
        corner = np.array([[cells.start] for cells in area])
        return self._search(side, _cut(corner, side * _FIRST_SQUARES, side, area), area)

    def _search(self, side: int, batch: np.ndarray, area: Box) -> Iterator[tuple[int, np.ndarray]]:
        for start in range(0, batch.shape[1], _SQUARES_AT_ONCE):
            corners = batch[:, start : start + _SQUARES_AT_ONCE]
            if self.is_smooth:
                points = self.centres(*_samples(corners, side, 3, area))
                bounds = bounds_of(points)
                crossed = np.isnan(bounds).any(0)
                crossed[~crossed] = self.footprint.may_cross(bounds[:, ~crossed])
                inside = self.footprint.contains(*points[:, ~crossed, 0, 0])
                yield side, corners[:, ~crossed][:, inside]
                corners = corners[:, crossed]
            if side > _SMALLEST_SIDE:
                part = side // _CUTS
                yield from self._search(part, _cut(corners, side, part, area), area)
            else:
                rows, cols = _samples(corners, side, side, area)
                inside = self.footprint.contains(*self.centres(rows, cols))
                yield 1, np.array([rows[inside], cols[inside]])

    def read(self, area: Box) -> np.ndarray:
        """Return a mask of the pixels in `area` whose centres lie in the selected region."""
        (height, width), corner = box_shape(area), np.array([[cells.start] for cells in area])
        inside = np.zeros((height, width), bool)
        coarse = np.zeros([ceil_div(size, _SMALLEST_SIDE) for size in inside.shape], bool)
        for side, corners in self.squares(area):
            if side == 1:
                inside[tuple(corners - corner)] = True
            else:
                smallest = _cut(corners, side, _SMALLEST_SIDE, area)
                coarse[tuple((smallest - corner) // _SMALLEST_SIDE)] = True
        return inside | coarse.repeat(_SMALLEST_SIDE, 1).repeat(_SMALLEST_SIDE, 0)[:height, :width]


def bounds_of(lattice: np.ndarray) -> np.ndarray:
    """Return min x, min y, max x and max y of the ground under a lattice of sampled points.

    A curve strays from its samples by about an eighth of their second difference, so the whole
    second difference is added as a margin. Across the antimeridian or a pole, that makes the bounds
    very wide.
    """
    bends = [abs(np.diff(lattice, 2, axis)).max((-2, -1), initial=0) for axis in (-2, -1)]
    margin = np.maximum(*bends)
    return np.concatenate([lattice.min((-2, -1)) - margin, lattice.max((-2, -1)) + margin])


def _cut(corners: np.ndarray, side: int, part: int, area: Box) -> np.ndarray:
    """Cut squares into smaller ones with a side of `part`, and drop those beyond `area`."""
    offsets = np.indices((side // part,) * 2).reshape(2, 1, -1) * part
    parts = (corners[:, :, None] + offsets).reshape(2, -1)
    return parts[:, (parts[0] < area[0].stop) & (parts[1] < area[1].stop)]


def _samples(corners: np.ndarray, side: int, count: int, area: Box) -> tuple[np.ndarray, ...]:
    """Return the rows and columns of a `count` × `count` lattice of pixels in each square.

    The squares have their top left pixels at `corners`, are `side` pixels wide, and are clipped to
    `area`.
    """
    spans = np.minimum(side, [[cells.stop] for cells in area] - corners) - 1
    rows, cols = corners[..., None] + spans[..., None] * np.arange(count) // (count - 1)
    return rows[:, :, None].repeat(count, 2), cols[:, None].repeat(count, 1)
