"""Find each pixel's best-scoring time step, and keep all the bands of that step."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .policy import Cost, Route


class Score(NamedTuple):
    """How a pixel is scored: by one band, or by the normalized difference of two.

    Scores are float64, and only finite ones can win.
    """

    bands: tuple[int, ...]
    packing: tuple[tuple[float, float], ...]  # a (scale, offset) pair for each of `bands`
    sign: float  # 1 if the highest score wins, or -1 if the lowest does


class Ranked(NamedTuple):
    """Each pixel's best-scoring time step so far, with its score and band values.

    A pixel without any valid time step has the score -inf, and keeps its initial values.
    """

    values: np.ndarray  # with shape (bands, rows, columns)
    steps: np.ndarray
    scores: np.ndarray


def unranked(values: np.ndarray, step: np.unsignedinteger) -> Ranked:
    """Return the initial state of a best-pixel composite, before any time step is scored.

    Every pixel has the score -inf, its band values from `values`, and `step` as its time index.
    """
    plane = values.shape[1:]
    return Ranked(np.array(values, order="C"), np.full(plane, step), np.full(plane, -np.inf))


def rank(
    best: Ranked, x: np.ndarray, absent: np.ndarray, score: Score, steps: np.ndarray, one_off: bool
) -> None:
    """Update the composite `best` in place wherever a time step in `x` scores higher.

    `x` has the shape (time, bands, rows, columns). `absent` has the shape (time, rows, columns),
    and marks the pixels to skip. If `best` has fewer bands than `x`, only the first bands are
    copied. `steps` holds the increasing time indices, in the dtype of `best.steps`.
    """
    cost = Cost((rank, x.dtype, len(score.bands)), x.size, x.size, one_off)
    Route(cost, partial(_compiled, x), _improve_by_steps)(best, x, absent, score, steps)


def improve(best: Ranked, later: Ranked) -> np.ndarray:
    """Update the pixels of `best` at which `later`, from later time steps, scores higher.

    Return a mask of the pixels that changed.
    """
    wins = later.scores > best.scores
    np.maximum(best.scores, later.scores, out=best.scores)
    # Copy the time index from `later` where it wins. Taking the maximum does that, since all of
    # `later`'s indices exceed `best`'s, and the product is 0 where it loses.
    np.maximum(best.steps, later.steps * wins, out=best.steps)
    copy_where(wins, best.values, later.values)
    return wins


def copy_where(wins: np.ndarray, target: np.ndarray, source: np.ndarray) -> None:
    """Copy `source` to `target` where `wins`, by bit operations.

    `np.copyto` is slower, since it branches on every cell.
    """
    if target.itemsize > 8:
        return np.copyto(target, source, where=wins)
    bits = target.view(f"u{target.itemsize}")
    change = bits ^ source.view(bits.dtype)
    change *= wins.astype(bits.dtype)
    bits ^= change


def _compiled(x: np.ndarray) -> Callable[..., None] | None:
    if x.dtype.char not in "bBhHiIlLqQfd":
        return None
    from .cpu.ranking import LANES, improve_by_steps

    return improve_by_steps if x[0, 0].size >= LANES else None


def _improve_by_steps(
    best: Ranked, x: np.ndarray, absent: np.ndarray, score: Score, steps: np.ndarray
) -> None:
    for cells, is_absent, number in zip(x, absent, steps, strict=True):
        scores = scores_of(cells[None], score)[0]
        scores[is_absent | ~np.isfinite(scores)] = -np.inf
        improve(best, Ranked(cells[: len(best.values)], number, scores))


def scores_of(x: np.ndarray, score: Score) -> np.ndarray:
    """Return the score of each pixel of `x`, whose shape is (time, bands, rows, columns)."""
    with np.errstate(all="ignore"):
        one, *other = (
            _as_float(x[:, band]) * scale + offset
            for band, (scale, offset) in zip(score.bands, score.packing, strict=True)
        )
        return score.sign * ((one - other[0]) / (one + other[0]) if other else one)


def _as_float(x: np.ndarray) -> np.ndarray:
    """Convert to float64, taking the magnitude of complex samples."""
    return np.hypot(x.real, x.imag, dtype=float) if x.dtype.kind == "c" else x.astype(float)
