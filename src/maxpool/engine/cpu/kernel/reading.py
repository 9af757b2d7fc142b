"""Load consecutive elements of a row into a vector, even if they are not contiguous in memory."""

from __future__ import annotations

from collections.abc import Sequence

from ...llvm.vector import Number, Type, Value
from ..spec import Strides
from .shuffles import BLOCK_BITS, joined

# A vector of non-contiguous elements is built 128 bits at a time, by loading the memory that they
# span and shuffling it. If 128 bits of the result would take more than this many loads, the
# elements are loaded one by one instead.
_MOST_PIECES = 8


def advanced(
    address: Value, cells: Number, size: int, strides: Strides | None, channels: int
) -> Value:
    """Return the address that is `cells` elements of `size` bytes further along a row.

    If the row is not contiguous (`strides` is given), `cells` must be a multiple of `channels`.
    """
    if strides is None:
        return address + cells * size
    return address + (cells if channels == 1 else cells // channels) * strides.pixel


def load(
    address: Value, offset: Number, type: Type, strides: Strides | None, channels: int
) -> Value:
    """Emit a vector load of consecutive elements of the row at `address`, from element `offset`.

    `strides` is None if the row is contiguous in memory. If it is not, and a pixel has several
    channels, `offset` must be a Python int and not an IR value.
    """
    if strides is None or channels == 1:
        address, offset = advanced(address, offset, type.bytes, strides, 1), 0
    if strides is None:
        return address.load(type)
    assert isinstance(offset, int)
    cells = range(offset, offset + type.lanes)
    at = [cell // channels * strides.pixel + cell % channels * strides.channel for cell in cells]
    return _gathered(address, at, type)


def _gathered(address: Value, at: Sequence[int], type: Type) -> Value:
    """Gather the cells at byte offsets `at` into a vector, reading nothing outside their range."""
    size, width = type.bytes, min(BLOCK_BITS // type.bits, type.lanes)
    blocks = [at[i : i + width] for i in range(0, len(at), width)]
    spans = [(max(block) - min(block)) // size + 1 for block in blocks]
    if any(byte % size for byte in at) or min(spans) < width or max(spans) > _MOST_PIECES * width:
        return joined([(address + byte).load(type.times(1)) for byte in at])
    # Each 128-bit block of the result is loaded separately, so no shuffle crosses between blocks.
    result = None
    for first in range(0, max(spans), width):
        starts = [
            min(block) + min(first, span - width) * size
            for block, span in zip(blocks, spans, strict=True)
        ]
        piece = joined([(address + start).load(type.times(width)) for start in starts])
        within = [(byte - starts[lane // width]) // size for lane, byte in enumerate(at)]
        picks = [
            type.lanes + lane - lane % width + cell if 0 <= cell < width else lane
            for lane, cell in enumerate(within)
        ]
        result = (piece if result is None else result).shuffle(picks, piece)
    assert result is not None
    return result
