"""Read and write dimension names and `_FillValue` as xarray stores them in Zarr 2 and 3."""

from __future__ import annotations

import base64
import struct
from typing import Any

import numpy as np

from ... import dtypes
from ...labels.attributes import without
from ...labels.missing import with_storage_fill

# Format 2 has no field for dimension names, so xarray uses this attribute.
DIMENSIONS = "_ARRAY_DIMENSIONS"


def dimensions(array: Any) -> tuple[str, ...]:
    """Return the names of the array's axes, or none unless every axis has one."""
    is_format_2 = array.metadata.zarr_format == 2
    names = array.attrs.get(DIMENSIONS) if is_format_2 else array.metadata.dimension_names
    names = tuple(names or ())
    return names if len(names) == array.ndim and None not in names else ()


def attributes(array: Any, in_dataset: bool) -> dict[str, Any]:
    """Return the Zarr array's attributes, with `_FillValue` decoded to a number.

    In Zarr format 2, xarray stores `_FillValue` as the array's `fill_value`. So if the array is
    part of an xarray dataset (`in_dataset`), cells equal to `fill_value` are missing, even if it is
    0.
    """
    attrs = without(array.attrs, [DIMENSIONS])
    if "_FillValue" in attrs:
        attrs["_FillValue"] = _decoded(attrs["_FillValue"])
    elif in_dataset and array.metadata.zarr_format == 2 and array.fill_value is not None:
        attrs["_FillValue"] = array.fill_value
    return with_storage_fill(attrs, array.fill_value, np.dtype(array.dtype))


def encoded_nodata(nodata: float, dtype: np.dtype, zarr_format: int) -> Any:
    """Spell `_FillValue` as xarray does. In format 3, a float is the Base64 of its bytes."""
    stored = dtypes.scalar_of(np.empty(0, dtype).real.dtype, "nodata", nodata).item()
    if zarr_format == 2 or dtype.kind in "biu":
        return stored
    parts = [base64.standard_b64encode(struct.pack("<d", part)).decode() for part in (stored, 0)]
    return parts if dtype.kind == "c" else parts[0]


def _decoded(value: Any) -> Any:
    if isinstance(value, list) and value:
        value = value[0]  # A complex fill value is a pair; take its real part.
    if not isinstance(value, str):
        return value
    try:
        return float(value)
    except ValueError:
        try:
            return struct.unpack("<d", base64.standard_b64decode(value))[0]
        except (ValueError, struct.error):
            return None
