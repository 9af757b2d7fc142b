"""Emit the last step of pooling along a row, and store the output row.

The step loads the row at several shifts, takes the elementwise maximum of the loads, and keeps
every `stride`-th pixel.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...llvm.vector import Number, Value
from ...order import Best, Order
from . import Kernel, keys
from .lines import Line
from .output import OutputRow
from .positions import moved
from .shuffles import BLOCK_BITS, picked
from .windows import Tile

# A window up to this wide is pooled with one shifted load for each of its cells. For wider ones,
# several passes over a row buffer are cheaper (benchmark "YOLO SPPF").
MOST_SHIFTS = 8
# Vector shuffles pick out every `stride`-th pixel faster than a loop does, as long as neither the
# stride nor the channel count exceeds this (benchmark "4K RGB frame").
MOST_THINNED = 4
# The maximum of each `stride` adjacent lanes can be found by merging vectors in pairs. Up to this
# many vectors fit in registers while that is done (benchmark "radar 4096², 8×8").
MOST_HALVED = 8


def finish(kernel: Kernel, tile: Tile, line: Line, row: Value) -> None:
    """Emit code that pools `line` horizontally and stores the result in output row `row`.

    `line` is the elementwise maximum of the input rows that this output row's windows cover.
    """
    spec, lanes = kernel.spec, kernel.spec.across.lanes
    line, shifts = spec.horizontal.prepare(kernel, tile, line)
    stride, output = spec.across.stride, OutputRow(kernel, tile, row)
    group = spec.channels if spec.stores_pixels else 1
    with kernel.k.cover(tile.pixels * (spec.channels // group), lanes) as offset:
        cell = offset * group
        line.prefetch(cell * stride, lanes * group * stride)
        for i, best in enumerate(_reduce(kernel, line.beyond(cell * stride), shifts)):
            output.store(best, cell, i * lanes)


def _reduce(kernel: Kernel, line: Line, shifts: Sequence[Number]) -> list[Best]:
    """Emit code that pools one vector's worth of windows at the start of the row `line`.

    This is the body of the loop along an output row, and returns the output vectors. `shifts` are
    the distances in pixels at which the row is loaded; the maximum is taken across those loads.
    """
    spec, order, channels = kernel.spec, kernel.order, kernel.spec.channels
    _, stride, halving, lanes, in_order, placed = spec.across

    def merged(at: int, width: int = lanes) -> Best:
        loads = [moved(kernel, line.load(at + shift * channels, width), shift) for shift in shifts]
        return order.merge(loads, in_order)

    if not spec.stores_pixels:
        return [merged(0)]
    if halving:
        width = min(spec.lanes, lanes * stride)
        parts = [merged(at, width) for at in range(0, lanes * stride, width)]
        if not placed:
            parts = [moved(kernel, part, 0, [i % stride for i in range(width)]) for part in parts]
        if spec.places and len(parts) == stride:
            return [keys.halve(order, parts)]
        interleaved = len(shifts) > 1 and shifts[-1] > 1
        return [_halve(order, parts, stride, in_order and not interleaved)]
    colours = range(channels)[:: -1 if spec.reversed_by else 1]
    wanted = [p * stride * channels + c for p in range(lanes) for c in colours]
    offsets = [min(at, max(wanted) + 1 - lanes) for at in range(0, max(wanted) + 1, lanes)]
    parts = [merged(at) for at in offsets]
    picks = [(cell // lanes, cell - offsets[cell // lanes]) for cell in wanted]
    return [picked(parts, picks[at : at + lanes]) for at in range(0, len(picks), lanes)]


def _halve(order: Order, parts: list[Best], stride: int, in_order: bool) -> Best:
    """Reduce each run of `stride` adjacent lanes in the vectors `parts` to its maximum.

    Return all the maxima in one vector. Each round merges two vectors into one, so that no lane is
    wasted.
    """
    width = parts[0].lanes
    block = BLOCK_BITS // parts[0].value.type.bits
    owners = [[(i * width + lane) // stride for lane in range(width)] for i in range(len(parts))]
    for _ in range(stride.bit_length() - 1):
        width, paired = parts[0].lanes, min(len(parts), 2)
        if owners[0][0] == owners[0][1]:
            # Lanes 0 and 1 belong to the same window, so compare even lanes with odd lanes.
            size, distance = min(block, width), 1
            starts = [b + side * width for b in range(0, width, size) for side in range(paired)]
            evens = [start + lane for start in starts for lane in range(0, size, 2)]
        else:
            distance = owners[0].index(owners[0][0], 1)
            evens = [lane for lane in range(paired * width) if lane // distance % 2 == 0]
        odds = [lane + distance for lane in evens]
        seconds = parts[1::2] if paired == 2 else [None]
        parts = [
            order.merge([a.shuffle(evens, b), a.shuffle(odds, b)], in_order)
            for a, b in zip(parts[::2], seconds, strict=True)
        ]
        joined = [[o for own in owners[i : i + 2] for o in own] for i in range(0, len(owners), 2)]
        owners = [[own[lane] for lane in evens] for own in joined]
    return parts[0].shuffle([owners[0].index(pixel) for pixel in range(parts[0].lanes)])
