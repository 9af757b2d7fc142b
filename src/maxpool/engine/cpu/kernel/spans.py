"""Pool wide windows by building lines in which each cell is the maximum of a run starting there."""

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

# Each pass makes the runs 4 times longer. That takes as many merges as doubling, but fewer stores
# (benchmark "peak search 1024², 31×31/1").
GROWTH = 4
# A pass costs as much as this many loads for each vector (benchmark "Long window").
_PASS_LOADS = 6


def _are_apart(spec: Spec, axis: AnyAxis) -> bool:
    """Return whether the windows are too far apart for shuffles, so each is loaded alone."""
    return axis.stride > 1 and max(axis.stride, spec.channels) > MOST_THINNED


def ending_in_spans(spec: Spec, layout: Layout, horizontal: Horizontal, shifts: int) -> Spec:
    """Return `spec` with a `horizontal` strategy that covers each window with `shifts` runs.

    That strategy must end by calling `thinned`.
    """
    axis = layout.columns.axis
    if _are_apart(spec, axis):
        return spec.ending_in(horizontal, Across(placed=True), layout)
    return spec.ending_in(horizontal, Across((0,) * shifts, axis.stride), layout)


def passes_pay(spec: Spec, axis: AnyAxis, passes: int) -> bool:
    """Return whether `passes` passes over a line cost less than loading every window's cells."""
    if axis.window <= 2 * axis.stride or axis.length <= 2:
        return False
    each_tap = min(-(-spec.channels // spec.lanes), axis.dilation * spec.channels / spec.lanes)
    vectors = axis.size * spec.channels / spec.lanes / axis.length
    return not _are_apart(spec, axis) or axis.window * each_tap > vectors * passes * _PASS_LOADS


def grow(kernel: Kernel, tile: Tile, line: Line, into: ScratchLine, limit: Number) -> Value:
    """Fill `into` with the maxima of runs of taps, and return the length of those runs.

    Each pass makes the runs four times longer. After the first, passes go on while the length stays
    below `limit`.
    """
    k, spec, dilation = kernel.k, kernel.spec, kernel.sizes.axes[-1].dilation

    def grow_once(source: Line, span: Number) -> None:
        shifts = [i * span * dilation for i in range(GROWTH)]
        reach = (GROWTH * span - 1) * dilation * spec.channels
        # This is safe in place, since each load reads cells that have not been overwritten yet.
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
    """Return the line and the shifts that `finish` should load from.

    If the windows are too far apart for shuffles, this first merges each window's runs and packs
    the results side by side.
    """
    k, spec, channels = kernel.k, kernel.spec, kernel.spec.channels
    if not spec.across.placed:
        return line, shifts
    # A vector may run into the next pixel, which is harmless.
    lanes = power_of_two(min(spec.lanes, 2 * channels - 1))
    with k.do_range(0, tile.pixels) as pixel, k.do_range(0, channels, lanes) as channel:
        first = pixel * (kernel.sizes.axes[-1].stride * channels) + channel
        parts = [moved(kernel, line.load(first + at * channels, lanes), at) for at in shifts]
        line.store(pixel * channels + channel, kernel.order.merge(parts))
    return line, [0]
