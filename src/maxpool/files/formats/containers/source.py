"""One variable of a container as a source, with what CF says that it means."""

from __future__ import annotations

import posixpath
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from .... import dtypes
from ....conventions import grid_mapping, grids, missing, packing
from ....conventions.attributes import Attributes
from ....conventions.axes import geographic_direction, map_axes
from ....conventions.missing import Missing
from ...boxes import Box, whole_box
from ...chunks import SharedChunks
from ...layers import layer_numbers
from ...metadata import CFMetadata, Coordinate
from ...source import (
    Opening,
    Packing,
    Read,
    Source,
    Storage,
    check_block,
    contiguous_chunks,
    is_complex,
    native_type,
)
from .variables import Container, Variable, chosen, reading

# These are read into something else, and written afresh from it.
_STRUCTURAL = frozenset(
    [*missing.FLAGS, "_Unsigned", "coordinates", "bounds", "climatology", "ancillary_variables"]
)


def open_layered(opening: Opening, container: Container, *, north_up: bool = False) -> Source:
    """A variable of a NetCDF or HDF5 file, whose layers are bands, as GDAL has them."""
    name, paths = opening.location.name, container.data_paths()
    offered = [path for path in paths if len(container.variables[path].shape) > 1] or paths
    path = chosen(name, opening.variable, offered, list(container.variables))
    if opening.variable is None and (lines := [other for other in paths if other != path]):
        opening.note(f"{name} also has arrays of one axis, which are not read: {', '.join(lines)}")
    source = variable_source(opening, container, path, north_up=north_up)
    if len(source.shape) > 2 and (source.dims or len(source.shape) == 3):
        count = len(layer_numbers(source))
        return source._replace(layer_shape=(count,) if count > 1 else ())
    return source


def variable_source(
    opening: Opening, container: Container, path: str, *, north_up: bool = False
) -> Source:
    """With `north_up`, an axis that runs northwards is turned over."""
    name, variable = opening.location.name, container.variables[path]
    shape, attrs, read = variable.shape, variable.attrs, variable.read
    dtype = native_type(packing.meant_type(variable.dtype, attrs), name)
    chunks = tuple(map(min, variable.chunks or contiguous_chunks(len(shape), dtype), shape))
    if variable.chunks:
        read = opening.cleanup.enter_context(closing(SharedChunks(read, shape, chunks)))
    rule, nodata = Missing.of(attrs, variable.dtype), None
    if opening.nodata is not None:
        rule = rule._replace(flags=())
        nodata = None if is_complex(dtype) else dtypes.checked_nodata(dtype, opening.nodata)
    nodata = rule.nodata(dtype) if nodata is None else nodata
    dims = variable.dims if len(set(variable.dims)) == len(shape) else ()
    with reading(name):
        check_block(variable.chunks or (), variable.dtype)
        cf = _cf_metadata(name, container, path, dims)
        source = Source(
            name,
            shape,
            dtype,
            partial(_read, name, read, dtype, rule, nodata),
            chunks,
            nodata=_plain(nodata),
            packing=(Packing(*packing.scale_and_offset(attrs)),),
            dims=dims,
            cf=cf,
            storage=Storage(compressed=variable.compressed),
        )
        if dims and all(shape):
            return _georeferenced(source, cf, container.grid_mappings(path), north_up, opening)
    return source


def _read(
    name: str, read: Read, dtype: np.dtype, rule: Missing, nodata: Any, box: Box
) -> np.ndarray:
    with reading(name):
        x = read(box).astype(dtype, copy=False)
    return x if is_complex(dtype) else rule.unified(x, nodata)


def _read_flipped(read: Read, axis: int, size: int, box: Box) -> np.ndarray:
    mirrored = slice(size - box[axis].stop, size - box[axis].start)
    return np.flip(read((*box[:axis], mirrored, *box[axis + 1 :])), axis)


def _cf_metadata(name: str, container: Container, path: str, dims: tuple[str, ...]) -> CFMetadata:
    coordinates = {}
    if dims:
        for other in container.coordinates(path):
            found = container.variables[other]
            load = partial(_unpacked, name, found)
            coordinates[posixpath.basename(other)] = Coordinate(found.dims, _about(found), load)
        for other in container.grid_mappings(path):
            attrs = _about(container.variables[other])
            coordinates[posixpath.basename(other)] = Coordinate.of((), 0, attrs)
    group, _, variable = path.rpartition("/")
    own = container.variables[path]
    attrs = _without(missing.with_stored_limits(own.attrs, own.dtype), _STRUCTURAL)
    group_attrs = {**container.groups.get("", {}), **container.groups.get(group, {})}
    return CFMetadata(variable, dims, attrs, coordinates, _without(group_attrs, _STRUCTURAL))


