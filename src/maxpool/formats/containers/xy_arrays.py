"""Georeference a grid by 2-D arrays of projected x and y, as rotated model grids have."""

from __future__ import annotations

import posixpath
import re
from functools import partial

import numpy as np

from ...boxes import Box
from ...labels import projections
from ...labels.axes import claimed_direction, geographic_direction, has_map_units
from ...labels.coordinates import Coordinate
from ...labels.description import LAT, LON, Description, X, Y
from ...labels.georeferencing import Georeferencing, Transform
from .variables import Container

_USUAL_NAMES = {
    "x": re.compile(r"x(c|z|_?coord\w*|_?utm)?|(utm_?)?easting|utm_?x", re.IGNORECASE),
    "y": re.compile(r"y(c|z|_?coord\w*|_?utm)?|(utm_?)?northing|utm_?y", re.IGNORECASE),
}
# 2-D arrays of x and y are replaced by an affine transform, if no point deviates from that
# transform by this fraction of a cell or more.
_UNEVENNESS = 0.05


def find(container: Container, path: str) -> list[str]:
    """Find the two 2-D variables that hold the projected x and y of the variable at `path`.

    Look first among that variable's coordinates, and then among the other variables of its group.
    Return their paths within the file, or an empty list.
    """
    sizes, group = container.variables[path].sizes.items(), posixpath.dirname(path)
    beside = [other for other in container.variables if posixpath.dirname(other) == group]
    for paths in (container.coordinates(path), beside):
        fitting = [
            other
            for other in paths
            if len(own := container.variables[other].sizes) == 2 and own.items() <= sizes
        ]
        pair = [other for way in "xy" for other in fitting if _runs(way, container, other)]
        dims = {container.variables[other].dims for other in pair}
        is_pair = len(pair) == 2 and _runs("x", container, pair[0]) != _runs(
            "x", container, pair[1]
        )
        if is_pair and len(dims) == 1 and path not in pair:
            return pair
    return []


def _runs(way: str, container: Container, path: str) -> bool:
    name, attrs = posixpath.basename(path), container.variables[path].attrs
    if geographic_direction(name, attrs) or not has_map_units(attrs):
        return False
    claimed = claimed_direction(name, attrs)
    return claimed == way if claimed else bool(_USUAL_NAMES[way].fullmatch(name))


def located(array: Description, names: list[str], crs: str | None) -> Description:
    """Georeference the array by its two coordinates `names`, which hold x and y in `crs`."""
    x, y = (_in_unit_of(crs, name, array.coords[name]) for name in names)
    array = array._replace(map_dims=tuple(dim for dim in array.dims if dim in x.dims))
    x, y = (
        coordinate.broadcast({d: array.sizes[d] for d in array.map_dims}) for coordinate in (x, y)
    )
    if transform := _transform(x.values, y.values):
        return array._replace(georeferencing=Georeferencing(crs, transform))
    coords = {X: x, Y: y}
    if crs:
        for at, (name, side) in enumerate(((LON, "east"), (LAT, "north"))):
            read = partial(_read_degrees, crs, x, y, at)
            coords[name] = Coordinate(x.dims, x.shape, read, {"units": f"degrees_{side}"})
    return array.with_coords(coords)


def _in_unit_of(crs: str | None, name: str, coordinate: Coordinate) -> Coordinate:
    factor = projections.factor(crs, name, coordinate.attrs) if crs else 1
    return coordinate.mapped(partial(np.multiply, np.float64(factor)))._replace(attrs={})


def _transform(x: np.ndarray, y: np.ndarray) -> Transform | None:
    height, width = x.shape
    if min(height, width) < 2:
        return None
    terms, errors = [], []
    for values in (x, y):
        first = values[0, 0]
        across, down = (values[0, -1] - first) / (width - 1), (values[-1, 0] - first) / (height - 1)
        even = first + across * np.arange(width) + down * np.arange(height)[:, None]
        terms += [across, down, first - (across + down) / 2]
        errors.append(abs(values - even).max())
    a, b, _, d, e, _ = terms
    cell = abs(a * e - b * d) / max(np.hypot(a, d), np.hypot(b, e), 1e-300)
    return tuple(map(float, terms)) if np.max(errors) < _UNEVENNESS * cell else None


def _read_degrees(crs: str, x: Coordinate, y: Coordinate, at: int, box: Box) -> np.ndarray:
    return projections.to_degrees(crs, x.read(box), y.read(box))[at]
