"""Find which axes of a variable are a map's rows and columns, and where its cells lie."""

from __future__ import annotations

import posixpath
import re
from functools import cache, partial

import numpy as np

from ...labels import grid_mapping, grids, positions, projections, units
from ...labels.attributes import Attributes, NotUnderstood, text
from ...labels.axes import claimed_direction, geographic_direction, has_map_units, map_axes
from ...labels.coordinates import Coordinate
from ...labels.description import LAT, LON, Description
from ...labels.georeferencing import Georeferencing
from ...labels.grids import MapAxis
from ...reporting import Note
from . import crs, xy_arrays
from .variables import Container, Variable, as_coordinate

_COUNTER = re.compile(r"scan(?!\w*[ _]angle)|pixel(?![ _]cent)|index", re.IGNORECASE)
_STATES_A_CRS = re.compile(r"crs|epsg(_code)?|proj4\w*", re.IGNORECASE)
_PLACING_NAME = re.compile(r"(^|_)x?l(at|on)|^[xy]_?coord|^(east|north)ing", re.IGNORECASE)
_LAYER_DIMENSION = re.compile("^t$|time|band|chan|lev|bin", re.IGNORECASE)


def georeferenced(
    array: Description, container: Container, path: str, file: str, note: Note
) -> Description:
    """Return `array`, which describes the variable at `path`, with georeferencing added.

    The result says which two axes are the rows and columns, and where the cells lie on the Earth.
    """
    dims, paths = array.dims, container.variables[path].lon_lat
    pair = {posixpath.basename(other): container.variables[other] for other in paths}
    arrays = pair if all(len(variable.dims) > 1 for variable in pair.values()) else {}
    mapping = crs.main_mapping(array, container, path)
    is_map = bool(
        grid_mapping.names(array.attrs)
        or grid_mapping.USUAL_NAME in array.coords
        or grid_mapping.georeferencing(mapping).crs
    )
    if not (grid_mapping.georeferencing(mapping).crs or text(mapping, "grid_mapping_name")):
        statements = map(projections.spelled_out, (mapping, *crs.other_statements(container, path)))
        if stated := next(filter(None, statements), None):
            mapping = {**mapping, "crs": stated}
    has_crs = is_map or bool(container.grid_mappings(path) or text(mapping, "crs"))
    names = _axis_coordinates(array, pair)
    causes: list[str] = []  # collects the reasons why the variable may have no georeferencing

    @cache
    def axis(at: int | None) -> MapAxis | None:
        try:
            name = None if at is None else names.get(dims[at])
            return _map_axis(name, array.coords[name], is_map, bool(arrays)) if name else None
        except NotUnderstood as error:
            causes.append(str(error))
            return None

    attrs = {dim: array.coords[name].attrs for dim, name in names.items()}
    rows, cols = map_axes(dims, attrs, is_map=has_crs)
    # Parse the coordinates of both axes before reading `causes`. If either is unusable, parsing it
    # appends to `causes`, and the two axes are then not taken as the map's rows and columns.
    northing, _ = axis(rows), axis(cols)
    plane = None if causes or rows is None or cols is None else (rows, cols)
    if plane := plane or _implied_plane(dims, arrays, mapping, is_map):
        place = _by_axes(axis(plane[0]), axis(plane[1]), mapping, causes)
        array = array._replace(map_dims=(dims[plane[0]], dims[plane[1]]), georeferencing=place)
    if not any(array.georeferencing._replace(crs=None)):
        array = _by_xy_arrays(array, container, path, file, mapping, causes)
    if plane and plane[0] > plane[1]:
        array = array._replace(encoding={**array.encoding, "columns_first": True})
    place = array.georeferencing
    # Rows may later be flipped to put north at the top, but only in georeferenced data. An ordinary
    # picture keeps its row order, even if it has an axis named y.
    if place.crs or (northing and not causes):
        array = array._replace(encoding={**array.encoding, "north_up": True})
    if (
        array.map_dims
        and arrays
        and all(set(array.map_dims) <= set(v.dims) for v in arrays.values())
    ):
        lon, lat = (as_coordinate(file, name, variable) for name, variable in arrays.items())
        positions = {LON: _in_degrees(lon, "degrees_east"), LAT: _in_degrees(lat, "degrees_north")}
        return _checked_against_positions(array.with_coords(positions), file, note)
    if not ((place.crs and any(place._replace(crs=None))) or place.rpcs or LON in array.coords):
        for cause in (causes or _other_causes(container, path, place))[:1]:
            note(f"{file} has {cause}, so it has no longitudes and latitudes")
    return array


def implied_dims(container: Container, path: str) -> tuple[str, ...]:
    """Make up axis names that end in "y" and "x", for a variable whose axes have no names.

    Return () unless the variable's attributes hold georeferencing or name a grid mapping.
    """
    variable = container.variables[path]
    attrs, others = variable.attrs, len(variable.shape) - 2
    is_map = grid_mapping.names(attrs) or any(grid_mapping.georeferencing(attrs))
    plane = ("y", "x") if is_map and others >= 0 else ()
    return plane and (*(f"dim_{axis}" for axis in range(others)), *plane)


def _by_axes(
    ys: MapAxis | None, xs: MapAxis | None, mapping: Attributes, causes: list[str]
) -> Georeferencing:
    """Derive georeferencing from a grid's y and x coordinates and its CF grid mapping.

    If the grid mapping cannot be used, the result has no CRS, and the reason is appended to
    `causes`.
    """
    try:
        return grids.georeferencing(ys, xs, mapping)
    except NotUnderstood as error:
        causes.append(str(error))
        return grids.georeferencing(ys, xs, {})


