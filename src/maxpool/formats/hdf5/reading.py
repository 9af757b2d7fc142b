"""Read HDF5 files with h5py. Their dimension scales become coordinates."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import h5py
import numpy as np

from ... import extras
from ...boxes import Box, Read
from ...forking import guard_forks, library_call
from ...handles import Handle
from ...labels import missing, packing
from ...labels.attributes import NotUnderstood, text
from ...labels.dating import dated_by_names
from ...labels.georeferencing import Georeferencing
from ...sources.source import Source
from ...storage.disk import LocalFile
from ...storage.files import File
from ...storage.location import Location
from ..containers.source import chosen_variable, variable_source
from ..containers.variables import Container, Variable, reading
from ..interface import Opening
from . import eos as hdf_eos
from . import odim
from .chunks import listed_filters, open_for_reading, with_parallel_decoding
from .links import search_paths, with_linked_files
from .virtual import CheckedRead

guard_forks()

_SUFFIXES = (".h5", ".hdf5", ".he5", ".hdf")
# HDF5 and NetCDF keep their own structure in these attributes, so no output copies them.
_BOOKKEEPING = {
    *("CLASS", "NAME", "DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST"),
    *("_NCProperties", "_Netcdf4Coordinates", "_Netcdf4Dimid", "_nc3_strict"),
}
_BARE_DIMENSION = b"This is a netCDF dimension but not a netCDF variable"
# These groups or attributes mark products with their own layout, which GDAL reads better:
# bathymetry, KEA, S-100 and COSMO-SkyMed.
_PRODUCT_MARKS = ("BAG_root", "BAND1", "productSpecification", "Mission ID")
_COMPLEX_PARTS = (("r", "i"), ("re", "im"), ("real", "imag"))
_EOS_STRUCTURE = "HDFEOS INFORMATION/StructMetadata"


def dialect(location: Location) -> str | None:
    """Return which reader suits an HDF5 file: "netcdf", "hdf5", or None for GDAL."""
    with reading(location.name), library_call(serial=True), open_for_reading(location.file) as file:
        if "what" in file or "HDFEOS" in file:  # These groups mark ODIM and HDF-EOS files.
            return "hdf5"
        if location.suffix.startswith(".nc"):
            return "netcdf"
        if any(mark in file or mark in file.attrs for mark in _PRODUCT_MARKS):
            return None
        is_netcdf = "_NCProperties" in file.attrs and location.suffix not in _SUFFIXES
        return "netcdf" if is_netcdf else "hdf5"


def open_hdf5(opening: Opening) -> Source:
    opening = with_linked_files(opening)
    handle = Handle(partial(open_for_reading, opening.location.file), serial=True)
    opening.cleanup.callback(handle.close)
    stored = opening.location.file
    with reading(opening.location.name), handle.use() as file:
        items = _items(file, opening)
        groups = {p: _attributes(item) for p, item in items.items() if isinstance(item, h5py.Group)}
        datasets = {p: item for p, item in items.items() if _holds_cells(item)}
        variables = {path: _variable(handle, path, item, stored) for path, item in datasets.items()}
        files = dict.fromkeys(os.path.abspath(item.file.filename) for item in datasets.values())
        structure = "".join(
            _decoded(item[()]) for p, item in datasets.items() if p.startswith(_EOS_STRUCTURE)
        )
    container = Container(_described(variables, groups, hdf_eos.dimensions(structure)), groups)
    if quantity := odim.path_of(opening.options.variable, container, opening.location.name):
        opening = opening._replace(options=opening.options._replace(variable=quantity))
    path = chosen_variable(opening, container)
    with reading(opening.location.name), handle.use() as file:
        _check_virtual_sources(file[path])
    source = variable_source(opening, container, path)
    source = source._replace(files=tuple(map(LocalFile, files)) if stored.path else ())
    if _is_radar(path, groups):
        time = np.array(odim.time_text(path, groups))
        source = source._replace(description=dated_by_names(source.description, (), time))
    try:
        if not source.description.is_georeferenced and len(source.shape) > 1:
            if _is_radar(path, groups) and len(source.shape) == 2:
                return _on_map(source, (0, 1), odim.georeferencing(path, groups, source.shape))
            if hdf_eos.is_grid(path):
                return _georeferenced_by_gdal(opening, source, path)
    except NotUnderstood as error:
        opening.note(f"{source.name} has {error}, so it has no longitudes and latitudes")
    return source


def _items(file: Any, opening: Opening) -> dict[str, Any]:
    """Return every group and dataset by path, including those behind external links.

    An item with several names is listed once, but the requested variable's name is always listed.
    """
    items, links = {"": file}, dict[str, Any]()
    wanted = posixpath.normpath(f"/{opening.options.variable or ''}").strip("/")
    file.visititems(items.__setitem__)
    file.visititems_links(links.__setitem__)
    for path in (path for path, link in links.items() if isinstance(link, h5py.ExternalLink)):
        if (item := file.get(path)) is None:
            if not wanted or f"{wanted}/".startswith(f"{path}/"):
                raise OSError(
                    f"it links {path} to {links[path].filename}, which is not there; put that "
                    "file beside it, or name another array in `variable`"
                )
            continue
        items[path] = item
        if isinstance(item, h5py.Group):
            item.visititems(lambda name, inner, at=path: items.__setitem__(f"{at}/{name}", inner))
    path = wanted
    # h5py's `visititems` skips links, so it may have missed the requested variable's path. Add the
    # members of every group along that path.
    while path and path in file:
        path = posixpath.dirname(path)
        members = file[path or "/"].items()
        items |= {posixpath.join(path, name): item for name, item in members if item is not None}
    return items


def _check_virtual_sources(dataset: Any) -> None:
    """Raise OSError if a source file of a virtual dataset is absent.

    HDF5 would silently read its cells as the fill value.
    """
    mappings = dataset.virtual_sources() if dataset.is_virtual else ()
    for name in dict.fromkeys(each.file_name for each in mappings):
        paths = search_paths(name, dataset.file.filename)
        # "." means this same file, and "%b" stands for the number in a series of files.
        if name != "." and "%b" not in name and not any(map(os.path.isfile, paths)):
            raise OSError(f"some cells of {dataset.name} are in {name}, which is not there")


def _described(
    variables: dict[str, Variable], groups: Mapping[str, Any], eos: Mapping[str, tuple[str, ...]]
) -> dict[str, Variable]:
    """Add the dimensions and attributes that ODIM and HDF-EOS store apart from the variables."""
    changed = {}
    for path, variable in variables.items():
        if len(eos.get(path, ())) == len(variable.shape) and not variable.dims:
            changed[path] = variable._replace(dims=eos.get(path, ()))
        elif _is_radar(path, groups) and len(variable.shape) == 2:
            attrs = {**odim.attributes(path, groups), **variable.attrs}
            attrs = packing.with_cf_names(attrs, is_odim=True)
            changed[path] = variable._replace(dims=("y", "x"), attrs=attrs)
    return variables | changed


def _is_radar(path: str, groups: Mapping[str, Any]) -> bool:
    return odim.is_array(path) and any(posixpath.basename(name) == "what" for name in groups)


def _georeferenced_by_gdal(opening: Opening, source: Source, path: str) -> Source:
    """Georeference an HDF-EOS grid through GDAL, which knows that format's projections."""
    extras.require("rasterio", f"georeferencing {source.name}")
    from ..rasters.metadata import read_georeferencing
    from ..rasters.names import gdal_path
    from ..rasters.reading import handle_on, in_use

    dims, place = source.description.dims, None
    rows, cols = (dims.index(d) if d in dims else at for at, d in ((-2, "YDim"), (-1, "XDim")))
    plane = rows % len(source.shape), cols % len(source.shape)
    name = f'HDF5:"{gdal_path(opening)}"://{path.replace(" ", "_")}'
    with suppress(OSError), in_use(source.name, handle_on(opening, name)) as dataset:
        if dataset.shape == tuple(source.shape[axis] for axis in plane):
            place = read_georeferencing(dataset)
    if place is None or place.transform is None or place.crs is None:
        raise NotUnderstood("an HDF-EOS grid that GDAL cannot georeference")
    return _on_map(source, plane, place)


