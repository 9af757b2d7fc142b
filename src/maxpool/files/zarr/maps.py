"""Between a raster's georeferencing and the coordinates that rioxarray keeps it in."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.rpc import RPC

from ...adapters.grid_mapping import geotransform, geotransform_text, spatial_dims
from ..rasters.georeferencing import Georeferencing

_GRID_MAPPING = "spatial_ref"
_UNEVENNESS = 0.05  # of a cell; coordinates stored as float32 are only this regular


def georeferencing_of(x: xr.DataArray) -> Georeferencing | None:
    """Where `x` lies, if its last two axes are the rows and columns of a map."""
    rows, columns = spatial_dims(x)
    if (rows, columns) != x.dims[-2:]:
        return None
    mapping = str(x.attrs.get("grid_mapping", _GRID_MAPPING))
    attrs = x.coords[mapping].attrs if mapping in x.coords else {}
    crs = attrs.get("crs_wkt") or attrs.get("spatial_ref")
    if not crs and x[columns].attrs.get("units") == "degrees_east":
        crs = "EPSG:4326"
    matrix = geotransform(attrs)
    if rows in x.coords and columns in x.coords:
        matrix = _matrix_of(x[rows].values, x[columns].values, matrix)
    transform = Affine.identity() if matrix is None else Affine(*matrix.ravel().tolist())
    features = json.loads(attrs["gcps"])["features"] if "gcps" in attrs else []
    place = Georeferencing(
        CRS.from_user_input(crs) if crs else None,
        None if transform.is_identity else transform,
        [_control_point(f["properties"], f["geometry"]["coordinates"]) for f in features],
        RPC(**json.loads(attrs["rpcs"])) if "rpcs" in attrs else None,
    )
    return place if any(place) else None


def _matrix_of(ys: np.ndarray, xs: np.ndarray, stored: np.ndarray | None) -> np.ndarray | None:
    """The `stored` transform is more exact than coordinates, but stale after a crop or a flip."""
    lone_steps = (np.nan, np.nan) if stored is None else stored.diagonal()
    (left, width), (top, height) = map(_edge_and_step, (xs, ys), lone_steps)
    matrix = np.array([[width, 0, left], [0, height, top]])
    if stored is not None and np.allclose(matrix, stored, rtol=1e-11, atol=0):
        return stored
    return matrix if np.isfinite(matrix).all() else None


def _edge_and_step(centres: np.ndarray, lone_step: float) -> tuple[float, float]:
    """NaN for coordinates that are not evenly spaced numbers."""
    if centres.dtype.kind not in "iuf":
        return np.nan, np.nan
    first, last, count = float(centres[0]), float(centres[-1]), len(centres)
    step = (last - first) / (count - 1) if count > 1 else lone_step
    error = np.abs(centres - np.linspace(first, last, count)).max()
    return (first - step / 2, step) if error < _UNEVENNESS * abs(step) else (np.nan, np.nan)


def _control_point(about: dict[str, Any], position: Sequence[float]) -> GroundControlPoint:
    names = {key: about.get(key) for key in ("id", "info")}
    return GroundControlPoint(about["row"], about["col"], *position, **names)


def labelled_raster(source: Any) -> xr.DataArray:
    """An unread DataArray of a raster, with the coordinates that rioxarray would give it."""
    place, (height, width) = source.georeferencing, source.shape[-2:]
    dims = ("band", "y", "x")[-len(source.shape) :]
    coords: dict[str, Any] = {_GRID_MAPPING: ((), 0, _grid_mapping(place))}
    if "band" in dims:
        coords["band"] = list(source.band_numbers)
    if (t := place.transform) is not None and t.b == t.d == 0:
        coords["x"] = t.c + t.a * (np.arange(width) + 0.5)
        coords["y"] = t.f + t.e * (np.arange(height) + 0.5)

    attrs: dict[str, Any] = {"grid_mapping": _GRID_MAPPING}
    bands = [source.metadata.bands[number - 1] for number in source.band_numbers]
    for key, texts in (
        ("units", [band.unit or "" for band in bands]),
        ("long_name", [band.description or "" for band in bands]),
    ):
        if any(texts):
            attrs[key] = texts[0] if len(set(texts)) == 1 else texts
    name = bands[0].tags.get(None, {}).get("NETCDF_VARNAME", "")
    name = name if name.isidentifier() and name not in (*dims, _GRID_MAPPING) else "band_data"
    cells = np.broadcast_to(np.zeros((), source.dtype), source.shape)
    return xr.DataArray(cells, coords, dims, name, attrs)


def _grid_mapping(place: Georeferencing) -> dict[str, str]:
    attrs = dict.fromkeys(["crs_wkt", "spatial_ref"], place.crs.to_wkt()) if place.crs else {}
    if place.transform is not None:
        attrs["GeoTransform"] = geotransform_text(place.transform[:6])
    if place.gcps:
        features = [
            {
                "type": "Feature",
                "properties": {"id": p.id, "info": p.info, "row": p.row, "col": p.col},
                "geometry": {"type": "Point", "coordinates": [p.x, p.y, p.z or 0]},
            }
            for p in place.gcps
        ]
        attrs["gcps"] = json.dumps({"type": "FeatureCollection", "features": features})
    if place.rpcs is not None:
        attrs["rpcs"] = json.dumps(place.rpcs.to_dict())
    return attrs
