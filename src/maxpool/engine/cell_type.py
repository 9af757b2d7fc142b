"""`CellType`: the element type and index format that a kernel is compiled for."""

from __future__ import annotations

from typing import NamedTuple

from .. import dtypes
from .call import Call


class CellType(NamedTuple):
    """The input's element type, the values to skip, and the format of the argmax positions."""

    kind: str  # "i", "u", "f", or "bf" for bfloat16
    bits: int
    # The bit width of the argmax index that is carried with each value. It is 0 if no positions are
    # wanted, and under 32 if the index counts only within a window.
    index_bits: int
    skips: str  # which values are skipped: "" for none, "nan", or "nodata" for nodata and NaN
    minimum: bool = False
    # The bit width of the output positions if they are offsets within a window, or 0 if they are
    # int64 flat indices.
    offset_bits: int = 0
    masked: bool = False  # whether the input has a mask
    swapped: bool = False  # whether the input is in non-native byte order
    boolean: bool = False
    packed: bool = False  # whether a value and its argmax index share one 32-bit integer

    @classmethod
    def of(cls, kind: str, bits: int, positions: bool, indices: int, skips: str = "") -> CellType:
        """Describe the element type and the argmax index type for which a kernel is compiled.

        If `positions` is true, the index type is wide enough to number `indices` input cells.
        """
        cells = cls(kind, bits, max(bits, 32) if positions else 0, skips)
        return cells._replace(index_bits=64) if positions and indices >= cells.no_index else cells

    @classmethod
    def for_call(cls, call: Call, indices: int) -> CellType:
        """Describe the element type and the argmax index type of the kernel for a pooling call.

        The index type is wide enough to number `indices` input cells. If the call finds both minima
        and maxima, the result is for the maxima. Set its field `minimum` to use it for the minima.
        """
        dtype, nodata = call.result_dtype, call.nodata
        kind = "bf" if dtypes.is_bfloat16(dtype) else "u" if dtype.kind == "b" else dtype.kind
        loses = kind in "iu" and all(nodata == each.worst for each in call.each_extreme)
        needless = nodata is None or (loses and not call.positions)
        skips = "" if needless else "nan" if nodata != nodata else "nodata"
        return cls.of(kind, dtype.itemsize * 8, bool(call.positions), indices, skips)._replace(
            minimum=call.extreme == "min",
            offset_bits=call.position_dtype.itemsize * 8 if call.positions == "offsets" else 0,
            masked=bool(call.mask_strides),
            swapped=not call.dtype.isnative,
            boolean=dtype.kind == "b",
        )

    def packed_if_roomy(self, indices: int) -> CellType:
        fits = self.kind in "iu" and self.index_bits == 32 and indices << self.bits <= 1 << 31
        return self._replace(packed=fits)

    @property
    def has_gaps(self) -> bool:
        """Whether the input may have cells to skip: NaN, nodata or masked ones."""
        return bool(self.skips) or self.masked

    @property
    def no_index(self) -> int:
        """Return the sentinel index that marks padding and skipped cells.

        It exceeds every real index, and adding to it cannot overflow.
        """
        return 1 << self.index_bits - 2

    @property
    def lane_bits(self) -> int:
        """Return the bit width of one value in a SIMD vector.

        A value narrower than its argmax index is widened to the index's width, but to at most 32
        bits.
        """
        return max(self.bits, min(self.index_bits, 32))

    @property
    def scratch_bytes(self) -> int:
        return (self.lane_bits + (0 if self.packed else self.index_bits)) // 8