def _on_map(source: Source, plane: tuple[int, int], place: Georeferencing) -> Source:
    array = source.description
    array = array._replace(
        map_dims=tuple(array.dims[axis] for axis in plane),
        georeferencing=place,
        encoding={**array.encoding, "north_up": True},
    )
    return source._replace(description=array)


def _holds_cells(dataset: Any) -> bool:
    """Return False for a group, a null dataset, or a NetCDF dimension that has no values."""
    if not isinstance(dataset, h5py.Dataset):
        return False
    label = dataset.attrs.get("NAME") if dataset.is_scale else None
    is_bare = isinstance(label, bytes) and label.startswith(_BARE_DIMENSION)
    return dataset.shape is not None and not is_bare


def _attributes(owner: Any) -> dict[str, Any]:
    attrs = {}
    for key in owner.attrs:
        if key not in _BOOKKEEPING:
            with suppress(OSError, TypeError):  # Skip an attribute of a type that h5py cannot read.
                attrs[key] = _decoded(owner.attrs[key])
    return attrs


def _decoded(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.flat[0]
    if isinstance(value, np.void) and _is_complex_pair(value.dtype):
        # Keep only the real part of a complex attribute, such as a fill value. Missing complex
        # cells are recognised by their real part.
        value = value[0]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _variable(handle: Handle, path: str, dataset: Any, file: File) -> Variable:
    attrs = _attributes(dataset)
    # As in NetCDF, the default fill of one-byte cells does not mean missing.
    if dataset.dtype.itemsize > 1 or "_NCProperties" not in dataset.file.attrs:
        attrs = missing.with_storage_fill(attrs, dataset.fillvalue, dataset.dtype)
    scales = [axis[0].name if len(axis) else None for axis in dataset.dims]
    dims = [
        posixpath.basename(scale) if scale else axis.label
        for scale, axis in zip(scales, dataset.dims, strict=True)
    ]
    # GPM products name their dimensions here.
    listed = [name.strip() for name in text(attrs, "DimensionNames").split(",")]
    dims = listed if not any(dims) and len(listed) == dataset.ndim else dims
    if dataset.is_scale and dataset.ndim == 1:
        dims = [posixpath.basename(path)]
    elif any(scales):  # List dimension scales by their full paths, since they may be in any group.
        attrs["coordinates"] = " ".join([*filter(None, scales), text(attrs, "coordinates")])
    names = tuple(dim or f"dim_{i}" for i, dim in enumerate(dims)) if any(dims) else ()
    read, compressed = partial(_read, handle, path), dataset.compression is not None
    variable = Variable(
        dataset.shape, dataset.dtype, read, names, attrs, dataset.chunks, compressed
    )
    if listed_filters(dataset):
        variable = with_parallel_decoding(variable, handle, path, file)
    elif dataset.is_virtual:
        variable = variable._replace(read=CheckedRead(handle, path, read))
    if not _is_complex_pair(dataset.dtype):
        return variable
    dtype = np.result_type(np.complex64, dataset.dtype[0])
    return variable._replace(dtype=dtype, read=partial(_read_complex, variable.read, dtype))


def _is_complex_pair(dtype: np.dtype) -> bool:
    """Return whether `dtype` is a record of real and imaginary parts, such as two float16s."""
    names = tuple(name.lower() for name in dtype.names or ())
    return names in _COMPLEX_PARTS and dtype[0].kind == dtype[1].kind in "if"


def _read_complex(read: Read, dtype: np.dtype, box: Box) -> np.ndarray:
    pairs = read(box)
    cells = np.empty(pairs.shape, dtype)
    cells.real, cells.imag = (pairs[name] for name in pairs.dtype.names or ())
    return cells


def _read(handle: Handle, path: str, box: Box) -> np.ndarray:
    with handle.use() as file:
        dataset = file[path]
        return (dataset.asstr() if h5py.check_string_dtype(dataset.dtype) else dataset)[box]
