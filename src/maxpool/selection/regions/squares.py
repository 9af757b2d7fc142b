"""Find the pixels whose centres a region holds, without placing each of them.

A square of pixels that the region's edge does not come near is decided by one of them. Any other
is cut into smaller squares, and only in the smallest is every pixel placed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ...boxes import Box, box_shape, whole_box
from ...geometry import ceil_div
from .centres import Centres

_SMALLEST = 8  # the side of a square
_CUTS = 4  # into how many parts a side is cut
_FIRST_SQUARES = 16  # along the longer side, at most
_SQUARES_AT_ONCE = 1 << 12

Bounds = np.ndarray  # least x, least y, greatest x and greatest y, along the first axis


class Region(Protocol):
    def holds(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Each row has points that lie close together. None that is NaN is held."""

    def may_cross(self, bounds: Bounds) -> np.ndarray:
        """For each rectangle, whether the region's edge may pass through it."""


class Squares(NamedTuple):
    """By their first pixels. The end of the area cuts the last ones short."""

    side: int
    rows: np.ndarray
    cols: np.ndarray

    def take(self, which: np.ndarray | slice) -> Squares:
        return Squares(self.side, self.rows[which], self.cols[which])

    def cut(self, side: int, area: Box) -> Squares:
        down, across = np.indices((self.side // side,) * 2).reshape(2, -1) * side
        rows, cols = self.rows[:, None] + down, self.cols[:, None] + across
        return Squares(side, rows, cols).take((rows < area[0].stop) & (cols < area[1].stop))

    def spread(self, count: int, area: Box) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns of `count` × `count` pixels in each, from corner to corner."""

        def along(first: np.ndarray, cells: slice) -> np.ndarray:
            reach = np.minimum(self.side, cells.stop - first) - 1
            return first[:, None] + reach[:, None] * np.arange(count) // (count - 1)

        rows, cols = along(self.rows, area[0]), along(self.cols, area[1])
        return rows.repeat(count, axis=1), np.tile(cols, count)


def held_squares(region: Region, centres: Centres, area: Box) -> Iterator[Squares]:
    """Squares, down to single pixels, that together are all that `region` holds of `area`."""
    pending = [_first_squares(area)]
    while pending:
        squares = pending.pop()
        if len(squares.rows) > _SQUARES_AT_ONCE:
            pending.append(squares.take(slice(_SQUARES_AT_ONCE, None)))
            squares = squares.take(slice(_SQUARES_AT_ONCE))
        if centres.is_smooth:
            points = centres(*squares.spread(3, area))
            bounds = _bounds(points)
            crossed = np.isnan(bounds).any(0)
            crossed[~crossed] = region.may_cross(bounds[:, ~crossed])
            yield squares.take(~crossed).take(region.holds(*points[:, ~crossed, :1])[:, 0])
            squares = squares.take(crossed)
        if len(squares.rows) and squares.side > _SMALLEST:
            pending.append(squares.cut(squares.side // _CUTS, area))
        elif len(squares.rows):
            rows, cols = squares.spread(_SMALLEST, area)
            yield Squares(1, rows, cols).take(region.holds(*centres(rows, cols)))


def held_pixels(region: Region, centres: Centres, area: Box) -> np.ndarray:
    """The same as a picture of `area`."""
    shape = box_shape(area)
    coarse = np.zeros([ceil_div(size, _SMALLEST) for size in shape], bool)
    single = []
    for side, rows, cols in held_squares(region, centres, area):
        rows, cols = rows - area[0].start, cols - area[1].start
        if side == 1:
            single.append((rows * shape[1] + cols).astype(np.min_scalar_type(shape[0] * shape[1])))
        elif side == _SMALLEST:
            coarse[rows // side, cols // side] = True
        else:
            count = side // _SMALLEST
            for row, col in zip(rows // _SMALLEST, cols // _SMALLEST, strict=True):
                coarse[row : row + count, col : col + count] = True
    wide = coarse.repeat(_SMALLEST, axis=1)[:, : shape[1]]
    held = wide.repeat(_SMALLEST, axis=0)[: shape[0]]
    for indices in single:
        held.put(indices, True)
    return held


def extent(centres: Centres, shape: Sequence[int]) -> Bounds | None:
    """A rectangle that holds every pixel's centre; None if that cannot be told from a few."""
    area = whole_box(shape)
    bounds = _bounds(centres(*_first_squares(area).spread(3, area)))
    if not centres.is_smooth or np.isnan(bounds).any():
        return None
    return np.concatenate([bounds[:2].min(1), bounds[2:].max(1)])


def _first_squares(area: Box) -> Squares:
    side = _SMALLEST
    while side * _FIRST_SQUARES < max(box_shape(area)):
        side *= _CUTS
    rows, cols = np.meshgrid(*(np.arange(cells.start, cells.stop, side) for cells in area))
    return Squares(side, rows.ravel(), cols.ravel())


def _bounds(points: np.ndarray) -> Bounds:
    """Of squares, from 3 × 3 points of each.

    A curve strays from its points by about an eighth of their second difference, and the margin is
    all of it. Across 180° or a pole that is so large that the square is cut further.
    """
    grid = points.reshape(2, -1, 3, 3)
    bends = [abs(np.diff(grid, 2, axis)).max((2, 3), initial=0) for axis in (2, 3)]
    margin = np.maximum(*bends)
    return np.concatenate([points.min(2) - margin, points.max(2) + margin])
