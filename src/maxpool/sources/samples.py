"""Find out which stored samples are missing, and what their physical values are."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import dtypes
from ..boxes import Box
from ..labels.description import OFFSET, SCALE, Description
from .source import is_complex


def magnitudes(x: np.ndarray) -> np.ndarray:
    """Return the plain data of `x`, or for complex samples their magnitudes."""
    data = np.asarray(x)
    return np.hypot(data.real, data.imag, dtype=np.float64) if is_complex(x.dtype) else data


def missing(x: np.ndarray, nodata: Any) -> np.ndarray:
    """Return True for each cell that is masked, NaN or `nodata`."""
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
    """Return True if any cell is valid. The first row is usually enough to tell."""
    return not (missing(x[(0,) * (x.ndim - 1)], nodata).all() and missing(x, nodata).all())


def fill_value(dtype: np.dtype, nodata: Any, minimum: bool = False) -> Any:
    """Return the value to store in a missing cell: `nodata` if it is given, or NaN for floats.

    For integers without `nodata`, return the lowest value of `dtype`, which cannot exceed any real
    value. If `minimum` is set, minima are sought, so return the highest value instead.
    """
    if nodata is None and dtype.kind in "biu":
        return (dtypes.highest if minimum else dtypes.lowest)(dtype)
    with np.errstate(over="ignore"):
        return np.array(np.nan if nodata is None else nodata).astype(dtype)[()]


def all_missing(shape: tuple[int, ...], array: Description, minimum: bool = False) -> np.ndarray:
    """Return an array of `shape` in which every cell is missing, with the dtype of `array`.

    The cells hold the nodata value of `array`, or NaN. Integers without a nodata value are returned
    as a fully masked array.
    """
    cells = np.full(shape, fill_value(array.dtype, array.nodata, minimum), array.dtype)
    needs_mask = array.nodata is None and array.dtype.kind in "biu"
    return np.ma.MaskedArray(cells, np.ones(shape, bool)) if needs_mask else cells


def physical(array: Description, box: Box, x: np.ndarray) -> np.ndarray:
    """Return the values that the samples of a box stand for, as float64 with NaN for missing."""
    values = magnitudes(x).astype(np.float64)
    with np.errstate(invalid="ignore", over="ignore"):
        for name, apply in ((SCALE, np.multiply), (OFFSET, np.add)):
            if name in array.coords:
                apply(values, array.coords[name].broadcast(array.sizes).read(box), out=values)
    values[missing(x, array.nodata)] = np.nan
    return values
