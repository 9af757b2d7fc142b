"""Read NetCDF files, classic and NetCDF-4, with netCDF4."""

from __future__ import annotations

import os
from functools import partial
from importlib.util import find_spec
from typing import Any

import netCDF4
import numpy as np

from ...boxes import Box
from ...forking import guard_forks, library_call
from ...handles import Handle
from ...labels import packing
from ...labels.attributes import numbers
from ...sources.source import Source
from .. import signatures
from ..containers.source import chosen_variable, variable_source
from ..containers.variables import Container, Variable, reading
from ..hdf5.chunks import raw_handle, with_parallel_decoding
from ..interface import Opening
from .classic import check_complete

guard_forks()

_CHUNK_CACHE_BYTES = 1 << 20  # no chunk is read twice, and many files may be open


def open_netcdf(opening: Opening) -> Source:
    read = _remote_container if opening.location.kind == "object" else _container
    with reading(opening.location.name):
        container = read(opening)
    variables = {path: _with_default_fill(found) for path, found in container.variables.items()}
    container = container._replace(variables=variables)
    return variable_source(opening, container, chosen_variable(opening, container))


def _remote_container(opening: Opening) -> Container:
    from ...storage.remote import inputs

    location = opening.location
    if signatures.is_hdf5(location) and inputs.takes_many_requests(location) and find_spec("h5py"):
        with library_call():
            from . import ranges
        if container := ranges.container_of(opening):
            return container
    copy = inputs.copied(location, opening.cleanup, opening.note)
    return _container(opening._replace(location=copy))


def _container(opening: Opening) -> Container:
    location = opening.location
    handle = Handle(partial(_opened, location.path), serial=True)
    opening.cleanup.callback(handle.close)
    raw = raw_handle(opening, location.path)
    check_complete(location.path)
    with handle.use() as file:
        groups = {group.path.strip("/"): group for group in _groups(file)}
        variables = {
            f"{at}/{key}".lstrip("/"): found
            for at, group in groups.items()
            for key, found in group.variables.items()
        }
        return Container(
            {
                path: with_parallel_decoding(_variable(handle, path, found), raw, path)
                for path, found in variables.items()
            },
            {at: _attributes(group) for at, group in groups.items()},
        )


def _with_default_fill(variable: Variable) -> Variable:
    dtype, attrs = variable.dtype, variable.attrs
    is_exempt = dtype.itemsize == 1 or packing.meant_type(dtype, attrs) != dtype
    if "_FillValue" in attrs or is_exempt or (fill := default_fill(dtype)) is None:
        return variable
    flags = [*numbers(attrs, "missing_value"), fill]
    return variable._replace(attrs={**attrs, "missing_value": flags})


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
    chunking, filters = found.chunking(), found.filters() or {}
    chunks = tuple(chunking) if isinstance(chunking, list) else None
    read = partial(_read, handle, path)
    compressed = bool(filters.get("complevel"))
    return Variable(found.shape, dtype, read, found.dimensions, attrs, chunks, compressed)


def _read(handle: Handle, path: str, box: Box) -> np.ndarray:
    with handle.use() as file:
        return file[path][box or ...]
