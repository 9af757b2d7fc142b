"""Convert between flat indices and window offsets, in NumPy, CuPy or PyTorch int64 arrays.

`cpu/conversion.py` is the same arithmetic as a kernel.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..geometry import Plan


class Taps(NamedTuple):
    """The windows along one pooled axis, in the form that index conversions need.

    Cell `t` of window `i` has the coordinate `starts[i] + t * dilation`.
    """

    size: int
    window: int
    dilation: int
    starts: Any  # each window's first cell, shaped to broadcast against the result


def taps_of(plan: Plan, arange: Callable[[int], Any]) -> list[Taps]:
    """Describe the windows along each pooled axis of `plan`.

    `arange` makes an int64 range in the caller's array library: NumPy, CuPy or PyTorch.
    """
    result = []
    for at, axis in zip(plan.axes, plan.windows, strict=True):
        starts = arange(axis.length) * (axis.stride if axis.length > 1 else 0) - axis.before
        shape = axis.length, *[1] * (len(plan.shape) - at - 1)
        dilation = axis.dilation if axis.window > 1 else 1
        result.append(Taps(axis.size, axis.window, dilation, starts.reshape(shape)))
    return result


def to_offsets(indices: Any, axes: Sequence[Taps]) -> Any:
    """Convert flat indices to offsets within their windows.

    An index of -1 gives 0. Any other index outside its window is clamped into the window.
    """
    offsets, step, rest = 0, 1, indices
    for size, window, dilation, starts in reversed(axes):
        tap = (rest % (size or 1) - starts) // dilation
        offsets = offsets + tap.clip(0, window - 1) * step
        rest, step = rest // (size or 1), step * window
    return offsets * (indices >= 0)


def to_indices(offsets: Any, axes: Sequence[Taps]) -> Any:
    """Convert offsets within windows to flat indices. An offset in the padding gives -1."""
    indices, step, inside = 0, 1, True
    for size, window, dilation, starts in reversed(axes):
        cell = starts + offsets % window * dilation
        indices, inside = indices + cell * step, (cell >= 0) & (cell < size) & inside
        offsets, step = offsets // window, step * size
    return (indices + 1) * inside - 1
