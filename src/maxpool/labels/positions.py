"""Compare arrays of longitude and latitude, with each other and with a projection."""

from __future__ import annotations

import numpy as np

from . import projections
from .georeferencing import Georeferencing

_TOLERANCE = 0.1  # Positions at most this many cells apart count as the same.
_FLOAT32_ROUNDING = 2e-7
# This many cells are sampled along each side. An even number avoids a polar grid's pole.
_SAMPLES = 4


def agree(one: np.ndarray, other: np.ndarray) -> bool:
    """Return whether two arrays of longitudes, or of latitudes, agree to a tenth of a cell."""
    if one.shape != other.shape:
        return False
    cell = np.zeros(one.shape)
    for axis in (axis for axis, size in enumerate(one.shape) if size > 1):
        steps = _apart(one, np.roll(one, 1, axis))
        cell = np.hypot(cell, np.nan_to_num(np.fmin(steps, np.roll(steps, -1, axis))))
    allowed = np.maximum(_TOLERANCE * cell, _FLOAT32_ROUNDING * abs(one))
    return bool(((_apart(one, other) <= allowed) | (np.isnan(one) & np.isnan(other))).all())


def _apart(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return abs((np.subtract(one, other, dtype=float) + 180) % 360 - 180)


def sample_cells(height: int, width: int) -> np.ndarray:
    """Return the rows and columns of a lattice of cells at which to check a grid's projection.

    Each cell comes with a vertical and a horizontal neighbour, from which its size is measured.
    """
    lattice = np.meshgrid(*(np.linspace(0, n - 1, _SAMPLES, dtype=int) for n in (height, width)))
    rows, cols = (cells.ravel() for cells in lattice)
    return np.array([[rows, abs(rows - 1) % height, rows], [cols, cols, abs(cols - 1) % width]])


def misplacement(
    place: Georeferencing, cells: np.ndarray, lon: np.ndarray, lat: np.ndarray
) -> float:
    """Return how far, in metres, the projection `place` puts any of `cells` from its `lon`, `lat`.

    `cells` comes from `sample_cells`. Distances of up to a tenth of a cell are ignored, and so are
    those that the rounding of `lon` and `lat` can explain. The result is 0 if no others remain.
    """
    if not place.crs or (xy := place.xy(*cells[:, 0])) is None:
        return 0
    own = np.array([lon, lat], float)
    off = projections.metres(own[:, 0], projections.to_degrees(place.crs, *xy))
    sides = np.array([projections.metres(own[:, 0], own[:, at]) for at in (1, 2)])
    cell = np.fmin.reduce(np.where(sides > 0, sides, np.nan))
    rounding = projections.metres(own[:, 0], own[:, 0] - np.spacing([lon[0], lat[0]]))
    return off.max(where=off > np.maximum(_TOLERANCE * cell, rounding), initial=0)
