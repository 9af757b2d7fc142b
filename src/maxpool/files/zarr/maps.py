"""Between a raster's georeferencing and the coordinates that rioxarray keeps it in."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from ... import extras
from ...adapters.grid_mapping import geotransform, geotransform_text, spatial_dims

_GRID_MAPPING = "spatial_ref"
_UNEVENNESS = 0.05  # of a cell; coordinates stored as float32 are only this regular


def georeferencing_of(x: xr.DataArray) -> Any:
    """Where `x` lies, or None unless its last two axes are an even grid on a map."""
    mapping = x.coords.get(str(x.attrs.get("grid_mapping", _GRID_MAPPING)))
    attrs = {} if mapping is None else mapping.attrs
    rows, columns = spatial_dims(x)
    if (rows, columns) != x.dims[-2:]:
        return None
    crs = attrs.get("crs_wkt") or attrs.get("spatial_ref")
    if not crs and columns in x.coords and x[columns].attrs.get("units") == "degrees_east":
        crs = "EPSG:4326"
    matrix = geotransform(attrs)
    if rows in x.coords and columns in x.coords:
        # The stored transform is stale after a crop or a flip, and the coordinates never are.
        steps = (np.nan, np.nan) if matrix is None else matrix.diagonal()
        (left, width), (top, height) = map(_edge_and_step, (x[columns], x[rows]), steps)
        matrix = np.array([[width, 0, left], [0, height, top]])
    if matrix is None or not np.isfinite(matrix).all():
        return None
    rasterio = extras.require("rasterio", "placing a Zarr array on the map")
    from ..rasters.georeferencing import Georeferencing

    crs = rasterio.CRS.from_user_input(crs) if crs else None
    return Georeferencing(crs, rasterio.Affine(*matrix.ravel().tolist()))


def _edge_and_step(centres: xr.DataArray, lone_step: float) -> tuple[float, float]:
    """NaN for coordinates that are not evenly spaced numbers."""
    if centres.dtype.kind not in "iuf":
        return np.nan, np.nan
    values = centres.values.astype(float)
    step = (values[-1] - values[0]) / (len(values) - 1) if len(values) > 1 else lone_step
    error = np.abs(values - np.linspace(values[0], values[-1], len(values))).max()
    return (values[0] - step / 2, step) if error < _UNEVENNESS * abs(step) else (np.nan, np.nan)


def labelled_raster(source: Any) -> xr.DataArray:
    """An unread DataArray with the dimensions and coordinates that rioxarray would give it."""
    place = source.georeferencing
    dims = ("band", "y", "x")[-len(source.shape) :]
    sizes = dict(zip(dims, source.shape, strict=True))
    coords: dict[str, Any] = {"band": 1 + np.arange(sizes["band"])} if "band" in dims else {}
    attrs = {"crs_wkt": place.crs.to_wkt()} if place.crs else {}
    if (t := place.transform) is not None:
        attrs["GeoTransform"] = geotransform_text(t[:6])
        if t.b == t.d == 0:
            coords["x"] = t.c + t.a * (np.arange(sizes["x"]) + 0.5)
            coords["y"] = t.f + t.e * (np.arange(sizes["y"]) + 0.5)
    coords[_GRID_MAPPING] = ((), 0, attrs)
    cells = np.broadcast_to(np.zeros((), source.dtype), source.shape)
    return xr.DataArray(cells, coords, dims, "band_data", {"grid_mapping": _GRID_MAPPING})
