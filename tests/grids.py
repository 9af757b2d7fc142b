"""One small scene in each way of lying on the Earth, and where its pixels truly are."""

from typing import Any, NamedTuple

import numpy as np
import pyproj
import xarray as xr
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasters import save

SHAPE = 100, 120
CELLS = np.random.default_rng(1).permutation(12_000).reshape(SHAPE).astype("float32")
_SLANT = Affine(0.02, 0.004, 178.7013, 0.003, -0.02, -16.0007)  # across 180°
_LATITUDES = 60 - np.arange(100) * 0.2 - np.arange(100) ** 2 * 0.003


class Grid(NamedTuple):
    crs: Any
    transform: Any
    reach: tuple[float, float]  # in degrees, about a third of the scene


GRIDS = {
    "utm": Grid("EPSG:32610", Affine(900, 0, 400_000, 0, -900, 5_000_000), (0.5, 0.3)),
    "180": Grid("EPSG:32660", Affine(2000, 0, 690_000, 0, -2000, 2_000_000), (0.8, 0.6)),
    "pole": Grid("EPSG:3413", Affine(40_000, 0, -1_500_000, 0, -40_000, 1_300_000), (60, 8)),
    "disc": Grid("+proj=geos +h=35785831 +lon_0=140", Affine(1e5, 0, -6e6, 0, -1e5, 5e6), (70, 50)),
    "global": Grid("EPSG:4326", Affine(3, 0, 0, 0, -1.7, 85), (50, 30)),
    "gcps": Grid("EPSG:4326", _SLANT, (0.8, 0.6)),
    "rpcs": Grid("EPSG:4326", Affine(0.02, 0, 10.0013, 0, -0.02, 50.0007), (0.8, 0.6)),
    "swath": Grid("EPSG:4326", _SLANT, (0.8, 0.6)),
    "uneven": Grid("EPSG:4326", Affine(0.5, 0, -20.0013, 0, 1, 0), (20, 15)),
}


def mapped(transform, col, row):
    a, b, c, d, e, f = transform[:6]
    return a * col + b * row + c, d * col + e * row + f


def lon_lat(grid):
    """Of every pixel's centre; NaN off the Earth."""
    crs, transform, _ = GRIDS[grid]
    rows, cols = np.indices(SHAPE)
    to_degrees = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    lon, lat = np.nan_to_num(
        to_degrees.transform(*mapped(transform, cols + 0.5, rows + 0.5)), posinf=np.nan
    )
    return (lon + 180) % 360 - 180, _LATITUDES[rows] if grid == "uneven" else lat


def save_grid(grid):
    """Write `CELLS` in the current folder, and give the file's name."""
    crs, transform, _ = GRIDS[grid]
    if grid in ("swath", "uneven"):
        lon, lat = lon_lat(grid)
        dims = ("scan", "pixel") if grid == "swath" else ("lat", "lon")
        along = (
            [(dims, lat), (dims, lon)] if grid == "swath" else [("lat", lat[:, 0]), ("lon", lon[0])]
        )
        coords = {
            "lat": (*along[0], {"units": "degrees_north"}),
            "lon": (*along[1], {"units": "degrees_east"}),
        }
        xr.DataArray(CELLS, coords, dims, "t").to_netcdf(f"{grid}.nc")
        return f"{grid}.nc"
    place = {"crs": crs, "transform": transform}
    if grid == "gcps":
        corners = [(r, c, *mapped(transform, c, r)) for r in (0, 40, 100) for c in (0, 70, 120)]
        points = [GroundControlPoint(r, c, (x + 180) % 360 - 180, y) for r, c, x, y in corners]
        place = {"crs": crs, "gcps": points}
    elif grid == "rpcs":
        (x, y), one = mapped(transform, 0.5, 0.5), np.eye(20)
        terms = {"line_num_coeff": -one[2], "samp_num_coeff": one[1]}
        terms |= {"line_den_coeff": one[0], "samp_den_coeff": one[0]}
        offsets = {"height_off": 0, "lat_off": y, "long_off": x, "line_off": 0, "samp_off": 0}
        scales = {"height_scale": 1, "lat_scale": 2, "long_scale": 2}
        scales |= {"line_scale": 100, "samp_scale": 100}
        place = {"rpcs": RPC(**{k: v.tolist() for k, v in terms.items()}, **offsets, **scales)}
    return save(f"{grid}.tif", CELLS, **place)
