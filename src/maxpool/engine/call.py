"""`Call` holds a pooling call's validated arguments, which decide its result and its kernel."""

from __future__ import annotations

import sys
from typing import Any, Literal, NamedTuple

import numpy as np

from .. import dtypes
from ..arguments import whole_number
from ..geometry import Plan

# With "minmax", the results get a leading axis of length 2: minima, then maxima.
Extreme = Literal["max", "min", "minmax"]
Positions = Literal["", "indices", "offsets"]


class Call(NamedTuple):
    plan: Plan
    dtype: np.dtype  # the dtype of the input
    # The input's strides in bytes. They are empty for a lazy input, such as a Dask array.
    strides: tuple[int, ...] = ()
    mask_strides: tuple[int, ...] = ()  # the mask's strides, or empty if there is no mask
    extreme: Extreme = "max"
    positions: Positions = ""
    # The nodata value is kept as bytes, so that in a cache key NaN equals NaN and -0.0 is not 0.0.
    nodata_bits: bytes = b""
    threads: int | None = None  # the most threads to use
    # True if no similar call will follow. A kernel is then compiled only if it saves more time in
    # this one call than compiling it takes.
    one_off: bool = False
    openmp_library: str = ""  # the path of a library whose OpenMP threads should do the work

    @classmethod
    def of(
        cls, x: Any, plan: Plan, *, nodata: Any = None, threads: int | None = None, **options: Any
    ) -> Call:
        """Validate the arguments, and build a `Call` for the NumPy or lazy array `x`.

        `options` set further fields of the `Call`.
        """
        dtype = dtypes.result_dtype(x.dtype)
        if threads is not None:
            threads = whole_number("threads", threads, 1)
        skipped = dtypes.checked_nodata(dtype, nodata)
        bits = b"" if skipped is None else skipped.tobytes()
        call = cls(plan, x.dtype, nodata_bits=bits, threads=threads, **options)
        return call.on(x, plan) if isinstance(x, np.ndarray) else call

    def on(self, x: np.ndarray, plan: Plan, mask: np.ndarray | None = None) -> Call:
        """Return a call with the same options for another array, such as a block of the input."""
        if x.shape != plan.shape:  # Kernels check no bounds, so the shape must be checked here.
            raise ValueError(f"x has shape {x.shape}, but the plan is for {plan.shape}")
        mask_strides = () if mask is None else mask.strides
        return self._replace(plan=plan, dtype=x.dtype, strides=x.strides, mask_strides=mask_strides)

    @property
    def result_dtype(self) -> np.dtype:
        return dtypes.result_dtype(self.dtype)

    @property
    def nodata(self) -> Any:
        """Return the nodata value as a scalar of the result's dtype, or None if there is none."""
        return np.frombuffer(self.nodata_bits, self.result_dtype)[0] if self.nodata_bits else None

    @property
    def nodata_integer(self) -> int:
        """The bits of nodata as a signed integer, which is how kernels take it."""
        return int.from_bytes(self.nodata_bits, sys.byteorder, signed=True)

    @property
    def each_extreme(self) -> tuple[Call, ...]:
        """Split a "minmax" call into a "min" and a "max" call. Any other call is returned alone."""
        if self.extreme != "minmax":
            return (self,)
        return self._replace(extreme="min"), self._replace(extreme="max")

    @property
    def worst(self) -> Any:
        """Return the value that never wins: the dtype's lowest, or its highest for minima."""
        return (dtypes.highest if self.extreme == "min" else dtypes.lowest)(self.result_dtype)

    @property
    def empty_value(self) -> Any:
        """Return the output value for a window whose cells are all padding or skipped."""
        return self.nodata if self.nodata_bits else self.worst

    @property
    def position_dtype(self) -> np.dtype:
        is_compact = self.positions == "offsets"
        return dtypes.offset_dtype(self.plan.taps) if is_compact else np.dtype(np.int64)

    @property
    def result_bytes(self) -> int:
        """The bytes of output for each window."""
        each = self.dtype.itemsize + bool(self.positions) * self.position_dtype.itemsize
        return each * len(self.each_extreme)
