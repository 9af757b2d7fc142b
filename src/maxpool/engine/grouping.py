"""Present the input of group pooling as blocks of contiguous rows, for kernels and NumPy alike."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from .call import Call
from .memory import memory_order


class Rows(NamedTuple):
    """A range of rows of an input that is viewed as (planes, rows, columns).

    Each row belongs to one group. Within each plane, the rows are contiguous in memory.
    """

    first: int  # the index, in the whole input, of the first row of this range
    groups: np.ndarray  # the group number of each row, contiguous and in native byte order
    cells: np.ndarray  # the values, with shape (planes, rows, columns)
    mask: np.ndarray | None


class Grouping(NamedTuple):
    """A 3-D view (planes, rows, columns) of an array, in which each row belongs to one group.

    The axes that carry group labels are flattened into the rows. Of the other axes, those with
    larger strides are flattened into the planes, and the rest into the columns.
    """

    # This holds the validated arguments of the pooling. The array of group numbers runs along the
    # input's axes `call.plan.axes`.
    call: Call
    size: int  # the number of groups
    outer: tuple[int, ...]
    inner: tuple[int, ...]

    @classmethod
    def of(cls, call: Call, size: int) -> Grouping:
        shape, axes = call.plan.shape, call.plan.axes
        order = memory_order(shape, call.strides)
        last = max(map(order.index, [axis for axis in axes if shape[axis] > 1] or axes))
        outer, inner = (
            tuple(axis for axis in part if axis not in axes)
            for part in (order[:last], order[last:])
        )
        return cls(call, size, outer, inner)

    @property
    def planes(self) -> int:
        return prod(self.call.plan.shape[axis] for axis in self.outer)

    @property
    def rows(self) -> int:
        return prod(self.call.plan.pooled_shape)

    @property
    def columns(self) -> int:
        return prod(self.call.plan.shape[axis] for axis in self.inner)

    def blocks(
        self, x: np.ndarray, groups: np.ndarray, mask: np.ndarray | None, copied: int, viewed: int
    ) -> Iterator[Rows]:
        """Yield the non-empty array `x` as blocks of contiguous rows.

        A block has about `viewed` cells if the input is contiguous, and about `copied` cells if it
        must be copied.
        """
        order = *self.outer, *self.call.plan.axes, *self.inner
        x, mask = x.transpose(order), None if mask is None else mask.transpose(order)
        is_dense = x.flags.c_contiguous and groups.flags.c_contiguous and groups.dtype.isnative
        is_dense &= mask is None or mask.flags.c_contiguous
        native, first = groups.dtype.newbyteorder("="), 0
        most_rows = max((viewed if is_dense else copied) * groups.size // x.size, 1)
        for cut in _cuts(groups.shape, most_rows):
            numbers = np.ascontiguousarray(groups[cut], native).reshape(-1)
            box, shape = (slice(None),) * len(self.outer) + cut, (self.planes, len(numbers), -1)
            hidden = None if mask is None else _dense_planes(mask[box].reshape(shape))
            yield Rows(first, numbers, _dense_planes(x[box].reshape(shape)), hidden)
            first += len(numbers)

    def restored(self, result: np.ndarray) -> np.ndarray:
        """Reshape a (planes, groups, columns) result to have the input's axes, in their order."""
        shape, order = self.call.plan.shape, (*self.outer, self.call.plan.axes[0], *self.inner)
        lengths = [self.size if axis in self.call.plan.axes else shape[axis] for axis in order]
        return result.reshape(lengths).transpose(sorted(range(len(order)), key=order.__getitem__))


def _cuts(shape: tuple[int, ...], most: int) -> Iterator[tuple[int | slice, ...]]:
    """Yield index tuples that cover `shape` in row-major order, at most `most` cells each."""
    each = prod(shape[1:])
    if each > most:
        yield from ((i, *cut) for i in range(shape[0]) for cut in _cuts(shape[1:], most))
    else:
        yield from ((slice(i, i + most // each),) for i in range(0, shape[0], most // each))


def _dense_planes(cells: np.ndarray) -> np.ndarray:
    return cells if cells[0].flags.c_contiguous else np.ascontiguousarray(cells)


def check_numbers(groups: np.ndarray, size: int) -> None:
    """Raise ValueError if a group number is `size` or more."""
    if groups.size and (largest := int(groups.max())) >= size:
        raise ValueError(
            f"a group has the number {largest}, but the size of the result is {size}, "
            f"so every group number must be below {size}"
        )
