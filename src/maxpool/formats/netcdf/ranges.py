"""NetCDF-4 behind a URL. netCDF4 reads only whole local files, but h5py reads by ranges.

It serves a file only if it sees all of it as netCDF4 would. Any other is left to be copied.
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

import h5py
import numpy as np

from ...boxes import Box
from ...handles import Handle
from ..containers.variables import Container, Variable
from ..hdf5 import reading as hdf5
from ..hdf5.chunks import COMMON_FILTERS, with_parallel_decoding
from ..interface import Opening

_RENAMED = "_nc4_non_coord_"  # a variable that has the name of another's dimension
_COMPLEX_DIMENSIONS = {"complex", "_pfnc_complex", "ri"}


class _UnusualError(Exception):
    """netCDF4 would see it in its own way."""


def container_of(opening: Opening) -> Container | None:
    remote = opening.location.path
    handle = Handle(partial(hdf5.opened, remote), serial=True)
    opening.cleanup.enter_context(closing(handle))
    variables, groups, sizes = {}, {}, dict[Any, int]()
    try:
        with handle.use() as file:
            items = dict(_items(file, ""))
            names = {item.id: posixpath.basename(path) for path, item in items.items()}
            for path, item in items.items():
                if isinstance(item, h5py.Group):
                    groups[path] = _attributes(item)
                elif hdf5.holds_cells(item):
                    scales = _scales(item, sizes)
                    variable = _variable(handle, path, item, tuple(names[s] for s in scales))
                    variables[path] = with_parallel_decoding(variable, handle, path, remote)
    except _UnusualError:
        return None
    return Container(variables, groups)


def _items(group: Any, path: str) -> Iterator[tuple[str, Any]]:
    yield path, group
    for name in group:
        if not isinstance(group.get(name, getlink=True), h5py.HardLink):
            raise _UnusualError
        item, inner = group[name], posixpath.join(path, name)
        if h5py.h5o.get_info(item.id).rc > 1 or name.startswith(_RENAMED):
            raise _UnusualError
        yield from _items(item, inner) if isinstance(item, h5py.Group) else [(inner, item)]


def _scales(dataset: Any, sizes: dict[Any, int]) -> list[Any]:
    """Its dimensions. netCDF4 makes up any that are missing, and pads along an unlimited one."""
    scales = [dataset.id] if dataset.is_scale else [a[0].id for a in dataset.dims if len(a) == 1]
    if len(scales) != dataset.ndim:
        raise _UnusualError
    if any(sizes.setdefault(s, n) != n for s, n in zip(scales, dataset.shape, strict=True)):
        raise _UnusualError
    return scales


def _variable(handle: Handle, path: str, dataset: Any, dims: tuple[str, ...]) -> Variable:
    dtype, options = dataset.dtype, dataset.id.get_create_plist()
    filters = {options.get_filter(at)[0] for at in range(options.get_nfilters())}
    is_text = dtype == "S1" or (dtype.kind == "O" and h5py.check_string_dtype(dtype))
    is_plain = (is_text or _is_number(dtype)) and filters <= COMMON_FILTERS
    if not is_plain or dataset.is_virtual or dataset.external or _COMPLEX_DIMENSIONS & {*dims[-1:]}:
        raise _UnusualError
    read, compressed = partial(_read, handle, path), bool(dataset.compression_opts)
    attrs, dtype = _attributes(dataset), np.dtype(dtype.str)
    return Variable(dataset.shape, dtype, read, dims, attrs, dataset.chunks, compressed)


def _is_number(dtype: np.dtype) -> bool:
    return dtype.char in "bBhHiIlLqQfd" and not h5py.check_enum_dtype(dtype)


def _attributes(owner: Any) -> dict[str, Any]:
    return {key: _value(owner.attrs, key) for key in owner.attrs if key not in hdf5.BOOKKEEPING}


def _value(attrs: Any, key: str) -> Any:
    stored = attrs.get_id(key)
    is_text = h5py.check_string_dtype(stored.dtype)
    if not (is_text or _is_number(stored.dtype)) or len(stored.shape or ()) > 1:
        raise _UnusualError
    if stored.shape is None:
        return "" if is_text else np.empty(0, stored.dtype)
    cells = np.ravel(attrs[key])
    found = list(map(_text, cells)) if is_text else cells.astype(cells.dtype.newbyteorder("="))
    return found[0] if len(found) == 1 else found


def _text(stored: str | bytes) -> str:
    raw = stored.encode(errors="surrogateescape") if isinstance(stored, str) else stored
    return raw.decode(errors="replace").replace("\0", "")


def _read(handle: Handle, path: str, box: Box) -> np.ndarray:
    with handle.use() as file:
        dataset = file[path]
        return (dataset.asstr() if dataset.dtype.kind == "O" else dataset)[box]
