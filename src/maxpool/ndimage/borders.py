"""Boundary modes: which cells' windows cross an edge, and padded copies for those cells."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

Region = tuple[slice, ...]

_PATCH_BYTES = 2 << 20  # of an extended copy: small enough for a cache, large enough for threads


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
        """Whether clipping a solid window at the edges loses no value, other than cval."""
        lopsided = abs(self.before - self.after)
        if self.mode == "wrap":
            return not self.halo
        return lopsided <= {"reflect": 1, "mirror": 0}.get(self.mode, lopsided)

    def shortened(self, size: int) -> Reach:
        """An equivalent reach for a solid window on `size` cells, at most about twice `size`."""
        period = {"wrap": size, "reflect": 2 * size, "mirror": 2 * size}.get(self.mode)
        if period is None:
            return Reach(min(self.before, size), min(self.after, size), self.mode)
        return Reach(size - 1, size - 1) if self.halo >= period else self


def whole(shape: Sequence[int]) -> Region:
    return tuple(slice(0, size) for size in shape)


def edges(shape: Sequence[int], reaches: Sequence[Reach]) -> list[Region]:
    """Disjoint regions that hold every cell whose window crosses an edge."""
    regions, rest = [], list(whole(shape))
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


def extended_shape(region: Region, reaches: Sequence[Reach]) -> tuple[int, ...]:
    return tuple(s.stop - s.start + reach.halo for s, reach in zip(region, reaches, strict=True))


class Patch(NamedTuple):
    """A region, and how to build a padded copy of the cells that its windows cover."""

    region: Region
    shape: tuple[int, ...]
    pieces: list[tuple[Region, Region | None]]  # places in the copy and their cells; None for cval

    def extended(self, x: np.ndarray, cval: Any) -> np.ndarray:
        copy = np.empty(self.shape, cval.dtype)
        for place, cells in self.pieces:
            copy[place] = cval if cells is None else x[cells]
        return copy


def patches(x: np.ndarray, regions: Sequence[Region], reaches: Sequence[Reach]) -> Iterator[Patch]:
    """The `regions`, halved until their copies are small, or would be mostly halo."""
    for region in regions:
        shape = extended_shape(region, reaches)
        long_axes = [i for i, reach in enumerate(reaches) if shape[i] > 9 * reach.halo + 1]
        if long_axes and prod(shape) * x.itemsize > _PATCH_BYTES:
            yield from patches(x, _halves(region, long_axes[0]), reaches)
            continue
        every = (zip(*one, strict=True) for one in product(*map(_pieces, x.shape, region, reaches)))
        pieces = [(place, None if None in cells else cells) for place, cells in every]
        yield Patch(region, shape, pieces)


def _halves(region: Region, axis: int) -> list[Region]:
    start, stop = region[axis].start, region[axis].stop
    halves = slice(start, (start + stop) // 2), slice((start + stop) // 2, stop)
    return [(*region[:axis], half, *region[axis + 1 :]) for half in halves]


def _pieces(size: int, cells: slice, reach: Reach) -> Iterator[tuple[slice, slice | None]]:
    """Places along one axis of an extended copy, each with its cells, or None for cval."""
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
