"""Search a block of an array for peaks, in tiles that fit the processor's cache."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise, product
from math import prod
from typing import Any

import numpy as np

from .. import dtypes, settings
from ..boxes import Box, Read, whole_box, within
from ..engine.policy import Cost, Route
from ..geometry import Block, ceil_div
from . import findings
from .findings import Findings, Tally
from .query import Query, least_passing, radii
from .ranking import Peaks, ranked
from .tile import Tile
from .winners import kernel_for

# The cells in one tile, for each back end. With smaller tiles, Python's overhead would dominate.
# NumPy's tiles are smaller because its background statistics take about 100 bytes a cell.
_TILE_CELLS = {"compiled": 1 << 21, "numpy": 1 << 17}
# A tile's side is at least this many times the halo's width, so that halos add little work.
_TILE_RADII = 8
# To make a tile smaller, prefer halving its height, which keeps its rows whole. That applies while
# its height is at least this many times the smallest height that may be halved at all.
_STRIP_RADII = 4
# An array of up to this many tiles' worth of cells may be searched untiled, in one kernel call.
_TILES_AT_ONCE = 2
# The extra work for each cell that background statistics or smoothing add, in the units of
# `policy.Cost`.
_EXTRA_WORK = 16
# The fixed cost of any peak search with NumPy, as the number of cells that NumPy reads in that
# time.
_CALL_WORK = 50_000


def prepare(x: np.ndarray, query: Query, nodata: Any, threads: int | None) -> Callable[..., Peaks]:
    """Return a function that searches any whole array of the class, type and layout of `x`."""
    threads = threads or settings.default_threads()

    def search(x: np.ndarray) -> Peaks:
        found = search_block(x, query.whole, query, nodata=nodata, threads=threads)
        return findings.result(found, dtypes.result_dtype(x.dtype), query)

    least, tile = _least(x.dtype, query), _TILE_CELLS["compiled"]
    is_plain = query.ring is None and query.square is None and not query.wrap
    is_small = 0 < x.size <= _TILES_AT_ONCE * tile and query.layer_cells <= tile
    if not is_plain or not is_small or least is None:
        return search
    # The returned function is cached, and must not keep this `x` alive. So the kernel is built from
    # the array of the first call that needs it, and is kept in this list.
    kernels: list[Any] = []

    def search_in_one_call(x: np.ndarray) -> Peaks:
        if not kernels:
            options = {"nodata": nodata, "least": least, "threads": threads}
            kernels.append(kernel_for(x, whole_box(x.shape), query, **options))
        if (kernel := kernels[0]) is None:
            return search(x)
        indices = kernel(x)
        peaks = Peaks(x.take(indices) if x.flags.c_contiguous else x.flat[indices], indices)
        return peaks if kernel.is_sorted else ranked(peaks, query)

    return Route(_cost(x, query, one_off=False), lambda: search_in_one_call, search)


def search_block(
    x: np.ndarray,
    block: Block,
    query: Query,
    *,
    nodata: Any,
    threads: int | None,
    one_off: bool = False,
    floor: Any = None,
    read: Read | None = None,
) -> Findings:
    """Search the region `block.target` for peaks. `x` holds that region and its halo.

    Peaks lower than `floor` are left out, since other blocks have already given enough higher ones.
    `read` returns any region of the whole array. It is needed for a periodic axis, where a block at
    one end needs cells from the other end.
    """
    if _least(x.dtype, query) is None or not x.size:
        return Findings()
    # Once `top` peaks are known, most blocks of a large scene have no cell that is high enough. A
    # smoothed height is rounded, so it may exceed every cell, and this test does not apply to it.
    if floor is not None and query.square is None and not (np.asarray(x) >= floor).any():
        return Findings()
    threads = threads or settings.default_threads()
    run = partial(_Search(x, block, query, nodata, threads, one_off, read).run, floor)
    cost = _cost(x, query, one_off)
    return Route(cost, lambda: partial(run, "compiled"), partial(run, "numpy"))()


def _cost(x: np.ndarray, query: Query, one_off: bool) -> Cost:
    extras = query.ring is not None, query.square is not None
    work = x.size * (2 * max(radii(query.window)) + 2 + _EXTRA_WORK * sum(extras))
    return Cost((search_block, x.dtype, extras), x.size, work + _CALL_WORK, one_off)


def _least(dtype: np.dtype, query: Query) -> Any:
    """Return the lowest value that a peak may have, or None if the query can find no peak."""
    dtype = dtypes.result_dtype(dtype) if query.square is None else np.dtype(float)
    least = None if query.top == 0 else least_passing(dtype, query.threshold)
    # If each peak is compared with the background in a ring around it, the image's typical noise is
    # estimated from peaks of every height. So the search must also find peaks below the threshold.
    return least if least is None or query.ring is None else dtypes.lowest(dtype)


class _Search:
    def __init__(
        self, x: np.ndarray, block: Block, query: Query, nodata: Any, threads: int, one_off: bool,
        read: Read | None,
    ) -> None:  # fmt: skip
        self.x, self.block, self.query, self.read = x, block, query, read
        self.nodata = dtypes.checked_nodata(dtypes.result_dtype(x.dtype), nodata)
        self.threads, self.one_off = threads, one_off
        self.least = _least(x.dtype, query)

    def run(self, floor: Any, back_end: str) -> Findings:
        query, tally = self.query, Tally(self.query, floor)
        parts = _split_at_circle_ends(self.block.target, query)
        most_cells = _TILE_CELLS[back_end] // (2 if self.x.itemsize == 8 else 1)
        targets = [tile for part in parts for tile in _tiles(part, query, most_cells)]
        workers = min(self.threads, len(targets))
        one = partial(self.search_tile, tally, back_end == "compiled", self.threads // workers)
        if workers == 1:
            for target in targets:
                tally.add(one(target))
            return tally.findings()
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(workers) as executor:
            for found in executor.map(one, targets):
                tally.add(found)
        return tally.findings()

    def search_tile(self, tally: Tally, compiled: bool, threads: int, target: Box) -> Findings:
        block, floor = self.query.with_halo(self.query.reach, target), tally.floor
        x, engine = self.cells(block.source), {"threads": threads, "one_off": self.one_off}
        with np.errstate(all="ignore"):
            tile = Tile(x, block, self.query, self.nodata, compiled, **engine)
            return findings.together(list(tile.findings(self.least if floor is None else floor)))

    def cells(self, box: Box) -> np.ndarray:
        """Return the cells of the region `box`, which may run past the ends of a periodic axis."""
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


def _split_at_circle_ends(target: Box, query: Query) -> list[Box]:
    """Split the region `target` so that the strips at the ends of a periodic axis are separate.

    Windows in those strips wrap around, and need a slower way to break ties. The rest of the region
    can then use the fast search.
    """
    parts = [target]
    for axis in query.wrap if query.flats != "all" else ():
        distance, (start, stop) = radii(query.window)[axis], (target[axis].start, target[axis].stop)
        cuts = {at for at in (distance, query.window.shape[axis] - distance) if start < at < stop}
        runs = [slice(*ends) for ends in pairwise([start, *sorted(cuts), stop])]
        parts = [(*part[:axis], run, *part[axis + 1 :]) for part in parts for run in runs]
    return parts


def _tiles(target: Box, query: Query, most_cells: int) -> list[Box]:
    """Split the region `target` into tiles of about `most_cells` cells, by repeated halving.

    Batch axes are split first, since they need no halo.
    """
    sizes, searched = [part.stop - part.start for part in target], query.reach.axes
    counts = [1] * len(sizes)
    least = [max(2 * _TILE_RADII * radius, 2) for radius in radii(query.reach)]
    while prod(sides := list(map(ceil_div, sizes, counts))) > most_cells:
        choices = [axis for axis, side in enumerate(sides) if side >= least[axis]]
        if not choices:
            break
        # Prefer only the batch axes that come before the last searched axis. A later one, such as a
        # photo's colours, is interleaved in memory.
        batch = [axis for axis in choices if axis not in searched and axis < searched[-1]]
        # Split the longest side. Of equal sides split the last, so that a row of running sums for
        # the background is short enough to stay in the L1 cache.
        axis = max(choices[::-1], key=sides.__getitem__)
        # If no background level is measured in a ring around each peak, tiles overlap only a
        # little. So prefer to split them into strips of whole rows, which are quicker to read.
        if query.ring is None and sides[first := choices[0]] >= _STRIP_RADII * least[first]:
            axis = first
        axis = batch[0] if batch else axis
        counts[axis] = min(2 * counts[axis], sizes[axis])
    edges = (
        [part.start + size * i // count for i in range(count + 1)]
        for part, size, count in zip(target, sizes, counts, strict=True)
    )
    return list(product(*([slice(*ends) for ends in pairwise(along)] for along in edges)))
