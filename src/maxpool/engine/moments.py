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
    """One pass down or up an image's rows, which accumulates column sums for summing rectangles.

    The sums restart every `height` rows, which is also the height of the rectangles. So a rectangle
    contains at most one restart. The downward pass sums its rows below the restart, and the upward
    pass its rows above.
    """

    step: int  # 1 for down, -1 for up
    height: int
    phase: int  # The running sums restart at each row for which (row + phase) % height is 0.
    # For each rectangle, the row at which this pass finishes summing it: its bottom row going down,
    # or its top row going up. Rows are relative to the cell that the rectangles surround, and are
    # listed in the order in which the pass reaches them.
    lags: Sequence[int]
    # An (n, 2) array that covers the rectangle's width with vector loads. Each entry is a load's
    # column offset from the centre cell, and how many of its lanes are used.
    columns: np.ndarray


def sweeps_for(tops: Sequence[int], height: int, columns: np.ndarray, origin: int) -> list[Sweep]:
    """Plan two passes over the rows, down and up, that sum rectangles near a given cell.

    Each rectangle is `height` rows high, and `tops` holds its first row relative to that cell.
    `origin` is the index of the tile's first row in the whole array. The running sums restart at
    the same rows of the whole array in every tile, so rounding does not depend on the tiling.
    """
    if not height or not len(columns):
        return []
    return [
        Sweep(1, height, origin % height, [top + height - 1 for top in tops], columns),
        Sweep(-1, height, origin % height, tops[::-1], columns),
    ]


def difference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return `a - b` as floats.

    A 64-bit integer does not fit in a float64, so it is passed as a complex number whose real and
    imaginary parts add up to it. Subtracting the parts separately keeps its low bits.
    """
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
    """Return the cumulative sums down or up each column of `cells`, as flat arrays.

    The sums restart every `sweep.height` rows. The result has `sweep.phase` extra rows at the top,
    which put the restarts at the same rows of the whole array in every tile.
    """
    before, after = sweep.phase, -(sweep.phase + len(cells)) % sweep.height
    wide = cells.astype(np.promote_types(cells.dtype, float), copy=False)
    blocks = np.pad(wide, [(before, after), (0, 0)], constant_values=np.nan)
    blocks = blocks.reshape(-1, sweep.height, cells.shape[1])[:, :: sweep.step]
    counts = np.isfinite(blocks)
    base = np.take_along_axis(blocks, counts.argmax(1)[:, None], 1)
    apart = np.where(counts, difference(blocks, base), 0)
    size, total, squares = (f.cumsum(1, float) for f in (counts, apart, apart * apart))
    # The running sums restart every `height` rows. A rectangle that begins at such a restart is
    # summed entirely by the downward pass, so the upward pass must add nothing for it.
    if sweep.step < 0:
        size[:, -1] = total[:, -1] = squares[:, -1] = 0
    fields = size, np.broadcast_to(base, blocks.shape), total, squares
    return Moments(*(field[:, :: sweep.step].ravel() for field in fields))
