"""See an array, whatever its strides, as rows of contiguous cells."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from ...geometry import AnyAxis, Axis, SegmentAxis
from ..call import Call
from ..memory import memory_order

# Axes are not merged into a larger window than this, so that threads can share its rows.
_MOST_MERGED_WINDOW = 1 << 18
# Up to this many channels are kept together as a pixel, whatever their strides (benchmark "4K
# frame, colours reversed").
_COLOURS = 4
# Each non-contiguous channel adds code, so limit them (see benchmarks/suites/sweep.py).
_MOST_GAPPED_CHANNELS = 16
_MOST_PIXEL_STEP = 64  # Pixels that are more cells apart than this are treated as separate rows.


class Dim(NamedTuple):
    """One axis: its windows, its stride in bytes (`step`), and its index stride (`weight`)."""

    axis: AnyAxis
    step: int = 0
    weight: int = 0
    side_step: int = 0  # the stride in bytes of the mask, or of the previous pass's positions

    @property
    def precedence(self) -> int:
        """Return a sort key that is larger for axes that come earlier in row-major order."""
        return self.weight * self.axis.dilation


SINGLE = Dim(Axis(1, 1))


class Layout(NamedTuple):
    rows: tuple[Dim, ...]
    columns: Dim
    channels: Dim = SINGLE
    drift: int = 0  # the index error for each output column, if rows were joined end to end


def dims_of(call: Call, weights: Sequence[int], side_strides: Sequence[int]) -> list[Dim]:
    """Return the plan's axes in memory order, with neighbours merged where they act as one."""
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
    """Return whether `dim` comes before every pooled axis of `folded` in row-major order."""
    return all(dim.precedence > other.precedence for other in folded if other.axis.window > 1)


def overlap(axis: AnyAxis) -> float:
    """Return how many windows hold each cell, on average."""
    return axis.window * axis.length / axis.size


def arrange(
    dims: Sequence[Dim], cell_bytes: int, lanes: int, relative: bool = False, side_bytes: int = 0
) -> Layout:
    """Assign the dims to rows, columns and channels. `relative` says that positions are offsets."""
    *rows, columns = dims
    if rows and columns.axis.is_identity and not isinstance(rows[-1].axis, SegmentAxis):
        count = columns.axis.size
        # Many channels fill vectors on their own, as a row with a window of one. They are kept
        # together only so that windows which overlap on two axes can share their work.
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
    """Return the row axes, with a batch axis and the axis below it merged into one if possible.

    That is possible if windows tile each plane exactly and no positions are wanted.
    """
    match rows:
        case [Dim(planes, weight=0) as outer, Dim(Axis() as axis, weight=0) as inner] if (
            planes.is_identity and follows(outer, inner) and not axis.overhangs
        ) and axis.size == axis.length * axis.stride:
            tall = axis._replace(size=planes.size * axis.size, length=planes.size * axis.length)
            return (inner._replace(axis=tall),)
    return tuple(rows) or (SINGLE,)


def _end_to_end(rows: Dim, columns: Dim, relative: bool) -> Layout | None:
    """Join short, independent rows into one long row, whose outputs fill vectors."""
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
