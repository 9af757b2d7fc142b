"""Georeferencing from the coordinates of a map's two axes and its grid mapping, and back."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from . import grid_mapping, projections, units
from .attributes import Attributes, NotUnderstood, text
from .axes import geographic_direction
from .georeferencing import WGS84, Georeferencing, Transform

# These say how far, in cells, coordinates may deviate from even spacing. Below the first limit, the
# grid gets a geotransform, which admits Gaussian latitudes and float32 coordinates. Below the
# second, the geotransform alone is kept, and the coordinates are dropped.
_RASTER_UNEVENNESS, _NEGLIGIBLE_UNEVENNESS = 0.05, 1e-6


class MapAxis(NamedTuple):
    name: str
    centres: np.ndarray  # the cells' centres as float64, in the order in which they are read
    attrs: Attributes


def georeferencing(
    rows: MapAxis | None, cols: MapAxis | None, mapping: Attributes
) -> Georeferencing:
    """Derive georeferencing from a map's y and x coordinates and its CF grid mapping.

    The coordinates take precedence over a geotransform in the grid mapping, since that is out of
    date once the array has been cropped or flipped.

    Raises `NotUnderstood` if the grid mapping or the coordinates' units cannot be used.
    """
    stated = grid_mapping.georeferencing(mapping)
    if rows is None or cols is None or stated.gcps:
        return stated._replace(crs=stated.crs or projections.stated(mapping, None))
    ys, xs = rows.centres, cols.centres
    ways = [geographic_direction(axis.name, axis.attrs) for axis in (rows, cols)]
    if ways == ["y", "x"] and (text(rows.attrs, "units") or np.abs(ys).max() <= 90):
        ys, xs = ys * units.in_degrees(rows.attrs), xs * units.in_degrees(cols.attrs)
        ys = _past_the_poles(ys)
        xs = np.unwrap(xs, period=360) if np.abs(np.diff(xs)).max(initial=0) > 180 else xs
        crs: str | None = stated.crs or projections.geographic_from_parameters(mapping)
        crs = WGS84 if crs is None or projections.is_projected(crs) else crs
    elif crs := stated.crs or projections.stated(mapping, units.of(cols.attrs)):
        ys, xs = (a.centres * projections.factor(crs, a.name, a.attrs) for a in (rows, cols))
        if (unit := projections.unit(crs)).is_angle and abs(ys).min() * unit.size > 90:
            raise NotUnderstood(f"a CRS in degrees, but {rows.name} holds no latitudes")
    is_stated = bool(crs or (text(cols.attrs, "units") and text(rows.attrs, "units")))
    place = of_centres(crs, ys, xs, stated.transform)
    return place._replace(rpcs=stated.rpcs, centres=place.centres if is_stated else None)


def _past_the_poles(latitudes: np.ndarray) -> np.ndarray:
    """Restore even spacing to latitudes whose end values were clipped to ±90° by pooling."""
    inner = np.flatnonzero(abs(latitudes) != 90)
    if not 1 < len(inner) < len(latitudes):
        return latitudes
    step = (latitudes[inner[-1]] - latitudes[inner[0]]) / (inner[-1] - inner[0])
    even = latitudes[inner[0]] + step * (np.arange(len(latitudes)) - inner[0])
    is_held = abs(even.clip(-90, 90) - latitudes).max() < abs(step) / 1000
    return np.where(abs(even) > 90 + abs(step) / 1000, even, latitudes) if is_held else latitudes


def of_centres(
    crs: str | None, ys: np.ndarray, xs: np.ndarray, stated: Transform | None
) -> Georeferencing:
    """Build georeferencing from the y and x coordinates of the cells' centres.

    The result has a geotransform if the coordinates are almost evenly spaced. It also stores the
    coordinates themselves, unless the geotransform reproduces them.
    """
    transform, unevenness = _transform(ys, xs, stated)
    centres = None if unevenness < _NEGLIGIBLE_UNEVENNESS else (ys, xs)
    return Georeferencing(
        crs, transform if unevenness < _RASTER_UNEVENNESS else None, centres=centres
    )


def _transform(ys: np.ndarray, xs: np.ndarray, stated: Transform | None) -> tuple[Transform, float]:
    """Return a transform through the first and last centres, and its largest error in cells."""
    lone_steps = [stated[0], stated[4]] if stated else [np.nan, np.nan]
    (left, width, x_error), (top, height, y_error) = map(_even_axis, (xs, ys), lone_steps)
    transform: Transform = (width, 0.0, left, 0.0, height, top)
    if stated is not None and np.allclose(transform, stated, rtol=1e-11, atol=0):
        # Prefer the stated transform, since the fitted one differs only by rounding.
        transform = stated
    return transform, float(np.maximum(x_error, y_error))


def _even_axis(centres: np.ndarray, lone_step: float) -> tuple[float, float, Any]:
    """Fit evenly spaced cells through the first and last of `centres`.

    Return the outer edge of the first cell, the spacing, and the largest misfit of any centre as a
    fraction of a cell. If there is only one centre, the spacing is `lone_step`.
    """
    first, last, count = float(centres[0]), float(centres[-1]), len(centres)
    step = (last - first) / (count - 1) if count > 1 else lone_step
    error = np.abs(centres - np.linspace(first, last, count)).max()
    return first - step / 2, step, error / abs(step) if step else np.nan


def mapping_attributes(place: Georeferencing) -> dict[str, Any]:
    """Return grid mapping attributes with CF's parameters, a WKT, and what rioxarray needs."""
    if not place.crs:
        return dict(grid_mapping.attributes(place))
    crs, parameters = projections.parsed(place.crs), projections.to_parameters(place.crs)
    wkt = place.crs if "[" in place.crs else crs.to_wkt("WKT1_GDAL")
    return parameters | grid_mapping.attributes(place._replace(crs=wkt))


