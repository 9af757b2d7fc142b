"""Map the axes of an array with any strides onto a kernel's rows, columns and channels."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from ...geometry import AnyAxis, Axis, SegmentAxis
from ..call import Call
from ..memory import memory_order

# Two adjacent axes that are each pooled down to one cell are merged into one axis only if the
# product of their lengths is at most this. Otherwise they stay separate, so that threads can divide
# the outer axis among them.
_MOST_MERGED_WINDOW = 1 << 18
# An innermost axis of up to this length that is not pooled is treated as the channels of a pixel,
# even if it is not contiguous (benchmark "4K frame, colours reversed").
_COLOURS = 4
# If the channels of a pixel are not contiguous in memory, the kernel needs separate code for each
# one. So a non-contiguous axis is used as the channel axis only if its length is below this limit
# (see benchmarks/suites/sweep.py).
_MOST_GAPPED_CHANNELS = 16
# If non-contiguous pixels lie more than this many array elements apart in memory, each pixel is
# treated as a row of its own.
_MOST_PIXEL_STEP = 64


class Dim(NamedTuple):
    """One axis of the input array, as a kernel sees it.

    `axis` describes the pooling windows, and `step` is the stride in bytes. `weight` is how much
    the flat index of a cell grows with each step along the axis.
    """

    axis: AnyAxis
    step: int = 0
    weight: int = 0
    # This is the stride in bytes, along this axis, of a second array that the kernel reads with the
    # input. That array is a mask, or the argmax positions from pooling other axes earlier.
    side_step: int = 0

    @property
    def precedence(self) -> int:
        """Return a sort key for this axis, which is larger the earlier it is in the array's shape.

        Among equal maxima, the first in row-major order must be chosen. Kernels use this key to
        tell which axis decides that order first.
        """
        return self.weight * self.axis.dilation


SINGLE = Dim(Axis(1, 1))


class Layout(NamedTuple):
    rows: tuple[Dim, ...]
    columns: Dim
    channels: Dim = SINGLE
    # When short rows are concatenated into one long row, the argmax index computed for output
    # number `i` is too large by `i * drift`. The kernel subtracts that excess.
    drift: int = 0


def dims_of(call: Call, weights: Sequence[int], side_strides: Sequence[int]) -> list[Dim]:
    """Return a `Dim` for each axis of the input, from the outermost in memory to the innermost.

    Axes of length 1 are dropped, and adjacent axes are merged where they can be pooled as one.
    """
    plan, every_axis, dims = call.plan, call.plan.every_axis, list[Dim]()
    weight_of = dict(zip(plan.axes, weights, strict=True))
    for i in memory_order(plan.shape, call.strides):
        side_step = side_strides[i] if side_strides else 0
        dim = Dim(every_axis[i].tightened(), call.strides[i], weight_of.get(i, 0), side_step)
        if dim.axis.size == dim.axis.length == 1:
            continue
        if dims and (merged := _merged(dims[-1], dim)):
            dims[-1] = merged
        else:
            dims.append(dim)
    return dims or [SINGLE]


def follows(outer: Dim, inner: Dim) -> bool:
    """Return whether `outer` and `inner` are contiguous in memory, as one axis would be."""
    count = inner.axis.size
    return (outer.step, outer.side_step) == (inner.step * count, inner.side_step * count)


def _is_whole(axis: AnyAxis) -> bool:
    return isinstance(axis, Axis) and axis.length == 1 and axis.window == axis.size


def _merged(outer: Dim, inner: Dim) -> Dim | None:
    count = inner.axis.size
    if not follows(outer, inner) or outer.weight != inner.weight * count:
        return None
    size = outer.axis.size * count
    if outer.axis.is_identity and inner.axis.is_identity:
        return inner._replace(axis=Axis(size, size))
    if _is_whole(outer.axis) and _is_whole(inner.axis) and size <= _MOST_MERGED_WINDOW:
        return inner._replace(axis=Axis(size, 1, size, size))
    return None


def comes_first(dim: Dim, folded: Sequence[Dim]) -> bool:
    """Return whether `dim` comes earlier in the array's shape than the pooled axes in `folded`.

    Among equal maxima, the first in row-major order must be chosen. If this returns True, the one
    with the lower index along `dim` is the first, whatever its indices along the other axes.
    """
    return all(dim.precedence > other.precedence for other in folded if other.axis.window > 1)


def overlap(axis: AnyAxis) -> float:
    """Return the average number of windows that contain an input cell, along `axis`."""
    return axis.window * axis.length / axis.size


def arrange(
    dims: Sequence[Dim], cell_bytes: int, lanes: int, relative: bool = False, side_bytes: int = 0
) -> Layout:
    """Decide which of `dims` the kernel treats as rows, as columns and as channels.

    `relative` is true if each maximum's position is wanted as an offset within its window, and not
    as a flat index.
    """
    *rows, columns = dims
    if rows and columns.axis.is_identity and not isinstance(rows[-1].axis, SegmentAxis):
        count = columns.axis.size
        # If there are enough channels to fill a SIMD vector, the kernel can use the channel axis as
        # its columns, and each pixel as a row. It keeps a separate channel axis if the windows
        # overlap heavily along two axes, because pooling vertically and then horizontally avoids
        # much repeated work in that case.
        overlaps = [overlap(dim.axis) for dim in rows if not dim.axis.is_identity]
        shares = len(overlaps) > 1 and prod(overlaps) > 9 and count <= 4096
        dense = columns.step == cell_bytes and follows(rows[-1], columns)
        dense = dense and columns.side_step == side_bytes
        few = count <= _COLOURS or count < min(lanes, _MOST_GAPPED_CHANNELS)
        near = abs(rows[-1].step) <= _MOST_PIXEL_STEP * cell_bytes
        if (dense and (count < lanes or shares)) or (few and near):
            return Layout(_stacked(rows[:-1]), rows[-1], columns)
    if rows and (joined := _end_to_end(rows[-1], columns, relative)):
        return joined._replace(rows=_stacked(rows[:-1]))
    return Layout(_stacked(rows), columns)


def _stacked(rows: Sequence[Dim]) -> tuple[Dim, ...]:
    """Return the row axes, viewing a batch of images as one tall image if possible.

    That is possible if the windows tile each image's height exactly and no argmax is wanted.
    """
    match rows:
        case [Dim(planes, weight=0) as outer, Dim(Axis() as axis, weight=0) as inner] if (
            planes.is_identity and follows(outer, inner) and not axis.overhangs
        ) and axis.size == axis.length * axis.stride:
            tall = axis._replace(size=planes.size * axis.size, length=planes.size * axis.length)
            return (inner._replace(axis=tall),)
    return tuple(rows) or (SINGLE,)


def _end_to_end(rows: Dim, columns: Dim, relative: bool) -> Layout | None:
    """Return a layout that concatenates the rows into one, or None if that would alter the result.

    A short row has too few windows to fill a SIMD vector, but the concatenated row has enough. It
    requires, among other things, that no window spans more than one row.
    """
    axis = columns.axis
    if not (rows.axis.is_identity and isinstance(axis, Axis) and not axis.overhangs):
        return None
    stride = axis.size if axis.length == 1 else axis.stride
    if not follows(rows, columns) or axis.size != axis.length * stride:
        return None
    drift = 0 if relative else axis.size * columns.weight - rows.weight
    if drift and axis.length > 1:
        return None
    count = rows.axis.size
    joined = axis._replace(size=count * axis.size, length=count * axis.length, stride=stride)
    return Layout((), columns._replace(axis=joined), drift=drift)
