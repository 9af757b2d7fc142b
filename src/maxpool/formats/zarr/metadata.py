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
DIMENSIONS = "_ARRAY_DIMENSIONS"  # an attribute in format 2, which has no field for them


def format_option(zarr_format: int) -> dict[str, Any]:
    return {} if NEWEST_FORMAT == 2 else {"zarr_format": zarr_format}


def local_store(path: Any) -> Any:
    """Given a string, the library would take some characters of a name for those of a URL."""
    storage: Any = zarr.storage
    return storage.DirectoryStore(str(path)) if NEWEST_FORMAT == 2 else storage.LocalStore(path)


def format_of(array: Any) -> int:
    return 2 if NEWEST_FORMAT == 2 else array.metadata.zarr_format


def dimensions(array: Any) -> tuple[str, ...]:
    """The names of the array's axes, if every one has a name."""
    names = array.attrs.get(DIMENSIONS) if format_of(array) == 2 else array.metadata.dimension_names
    names = tuple(names or ())
    return names if len(names) == array.ndim and None not in names else ()


def attributes(array: Any, in_dataset: bool) -> dict[str, Any]:
    """The array's attributes, with a `_FillValue` as a number.

    Zarr's own `fill_value` is only what an unwritten chunk reads as. The exception is an xarray
    dataset in format 2, where xarray has no other place for `_FillValue`.
    """
    attrs = {key: value for key, value in array.attrs.items() if key != DIMENSIONS}
    if "_FillValue" in attrs:
        attrs["_FillValue"] = _decoded(attrs["_FillValue"])
    elif in_dataset and format_of(array) == 2 and array.fill_value is not None:
        attrs["_FillValue"] = array.fill_value
    return attrs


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
