"""Build the job that makes a composite: it picks each pixel's best time step in each period.

A period is a span of time, such as a month. The job works tile by tile, and reads each tile's input
in runs. A run is a range of consecutive time steps that is read in one call.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from ...boxes import Box, Read, box_shape, whole_box
from ...execute import Job, Reduction
from ...geometry import Block, Plan, ceil_div
from ...handles import most_idle
from ...labels.description import Description
from ...sources.samples import all_missing, fill_value
from ...sources.source import Source
from .reducers import Best, ByScore, ByValue, in_step_order, stacked_cells
from .stack import Stack

_RUN_BYTES = 16 << 20  # Read at most this many bytes at once, unless one chunk is larger.
_FILES_A_RUN = 16  # One read of consecutive time steps spans at most this many input files.
# If one input file or one period (such as a month) gives a tile at least this many bytes and this
# many time steps, it is not read together with the files or periods after it.
_OWN_RUN_BYTES, _OWN_RUN_STEPS = 1 << 20, 8
# If a tile computes several time periods (such as months) together, their results may take about
# this many bytes.
_PERIODS_BYTES = 32 << 20
# The estimated bytes per pixel for recording which time step holds the maximum, including copies in
# other integer types.
_WINNER_BYTES = 8
# The estimated bytes per pixel for the score by which the option `by` ranks the time steps.
_SCORE_BYTES = 24

# Maps the index of each time period to a tile's best values so far, and their time steps.
_Periods = dict[int, Best]


def composite_job(
    stack: Stack,
    result: Description,
    reducer: ByValue | ByScore,
    lookups: Sequence[np.ndarray],
    gives_counts: bool,
    min_count: int,
) -> Job:
    """Build the job that picks the best time step for each pixel, and computes the outputs.

    For each tile, the job returns the picked values, then one array for each of `lookups`, and with
    `gives_counts` the number of time steps with valid data. A lookup is a table that maps the
    picked time step to an output value, such as its date. It has a row for each time step and a
    last row for pixels without valid data, and either one column or one for each band.
    """
    source, edges, has_periods = stack.source, stack.edges, stack.periods is not None
    steps = np.arange(source.shape[0]) if stack.reading is None else stack.reading
    chunk_starts, file_starts = _starts(stack.chunks[steps]), _starts(stack.inputs[steps])
    # For each storage chunk along time, `lows` holds its first time step and `highs` its last time
    # step plus 1.
    lows, highs = steps[chunk_starts[:-1]], steps[chunk_starts[1:] - 1] + 1
    follows_all = lows >= np.maximum.accumulate(np.append(0, highs[:-1]))
    # `edges` are the boundaries between periods, such as months. Mark those that do not fall inside
    # a storage chunk, since the input can be split there without decoding a chunk twice.
    is_clean = np.isin(edges, np.append(lows[follows_all], len(steps)))
    depth, *chunk = source.chunks or (1,) * len(source.shape)
    cell_bytes = max(depth, min(source.shape[0], _FILES_A_RUN // 4)) * source.dtype.itemsize
    if is_ranked := isinstance(reducer, ByScore):
        chunk[:-2] = result.shape[has_periods:-2]
        cell_bytes = (cell_bytes * prod(source.shape[1:-2]) + _SCORE_BYTES) // prod(chunk[:-2])
    if has_periods:
        period_bytes = prod(chunk) * (source.dtype.itemsize + _WINNER_BYTES)
        spans = np.minimum(
            edges.searchsorted(highs) - edges.searchsorted(lows), np.diff(chunk_starts)
        )
        most = max(_PERIODS_BYTES // period_bytes, int(spans.max()), 1)
        chunk.insert(0, _periods_a_tile(is_clean, most))
        cell_bytes = ceil_div(cell_bytes, chunk[0]) + _WINNER_BYTES * bool(lookups)
    reached = None if stack.footprints is None else stack.footprints[stack.inputs]
    breaks, turns = np.union1d(file_starts, edges[is_clean]), np.flatnonzero(np.diff(steps) < 0) + 1
    starts, places = (chunk_starts, file_starts, breaks), np.argsort(steps, kind="stable")
    runs = _RunCutter(source, edges, has_periods, is_ranked, *starts, reached, places, turns)
    tiles = _Tiles(
        result, reducer, edges, has_periods, lookups, gives_counts, min_count, stack.reading
    )
    if is_ranked:
        source = source._replace(read=partial(_file_by_file, source.read, file_starts))
    reduction = Reduction(runs, tiles.merge, tiles.finish, 4 * len(stack.parts) > most_idle())
    plan = Plan(result.shape, (), ())
    return Job(source, plan, tiles.step, cell_bytes, reduction, chunks=tuple(chunk))


def _file_by_file(read: Read, starts: np.ndarray, box: Box) -> Any:
    """Return a generator that reads the region `box` as one array for each input file.

    That avoids concatenating the arrays. `starts` has the time step at which each file begins.
    """
    run = box[0]
    cuts = [run.start, *starts[(starts > run.start) & (starts < run.stop)].tolist(), run.stop]
    return (read((slice(*ends), *box[1:])) for ends in pairwise(cuts))


def _starts(numbers: np.ndarray) -> np.ndarray:
    """Return where each run of equal `numbers` begins, and the end of the last."""
    return np.concatenate([[0], np.flatnonzero(np.diff(numbers)) + 1, [len(numbers)]])


def _periods_a_tile(is_clean: np.ndarray, most: int) -> int:
    """Choose how many time periods, such as months, each tile computes together.

    Return the smallest count for which no storage chunk is split between two tiles, but no more
    than `most`. `is_clean` is True for each boundary between periods that lies between chunks.
    """
    most = min(most, len(is_clean) - 1)
    return next((count for count in range(1, most) if is_clean[::count].all()), most)


@dataclass(frozen=True)
class _RunCutter:
    """Splits the input of a tile along time, into slices that are each read in one call.

    No slice splits a storage chunk. A tile to which no time step contributes gets one empty slice.
    """

    layers: Source
    edges: np.ndarray
    has_periods: bool
    reads_all_bands: bool
    chunk_starts: np.ndarray
    file_starts: np.ndarray
    # The time steps before which a read may end early: the first of each file, and the first of
    # each period (such as a month) that does not begin inside a storage chunk.
    breaks: np.ndarray
    footprints: np.ndarray | None  # for each step of a mosaic: its top, left, bottom and right
    # For each time step in chronological order, its index along the first axis of `layers`, which
    # is in reading order. `chunk_starts`, `file_starts` and `breaks` are indices along that axis
    # too.
    places: np.ndarray
    # The indices along the first axis of `layers` whose time step is earlier than the one before.
    turns: np.ndarray

    def __call__(self, tile: Block) -> list[Block]:
        area = tile.target[self.has_periods :]
        if self.reads_all_bands:
            area = (*whole_box(self.layers.shape[1:-2]), *area[-2:])
        size = prod(box_shape(area)) * self.layers.dtype.itemsize
        runs = [run for a, b in self._wanted(tile.target) for run in self._cut(a, b, size)]
        boxes = ((run, *area) for run in runs or [slice(0, 0)])
        return [Block(box, tile.target, Plan(box_shape(box), (), ()), ()) for box in boxes]

    def _wanted(self, target: Box) -> list[tuple[int, int]]:
        """Return the (start, stop) ranges of time steps that the output tile `target` needs."""
        periods, rows, cols = target[0] if self.has_periods else slice(0, 1), *target[-2:]
        start, stop = self.edges[[periods.start, periods.stop]].tolist()
        if self.footprints is None and not self.turns.size:
            return [(start, stop)]
        places = self.places[start:stop]
        if self.footprints is not None:
            top, left, bottom, right = self.footprints[start:stop].T
            in_rows = (top < rows.stop) & (bottom > rows.start)
            places = places[in_rows & (left < cols.stop) & (right > cols.start)]
        places = np.sort(places)
        cuts = np.flatnonzero((np.diff(places) > 1) | np.isin(places[1:], self.turns)) + 1
        return [(int(run[0]), int(run[-1]) + 1) for run in np.split(places, cuts) if run.size]

    def _cut(self, start: int, stop: int, step_bytes: int) -> Iterator[slice]:
        """Split the time steps `start:stop` into slices that are each read in one call.

        A slice has at most `_RUN_BYTES` bytes and spans at most `_FILES_A_RUN` files, but it never
        splits a storage chunk. `step_bytes` is the size of one time step.
        """
        chunks, files = self.chunk_starts, self.file_starts
        while start < stop:
            too_far = min(int(files.searchsorted(start, "right")) + _FILES_A_RUN, len(files)) - 1
            reach = min(start + _RUN_BYTES // step_bytes, files[too_far])
            after = self.breaks.searchsorted(start, "right")
            before, following = self.breaks[after - 1 : after + 1]
            if following - before >= max(_OWN_RUN_BYTES // step_bytes, _OWN_RUN_STEPS):
                reach = min(reach, following)
            own, last = chunks.searchsorted([start, reach], "right")
            end = min(int(chunks[max(own, last - 1)]), stop)
            yield slice(start, end)
            start = end


@dataclass(frozen=True)
class _Tiles:
    """Computes one tile of a composite, from slices of the time axis that are read separately.

    `step` finds each pixel's best time step in one slice, `merge` combines the results of two
    slices, and `finish` builds the tile's output arrays.
    """

    result: Description
    reducer: ByValue | ByScore
    edges: np.ndarray
    has_periods: bool
    lookups: Sequence[np.ndarray]
    gives_counts: bool
    min_count: int
    # The chronological index of each time step, listed in the order in which they are read. It is
    # None if they are read chronologically.
    reading: np.ndarray | None

    def step(self, x: np.ndarray, block: Block, **engine: Any) -> tuple[Box, _Periods]:
        run = block.source[0]
        if run.start == run.stop:
            return block.target, {}
        steps = np.arange(run.start, run.stop) if self.reading is None else self.reading[run]
        periods = self.edges.searchsorted(steps, "right") - 1
        starts = _starts(periods)
        winners = self.reducer.winners(x, block.source[1:], run.start + starts, **engine)
        if self.reading is not None:
            numbers = steps.astype(winners[0].steps.dtype)
            winners = [
                best._replace(steps=numbers.take(best.steps - run.start, mode="clip"))
                for best in winners
            ]
        return block.target, dict(zip(periods[starts[:-1]].tolist(), winners, strict=True))

    def merge(self, one: tuple[Box, _Periods], later: tuple[Box, _Periods]) -> tuple[Box, _Periods]:
        so_far = one[1]
        for period, best in later[1].items():
            if (earlier := so_far.get(period)) is not None:
                counts = None if best.counts is None else earlier.counts + best.counts
                pair = (earlier, best) if self.reading is None else in_step_order(earlier, best)
                best = self.reducer.merge(*pair)._replace(counts=counts)
            so_far[period] = best
        return one

    def finish(self, merged: tuple[Box, _Periods]) -> list[np.ndarray]:
        target, winners = merged
        periods = range(target[0].start, target[0].stop) if self.has_periods else [0]
        shape, nothing = box_shape(target), None
        if len(winners) < len(periods):
            missing = all_missing(shape[self.has_periods :], self.result, self.reducer.minimum)
            nothing = self.reducer.nothing(missing)
        each: list[Any] = [winners.get(period, nothing) for period in periods]
        best = Best(*map(stacked_cells, zip(*(one[:4] for one in each), strict=True)))
        values, has_none = self.reducer.finish(best)
        if self.min_count > 1:
            has_none = best.counts < self.min_count
            hidden = has_none if has_none.ndim == values.ndim else has_none[:, None]
            fill = fill_value(values.dtype, self.result.nodata, self.reducer.minimum)
            mask = hidden | np.ma.getmaskarray(values)
            values = np.ma.MaskedArray(np.where(hidden, fill, values), mask)
        parts = [values.reshape(shape)]
        # With the option `by`, one score picks the time step for all bands of a pixel. So the
        # outputs that describe that step, and the counts, have only one band.
        if isinstance(self.reducer, ByScore):
            shape = (
                *shape[: self.has_periods],
                *[1] * len(shape[self.has_periods : -2]),
                *shape[-2:],
            )
        for lookup in self.lookups:
            parts.append(self._looked_up(lookup, best.steps, has_none, target).reshape(shape))
        return [*parts, best.counts.reshape(shape)] if self.gives_counts else parts

    def _looked_up(self, lookup: np.ndarray, steps: np.ndarray, has_none: Any, box: Box) -> Any:
        steps = np.where(has_none, len(lookup) - 1, steps) if has_none.any() else steps
        if lookup.shape[1] == 1:
            return lookup[:, 0].take(steps)
        bands = self.result.shape[self.has_periods : -2]
        columns = np.arange(prod(bands)).reshape(*bands, 1, 1)[box[self.has_periods : -2]]
        return lookup[steps, columns]
