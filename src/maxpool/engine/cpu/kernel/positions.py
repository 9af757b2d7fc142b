"""Emit the arithmetic that tracks where each candidate for a maximum came from.

Usually each value carries its final index, of 32 or 64 bits. Indices that wide would leave most of
a vector of 8- or 16-bit values unused. Such values instead carry their coordinates within the
window, packed as bit fields into an equally narrow integer (`Spec.places` describes the fields).
Packed coordinates sort in the same order as indices, so they break ties in the same way. They are
converted only once, when the result is stored.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...llvm.vector import Number, Type, Value
from ...order import Best
from . import Kernel


def along_row(kernel: Kernel, type: Type, start: Number, offset: Number, weight: Value) -> Value:
    """Return the term of the flat index that depends on the column and channel, for each lane.

    The lanes are consecutive elements of a row, from element `start + offset` on. The index grows
    by `weight` from one pixel to the next.
    """
    k, spec, sizes, *_ = kernel
    channels = spec.channels
    # With a constant `offset`, and either one channel or a loop over whole pixels, `start` is the
    # first channel of a pixel. Each lane's pixel and channel are then compile-time constants.
    if isinstance(offset, int) and (channels == 1 or spec.stores_pixels):
        first, within = start // channels, k.constant(type, range(offset, offset + type.lanes))
    else:
        # Split the vector's start into a pixel and a channel with scalar arithmetic, so that the
        # vector division below sees only small integers.
        first, rest = (start + offset) // channels, (start + offset) % channels
        within = k.constant(type, range(type.lanes)) + rest
    pixel = within // channels
    return pixel * weight + (within - pixel * channels) * sizes.channel_weight + first * weight


def moved(kernel: Kernel, best: Best, pixels: Number, each: Sequence[int] = ()) -> Best:
    """Shift the columns recorded in `best`, a vector of maxima and their positions, by `pixels`.

    Each lane is shifted by a further `each[lane]`. This applies only if the kernel tracks
    coordinates within the window. A flat index already includes the column, so a `best` that holds
    flat indices is returned unchanged.
    """
    if not kernel.spec.places or best.index is None:
        return best
    unit = 1 << kernel.spec.places[-1].shift
    further = kernel.k.constant(best.index.type, [n * unit for n in each] or 0)
    return Best(best.value, best.index + (further + pixels * unit))


def unpacked(kernel: Kernel, places: Value, bits: int) -> Value:
    """Convert `places`, which hold coordinates within a window as bit fields, to flat indices.

    The result is a vector of `bits`-bit integers, each counted from the first cell of its window.
    """
    places = places.view(places.type.of("u")).to(places.type.of("i", bits))
    total = kernel.k.constant(places.type, 0)
    for (shift, width), axis in zip(kernel.spec.places, kernel.sizes.axes, strict=True):
        if width:
            total += (places >> shift & (1 << width) - 1) * axis.weight
    return total
