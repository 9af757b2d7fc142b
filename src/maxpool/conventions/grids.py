"""From the coordinates of a map's two axes, and its grid mapping, to a placement."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np

from .. import extras
from . import grid_mapping
from .attributes import Attributes, number, text
from .axes import geographic_direction
from .georeferencing import WGS84, Georeferencing, Transform

# In cells. Gaussian latitudes, and coordinates stored as float32, are even enough for a raster.
_RASTER_UNEVENNESS, _NEGLIGIBLE_UNEVENNESS = 0.05, 1e-6
_METRES = {
    **dict.fromkeys(["m", "meter", "meters", "metre", "metres"], 1.0),
    **dict.fromkeys(["km", "kilometer", "kilometers", "kilometre", "kilometres"], 1000.0),
}
_RADIANS = ("rad", "radian", "radians")
_EQUATOR_KM = 40_075


class MapAxis(NamedTuple):
    name: str
    centres: np.ndarray  # float64, in the order in which the cells are seen
    attrs: Attributes


def georeferencing(
    rows: MapAxis | None, cols: MapAxis | None, mapping: Attributes
) -> Georeferencing:
    """Coordinates come before a `GeoTransform`, which is stale after a crop or a flip."""
    stated = grid_mapping.georeferencing(mapping)
    units = text(cols.attrs, "units").lower() if cols else ""
    crs = stated.crs or _crs_of_parameters(mapping, units)
    if rows is None or cols is None or stated.gcps:
        return stated._replace(crs=crs)
    ys, xs = rows.centres, cols.centres
    ways = [geographic_direction(axis.name, axis.attrs) for axis in (rows, cols)]
    if ways == ["y", "x"] and (text(rows.attrs, "units") or np.abs(ys).max() <= 90):
        xs = np.unwrap(xs, period=360) if np.abs(np.diff(xs)).max(initial=0) > 180 else xs
        crs = WGS84 if crs is None or crs.startswith("PROJC") else crs
    elif crs:
        factor = _to_crs_units(crs, units, mapping)
        ys, xs = ys * factor, xs * factor
    transform, unevenness = _transform(ys, xs, stated.transform)
    is_stated = crs or (units and text(rows.attrs, "units"))
    centres = (ys, xs) if is_stated and not unevenness < _NEGLIGIBLE_UNEVENNESS else None
    even = transform if unevenness < _RASTER_UNEVENNESS else None
    return Georeferencing(crs, even, (), stated.rpcs, centres)


def _crs_of_parameters(mapping: Attributes, units: str) -> str | None:
    if not text(mapping, "grid_mapping_name"):
        return None
    parameters = {key: np.asarray(value).tolist() for key, value in mapping.items()}
    if parameters["grid_mapping_name"] == "latitude_longitude" and not (
        parameters.keys() & {"semi_major_axis", "earth_radius", "longitude_of_prime_meridian"}
    ):
        return WGS84
    origin = {key: number(mapping, key, 0) for key in ("false_easting", "false_northing")}
    # CF gives these in the axes' unit, but many files with axes in km give them in metres.
    if max(map(abs, origin.values())) < _EQUATOR_KM:
        parameters |= {key: value * _METRES.get(units, 1) for key, value in origin.items() if value}
    pyproj = extras.require("pyproj", "a grid mapping")
    try:
        return pyproj.CRS.from_cf(parameters).to_wkt()
    except (pyproj.exceptions.CRSError, KeyError, TypeError, ValueError) as error:
        warnings.warn(f"the grid mapping is not understood, so not used ({error})", stacklevel=2)
        return None


def _to_crs_units(crs: str, units: str, mapping: Attributes) -> float:
    if units in _RADIANS:  # a geostationary satellite's scan angles
        return number(mapping, "perspective_point_height", 1)
    if _METRES.get(units, 1) == 1:
        return 1
    return _METRES[units] / _parsed(crs).axis_info[0].unit_conversion_factor


def _transform(ys: np.ndarray, xs: np.ndarray, stated: Transform | None) -> tuple[Transform, float]:
    """The even grid through the first and last cells, and how far others lie from it, in cells."""
    lone_steps = [stated[0], stated[4]] if stated else [np.nan, np.nan]
    (left, width, x_error), (top, height, y_error) = map(_even_axis, (xs, ys), lone_steps)
    transform: Transform = (width, 0.0, left, 0.0, height, top)
    if stated is not None and np.allclose(transform, stated, rtol=1e-11, atol=0):
        transform = stated  # the same, less the rounding of the coordinates
    return transform, float(np.maximum(x_error, y_error))


def _even_axis(centres: np.ndarray, lone_step: float) -> tuple[float, float, Any]:
    first, last, count = float(centres[0]), float(centres[-1]), len(centres)
    step = (last - first) / (count - 1) if count > 1 else lone_step
    error = np.abs(centres - np.linspace(first, last, count)).max()
    return first - step / 2, step, error / abs(step) if step else np.nan


def mapping_attributes(place: Georeferencing) -> dict[str, Any]:
    """A grid mapping for readers of CF's parameters, of a WKT, and for rioxarray."""
    if not place.crs:
        return dict(grid_mapping.attributes(place))
    crs = _parsed(place.crs)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of parameters that CF has no name for; the WKT has them
        parameters = crs.to_cf()
    wkt = place.crs if "[" in place.crs else crs.to_wkt("WKT1_GDAL")
    return parameters | grid_mapping.attributes(place._replace(crs=wkt))


def axes_of(place: Georeferencing, height: int, width: int) -> tuple[MapAxis, ...]:
    """The coordinates of the rows and of the columns; none if the grid is rotated, or has none."""
    transform = place.transform
    if place.centres is not None:
        ys, xs = place.centres
    elif transform is not None and transform[1] == transform[3] == 0:
        ys = transform[5] + transform[4] * (np.arange(height) + 0.5)
        xs = transform[2] + transform[0] * (np.arange(width) + 0.5)
    else:
        return ()
    described = (
        {attrs.get("axis"): attrs for attrs in _parsed(place.crs).cs_to_cf()} if place.crs else {}
    )
    return tuple(
        MapAxis(way.lower(), centres, described.get(way, _plain_axis(way)))
        for way, centres in (("Y", ys), ("X", xs))
    )


def stated_axis(
    name: str, attrs: Attributes, way: str, crs: str | None
) -> tuple[Attributes, float]:
    """`attrs` of the axis along `way` as every reader knows them, and a factor for its values.

    GDAL takes the values to be in the unit of the `crs`, whatever their own is said to be.
    """
    if crs and geographic_direction(name, attrs):
        standard_name, side = {"y": ("latitude", "north"), "x": ("longitude", "east")}[way]
        stated = {"standard_name": standard_name, "units": f"degrees_{side}"}
        return {"axis": way.upper(), **attrs, **stated}, 1
    units, stated = text(attrs, "units").lower(), {**_plain_axis(way.upper()), **attrs}
    factor = _to_crs_units(crs, units, {}) if crs else 1
    return (stated | {"units": "m"} if factor == _METRES["km"] else stated), factor


def _plain_axis(way: str) -> Attributes:
    return {"axis": way, "standard_name": f"projection_{way.lower()}_coordinate"}


def _parsed(crs: str) -> Any:
    return extras.require("pyproj", "a grid mapping").CRS(crs)
