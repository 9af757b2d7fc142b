"""For each pixel, the step with the highest score, and all bands of that step."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .policy import Cost, Route


class Score(NamedTuple):
    """Of one band, or the normalized difference of two, in float64. It has to be finite."""

    bands: tuple[int, ...]
    packing: tuple[tuple[float, float], ...]  # a scale and an offset for each
    sign: float  # -1 lets the lowest win


class Ranked(NamedTuple):
    """Where no step competes, the score is -inf, and the rest is as it began."""

    values: np.ndarray  # bands, rows and columns
    steps: np.ndarray
    scores: np.ndarray


def unranked(values: np.ndarray, step: np.unsignedinteger) -> Ranked:
    """Before any step has competed."""
    plane = values.shape[1:]
    return Ranked(np.array(values, order="C"), np.full(plane, step), np.full(plane, -np.inf))


def rank(
    best: Ranked, x: np.ndarray, absent: np.ndarray, score: Score, steps: np.ndarray, one_off: bool
) -> None:
    """Let more steps compete for `best`, which takes the first of their bands.

    `x` has steps, bands, rows and columns, and `absent` all but bands. `steps` are their numbers,
    which rise, in the type of those in `best`.
    """
    cost = Cost((rank, x.dtype, len(score.bands)), x.size, x.size, one_off)
    Route(cost, partial(_compiled, x), _improve_by_steps)(best, x, absent, score, steps)


def improve(best: Ranked, later: Ranked) -> np.ndarray:
    """Put `later` into `best` where its score is higher, and say where that is."""
    wins = later.scores > best.scores
    np.maximum(best.scores, later.scores, out=best.scores)
    np.maximum(best.steps, later.steps * wins, out=best.steps)  # later steps have higher numbers
    copy_where(wins, best.values, later.values)
    return wins


def copy_where(wins: np.ndarray, target: np.ndarray, source: np.ndarray) -> None:
    """`np.copyto`, but on the bits, since that branches on every cell."""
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
    """Return the score of each pixel of `x`, which has steps, bands, rows and columns."""
    with np.errstate(all="ignore"):
        one, *other = (
            _as_float(x[:, band]) * scale + offset
            for band, (scale, offset) in zip(score.bands, score.packing, strict=True)
        )
        return score.sign * ((one - other[0]) / (one + other[0]) if other else one)


def _as_float(x: np.ndarray) -> np.ndarray:
    """Complex samples count by their magnitude."""
    return np.hypot(x.real, x.imag, dtype=float) if x.dtype.kind == "c" else x.astype(float)