def _georeferenced(
    source: Source, cf: CFMetadata, mappings: list[str], north_up: bool, opening: Opening
) -> Source:
    dims, coordinates = source.dims, dict(cf.coordinates)
    along = _axis_coordinates(dims, coordinates)
    attrs = {dim: coordinates[name].attrs for dim, name in along.items()}
    mapping = _main_mapping(cf, [posixpath.basename(path) for path in mappings])
    is_map = bool(mappings or grid_mapping.georeferencing(mapping).crs)
    rows, cols = map_axes(dims, attrs, is_map=is_map)

    def axis(at: int) -> grids.MapAxis | None:
        if (name := along.get(dims[at])) is None:
            return None
        centres, about = coordinates[name].load(), coordinates[name].attrs
        is_numeric = centres.dtype.kind in "iuf"
        return grids.MapAxis(name, centres.astype(float), about) if is_numeric else None

    northing = axis(rows) if north_up and rows is not None else None
    if rows is not None and northing and northing.centres[0] < northing.centres[-1]:
        dim = dims[rows]
        opening.note(
            f"{source.name} has {dim} from south to north; it is turned, so that north is up"
        )
        coordinates = {name: _turned(c, dim) for name, c in coordinates.items()}
        read = partial(_read_flipped, source.read, rows, source.shape[rows])
        source = source._replace(read=read, cf=cf._replace(coordinates=coordinates))
    swath = _swath(coordinates)
    if rows is None or cols is None:
        if swath:
            rows, cols = sorted(map(dims.index, swath[0].dims))
        elif len(dims) > 1 and (is_map or dims[-2:] == ("y", "x")):
            rows, cols = len(dims) - 2, len(dims) - 1
        else:
            return source
    plane = dims[rows], dims[cols]
    place = grids.georeferencing(axis(rows), axis(cols), mapping)
    if swath and set(swath[0].dims) == set(plane):
        place = place._replace(lon_lat=partial(_lon_lat, swath, plane))
    return source._replace(map_axes=(rows, cols), georeferencing=None if place.is_empty else place)


def _plain(value: np.generic | None) -> float | None:
    return None if value is None else value.item()


def _without(attrs: Attributes, keys: frozenset[str]) -> Attributes:
    return {key: value for key, value in attrs.items() if key not in keys}


def _about(coordinate: Variable) -> Attributes:
    """What holds of a coordinate that is unpacked, and may come to reach past its range."""
    stale = {*packing.ATTRIBUTES, *missing.LIMITS, "actual_range"}
    return _without(coordinate.attrs, _STRUCTURAL | stale)


def _unpacked(name: str, variable: Variable) -> np.ndarray:
    attrs = _without(variable.attrs, frozenset(missing.LIMITS))  # often -180 to 180 for 0 to 360
    with reading(name):
        check_block(variable.chunks or (), variable.dtype)
        x = np.asarray(variable.read(whole_box(variable.shape)))
    if x.dtype.kind not in "iuf":
        return x
    x = x.astype(packing.meant_type(variable.dtype, attrs).newbyteorder("="))
    hidden = np.isin(x, Missing.of(attrs, variable.dtype).flags)
    if packing.is_packed(attrs):
        scale, offset = packing.scale_and_offset(attrs)
        x = x.astype(float) * scale + offset
    return np.where(hidden, np.nan, x) if hidden.any() else x


def _turned(coordinate: Coordinate, dim: str) -> Coordinate:
    if dim not in coordinate.dims:
        return coordinate
    return coordinate.then(partial(np.flip, axis=coordinate.dims.index(dim)))


def _axis_coordinates(dims: tuple[str, ...], coordinates: dict[str, Coordinate]) -> dict[str, str]:
    """For each dimension the coordinate of its own name, else its latitudes or longitudes."""
    along = {
        c.dims[0]: name
        for name, c in coordinates.items()
        if len(c.dims) == 1 and geographic_direction(name, c.attrs)
    }
    is_track = len(along) == 1  # one dimension has both: stations, not a grid
    own = {dim: dim for dim in dims if dim in coordinates and coordinates[dim].dims == (dim,)}
    return own if is_track else along | own


def _main_mapping(cf: CFMetadata, names: list[str]) -> Attributes:
    """The grid mapping for the axes' own coordinates. Without one, the variable may hold a WKT."""
    users = grid_mapping.names(cf.attrs)
    names = sorted(names, key=lambda name: not set(users.get(name, ())) <= set(cf.dims))
    return cf.coordinates[names[0]].attrs if names else cf.attrs


def _swath(coordinates: dict[str, Coordinate]) -> tuple[Coordinate, Coordinate] | None:
    """The longitudes and latitudes of every cell, if there are such."""
    ways = {geographic_direction(n, c.attrs): c for n, c in coordinates.items() if len(c.dims) == 2}
    is_pair = "x" in ways and "y" in ways and set(ways["x"].dims) == set(ways["y"].dims)
    return (ways["x"], ways["y"]) if is_pair else None


def _lon_lat(
    swath: tuple[Coordinate, ...], plane: tuple[str, ...], layer: int = 0
) -> tuple[np.ndarray, ...]:
    return tuple(c.load() if c.dims == plane else c.load().T for c in swath)
