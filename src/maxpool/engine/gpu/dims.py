"""Describe a pooling call for the GPU kernels, with its axes merged and in memory order."""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd, prod
from typing import NamedTuple

from ...geometry import AnyAxis, Axis, row_major_steps
from ..call import Call
from ..cell_type import CellType
from ..memory import memory_order

VECTOR_BYTES = 16  # the most bytes that a GPU thread loads or stores at once

# These constants select one of a kernel's three arrays: the input, the pooled values and their
# argmax positions. In the backward pass, the first two hold gradients.
INPUT, VALUES, POSITIONS = range(3)


class Dim(NamedTuple):
    """One array axis as a GPU kernel sees it: its pooling windows and its strides.

    Batch and channel axes have one-cell windows.
    """

    axis: AnyAxis
    strides: tuple[int, ...]  # strides of the input, values and positions, in cells
    # How much one step along this axis adds to the reported argmax position, which is a flat index
    # or an offset within the window.
    weight: int = 0

    def extent(self, array: int) -> int:
        return self.axis.size if array == INPUT else self.axis.length

    @property
    def is_batch(self) -> bool:
        return self.axis.is_identity and not self.weight


class Pass(NamedTuple):
    """The pooling that one kernel launch performs."""

    dims: tuple[Dim, ...]  # the axes, from the outermost in memory to the innermost
    cells: CellType
    minima: tuple[bool, ...]  # one flag for each output: True for minima, False for maxima
    indexed: bool  # True if positions are flat indices, False if they are window offsets
    nodata: int  # the bit pattern of the nodata value
    # If pooling is split over several kernel launches, this is the bit width of the argmax
    # positions that the previous launch wrote and this one reads. It is 0 if there are none.
    earlier_bits: int = 0

    def cell_bytes(self, array: int) -> int:
        return (self.cells.offset_bits or 64 if array == POSITIONS else self.cells.bits) // 8

    @property
    def tie_order(self) -> tuple[int, ...]:
        """Return the indices of the pooled dims, sorted into the array's own axis order.

        Of equal values the first in row-major order wins, so this order breaks ties.
        """
        pooled = (i for i, dim in enumerate(self.dims) if dim.axis.window > 1)
        return tuple(sorted(pooled, key=lambda i: -self.dims[i].weight))

    def lanes(self, array: int, alignment: int) -> int:
        """Return how many elements one vector load or store can move and be aligned in every row.

        `array` is INPUT, VALUES or POSITIONS, and `alignment` is that of its address in bytes. The
        result is 0 if the rows are not contiguous.
        """
        *outer, last = self.dims
        if last.strides[array] != 1:
            return 0
        steps = (dim.strides[array] for dim in outer)
        return gcd(alignment // self.cell_bytes(array), last.extent(array), *steps)

    @property
    def reach(self) -> int:
        """Return an upper bound on the indices that the kernel computes.

        The bound decides whether the kernel uses 32-bit or 64-bit integers.
        """
        spans = (sum(d.extent(a) * abs(d.strides[a]) for d in self.dims) for a in range(3))
        axes = [dim.axis for dim in self.dims]
        along = (
            a.size + a.before + a.span + a.length * a.stride
            if isinstance(a, Axis)
            else (a.size + 64) * (a.length + 1)
            for a in axes
        )
        counts = prod(a.size for a in axes), prod(a.window for a in axes)
        return max(*spans, *along, *counts)


def whole_pass(call: Call, values: Sequence[int], positions: Sequence[int]) -> Pass:
    """Describe `call` as one kernel launch.

    `values` and `positions` are the strides of the two output arrays, in elements.
    """
    plan, indexed = call.plan, call.positions == "indices"
    counted = plan.pooled_shape if indexed else [axis.window for axis in plan.windows]
    weights = dict(zip(plan.axes, row_major_steps(counted), strict=True))
    source = [stride // call.dtype.itemsize for stride in call.strides]
    dims = []
    for i in memory_order(plan.shape, source):
        axis = _simplest(plan.every_axis[i], call.positions == "offsets")
        counts = indexed or (call.positions and axis.window > 1)
        strides = source[i], values[i], positions[i]
        dims.append(Dim(axis, strides, weights.get(i, 0) if counts else 0))
    minima = tuple(each.extreme == "min" for each in call.each_extreme)
    return Pass(merged(dims), CellType.for_call(call, 0), minima, indexed, call.nodata_integer)


def _simplest(axis: AnyAxis, keeps_taps: bool) -> AnyAxis:
    """Rewrite an axis's window parameters in a canonical form, so that more calls share a kernel.

    `keeps_taps` forbids shrinking a window that is longer than the axis, since that would change
    the argmax offsets within the window.
    """
    if not isinstance(axis, Axis):
        return axis
    if axis.window > axis.size and axis.always_occupied and not keeps_taps:
        axis = axis.tightened()
    if axis.window == 1:
        axis = axis._replace(dilation=1)
    return axis._replace(stride=axis.span) if axis.length == 1 else axis


def merged(dims: Sequence[Dim]) -> tuple[Dim, ...]:
    """Merge contiguous dims, which saves index divisions and allows wider memory accesses."""
    result: list[Dim] = []
    for dim in dims:
        if dim.axis.size == 1 and dim.axis.is_identity:
            continue
        steps = (stride if dim.extent(a) > 1 else 0 for a, stride in enumerate(dim.strides))
        dim = dim._replace(strides=tuple(steps))
        while result and (joined := _joined(result[-1], dim)):
            dim = joined
            result.pop()
        result.append(dim)
    return tuple(result) or (Dim(Axis(1, 1), (0, 0, 0)),)


def _is_contiguous(outer: Dim, inner: Dim, array: int) -> bool:
    return outer.strides[array] == inner.strides[array] * inner.extent(array)


def _joined(outer: Dim, inner: Dim) -> Dim | None:
    a, b, n = outer.axis, inner.axis, inner.axis.size
    if outer.weight != inner.weight * n or not _is_contiguous(outer, inner, INPUT):
        return None
    if a.is_identity and b.is_identity:
        fits = _is_contiguous(outer, inner, VALUES) and _is_contiguous(outer, inner, POSITIONS)
        return inner._replace(axis=Axis(a.size * n, a.size * n)) if fits else None
    if b == Axis(n, 1, n, n) and isinstance(a, Axis) and a.window > 1 == a.dilation:
        whole_rows = Axis(a.size * n, a.length, a.window * n, a.stride * n, 1, a.before * n)
        return Dim(whole_rows, (inner.strides[INPUT], *outer.strides[1:]), inner.weight)
    return None


def with_aligned_rows(step: Pass) -> Pass:
    """Treat several consecutive rows as one longer row, so that the GPU can use wide aligned loads.

    `step` describes one kernel launch. It is returned unchanged unless its windows cover each row
    exactly, with no padding, overlap or remainder.
    """
    if len(step.dims) < 2 or (step.indexed and step.dims[-1].weight):
        return step
    *others, batch, row = step.dims
    axis, lanes = row.axis, VECTOR_BYTES // step.cell_bytes(INPUT)
    rows = gcd(lanes // gcd(lanes, axis.size), batch.axis.size)
    if rows == 1 or not batch.is_batch or not isinstance(axis, Axis):
        return step
    if axis.before or axis.span > axis.stride or axis.size != axis.length * axis.stride:
        return step
    if not all(row.extent(a) == 1 or _is_contiguous(batch, row, a) for a in range(3)):
        return step
    strides = ((row if row.extent(a) > 1 else batch).strides[a] for a in range(3))
    longer = axis._replace(size=axis.size * rows, length=axis.length * rows)
    count = batch.axis.size // rows
    fewer = [Dim(Axis(count, count), tuple(s * rows for s in batch.strides))] * (count > 1)
    return step._replace(dims=(*others, *fewer, Dim(longer, tuple(strides), row.weight)))
