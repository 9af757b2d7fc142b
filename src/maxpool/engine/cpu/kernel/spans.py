"""Helpers for pooling wide windows along a row.

They fill a row buffer in which element `i` is the maximum of `row[i : i + n]`, a run of length `n`.
A few such runs, which may overlap, then cover a whole window.
"""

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

# Each pass over a row buffer takes the maximum of this many shifted copies, so each element then
# covers 4 times as many cells. That needs fewer stores than two doubling passes, for about the same
# number of comparisons (benchmark "peak search 1024², 31×31/1").
GROWTH = 4
# One pass over a row buffer costs, for each vector, about as much as this many loads (benchmark
# "Long window").
_PASS_LOADS = 6


def _are_apart(spec: Spec, axis: AnyAxis) -> bool:
    """Return whether the windows are too far apart for vector shuffles to collect their results.

    The kernel then has to handle one window at a time.
    """
    return axis.stride > 1 and max(axis.stride, spec.channels) > MOST_THINNED


def ending_in_spans(spec: Spec, layout: Layout, horizontal: Horizontal, shifts: int) -> Spec:
    """Return `spec` set up to compute each window's maximum from `shifts` partial maxima.

    A partial maximum covers a stretch of the window's columns, and the strategy `horizontal`
    computes it. That strategy's `prepare` method must end by calling `thinned`.
    """
    axis = layout.columns.axis
    if _are_apart(spec, axis):
        return spec.ending_in(horizontal, Across(placed=True), layout)
    return spec.ending_in(horizontal, Across((0,) * shifts, axis.stride), layout)


def passes_pay(spec: Spec, axis: AnyAxis, passes: int) -> bool:
    """Return whether it pays to compute partial maxima that overlapping windows can share.

    Computing them takes `passes` passes over a buffered row. The alternative is to read every cell
    of every window.
    """
    if axis.window <= 2 * axis.stride or axis.length <= 2:
        return False
    each_tap = min(-(-spec.channels // spec.lanes), axis.dilation * spec.channels / spec.lanes)
    vectors = axis.size * spec.channels / spec.lanes / axis.length
    return not _are_apart(spec, axis) or axis.window * each_tap > vectors * passes * _PASS_LOADS


def grow(kernel: Kernel, tile: Tile, line: Line, into: ScratchLine, limit: Number) -> Value:
    """Fill the buffer `into` with sliding maxima of the row `line`, and return their window size.

    The first pass gives maxima of 4 cells, and each further pass multiplies that size by 4. Further
    passes run as long as the size stays below `limit`.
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
    """Return the row buffer and the shifts from which `across.finish` computes the output.

    Usually these are `line` and `shifts` unchanged. If the windows are too far apart for vector
    shuffles, this first emits a loop that completes each window's maximum and moves the results to
    the start of the buffer. The only shift is then 0.
    """
    k, spec, channels = kernel.k, kernel.spec, kernel.spec.channels
    if not spec.across.placed:
        return line, shifts
    # A vector may extend past the last channel into the next pixel, which does no harm.
    lanes = power_of_two(min(spec.lanes, 2 * channels - 1))
    with k.do_range(0, tile.pixels) as pixel, k.do_range(0, channels, lanes) as channel:
        first = pixel * (kernel.sizes.axes[-1].stride * channels) + channel
        parts = [moved(kernel, line.load(first + at * channels, lanes), at) for at in shifts]
        line.store(pixel * channels + channel, kernel.order.merge(parts))
    return line, [0]
