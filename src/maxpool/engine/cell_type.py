"""The part of a kernel's key that describes its cells and positions."""

from __future__ import annotations

from typing import NamedTuple

from .. import dtypes
from .call import Call


class CellType(NamedTuple):
    """The type of the cells, and what is kept of each winner."""

    kind: str  # "i", "u", "f", or "bf" for bfloat16
    bits: int
    index_bits: int  # 0 without positions; below 32 for places within a window
    skips: str  # "" for nothing, "nan", or "nodata" for that value and NaN
    minimum: bool = False
    offset_bits: int = 0  # of the offsets that are stored; 0 for int64 indices
    masked: bool = False  # the input has a mask
    swapped: bool = False  # the input has the other byte order
    boolean: bool = False
    packed: bool = False  # each value shares one lane with its index

    @classmethod
    def of(cls, kind: str, bits: int, positions: bool, indices: int, skips: str = "") -> CellType:
        """`indices` is the number of distinct indices, which sets their width."""
        cells = cls(kind, bits, max(bits, 32) if positions else 0, skips)
        return cells._replace(index_bits=64) if positions and indices >= cells.no_index else cells

    @classmethod
    def for_call(cls, call: Call, indices: int) -> CellType:
        """For a "minmax" call this describes the maxima; set `minimum` for the minima."""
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
        """Whether any cell may be skipped."""
        return bool(self.skips) or self.masked

    @property
    def no_index(self) -> int:
        """The index of padding and skipped cells: above all real ones, and safe to add to."""
        return 1 << self.index_bits - 2

    @property
    def lane_bits(self) -> int:
        """With positions, narrow values are widened to the lanes of their indices."""
        return max(self.bits, min(self.index_bits, 32))

    @property
    def scratch_bytes(self) -> int:
        return (self.lane_bits + (0 if self.packed else self.index_bits)) // 8
