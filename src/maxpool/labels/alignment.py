"""Find out whether two files lie on one grid, and if not, how they differ."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import extras
from . import positions
from .georeferencing import Georeferencing, Grid, Transform

_TOLERANCE = 0.01  # Grids may differ by this fraction of a pixel, to allow for float32 coordinates.
_ARRAYS = "longitudes and latitudes"


def spelled(sizes: tuple[int, ...]) -> str:
    return " x ".join(map(str, sizes))


def grid_difference(one: Grid, other: Grid) -> str | None:
    """Describe how the grid `one` differs from `other`, or return None if they match.

    Georeferencing that only one of them has does not count as a difference.
    """
    if one.shape != other.shape:
        return f"its size is {spelled(one.shape)} pixels, not {spelled(other.shape)}"
    return place_difference(one.georeferencing, other.georeferencing, one.shape)


def place_difference(
    one: Georeferencing, other: Georeferencing, shape: tuple[int, ...]
) -> str | None:
    """Describe how two georeferencings of a raster of `shape` differ, or return None."""
    if one.crs and other.crs and one.crs != other.crs:
        parse = extras.require("pyproj", "comparing two grids").CRS
        first, second = parse(one.crs), parse(other.crs)
        if not first.equals(second, ignore_axis_order=True):
            return f"its CRS is {crs_name(first)}, not {crs_name(second)}"
    if one.transform and other.transform:
        return _transform_difference(one.transform, other.transform, shape)
    ours, theirs = _ways_of_placing(one), _ways_of_placing(other)
    for way in ours:
        if way in theirs:
            pair = ours[way](), theirs[way]()
            is_same = all(map(positions.agree, *pair)) if way == _ARRAYS else _are_close(*pair)
            return None if is_same else f"its {way} differ"
    if ours and theirs:
        return f"it is georeferenced by its {next(iter(ours))}, not by {next(iter(theirs))}"
    return None


def crs_name(crs: Any) -> str:
    crs = extras.require("pyproj", "naming a CRS").CRS(crs)
    code = crs.to_authority(min_confidence=100)
    return f"{':'.join(code)} ({crs.name})" if code else " ".join(crs.to_wkt().split())


def _transform_difference(one: Transform, other: Transform, shape: tuple[int, ...]) -> str | None:
    a, b, _, d, e, _ = other
    slack = _TOLERANCE * min(np.hypot(a, d), np.hypot(b, e))
    height, width = shape
    drift = np.abs(np.subtract(one, other)) * [width, height, 1, width, height, 1]
    for name, terms in (("pixel size", [0, 4]), ("rotation", [1, 3]), ("origin", [2, 5])):
        if not drift[terms].max() <= slack:
            pairs = ("({:.12g}, {:.12g})".format(*np.take(t, terms)) for t in (one, other))
            return "its {} is {}, not {}".format(name, *pairs)
    return None


def _ways_of_placing(place: Georeferencing) -> dict[str, Callable[[], Any]]:
    """Map each kind of georeferencing that `place` has to a function that reads its numbers."""
    rpcs = sorted((place.rpcs or {}).items())
    ways: dict[str, Any] = {
        "coordinates": place.centres and (lambda: place.centres),
        "transform": place.transform and (lambda: place.transform),
        "ground control points": place.gcps and (lambda: sorted(p[:4] for p in place.gcps)),
        "RPCs": rpcs and (lambda: [value for name, value in rpcs if not name.startswith("err")]),
        _ARRAYS: place.lon_lat,
        "arrays of x and y": place.xy_arrays,
    }
    return {way: numbers for way, numbers in ways.items() if numbers}


def _are_close(ours: Any, theirs: Any) -> bool:
    return len(ours) == len(theirs) and all(
        # The tolerance allows for float32 rounding.
        np.allclose(a, b, rtol=2e-7, atol=1e-9, equal_nan=True)
        for a, b in zip(ours, theirs, strict=True)
    )
