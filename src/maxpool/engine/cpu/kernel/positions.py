"""What a candidate's index holds on its way through a kernel.

Usually it is the final index. With 8- and 16-bit integers that would leave most of a vector
idle, so there it is a *place* as narrow as they are: where the cell is in its window, a field of
bits for each axis. Places order as indices do, and are resolved once, at the store.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...llvm.vector import Number, Type, Value
from ...order import Best
from . import Kernel


def along_row(kernel: Kernel, type: Type, start: Number, offset: Number, weight: Value) -> Value:
    """Return what each lane's column adds to its index, for the cells from `start + offset` on.

    Each pixel along the row adds `weight`.
    """
    k, spec, sizes, *_ = kernel
    channels = spec.channels
    # In this case `start` is known to be the first channel of a pixel.
    if isinstance(offset, int) and (channels == 1 or spec.stores_pixels):
        first, within = start // channels, k.constant(type, range(offset, offset + type.lanes))
    else:  # Split the scalar into pixel and channel first, to keep the vector's numbers small.
        first, rest = (start + offset) // channels, (start + offset) % channels
        within = k.constant(type, range(type.lanes)) + rest
    pixel = within // channels
    return pixel * weight + (within - pixel * channels) * sizes.channel_weight + first * weight


def moved(kernel: Kernel, best: Best, pixels: Number, each: Sequence[int] = ()) -> Best:
    """Shift the in-window positions of `best` right by `pixels`, plus `each[lane]` in each lane."""
    if not kernel.spec.places or best.index is None:
        return best
    unit = 1 << kernel.spec.places[-1].shift
    further = kernel.k.constant(best.index.type, [n * unit for n in each] or 0)
    return Best(best.value, best.index + (further + pixels * unit))


def unpacked(kernel: Kernel, places: Value, bits: int) -> Value:
    """Expand bit-packed in-window positions to indices, relative to each window's first cell."""
    places = places.view(places.type.of("u")).to(places.type.of("i", bits))
    total = kernel.k.constant(places.type, 0)
    for (shift, width), axis in zip(kernel.spec.places, kernel.sizes.axes, strict=True):
        if width:
            total += (places >> shift & (1 << width) - 1) * axis.weight
    return total
