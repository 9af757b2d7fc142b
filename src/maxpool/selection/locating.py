"""Where given cells lie: in the map's own coordinates, and in longitude and latitude."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from rasterio import warp
from rasterio.crs import CRS
from rasterio.rpc import RPC
from rasterio.transform import GCPTransformer, RPCTransformer

from ..formats.rasters import gdal
from ..formats.rasters.profile import control_points
from ..labels.georeferencing import WGS84, ControlPoint, Georeferencing


def locate(place: Georeferencing, rows: np.ndarray, cols: np.ndarray) -> dict[str, np.ndarray]:
    """`x`, `y`, `lon` and `lat` of the cells' centres, as far as known; NaN off the Earth."""
    with gdal.checked():
        crs = CRS.from_user_input(place.crs) if place.crs else None
        xy = place.xy(rows, cols)
        if xy is None and place.gcps:
            xy = _by_control_points(place.gcps, crs, rows, cols)
        if xy is not None and crs and _reaches_wgs84(crs):
            earth = _on_earth(*_to_wgs84(crs, *xy))
        elif place.lon_lat is not None:
            earth = _on_earth(*(cells[rows, cols].astype(float) for cells in place.lon_lat()))
        else:
            earth = _by_rpcs(RPC(**place.rpcs), rows, cols) if place.rpcs else {}
    return dict(zip("xy", earth.values() if xy is None else xy, strict=False)) | earth


def _by_control_points(
    gcps: Sequence[ControlPoint], crs: CRS | None, rows: np.ndarray, cols: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Thin-plate splines pass through every point; GDAL's default polynomial misses by far."""
    gcps = list({(p.row, p.col): p for p in gcps}.values())  # two on one pixel have no solution
    xs = [p.x for p in gcps]
    crosses_date_line = bool(
        crs and crs.is_geographic and max(xs) - min(xs) > 180 > np.ptp(np.mod(xs, 360))
    )
    if crosses_date_line:
        gcps = [p._replace(x=p.x % 360) for p in gcps]
    with GCPTransformer(control_points(gcps), tps=True) as transformer:
        x, y = _centres(transformer, rows, cols)
    return _wrapped(x) if crosses_date_line else x, y


def _by_rpcs(rpcs: RPC, rows: np.ndarray, cols: np.ndarray) -> dict[str, np.ndarray]:
    """At the scene's mean height. GDAL's default tolerance is a tenth of a pixel."""
    options = {
        "RPC_HEIGHT": rpcs.height_off,
        "RPC_PIXEL_ERROR_THRESHOLD": 1e-4,
        "RPC_MAX_ITERATIONS": 50,
    }
    with RPCTransformer(rpcs, **options) as transformer:
        return _on_earth(*_centres(transformer, rows, cols))


def _centres(transformer: Any, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    return np.array(transformer.xy(rows, cols) if len(rows) else ([], []), float)


def _reaches_wgs84(crs: CRS) -> bool:
    """Local grids and other planets do not."""
    try:
        warp.transform(crs, WGS84, [0], [0])
    except gdal.FAILURES as error:
        return "Cannot find coordinate operations" not in str(error)
    return True


def _to_wgs84(crs: CRS, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    with suppress(*gdal.FAILURES):
        return np.array(warp.transform(crs, WGS84, x, y), float)
    # One point off the Earth fails them all.
    if len(x) <= 1:
        return np.full((2, len(x)), np.nan)
    halves = zip(np.array_split(x, 2), np.array_split(y, 2), strict=True)
    return np.hstack([_to_wgs84(crs, *half) for half in halves])


def _on_earth(lon: np.ndarray, lat: np.ndarray) -> dict[str, np.ndarray]:
    real = np.isfinite(lon) & (abs(lat) <= 90)
    return {"lon": _wrapped(np.where(real, lon, np.nan)), "lat": np.where(real, lat, np.nan)}


def _wrapped(lon: np.ndarray) -> np.ndarray:
    return np.where(abs(lon) > 180, (lon + 180) % 360 - 180, lon)
