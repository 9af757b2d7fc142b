"""Read a remote NetCDF-4 file by ranges with h5netcdf, which mimics the interface of netCDF4."""

from __future__ import annotations

from typing import Any

import h5netcdf.legacyapi
import h5py

from ...forking import library_call
from ...storage.files import File
from ..hdf5.chunks import COMMON_FILTERS, listed_filters, open_for_reading

# netCDF4 reads a variable with one of these dimensions as complex numbers.
_COMPLEX_DIMENSIONS = ("complex", "_pfnc_complex", "ri")


def opened(file: File) -> Any:
    return h5netcdf.legacyapi.Dataset(file.open(), "r")


def is_readable(file: File) -> bool:
    """Return True if h5netcdf reads the whole file just as netCDF4 would read a local copy."""

    def is_unusual(path: str, link: Any) -> bool | None:
        is_usual = isinstance(link, h5py.HardLink) and _is_usual(raw[path])
        return None if is_usual and path.rpartition("/")[2] not in _COMPLEX_DIMENSIONS else True

    with library_call(serial=True), open_for_reading(file) as raw:
        return not raw.visititems_links(is_unusual)


def _is_usual(item: Any) -> bool:
    """Return whether h5netcdf reads the HDF5 object `item` in the same way as netCDF4.

    It must be a group or a variable, with only one hard link. A variable must hold numbers or text,
    have named dimensions, be stored in this file, and use only common compression filters.
    """
    if h5py.h5o.get_info(item.id).rc > 1 or not isinstance(item, h5py.Dataset):
        return isinstance(item, h5py.Group) and h5py.h5o.get_info(item.id).rc == 1
    dtype, filters = item.dtype, {number for number, *_ in listed_filters(item)}
    is_number = dtype.char in "bBhHiIlLqQfd" and not h5py.check_enum_dtype(dtype)
    is_text = dtype == "S1" or (dtype.kind == "O" and h5py.check_string_dtype(dtype))
    has_dimensions = item.is_scale or all(len(axis) == 1 for axis in item.dims)
    is_here = not (item.is_virtual or item.external)
    return bool(is_number or is_text) and has_dimensions and is_here and filters <= COMMON_FILTERS
