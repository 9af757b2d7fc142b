"""Find the maximum of adjacent lanes, and its position, by packing both into one sort key.

A key is an integer twice as wide as the 8- or 16-bit value. Its high half is the value, encoded so
that the best is the smallest. Its low half is the position within the window. One integer minimum
then picks the best value and breaks ties too. That takes one instruction instead of seven, and half
as many shuffles (benchmark "uint16 2048², 4×4" with offsets).
"""

from __future__ import annotations

from collections.abc import Sequence

from ...llvm.vector import Type, minimum
from ...order import Best, Order
from .shuffles import BLOCK_BITS


def halve(order: Order, parts: Sequence[Best]) -> Best:
    """Reduce each run of `len(parts)` adjacent lanes to its maximum and argmax, in one vector.

    `parts` are vectors of consecutive cells of a row. With two parts, for example, output lane 0 is
    the better of cells 0 and 1. Each cell's index must be its position within the pooling window,
    and have the same bit width as the values.
    """
    stride, type, width = len(parts), parts[0].value.type, parts[0].lanes
    narrow, wide = type.of("i"), Type("i", 2 * type.bits, width // 2)
    # XOR with `flip` maps the best value to the smallest signed integer, so that a signed minimum
    # finds it. A second XOR restores the value.
    sign = -(1 << type.bits - 1) if type.kind == "u" else 0
    flip = sign if order.cells.minimum else ~sign
    # `size` is the number of (value, position) keys in 128 bits. The shuffles below move keys only
    # within a 128-bit section of a vector, since that is cheaper than crossing sections.
    size = min(BLOCK_BITS // wide.bits, wide.lanes)
    blocks = range(0, wide.lanes, size)

    keys, windows = [], []
    for i, (value, place) in enumerate(parts):
        assert place is not None
        flipped = (value ^ flip).view(narrow)
        for side in (0, size):
            lanes = [2 * block + side + lane for block in blocks for lane in range(size)]
            keys.append(
                place.shuffle([n + at for n in lanes for at in (0, width)], flipped).view(wide)
            )
            windows.append([(i * width + n) // stride for n in lanes])

    while len(keys) > 2:
        # Each round of this loop halves the number of (value, position) keys per window. 16-bit
        # keys are shuffled two at a time, since 32-bit shuffles are cheaper. The last round must
        # separate a window's final two keys, so it shuffles them singly.
        apart = 2 if wide.bits == 16 and len(keys) > 4 and size > 1 else 1
        joined = [[b + side + n for side in (0, wide.lanes) for n in range(size)] for b in blocks]
        firsts, seconds = (
            [lane for block in joined for n, lane in enumerate(block) if n // apart % 2 == which]
            for which in (0, 1)
        )
        pairs = zip(keys[::2], keys[1::2], strict=True)
        keys = [minimum(a.shuffle(firsts, b), a.shuffle(seconds, b)) for a, b in pairs]
        both = zip(windows[::2], windows[1::2], strict=True)
        windows = [[(a + b)[lane] for lane in firsts] for a, b in both]

    low, high = (key.view(narrow) for key in keys)
    at = [2 * (windows[0] + windows[1]).index(window) for window in range(width)]
    return Best((low.shuffle([n + 1 for n in at], high) ^ flip).view(type), low.shuffle(at, high))
