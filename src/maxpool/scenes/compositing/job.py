"""The tile job of a composite: each pixel's winner among the steps of each period."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from ...boxes import Box, box_shape, whole_box
from ...execute import Job, Reduction
from ...geometry import Block, Plan, ceil_div
from ...handles import most_idle
from ...sources.samples import fill_value
from ...sources.source import Read, Result, Source
from .contests import Best, ByScore, ByValue
from .layers import Layers

_RUN_BYTES = 16 << 20  # read at once, unless one chunk is larger
_FILES_A_RUN = 16
_OWN_RUN_BYTES, _OWN_RUN_STEPS = 1 << 20, 8  # a file or period of this size shares no run
_PERIODS_BYTES = 32 << 20  # for the results of a tile that spans several periods
_WINNER_BYTES = 8  # beside the value: its step, in the types that it passes through
_SCORE_BYTES = 24

_Periods = dict[int, Best]  # those of a tile that have had steps so far


def fold_job(
    layers: Layers,
    result: Result,
    contest: ByValue | ByScore,
    lookups: Sequence[np.ndarray],
) -> Job:
    """Its parts are the values, and then what each of the `lookups` has for the winning steps.

    A lookup has a row for each step, and a last one for none; and one column, or one for each band.
    """
    source, edges, has_periods = layers.source, layers.edges, layers.bounds is not None
    chunk_starts, file_starts = _starts(layers.chunks), _starts(layers.inputs)
    depth, *chunk = source.chunks or (1,) * len(source.shape)
    cell_bytes = max(depth, min(source.shape[0], _FILES_A_RUN // 4)) * source.dtype.itemsize
    if is_ranked := isinstance(contest, ByScore):
        chunk[:-2] = result.shape[has_periods:-2]
        cell_bytes = (cell_bytes * prod(source.shape[1:-2]) + _SCORE_BYTES) // prod(chunk[:-2])
    if has_periods:
        period_bytes = prod(chunk) * (source.dtype.itemsize + _WINNER_BYTES)
        chunk.insert(0, _periods_a_tile(edges, chunk_starts, _PERIODS_BYTES // period_bytes))
        cell_bytes = ceil_div(cell_bytes, chunk[0]) + _WINNER_BYTES * bool(lookups)
    reached = None if layers.footprints is None else layers.footprints[layers.inputs]
    breaks = np.union1d(file_starts, np.intersect1d(edges, chunk_starts))
    runs = _Runs(source, edges, has_periods, is_ranked, chunk_starts, file_starts, breaks, reached)
    folding = _Folding(result.source, contest, edges, has_periods, lookups)
    if is_ranked:
        source = source._replace(read=partial(_file_by_file, source.read, file_starts))
    fold = Reduction(
        source, runs, folding.merge, folding.finish, 4 * layers.inputs.max() >= most_idle()
    )
    described = result.source._replace(chunks=tuple(chunk))
    return Job(described, result.plan, folding.step, cell_bytes, fold)


def _file_by_file(read: Read, starts: np.ndarray, box: Box) -> Any:
    """The cells in pieces, each read when it is asked for, to save joining them."""
    run = box[0]
    cuts = [run.start, *starts[(starts > run.start) & (starts < run.stop)].tolist(), run.stop]
    return (read((slice(*ends), *box[1:])) for ends in pairwise(cuts))


def _starts(numbers: np.ndarray) -> np.ndarray:
    """Where each run of equal `numbers` begins, and the end."""
    return np.concatenate([[0], np.flatnonzero(np.diff(numbers)) + 1, [len(numbers)]])


def _periods_a_tile(edges: np.ndarray, chunk_starts: np.ndarray, most: int) -> int:
    """So many that tiles end where chunks do; failing that, as many as there is room for."""
    firsts, lasts = (np.searchsorted(edges, at) for at in (chunk_starts[:-1], chunk_starts[1:]))
    spanned = int(np.minimum(lasts - firsts, np.diff(chunk_starts)).max())
    most, is_start = min(max(most, spanned, 1), len(edges) - 1), np.isin(edges, chunk_starts)
    return next((count for count in range(1, most) if is_start[::count].all()), most)


@dataclass(frozen=True)
class _Runs:
    """Cuts the steps of a tile into runs of whole chunks. A tile without steps has an empty one."""

    layers: Source
    edges: np.ndarray
    has_periods: bool
    reads_all_bands: bool
    chunk_starts: np.ndarray
    file_starts: np.ndarray
    breaks: np.ndarray  # where files begin, and those periods that cut no chunk
    footprints: np.ndarray | None  # of each step

    def __call__(self, tile: Block) -> list[Block]:
        area = tile.target[self.has_periods :]
        if self.reads_all_bands:
            area = (*whole_box(self.layers.shape[1:-2]), *area[-2:])
        size = prod(box_shape(area)) * self.layers.dtype.itemsize
        runs = [run for a, b in self._wanted(tile.target) for run in self._cut(a, b, size)]
        boxes = ((run, *area) for run in runs or [slice(0, 0)])
        return [Block(box, tile.target, Plan(box_shape(box), (), ()), ()) for box in boxes]

    def _wanted(self, target: Box) -> list[list[int]]:
        """The starts and stops of the steps that are in its periods, and touch it."""
        periods, rows, cols = target[0] if self.has_periods else slice(0, 1), *target[-2:]
        start, stop = self.edges[[periods.start, periods.stop]].tolist()
        if self.footprints is None:
            return [[start, stop]]
        top, left, bottom, right = self.footprints[start:stop].T
        touch = (
            (top < rows.stop) & (bottom > rows.start) & (left < cols.stop) & (right > cols.start)
        )
        changes = np.flatnonzero(np.diff(touch, prepend=False, append=False))
        return (start + changes).reshape(-1, 2).tolist()

    def _cut(self, start: int, stop: int, step_bytes: int) -> Iterator[slice]:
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
class _Folding:
    result: Source
    contest: ByValue | ByScore
    edges: np.ndarray
    has_periods: bool
    lookups: Sequence[np.ndarray]

    def step(self, x: np.ndarray, block: Block, **engine: Any) -> tuple[Box, _Periods]:
        run = block.source[0]
        if run.start == run.stop:
            return block.target, {}
        within = self.edges[(self.edges > run.start) & (self.edges < run.stop)]
        edges = np.unique([run.start, *within.tolist(), run.stop])
        periods = self.edges.searchsorted(edges[:-1], "right") - 1
        winners = self.contest.winners(x, edges, **engine)
        return block.target, dict(zip(periods.tolist(), winners, strict=True))

    def merge(self, one: tuple[Box, _Periods], later: tuple[Box, _Periods]) -> tuple[Box, _Periods]:
        so_far = one[1]
        for period, best in later[1].items():
            so_far[period] = self.contest.merge(so_far[period], best) if period in so_far else best
        return one

    def finish(self, folded: tuple[Box, _Periods]) -> list[Any]:
        target, found = folded
        periods = range(target[0].start, target[0].stop) if self.has_periods else [0]
        area = target[self.has_periods :]
        nothing = self._nothing(box_shape(area)) if len(found) < len(periods) else None
        each = [found.get(period, nothing) for period in periods]
        best = Best(*(_stacked(fields) for fields in zip(*each, strict=True)))
        values, has_none = self.contest.finish(best)
        parts: list[Any] = [values.reshape(box_shape(target))]
        if isinstance(self.contest, ByScore):
            target = (*target[: self.has_periods], *target[-2:])
        for lookup in self.lookups:
            parts.append((target, self._looked_up(lookup, best.steps, has_none, target)))
        return parts

    def _nothing(self, shape: tuple[int, ...]) -> Best:
        result = self.result
        with np.errstate(over="ignore"):
            fill = np.array(fill_value(result.dtype, result.nodata, self.contest.minimum))
            values = np.full(shape, fill.astype(result.dtype))
        return self.contest.nothing(np.ma.MaskedArray(values, True) if result.masked else values)

    def _looked_up(self, lookup: np.ndarray, steps: np.ndarray, has_none: Any, box: Box) -> Any:
        steps = np.where(has_none, len(lookup) - 1, steps) if has_none.any() else steps
        if lookup.shape[1] == 1:
            return lookup[:, 0].take(steps).reshape(box_shape(box))
        bands = self.result.shape[self.has_periods : -2]
        columns = np.arange(prod(bands)).reshape(*bands, 1, 1)[box[self.has_periods : -2]]
        return lookup[steps, columns].reshape(box_shape(box))


def _stacked(arrays: Sequence[Any]) -> Any:
    if arrays[0] is None or len(arrays) == 1:
        return None if arrays[0] is None else arrays[0][None]
    return (np.ma.stack if any(map(np.ma.isMaskedArray, arrays)) else np.stack)(arrays)
