"""A large NetCDF-4 file is read by ranges, and means just what its local copy does."""

import filecmp
import os
import shutil

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from containers import LAT, LON, save_netcdf
from rasters import noise
from servers import every_seventh

X = noise((3, 64, 96), "i2", high=30_000)
MAP = ("time", "lat", "lon")
AXES = {
    "time": (("time",), [0.0, 1, 40], {"units": "days since 2024-01-01"}),
    "lat": (("lat",), np.arange(64) / 4, LAT),
    "lon": (("lon",), np.arange(96) / 4, LON),
}
ZLIB = {"compression": "zlib", "chunksizes": (1, 64, 48)}
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def all_are_large(monkeypatch):
    monkeypatch.setattr("maxpool.formats.netcdf.reading._LARGEST_COPY_BYTES", 0)


def described(name):
    attrs = {
        "scale_factor": np.float32(0.5),
        "valid_range": np.int16([100, 29_000]),
        "_FillValue": 7,
        "units": "°C",
        "empty": "",
        "NAME_OF_SITE": ["a", "b"],
        "coordinates": "label",
        "grid_mapping": "crs",
    }
    crs = ((), np.bytes_(b"x"), {"grid_mapping_name": "latitude_longitude"})
    others = {"label": (("time",), ["a", "é", ""], {}), "crs": crs}
    save_netcdf(name, AXES | others | {"heat": (MAP, X, attrs)}, **ZLIB)


def half_written(name):
    with netCDF4.Dataset(save_netcdf(name, AXES), "a") as file:
        file.createVariable("heat", "i2", MAP, **ZLIB)[:2] = X[:2]


def shorter_than_its_dimension(name):
    with netCDF4.Dataset(save_netcdf(name, {key: AXES[key] for key in MAP[1:]}), "a") as file:
        file.createDimension("time", None)
        file.createVariable("time", "f8", "time")[:] = [0, 1, 2]
        file.createVariable("heat", "i2", MAP, **ZLIB)[:2] = X[:2]


def without_dimensions(name):
    with h5py.File(name, "w") as file:
        file["heat"] = X


def saved(cells=X, **options):
    return lambda name: save_netcdf(name, AXES | {"heat": (MAP, cells, {})}, **options)


BY_RANGES = {
    "described": described,
    "half written": half_written,
    "shorter": shorter_than_its_dimension,
    "contiguous": saved(),
    "in a group": saved(group="forecast", **ZLIB),
    "big-endian": saved(X.astype(">f4"), endian="big", fletcher32=True, **ZLIB),
    "classic model": saved(kind="NETCDF4_CLASSIC", **ZLIB),
    "rounded": saved(X.astype("f4"), significant_digits=2, **ZLIB),
    "bare dimensions": lambda name: save_netcdf(name, {"heat": (MAP, X, {})}),
}
COPIED = {
    "classic": saved(kind="NETCDF3_CLASSIC"),
    "no dimensions": without_dimensions,
}


@pytest.mark.parametrize("kind", [*BY_RANGES, *COPIED, "real"])
def test_the_same_output_as_from_disk(run, web, all_are_large, shared, kind):
    if kind == "real":
        shutil.copyfile(shared("rasters/gridmet_tmax.nc"), "in.nc")
    else:
        (BY_RANGES | COPIED)[kind]("in.nc")
    web.fault = every_seventh
    run("pool in.nc here.nc -k 2")
    assert ("downloaded" in run(f"pool {web.url}/in.nc there.nc -k 2").err) == (kind in COPIED)
    here, there = (xr.load_dataset(name, decode_cf=False) for name in ("here.nc", "there.nc"))
    xr.testing.assert_identical(here, there)
    run("peaks in.nc here.csv --band all")
    run(f"peaks {web.url}/in.nc there.csv --band all")
    assert filecmp.cmp("here.csv", "there.csv", False)


def large():
    degrees = np.arange(2048) / 32
    axes = {"lat": (("lat",), degrees, LAT), "lon": (("lon",), degrees, LON)}
    heat = MAP[1:], noise((2048, 2048), high=60_000), {}
    save_netcdf("in.nc", axes | {"heat": heat}, compression="zlib", chunksizes=(256, 256))


def test_a_box_fetches_only_its_chunks(run, web):
    large()
    line = "peaks {}in.nc --bbox 17,17,23,23"
    assert run(line.format(f"{web.url}/")).out == run(line.format("")).out
    assert web.sent < 2 * os.path.getsize("in.nc") / 64


def test_a_refusal_of_any_request_is_an_error(run, web):
    large()
    run(line := f"peaks {web.url}/in.nc")
    for refused in range(len(web.requests)):
        web.requests.clear()
        web.fault = lambda request, at=refused: 403 if request.number == at else None
        assert "403 Forbidden" in run(line, 1).err


def test_a_truncated_file(run, web, all_are_large):
    described("in.nc")
    os.truncate("in.nc", os.path.getsize("in.nc") - 100)
    assert "truncated" in run(f"peaks {web.url}/in.nc", 1).err
