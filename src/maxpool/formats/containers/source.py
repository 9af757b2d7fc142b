"""One variable of a container as a source, with what CF says that it means."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from ... import dtypes
from ...boxes import Box, whole_box
from ...labels import coordinates, missing, packing
from ...labels.attributes import Attributes, NotUnderstood, number
from ...labels.layers import layer_numbers
from ...labels.missing import Missing
from ...sources.chunks import SharedChunks
from ...sources.source import (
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
from ..metadata import CFMetadata, Coordinate
from . import lon_lat
from .maps import georeferenced, implied_dims
from .variables import Container, Variable, chosen, read_coordinate, reading

# An output does not copy these. It describes its own missing cells and coordinates.
_STRUCTURAL = frozenset(
    {*missing.FLAGS, *missing.OTHER_FLAGS, "_Unsigned"} - {"nodata"}
    | {"coordinates", "bounds", "climatology", "ancillary_variables"}
)
_LIKE_A_SCALE = re.compile(r"scal(e|ing)[_ ]?factor|slope", re.IGNORECASE)
_LIKE_A_FLAG = re.compile(r"_?(fill|missing|bad|no_?data)[_ ]?(val(ue)?|data)?", re.IGNORECASE)


def chosen_variable(opening: Opening, container: Container) -> str:
    """The path of the variable to read, in a NetCDF or HDF5 file."""
    name, paths = opening.location.name, container.data_paths()
    offered = [path for path in paths if len(container.variables[path].shape) > 1] or paths
    path = chosen(name, opening.variable, offered, list(container.variables))
    if opening.variable is None and (lines := [other for other in paths if other != path]):
        opening.note(f"{name} also has arrays of one axis, which are not read: {', '.join(lines)}")
    return path


def layered_source(
    opening: Opening, container: Container, path: str, *, north_up: bool = False
) -> Source:
    """A variable of a NetCDF or HDF5 file, whose layers are bands, as GDAL has them."""
    source = variable_source(opening, container, path, north_up=north_up)
    if len(source.shape) > 2 and (source.dims or len(source.shape) == 3):
        count = len(layer_numbers(source))
        return source._replace(layer_shape=(count,) if count > 1 else ())
    return source


def variable_source(
    opening: Opening, container: Container, path: str, *, north_up: bool = False
) -> Source:
    """With `north_up`, an axis that runs northwards is turned over."""
    name, unmatched = opening.location.name, None
    try:
        container = lon_lat.attached(container, path)
    except NotUnderstood as error:
        unmatched = error
    variable = container.variables[path]
    dims = variable.dims or implied_dims(container, path)
    variable = variable._replace(dims=dims, attrs=packing.with_cf_names(variable.attrs))
    container = container._replace(variables={**container.variables, path: variable})
    shape, attrs, read = variable.shape, variable.attrs, variable.read
    dtype = native_type(packing.meant_type(variable.dtype, attrs), name)
    chunks = tuple(map(min, variable.chunks or contiguous_chunks(len(shape), dtype), shape))
    if variable.chunks:
        read = opening.cleanup.enter_context(closing(SharedChunks(read, shape, chunks)))
    rule, nodata = Missing.of(attrs, variable.dtype), None
    _note_unknown_encoding(opening, attrs, rule)
    if opening.nodata is not None:
        rule = rule._replace(flags=())
        nodata = None if is_complex(dtype) else dtypes.checked_nodata(dtype, opening.nodata)
    nodata = rule.nodata(dtype) if nodata is None else nodata
    dims = variable.dims if len(set(variable.dims)) == len(shape) else ()
    with reading(name):
        check_block(variable.chunks or (), variable.dtype)
        cf = _cf_metadata(name, container, path, dims, _plain(nodata))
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
            source = georeferenced(source, container, path, north_up, opening.note)
    if unmatched and not (source.georeferencing and source.georeferencing.crs):
        opening.note(f"{name} has {unmatched}, so it has no longitudes and latitudes")
    return source


def _read(
    name: str, read: Read, dtype: np.dtype, rule: Missing, nodata: Any, box: Box
) -> np.ndarray:
    with reading(name):
        x = read(box).astype(dtype, copy=False)
    return x if is_complex(dtype) else rule.unified(x, nodata)


def _cf_metadata(
    name: str, container: Container, path: str, dims: tuple[str, ...], nodata: Any
) -> CFMetadata:
    found = {}
    for other in container.coordinates(path) if dims else ():
        key, variable = posixpath.basename(other), container.variables[other]
        load = partial(read_coordinate, name, key, variable, whole_box(variable.shape))
        found[key] = Coordinate(variable.dims, _about(variable), load)
    for other in container.grid_mappings(path) if dims else ():
        found[posixpath.basename(other)] = Coordinate.of((), 0, _about(container.variables[other]))
    group, _, key = path.rpartition("/")
    own = container.variables[path]
    attrs = _without(missing.with_stored_limits(own.attrs, own.dtype), _STRUCTURAL)
    if "nodata" in missing.flag_names(own.attrs):  # every missing cell now holds one value
        attrs = _without(attrs, {"nodata"}) | ({} if nodata is None else {"nodata": nodata})
    group_attrs = {**container.groups.get("", {}), **container.groups.get(group, {})}
    return CFMetadata(key, dims, attrs, found, _without(group_attrs, _STRUCTURAL))


def _note_unknown_encoding(opening: Opening, attrs: Attributes, rule: Missing) -> None:
    """Other conventions have their own names for a scale and for missing cells."""
    known = (*packing.ATTRIBUTES, *missing.FLAGS, *missing.OTHER_FLAGS)
    unused = []
    for key in attrs:
        if key not in known and (value := number(attrs, key)) is not None:
            is_scale = _LIKE_A_SCALE.fullmatch(key) and value != 1 and not packing.is_packed(attrs)
            is_flag = _LIKE_A_FLAG.fullmatch(key) and opening.nodata is None and value == value
            if is_scale or (is_flag and not np.isclose(value, rule.flags).any()):
                unused.append(f"{key} = {attrs[key]}")
    if unused:
        opening.note(
            f"{opening.location.name} has {' and '.join(unused)}, which CF does not define; "
            "the values are used as stored, and --nodata can name a missing one"
        )


def _plain(value: np.generic | None) -> float | None:
    return None if value is None else value.item()


def _without(attrs: Attributes, keys: Collection[str]) -> dict[Any, Any]:
    return {key: value for key, value in attrs.items() if key not in keys}


def _about(coordinate: Variable) -> Attributes:
    return _without(coordinates.decoded_attributes(coordinate.attrs), _STRUCTURAL)
