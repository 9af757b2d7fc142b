"""Where pixels lie on the ground: by a transform, ground control points, or RPCs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from rasterio import Affine, warp
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.rpc import RPC
from rasterio.transform import GCPTransformer, RPCTransformer

from ...geometry import AnyAxis, Axis
from . import gdal

_WGS84 = "EPSG:4326"


class Georeferencing(NamedTuple):
    """`crs` belongs to the transform or, without one, to the control points."""

    crs: CRS | None = None
    transform: Affine | None = None
    gcps: Sequence[GroundControlPoint] = ()
    rpcs: RPC | None = None
    in_degrees: bool = False  # no `crs`, but the axes are known to be longitude and latitude

    @classmethod
    def of(cls, dataset: Any) -> Georeferencing:
        gcps, gcp_crs = dataset.gcps
        if not dataset.transform.is_identity:
            in_degrees = not dataset.crs and _has_axes_in_degrees(dataset)
            return cls(dataset.crs, dataset.transform, (), dataset.rpcs, in_degrees)
        return cls(gcp_crs if gcps else dataset.crs, None, gcps, dataset.rpcs)

    @property
    def is_empty(self) -> bool:
        return not self.crs and not self.gcps and self.transform is None and self.rpcs is None

    def apply(self, dataset: Any) -> None:
        if self.gcps:
            dataset.gcps = (self.gcps, self.crs or CRS())
        elif self.crs:
            dataset.crs = self.crs
        if self.transform is not None:
            dataset.transform = self.transform
        if self.rpcs is not None:
            dataset.rpcs = self.rpcs

    def pooled(self, rows: AnyAxis, cols: AnyAxis) -> Georeferencing:
        """The same ground under a result whose pixels are each centred on their window."""
        (top, height), (left, width) = _placement(rows), _placement(cols)
        transform, rpcs = self.transform, self.rpcs
        if transform is not None:
            to_input = [[width, 0, left], [0, height, top], [0, 0, 1]]
            transform = Affine(*(_matrix(transform) @ np.array(to_input, float)).ravel().tolist())
        gcps = [
            GroundControlPoint(
                (p.row - top) / height, (p.col - left) / width, p.x, p.y, p.z, p.id, p.info
            )
            for p in self.gcps
        ]
        if rpcs is not None:
            # RPCs count from the first pixel's centre, the others from its corner.
            changed = {
                "line_off": (rpcs.line_off + 0.5 - top) / height - 0.5,
                "samp_off": (rpcs.samp_off + 0.5 - left) / width - 0.5,
                "line_scale": rpcs.line_scale / height,
                "samp_scale": rpcs.samp_scale / width,
            }
            rpcs = RPC(**rpcs.to_dict() | changed)
        return self._replace(transform=transform, gcps=gcps, rpcs=rpcs)

    def locate(self, rows: np.ndarray, cols: np.ndarray) -> dict[str, np.ndarray]:
        """`x`, `y`, `lon` and `lat` of pixel centres, as far as known; NaN off the Earth."""
        with gdal.reading():
            if self.transform is not None:
                x, y = _matrix(self.transform) @ [cols + 0.5, rows + 0.5, np.ones(len(rows))]
            elif self.gcps:
                x, y = _by_control_points(self.gcps, self.crs, rows, cols)
            elif self.rpcs is not None:
                found = _by_rpcs(self.rpcs, rows, cols)
                return {"x": found["lon"], "y": found["lat"]} | found
            else:
                return {}
            found = {"x": x, "y": y}
            if self.in_degrees:
                return found | _on_earth(x, y)
            if self.crs and _reaches_wgs84(self.crs):
                return found | _on_earth(*_to_wgs84(self.crs, x, y))
            return found | (_by_rpcs(self.rpcs, rows, cols) if self.rpcs else {})


def _has_axes_in_degrees(dataset: Any) -> bool:
    """Most NetCDF files on a longitude and latitude grid say so only by their axes' units."""
    units = [text for name, text in dataset.tags().items() if name.endswith("#units")]
    has_both = all(any(re.match(f"(?i)degrees?_?{way}", text) for text in units) for way in "en")
    return has_both and not dataset.tags(ns="GEOLOCATION")


def _matrix(transform: Affine) -> np.ndarray:
    """Versions of `affine` disagree on the operator that multiplies."""
    return np.reshape(tuple(transform)[:6], (2, 3))


def _placement(axis: AnyAxis) -> tuple[float, float]:
    """Where the first output pixel begins, and how long each is, in input pixels."""
    if isinstance(axis, Axis):
        return axis.centre_offset, axis.stride
    return 0, axis.size / axis.length


def _by_control_points(
    gcps: Sequence[GroundControlPoint], crs: CRS | None, rows: np.ndarray, cols: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Thin-plate splines pass through every point; GDAL's default polynomial misses by far."""
    gcps = list({(p.row, p.col): p for p in gcps}.values())  # two on one pixel have no solution
    xs = [p.x for p in gcps]
    crosses_date_line = bool(
        crs and crs.is_geographic and max(xs) - min(xs) > 180 > np.ptp(np.mod(xs, 360))
    )
    if crosses_date_line:
        gcps = [GroundControlPoint(p.row, p.col, p.x % 360, p.y, p.z) for p in gcps]
    with GCPTransformer(gcps, tps=True) as transformer:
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
        warp.transform(crs, _WGS84, [0], [0])
    except gdal.FAILURES as error:
        return "Cannot find coordinate operations" not in str(error)
    return True


def _to_wgs84(crs: CRS, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    with suppress(*gdal.FAILURES):
        return np.array(warp.transform(crs, _WGS84, x, y), float)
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
