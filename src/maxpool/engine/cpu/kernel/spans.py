"""For wide windows: lines in which each cell holds the winner of a span that starts there."""

from __future__ import annotations

from collections.abc import Sequence

from ....geometry import AnyAxis
from ...llvm.vector import Number, Value, Variable
from ..layout import Layout
from ..spec import Across, Spec, power_of_two
from ..strategy import Horizontal
from . import Kernel
from .across import MOST_THINNED
from .lines import Line, ScratchLine
from .positions import moved
from .windows import Tile

GROWTH = 4  # fewer stores than doubling, for as many merges: "peak search 1024², 31×31/1"
_PASS_LOADS = 6  # what a pass costs for each vector, stores counted: "Long window"


def _are_apart(spec: Spec, axis: AnyAxis) -> bool:
    """Whether the windows are too far apart for shuffles, and must be picked one by one."""
    return axis.stride > 1 and max(axis.stride, spec.channels) > MOST_THINNED


def ending_in_spans(spec: Spec, layout: Layout, horizontal: Horizontal, shifts: int) -> Spec:
    """`spec` with a strategy that covers a window with so many spans, and then calls `thinned`."""
    axis = layout.columns.axis
    if _are_apart(spec, axis):
        return spec.ending_in(horizontal, Across(placed=True), layout)
    return spec.ending_in(horizontal, Across((0,) * shifts, axis.stride), layout)


def passes_pay(spec: Spec, axis: AnyAxis, passes: int) -> bool:
    """Whether so many passes over a line cost less than loading each window's cells."""
    if axis.window <= 2 * axis.stride or axis.length <= 2:
        return False
    each_tap = min(-(-spec.channels // spec.lanes), axis.dilation * spec.channels / spec.lanes)
    vectors = axis.size * spec.channels / spec.lanes / axis.length
    return not _are_apart(spec, axis) or axis.window * each_tap > vectors * passes * _PASS_LOADS


def grow(kernel: Kernel, tile: Tile, line: Line, into: ScratchLine, limit: Number) -> Value:
    """Grow the spans fourfold with each pass, once and then while they stay below `limit`."""
    k, spec, dilation = kernel.k, kernel.spec, kernel.sizes.axes[-1].dilation

    def grow_once(source: Line, span: Number) -> None:
        shifts = [i * span * dilation for i in range(GROWTH)]
        reach = (GROWTH * span - 1) * dilation * spec.channels
        # In place, each load is of cells that have not been overwritten yet.
        with k.do_range(0, tile.extent - reach, spec.lanes) as offset:
            loads = (source.load(offset + shift * spec.channels, spec.lanes) for shift in shifts)
            parts = [moved(kernel, *pair) for pair in zip(loads, shifts, strict=True)]
            into.store(offset, kernel.order.merge(parts, spec.across.in_order))

    grow_once(line, 1)
    grown = Variable(k.value(GROWTH))
    with k.repeat() as go_on_if:
        span = grown.get()
        go_on_if(span * GROWTH < limit)
        grow_once(into, span)
        grown.set(span * GROWTH)
    return grown.get()


def thinned(
    kernel: Kernel, tile: Tile, line: ScratchLine, shifts: Sequence[Number]
) -> tuple[Line, Sequence[Number]]:
    """Where windows lie apart, merge each one's spans, and move it next to the one before."""
    k, spec, channels = kernel.k, kernel.spec, kernel.spec.channels
    if not spec.across.placed:
        return line, shifts
    lanes = power_of_two(min(spec.lanes, 2 * channels - 1))  # it may run into the next pixel
    with k.do_range(0, tile.pixels) as pixel, k.do_range(0, channels, lanes) as channel:
        first = pixel * (kernel.sizes.axes[-1].stride * channels) + channel
        parts = [moved(kernel, line.load(first + at * channels, lanes), at) for at in shifts]
        line.store(pixel * channels + channel, kernel.order.merge(parts))
    return line, [0]
