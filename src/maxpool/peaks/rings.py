"""The ring around a peak: the rectangles that it is made of, its mean and its deviation."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ..engine import moments
from ..geometry import row_major_steps

Sizes = tuple[int, ...]


def sweeps(shape: Sizes, inner: Sizes, outer: Sizes, origin: int) -> list[moments.Sweep]:
    """Return the sweeps that sum a ring: a rectangle above its hole, one below, and a tall
    one on either side.
    """
    guard, radius = inner[0], outer[0]
    middle, sides = _columns(shape, inner[1:], outer[1:])
    return [
        *moments.sweeps_for([-radius, guard + 1], radius - guard, middle, origin),
        *moments.sweeps_for([-radius], 2 * radius + 1, sides, origin),
    ]


@lru_cache(16)
def _columns(shape: Sizes, inner: Sizes, outer: Sizes) -> tuple[np.ndarray, np.ndarray]:
    """Return the vectors for the columns that pass through the ring's hole, and for those
    beside it.
    """
    margins = [(radius - guard,) * 2 for radius, guard in zip(outer, inner, strict=True)]
    hole = np.pad(np.ones([1, *(2 * guard + 1 for guard in inner)], bool), [(0, 0), *margins])
    return _vectors(hole, shape), _vectors(~hole, shape)


def _vectors(footprint: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Cover a footprint with vectors, and return each vector's offset from the centre and
    its length.
    """
    cells = np.nonzero(footprint)
    terms = zip(cells, footprint.shape, row_major_steps(shape), strict=True)
    distances = np.asarray(sum((at - size // 2) * step for at, size, step in terms), np.int64)
    numbers = np.arange(len(distances))
    # A vector ends with its row of the footprint, or else sums would depend on `shape`.
    begins = np.diff(cells[-1], prepend=-2) != 1
    firsts = numbers[(numbers - np.maximum.accumulate(numbers * begins)) % moments.LANES == 0]
    return np.stack([distances[firsts], np.diff(firsts, append=len(distances))], 1)


def centred(ring: moments.Moments) -> moments.Moments:
    """Rebase a ring's exact sums on its mean, rounded down, so that their original base
    does not matter.
    """
    size, base, total, squares = ring
    shift = np.where(size > 0, total // size, 0)
    moved = total - size * shift
    return moments.Moments(size, base + shift, moved, squares - shift * (total + moved))


def figures(values: np.ndarray, ring: moments.Moments) -> tuple[np.ndarray, ...]:
    """Return each ring's mean, the excess of its value over that mean, and its deviation.

    All three are NaN for a ring without cells.
    """
    size, base, total, squares = ring
    level = base.real + base.imag if base.dtype.kind == "c" else base
    mean = np.where((total == 0) & (size > 0), level, (size * level + total) / size)
    excess = (size * moments.difference(values, base) - total) / size
    spread = np.fmin(size * squares - total * total, np.inf)  # NaN here means overflow.
    return mean, excess, np.sqrt(np.maximum(spread, 0)) / size
