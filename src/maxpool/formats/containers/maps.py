"""Which axes of a variable are a map's rows and columns, and where its cells lie."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from functools import partial

import numpy as np

from ...boxes import Box
from ...labels import grid_attributes, grid_mapping, grids, projections, units
from ...labels.attributes import Attributes, NotUnderstood, numbers, text
from ...labels.axes import claimed_direction, geographic_direction, has_map_units, map_axes
from ...labels.georeferencing import Georeferencing
from ...labels.grids import MapAxis
from ...reporting import Note
from ...sources.source import Read, Source
from ..metadata import CFMetadata, Coordinate
from .lon_lat import Swath
from .variables import Container, Variable

_COUNTER = re.compile(r"scan(?!\w*[ _]angle)|pixel(?![ _]cent)|index", re.IGNORECASE)
_STATES_A_CRS = re.compile(r"crs|epsg(_code)?|proj4\w*", re.IGNORECASE)
_PLACING_NAME = re.compile(r"(^|_)x?l(at|on)|^[xy]_?coord|^(east|north)ing", re.IGNORECASE)
_LAYER_DIMENSION = re.compile("^t$|time|band|chan|lev|bin", re.IGNORECASE)
_DATUM_SHIFT_METRES = 1000  # arrays may be on another datum than WGS 84


def georeferenced(
    source: Source, container: Container, path: str, north_up: bool, note: Note
) -> Source:
    """With `north_up`, rows that run northwards are turned over."""
    assert source.cf
    cf, dims = source.cf, source.dims
    pair = {
        posixpath.basename(p): container.variables[p] for p in container.variables[path].lon_lat
    }
    arrays = pair if all(len(array.dims) > 1 for array in pair.values()) else {}
    mapping = _main_mapping(cf, container, path, source.shape)
    is_map = bool(container.grid_mappings(path) or grid_mapping.georeferencing(mapping).crs)
    names = _axis_coordinates(cf, pair)
    about = {dim: cf.coordinates[name].attrs for dim, name in names.items()}
    causes: list[str] = []  # why there may be no position

    def axis(at: int | None) -> MapAxis | None:
        try:
            name = None if at is None else names.get(dims[at])
            return _map_axis(name, cf.coordinates[name], is_map, bool(arrays)) if name else None
        except NotUnderstood as error:
            causes.append(str(error))
            return None

    rows, cols = map_axes(dims, about, is_map=is_map)
    northing, _ = axis(rows), axis(cols)  # either may turn out to be no map axis
    plane = None if causes or rows is None or cols is None else (rows, cols)
    plane = plane or _implied_plane(dims, arrays, mapping, is_map)
    turned = rows if north_up and northing and _rises(northing) and not causes else None
    if turned is not None:
        note(
            f"{source.name} has {dims[turned]} from south to north; "
            "it is turned, so that north is up"
        )
        source = _turned(source, turned)
        cf = source.cf or cf
    source, place = source._replace(map_axes=plane), Georeferencing()
    if plane:
        place = _by_axes(axis(plane[0]), axis(plane[1]), mapping, turned is not None, causes)
    if plane and arrays and all(set(source.map_dims) <= set(a.dims) for a in arrays.values()):
        sizes, flipped = (
            dict(zip(dims, source.shape, strict=True)),
            None if turned is None else dims[turned],
        )
        place = _with_swath(
            place, Swath(source.name, arrays, sizes, source.map_dims, flipped), note
        )
    elif not (place.crs and any(place._replace(crs=None))) and not place.rpcs:
        for cause in (causes or _other_causes(container, path, place))[:1]:
            note(f"{source.name} has {cause}, so it has no longitudes and latitudes")
    if turned is not None:
        restated = partial(grid_attributes.restated, place=place, shape=source.grid_shape)
        source = source._replace(
            cf=cf.regridded(restated if plane else grid_attributes.without_grid)
        )
    return source._replace(georeferencing=None if place.is_empty else place)


def implied_dims(container: Container, path: str) -> tuple[str, ...]:
    """Names for unnamed axes, if attributes say that it is a map: then the last two are y and x."""
    variable = container.variables[path]
    attrs, others = variable.attrs, len(variable.shape) - 2
    is_map = grid_mapping.names(attrs) or any(grid_mapping.georeferencing(attrs))
    plane = ("y", "x") if is_map and others >= 0 else ()
    return plane and (*(f"dim_{axis}" for axis in range(others)), *plane)


def _by_axes(
    ys: MapAxis | None, xs: MapAxis | None, mapping: Attributes, is_turned: bool, causes: list[str]
) -> Georeferencing:
    """A mapping that is not understood gives no CRS, and one more of the `causes`."""
    try:
        place = grids.georeferencing(ys, xs, mapping)
    except NotUnderstood as error:
        causes.append(str(error))
        place = grids.georeferencing(ys, xs, {})
    if is_turned:  # what the mapping states counts the rows as they are stored
        return place._replace(gcps=(), rpcs=None, transform=place.transform if xs else None)
    return place


def _main_mapping(
    cf: CFMetadata, container: Container, path: str, shape: Sequence[int]
) -> Attributes:
    """The grid mapping of the axes. Without one, the variable or its group may state a CRS."""
    users = grid_mapping.names(cf.attrs)
    names = [posixpath.basename(found) for found in container.grid_mappings(path)]
    names.sort(key=lambda name: not set(users.get(name, ())) <= set(cf.dims))
    if names:
        return cf.coordinates[names[0]].attrs
    group = container.groups.get(posixpath.dirname(path), {})
    inherited = {k: v for k, v in group.items() if k.startswith(("proj:", "spatial:"))}
    mapping = {**inherited, **cf.attrs}
    if not set(numbers(mapping, "spatial:shape")) <= set(shape):  # it describes another array
        return grid_attributes.without_grid(mapping)
    return mapping


def _axis_coordinates(cf: CFMetadata, pair: dict[str, Variable]) -> dict[str, str]:
    """For each dimension the coordinate of its own name, or else its latitudes or longitudes."""
    own = {
        dim: dim for dim in cf.dims if dim in cf.coordinates and cf.coordinates[dim].dims == (dim,)
    }
    lines = {array.dims[0]: name for name, array in pair.items() if len(array.dims) == 1}
    if len(lines) < 2:  # one dimension with both is a track or stations, not a grid
        return own
    attrs = {dim: cf.coordinates[dim].attrs for dim in own}
    return (
        own
        | lines
        | {
            dim: dim
            for dim in own
            if claimed_direction(dim, attrs[dim]) and has_map_units(attrs[dim])
        }
    )


def _map_axis(name: str, coordinate: Coordinate, is_map: bool, is_swath: bool) -> MapAxis | None:
    centres, attrs = coordinate.load(), coordinate.attrs
    if centres.dtype.kind not in "iuf":
        return None
    if not has_map_units(attrs):
        if is_map or claimed_direction(name, attrs):
            raise NotUnderstood(f"{name} in {text(attrs, 'units')!r}, which is no length or angle")
        return None
    if not text(attrs, "units"):
        counts = centres[0] in (0, 1) and (np.diff(centres) == 1).all()
        is_called_so = _COUNTER.search(f"{name} {text(attrs, 'long_name')}")
        if is_map or geographic_direction(name, attrs):
            is_counter = counts and is_called_so
        else:  # a part of a swath starts anywhere, and may have been thinned
            is_counter = (counts and is_swath) or (is_called_so and not (centres % 1).any())
        if is_counter:
            raise NotUnderstood(f"{name}, which only counts cells")
    return MapAxis(name, centres.astype(float), attrs)


def _rises(axis: MapAxis) -> bool:
    return (axis.centres[-1] - axis.centres[0]) * units.in_degrees(axis.attrs) > 0


def _implied_plane(
    dims: tuple[str, ...], arrays: dict[str, Variable], mapping: Attributes, is_map: bool
) -> tuple[int, int] | None:
    """The rows and columns of a variable whose coordinates do not name them."""
    named = mapping.get("spatial:dimensions")
    if isinstance(named, list) and len(named) == 2 and all(dim in dims for dim in named):
        return dims.index(named[0]), dims.index(named[1])
    if arrays:
        shared = [at for at, dim in enumerate(dims) if all(dim in a.dims for a in arrays.values())]
        likely = [at for at in shared if not _LAYER_DIMENSION.search(dims[at])]
        if len(found := likely if len(likely) > 1 else shared) > 1:
            return found[-2], found[-1]
    if len(dims) > 1 and (is_map or dims[-2:] == ("y", "x")):
        return len(dims) - 2, len(dims) - 1
    return None


def _turned(source: Source, axis: int) -> Source:
    assert source.cf
    dim, coordinates = source.dims[axis], dict(source.cf.coordinates)
    for name, own in coordinates.items():
        if dim in own.dims:
            flipped = own.then(partial(np.flip, axis=own.dims.index(dim)))
            coordinates[name] = flipped._replace(attrs=grid_attributes.without_grid(own.attrs))
    read = partial(_read_flipped, source.read, axis, source.shape[axis])
    return source._replace(read=read, cf=source.cf._replace(coordinates=coordinates))


def _read_flipped(read: Read, axis: int, size: int, box: Box) -> np.ndarray:
    mirrored = slice(size - box[axis].stop, size - box[axis].start)
    return np.flip(read((*box[:axis], mirrored, *box[axis + 1 :])), axis)


def _with_swath(place: Georeferencing, swath: Swath, note: Note) -> Georeferencing:
    """A projection is trusted only if it agrees, within a cell, at two corners and the centre."""
    height, width = (swath.sizes[dim] for dim in swath.plane)
    for share in (0, 0.5, 1) if min(height, width) > 1 else ():
        row, col = int(share * (height - 2)), int(share * (width - 2))
        if not place.crs or (xy := place.xy(np.array([row]), np.array([col]))) is None:
            break
        lon, lat = swath(area=(slice(row, row + 2), slice(col, col + 2)))
        off, cell = projections.distances(place.crs, *xy, lon.diagonal(), lat.diagonal())
        if off > max(cell, _DATUM_SHIFT_METRES):
            note(
                f"the projection of {swath.file} puts cells {off / 1e3:,.0f} km from their "
                "longitudes and latitudes, so only those are used"
            )
            place = place._replace(crs=None)
    return place._replace(lon_lat=swath)


def _other_causes(container: Container, path: str, place: Georeferencing) -> list[str]:
    """What promises a position, but gives none."""
    variable = container.variables[path]
    absent = [
        name
        for name in text(variable.attrs, "coordinates").split()
        if re.search("lat|lon", name, re.IGNORECASE) and not container.find(name, path)
    ]
    own = [*variable.attrs, *container.groups.get("", {})]
    stated = [key for key in own if _STATES_A_CRS.fullmatch(key)]
    named = (posixpath.basename(other) for other in container.named_by(path))
    unknown = list(filter(_PLACING_NAME.search, named))
    causes = {
        f"a grid mapping, {text(variable.attrs, 'grid_mapping')}, that gives no CRS": (
            grid_mapping.names(variable.attrs) and not place.crs
        ),
        "a CRS, but neither coordinates nor a transform": place.crs,
        f"{' and '.join(variable.lon_lat)}, which do not span rows and columns": variable.lon_lat,
        f"coordinates that are not in the file ({', '.join(absent)})": absent,
        f"{', '.join(stated)} in no grid mapping": stated,
        f"{' and '.join(unknown)}, which CF's attributes do not explain": unknown[1:],
    }
    return [cause for cause, holds in causes.items() if holds]
