"""Helpers for boxes. A box is a rectangular region of an array: one slice for each axis."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from math import prod

import numpy as np

from . import dtypes

Box = tuple[slice, ...]
# A function that reads a non-empty box of an array, and returns the values as they are stored.
Read = Callable[[Box], np.ndarray]


def box_shape(box: Sequence[slice]) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in box)


def whole_box(shape: Sequence[int]) -> Box:
    return tuple(slice(0, size) for size in shape)


def overlap(one: Sequence[slice], other: Sequence[slice]) -> Box:
    """Return the intersection of two boxes, which must overlap."""
    pairs = zip(one, other, strict=True)
    return tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs)


def within(box: Sequence[slice], outer: Sequence[slice]) -> Box:
    """Return `box` relative to the corner of `outer`."""
    pairs = zip(box, outer, strict=True)
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in pairs)


def chunks_meeting(cells: slice, chunk: int, size: int) -> list[slice]:
    """Return the slices of the chunks that overlap `cells`, along an axis of `size` cells."""
    starts = range(cells.start - cells.start % chunk, cells.stop, chunk)
    return [slice(start, min(start + chunk, size)) for start in starts]


def chunks_in(box: Box, chunks: Sequence[int], shape: Sequence[int]) -> list[Box]:
    """Return the boxes of all chunks that overlap `box`, in an array of `shape`."""
    return list(product(*map(chunks_meeting, box, chunks, shape)))


def assembled(box: Box, parts: Iterable[tuple[Box, np.ndarray]]) -> np.ndarray:
    """Assemble the array for `box` from `parts` that cover it. It is masked if any part is."""
    cells, mask = None, None
    for part, x in parts:
        if part == box:
            return x
        cells = np.empty(box_shape(box), x.dtype) if cells is None else cells
        cells[within(part, box)] = x
        if dtypes.is_masked(x):
            mask = np.zeros(cells.shape, bool) if mask is None else mask
            mask[within(part, box)] = np.ma.getmask(x)
    assert cells is not None
    return cells if mask is None else np.ma.MaskedArray(cells, mask)


def read_joined(reads: Sequence[Read], starts: Sequence[int], box: Box) -> np.ndarray:
    """Read `box` from arrays that are concatenated along axis 0, beginning at `starts`."""

    def part(number: int) -> tuple[Box, np.ndarray]:
        extent = [slice(starts[number], starts[number + 1])]
        run = overlap(box[:1], extent)
        return (*run, *box[1:]), reads[number]((*within(run, extent), *box[1:]))

    numbers = range(bisect_right(starts, box[0].start) - 1, bisect_left(starts, box[0].stop))
    return assembled(box, map(part, numbers))


class Gathering:
    """Collects writes to arbitrary regions of an array, and hands them on as whole blocks.

    The blocks form a regular grid, like the chunks of a file, and `block` gives their size along
    each axis. A size of None means that writes are neither split nor joined along that axis. If
    `passes` is above 1, every cell is written that many times, such as once for each raster band,
    and its largest value is kept.
    """

    def __init__(self, shape: Sequence[int], block: Sequence[int | None], passes: int = 1) -> None:
        self._shape, self._block, self._passes = shape, block, passes
        # For each partly filled block, keyed by the coordinates of its first cell: its buffer, and
        # how many cell values have yet to arrive.
        self._unfinished: dict[tuple[int, ...], tuple[np.ndarray, int]] = {}

    def add(self, box: Box, cells: np.ndarray, passes: int = 1) -> Iterator[tuple[Box, np.ndarray]]:
        """Buffer `cells` for the region `box`, and yield (region, array) for each block now full.

        If every cell is expected several times, `passes` says for how many of those this call
        counts.
        """
        axes = zip(box, self._block, self._shape, strict=True)
        for block in product(*(chunks_meeting(s, n, size) if n else [s] for s, n, size in axes)):
            part = overlap(box, block)
            new = cells[within(part, box)]
            if part == block and passes == self._passes:
                yield block, new
                continue
            corner, shape = tuple(side.start for side in block), box_shape(block)
            whole, due = self._unfinished.pop(corner, None) or (
                (np.empty if self._passes == 1 else np.zeros)(shape, cells.dtype),
                prod(shape) * self._passes,
            )
            place = within(part, block)
            whole[place] = new if self._passes == 1 else np.maximum(whole[place], new)
            if due := due - new.size * passes:
                self._unfinished[corner] = whole, due
            else:
                yield block, whole
