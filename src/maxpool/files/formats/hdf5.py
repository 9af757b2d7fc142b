"""Read HDF5 files with h5py. Dimension scales are coordinates."""

from __future__ import annotations

import posixpath
from contextlib import suppress
from functools import partial
from typing import Any

import h5py
import numpy as np

from ...conventions.attributes import text
from ...conventions.axes import geographic_direction
from ..boxes import Box
from ..handles import Handle, guard_forks, library_call
from ..location import Location
from ..source import Opening, Source
from .containers.source import open_layered
from .containers.variables import Container, Variable, reading
from .hdf5_chunks import with_parallel_decoding

guard_forks()

_SUFFIXES = (".h5", ".hdf5", ".he5", ".hdf")
_BOOKKEEPING = ("CLASS", "NAME", "DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST", "_N")
_BARE_DIMENSION = b"This is a netCDF dimension but not a netCDF variable"
# HDF-EOS, bathymetry, KEA, S-100 and COSMO-SkyMed have their own ways to place a grid.
_PRODUCT_MARKS = ("HDFEOS INFORMATION", "BAG_root", "BAND1", "productSpecification", "Mission ID")


def dialect(location: Location) -> str | None:
    """Which reader the file is for: "netcdf", "hdf5", or None for GDAL."""
    with reading(location.name), library_call(serial=True), h5py.File(location.path) as file:
        is_product = any(mark in file or mark in file.attrs for mark in _PRODUCT_MARKS)
        if is_product or text(_attributes(file), "Conventions").startswith("ODIM"):
            return None
        is_netcdf = "_NCProperties" in file.attrs and location.suffix not in _SUFFIXES
        return "netcdf" if is_netcdf else "hdf5"


def open_hdf5(opening: Opening) -> Source:
    handle = Handle(partial(h5py.File, opening.location.path, rdcc_nbytes=1 << 20), serial=True)
    opening.cleanup.callback(handle.close)
    with reading(opening.location.name), handle.use() as file:
        variables, groups = {}, {"": _attributes(file)}

        def visit(path: str, item: Any) -> None:
            if isinstance(item, h5py.Group):
                groups[path] = _attributes(item)
            elif isinstance(item, h5py.Dataset) and _holds_cells(item):
                variables[path] = with_parallel_decoding(
                    _variable(handle, path, item), handle, path
                )

        file.visititems(visit)
    variables |= _named_by_size(variables)
    return open_layered(opening, Container(variables, groups))


def _named_by_size(variables: dict[str, Variable]) -> dict[str, Variable]:
    """Few writers attach scales. Beside latitudes and longitudes, lengths can tell the axes."""
    names: dict[str, dict[int, str]] = {}  # for each group that has such
    for path, variable in variables.items():
        group, name = posixpath.split(path)
        if not variable.dims and geographic_direction(name, variable.attrs):
            is_line = len(variable.shape) == 1
            names.setdefault(group, {}).update({variable.shape[0]: name} if is_line else {})
    return {
        path: variable._replace(dims=tuple(known.get(n, f"dim_{n}") for n in variable.shape))
        for path, variable in variables.items()
        if (known := names.get(posixpath.dirname(path))) is not None
        and not variable.dims
        and len(set(variable.shape)) == len(variable.shape)
    }


def _holds_cells(dataset: Any) -> bool:
    label = dataset.attrs.get("NAME") if dataset.is_scale else None
    is_bare = isinstance(label, bytes) and label.startswith(_BARE_DIMENSION)
    return dataset.shape is not None and not is_bare


def _attributes(owner: Any) -> dict[str, Any]:
    attrs = {}
    for key in owner.attrs:
        if not key.startswith(_BOOKKEEPING):
            with suppress(OSError, TypeError):  # of a type that the library does not read
                attrs[key] = _decoded(owner.attrs[key])
    return attrs


def _decoded(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.flat[0]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _variable(handle: Handle, path: str, dataset: Any) -> Variable:
    attrs = _attributes(dataset)
    scales = [axis[0].name if len(axis) else None for axis in dataset.dims]
    dims = [
        posixpath.basename(scale) if scale else axis.label
        for scale, axis in zip(scales, dataset.dims, strict=True)
    ]
    if dataset.is_scale and dataset.ndim == 1:
        dims = [posixpath.basename(path)]
    elif any(scales):  # a scale may be in any group
        attrs["coordinates"] = " ".join([*filter(None, scales), text(attrs, "coordinates")])
    names = tuple(dim or f"dim_{i}" for i, dim in enumerate(dims)) if any(dims) else ()
    read, compressed = partial(_read, handle, path), dataset.compression is not None
    return Variable(dataset.shape, dataset.dtype, read, names, attrs, dataset.chunks, compressed)


def _read(handle: Handle, path: str, box: Box) -> np.ndarray:
    with handle.use() as file:
        dataset = file[path]
        return (dataset.asstr() if h5py.check_string_dtype(dataset.dtype) else dataset)[box]
