"""Pass the cells that neighbouring tiles share from one to the other, so that they are read once.

These shared cells are a tile's halo. The tile that reads them is the giver, and each later tile
that needs them is a taker.
"""

from __future__ import annotations

import threading
from bisect import bisect_left, bisect_right
from concurrent.futures import Future
from itertools import product
from math import prod

import numpy as np

from ..boxes import Box, assembled, box_shape, overlap, within
from ..sources import chunks
from ..sources.source import Source
from .tiling import Tiling, halo

Index = tuple[int, ...]


class _Spans:
    """The ranges of input cells of the overlapping tiles along one axis.

    `needed[i]` is the range that tile `i` needs. `own[i]` is the part of it that no earlier tile
    needs, which tile `i` therefore reads from the file.
    """

    def __init__(self, needed: list[slice]) -> None:
        self.needed = needed
        self.starts, self.stops = [s.start for s in needed], [s.stop for s in needed]
        self.own = list(map(slice, map(max, self.starts, [0, *self.stops]), self.stops))

    def givers(self, tile: int) -> range:
        return range(min(bisect_right(self.stops, self.starts[tile]), tile), tile + 1)

    def takers(self, tile: int) -> range:
        return range(tile, max(bisect_left(self.starts, self.stops[tile]), tile + 1))


class Halos:
    """Reads the input of overlapping tiles so that each cell is read from the file only once.

    The first tile that needs a cell reads it, and hands it to the later tiles. So `read` must be
    called exactly once for every tile, and the calls must start in the order of the tiles' numbers.
    """

    def __init__(self, source: Source, tiling: Tiling) -> None:
        self._source = source
        self._axes = [_Spans(tiling.sources(axis)) for axis in range(len(source.shape))]
        self._lock = threading.Lock()
        self._on_the_way: dict[tuple[Index, Index], Future[np.ndarray]] = {}

    @staticmethod
    def are_worth_sharing(source: Source, tiling: Tiling) -> bool:
        """Return whether tiles should pass on their overlapping input, to save reading it twice.

        They should if there is an overlap, and the cells held for later tiles fit in the memory
        budget.
        """
        order = tiling.slowest_first
        depths = [halo(tiling.plan.every_axis[a]) * (tiling.grid[a] > 1) for a in order]
        sides = [tiling.cells[a] for a in order]
        sizes = [min(source.shape[a], tiling.grid[a] * tiling.cells[a]) for a in order]
        held = sum(
            prod(sides[:i]) * max(depth, 0) * prod(sizes[i + 1 :]) for i, depth in enumerate(depths)
        )
        return 0 < held * source.dtype.itemsize <= chunks.BUDGET

    def read(self, tile: Index) -> np.ndarray:
        own, needed = self._box("own", tile), self._box("needed", tile)
        if not all(box_shape(needed)):
            return np.empty(box_shape(needed), self._source.dtype)
        takers = product(*map(_Spans.takers, self._axes, tile))
        gifts = [gift for taker in takers if (gift := self._shared(tile, taker))]
        parts = []
        try:
            if all(box_shape(own)):
                parts.append((own, self._source.read(own)))
            for box, future in gifts:
                future.set_result(parts[0][1][within(box, own)].copy())
        except BaseException as error:
            for _, future in gifts:
                if not future.done():
                    future.set_exception(error)
            raise
        for giver in product(*map(_Spans.givers, self._axes, tile)):
            if gift := self._shared(giver, tile):
                parts.append((gift[0], gift[1].result()))
        return assembled(needed, parts)

    def _box(self, kind: str, tile: Index) -> Box:
        return tuple(getattr(axis, kind)[at] for axis, at in zip(self._axes, tile, strict=True))

    def _shared(self, giver: Index, taker: Index) -> tuple[Box, Future[np.ndarray]] | None:
        """Return the input region that tile `giver` reads and tile `taker` also needs, or None.

        The region comes with a future, through which `giver` hands over the cells. Each of the two
        tiles must call this exactly once for the pair.
        """
        box = overlap(self._box("own", giver), self._box("needed", taker))
        if giver == taker or min(box_shape(box)) <= 0:
            return None
        with self._lock:
            future = self._on_the_way.pop((giver, taker), None)
            if future is None:
                future = self._on_the_way[giver, taker] = Future()
        return box, future
