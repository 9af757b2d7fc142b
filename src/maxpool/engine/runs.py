"""Plan a maximum filter with an arbitrary footprint, as a few passes over the flattened array.

The footprint is split into runs of consecutive cells. Each pass writes a temporary buffer, called a
line, as the element-wise maximum of shifted copies of the input and of the previous line.

Runs share their work. For two runs of 4 cells at offsets p and q, one pass computes `t[i] = max(x[i
+ p], x[i + q])`, and the next takes the maximum of `t[i : i + 4]`. With runs of different lengths,
the passes begin with the longest. A shorter run is added when the longer ones have just its length
left to cover.

For each output cell, a run costs one load, and each distinct run length costs two more. So the cost
of a disk-shaped footprint grows with its height, not its area.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..geometry import ceil_div

MOST_TAPS = 8  # The most operands of one pass. Their addresses must all fit in registers.
_GROWTH = 4  # One pass combines at most this many shifted copies of the previous pass's output.
# The temporary buffer between filter passes grows with the distance, in the flattened array, from
# the first to the last cell of a run in the footprint. Beyond this many cells, the buffer no longer
# fits in the L1 cache.
_NEAR = 2048


class Tap(NamedTuple):
    """One operand of a filter pass: an array shifted by `offset` cells.

    The array is the previous pass's output if `in_line` is true, and otherwise the filter's input.
    """

    in_line: bool
    offset: int


class Merge(NamedTuple):
    """One filter pass, which takes the element-wise maximum or minimum of its shifted operands."""

    taps: tuple[Tap, ...]
    # How many cells this pass must write beyond the length of the final result, because later
    # passes read its output at a shift.
    extra: int


def passes_for(footprint: np.ndarray, steps: Sequence[int]) -> list[Merge]:
    """Plan the cheapest sequence of passes that filters a flattened array with `footprint`.

    The last pass writes the result. `steps` are the input's strides in cells.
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
    # These are the shifted arrays that the next filter pass will combine. Each stands for the first
    # of `length` consecutive cells whose maximum has yet to be taken.
    taps: list[Tap] = []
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
