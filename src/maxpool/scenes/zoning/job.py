"""Build the job that finds each zone's best cell in every tile, and merge the tiles' results.

A cell is recorded as its value and an integer key that encodes its time, row and column. Among
equal values the lowest key wins: the earliest time, then the first row, then the first column.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ... import dtypes
from ...boxes import Box, assembled, box_shape, overlap
from ...engine import groups
from ...engine.request import GroupRequest
from ...execute import Job
from ...geometry import Block, Plan
from ...selection.runs import Runs, counted_on
from ...selection.zones import Pixels
from ...sources.samples import fill_value, missing
from ...sources.source import Source

NO_KEY = np.iinfo(np.int64).max
# Rasterised zones are cached up to this size, since every time step needs them again.
_CACHED_BYTES = 96 << 20
_SCRATCH_BYTES = 1  # Each cell of a tile needs this much memory to say whether it is missing.
# For an input with at least this many 2-D layers (time steps × bands), compiling a kernel and
# running it is faster than using NumPy.
_MANY_LAYERS = 200
_LEAST_TILE_CELLS = 1 << 22


class Candidates(NamedTuple):
    """Candidates for a maximum, in arrays of one shape. An empty candidate has the key `NO_KEY`."""

    values: np.ndarray
    keys: np.ndarray
    counts: np.ndarray  # the number of valid cells that each value was chosen from

    def of_first_axis(self, minimum: bool) -> Candidates:
        """Keep the largest (or smallest) value along axis 0, with its key, and sum the counts."""
        if len(self.keys) == 1:
            return self.at(0)
        values = np.where(self.keys == NO_KEY, _loser(self.values.dtype, minimum), self.values)
        is_best = values == (values.min(0) if minimum else values.max(0))
        keys = np.where(is_best, self.keys, NO_KEY)
        values = np.take_along_axis(values, keys.argmin(0)[None], 0)[0]
        return Candidates(values, keys.min(0), self.counts.sum(0))

    def at(self, index: Any) -> Candidates:
        return Candidates(*(array[index] for array in self))


class ZoneWinners:
    """Accumulates each zone's best cell over all tiles, for each time period and band.

    Two results are kept for each zone: one for the pixels whose centres lie inside it, and one for
    the pixels that it only touches. The second is used only if no pixel centre is inside the zone.
    """

    def __init__(self, zones: int, periods: int, source: Source, minimum: bool) -> None:
        shape = (2 * zones, periods, *source.shape[1:-2])
        # An entry that has no best cell yet is marked by a count of 0, and not by the key `NO_KEY`.
        # The arrays can then start as zeros, which take no memory until they are written.
        self._best = Candidates(
            *(np.zeros(shape, kind) for kind in (source.dtype, np.int64, np.int64))
        )
        self._has_pixels, self._minimum = np.zeros(2 * zones, bool), minimum

    def take(self, tile: Block, result: tuple[np.ndarray, dict[int, Candidates]]) -> None:
        numbers, by_period = result
        self._has_pixels[numbers] = True
        for period, new in by_period.items():
            index: Any = (numbers, period, *tile.source[1:-2])
            both = Candidates(*map(np.stack, zip(self._at(index), new, strict=True)))
            for array, cells in zip(self._best, both.of_first_axis(self._minimum), strict=True):
                array[index] = cells

    def _at(self, index: Any) -> Candidates:
        best = self._best.at(index)
        return best._replace(keys=np.where(best.counts > 0, best.keys, NO_KEY))

    @property
    def meets_any(self) -> bool:
        return bool(self._has_pixels.any())

    def of_zones(self) -> Candidates:
        """Return each zone's best cell, in arrays of shape (zones, time periods, bands)."""
        zones = len(self._has_pixels) // 2
        best = self._at(np.arange(zones) + zones * ~self._has_pixels[:zones])
        return Candidates(*(array.reshape(*array.shape[:2], -1) for array in best))


