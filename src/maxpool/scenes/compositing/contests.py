"""How steps compete for a pixel: each band by its own value, or all bands by one score."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ...files import samples
from ...files.boxes import whole_box
from ...files.source import Source
from ...geometry import AnyAxis, Axis, Block, Plan, SegmentAxis
from ..winners import pool_tile

_STRIP_CELLS = 1 << 15  # their scores stay in the processor's cache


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
    ranking: Sequence[int]  # one band, or the two of a normalized difference
    shown: int  # the bands that are kept, which come first

    def winners(self, x: np.ndarray, edges: np.ndarray, **engine: Any) -> list[Best]:
        x = x.reshape(len(x), -1, *x.shape[-2:])
        runs = pairwise((edges - edges[0]).tolist())
        return [self._winner(x[start:stop], start + int(edges[0])) for start, stop in runs]

    def merge(self, one: Best, later: Best) -> Best:
        wins = later.scores > one.scores
        values = _chosen(wins, np.asarray(later.values), np.asarray(one.values))
        if np.ma.isMaskedArray(one.values) or np.ma.isMaskedArray(later.values):
            masks = map(np.ma.getmaskarray, (later.values, one.values))
            values = np.ma.MaskedArray(values, _chosen(wins, *masks))
        steps = np.maximum(one.steps, later.steps * wins)
        return Best(values, steps, np.maximum(one.scores, later.scores))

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

    def _winner(self, x: np.ndarray, first: int) -> Best:
        rows, number = max(_STRIP_CELLS // x.shape[-1], 1), _step_type(self.layers).type
        strips = []
        for top in range(0, x.shape[-2], rows):
            best = None
            for step, cells in enumerate(x[:, :, top : top + rows], first):
                scores = self._scores(cells)
                own = Best(cells[: self.shown], np.full(scores.shape, number(step)), scores)
                best = own if best is None else self.merge(best, own)
            strips.append(best)
        join = np.ma.concatenate if np.ma.isMaskedArray(x) else np.concatenate
        values, steps, scores = zip(*strips, strict=True)
        return Best(join(values, axis=-2), np.concatenate(steps), np.concatenate(scores))

    def _scores(self, cells: np.ndarray) -> np.ndarray:
        """The highest wins, and -inf does not compete."""
        scores, *other = (
            samples.physical(self.layers, (slice(at, at + 1),) * 3, cells[at : at + 1])[0]
            for at in self.ranking
        )
        if other:
            with np.errstate(all="ignore"):
                scores = (scores - other[0]) / (scores + other[0])
        if self.minimum:
            np.negative(scores, out=scores)
        np.putmask(scores, ~np.isfinite(scores), -np.inf)
        return scores


def _step_type(layers: Source) -> np.dtype:
    return np.min_scalar_type(layers.shape[0])


def _chosen(wins: np.ndarray, winner: np.ndarray, other: np.ndarray) -> np.ndarray:
    """`np.where`, but on the bits, since that branches on every cell."""
    if winner.dtype.itemsize > 8:
        return np.where(wins, winner, other)
    bits = f"u{winner.dtype.itemsize}"
    chosen = winner.view(bits) ^ other.view(bits)
    chosen *= wins
    chosen ^= other.view(bits)
    return chosen.view(winner.dtype)
