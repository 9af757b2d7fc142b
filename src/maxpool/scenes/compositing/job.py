"""Build the tile job of a composite, which finds each pixel's winning step in each period.

A tile's steps are read in runs. A run is a stretch of consecutive steps that is read at once.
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
_FILES_A_RUN = 16  # A run spans at most this many files.
# A file or period with this many bytes and steps in a tile is read by itself.
_OWN_RUN_BYTES, _OWN_RUN_STEPS = 1 << 20, 8
# A tile that spans several periods keeps at most this many bytes of results.
_PERIODS_BYTES = 32 << 20
_WINNER_BYTES = 8  # the memory for a winner's step number, in the types that it passes through
_SCORE_BYTES = 24  # the memory for ranking one pixel with `by`

_Periods = dict[int, Best]  # a tile's winners so far, by the number of their period


def composite_job(
    stack: Stack,
    result: Description,
    reducer: ByValue | ByScore,
    lookups: Sequence[np.ndarray],
    gives_counts: bool,
    min_count: int,
) -> Job:
    """Build the job that computes a composite's values and the outputs derived from its winners.

    Each tile gives the values, then one array for each of `lookups`, and with `gives_counts` the
    number of valid steps. A lookup maps the winning step to an output value: it has a row for each
    step and a last row for no winner, and one column or one for each band.
    """
    source, edges, has_periods = stack.source, stack.edges, stack.periods is not None
    steps = np.arange(source.shape[0]) if stack.reading is None else stack.reading
    chunk_starts, file_starts = _starts(stack.chunks[steps]), _starts(stack.inputs[steps])
    # `lows` holds the first step of each chunk, and `highs` the step after its last.
    lows, highs = steps[chunk_starts[:-1]], steps[chunk_starts[1:] - 1] + 1
    follows_all = lows >= np.maximum.accumulate(np.append(0, highs[:-1]))
    # A boundary between periods is clean if it does not cut through a chunk.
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
    """Return a generator that reads `box` one input file at a time, to avoid joining the cells."""
    run = box[0]
    cuts = [run.start, *starts[(starts > run.start) & (starts < run.stop)].tolist(), run.stop]
    return (read((slice(*ends), *box[1:])) for ends in pairwise(cuts))


def _starts(numbers: np.ndarray) -> np.ndarray:
    """Return where each run of equal `numbers` begins, and the end of the last."""
    return np.concatenate([[0], np.flatnonzero(np.diff(numbers)) + 1, [len(numbers)]])


def _periods_a_tile(is_clean: np.ndarray, most: int) -> int:
    """Choose how many periods a tile spans: the fewest that end on chunk boundaries, or `most`."""
    most = min(most, len(is_clean) - 1)
    return next((count for count in range(1, most) if is_clean[::count].all()), most)


@dataclass(frozen=True)
class _RunCutter:
    """Splits a tile's time steps into runs that are read at once, each made of whole chunks.

    A tile without steps gets one empty run.
    """

    layers: Source
    edges: np.ndarray
    has_periods: bool
    reads_all_bands: bool
    chunk_starts: np.ndarray
    file_starts: np.ndarray
    breaks: np.ndarray  # where each file begins, and each period whose start cuts no chunk
    footprints: np.ndarray | None  # for each step of a mosaic: its top, left, bottom and right
    # Each step's position in `layers`. The starts and breaks above count these positions.
    places: np.ndarray
    turns: np.ndarray  # the positions at which the reading order jumps back in time

    def __call__(self, tile: Block) -> list[Block]:
        area = tile.target[self.has_periods :]
        if self.reads_all_bands:
            area = (*whole_box(self.layers.shape[1:-2]), *area[-2:])
        size = prod(box_shape(area)) * self.layers.dtype.itemsize
        runs = [run for a, b in self._wanted(tile.target) for run in self._cut(a, b, size)]
        boxes = ((run, *area) for run in runs or [slice(0, 0)])
        return [Block(box, tile.target, Plan(box_shape(box), (), ()), ()) for box in boxes]

    def _wanted(self, target: Box) -> list[tuple[int, int]]:
        """Return the (start, stop) of each run of steps that contributes to the tile `target`."""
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
        """Cut the steps from `start` to `stop` into runs, within the limits on bytes and files."""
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
    """Reduces the runs of a tile, merges their winners, and turns those into its outputs."""

    result: Description
    reducer: ByValue | ByScore
    edges: np.ndarray
    has_periods: bool
    lookups: Sequence[np.ndarray]
    gives_counts: bool
    min_count: int
    # the order in which steps are read, or None if that is the order of time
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
        # With `by`, all bands share one winner, so the other outputs have one band.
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
