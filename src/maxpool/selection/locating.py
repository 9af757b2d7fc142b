"""Convert between the pixels of a grid and coordinates on the ground."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import numpy as np

from .. import extras
from ..forking import library_call
from ..labels.georeferencing import WGS84, Georeferencing, Grid
from ..labels.grids import within_poles

_PURPOSE = "locating pixels on the ground"


class PixelCentres:
    """Takes arrays of rows and columns, and returns x and y in `crs`, or NaN off the Earth.

    It uses the first of these that can be converted to `crs`: the grid's map coordinates, its
    arrays of longitude and latitude, and its RPCs. If none can, it raises `LookupError`.
    """

    def __init__(self, georeferencing: Georeferencing, crs: str | None) -> None:
        self._coordinates: Callable[[np.ndarray, np.ndarray], Any]
        # The affine transform from pixels to coordinates in `crs`, or None if the grid has no
        # geotransform or is in another CRS.
        self.transform = None
        # True if a pixel's position can be assumed to lie between those of the pixels around it.
        # That fails for per-pixel longitudes and latitudes (a satellite swath), which may have gaps
        # and jumps.
        self.is_smooth = True
        # False if the distance between pixels may change abruptly, as it can when positions come
        # from coordinate arrays instead of a formula.
        self.is_even = True
        if has_map_coordinates(georeferencing) and self._convert(georeferencing.crs, crs):
            self._coordinates = partial(map_coordinates, georeferencing)
            self.is_even = bool(georeferencing.transform or not georeferencing.centres)
            if self._transformer is None and not georeferencing.centres:
                self.transform = georeferencing.transform
        elif georeferencing.lon_lat and self._convert(WGS84, crs):
            self._coordinates = partial(_from_arrays, georeferencing.lon_lat())
            self.is_smooth = self.is_even = False
        elif georeferencing.rpcs and self._convert(WGS84, crs):
            self._coordinates = partial(_from_rpcs, georeferencing.rpcs)
        else:
            raise LookupError(crs)
        self.turn = full_turn(crs)

    def _convert(self, source: str | None, target: str | None) -> bool:
        """Set up the transformer from CRS `source` to `target`, and return whether one exists."""
        self._transformer = None
        if not (source and target) or source == target:
            return source == target
        with library_call():
            pyproj = extras.require("pyproj", _PURPOSE)
            try:
                if not pyproj.CRS(source).equals(target, ignore_axis_order=True):
                    self._transformer = pyproj.Transformer.from_crs(source, target, always_xy=True)
            except pyproj.exceptions.ProjError:
                return False
        return True

    def __call__(self, rows: Any, cols: Any, *, near: float | None = None) -> np.ndarray:
        """Return x and y of these pixels' centres.

        Longitudes are wrapped to within 180° of `near`.
        """
        rows, cols = np.broadcast_arrays(rows, cols)
        xy = np.array(self._coordinates(rows.ravel(), cols.ravel()), float)
        if self._transformer is not None:
            with library_call():
                self._transformer.transform(*xy, inplace=True)
        xy[:, ~np.isfinite(xy).all(0)] = np.nan
        if self.turn and near is not None:
            xy[0] -= self.turn * np.floor((xy[0] - near) / self.turn + 0.5 + 1e-12)
        return xy.reshape(2, *rows.shape)


def pixel_centres(grid: Grid, crs: str | None, subject: str) -> PixelCentres:
    """Locate the pixels of `grid` in the `crs` of `subject`, such as "the mask land.shp"."""
    georeferencing = grid.georeferencing
    try:
        return PixelCentres(georeferencing, crs)
    except LookupError:
        if not any(georeferencing._replace(crs=None)):
            problem = f"{grid.name} is not georeferenced"
        elif not crs:
            problem = f"{subject} has no CRS"
        elif not (georeferencing.crs or georeferencing.lon_lat or georeferencing.rpcs):
            problem = f"{grid.name} has no known CRS"
        else:
            problem = "nothing relates the CRS of one to that of the other"
        raise ValueError(f"{subject} cannot be located on {grid.name}: {problem}") from None


def locate(
    georeferencing: Georeferencing, rows: np.ndarray, cols: np.ndarray
) -> dict[str, np.ndarray]:
    """Return `x`, `y`, `lon` and `lat` of the pixels' centres, as far as they are known."""
    columns = {}
    if georeferencing.xy_arrays:
        columns = dict(zip("xy", _from_arrays(georeferencing.xy_arrays(), rows, cols), strict=True))
    elif has_map_coordinates(georeferencing):
        rows = _rows_within_poles(georeferencing, rows, cols)
        x, y = map_coordinates(georeferencing, rows, cols)
        columns = {"x": _wrapped(x) if _gcps_cross_180(georeferencing) else x, "y": y}
    try:
        centres = PixelCentres(georeferencing, WGS84)
    except LookupError:
        return columns
    lon, lat = centres(rows, cols)
    lon, lat = np.where(abs(lat) <= 90 + 1e-9, [_wrapped(lon), lat.clip(-90, 90)], np.nan)
    return {"x": lon, "y": lat} | columns | {"lon": lon, "lat": lat}


def _rows_within_poles(
    georeferencing: Georeferencing, rows: np.ndarray, cols: np.ndarray
) -> np.ndarray:
    """Move rows whose centres lie beyond a pole, as pooled ones can, back onto the pole."""
    if georeferencing.runs_north is None or not (turn := full_turn(georeferencing.crs)):
        return rows
    y, next_y = (map_coordinates(georeferencing, rows + step, cols)[1] for step in (0, 1))
    shift = within_poles(y, abs(next_y - y), 360 / turn) - y
    return rows + np.divide(shift, next_y - y, out=np.zeros(len(rows)), where=shift != 0)


