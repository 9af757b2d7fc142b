"""Search a block of an array, in tiles that suit the processor's cache."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise, product
from math import prod
from typing import Any

import numpy as np

from .. import dtypes, settings
from ..engine.policy import Cost, Route
from ..geometry import Block, ceil_div, row_major_steps
from . import tops
from .query import Query, least_passing, radii
from .ranking import Peaks, floor_of, joined, no_peaks, shortlisted
from .tile import Box, Coords, Tile, marked, within

# Smaller tiles spend their time in Python. NumPy's rings take about 100 bytes a cell.
_TILE_CELLS = {"compiled": 1 << 21, "numpy": 1 << 17}
_PEAKS_AT_ONCE = 1 << 17  # a ring's sums take about 250 bytes, and every cell may be a peak
_TILE_RADII = 8  # a tile is at least this long, so that little of the work is its halo
_GATHER_COST = 24  # of gathering one cell of a window, in cells pooled by a kernel
_RING_WORK = 16  # for each cell, in the units of `policy.Cost`


def search_block(
    x: np.ndarray,
    block: Block,
    query: Query,
    *,
    nodata: Any,
    threads: int | None,
    one_off: bool = False,
    floor: Any = None,
    read: Callable[[Box], np.ndarray] | None = None,
) -> Peaks:
    """The peaks in `block.target`, in no order. `x` is the source of this block of `query.reach`.

    For `flats="tops"` the block must be the whole array. `floor` is `floor_of` the list so far,
    and lower peaks are left out. `read` gives any box of the array: with `query.wrap`, a block at
    one end of a circle needs cells from the other.
    """
    threads = threads or settings.default_threads()
    search = _Search(x, block, query, nodata, threads, one_off, read)
    search.raise_floor(floor)
    if search.least is None or not x.size:
        return no_peaks(search.dtype, query.has_rings)
    work = x.size * (2 * max(radii(query.window)) + 2 + _RING_WORK * query.has_rings)
    cost = Cost((search_block, x.dtype, query.has_rings), x.size, work, one_off)
    return Route(cost, lambda: partial(search.run, "compiled"), partial(search.run, "numpy"))()


class _Search:
    def __init__(
        self, x: np.ndarray, block: Block, query: Query, nodata: Any, threads: int, one_off: bool,
        read: Callable[[Box], np.ndarray] | None,
    ) -> None:  # fmt: skip
        self.x, self.block, self.query, self.read = x, block, query, read
        self.dtype = dtypes.result_dtype(x.dtype)
        self.nodata = dtypes.checked_nodata(self.dtype, nodata)
        self.threads, self.one_off = threads, one_off
        self.least = least_passing(self.dtype, query.threshold)

    def raise_floor(self, floor: Any) -> None:
        if floor is not None:
            self.least = max(self.least, floor)

    def run(self, back_end: str) -> Peaks:
        query, summits = self.query, None
        if query.flats == "tops":
            whole = self.tile(self.block.target, self.threads)
            with np.errstate(invalid="ignore"):
                summits = tops.first_cells(whole.values, whole.valid(), whole.highest(), query)
        parts = _split_at_seams(self.block.target, query)
        targets = [tile for part in parts for tile in _tiles(part, query, _TILE_CELLS[back_end])]
        workers = min(self.threads, len(targets))
        one = partial(self.search_tile, back_end == "compiled", self.threads // workers, summits)
        if workers == 1:
            return shortlisted(joined(map(one, targets)), query.top)
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(workers) as executor:
            return shortlisted(joined(executor.map(one, targets)), query.top)

    def tile(self, target: Box, threads: int) -> Tile:
        part = self.query.with_halo(self.query.reach, target)
        x = self.cells(part.source)
        return Tile(x, part, self.query, self.nodata, threads=threads, one_off=self.one_off)

    def cells(self, box: Box) -> np.ndarray:
        """Along a circle, `box` may run past the array's ends."""
        pairs = zip(box, self.block.source, strict=True)
        if all(held.start <= part.start and part.stop <= held.stop for part, held in pairs):
            return self.x[within(box, self.block.source)]
        for axis in self.query.wrap:
            start, stop, size = box[axis].start, box[axis].stop, self.query.reach.shape[axis]
            if start < 0 or stop > size:
                ends = (size + start, size), (max(start, 0), min(stop, size)), (0, stop - size)
                boxes = [(*box[:axis], slice(a, b), *box[axis + 1 :]) for a, b in ends if a < b]
                pieces = list(map(self.cells, boxes))
                masked = any(map(dtypes.is_masked, pieces))
                return (np.ma.concatenate if masked else np.concatenate)(pieces, axis)
        assert self.read is not None
        return self.read(box)

    def strong_cells(self, target: Box) -> np.ndarray | None:
        """Mark the cells that are high enough to list. None if there is no such limit."""
        if self.least == dtypes.lowest(self.dtype):
            return None
        x = np.asarray(self.cells(target))
        strong = x >= self.least
        if self.nodata is not None and self.nodata >= self.least:
            strong &= x != self.nodata
        return strong

    def search_tile(
        self, compiled: bool, threads: int, summits: np.ndarray | None, target: Box
    ) -> Peaks:
        lists = [no_peaks(self.dtype, self.query.has_rings)]
        with np.errstate(all="ignore"):
            strong = self.strong_cells(target)
            if strong is not None and not strong.any():
                return lists[0]
            tile = self.tile(target, threads)
            if summits is not None:
                coords = marked(summits[target])
            elif self.query.flats == "all":
                coords = marked(tile.highest())
            elif _crosses_seam(target, self.query):
                coords = tile.winners_across_seam()
            elif strong is not None and _are_few(strong, self.query):
                coords = tile.winners_among(marked(strong))
            else:
                coords = tile.winners_compiled(self.least) if compiled else tile.winners()
            for start in range(0, len(coords[0]), _PEAKS_AT_ONCE):
                some = tuple(at[start : start + _PEAKS_AT_ONCE] for at in coords)
                lists.append(self.filtered(self.measured(tile, some, target, compiled)))
        return joined(lists)

    def measured(self, tile: Tile, coords: Coords, target: Box, compiled: bool) -> Peaks:
        """The peaks at `coords` that are high enough, with their indices and rings."""
        values = tile.values[coords].astype(self.dtype, copy=False)
        if not (strong := values >= self.least).all():
            values, coords = values[strong], tuple(at[strong] for at in coords)
        if not len(values):
            return no_peaks(self.dtype, self.query.has_rings)
        terms = zip(coords, target, row_major_steps(self.query.reach.shape), strict=True)
        indices = np.asarray(sum((at + part.start) * step for at, part, step in terms), np.int64)
        means, contrasts = tile.rings(coords, compiled) if self.query.has_rings else (None, None)
        return Peaks(values, indices, means, contrasts, len(values))

    def filtered(self, peaks: Peaks) -> Peaks:
        """Apply `min_contrast` and `top`."""
        query = self.query
        if peaks.contrast is not None and query.min_contrast is not None:
            passed = peaks.contrast >= least_passing(peaks.contrast.dtype, query.min_contrast)
            peaks = peaks.take(passed)._replace(found=int(passed.sum()))
        peaks = shortlisted(peaks, query.top)
        self.raise_floor(floor_of(peaks, query))
        return peaks


