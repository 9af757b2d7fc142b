"""The compiled version of `engine/ranking.py`, which finds each pixel's best-scoring time step.

It runs through all the time steps for one block of pixels before it moves to the next block, so
that the best values so far stay in the CPU cache.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...geometry import ceil_div
from ..llvm.vector import INT, POINTER, Module, Type, Value, minimum, select
from .runtime import signature
from .runtime.launch import Launch, Work, address

LANES = 16
_BLOCK = 2048  # The kernel takes this many pixels through all the time steps before it moves on.
_SCORES = Type("f", 64, LANES)
_TO_FLOAT = {"i": "sitofp", "u": "uitofp"}


def _as_float(cells: Value) -> Value:
    if cells.type.kind == "f":
        return cells.to(_SCORES)
    return cells.k.emit(_SCORES, f"{_TO_FLOAT[cells.type.kind]} {cells} to {_SCORES}")


def _put_where(wins: Value, at: Value, new: Value) -> None:
    at.overwrite(select(wins, new, at.load(new.type)))


def _define(module: Module, name: str, cell: Type, step_type: Type, terms: int) -> None:
    with module.function(name, signature.PARAMETERS) as k:
        (table, x, values, winners, absent, _), first, stop = signature.arguments(k)
        fields = signature.fields(table, 8 + 3 * terms)
        pixels, block, count, bands, kept, numbers, scores, sign = fields[:8]
        numbers, scores, real = numbers.view(POINTER), scores.view(POINTER), _SCORES.times(0)
        with k.range(first, stop) as unit, k.range(0, count) as step:
            # The last block overlaps the one before it. Doing a pixel twice changes nothing.
            start = minimum(unit * block, pixels - block)
            number = (numbers + step * step_type.bytes).load(step_type).splat(LANES)
            with k.cover(block, LANES) as offset:
                at = start + offset

                def load(band: Value) -> Value:
                    return (x + ((step * bands + band) * pixels + at) * cell.bytes).load(cell)

                score, *other = (
                    _as_float(load(band)) * scale.view(real) + shift.view(real)
                    for band, scale, shift in (fields[i : i + 3] for i in range(8, len(fields), 3))
                )
                if other:
                    score = k.emit(_SCORES, f"fdiv {score - other[0]}, {(score + other[0]).name}")
                score *= sign.view(real)
                is_present = (absent + step * pixels + at).load(Type("u", 8, LANES)).equals(0)
                is_finite = (score * 0).compare("ord", score)
                held = scores + at * INT.bytes
                wins = is_present & is_finite & (score > held.load(_SCORES))
                _put_where(wins, held, score)
                _put_where(wins, winners + at * step_type.bytes, number)
                with k.do_range(0, kept) as band:
                    _put_where(wins, values + (band * pixels + at) * cell.bytes, load(band))


def improve_by_steps(
    best: Sequence[np.ndarray], x: np.ndarray, absent: np.ndarray, score: Any, steps: np.ndarray
) -> None:
    """Update each pixel's best-scoring observation, in `best`, with the time steps in `x`.

    `best` holds three contiguous arrays of at least `LANES` pixels: the band values, the time step
    and the score of the best observation so far. They are changed in place. `score` says which
    band, or normalized difference of two bands, is the score.
    """
    values, winners, scores = best
    x, absent, steps = map(np.ascontiguousarray, (x, absent, steps))
    pixels = scores.size
    sizes = [pixels, min(_BLOCK, pixels), *x.shape[:2], len(values)]
    sizes += [address(steps), address(scores), *_bits(score.sign)]
    for band, packing in zip(score.bands, score.packing, strict=True):
        sizes += [band, *_bits(*packing)]
    cell, step_type = Type(x.dtype.kind, 8 * x.itemsize, LANES), Type("u", 8 * steps.itemsize)
    define = partial(_define, cell=cell, step_type=step_type, terms=len(score.bands))
    key = _define, *define.keywords.values()
    work = Work(key, define, np.array(sizes, np.int64), ceil_div(pixels, _BLOCK), x.nbytes)
    Launch(work).run(*map(address, (x, values, winners, absent)))


def _bits(*numbers: float) -> list[int]:
    return np.array(numbers, np.float64).view(np.int64).tolist()
