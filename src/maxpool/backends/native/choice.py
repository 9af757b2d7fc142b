"""Pick a kernel's strategies from the shape of the problem."""

from __future__ import annotations

from math import prod

from ...geometry import AnyAxis, Axis, ceil_div
from .layout import Layout
from .spec import Across, Cells, Condensing, RowAxis, Spec
from .strategies.doubling import GROWTH, last_shift_count
from .targets import Target

_MOST_ROWS = 9  # named at once: their addresses still fit in registers
_MOST_SHIFTS = 8  # beyond this, doubling makes fewer loads
_MOST_THINNED = 4  # the stride, and the channels, up to which shuffles beat a loop over windows
_MOST_HALVED = 8  # a tree of this many vectors still fits in registers


def lanes_of(cells: Cells, target: Target) -> int:
    return target.vector_bytes * 8 // max(cells.lane_bits, cells.index_bits)


def _power_of_two(at_most: int) -> int:
    return 1 << at_most.bit_length() - 1


def _most_loads(cells: Cells) -> int:
    """In one turn of a loop. It bounds compile time, and a merge with positions is long."""
    return 18 if cells.index_bits else 64


def slides(axis: AnyAxis) -> bool:
    """Whether sliding's passes, two for each input row and one to finish, beat plain folding."""
    return isinstance(axis, Axis) and axis.dilation == 1 and axis.window > 4 * axis.stride + 4


def choose(cells: Cells, layout: Layout, target: Target) -> Spec:
    lanes, channels, columns = (
        lanes_of(cells, target),
        layout.channels.axis.size,
        layout.columns.axis,
    )
    across, doubling, condensing = _along_row(cells, columns, channels, lanes)
    axes = [dim.axis for dim in layout.rows]
    if slides(axes[-1]) and not any(axis.looped for axis in _row_axes(axes[:-1])):
        down, rows = "sliding", (*_row_axes(axes[:-1]), RowAxis(1, True, 1, "clipped"))
    else:
        down, rows = "staged", _row_axes(axes)
    weights = [dim.weight for dim in layout.rows if dim.axis.window > 1]
    in_order = weights == sorted(weights, reverse=True)
    cells_used = columns.block(0, columns.length)[1].size
    row_lanes = _power_of_two(min(lanes, cells_used * channels))
    spec = Spec(
        cells, rows, in_order, channels, down, row_lanes, doubling, condensing, across,
        drifts=bool(layout.drift), lanes=lanes, native_nan=target.native_nan,
    )  # fmt: skip
    return spec._replace(down="direct", row_lanes=0) if _can_go_direct(spec, columns) else spec


def _row_axes(axes: list[AnyAxis]) -> tuple[RowAxis, ...]:
    room, result = _MOST_ROWS, []
    for axis in reversed(axes):
        taps = ceil_div(axis.window, ceil_div(axis.window, room))
        room //= taps
        bounds = "table" if not isinstance(axis, Axis) else "clipped" if axis.overhangs else "whole"
        result.append(RowAxis(taps, taps < axis.window, axis.dilation, bounds))
    return tuple(reversed(result))


def _along_row(
    cells: Cells, axis: AnyAxis, channels: int, lanes: int
) -> tuple[Across, bool, Condensing | None]:
    def across(shifts: list[int], stride: int, halving: bool = False) -> Across:
        outputs = axis.length * (channels if stride == 1 else 1)
        return Across(tuple(shifts), stride, halving, _power_of_two(min(lanes, outputs)))

    dense = channels == axis.dilation == 1
    if isinstance(axis, Axis):
        window, stride = axis.window, axis.stride
        most = min(_MOST_SHIFTS * stride, _most_loads(cells))
        halves = stride == _power_of_two(stride) and 1 < stride <= min(window, lanes, _MOST_HALVED)
        if dense and halves and window <= min(most, 4 * stride):
            shifts = [min(at, window - stride) for at in range(0, window, stride)]
            return across(shifts, stride, halving=True), False, None
        if stride == 1 or max(stride, channels) <= _MOST_THINNED:
            vectors = 1 if stride == 1 else stride * channels
            if window <= _MOST_SHIFTS and window * vectors <= _most_loads(cells) * 2:
                return across([i * axis.dilation for i in range(window)], stride), False, None
            if window > max(GROWTH, 2 * stride):
                return across([0] * last_shift_count(window), stride), True, None

    narrowest = axis.window if isinstance(axis, Axis) else axis.narrowest
    width = _power_of_two(min(lanes, narrowest if dense else 2 * channels - 1))
    keep, step = (min(width, _MOST_HALVED), width) if dense else (1, axis.dilation)
    unrolled = isinstance(axis, Axis) and axis.span <= _MOST_SHIFTS * step
    span = axis.span if isinstance(axis, Axis) and unrolled else 0
    condensing = Condensing(width, keep, span, step, table=not isinstance(axis, Axis))
    return across([0], keep, halving=keep > 1), False, condensing


def _can_go_direct(spec: Spec, columns: AnyAxis) -> bool:
    if spec.doubling or any(axis.looped for axis in spec.rows):
        return False
    if isinstance(columns, Axis) and columns.overhangs:
        return False
    rows = prod(axis.taps for axis in spec.rows)
    if how := spec.condensing:
        loads = ceil_div(how.span, how.step) or 4
        fills_vectors = rows == 1 or how.lanes == spec.lanes
        return spec.channels == 1 and fills_vectors and rows * loads <= _most_loads(spec.cells)
    shifts, stride, _, _ = spec.across
    vectors = 1 if stride == 1 else stride * spec.channels
    # Every shifted load folds the rows again, which a staged line does once.
    refolds = (rows - 1) * (len(shifts) - 1)
    return refolds <= 1 and rows * len(shifts) * vectors <= _most_loads(spec.cells)
