"""Find which cells of a tile are peaks, by the compiled search or by pooling every window."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .. import dtypes
from ..boxes import Box, box_shape, within
from ..engine import dispatch, means
from ..engine.call import Call, Positions
from ..geometry import Block, row_major_steps
from . import flats, padded
from .padded import Coords
from .query import Query


class Pieces(NamedTuple):
    """The parts of plateaus that continue beyond a tile's edge and may still be peaks.

    Each array has one entry for each plateau, except `of_seeds`. Plateaus are labelled from 1.
    """

    firsts: Coords
    wins: np.ndarray
    sizes: np.ndarray
    # This has an entry for each cell that has an equal neighbour in another tile. The entry is the
    # label of the cell's plateau (its connected area of equal cells), or 0 if that cannot be a
    # peak.
    of_seeds: np.ndarray


def crosses_circle_end(target: Box, query: Query) -> bool:
    """Return whether the window of any cell in the region `target` wraps round a periodic axis."""
    source = query.with_halo(query.window, target).source
    return any(source[i].start < 0 or source[i].stop > query.shape[i] for i in query.wrap)


def kernel_for(x: np.ndarray, inside: Box, query: Query, **options: Any) -> Any:
    """Return a compiled peak search for arrays like `x`, or None if the kernel cannot do `query`.

    The kernel searches the region `inside`, and treats the rest of the array as a halo.
    """
    from ..engine.cpu import summits

    shape = summits.Shape(
        source=x.shape,
        start=tuple(part.start for part in inside),
        target=box_shape(inside),
        axes=query.axes,
        distances=tuple(axis.window // 2 for axis in query.window.windows),
        per=query.per,
        follows_flats=query.flats == "tops",
    )
    if query.flats == "all" or not shape.suits_kernel or not summits.can_read(x, query.axes):
        return None
    # The kernel can select the `top` highest peaks only by their raw cell values. If peaks are
    # ranked by contrast or by smoothed value, it must return them all, to be ranked later.
    top = query.top if query.ring is None and query.square is None else None
    return summits.Search(x, shape, top=top, layer_cells=query.layer_cells, **options)


class Heights:
    """The values in which one tile's peaks are sought: its cells, or their smoothed means.

    `x` holds the tile, with a halo as wide as the window `query.near` needs.
    """

    def __init__(
        self, x: np.ndarray, block: Block, query: Query, nodata: Any, **engine: Any
    ) -> None:
        self.x, self.block, self._query = x, block, query
        self._nodata, self._engine = np.nan if nodata is None else nodata, engine
        self._inside = within(block.target, block.source)
        self.values = np.asarray(x)[self._inside]
        # True if a mask or a nodata value marks missing cells. Otherwise only NaN is missing, and
        # equality tests need no validity check, since NaN equals nothing.
        self.has_markers = dtypes.is_masked(x) or self._nodata == self._nodata

    def valid(self, x: Any) -> np.ndarray:
        valid = dtypes.has_data(np.asarray(x), self._nodata)
        return valid & ~x.mask if dtypes.is_masked(x) else valid

    def search(
        self, least: Any, seeds: Coords | None, compiled: bool
    ) -> tuple[Coords, Pieces | None]:
        """Return the coordinates of the tile's peaks, and the plateaus that cross the tile's edge.

        A plateau is a connected area of equal cells. `seeds` are the cells that have an equal
        neighbour in another tile. To save time, the search may leave out peaks that are lower than
        `least`, or that are not among the `query.top` highest.
        """
        query = self._query
        if query.flats == "all":
            return marked(self._highest()), None
        if crosses_circle_end(self.block.target, query):
            wins = self._winners_round_circle()
        elif compiled and (found := self._search_compiled(least, seeds)):
            return found
        else:
            wins = self._winners()
        return self._summits(wins, seeds) if query.flats == "tops" else (marked(wins), None)

    def _search_compiled(
        self, least: Any, seeds: Coords | None
    ) -> tuple[Coords, Pieces | None] | None:
        x, query, shape = self.x, self._query, self.values.shape
        options = {"least": least, "threads": self._engine["threads"], "seeds": seeds or ()}
        options["has_room"] = query.square is not None and means.has_room(x)
        kernel = kernel_for(x, self._inside, query, nodata=self._nodata, **options)
        if kernel is None and padded.fits_floats(x):
            order = [*query.batch, *query.axes]
            copy = np.empty([x.shape[axis] for axis in order], padded.float_type(x.dtype))
            x = padded.copy_with_nan(x, self._nodata, copy.transpose(np.argsort(order)))
            kernel = kernel_for(x, self._inside, query, nodata=None, **options)
        if kernel is None:
            return None
        coords = unravelled(kernel(x), shape)
        if seeds is None:
            return coords, None
        of_seeds, reports = kernel.seed_reports()
        firsts = unravelled(reports.first, shape)
        return coords, Pieces(firsts, reports.wins > 0, reports.size, of_seeds)

    def _summits(self, wins: np.ndarray, seeds: Coords | None) -> tuple[Coords, Pieces | None]:
        valid = self.valid(self.x[self._inside])
        numbers, is_first = flats.summits(self.values, valid, self._highest(), self._query)
        firsts, sizes = marked(is_first), np.bincount(numbers.ravel())[1:]
        wins = wins[firsts]
        is_peak = wins & (sizes < max(self._query.layer_cells, 2))
        if seeds is None:
            return tuple(at[is_peak] for at in firsts), None
        is_open = np.isin(np.arange(1, len(sizes) + 1), numbers[seeds])
        of_seeds = np.append(0, is_open.cumsum())[numbers[seeds]]
        pieces = tuple(at[is_open] for at in firsts), wins[is_open], sizes[is_open], of_seeds
        return tuple(at[is_peak & ~is_open] for at in firsts), Pieces(*pieces)

    def _highest(self) -> np.ndarray:
        """Mark the cells that equal their window's maximum."""
        (maxima, _), _ = self._pooled(positions="")
        return self.valid(self.x[self._inside]) & (self.values == np.asarray(maxima))

    def _winners(self) -> np.ndarray:
        """Mark the cells that are the argmax of the window around them. Ties go to the first."""
        (_, winners), block = self._pooled(positions="indices")
        # Subtract each cell's own index from its window's argmax, in place. Zero then means that
        # the cell is the argmax.
        own = within(block.target, block.source)
        steps = row_major_steps(block.plan.pooled_shape)
        for axis, step in zip(block.plan.axes, steps, strict=True):
            np.moveaxis(winners, axis, -1)[...] -= np.arange(own[axis].start, own[axis].stop) * step
        return winners == 0

    def _winners_round_circle(self) -> np.ndarray:
        """Mark the cells that are their window's argmax, where windows wrap round a periodic axis.

        Ties must go to the lowest index in the whole array, which need not come first in a wrapped
        window. So all cells are ranked, by value and then by index, and the ranks are max-pooled.
        """
        x, block = self._window_cells()
        lines = np.ix_(*(np.arange(part.start, part.stop) for part in block.source))
        indices = np.ravel_multi_index(lines, self._query.shape, mode="wrap")
        values = np.asarray(x, np.float64 if dtypes.is_float(x.dtype) else None)
        ranks = np.empty(x.shape, np.int64)
        ranks.put(np.lexsort((-indices.ravel(), values.ravel())), np.arange(x.size))
        ranks[~self.valid(x)] = -1
        maxima, _ = dispatch.run(ranks, Call.of(ranks, block.plan, **self._engine))
        own = ranks[within(block.target, block.source)]
        return (maxima == own) & (own >= 0)

    def _window_cells(self) -> tuple[np.ndarray, Block]:
        block = self._query.with_halo(self._query.window, self.block.target)
        return self.x[within(block.source, self.block.source)], block

    def _pooled(self, positions: Positions) -> tuple[Any, Block]:
        x, block = self._window_cells()
        call = Call.of(x, block.plan, positions=positions, nodata=self._nodata, **self._engine)
        return dispatch.run(x, call), block


def marked(mask: np.ndarray) -> Coords:
    """Return the same coordinates as `np.nonzero`, several times faster."""
    return unravelled(np.flatnonzero(mask), mask.shape)


def unravelled(indices: np.ndarray, shape: tuple[int, ...]) -> Coords:
    coords = []
    for step in row_major_steps(shape)[:-1]:
        coords.append(indices // step)
        indices = indices - coords[-1] * step
    return (*coords, indices)
