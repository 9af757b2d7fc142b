"""Search one tile, and measure its peaks."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from .. import dtypes
from ..boxes import within
from ..engine import dispatch
from ..engine.call import Call
from ..geometry import Block
from . import findings, seams
from .findings import Findings
from .padded import Coords, Padded
from .query import Query
from .ranking import Peaks
from .winners import Heights, unravelled

# Peaks are measured in batches of this size, to bound memory. The background sums take about 250
# bytes for each peak, and every cell may be a peak.
_PEAKS_AT_ONCE = 1 << 17
# Max-pooling a whole tile costs as much for each cell as gathering this many cells by index.
_POOLING_COST = 3


class Tile:
    """Searches one tile for peaks.

    `x` holds the tile and its halo. `nodata` has the dtype of `x`, or is None.
    """

    def __init__(
        self, x: np.ndarray, block: Block, query: Query, nodata: Any, compiled: bool, **engine: Any
    ) -> None:
        self._x, self._block, self._query = x, block, query
        self._nodata, self._compiled, self._engine = nodata, compiled, engine
        near = query.with_halo(query.near, block.target)
        if query.square is None:
            cells = x[within(near.source, block.source)]
        else:
            cells, nodata = self._padded.means(near.source), None
        self._heights = Heights(cells, near, query, nodata, **engine)

    @cached_property
    def _padded(self) -> Padded:
        return Padded(self._x, self._block, self._query, self._nodata, self._compiled)

    def findings(self, least: Any) -> Iterator[Findings]:
        """Search the tile for peaks of at least the value `least`, and yield them in batches.

        Also yield the plateaus (connected cells of equal value) that may continue in a neighbouring
        tile. Whether those are peaks is decided when the tiles' results are merged.
        """
        heights, query, target = self._heights, self._query, self._block.target
        links = seams.links(heights, least, query) if query.flats == "tops" else None
        coords, pieces = heights.search(least, links and links[0], self._compiled)
        if not (is_strong := heights.values[coords] >= least).all():
            coords = tuple(at[is_strong] for at in coords)
        for start in range(0, len(coords[0]), _PEAKS_AT_ONCE):
            some = tuple(at[start : start + _PEAKS_AT_ONCE] for at in coords)
            yield findings.of_peaks(self._measured(some), query)
        if links and pieces:
            firsts, peaks = query.indices_of(pieces.firsts, target), self._measured(pieces.firsts)
            ends = links[1], heights.values[links[0]], pieces.of_seeds
            yield Findings(flats=[seams.OpenFlats(peaks, firsts, pieces.wins, pieces.sizes, *ends)])
        yield findings.of_box(target, query)

    def _measured(self, centres: Coords) -> Peaks:
        """Build the table of the peaks at the coordinates `centres`.

        It has their values and flat indices, and any smoothed values and background statistics.
        """
        query, block = self._query, self._block
        coords, smoothed = centres, None
        figures: tuple[np.ndarray, ...] = ()
        if query.square is not None:
            coords, smoothed = self._largest_in_squares(centres), self._heights.values[centres]
        if query.ring is not None and len(centres[0]):
            figures = self._padded.rings(centres, smoothed)
        corner = (part.start for part in within(block.target, block.source))
        values = np.asarray(self._x)[tuple(map(np.add, coords, corner))]
        values = values.astype(dtypes.result_dtype(values.dtype), copy=False)
        return Peaks(values, query.indices_of(coords, block.target), smoothed, *figures)

    def _largest_in_squares(self, centres: Coords) -> Coords:
        """Return the coordinates of the largest cell in the smoothing window around each centre.

        For a few centres, their windows are gathered by index. For many, it is faster to max-pool
        the whole tile.
        """
        query = self._query
        assert query.square is not None
        if len(centres[0]) * query.square.taps <= _POOLING_COST * self._heights.values.size:
            return self._padded.largest_in_squares(centres)
        winners, block = self._winners_of_squares
        coords, inside = list(centres), within(block.target, block.source)
        in_source = unravelled(winners[centres], block.plan.pooled_shape)
        for axis, at in zip(query.axes, in_source, strict=True):
            coords[axis] = at - inside[axis].start
        return tuple(coords)

    @cached_property
    def _winners_of_squares(self) -> tuple[Any, Block]:
        assert self._query.square is not None
        block = self._query.with_halo(self._query.square, self._block.target)
        x = self._x[within(block.source, self._block.source)]
        nodata = np.nan if self._nodata is None else self._nodata
        call = Call.of(x, block.plan, positions="indices", nodata=nodata, **self._engine)
        return dispatch.run(x, call)[1], block
