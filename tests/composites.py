"""Inputs for composites, and what they should give by a separate, simple route."""

import numpy as np
import rasterio
import xarray as xr
from containers import engine_for
from rasterio.control import GroundControlPoint
from rasters import UTM, opened


def winners(layers, minimum=False):
    """Of masked layers: the extreme values, and the first layer that has each, or -1."""
    best = layers.min(axis=0) if minimum else layers.max(axis=0)
    first = (layers == best).filled(False).argmax(axis=0)
    return best, np.where(np.ma.getmaskarray(best), -1, first)


def pixels(path):
    with opened(path) as file:
        return file.read()


def layer_tags(path):
    with opened(path) as file:
        return [file.tags()[f"LAYER_{i}"] for i in range(sum("LAYER" in t for t in file.tags()))]


def moved(**changes):
    terms = dict(zip("abcdef", UTM["transform"], strict=False)) | changes
    return UTM | {"transform": rasterio.Affine(*terms.values())}


def by_points(x):
    points = [GroundControlPoint(row, col, x + col, row) for row in (0, 4) for col in (0, 4)]
    return {"crs": "EPSG:4326", "gcps": points}


def cube(x, start="2024-06-01", freq="D", calendar="standard", dims=("time",), **coords):
    """`x` has these `dims`, and then rows and columns."""
    steps = x.shape[dims.index("time")]
    coords = {
        "time": xr.date_range(start, periods=steps, freq=freq, calendar=calendar),
        "lat": ("lat", 50.0 - np.arange(x.shape[-2]), {"units": "degrees_north"}),
        "lon": ("lon", 10.0 + np.arange(x.shape[-1]), {"units": "degrees_east"}),
        **coords,
    }
    return xr.DataArray(x, coords, (*dims, "lat", "lon"), "heat", {"units": "K"})


def load(path, name="heat"):
    with xr.open_dataset(path, engine=engine_for(path)) as file:
        return file[name].load()


def by_period(layers, periods, count, minimum=False):
    """Of masked layers, each in one of `count` periods: the extremes, and where they are."""
    hidden = (periods != np.arange(count)[:, None]).reshape(count, -1, *[1] * (layers.ndim - 1))
    each = [np.ma.masked_where(np.broadcast_to(h, layers.shape), layers) for h in hidden]
    best, which = zip(*(winners(own, minimum) for own in each), strict=True)
    return np.ma.stack(best), np.stack(which)
