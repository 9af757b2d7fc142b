"""Reduce a time series of rasters to one composite raster.

Either each band keeps its own maximum over time, or all bands of a pixel are taken from the time
step that has the best score, such as the highest NDVI.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import pairwise
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from ...boxes import Box, whole_box
from ...engine import ranking
from ...engine.ranking import Ranked, Score
from ...geometry import AnyAxis, Axis, Block, Plan, SegmentAxis
from ...labels.description import OFFSET, SCALE
from ...sources import samples
from ...sources.source import Source
from ..winners import pool_tile


class Best(NamedTuple):
    """A composite of some time steps: each cell's best value, and the step that it came from.

    `values` is missing wherever none of the time steps has valid data.
    """

    values: np.ndarray
    # The unsigned index of the time step that each value came from, or None if no output needs it.
    steps: Any
    scores: Any = None
    counts: Any = None  # how many time steps have valid data at each cell; None if not wanted
    area: Box = ()  # the slices of bands, rows and columns that `values` covers in the raster


def stacked_cells(arrays: Sequence[Any]) -> Any:
    """Stack arrays along a new first axis, with their masks. A list of None gives None."""
    if arrays[0] is None or len(arrays) == 1:
        return None if arrays[0] is None else arrays[0][None]
    return (np.ma.stack if any(map(np.ma.isMaskedArray, arrays)) else np.stack)(arrays)


def in_step_order(one: Best, other: Best) -> tuple[Best, Best]:
    """Swap pixels between two partial composites, so that the first always has the earlier date.

    `merge` gives ties to its first argument, so they then go to the earlier time step.
    """
    if not (swap := other.steps < one.steps).any():
        return one, other

    def chosen(swapped: Any, kept: Any) -> Any:
        is_masked = np.ma.isMaskedArray(swapped) or np.ma.isMaskedArray(kept)
        return None if kept is None else (np.ma if is_masked else np).where(swap, swapped, kept)

    first, second = (map(chosen, b[:3], a[:3]) for a, b in ((one, other), (other, one)))
    return Best._make([*first, *one[3:]]), Best._make([*second, *other[3:]])


class ByValue(NamedTuple):
    """Composites a time series by taking the maximum (or minimum) over time of each band alone."""

    layers: Source
    minimum: bool
    wants_counts: bool
    wants_steps: bool

    def winners(self, x: np.ndarray, area: Box, edges: np.ndarray, **engine: Any) -> list[Best]:
        """Return each cell's maximum over time, for each period `edges[i]:edges[i + 1]`.

        `edges` are indices of time steps, and the first axis of `x` starts at step `edges[0]`.
        """
        first, count, wanted = int(edges[0]), len(x), self.wants_steps
        if len(edges) == 2:
            axis, options = Axis(count, 1, count, count), {"offsets": wanted}
            values, steps = self._pooled(x, area, axis, **options, **engine)
        else:
            segments = SegmentAxis(count, edges - first)
            values, steps = self._pooled(x, area, segments, coords=wanted, **engine)
        if wanted:
            # A period without time steps has the argmax -1. Use 0 instead, since -1 would wrap
            # around in the cast to an unsigned type.
            steps = steps if len(edges) == 2 else np.maximum(steps, 0)
            steps = steps.astype(_step_type(self.layers), copy=False)
            steps += steps.dtype.type(first)
        runs = [slice(start, stop) for start, stop in pairwise(edges - first)]
        return [
            Best(values[at], steps[at] if wanted else None, None, self._counts(x[run]), area)
            for at, run in enumerate(runs)
        ]

    def _counts(self, x: np.ndarray) -> np.ndarray | None:
        if not self.wants_counts:
            return None
        return len(x) - samples.missing(x, self.layers.nodata).sum(axis=0, dtype=np.int32)

    def merge(self, one: Best, later: Best) -> Best:
        both = stacked_cells([one.values, later.values])
        values, second = self._pooled(
            both, one.area, Axis(2, 1, 2, 2), offsets=self.wants_steps, threads=1
        )
        # Record which time step each maximum came from. `second` is 1 where it came from `later`,
        # and 0 elsewhere. `later` has the higher time indices, so this equals `np.where(second[0],
        # later.steps, one.steps)`, but is faster.
        steps = np.maximum(one.steps, later.steps * second[0]) if self.wants_steps else None
        return one._replace(values=values[0], steps=steps)

    def nothing(self, missing: np.ndarray) -> Best:
        steps = np.zeros(missing.shape, _step_type(self.layers)) if self.wants_steps else None
        return Best(missing, steps, None, self._counts(missing[None]))

    def finish(self, best: Best) -> tuple[np.ndarray, Any]:
        """Return the composite's values, and a mask of the cells that no time step had data for.

        The mask is None unless `wants_steps` is set.
        """
        values = best.values
        return values, samples.missing(values, self.layers.nodata) if self.wants_steps else None

    def _pooled(self, x: np.ndarray, area: Box, axis: AnyAxis, **options: Any) -> tuple[Any, Any]:
        plan = Plan(x.shape, (0,), (axis,))
        block = Block((slice(0, len(x)), *area), whole_box(plan.out_shape), plan, (len(x),))
        values, coords, offsets = pool_tile(
            self.layers.description, x, block, self.minimum, **options
        )
        return values, offsets if coords is None else coords[0]


class ByScore(NamedTuple):
    """Composites a time series by taking all bands of a pixel from its best-scoring time step.

    In its results, `values` has the shape (bands, rows, columns), while `steps` and `scores` have
    the shape (rows, columns).
    """

    layers: Source
    minimum: bool
    wants_counts: bool
    score: Score
    # The number of bands in the result. Any input bands after these are read only to compute the
    # score that picks each pixel's time step.
    band_count: int

    @classmethod
    def of(
        cls,
        layers: Source,
        minimum: bool,
        wants_counts: bool,
        bands: tuple[int, ...],
        band_count: int,
    ) -> ByScore:
        """Build a reducer that picks each pixel's time step by the value of one or two `bands`.

        With one band the score is its value. With two it is `(a - b) / (a + b)`, as for NDVI.
        """
        if bands[1:] and "offset" in layers.description.doubts.needs:
            raise layers.description.doubts.refusal()
        factors = (layers.description.per_layer(name, np.array(bands)) for name in (SCALE, OFFSET))
        packing = tuple((float(a), float(b)) for a, b in zip(*factors, strict=True))
        return cls(
            layers, minimum, wants_counts, Score(bands, packing, -1 if minimum else 1), band_count
        )

    def winners(
        self, pieces: Iterable[np.ndarray], _: Box, edges: np.ndarray, **engine: Any
    ) -> list[Best]:
        """Return a composite for each period of time steps `edges[i]:edges[i + 1]`.

        Each pixel takes all its bands from its best-scoring time step. `pieces` yields the rasters
        a few time steps at a time, so that they are scored while they are still in the CPU cache.
        """
        result: list[Best] = []
        start, one_off = int(edges[0]), engine.get("one_off", False)
        for piece in pieces:
            stop, x = start + len(piece), piece.reshape(len(piece), -1, *piece.shape[-2:])
            for low, high in pairwise([start, *edges[(edges > start) & (edges < stop)], stop]):
                numbers = np.arange(low, high, dtype=_step_type(self.layers))
                steps = x[low - start : high - start]
                if low == edges[len(result)]:
                    nothing = ranking.unranked(steps[0, : self.band_count], numbers[0])
                    result.append(Best(*nothing, counts=0 if self.wants_counts else None))
                result[-1] = self._ranked(result[-1], steps, numbers, one_off)
            start = stop
        return result

    def merge(self, one: Best, later: Best) -> Best:
        wins = ranking.improve(_plain(one), _plain(later))
        if not (np.ma.isMaskedArray(one.values) or np.ma.isMaskedArray(later.values)):
            return one
        hidden = np.ma.getmaskarray(one.values)
        ranking.copy_where(wins, hidden, np.ma.getmaskarray(later.values))
        return one._replace(values=np.ma.MaskedArray(np.asarray(one.values), hidden))

    def nothing(self, missing: np.ndarray) -> Best:
        plane = missing.shape[-2:]
        steps = np.zeros(plane, _step_type(self.layers))
        counts = np.zeros(plane, np.int32) if self.wants_counts else None
        return Best(missing.reshape(-1, *plane), steps, np.full(plane, -np.inf), counts)

    def finish(self, best: Best) -> tuple[np.ndarray, Any]:
        values, has_none = best.values, best.scores == -np.inf
        if has_none.any() or np.ma.is_masked(values):
            absent, nodata = np.ma.getmaskarray(values) | has_none[:, None], self.layers.nodata
            values = np.array(values)
            values[absent] = samples.fill_value(values.dtype, nodata, self.minimum)
            values = values if nodata is not None else np.ma.MaskedArray(values, absent)
        return values, has_none

    def _ranked(self, best: Best, x: np.ndarray, numbers: np.ndarray, one_off: bool) -> Best:
        plain, nodata = _plain(best), self.layers.nodata
        absent = reduce(or_, (samples.missing(x[:, band], nodata) for band in self.score.bands))
        ranking.rank(plain, np.asarray(x), absent, self.score, numbers, one_off)
        if self.wants_counts:
            competes = np.isfinite(ranking.scores_of(np.asarray(x), self.score)) & ~absent
            best = best._replace(counts=best.counts + competes.sum(axis=0, dtype=np.int32))
        if not (np.ma.isMaskedArray(x) or np.ma.isMaskedArray(best.values)):
            return best
        hidden = np.ma.getmaskarray(best.values)
        for number, mask in zip(numbers, np.ma.getmaskarray(x), strict=True):
            ranking.copy_where(best.steps == number, hidden, mask[: self.band_count])
        return best._replace(values=np.ma.MaskedArray(plain.values, hidden))


def _plain(best: Best) -> Ranked:
    return Ranked(*map(np.asarray, best[:3]))


def _step_type(layers: Source) -> np.dtype:
    return np.min_scalar_type(layers.shape[0])
