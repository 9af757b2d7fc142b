"""Find the order of an array's axes in memory, so that results can have the input's layout."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..geometry import row_major_steps


def memory_order(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, ...]:
    """Return the axes sorted from largest stride to smallest.

    Axes of length 1 or stride 0 stay at their original positions.
    """
    telling = [i for i, size in enumerate(shape) if size > 1 and strides[i]]
    moved = dict(zip(telling, sorted(telling, key=lambda i: -abs(strides[i])), strict=True))
    return tuple(moved.get(i, i) for i in range(len(shape)))


def packed(x: np.ndarray, order: tuple[int, ...]) -> np.ndarray:
    """Return `x` as a contiguous array with its axes in the memory `order`, copying if needed."""
    return np.ascontiguousarray(x.transpose(order)).transpose(np.argsort(order))


def dense_strides(shape: Sequence[int], order: Sequence[int], cell_bytes: int) -> tuple[int, ...]:
    """Return the strides of a contiguous array whose axes lie in memory in `order`."""
    steps = dict(zip(order, row_major_steps([shape[i] for i in order]), strict=True))
    return tuple(steps[i] * cell_bytes for i in range(len(shape)))


def stacked(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Stack arrays as `np.stack` does, but keep each one contiguous and in its memory order."""
    order = memory_order(arrays[0].shape, arrays[0].strides)
    both = np.array([array.transpose(order) for array in arrays])
    return both.transpose(0, *(np.argsort(order) + 1))
