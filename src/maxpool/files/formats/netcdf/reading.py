"""Read NetCDF files, classic and NetCDF-4, with netCDF4."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

import netCDF4
import numpy as np

from ....conventions import packing
from ....conventions.attributes import numbers
from ...boxes import Box
from ...handles import Handle, guard_forks
from ...source import Opening, Source
from ..containers.source import chosen_variable, layered_source
from ..containers.variables import Container, Variable, reading
from ..hdf5_chunks import raw_handle, with_parallel_decoding
from .classic import check_complete

guard_forks()

_CHUNK_CACHE_BYTES = 1 << 20  # no chunk is read twice, and many files may be open


def open_netcdf(opening: Opening) -> Source:
    location = opening.location
    handle = Handle(partial(_opened, location.path), serial=True)
    opening.cleanup.callback(handle.close)
    raw = raw_handle(opening, location.path)
    with reading(location.name):
        check_complete(location.path)
        with handle.use() as file:
            groups = {group.path.strip("/"): group for group in _groups(file)}
            variables = {
                f"{at}/{key}".lstrip("/"): found
                for at, group in groups.items()
                for key, found in group.variables.items()
            }
            container = Container(
                {
                    path: with_parallel_decoding(_variable(handle, path, found), raw, path)
                    for path, found in variables.items()
                },
                {at: _attributes(group) for at, group in groups.items()},
            )
    return layered_source(opening, container, chosen_variable(opening, container), north_up=True)


def default_fill(dtype: np.dtype) -> Any:
    """What a cell that was never written holds, in a variable without a `_FillValue`."""
    return netCDF4.default_fillvals.get(dtype.str[1:]) if dtype.kind in "iuf" else None


def dataset(path: str | os.PathLike[str], mode: Any = "r", **options: Any) -> Any:
    """By way of Latin-1, the library gets the name's own bytes, whatever they spell."""
    return netCDF4.Dataset(os.fsencode(path).decode("latin-1"), mode, encoding="latin-1", **options)


def _opened(path: str) -> Any:
    file = dataset(path, auto_complex=True)
    for group in _groups(file) if file.data_model.startswith("NETCDF4") else ():
        for variable in group.variables.values():
            if variable.ndim > 1 and variable.chunking() != "contiguous":
                variable.set_var_chunk_cache(_CHUNK_CACHE_BYTES)
    file.set_auto_maskandscale(False)
    file.set_auto_chartostring(False)
    return file


def _groups(group: Any) -> list[Any]:
    return [group, *(inner for child in group.groups.values() for inner in _groups(child))]


def _attributes(owner: Any) -> dict[str, Any]:
    attrs = {}
    for key in owner.ncattrs():
        try:
            attrs[key] = owner.getncattr(key)
        except (KeyError, AttributeError):
            continue  # of a type that the library does not read, so none of CF's
    return attrs


def _variable(handle: Handle, path: str, found: Any) -> Variable:
    is_ragged = isinstance(found.datatype, netCDF4.VLType)
    dtype, attrs = np.dtype(object if is_ragged else found.dtype), _attributes(found)
    is_exempt = dtype.itemsize == 1 or packing.meant_type(dtype, attrs) != dtype
    if "_FillValue" not in attrs and not is_exempt and (fill := default_fill(dtype)) is not None:
        attrs["missing_value"] = [*numbers(attrs, "missing_value"), fill]
    chunking, filters = found.chunking(), found.filters() or {}
    chunks = tuple(chunking) if isinstance(chunking, list) else None
    read = partial(_read, handle, path)
    compressed = bool(filters.get("complevel"))
    return Variable(found.shape, dtype, read, found.dimensions, attrs, chunks, compressed)


def _read(handle: Handle, path: str, box: Box) -> np.ndarray:
    with handle.use() as file:
        return file[path][box or ...]
