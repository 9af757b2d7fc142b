"""A box of longitudes and latitudes, and the block of pixels that it needs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...boxes import Box, whole_box
from ...labels.georeferencing import WGS84, Grid
from ...reporting import Note
from .centres import Centres, goes_round
from .squares import Bounds, held_squares

_ROUNDING = 1e-9  # in degrees: a centre on the box's edge is inside


class DegreeBox(NamedTuple):
    """A `Region`. If `west` is above `east`, it crosses 180°."""

    west: float
    south: float
    east: float
    north: float

    def __str__(self) -> str:
        return ",".join(f"{side:.10g}" for side in self)

    @property
    def _width(self) -> float:
        width = self.east - self.west
        return (width if width >= 0 else width % 360) + 2 * _ROUNDING

    def _eastward(self, x: np.ndarray) -> np.ndarray:
        return (x - self.west + _ROUNDING) % 360

    def _spans(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return (low >= self.south - _ROUNDING) & (high <= self.north + _ROUNDING)

    def holds(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (self._eastward(x) <= self._width) & self._spans(y, y)

    def may_cross(self, bounds: Bounds) -> np.ndarray:
        left, bottom, right, top = bounds
        start = self._eastward(left)
        end = start + (right - left)
        meets = ((start <= self._width) | (end >= 360)) & self._spans(top, bottom)
        return meets & ~(((end <= self._width) | (self._width >= 360)) & self._spans(bottom, top))

    def block_of(self, source: Grid, note: Note) -> Box | None:
        """The fewest rows and columns that hold every pixel whose centre is in the box.

        Columns that go round the Earth may run on past the last, to the first again.
        """
        centres, shape = Centres(source, WGS84, "--bbox"), source.shape
        rows, cols = (np.zeros(size, bool) for size in shape)
        for side, *firsts in held_squares(self, centres, whole_box(shape)):
            for used, first in zip((rows, cols), firsts, strict=True):
                used[(np.unique(first)[:, None] + np.arange(side)).clip(max=len(used) - 1)] = True
        if not rows.any():
            return None
        down, across = (np.flatnonzero(used).tolist() for used in (rows, cols))
        start, stop = across[0], across[-1] + 1
        if cols[0] and cols[-1] and not cols.all() and goes_round(source):
            gap = np.flatnonzero(~cols)
            start, stop = int(gap[-1]) + 1, shape[1] + int(gap[0])
            note(f"--bbox crosses the edge of {source.name}, so its first columns follow its last")
        return slice(down[0], down[-1] + 1), slice(start, stop)
