"""Finish an output row: merge shifted loads of a line, thin them out by the stride, and store."""

from __future__ import annotations

from collections.abc import Sequence

from ..lines import Frame, Line
from ..order import Best, Order
from ..vector import INT, Number, Value
from ..windows import Tile

_BLOCK_BITS = 128  # x86 shuffles are cheapest within blocks of this size


def write(
    frame: Frame, tile: Tile, line: Line, shifts: Sequence[Number], values: Value, indices: Value
) -> None:
    """`values` and `indices` are the addresses of the tile's first output cell."""
    k, spec, sizes, order, _ = frame
    _, stride, halving, lanes = spec.across
    channels = spec.channels

    def merged(offset: Value, width: int = lanes) -> Best:
        return order.merge([line.load(offset + shift * channels, width) for shift in shifts])

    def store(cell: Value, best: Best) -> None:
        drift = None
        if spec.drifts and best.index is not None:
            lane = k.constant(best.index.type, range(lanes))
            drift = lane * sizes.drift + (tile.first + cell) * sizes.drift
        value, index = order.result(best, drift)
        (values + cell * value.type.bytes).store(value)
        if index is not None:
            (indices + cell * INT.bytes).store(index)

    if stride == 1:
        with k.cover(tile.count * channels, lanes) as cell:
            store(cell, merged(cell))
        return
    with k.cover(tile.count, lanes) as pixel:
        start = pixel * (stride * channels)
        if halving:
            width = min(spec.lanes, lanes * stride)
            parts = [merged(start + at, width) for at in range(0, lanes * stride, width)]
            store(pixel, _halve(order, parts, stride))
            return
        wanted = [p * stride * channels + c for p in range(lanes) for c in range(channels)]
        offsets = [min(at, wanted[-1] + 1 - lanes) for at in range(0, wanted[-1] + 1, lanes)]
        parts = [merged(start + at) for at in offsets]
        places = [(cell // lanes, cell - offsets[cell // lanes]) for cell in wanted]
        for at in range(0, len(places), lanes):
            store(pixel * channels + at, _gather(parts, places[at : at + lanes]))


def _halve(order: Order, parts: list[Best], stride: int) -> Best:
    """Merge each run of `stride` cells, two vectors at a time, so that no lane is ever idle."""
    width = parts[0].lanes
    block = _BLOCK_BITS // parts[0].value.type.bits
    owners = [[(i * width + lane) // stride for lane in range(width)] for i in range(len(parts))]
    for _ in range(stride.bit_length() - 1):
        width, paired = parts[0].lanes, min(len(parts), 2)
        if owners[0][0] == owners[0][1]:  # a window's cells are still neighbours
            size, distance = min(block, width), 1
            starts = [b + side * width for b in range(0, width, size) for side in range(paired)]
            evens = [start + lane for start in starts for lane in range(0, size, 2)]
        else:
            distance = owners[0].index(owners[0][0], 1)
            evens = [lane for lane in range(paired * width) if lane // distance % 2 == 0]
        odds = [lane + distance for lane in evens]
        seconds = parts[1::2] if paired == 2 else [None]
        parts = [
            order.merge([a.shuffle(evens, b), a.shuffle(odds, b)])
            for a, b in zip(parts[::2], seconds, strict=True)
        ]
        joined = [[o for own in owners[i : i + 2] for o in own] for i in range(0, len(owners), 2)]
        owners = [[own[lane] for lane in evens] for own in joined]
    return parts[0].shuffle([owners[0].index(pixel) for pixel in range(parts[0].lanes)])


def _gather(parts: Sequence[Best], places: Sequence[tuple[int, int]]) -> Best:
    """One vector from (part, lane) places."""
    width = parts[0].lanes
    used = sorted({part for part, _ in places})
    # Where no lane is wanted twice, cheap blends and a single permutation do it.
    blends = len({lane for _, lane in places}) == len(places)
    slots = [lane for _, lane in places] if blends else range(len(places))
    picks: list[int | None] = [None] * width
    result = parts[used[0]]
    for part in used:
        for slot, (source, lane) in zip(slots, places, strict=True):
            if source == part:
                picks[slot] = width + lane
        result = result.shuffle(picks, parts[part])
        picks = [None if pick is None else slot for slot, pick in enumerate(picks)]
    return result.shuffle(slots)
