"""Open one variable of a NetCDF, HDF5 or Zarr file as a `Source`, following CF's rules."""

from __future__ import annotations

import posixpath
from contextlib import closing, suppress
from functools import partial
from typing import Any

import numpy as np

from ... import dtypes
from ...boxes import Box, Read
from ...labels import coordinates, dates, missing, packing
from ...labels.attributes import Attributes, NotUnderstood, numbers, text, without
from ...labels.coordinates import Coordinate
from ...labels.dating import dated_by_names
from ...labels.description import (
    BOUNDS,
    BOUNDS_DIM,
    CLIMATOLOGY,
    NAME,
    OFFSET,
    SCALE,
    UNITS,
    Description,
    unnamed_dims,
)
from ...labels.doubts import doubts_about
from ...labels.grid_attributes import without_shape
from ...labels.missing import Missing
from ...sources.chunks import SharedChunks
from ...sources.source import Source, check_block, contiguous_chunks, is_complex, native_type
from ..interface import Opening
from ..options import ReadOptions
from . import lon_lat
from .maps import georeferenced, implied_dims
from .variables import Container, as_coordinate, chosen, reading

# These attributes are not copied to an output, which declares its own packing, missing values and
# coordinates.
_STRUCTURAL = frozenset(
    {*missing.FLAGS, *missing.OTHER_FLAGS, *packing.ATTRIBUTES} - {"nodata"}
    | {"coordinates", "bounds", "climatology", "ancillary_variables"}
)
# rioxarray writes these attributes as lists, with one item for each band.
_BAND_ATTRIBUTES = {"scales": SCALE, "offsets": OFFSET, "units": UNITS, "long_name": NAME}


def chosen_variable(opening: Opening, container: Container) -> str:
    """Return the path of the variable to read, in a NetCDF or HDF5 file."""
    name, paths = opening.location.name, container.data_paths()
    offered = [path for path in paths if len(container.variables[path].shape) > 1] or paths
    path = chosen(name, opening.options.variable, offered, list(container.variables))
    if opening.options.variable is None and (lines := [other for other in paths if other != path]):
        opening.note(f"{name} also has arrays of one axis, which are not read: {', '.join(lines)}")
    return path


def variable_source(opening: Opening, container: Container, path: str) -> Source:
    name, unmatched = opening.location.name, None
    container = container.with_text_joined()
    try:
        container = lon_lat.attached(container, path)
    except NotUnderstood as error:
        unmatched = error
    variable = container.variables[path]
    dims = variable.dims or implied_dims(container, path)
    declared = _declaring(variable.attrs, container.inherited(path), opening.options)
    variable = variable._replace(dims=dims, attrs=declared)
    container = container._replace(variables={**container.variables, path: variable})

    shape, attrs, read = variable.shape, variable.attrs, variable.read_chunks
    dtype = native_type(packing.meant_type(variable.dtype, attrs), name)
    chunks = tuple(map(min, variable.chunks or contiguous_chunks(len(shape), dtype), shape))
    if variable.chunks:
        read = opening.cleanup.enter_context(closing(SharedChunks(read, shape, chunks)))
    rule, nodata = Missing.of(attrs, variable.dtype), None
    applied, has_nodata = packing.scale_and_offset(attrs), "_FillValue" in attrs or rule.flags
    doubts = doubts_about(name, dtype, attrs, container.nearby(path), applied, bool(has_nodata))
    if opening.options.nodata is not None:
        rule = rule._replace(flags=())
        nodata = None if is_complex(dtype) else dtypes.checked_nodata(dtype, opening.options.nodata)
    nodata = rule.nodata(dtype) if nodata is None else nodata

    with reading(name):
        check_block(variable.chunks or (), variable.dtype)
        array = _described(name, container, path, dtype, None if nodata is None else nodata.item())
        if array.has_names and all(shape):
            array = georeferenced(array, container, path, name, opening.note)
            array = _with_time_bounds(
                _dated_by_text(array, container, path, name), container, path, name
            )
    if unmatched and not array.georeferencing.crs:
        opening.note(f"{name} has {unmatched}, so it has no longitudes and latitudes")
    array = array._replace(doubts=doubts)
    return Source(name, array, partial(_read, name, read, dtype, rule, nodata), chunks)


def _read(
    name: str, read: Read, dtype: np.dtype, rule: Missing, nodata: Any, box: Box
) -> np.ndarray:
    with reading(name):
        x = read(box).astype(dtype, copy=False)
    return x if is_complex(dtype) else rule.unified(x, nodata)


