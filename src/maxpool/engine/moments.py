"""The count, mean and variance of the cells in rectangles, from running sums over the rows.

Rows are grouped in blocks as high as a rectangle, so every rectangle is the end of one block and
the start of the next (after van Herk, Gil and Werman). One sweep down and one sweep up keep each
column's sums within the current block. So a rectangle's cost grows with its width, not its area.
Nothing is ever subtracted from a sum, so a huge value outside a rectangle cannot spoil its
precision.

This is the NumPy back end. `cpu/moments.py` adds in the same order, and gives the same bits.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

# The vector width of the sums. It is the same on every processor, since it fixes the order of the
# additions, and so the rounding.
LANES = 4


class Moments(NamedTuple):
    """The count of some cells, and the sum and sum of squares of their differences from `base`.

    `base` is one of the cells, so few digits are lost to cancellation.
    """

    size: Any
    base: Any
    total: Any
    squares: Any


class Sweep(NamedTuple):
    """One pass down or up the rows, which keeps running sums for each column.

    Each rectangle straddles two blocks of `height` rows. The downward sweep sums its part in the
    lower block, and the upward sweep its part in the upper block.
    """

    step: int  # 1 for down, -1 for up
    height: int
    phase: int  # a block starts at each row for which (row + phase) % height is 0
    # For each rectangle, in sweep order: the row at which its running sums are complete, relative
    # to the centre cell that the rectangle belongs to.
    lags: Sequence[int]
    # An (n, 2) array that covers the rectangle's width with vector loads. Each entry is a load's
    # column offset from the centre cell, and how many of its lanes are used.
    columns: np.ndarray


def sweeps_for(tops: Sequence[int], height: int, columns: np.ndarray, origin: int) -> list[Sweep]:
    """Plan the downward and upward sweeps that sum rectangles of `height` rows around a cell.

    `tops` holds each rectangle's first row, relative to that cell. `origin` is the index of the
    tile's first row in the whole array. It fixes the order of the additions, so that rounding does
    not depend on how the array is tiled.
    """
    if not height or not len(columns):
        return []
    return [
        Sweep(1, height, origin % height, [top + height - 1 for top in tops], columns),
        Sweep(-1, height, origin % height, tops[::-1], columns),
    ]


def difference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return `a - b` as floats. A complex input encodes a 64-bit integer as real + imag."""
    apart = a - b
    return apart.real + apart.imag if apart.dtype.kind == "c" else apart


def merged(
    a: Moments, b: Moments, where: Callable[..., Any] = np.where, minus: Any = difference
) -> Moments:
    """Combine the moments of two sets of cells, held in NumPy arrays or in a kernel's vectors."""
    base = where(a.size > 0, a.base, b.base)
    shift = where(b.size > 0, minus(b.base, base), 0)
    moved = b.total + b.size * shift
    squares = b.squares + shift * (b.total + moved)
    return Moments(a.size + b.size, base, a.total + moved, a.squares + squares)


def around(cells: np.ndarray, centres: np.ndarray, sweeps: Sequence[Sweep]) -> Moments:
    """Return the count and sums of the finite cells in the rectangles around each of `centres`.

    `centres` are flat indices into `cells`, and `sweeps` describe the rectangles.
    """
    width, lanes = cells.shape[1], np.arange(LANES)
    sums = Moments(*np.zeros((4, len(centres), LANES)))
    for sweep in sweeps:
        running = _running(cells, sweep)
        for lag in sweep.lags:
            start = centres[:, None] + (lag + sweep.phase) * width + lanes
            for offset, count in sweep.columns:
                part = Moments(*(field.take(start + offset, mode="clip") for field in running))
                part.size[:, count:] = part.total[:, count:] = part.squares[:, count:] = 0
                sums = merged(sums, part)
    a, b, c, d = (Moments(*(field[:, lane] for field in sums)) for lane in lanes)
    return merged(merged(a, c), merged(b, d))


def _running(cells: np.ndarray, sweep: Sweep) -> Moments:
    """Return each column's running sums within blocks of rows, flattened.

    `sweep.phase` rows of padding are added at the top to align the blocks.
    """
    before, after = sweep.phase, -(sweep.phase + len(cells)) % sweep.height
    wide = cells.astype(np.promote_types(cells.dtype, float), copy=False)
    blocks = np.pad(wide, [(before, after), (0, 0)], constant_values=np.nan)
    blocks = blocks.reshape(-1, sweep.height, cells.shape[1])[:, :: sweep.step]
    counts = np.isfinite(blocks)
    base = np.take_along_axis(blocks, counts.argmax(1)[:, None], 1)
    apart = np.where(counts, difference(blocks, base), 0)
    size, total, squares = (f.cumsum(1, float) for f in (counts, apart, apart * apart))
    # A rectangle that is exactly one block of rows is summed by the downward sweep, so the upward
    # sweep must not count it again.
    if sweep.step < 0:
        size[:, -1] = total[:, -1] = squares[:, -1] = 0
    fields = size, np.broadcast_to(base, blocks.shape), total, squares
    return Moments(*(field[:, :: sweep.step].ravel() for field in fields))
