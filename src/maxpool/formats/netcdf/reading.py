"""Read NetCDF files, classic and NetCDF-4, with netCDF4."""

from __future__ import annotations

import ctypes
import os
import posixpath
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from ... import extras
from ...boxes import Box
from ...forking import guard_forks, library_call
from ...handles import Handle
from ...labels import packing
from ...labels.attributes import numbers
from ...sources.source import Source
from .. import signatures
from ..containers.source import chosen_variable, variable_source
from ..containers.variables import Container, Variable, reading
from ..hdf5.chunks import open_for_reading, with_parallel_decoding
from ..interface import Opening
from .classic import check_complete

guard_forks()

# A remote file of up to this size is downloaded whole, which is faster than reading parts of it
# with HTTP range requests.
_LARGEST_COPY_BYTES = 4 << 20
_LONGEST_WINDOWS_PATH = 32_768
# Keep the cache small: no chunk is read twice, and many files may be open.
_CHUNK_CACHE_BYTES = 1 << 20


def open_netcdf(opening: Opening) -> Source:
    with reading(opening.location.name):
        container = _container(*_with_library(opening))
    variables = {path: _with_default_fill(found) for path, found in container.variables.items()}
    container = container._replace(variables=variables)
    return variable_source(opening, container, chosen_variable(opening, container))


def _with_library(opening: Opening) -> tuple[Opening, Callable[[], Any]]:
    """Choose the library that reads a NetCDF file, and return `opening` and a function to open it.

    A large remote file is read with h5netcdf, by HTTP range requests. Any other file is read with
    netCDF4. If it is remote, it is downloaded first, and the returned `opening` names the copy.
    """
    location = opening.location
    is_large = location.file.has_latency and location.file.size() > _LARGEST_COPY_BYTES
    if is_large and signatures.is_hdf5(location):
        extras.require("h5netcdf", f"reading {location.name} by ranges")
        with library_call():
            from . import ranges
        if ranges.is_readable(location.file):
            return opening, partial(ranges.opened, location.file)
    opening = opening._replace(location=location.local_copy(opening.cleanup, opening.note))
    if signatures.is_classic_netcdf(location):
        check_complete(opening.location.path)
    else:
        with library_call():
            from ..hdf5.links import with_linked_files
        opening = with_linked_files(opening)
    return opening, partial(_opened, opening.location.path)


def _container(opening: Opening, opener: Callable[[], Any]) -> Container:
    handle = opening.cleanup.enter_context(closing(Handle(opener, serial=True)))
    # Decompressing chunks in parallel needs their compressed bytes, which netCDF4 cannot return. So
    # the file is opened a second time, with h5py, when those bytes are first needed.
    raw = Handle(partial(open_for_reading, opening.location.file, 0), serial=True)
    opening.cleanup.callback(raw.close)
    variables, attributes = {}, {}
    with handle.use() as file:
        for at, group in _groups(file):
            attributes[at] = _attributes(group)
            for key, stored in group.variables.items():
                # Only chunks can be compressed. Asking for the filters of other variables would
                # waste time, since netCDF4 searches its plug-ins for every answer.
                filters = (_chunks(stored) and stored.filters()) or {}
                variable = _variable(handle, path := posixpath.join(at, key), stored)
                variable = variable._replace(compressed=bool(filters.get("complevel")))
                if any(filters.values()):
                    variable = with_parallel_decoding(variable, raw, path, opening.location.file)
                variables[path] = variable
    return Container(variables, attributes)


def _with_default_fill(variable: Variable) -> Variable:
    """Declare the default fill value as missing, since the unwritten cells hold it."""
    dtype, attrs = variable.dtype, variable.attrs
    has_other_sign = packing.meant_type(dtype, attrs) != dtype
    if "_FillValue" in attrs or has_other_sign or (fill := default_fill(dtype)) is None:
        return variable
    flags = [*numbers(attrs, "missing_value"), fill]
    return variable._replace(attrs={**attrs, "missing_value": flags})


def default_fill(dtype: np.dtype) -> Any:
    """Return the value that readers mask in a variable without a `_FillValue`. Bytes have none."""
    is_masked = dtype.kind in "iuf" and dtype.itemsize > 1
    return netCDF4.default_fillvals.get(dtype.str[1:]) if is_masked else None


def dataset(path: str | os.PathLike[str], mode: Any = "r", **options: Any) -> Any:
    """Open a file as a `netCDF4.Dataset`, even if its path is not ASCII.

    netCDF4 takes the path as text and encodes it itself. Latin-1 maps each byte to one character
    and back, so using it on both sides hands the C library exactly the bytes chosen here.
    """
    name = _name_for_library(os.fspath(path), creates=mode == "w")
    return netCDF4.Dataset(name.decode("latin-1"), mode, encoding="latin-1", **options)


def _name_for_library(path: str, creates: bool) -> bytes:
    """Encode a path. On Windows, the NetCDF library expects the system's code page, not UTF-8."""
    if sys.platform == "win32":
        with suppress(UnicodeEncodeError):
            return path.encode("mbcs")
        # The path has characters that the Windows code page lacks. Try its DOS-style (8.3) short
        # name instead. Only an existing file has one, so a new output is created empty first.
        if creates:
            Path(path).touch()
        short = ctypes.create_unicode_buffer(_LONGEST_WINDOWS_PATH)
        if ctypes.windll.kernel32.GetShortPathNameW(path, short, len(short)):
            with suppress(UnicodeEncodeError):
                return short.value.encode("mbcs")
        raise ValueError(
            f"the NetCDF library cannot open {path}, because the system's code page lacks some of "
            "its letters; rename it, or turn on UTF-8 in Windows's regional settings"
        )
    return os.fsencode(path)


def _opened(path: str) -> Any:
    file = dataset(path, auto_complex=True)
    for _, group in _groups(file) if file.data_model.startswith("NETCDF4") else ():
        for variable in group.variables.values():
            # Setting the chunk cache makes the NetCDF library reopen the variable. If a dimension
            # has the same name, the library would open that by mistake, so skip such variables.
            is_plain = variable.ndim > 1 and variable.name not in group.dimensions
            if is_plain and variable.chunking() != "contiguous":
                variable.set_var_chunk_cache(_CHUNK_CACHE_BYTES)
    file.set_auto_maskandscale(False)
    file.set_auto_chartostring(False)
    return file


def _groups(group: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    yield path, group
    for name, inner in group.groups.items():
        yield from _groups(inner, posixpath.join(path, name))


def _attributes(owner: Any) -> dict[str, Any]:
    attrs = {}
    for key in owner.ncattrs():
        try:
            attrs[key] = owner.getncattr(key)
        except (KeyError, AttributeError):
            continue  # The library cannot read this attribute's type, so it is not one of CF's.
    return attrs


def _variable(handle: Handle, path: str, found: Any) -> Variable:
    is_ragged = found.dtype is str or isinstance(found.datatype, netCDF4.VLType)
    dtype, attrs = np.dtype(object if is_ragged else found.dtype), _attributes(found)
    read = partial(_read, handle, path)
    return Variable(found.shape, dtype, read, found.dimensions, attrs, _chunks(found))


def _chunks(stored: Any) -> tuple[int, ...] | None:
    chunking = stored.chunking()
    return tuple(chunking) if isinstance(chunking, list | tuple) else None


def _read(handle: Handle, path: str, box: Box) -> np.ndarray:
    with handle.use() as file:
        return file[path][box or ...]
