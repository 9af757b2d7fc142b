"""Save a `DataArray` of physical values in any container, and check any output against one.

The arrays call their map axes `lat` and `lon`, and have NaN where a cell is missing.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
import xarray as xr
import zarr
from containers import LAT, LON, engine_for, save_hdf5, save_netcdf, save_zarr
from rasters import opened, save

DAY, EPOCH = np.timedelta64(1, "D"), np.datetime64("2020-01-01", "ns")
TIME = {"units": "days since 2020-01-01", "calendar": "standard"}
CF_WRITERS = {
    "netcdf4.nc": save_netcdf,
    "classic.nc": lambda path, variables: save_netcdf(path, variables, "NETCDF3_CLASSIC"),
    "hdf5.h5": save_hdf5,
    "format2.zarr": lambda path, variables: save_zarr(path, variables, 2),
    "format3.zarr": lambda path, variables: save_zarr(path, variables, 3),
}


class Packing(NamedTuple):
    """How a file stores physical values."""

    dtype: str = "float32"
    scale: float = 1.0
    offset: float = 0.0
    nodata: float | None = None

    def pack(self, values):
        stored = (np.asarray(values) - self.offset) / self.scale
        if self.nodata is not None:
            stored = np.where(np.isnan(stored), self.nodata, stored)
        return stored.astype(self.dtype)


def map_axes(rows, columns, runs_north=False):
    """Return coordinates of cells that are half a degree high and a quarter wide."""
    lat = 50 - 0.5 * np.arange(rows)
    return {"lat": lat[::-1] if runs_north else lat, "lon": 10 + 0.25 * np.arange(columns)}


def days_since_epoch(times):
    return (np.asarray(times) - EPOCH) / DAY


def cf_variables(array, packing):
    """Return the array as the variable `heat`, with its coordinates. A time step lasts one day."""
    attrs = dict(array.attrs)
    if (packing.scale, packing.offset) != (1, 0):
        attrs |= {"scale_factor": packing.scale, "add_offset": packing.offset}
    if packing.nodata is not None:
        attrs["_FillValue"] = np.dtype(packing.dtype).type(packing.nodata)
    if auxiliary := [name for name in array.coords if name not in array.dims]:
        attrs["coordinates"] = " ".join(auxiliary)
    variables = {
        name: (axis.dims, axis.values, {"lat": LAT, "lon": LON}.get(name, axis.attrs))
        for name, axis in array.coords.items()
    }
    if "time" in array.dims:
        days = days_since_epoch(array.time)
        variables["time"] = (("time",), days, TIME | {"bounds": "time_bnds"})
        variables["time_bnds"] = (("time", "nv"), days[:, None] + [0, 1], {})
    return variables | {"heat": (array.dims, packing.pack(array), attrs)}


def save_geotiff(path, array, packing):
    """Write the rows in the array's direction, and its times as `gdal_translate` writes them."""
    array = array.transpose(..., "lat", "lon")
    (top, second), (left, next_left) = array.lat.values[:2], array.lon.values[:2]
    height, width = second - top, next_left - left
    transform = rasterio.Affine(width, 0, left - width / 2, 0, height, top - height / 2)
    count = int(np.prod(array.shape[:-2]))
    bands = {"scales": packing.scale, "offsets": packing.offset, "units": array.attrs.get("units")}
    save(
        path,
        packing.pack(array),
        attributes={name: [value] * count for name, value in bands.items() if value is not None},
        crs="EPSG:4326",
        transform=transform,
        nodata=packing.nodata,
        photometric="minisblack",
    )
    if "time" in array.dims:
        days = [f"{day:g}" for day in days_since_epoch(array.time)]
        with opened(path, "r+") as file:
            file.update_tags(
                NETCDF_DIM_EXTRA="{time}",
                NETCDF_DIM_time_DEF=f"{{{count},6}}",
                NETCDF_DIM_time_VALUES=f"{{{','.join(days)}}}",
                **{f"time#{name}": value for name, value in TIME.items()},
            )
            for band, day in enumerate(days, 1):
                file.update_tags(band, NETCDF_DIM_time=day)
    return path


def read_geotiff(path, **options):
    """Return the physical values as (band, lat, lon), with each band's name and unit."""
    with opened(path) as file:  # An overview has no scales of its own.
        scales, offsets = np.reshape([file.scales, file.offsets], (2, -1, 1, 1))
    with opened(path, **options) as file:
        values = file.read(masked=True).astype(float).filled(np.nan) * scales + offsets
        coords = {
            "lat": file.transform.f + file.transform.e * (np.arange(file.height) + 0.5),
            "lon": file.transform.c + file.transform.a * (np.arange(file.width) + 0.5),
        }
        attrs = {"names": file.descriptions, "units": file.units, "crs": file.crs}
    return xr.DataArray(values, coords, ("band", "lat", "lon"), attrs=attrs)


def read_dataset(path, **options):
    """Return the largest variable of a NetCDF file or Zarr group, and its time bounds or None."""
    if Path(path).suffix == ".zarr":
        options |= {"consolidated": False}
    with xr.open_dataset(path, engine=engine_for(path), decode_coords="all", **options) as file:
        file = file.rename({old: new for old, new in (("y", "lat"), ("x", "lon")) if old in file})
        array = max(file.data_vars.values(), key=np.size).load()
        if "time" in array.coords and array.time.dims == ("band",):  # a copy of a dated raster
            array = array.swap_dims(band="time").drop_vars("band")
        bounds = file.time.encoding.get("bounds") if "time" in file else None
        return array, file[bounds].values if bounds else None


def read_values(path, **options):
    """Return the physical values of any output, in the order in which they are stored."""
    suffix = Path(path).suffix
    if suffix == ".npy":
        return np.load(path)
    if suffix == ".tif":
        return read_geotiff(path).values
    if suffix == ".zarr" and isinstance(node := zarr.open(path, mode="r"), zarr.Array):
        return node[...]
    return read_dataset(path, **options)[0].values


def north_up(array):
    return array.sortby("lat", ascending=False)


def assert_geotiff_holds(path, expected, **options):
    """Check the values, and that rows and columns lie as in `expected`. Return what was read."""
    written = read_geotiff(path, **options)
    bands = expected.transpose(..., "lat", "lon").values
    assert written.crs is None or written.crs.is_geographic
    for axis in ("lat", "lon"):
        np.testing.assert_allclose(written[axis], expected[axis], atol=1e-9, err_msg=axis)
    np.testing.assert_array_equal(written, bands.reshape(-1, *bands.shape[-2:]))
    return written


def assert_dataset_holds(path, expected, **options):
    """Check the values, the order of the axes and every coordinate. Return what was read."""
    written, bounds = read_dataset(path, **options)
    assert written.dims == expected.dims
    for name, coordinate in expected.coords.items():
        np.testing.assert_array_equal(written[name], coordinate, err_msg=name)
    np.testing.assert_array_equal(written, expected)
    return written, bounds


def as_numbers(times):
    """Return dates as YYYYMMDD, and -1 for none."""
    return (times.dt.year * 10_000 + times.dt.month * 100 + times.dt.day).fillna(-1)
