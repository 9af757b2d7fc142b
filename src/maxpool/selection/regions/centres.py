"""Where the centres of a source's pixels lie, in the CRS of a region."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from ... import extras
from ...forking import library_call
from ...labels.georeferencing import WGS84, Georeferencing, Grid

_PURPOSE = "placing a box or a mask"


class Centres:
    """Takes rows and columns of any shape, and gives x and y. They are NaN off the Earth.

    Pixels lie where `peaks` says that they do. Longitudes are from -180 to 180 degrees.
    """

    def __init__(self, source: Grid, crs: str | None, what: str) -> None:
        place = source.georeferencing
        is_grid = place.transform is not None or place.centres is not None
        if not (is_grid or place.gcps or place.lon_lat or place.rpcs):
            raise ValueError(
                f"{what} cannot be placed on {source.name}, which is not georeferenced"
            )
        self._by_axes = is_grid and bool(place.crs or not crs)
        self._by_arrays = not self._by_axes and place.lon_lat is not None
        own = place.crs if self._by_axes else WGS84
        if not self._by_axes and not self._by_arrays and "lon" not in _located(place, [], []):
            raise ValueError(f"{what} cannot be placed on {source.name}, which has no known CRS")
        if own and not crs:
            raise ValueError(f"{what} has no CRS, so it cannot be placed on {source.name}")
        self._arrays = place.lon_lat() if self._by_arrays and place.lon_lat else ()
        self._place, self._crs, self._transformer = place, crs, None
        if own and crs and own != crs:
            self._transformer = _transformer(own, crs, f"{what} cannot be placed on {source.name}")
        self.turn = full_turn(crs)

    @property
    def is_smooth(self) -> bool:
        """Whether a few pixels tell where those between them lie. A swath may have gaps."""
        return not self._by_arrays

    @property
    def transform(self) -> tuple[float, ...] | None:
        """The source's own, if nothing else is needed. It leaves longitudes as they are."""
        is_direct = self._by_axes and self._transformer is None and self._place.centres is None
        return self._place.transform if is_direct else None

    def __call__(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        rows, cols = np.broadcast_arrays(rows, cols)
        shape, rows, cols = rows.shape, rows.ravel(), cols.ravel()
        found: Any
        if self._by_axes:
            found = self._place.xy(rows, cols)
        elif self._by_arrays:
            found = [cells[rows, cols] for cells in self._arrays]
        else:
            found = list(map(_located(self._place, rows, cols).get, ("lon", "lat")))
        xy = np.array(found, float)
        if self._transformer is not None:
            with library_call():
                self._transformer.transform(*xy, inplace=True)
        xy[:, ~np.isfinite(xy).all(0)] = np.nan
        if self.turn and (abs(xy[0]) > self.turn / 2).any():
            xy[0] -= self.turn * np.round(xy[0] / self.turn)
        return xy.reshape(2, *shape)

    def back(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """As `to_pixels`, from the region's CRS. It may fail far from the grid, or not be known."""
        place = self._place
        if not (place.crs and self._crs and (place.transform or place.gcps)) or place.centres:
            return np.full((2, *x.shape), np.nan)
        if transformer := _transformer(self._crs, place.crs, "a mask cannot be placed"):
            with library_call():
                x, y = transformer.transform(x, y)
        with np.errstate(invalid="ignore"):
            return to_pixels(place, x, y)


def to_pixels(place: Georeferencing, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The columns and rows, counted from the grid's corner, of points in its own CRS."""
    if place.centres is not None:
        return np.array([_along(place.centres[1], x), _along(place.centres[0], y)])
    if place.transform is None:
        return np.array(_by_control_points(place, x, y))
    matrix = np.reshape(place.transform, (2, 3))
    (a, b), (d, e) = np.linalg.inv(matrix[:, :2])
    x, y = x - matrix[0, 2], y - matrix[1, 2]
    return np.array([a * x + b * y, d * x + e * y])


def _along(centres: np.ndarray, at: np.ndarray) -> np.ndarray:
    """On an uneven axis, whose cells meet half way between their centres."""
    beyond = np.pad(centres, 1, "reflect", reflect_type="odd")
    edges, way = (beyond[1:] + beyond[:-1]) / 2, np.sign(centres[-1] - centres[0])
    return np.interp(at * way, edges * way, np.arange(len(edges)), left=-1)


def _by_control_points(
    place: Georeferencing, x: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    from rasterio.transform import GCPTransformer

    from ...formats.rasters import gdal
    from ...formats.rasters.profile import control_points

    found, known = np.full((2, *x.shape), np.nan), np.isfinite(x)
    points = control_points(list({point[:2]: point for point in place.gcps}.values()))
    if known.any():
        with gdal.checked(), GCPTransformer(points, tps=True) as transformer:
            found[:, known] = transformer.rowcol(x[known], y[known], op=np.positive)
    return found[1], found[0]


def _located(place: Georeferencing, rows: Any, cols: Any) -> dict[str, np.ndarray]:
    extras.require("rasterio", _PURPOSE)
    from ..locating import locate

    return locate(place, np.asarray(rows, np.int64), np.asarray(cols, np.int64))


def _pyproj() -> Any:
    with library_call():
        return extras.require("pyproj", _PURPOSE)


def _transformer(own: str, crs: str, failure: str) -> Any:
    """None if the two are one CRS in different words."""
    pyproj = _pyproj()
    try:
        with library_call():
            if pyproj.CRS(own).equals(crs, ignore_axis_order=True):
                return None
            return pyproj.Transformer.from_crs(own, crs, always_xy=True)
    except pyproj.exceptions.ProjError:
        names = (pyproj.CRS(each).name for each in (own, crs))
        raise ValueError("{}: nothing relates the CRS {} to {}".format(failure, *names)) from None


@lru_cache(16)
def full_turn(crs: str | None) -> float | None:
    """360 for a CRS in degrees, or as much in its own angles. None for any other."""
    if not crs:
        return None
    with library_call():
        parsed = _pyproj().CRS(crs)
        radians = parsed.axis_info[0].unit_conversion_factor if parsed.is_geographic else None
    return radians and round(2 * np.pi / radians, 9)


def goes_round(source: Grid) -> bool:
    """Whether the columns go evenly round the Earth, so that the first follows the last."""
    place, (height, width) = source.georeferencing, (1, *source.shape)[-2:]
    if not (place.transform or place.centres or place.lon_lat) or width < 3:
        return False
    for cols in (np.array([0, 1, width - 1]), np.arange(width)):  # the first rules out most grids
        rows = np.unique([height // 4, height // 2, 3 * height // 4])
        found = _located(place, rows.repeat(len(cols)), np.tile(cols, len(rows)))
        if "lon" not in found:
            return False
        lon, lat = (found[name].reshape(len(rows), -1) for name in ("lon", "lat"))
        step, slack = 360 / width, 360 / width / 20  # for coordinates stored as float32
        drifts = ((lon - lon[:, :1] - way * step * cols + 180) % 360 - 180 for way in (1, -1))
        if not (np.ptp(lat, axis=1).max() < slack and any(abs(d).max() < slack for d in drifts)):
            return False
    return True