def _described(
    file: str, container: Container, path: str, dtype: np.dtype, nodata: float | None
) -> Description:
    variable, (group, _, name) = container.variables[path], path.rpartition("/")
    has_names, coords = len(set(variable.dims)) == len(variable.shape), {}
    for other in container.coordinates(path) if has_names else ():
        coordinate = as_coordinate(file, other, container.variables[other])
        coords[posixpath.basename(other)] = coordinate._replace(attrs=_kept(coordinate.attrs))
    for other in container.grid_mappings(path) if has_names else ():
        attrs = _kept(container.variables[other].attrs)
        coords[posixpath.basename(other)] = Coordinate.of((), 0, attrs)

    attrs = _without_structure(missing.with_stored_limits(variable.attrs, variable.dtype))
    # When the variable is read, every kind of missing cell is replaced by the single value
    # `nodata`. So an attribute named "nodata" must give that value, or be dropped if there is none.
    if "nodata" in missing.flag_names(variable.attrs):
        attrs = without(attrs, {"nodata"}) | ({} if nodata is None else {"nodata": nodata})
    if packing.is_packed(variable.attrs):
        scale, offset = packing.scale_and_offset(variable.attrs)
        coords |= {SCALE: Coordinate.of((), scale), OFFSET: Coordinate.of((), offset)}
    if text(attrs, "units"):
        coords[UNITS] = Coordinate.of((), np.array(attrs.pop("units"), object))
    bands = variable.sizes.get("band")
    for key, label in _BAND_ATTRIBUTES.items():
        if label not in coords and np.shape(np.asarray(attrs.get(key), object)) == (bands,):
            kind = float if label in (SCALE, OFFSET) else object
            coords[label] = Coordinate.of(("band",), np.array(attrs.pop(key), kind))

    stored = {key: variable.attrs.get(key) for key in packing.FACTORS}
    encoding = {
        "from_variable": True,
        "packing": {
            k: v for k, v in stored.items() if numbers(stored, k) and not isinstance(v, str)
        },
        **({"compressed": True} if variable.compressed else {}),
    }
    global_attrs = {**container.groups.get("", {}), **container.groups.get(group, {})}
    return Description(
        variable.dims if has_names else unnamed_dims(len(variable.shape)),
        variable.shape,
        dtype,
        name,
        coords,
        without_shape(attrs),
        without_shape(_without_structure(global_attrs)),
        encoding,
        nodata=nodata,
    )


def _dated_by_text(array: Description, container: Container, path: str, file: str) -> Description:
    """Add a time coordinate to an array that has none, by parsing dates from text labels.

    The labels may be band names, a coordinate of strings, or the variable `Times` that the WRF
    weather model writes.
    """
    names_of_times = (NAME, *array.layer_coords, "time", "date")
    texts = [c for name, c in array.coords.items() if name in names_of_times]
    if wrf := container.find("Times", path):
        texts.append(as_coordinate(file, wrf, container.variables[wrf]))
    for names in texts:
        if not names.is_numeric and names.dims and names.sizes.items() <= array.sizes.items():
            array = dated_by_names(array, names.dims, names.values)
    return array


def _with_time_bounds(
    array: Description, container: Container, path: str, file: str
) -> Description:
    # `time_name` raises ValueError if there are several time axes. Ignore that here, so that the
    # file still opens. An operation that needs the times reports the error later.
    with suppress(ValueError):
        name = dates.time_name(array, file)
        for time in (p for p in container.coordinates(path) if posixpath.basename(p) == name):
            attrs, coordinate = container.variables[time].attrs, array.coords[name or ""]
            for key, label in (("bounds", BOUNDS), ("climatology", CLIMATOLOGY)):
                bounds = container.find(text(attrs, key), time)
                if bounds and container.variables[bounds].shape == (*coordinate.shape, 2):
                    ends = as_coordinate(file, bounds, container.variables[bounds])
                    ends = ends._replace(
                        dims=(*coordinate.dims, BOUNDS_DIM), attrs=coordinate.attrs
                    )
                    return array.with_coords({label: ends})
    return array


def _declaring(attrs: Attributes, inherited: Attributes, options: ReadOptions) -> dict[Any, Any]:
    """Return a variable's attributes, with scale, offset and nodata under their CF names.

    CF is the metadata convention of climate files. `inherited` holds the attributes of the file or
    group, whose missing values apply to a variable that has no `_FillValue` of its own.
    """
    attrs = missing.with_inherited_flags(packing.with_cf_names(attrs), inherited)
    if options.nothing_is_missing:
        return without(missing.without_limits(attrs), missing.FLAGS)
    return attrs


def _without_structure(attrs: Attributes) -> dict[Any, Any]:
    return without(attrs, {*_STRUCTURAL, *missing.plain_flag_names(attrs)})


def _kept(attrs: Attributes) -> Attributes:
    """Return a coordinate's attributes, without those that say how the input file stores it.

    The remaining ones are safe to copy to an output file.
    """
    return without_shape(_without_structure(coordinates.decoded_attributes(attrs)))
