"""How xarray and CF describe an array in a store's metadata, which differs between the formats."""

from __future__ import annotations

import base64
import struct
from typing import Any

import numpy as np
import zarr

from ... import dtypes

# The library's version 3 needs Python 3.11. Its version 2 knows only format 2.
NEWEST_FORMAT = 2 if zarr.__version__.startswith("2.") else 3
FORMAT_2: dict[str, Any] = {} if NEWEST_FORMAT == 2 else {"zarr_format": 2}  # for zarr.create
DIMENSIONS = "_ARRAY_DIMENSIONS"  # an attribute in format 2, which has no field for them
# Attributes that are read into something else, and written afresh from it.
STRUCTURAL = (DIMENSIONS, "_FillValue", "missing_value", "coordinates")


def format_of(array: Any) -> int:
    return 2 if NEWEST_FORMAT == 2 else array.metadata.zarr_format


def dimensions(array: Any) -> tuple[str, ...] | None:
    """The names of the array's axes, if every one has a name."""
    names = array.attrs.get(DIMENSIONS) if format_of(array) == 2 else array.metadata.dimension_names
    names = tuple(names or ())
    return names if len(names) == array.ndim and None not in names else None


def number(value: Any) -> int | float | None:
    """The one number in an attribute, or None."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    return value if isinstance(value, int | float) else None


def declared_nodata(array: Any, in_dataset: bool) -> int | float | None:
    """`_FillValue`, else `missing_value`, if the array's type can hold it.

    Zarr's own `fill_value` is only what an unwritten chunk reads as. The exception is an xarray
    dataset in format 2, where xarray has no other place for `_FillValue`.
    """
    declared = [_decoded(array.attrs.get("_FillValue")), array.attrs.get("missing_value")]
    if in_dataset and format_of(array) == 2 and array.fill_value is not None:
        declared.insert(1, np.asarray(array.fill_value).item())
    for value in map(number, declared):
        if value is not None and value == value:  # NaN is skipped in any case
            try:
                return dtypes.scalar_of(_real(array.dtype), "nodata", value).item()
            except ValueError:
                continue
    return None


def encoded_nodata(nodata: float, dtype: np.dtype, zarr_format: int) -> Any:
    """`_FillValue` as xarray spells it: in format 3, a float is the Base64 of its bytes."""
    stored = dtypes.scalar_of(_real(dtype), "nodata", nodata).item()
    if zarr_format == 2 or dtype.kind in "biu":
        return stored
    parts = [base64.standard_b64encode(struct.pack("<d", part)).decode() for part in (stored, 0)]
    return parts if dtype.kind == "c" else parts[0]


def _real(dtype: np.dtype) -> np.dtype:
    return np.empty(0, dtype).real.dtype


def _decoded(value: Any) -> Any:
    if isinstance(value, list) and value:
        value = value[0]  # a complex number's real part
    if not isinstance(value, str):
        return value
    try:
        return float(value)
    except ValueError:
        try:
            return struct.unpack("<d", base64.standard_b64decode(value))[0]
        except (ValueError, struct.error):
            return None


def data_variables(group: Any) -> list[str]:
    """The paths of the arrays in and below `group` that do not merely describe another one."""
    arrays = dict(group.arrays())
    describing = set(str(group.attrs.get("coordinates", "")).split())
    for array in arrays.values():
        describing.update(dimensions(array) or ())
        for key in ("coordinates", "bounds", "grid_mapping"):
            describing.update(str(array.attrs.get(key, "")).replace(":", " ").split())
    found = [name for name, array in arrays.items() if array.ndim and name not in describing]
    found += [f"{name}/{path}" for name, inner in group.groups() for path in data_variables(inner)]
    return sorted(found)
