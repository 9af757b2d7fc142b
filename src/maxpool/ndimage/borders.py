"""SciPy's boundary modes: find the cells whose windows cross an edge, and pad the input there."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..boxes import Box, whole_box

# A padded copy of this size fits in a cache, and is large enough to share among threads.
_PATCH_BYTES = 2 << 20


class Reach(NamedTuple):
    """Along one axis: how far a window reaches from its own cell, and the boundary mode."""

    before: int = 0
    after: int = 0
    mode: str = "nearest"

    @property
    def halo(self) -> int:
        return self.before + self.after

    @property
    def can_be_clipped(self) -> bool:
        """Return whether clipping a rectangular window at the array's edges gives the right result.

        That is so if the boundary mode only repeats cells that the clipped window holds anyway. The
        constant `cval` is ignored here, since the caller merges it in separately.
        """
        lopsided = abs(self.before - self.after)
        if self.mode == "wrap":
            return not self.halo
        return lopsided <= {"reflect": 1, "mirror": 0}.get(self.mode, lopsided)

    def shortened(self, size: int) -> Reach:
        """Return an equivalent window that is not much longer than the axis of `size` cells.

        A rectangular window that is far longer only sees the same cells again. So it can be cut to
        about twice `size` without changing the filter's result.
        """
        period = {"wrap": size, "reflect": 2 * size, "mirror": 2 * size}.get(self.mode)
        if period is None:
            return Reach(min(self.before, size), min(self.after, size), self.mode)
        return Reach(size - 1, size - 1) if self.halo >= period else self


def edges(shape: Sequence[int], reaches: Sequence[Reach]) -> list[Box]:
    """Return disjoint regions that cover every cell whose window crosses the array's edge."""
    regions, rest = [], list(whole_box(shape))
    for axis, (size, reach) in enumerate(zip(shape, reaches, strict=True)):
        low = min(reach.before, size)
        high = max(size - reach.after, low)
        for side in (slice(0, low), slice(high, size)):
            if side.start < side.stop:
                regions.append((*rest[:axis], side, *rest[axis + 1 :]))
        if low == high:
            break
        rest[axis] = slice(low, high)
    return regions


def extended_shape(region: Box, reaches: Sequence[Reach]) -> tuple[int, ...]:
    return tuple(s.stop - s.start + reach.halo for s, reach in zip(region, reaches, strict=True))


class Patch(NamedTuple):
    """A region of the filter's output, and how to build the padded input that it needs."""

    region: Box
    shape: tuple[int, ...]
    # Each (destination, source) pair means `copy[destination] = x[source]`. A source of None means
    # that the destination is filled with `cval`.
    pieces: list[tuple[Box, Box | None]]

    def extended(self, x: np.ndarray, cval: Any) -> np.ndarray:
        copy = np.empty(self.shape, cval.dtype)
        for place, cells in self.pieces:
            copy[place] = cval if cells is None else x[cells]
        return copy


def patches(x: np.ndarray, regions: Sequence[Box], reaches: Sequence[Reach]) -> Iterator[Patch]:
    """Split `regions` of the output into parts, and yield how to build each part's padded input.

    A region is halved until its padded copy fits in the cache, or would be mostly padding.
    """
    for region in regions:
        shape = extended_shape(region, reaches)
        long_axes = [i for i, reach in enumerate(reaches) if shape[i] > 9 * reach.halo + 1]
        if long_axes and prod(shape) * x.itemsize > _PATCH_BYTES:
            yield from patches(x, _halves(region, long_axes[0]), reaches)
            continue
        every = (zip(*one, strict=True) for one in product(*map(_pieces, x.shape, region, reaches)))
        pieces = [(place, None if None in cells else cells) for place, cells in every]
        yield Patch(region, shape, pieces)


def _halves(region: Box, axis: int) -> list[Box]:
    start, stop = region[axis].start, region[axis].stop
    halves = slice(start, (start + stop) // 2), slice((start + stop) // 2, stop)
    return [(*region[:axis], half, *region[axis + 1 :]) for half in halves]


def _pieces(size: int, cells: slice, reach: Reach) -> Iterator[tuple[slice, slice | None]]:
    """Yield (destination, source) slices that copy `cells` and their border along one input axis.

    The destination is a slice of the padded copy, and the source a slice of the input. A source of
    None means that the destination is filled with the constant `cval`.
    """
    first, stop = cells.start - reach.before, cells.stop + reach.after
    at, mode = first, "nearest" if size == 1 and reach.mode != "constant" else reach.mode
    while at < stop:
        if mode in ("nearest", "constant") and not 0 <= at < size:
            count, edge = (min(stop, 0) - at, 0) if at < 0 else (stop - at, size - 1)
            source = slice(edge, edge + 1) if mode == "nearest" else None
        else:
            period = {"reflect": 2 * size, "mirror": 2 * size - 2}.get(mode, size)
            phase = at % period
            count = min((size if phase < size else period) - phase, stop - at)
            if phase < size:
                source = slice(phase, phase + count)
            else:
                start = period - phase - (mode == "reflect")
                source = slice(start, start - count if start >= count else None, -1)
        yield slice(at - first, at - first + count), source
        at += count
