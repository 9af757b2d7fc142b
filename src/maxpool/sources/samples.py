"""What stored samples mean: which are missing, and their physical values."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import dtypes
from ..boxes import Box
from .source import Source, is_complex


def magnitudes(x: np.ndarray) -> np.ndarray:
    """The plain data of `x`; for complex samples, their magnitudes."""
    data = np.asarray(x)
    return np.hypot(data.real, data.imag, dtype=np.float64) if is_complex(x.dtype) else data


def missing(x: np.ndarray, nodata: Any) -> np.ndarray:
    """Which cells are masked, NaN or `nodata`."""
    data = np.asarray(x)
    absent = data != data
    if nodata is not None:
        if is_complex(x.dtype):
            marker = dtypes.scalar_of(data.real.dtype, "nodata", nodata)
            absent |= (np.abs(data) == marker) | (data == marker)
        else:
            absent |= data == dtypes.scalar_of(x.dtype, "nodata", nodata)
    return absent | np.ma.getmaskarray(x) if dtypes.is_masked(x) else absent


def has_data(x: np.ndarray, nodata: Any) -> bool:
    """Whether any cell is valid. Mostly the first row tells."""
    return not (missing(x[(0,) * (x.ndim - 1)], nodata).all() and missing(x, nodata).all())


def fill_value(dtype: np.dtype, nodata: Any, minimum: bool = False) -> Any:
    """What a cell without data holds: `nodata`, else NaN, else the integer that beats no other."""
    if nodata is not None:
        return nodata
    worst = dtypes.highest if minimum else dtypes.lowest
    return worst(dtype) if dtype.kind in "biu" else np.nan


def physical(source: Source, box: Box, x: np.ndarray) -> np.ndarray:
    """The values that the samples `x` stand for, as float64, with NaN for missing ones."""
    values = magnitudes(x).astype(np.float64)
    if source.is_scaled:
        packing = source.packing[box[-3]] if source.scales_differ else source.packing[:1]
        scales, offsets = np.transpose(packing).reshape(2, -1, *[1] * min(x.ndim - 1, 2))
        with np.errstate(invalid="ignore", over="ignore"):
            values *= scales
            values += offsets
    values[missing(x, source.nodata)] = np.nan
    return values
