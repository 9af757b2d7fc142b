"""Split a footprint into runs of cells, and those into a few passes over a flat array.

The starts of the longest runs are merged first, into a line. Merging that line with shifts of
itself covers their extra length over the next longest runs, whose starts then join in, and so on
down to length 1. A run costs one load, and each distinct length two more: a disk costs its height.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..geometry import ceil_div

MOST_TAPS = 8  # the most inputs of one pass; their addresses must fit in registers
_GROWTH = 4  # A line is merged with at most this many shifted copies of itself.
_NEAR = 2048  # If runs reach over more cells than this, a line no longer fits in the L1 cache.


class Tap(NamedTuple):
    """One operand of a pass: the input or the previous pass's line, shifted by `offset` cells."""

    in_line: bool
    offset: int


class Merge(NamedTuple):
    """One pass: cell `i` of its line is the winner among cells `i + offset` of its taps."""

    taps: tuple[Tap, ...]
    extra: int  # how many cells past the result's length this pass must write for later passes


def passes_for(footprint: np.ndarray, steps: Sequence[int]) -> list[Merge]:
    """Plan the cheapest passes that filter with `footprint`.

    The last one writes the result. `steps` are the input's strides in cells.
    """
    choices = (_passes_along(footprint, steps, axis) for axis in reversed(range(footprint.ndim)))
    return min(choices, key=lambda passes: loads(passes) * (1 + (passes[0].extra > _NEAR)))


def loads(passes: Sequence[Merge]) -> int:
    """Return how many loads and stores the passes make for each cell of the result."""
    return sum(len(one.taps) + 1 for one in passes)


def _starts_by_length(footprint: np.ndarray, steps: Sequence[int], axis: int) -> dict[int, list]:
    edges = np.diff(np.moveaxis(footprint, axis, -1).astype(np.int8), prepend=0, append=0)
    firsts, stops = np.argwhere(edges > 0), np.argwhere(edges < 0)
    offsets = firsts @ np.array([*steps[:axis], *steps[axis + 1 :], steps[axis]])
    starts = defaultdict(list)
    for length, offset in zip((stops - firsts)[:, -1].tolist(), offsets.tolist(), strict=True):
        starts[length].append(offset)
    return starts


def _passes_along(footprint: np.ndarray, steps: Sequence[int], axis: int) -> list[Merge]:
    starts, step = _starts_by_length(footprint, steps, axis), steps[axis]
    passes: list[Merge] = []
    taps: list[Tap] = []  # Each of these taps holds the maximum of a run of `length` cells.
    length = max(starts)

    def write_line() -> None:
        passes.append(Merge(tuple(taps), (length - 1) * step))
        taps[:] = [Tap(True, 0)]

    while True:
        for start in starts.pop(length, ()):
            if len(taps) == MOST_TAPS:
                write_line()
            taps.append(Tap(False, start))
        if length == 1:
            write_line()
            return passes
        shorter = max([ceil_div(length, _GROWTH), *starts])
        shifts = [*range(0, length - shorter, shorter), length - shorter]
        if len(taps) * len(shifts) > min(len(taps) + len(shifts) + 1, MOST_TAPS):
            write_line()
        taps[:] = [Tap(tap.in_line, tap.offset + shift * step) for tap in taps for shift in shifts]
        length = shorter
