"""Windows that are far apart or uneven: reduce each on its own to a few cells for `across`."""

from __future__ import annotations

from contextlib import nullcontext

from .. import scratch
from ..lines import Frame, Line, ScratchLine
from ..order import Best, Held
from ..vector import Number, Value, minimum
from ..windows import Tile, table_bounds

_LOADS_PER_TURN = 4


def condense(frame: Frame, tile: Tile, line: Line) -> Line:
    k, spec, columns = frame.k, frame.spec, frame.sizes.axes[-1]
    how, channels, spare = spec.condensing, spec.channels, ScratchLine(frame, scratch.SPARE)
    assert how is not None
    span: Number
    with k.loop(0, tile.pixels) as pixel:
        if how.table:
            first, last = table_bounds(columns, tile.first + pixel)
            start, span = first * channels - tile.origin, last + 1 - first
        else:
            start = pixel * (columns.stride * channels)
            span = how.span or (columns.window - 1) * columns.dilation + 1
        # Channels are in scratch lines, where a vector may run over into the next pixel.
        with k.loop(0, channels, how.lanes) if channels > how.lanes else nullcontext(0) as channel:
            best = _window(frame, line, start + channel, span)
            while channels == 1 and best.lanes > how.keep:
                half = best.lanes // 2
                halves = [best.shuffle(range(half)), best.shuffle(range(half, 2 * half))]
                best = frame.order.merge(halves)
            spare.store(pixel * (how.keep * channels) + channel, best)
    return spare


def _window(frame: Frame, line: Line, start: Value, span: Number) -> Best:
    """Merge the loads that cover a window of `span` pixels. The last steps back to fit."""
    k, order, how, channels = frame.k, frame.order, frame.spec.condensing, frame.spec.channels
    assert how is not None
    pixels = how.lanes if channels == 1 else 1  # in a load
    last = span - pixels

    def load(shift: Number) -> Best:
        at = 0 if isinstance(shift, int) and shift == 0 else minimum(shift, last)
        return line.load(start + at * channels, how.lanes)

    if how.span:
        line.prefetch(start, how.span * channels)
        shifts = range(0, how.span - pixels + how.step, how.step)
        return order.merge([load(shift) for shift in shifts])
    so_far = Held(order.nothing(how.lanes))
    with k.loop(0, last + how.step, how.step * _LOADS_PER_TURN) as shift:
        line.prefetch(start + shift * channels, how.lanes * _LOADS_PER_TURN)
        loads = [load(shift + i * how.step) for i in range(_LOADS_PER_TURN)]
        so_far.set(order.merge([*loads, so_far.get()]))
    return so_far.get()