def axes_of(place: Georeferencing, height: int, width: int) -> tuple[MapAxis, ...]:
    """Return the y and x coordinate axes, or an empty tuple if the grid is rotated or unknown."""
    transform = place.transform
    if place.centres is not None:
        ys, xs = place.centres
    elif transform is not None and transform[1] == transform[3] == 0:
        ys = transform[5] + transform[4] * (np.arange(height) + 0.5)
        xs = transform[2] + transform[0] * (np.arange(width) + 0.5)
    else:
        return ()
    if place.crs and (unit := projections.unit(place.crs)).is_angle:
        ys = within_poles(ys, abs(ys[-1] - ys[0]) / (height - 1) if height > 1 else 180, unit.size)
    cf_axes = projections.parsed(place.crs).cs_to_cf() if place.crs else ()
    described = {attrs.get("axis"): attrs for attrs in cf_axes}
    return tuple(
        MapAxis(way.lower(), centres, described.get(way, _plain_axis(way)))
        for way, centres in (("Y", ys), ("X", xs))
    )


def within_poles(latitudes: np.ndarray, heights: Any, degrees: float = 1) -> np.ndarray:
    """Clip the latitudes of cell centres to ±90°, except for cells that lie far beyond a pole.

    A centre is clipped if it is at most one cell height (`heights`) beyond the pole. `degrees` is
    the size of the latitudes' unit in degrees.
    """
    pole = 90 / degrees
    return np.where(abs(latitudes) - heights <= pole, latitudes.clip(-pole, pole), latitudes)


def stated_axis(
    name: str, attrs: Attributes, way: str, crs: str | None
) -> tuple[Attributes, float]:
    """Return CF attributes that mark a coordinate as the "x" or "y" axis (`way`), and a factor.

    Multiplying the coordinate by the factor converts it to the unit of `crs`. GDAL assumes that
    unit, and ignores the attribute `units`.
    """
    if crs and geographic_direction(name, attrs):
        standard_name, side = {"y": ("latitude", "north"), "x": ("longitude", "east")}[way]
        stated = {"standard_name": standard_name, "units": f"degrees_{side}"}
        return {"axis": way.upper(), **attrs, **stated}, units.in_degrees(attrs)
    stated = {**_plain_axis(way.upper()), **attrs}
    if not crs:
        return stated, 1
    unit, own = units.of(attrs), projections.unit(crs)
    if unit is not None and unit.is_angle and not own.is_angle:
        # CF gives a satellite's scan angles in radians.
        return stated | {"units": "rad"}, unit.size * np.pi / 180
    factor = projections.factor(crs, name, attrs)
    return (stated if factor == 1 else stated | {"units": own.spelled}), factor


def _plain_axis(way: str) -> Attributes:
    return {"axis": way, "standard_name": f"projection_{way.lower()}_coordinate"}