def goes_round(grid: Grid) -> bool:
    """Say whether the columns go evenly round the Earth, so that the first follows the last."""
    georeferencing, (height, width) = grid.georeferencing, (1, *grid.shape)[-2:]
    if width < 3 or not any(georeferencing._replace(crs=None, gcps=(), rpcs=None)):
        return False
    try:
        centres = PixelCentres(georeferencing, WGS84)
    except LookupError:
        return False
    rows, cols = np.array([[height // 4], [height // 2], [3 * height // 4]]), np.arange(width)
    lon, lat = centres(rows, cols)
    step = 360 / width
    errors = ((lon - lon[:, :1] - sign * step * cols + 180) % 360 - 180 for sign in (1, -1))
    tolerance = step / 20  # The tolerance allows for coordinates that are stored as float32.
    return np.ptp(lat, axis=1).max() < tolerance and any(abs(e).max() < tolerance for e in errors)


@lru_cache(16)
def full_turn(crs: str | None) -> float | None:
    """Return 360 for a CRS in degrees, 400 for one in grads, and None for one without angles."""
    if not crs:
        return None
    with library_call():
        parsed = extras.require("pyproj", _PURPOSE).CRS(crs)
        radians = parsed.axis_info[0].unit_conversion_factor if parsed.is_geographic else None
    return radians and round(2 * np.pi / radians, 9)


def has_map_coordinates(georeferencing: Georeferencing) -> bool:
    return bool(georeferencing.transform or georeferencing.centres or georeferencing.gcps)


def map_coordinates(georeferencing: Georeferencing, rows: np.ndarray, cols: np.ndarray) -> Any:
    """Return x and y of the pixels' centres, in the grid's own CRS."""
    if georeferencing.centres is not None:
        ys, xs = georeferencing.centres
        return _value_on_axis(xs, cols), _value_on_axis(ys, rows)
    if (xy := georeferencing.xy(rows, cols)) is not None:
        return xy
    with _spline(georeferencing) as spline:
        return np.array(spline.xy(rows, cols) if len(rows) else ([], []), float)


def to_pixels(georeferencing: Georeferencing, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the columns and rows, counted from the grid's corner, of points in its own CRS."""
    if georeferencing.centres is not None:
        ys, xs = georeferencing.centres
        return np.array([_index_on_axis(xs, x), _index_on_axis(ys, y)])
    if georeferencing.transform is not None:
        matrix = np.reshape(georeferencing.transform, (2, 3))
        (a, b), (d, e) = np.linalg.inv(matrix[:, :2])
        x, y = x - matrix[0, 2], y - matrix[1, 2]
        return np.array([a * x + b * y, d * x + e * y])
    pixels, known = np.full((2, *x.shape), np.nan), np.isfinite(x)
    if known.any():
        with _spline(georeferencing) as spline:
            pixels[::-1, known] = spline.rowcol(x[known], y[known], op=np.positive)
    return pixels


def _value_on_axis(centres: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Interpolate between the centres of an uneven axis, and go on evenly past its ends."""
    last = len(centres) - 1
    beyond = (indices - indices.clip(0, last)) * (centres[-1] - centres[0]) / max(last, 1)
    return np.interp(indices, np.arange(last + 1), centres) + beyond


def _index_on_axis(centres: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Convert coordinates to fractional indices on an uneven axis, with edges between centres."""
    padded = np.pad(centres, 1, "reflect", reflect_type="odd")
    edges, sign = (padded[1:] + padded[:-1]) / 2, np.sign(centres[-1] - centres[0])
    return np.interp(points * sign, edges * sign, np.arange(len(edges)), left=-1)


@contextmanager
def _spline(georeferencing: Georeferencing) -> Iterator[Any]:
    """Yield a thin-plate spline through the GCPs. GDAL's default polynomial would miss them."""
    rasterio = extras.require("rasterio", _PURPOSE)
    from ..formats.rasters import gdal

    # Two points on one pixel would leave the spline without a solution.
    points = list({(point.row, point.col): point for point in georeferencing.gcps}.values())
    if _gcps_cross_180(georeferencing):
        points = [point._replace(x=point.x % 360) for point in points]
    gcps = [rasterio.control.GroundControlPoint(*point) for point in points]
    with gdal.checked(), rasterio.transform.GCPTransformer(gcps, tps=True) as spline:
        yield spline


def _gcps_cross_180(georeferencing: Georeferencing) -> bool:
    xs = np.array([point.x for point in georeferencing.gcps] or [0])
    return np.ptp(xs) > 180 > np.ptp(xs % 360) and bool(full_turn(georeferencing.crs))


def _from_rpcs(rpcs: Any, rows: np.ndarray, cols: np.ndarray) -> Any:
    """Return the pixels' longitudes and latitudes from RPCs, at the scene's mean height.

    The tolerance is tighter than GDAL's default tenth of a pixel.
    """
    rasterio = extras.require("rasterio", _PURPOSE)
    from ..formats.rasters import gdal

    model = rasterio.rpc.RPC(**rpcs)
    options = {"RPC_PIXEL_ERROR_THRESHOLD": 1e-4, "RPC_MAX_ITERATIONS": 50}
    with (
        gdal.checked(),
        rasterio.transform.RPCTransformer(model, RPC_HEIGHT=model.height_off, **options) as solver,
    ):
        return solver.xy(rows, cols) if len(rows) else ([], [])


def _from_arrays(arrays: tuple[np.ndarray, ...], rows: np.ndarray, cols: np.ndarray) -> Any:
    return [array[rows, cols] for array in arrays]


def _wrapped(lon: np.ndarray) -> np.ndarray:
    return np.where(abs(lon) > 180, (lon + 180) % 360 - 180, lon)