def zones_job(
    source: Source, pixels: Pixels, zones: int, ranks: np.ndarray, edges: np.ndarray, minimum: bool
) -> Job:
    """Build the job that finds each zone's maximum (or minimum) in `source`, tile by tile.

    `source` has the axes (time steps, any bands, rows, columns). `ranks` gives the chronological
    rank of each 2-D layer, so that the earliest of equal values wins. `edges` has the time step at
    which each period, such as a month, begins.
    """
    reader: Any = _Reader(source, pixels, zones)
    work = _Work(source.nodata, source.shape[-2:], ranks, edges, minimum)
    chunks = list(source.chunks or (1,) * len(source.shape))
    # Make each tile span several storage chunks, up to `_LEAST_TILE_CELLS` cells. With a few large
    # tiles, threads spend less time waiting for each other than with many small ones.
    for axis in reversed(range(len(chunks))):
        times = max(_LEAST_TILE_CELLS // prod(chunks), 1)
        chunks[axis] = min(chunks[axis] * times, source.shape[axis])
    plan = Plan(source.shape, (), ())
    return Job(source._replace(read=reader), plan, work, _SCRATCH_BYTES, chunks=tuple(chunks))


class _Area:
    """The pixels of all zones within one tile, as runs of adjacent pixels along a row.

    Each zone has two groups of runs: one for the pixels whose centres lie inside the zone, and one
    for the pixels that the zone only touches.
    """

    def __init__(self, runs: Runs, box: Box) -> None:
        is_first = np.diff(runs.numbers, prepend=-1) > 0
        self.groups, self._firsts = runs.numbers[is_first], np.flatnonzero(is_first)
        offsets, lengths = runs.offsets(box), runs.stops - runs.starts
        self.sizes = np.add.reduceat(lengths, self._firsts)
        order = np.argsort(offsets, kind="stable")
        # `offsets`, `lengths` and `indices` list the runs of pixels by their position in the tile,
        # and not zone by zone as the argument `runs` does.
        self.offsets, self.lengths = offsets[order], lengths[order]
        # `self.groups[self.indices[i]]` is the group of zone pixels that run `i` belongs to.
        self.indices = (is_first.cumsum() - 1)[order]
        self._by_group = np.empty_like(order)
        self._by_group[order] = np.arange(len(order))
        # Give `reduceat` the start and the stop of each run of pixels. Leave out a stop that equals
        # the next run's start, since there is no gap to skip there.
        ends = np.column_stack([self.offsets, self.offsets + self.lengths]).ravel()
        is_kept = np.ones(len(ends), bool)
        is_kept[1:-1:2] = ends[1:-1:2] != ends[2::2]
        self._ends, self._starts = ends[is_kept], (is_kept.cumsum() - 1)[::2]

    def of_runs(self, reduce: np.ufunc, cells: np.ndarray, dtype: Any = None) -> np.ndarray:
        """Apply `reduce` to each run of adjacent pixels, and return an array of (layers, runs).

        Each row of `cells` is one 2-D layer of the tile, flattened.
        """
        # Flatten first, since `reduceat` releases the GIL only for a 1-D array.
        flat, size = cells.ravel(), cells.shape[1]
        ends = (self._ends + np.arange(0, flat.size, size)[:, None]).ravel()
        # `reduceat` rejects the index `flat.size`, so a range that reaches the end of `flat` is cut
        # one cell short here. The last cell is added to that range's result below.
        result = reduce.reduceat(flat, np.minimum(ends, flat.size - 1), dtype=dtype)
        result = result.reshape(len(cells), -1).take(self._starts, 1)
        short = np.flatnonzero((self.offsets + self.lengths == size) & (self.lengths > 1))
        result[-1, short] = reduce(result[-1, short], flat[-1])
        return result

    def summed(self, of_runs: np.ndarray) -> np.ndarray:
        return np.add.reduceat(of_runs[:, self._by_group], self._firsts, 1, np.int64)


def _chunks(runs: Runs, box: Box, sides: tuple[int, ...]) -> Iterator[Box]:
    """Yield rectangles that cover just the storage chunks that hold any of the pixels `runs`.

    `sides` is a chunk's height and width. Adjacent chunks are joined, and all are clipped to `box`.
    """
    (height, width), (top, left) = sides, (c.start // s for c, s in zip(box, sides, strict=True))
    rows = runs.rows // height - top
    shape = rows.max() + 1, (box[1].stop - 1) // width - left + 2
    starts, stops = (
        np.bincount(rows * shape[1] + cols - left, minlength=prod(shape)).reshape(shape)
        for cols in (runs.starts // width, (runs.stops - 1) // width + 1)
    )
    is_needed = (starts - stops).cumsum(1) > 0
    changes = np.flatnonzero((is_needed[1:] != is_needed[:-1]).any(1)) + 1
    for first, stop in pairwise([0, *changes.tolist(), len(is_needed)]):
        ends = (np.flatnonzero(np.diff(is_needed[first], prepend=False)) + left) * width
        band = slice((top + first) * height, (top + stop) * height)
        yield from (overlap((band, slice(*pair)), box) for pair in ends.reshape(-1, 2).tolist())


class _Reader:
    """Reads a tile of the input, skipping the storage chunks that no zone touches.

    A call returns an `_Area`, which says which pixels belong to each zone, and the tile's cells.
    """

    def __init__(self, source: Source, pixels: Pixels, zones: int) -> None:
        self._source, self._pixels, self._zones = source, pixels, zones
        self._areas: dict[tuple[int, int], tuple[_Area, list[Box]]] = {}
        self._locks: dict[tuple[int, int], threading.Lock] = {}
        self._room = _CACHED_BYTES

    def __call__(self, box: Box) -> tuple[_Area, np.ndarray | None]:
        corner = box[-2].start, box[-1].start
        with self._locks.setdefault(corner, threading.Lock()):
            area, chunks = self._areas.get(corner) or self._rasterised(box)
        parts = ((part, self._source.read(part)) for part in ((*box[:-2], *c) for c in chunks))
        return area, assembled(box, parts) if chunks else None

    def _rasterised(self, box: Box) -> tuple[_Area, list[Box]]:
        own, spare = self._pixels(plane := box[-2:])
        spare = spare._replace(numbers=spare.numbers + self._zones)
        runs = Runs.joined([own, spare]).merged(plane)
        sides = (self._source.chunks or self._source.shape)[-2:]
        result = _Area(runs, plane), list(_chunks(runs, plane, sides)) if len(runs.rows) else []
        if box_shape(box)[:-2] != self._source.shape[:-2] and self._room > 0:
            self._room -= sum(column.nbytes for column in runs)
            self._areas[plane[0].start, plane[1].start] = result
        return result


@dataclass(frozen=True)
class _Work:
    nodata: Any
    plane: tuple[int, ...]
    # The chronological rank of each 2-D layer of the input, in an array of (time steps, any bands).
    ranks: np.ndarray
    edges: np.ndarray
    minimum: bool

    def __call__(
        self, read: tuple[_Area, np.ndarray | None], block: Block, threads: int | None, **_: Any
    ) -> tuple[np.ndarray, dict[int, Candidates]]:
        """Find the best cell of each zone in one tile, for each period of time and each band.

        Return the numbers of the pixel groups in the tile, and their best cells keyed by period.
        Each zone has two groups: the pixels inside it, and the pixels that it only touches.
        """
        (area, x), (steps, *bands, rows, cols) = read, block.source
        if x is None:
            return area.groups, {}
        values, places, counts = self._in_each_layer(
            area, x.reshape(-1, prod(x.shape[-2:])), threads
        )
        values, places, counts = (a.reshape(*x.shape[:-2], -1) for a in (values, places, counts))
        row, col = np.divmod(places, x.shape[-1])
        ranks = self.ranks[(steps, *bands)][..., None]
        keys = (ranks * self.plane[0] + row + rows.start) * self.plane[1] + col + cols.start
        layers = Candidates(values, np.where(counts > 0, keys, NO_KEY), counts)
        layers = Candidates(*(np.moveaxis(array, -1, 1) for array in layers))
        edges = self.edges.clip(steps.start, steps.stop) - steps.start
        return area.groups, {
            period: layers.at(slice(*edges[period : period + 2])).of_first_axis(self.minimum)
            for period in np.flatnonzero(np.diff(edges)).tolist()
        }

    def _in_each_layer(self, area: _Area, x: np.ndarray, threads: int | None) -> tuple[Any, ...]:
        """Return the best value, its column in `x` and the count of valid cells, for each zone.

        Each row of `x` is one flattened 2-D layer. The results have a row for each layer, and a
        column for each of `area.groups`: the pixels inside a zone, or those that it only touches.

        A group is stored as runs of adjacent pixels. The best value of each run is found first,
        then each group's best run, and then the best cell in that run. So no array has to list
        every zone's pixels, even where zones overlap.
        """
        cells, reduce = np.asarray(x), np.minimum if self.minimum else np.maximum
        counts = np.broadcast_to(area.sizes, (len(x), len(area.sizes)))
        of_runs, absent = area.of_runs(reduce, cells), np.zeros(1, bool)
        if self._may_have_gaps(x, of_runs) and (absent := missing(x, self.nodata)).any():
            cells = np.where(absent, _loser(cells.dtype, self.minimum), cells)
            gaps = area.of_runs(np.add, absent, np.int32)
            of_runs = np.ma.MaskedArray(area.of_runs(reduce, cells), gaps == area.lengths)
            counts = counts - area.summed(gaps)
        # Find each zone's best run of pixels. With few layers, `one_off` leaves that to NumPy,
        # which finishes sooner than a kernel could be compiled.
        request = GroupRequest(None, "min" if self.minimum else "max", "indices", 1, None, threads)
        call = request.call_for(of_runs, area.indices)._replace(
            one_off=self.ranks.size < _MANY_LAYERS
        )
        best = groups.run(of_runs, area.indices, len(area.groups), call)
        values, runs = np.asarray(best[0]), np.ravel(np.asarray(best[1]))

        lengths, layers = area.lengths[runs], np.arange(len(x)).repeat(len(area.groups))
        places = counted_on(layers * x.shape[1] + area.offsets[runs], lengths)
        is_best = (cells.take(places) == values.ravel().repeat(lengths)) & ~absent.take(
            places, mode="clip"
        )
        places = np.where(is_best, places, NO_KEY)
        return values, np.minimum.reduceat(places, lengths.cumsum() - lengths) % x.shape[1], counts

    def _may_have_gaps(self, x: np.ndarray, of_runs: np.ndarray) -> bool:
        """Return whether the zones' pixels in `x` may include masked, NaN or nodata cells.

        `of_runs` holds the maximum of each run of adjacent pixels, which saves scanning `x` again.
        A NaN cell makes its run's maximum NaN, and no cell can equal `nodata` if `nodata` exceeds
        every maximum. For minima, the reverse holds.
        """
        if dtypes.is_masked(x) or (of_runs != of_runs).any():
            return True
        if self.nodata is None:
            return False
        nodata = fill_value(x.dtype, self.nodata)
        return bool(nodata >= of_runs.min() if self.minimum else nodata <= of_runs.max())


def _loser(dtype: np.dtype, minimum: bool) -> np.ndarray:
    return np.array((dtypes.highest if minimum else dtypes.lowest)(dtype), dtype)
