"""The exported C function: its name, its type and its options."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .. import dtypes
from ..engine.call import Call, Positions
from ..geometry import Axis, Plan

C_TYPES = {
    "bool": "bool",
    **{f"{kind}{bits}": f"{kind}{bits}_t" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    "float16": "uint16_t",
    "bfloat16": "uint16_t",
    "float32": "float",
    "float64": "double",
}


class Function(NamedTuple):
    name: str
    type_name: str
    window: tuple[int, int]
    stride: tuple[int, int]
    channels: int = 1
    positions: Positions = ""
    minimum: bool = False
    nodata: float | None = None
    partial: bool = False

    @property
    def dtype(self) -> np.dtype:
        return dtypes.BFLOAT16_BITS if self.type_name == "bfloat16" else np.dtype(self.type_name)

    @property
    def offset_dtype(self) -> np.dtype:
        return dtypes.offset_dtype(self.window[0] * self.window[1])

    @property
    def least_frame(self) -> tuple[int, ...]:
        """Return the height and width of the smallest input that gives any output."""
        pairs = zip(self.window, self.stride, strict=True)
        return tuple(max(k - stride + 1, 1) for k, stride in pairs) if self.partial else self.window

    def call_for(self, rows: int = 1, columns: int = 1) -> Call:
        """Return the pooling request for the smallest input with a `rows` by `columns` output."""
        per_axis = zip(self.least_frame, (rows, columns), self.window, self.stride, strict=True)
        down, along = (Axis(least + (n - 1) * s, n, k, s) for least, n, k, s in per_axis)
        plan = Plan((down.size, along.size, self.channels), (0, 1), (down, along))
        return Call(
            plan, self.dtype, extreme="min" if self.minimum else "max", positions=self.positions,
            nodata_bits=self.nodata_bits,
        )  # fmt: skip

    @property
    def nodata_bits(self) -> bytes:
        """Return the nodata value as one cell's bytes, or no bytes if there is none.

        Raises ValueError if the cell type cannot hold the value.
        """
        is_bfloat16 = dtypes.is_bfloat16(self.dtype)
        skipped = dtypes.checked_nodata(np.dtype("f4") if is_bfloat16 else self.dtype, self.nodata)
        if skipped is None:
            return b""
        if is_bfloat16:  # NumPy has no bfloat16, so take a float32's upper half, rounded to even.
            bits = int(skipped.view(np.uint32))
            skipped = np.uint16((bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
        return skipped.tobytes()
