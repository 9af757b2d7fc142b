"""Interpolate 2-D longitudes and latitudes on the sphere where a grid comes near a pole.

Meridians converge there, so the mean of two longitudes is not the longitude of their midpoint.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

# Interpolating longitudes linearly, and not on the sphere, errs by at most about a thousandth of a
# cell as long as neighbouring cells differ by less than this many degrees.
_STEEP_DEGREES = 0.5
_POLAR_LATITUDE = 60
_SAME_DEGREES = 1e-6

# This maps each pooled axis to its windows' centres, counted in cells from the first cell's centre.
Centres = Mapping[int, np.ndarray]


def corrected(
    way: str, plain: Any, given: Any, unit: float, read_partner: Callable[[], Any], centres: Centres
) -> Any:
    """Redo the pooled grid's longitudes (`way="x"`) or latitudes ("y") on the sphere near a pole.

    `given` is the input's coordinate array, and `plain` is its linear interpolation at the windows'
    `centres`. Multiplying either by `unit` gives degrees. `read_partner` returns the input's
    latitudes for longitudes and vice versa, in degrees, and is called only if a pole may be near.

    If each row of the grid has a constant latitude, `plain` is kept, since such a grid is evenly
    spaced in degrees and not on the sphere.
    """
    if way == "x":
        nearest = _neighbours(given, centres)
        steps = (abs(np.subtract(*_pairs(nearest, axis))) * abs(unit) for axis in centres)
        may_be_near = sum((step > _STEEP_DEGREES).any().astype(int) for step in steps) > 0
    else:
        may_be_near = (abs(plain * unit) > _POLAR_LATITUDE).any()
    if isinstance(may_be_near, np.bool_) and not may_be_near:  # A Dask array has to stay lazy.
        return plain
    own, other = _neighbours(given, centres) * unit, _neighbours(read_partner(), centres)
    lon, lat = (own, other) if way == "x" else (other, own)
    changes = (abs(lat - np.take(lat, [0], axis)) > _SAME_DEGREES for axis in range(lat.ndim))
    is_curved = sum(change.any().astype(int) for change in changes) > 1

    lon, lat = np.radians(lon.astype(float)), np.radians(lat.astype(float))
    radius = np.cos(lat)
    vector = radius * np.cos(lon), radius * np.sin(lon), np.sin(lat)
    x, y, z = (_interpolated(part, given.shape, centres) for part in vector)
    exact = latitude = np.degrees(np.arctan2(z, np.hypot(x, y)))
    if way == "x":  # Stay near the input's range of longitudes, such as 0 to 360.
        exact = np.degrees(np.arctan2(y, x))
        exact = exact + 360 * np.round((plain * unit - exact) / 360)
    is_polar = may_be_near & is_curved & (abs(latitude) > _POLAR_LATITUDE)
    return np.where(is_polar, exact / unit, plain).astype(plain.dtype)


def _nearest_cells(centres: np.ndarray, size: int) -> np.ndarray:
    """Return the cells before and after each centre, or the last two if it lies past an end."""
    before = np.floor(centres).clip(0, max(size - 2, 0))
    after = np.minimum(before + (centres != before), size - 1)
    return np.stack([before, after], axis=1).astype(np.int64)


def _neighbours(values: Any, centres: Centres) -> Any:
    """Pick from `values` the cells just before and just after each pooling window's centre.

    Along each pooled axis, entries 2i and 2i + 1 of the result are the two cells for window i.
    """
    for axis, along in centres.items():
        values = np.take(values, _nearest_cells(along, values.shape[axis]).ravel(), axis)
    return values


def _pairs(neighbours: Any, axis: int) -> list[Any]:
    return [neighbours[(slice(None),) * axis + (slice(start, None, 2),)] for start in (0, 1)]


def _interpolated(neighbours: Any, shape: tuple[int, ...], centres: Centres) -> Any:
    """Interpolate linearly between the `neighbours` that were taken from an array of `shape`."""
    for axis, along in centres.items():
        before, after = _pairs(neighbours, axis)
        weights = along - _nearest_cells(along, shape[axis])[:, 0]
        neighbours = before + (after - before) * weights.reshape(-1, *[1] * (len(shape) - axis - 1))
    return neighbours