def _by_xy_arrays(
    array: Description,
    container: Container,
    path: str,
    file: str,
    mapping: Attributes,
    causes: list[str],
) -> Description:
    paths = xy_arrays.find(container, path)
    pair = {posixpath.basename(p): as_coordinate(file, p, container.variables[p]) for p in paths}
    if not pair:
        return array
    array = array.with_coords({name: c for name, c in pair.items() if name not in array.coords})
    try:
        unit = units.of(container.variables[paths[0]].attrs)
        stated = grid_mapping.georeferencing(mapping).crs or projections.stated(mapping, unit)
        causes += [] if stated else [f"{' and '.join(pair)} in no known CRS"]
        return xy_arrays.located(array, list(pair), stated)
    except NotUnderstood as error:
        causes.append(str(error))
        return xy_arrays.located(array, list(pair), None)


def _axis_coordinates(array: Description, pair: dict[str, Variable]) -> dict[str, str]:
    """Map each dimension to the name of the coordinate variable that gives positions along it.

    If the longitude and latitude in `pair` are 1-D, they are preferred to the variables named after
    the dimensions, unless those declare themselves to be x or y axes in suitable units.
    """
    own = {
        dim: dim for dim in array.dims if dim in array.coords and array.coords[dim].dims == (dim,)
    }
    lines = {array.dims[0]: name for name, array in pair.items() if len(array.dims) == 1}
    # Latitude and longitude along one dimension mean a track or stations, not a grid.
    if len(lines) < 2:
        return own
    attrs = {dim: array.coords[dim].attrs for dim in own}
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
    centres, attrs = coordinate.values, coordinate.attrs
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
        else:
            # A variable that merely numbers a swath's pixels need not count 0, 1, 2. In a subset of
            # the swath, it may start anywhere and skip numbers.
            is_counter = (counts and is_swath) or (is_called_so and not (centres % 1).any())
        if is_counter:
            raise NotUnderstood(f"{name}, which only counts cells")
    return MapAxis(name, centres.astype(float), attrs)


def _implied_plane(
    dims: tuple[str, ...], arrays: dict[str, Variable], mapping: Attributes, is_map: bool
) -> tuple[int, int] | None:
    """Return which two axes are the rows and columns, for a variable without x and y coordinates.

    The clues are the attribute `spatial:dimensions`, the axes of the longitude and latitude
    `arrays`, and the order of the axes. Return None if there is no clue.
    """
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


def _in_degrees(coordinate: Coordinate, unit: str) -> Coordinate:
    if (size := units.in_degrees(coordinate.attrs)) != 1:
        coordinate = coordinate.mapped(partial(np.multiply, np.float64(size)))
    return coordinate._replace(attrs={"units": unit})


def _checked_against_positions(array: Description, file: str, note: Note) -> Description:
    """Drop the CRS, with a note, if it contradicts the file's longitude and latitude arrays.

    Both the first and the last layer are checked.
    """
    place, cells = array.georeferencing, positions.sample_cells(*array.plane_shape)
    changing = {dim: n for dim, n in array.layer_sizes.items() if dim in array.coords[LON].dims}
    for is_last in {False, bool(changing)} if place.crs else ():
        layer = {dim: np.array(is_last * (n - 1)) for dim, n in array.layer_sizes.items()}
        samples = dict(zip(array.map_dims, cells, strict=True))
        lon, lat = (
            array.coords[name].take(layer, ()).take(samples, ["neighbour", "sample"]).values
            for name in (LON, LAT)
        )
        if off := positions.misplacement(place, cells, lon, lat):
            note(
                f"the projection of {file} puts cells up to {off:,.0f} m from their "
                "longitudes and latitudes, so only those are used"
            )
            return array._replace(georeferencing=place._replace(crs=None))
    return array


def _other_causes(container: Container, path: str, place: Georeferencing) -> list[str]:
    """List the flaws in a variable's metadata that may explain why it has no georeferencing.

    One example is a `coordinates` attribute that names arrays which are not in the file.
    """
    variable = container.variables[path]
    absent = [
        name
        for name in text(variable.attrs, "coordinates").split()
        if re.search("lat|lon", name, re.IGNORECASE) and not container.find(name, path)
    ]
    own = [*variable.attrs, *container.groups.get("", {})]
    stated = [key for key in own if _STATES_A_CRS.fullmatch(key)]
    named = (posixpath.basename(p) for p in container.named_by(path) if p not in variable.lon_lat)
    unknown = list(filter(_PLACING_NAME.search, named))
    # Longitude and latitude that share a single dimension describe stations or a mesh. Such data
    # has no rows and columns, so their absence is not reported as a flaw.
    spans_several = len({dim for p in variable.lon_lat for dim in container.variables[p].dims}) > 1
    causes = {
        f"a grid mapping, {text(variable.attrs, 'grid_mapping')}, that gives no CRS": (
            grid_mapping.names(variable.attrs) and not place.crs
        ),
        "a CRS, but neither coordinates nor a transform": place.crs,
        f"{' and '.join(variable.lon_lat)}, which do not span rows and columns": spans_several,
        f"coordinates that are not in the file ({', '.join(absent)})": absent,
        f"{', '.join(stated)}, but no map axes or no CRS that is understood": stated,
        f"{' and '.join(unknown)}, which CF's attributes do not explain": unknown[1:],
    }
    return [cause for cause, holds in causes.items() if holds]
