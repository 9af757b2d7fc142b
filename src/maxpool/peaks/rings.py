"""Compute the mean and standard deviation of the background ring around a peak.

The ring is a rectangle with a rectangular hole, so it is summed as four rectangles.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ..engine import moments
from ..geometry import row_major_steps

Sizes = tuple[int, ...]


def sweeps(shape: Sizes, inner: Sizes, outer: Sizes, origin: int) -> list[moments.Sweep]:
    """Plan the running sums down and up the rows that add up the background around a peak.

    The background is a rectangle of radii `outer`, centred on the peak, with a hole of radii
    `inner`. It is summed as four rectangles: one above the hole, one below, and a full-height one
    on either side.
    """
    guard, radius = inner[0], outer[0]
    middle, sides = _columns(shape, inner[1:], outer[1:])
    return [
        *moments.sweeps_for([-radius, guard + 1], radius - guard, middle, origin),
        *moments.sweeps_for([-radius], 2 * radius + 1, sides, origin),
    ]


@lru_cache(16)
def _columns(shape: Sizes, inner: Sizes, outer: Sizes) -> tuple[np.ndarray, np.ndarray]:
    """Return the SIMD loads, as (offset, lane count), that read one row of a peak's background.

    The background is a rectangle of radii `outer` with a hole of radii `inner`. The first array
    covers the columns that the hole spans, and the second the columns on either side of the hole.
    """
    margins = [(radius - guard,) * 2 for radius, guard in zip(outer, inner, strict=True)]
    hole = np.pad(np.ones([1, *(2 * guard + 1 for guard in inner)], bool), [(0, 0), *margins])
    return _vectors(hole, shape), _vectors(~hole, shape)


def _vectors(footprint: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Cover the true cells of `footprint` with vector loads from an array of `shape`.

    Return one row for each load: its flat offset from the footprint's centre, and its lane count.
    """
    cells = np.nonzero(footprint)
    terms = zip(cells, footprint.shape, row_major_steps(shape), strict=True)
    distances = np.asarray(sum((at - size // 2) * step for at, size, step in terms), np.int64)
    numbers = np.arange(len(distances))
    # No load may continue into the footprint's next row. Otherwise the order of the additions, and
    # so the rounding, would depend on the tile's `shape`.
    begins = np.diff(cells[-1], prepend=-2) != 1
    firsts = numbers[(numbers - np.maximum.accumulate(numbers * begins)) % moments.LANES == 0]
    return np.stack([distances[firsts], np.diff(firsts, append=len(distances))], 1)


def centred(ring: moments.Moments) -> moments.Moments:
    """Rebase the integer sum and sum of squares in `ring` on the floor of the cells' mean.

    `ring` holds sums of `cell - base`, where `base` is an arbitrary cell. After rebasing, the
    rounding of the mean and standard deviation no longer depends on which cell that was.
    """
    size, base, total, squares = ring
    shift = np.where(size > 0, total // size, 0)
    moved = total - size * shift
    return moments.Moments(size, base + shift, moved, squares - shift * (total + moved))


def figures(values: np.ndarray, ring: moments.Moments) -> tuple[np.ndarray, ...]:
    """Return each peak's background mean, its height above that mean, and the standard deviation.

    `values` are the peaks' heights, and `ring` holds the sums over the cells around each. All three
    results are NaN for a peak without valid background cells.
    """
    size, base, total, squares = ring
    level = base.real + base.imag if base.dtype.kind == "c" else base
    mean = np.where((total == 0) & (size > 0), level, (size * level + total) / size)
    excess = (size * moments.difference(values, base) - total) / size
    # If both terms overflow, their difference is NaN. `fmin` turns that into infinity.
    spread = np.fmin(size * squares - total * total, np.inf)
    return mean, excess, np.sqrt(np.maximum(spread, 0)) / size