def _are_few(strong: np.ndarray, query: Query) -> bool:
    """Whether it is faster to look at each marked cell's window than to pool the whole tile."""
    return int(np.count_nonzero(strong)) * query.window.taps * _GATHER_COST <= strong.size


def _crosses_seam(target: Box, query: Query) -> bool:
    """Whether a window of `target` runs past the end of a circle."""
    source = query.with_halo(query.window, target).source
    return any(source[i].start < 0 or source[i].stop > query.window.shape[i] for i in query.wrap)


def _split_at_seams(target: Box, query: Query) -> list[Box]:
    """Cut off the strips whose windows cross a circle's seam: only they need the slow tie rule."""
    parts = [target]
    for axis in query.wrap if query.flats == "first" else ():
        distance, (start, stop) = radii(query.window)[axis], (target[axis].start, target[axis].stop)
        cuts = {at for at in (distance, query.window.shape[axis] - distance) if start < at < stop}
        runs = [slice(*ends) for ends in pairwise([start, *sorted(cuts), stop])]
        parts = [(*part[:axis], run, *part[axis + 1 :]) for part in parts for run in runs]
    return parts


def _tiles(target: Box, query: Query, most_cells: int) -> list[Box]:
    """Halve the tiles until they are small enough: across a batch first, which needs no halo."""
    sizes, searched = [part.stop - part.start for part in target], query.reach.axes
    counts = [1] * len(sizes)
    least = [max(2 * _TILE_RADII * radius, 2) for radius in radii(query.reach)]
    while prod(sides := list(map(ceil_div, sizes, counts))) > most_cells:
        choices = [axis for axis, side in enumerate(sides) if side >= least[axis]]
        if not choices:
            break
        # A batch on the last axes, such as a photo's colours, is interleaved with the rest.
        batch = [axis for axis in choices if axis not in searched and axis < searched[-1]]
        # Prefer the last of equal sides: a narrow row of ring sums stays in the L1 cache.
        axis = batch[0] if batch else max(choices[::-1], key=sides.__getitem__)
        counts[axis] = min(2 * counts[axis], sizes[axis])
    edges = (
        [part.start + size * i // count for i in range(count + 1)]
        for part, size, count in zip(target, sizes, counts, strict=True)
    )
    return list(product(*([slice(*ends) for ends in pairwise(along)] for along in edges)))
