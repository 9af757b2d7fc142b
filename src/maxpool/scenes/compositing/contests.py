"""How steps compete for a pixel: each band by its own value, or all bands by one score."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from itertools import pairwise
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from ...boxes import whole_box
from ...engine import ranking
from ...engine.ranking import Ranked, Score
from ...geometry import AnyAxis, Axis, Block, Plan, SegmentAxis
from ...sources import samples
from ...sources.source import Source
from ..winners import pool_tile


class Best(NamedTuple):
    """Over some steps. Where none has won, `values` are missing."""

    values: np.ndarray
    steps: Any  # their numbers, unsigned; None unless they are wanted
    scores: Any = None


class ByValue(NamedTuple):
    layers: Source
    minimum: bool
    wants_steps: bool

    def winners(self, x: np.ndarray, edges: np.ndarray, **engine: Any) -> list[Best]:
        """Of each run of steps between `edges`, which count in the whole source."""
        first, count, wanted = int(edges[0]), len(x), self.wants_steps
        if len(edges) == 2:
            values, steps = self._pooled(x, Axis(count, 1, count, count), offsets=wanted, **engine)
        else:
            values, steps = self._pooled(
                x, SegmentAxis(count, edges - first), coords=wanted, **engine
            )
        if not wanted:
            return [Best(own, None) for own in values]
        steps = steps if len(edges) == 2 else np.maximum(steps, 0)  # -1 would wrap around
        steps = steps.astype(_step_type(self.layers), copy=False)
        steps += steps.dtype.type(first)
        return list(map(Best, values, steps))

    def merge(self, one: Best, later: Best) -> Best:
        is_masked = np.ma.isMaskedArray(one.values) or np.ma.isMaskedArray(later.values)
        both = (np.ma.stack if is_masked else np.stack)([one.values, later.values])
        values, second = self._pooled(both, Axis(2, 1, 2, 2), offsets=self.wants_steps, threads=1)
        # Later steps have higher numbers, and `np.where` would branch on every cell.
        steps = np.maximum(one.steps, later.steps * second[0]) if self.wants_steps else None
        return Best(values[0], steps)

    def nothing(self, missing: np.ndarray) -> Best:
        steps = np.zeros(missing.shape, _step_type(self.layers)) if self.wants_steps else None
        return Best(missing, steps)

    def finish(self, best: Best) -> tuple[np.ndarray, Any]:
        """For a stack of periods: the values, and where no step has won, if steps are wanted."""
        values = best.values
        return values, samples.missing(values, self.layers.nodata) if self.wants_steps else None

    def _pooled(self, x: np.ndarray, axis: AnyAxis, **options: Any) -> tuple[np.ndarray, Any]:
        plan = Plan(x.shape, (0,), (axis,))
        block = Block(whole_box(x.shape), whole_box(plan.out_shape), plan, (len(x),))
        values, coords, offsets = pool_tile(self.layers, x, block, self.minimum, **options)
        return values, offsets if coords is None else coords[0]


class ByScore(NamedTuple):
    """Its values have one axis of bands, and its steps and scores none."""

    layers: Source
    minimum: bool
    bands: tuple[int, ...]  # one, or the two of a normalized difference
    shown: int  # the bands that are kept, which come first

    def winners(self, pieces: Iterable[np.ndarray], edges: np.ndarray, **engine: Any) -> list[Best]:
        """The steps come in `pieces`, each of which is done with while it is in the cache."""
        found: list[Best] = []
        start, one_off = int(edges[0]), engine.get("one_off", False)
        for piece in pieces:
            stop, x = start + len(piece), piece.reshape(len(piece), -1, *piece.shape[-2:])
            for low, high in pairwise([start, *edges[(edges > start) & (edges < stop)], stop]):
                numbers = np.arange(low, high, dtype=_step_type(self.layers))
                own = x[low - start : high - start]
                if low == edges[len(found)]:
                    found.append(Best(*ranking.unranked(own[0, : self.shown], numbers[0])))
                found[-1] = self._ranked(found[-1], own, numbers, one_off)
            start = stop
        return found

    def merge(self, one: Best, later: Best) -> Best:
        wins = ranking.improve(*(Ranked(*map(np.asarray, own)) for own in (one, later)))
        if not (np.ma.isMaskedArray(one.values) or np.ma.isMaskedArray(later.values)):
            return one
        hidden = np.ma.getmaskarray(one.values)
        ranking.copy_where(wins, hidden, np.ma.getmaskarray(later.values))
        return one._replace(values=np.ma.MaskedArray(np.asarray(one.values), hidden))

    def nothing(self, missing: np.ndarray) -> Best:
        plane = missing.shape[-2:]
        steps = np.zeros(plane, _step_type(self.layers))
        return Best(missing.reshape(-1, *plane), steps, np.full(plane, -np.inf))

    def finish(self, best: Best) -> tuple[np.ndarray, Any]:
        values, has_none = best.values, best.scores == -np.inf
        if has_none.any() or np.ma.is_masked(values):
            absent, nodata = np.ma.getmaskarray(values) | has_none[:, None], self.layers.nodata
            values = np.array(values)
            with np.errstate(over="ignore"):
                values[absent] = samples.fill_value(values.dtype, nodata, self.minimum)
            values = values if nodata is not None else np.ma.MaskedArray(values, absent)
        return values, has_none

    def _ranked(self, best: Best, x: np.ndarray, numbers: np.ndarray, one_off: bool) -> Best:
        source, plain = self.layers, Ranked(*map(np.asarray, best))
        packing = tuple(source.packing[at * source.scales_differ] for at in self.bands)
        score = Score(self.bands, packing, -1 if self.minimum else 1)
        absent = reduce(or_, (samples.missing(x[:, at], source.nodata) for at in self.bands))
        ranking.rank(plain, np.asarray(x), absent, score, numbers, one_off)
        if not (np.ma.isMaskedArray(x) or np.ma.isMaskedArray(best.values)):
            return best
        hidden = np.ma.getmaskarray(best.values)
        for number, own in zip(numbers, np.ma.getmaskarray(x), strict=True):
            ranking.copy_where(best.steps == number, hidden, own[: self.shown])
        return best._replace(values=np.ma.MaskedArray(plain.values, hidden))


def _step_type(layers: Source) -> np.dtype:
    return np.min_scalar_type(layers.shape[0])
