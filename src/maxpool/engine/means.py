"""A moving-window (box) mean that ignores NaN, at a constant cost for each cell.

Along each axis the cells are grouped in blocks as long as the box, so every box is the end of one
block and the start of the next (after van Herk, Gil and Werman). Nothing is ever subtracted from a
sum, so a huge value outside a box cannot spoil that box's precision.

This is the NumPy back end. `cpu/means.py` adds in the same order, and gives the same bits.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

_ROOM = 16  # Arrays get this many spare cells at each end, since kernels read whole vectors.


def empty_with_room(shape: Sequence[int], dtype: Any = np.float64) -> np.ndarray:
    """Return a dense array of floats, with spare memory at both ends that a kernel may read."""
    memory = np.empty(prod(shape) + 2 * _ROOM, dtype)
    memory[:_ROOM] = memory[-_ROOM:] = np.nan
    return memory[_ROOM:-_ROOM].reshape(shape)


def has_room(x: np.ndarray) -> bool:
    """Return whether `x` comes from `empty_with_room`, so that kernels may read past its ends."""
    return isinstance(x.base, np.ndarray) and x.base.size == x.size + 2 * _ROOM


def box_means(cells: np.ndarray, sides: Sequence[int], origin: Sequence[int]) -> np.ndarray:
    """Return the mean of every window of shape `sides` that fits in `cells`, ignoring NaN.

    A window whose centre is NaN gives NaN. `origin` is the position of the first window's centre in
    the whole array. It fixes the order of the additions, so that rounding does not depend on how
    the array is tiled.
    """
    valid = cells == cells
    sums, counts = np.where(valid, cells, 0) + np.zeros(1), valid.astype(float)
    for axis, (side, start) in enumerate(zip(sides, origin, strict=True)):
        if side > 1:
            sums, counts = (_box_sums(each, axis, side, start % side) for each in (sums, counts))
    pairs = zip(sides, sums.shape, strict=True)
    centres = tuple(slice(side // 2, side // 2 + size) for side, size in pairs)
    return np.where(valid[centres], sums / counts, np.nan)


def _box_sums(cells: np.ndarray, axis: int, side: int, phase: int) -> np.ndarray:
    lines = cells.swapaxes(0, axis)
    count = len(lines) - side + 1
    blocks = np.zeros(((phase + len(lines)) // side + 1, side, *lines.shape[1:]))
    blocks.reshape(-1, *lines.shape[1:])[phase : phase + len(lines)] = lines
    ends = blocks[:-1, ::-1].cumsum(1)[:, ::-1]
    ends[:, 1:] += blocks[1:, :-1].cumsum(1)
    return ends.reshape(-1, *lines.shape[1:])[phase : phase + count].swapaxes(0, axis)
