"""What describes an array survives each job: names, scales, units, axes and time bounds."""

import numpy as np
import pytest
import tifffile
import xarray as xr
from containers import grid, save_netcdf
from labelled import (
    DAY,
    EPOCH,
    Packing,
    cf_variables,
    map_axes,
    read_dataset,
    read_geotiff,
    read_values,
)
from rasters import UTM, noise, save

from maxpool import scenes

pytest.importorskip("zarr", minversion="3")

DAYS = {"units": "days since 2001-01-01"}
BANDS = {
    "descriptions": ("red", "heat"),
    "units": ("1", "K"),
    "scales": (0.5, 0.25),
    "offsets": (0.0, 200.0),
}
ROUTES = [(".tif",), (".nc",), (".zarr",), (".nc", ".zarr"), (".zarr", ".nc")]


@pytest.fixture(autouse=True)
def no_compiles(monkeypatch):
    monkeypatch.setenv("MAXPOOL_BACKEND", "numpy")


def save_series(path, values, days, lat=(51, 50)):
    """Save a map of 2 × 2 cells for each day."""
    cells = np.asarray(values, "f4").reshape(len(days), -1, 1) * np.ones((2, 2), "f4")
    time = {"time": (("time",), np.array(days, float), DAYS)}
    return save_netcdf(path, time | grid(cells, lat, (4, 5), ("time", "lat", "lon")))


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
def test_bands_with_different_scales_keep_their_physical_values(run, suffix):
    packing = {"scales": (0.1, 0.01), "offsets": (0, 5)}
    save("in.tif", np.full((2, 2, 2), 100, "i2"), attributes=packing, **UTM)
    run(f"pool in.tif out{suffix} -k 2")
    np.testing.assert_allclose(read_values(f"out{suffix}").ravel(), [10, 6])
    np.testing.assert_allclose(scenes.peaks(f"out{suffix}", band="all")["value"], [10, 6])


def test_unpool_takes_each_bands_scale_from_the_like_file(run):
    packing = {"scales": (0.1, 0.01), "offsets": (0, 5)}
    save("in.tif", np.full((2, 2, 2), 100, "i2"), attributes=packing, **UTM)
    np.save("values.npy", np.full((2, 1, 1), 100, "i2"))
    np.save("offsets.npy", np.zeros((2, 1, 1), "u1"))
    run("unpool values.npy offsets.npy out.tif -k 2 --like in.tif")
    np.testing.assert_allclose(read_values("out.tif")[:, 0, 0], [10, 6])


def test_a_z_stack_is_projected_channel_by_channel(run):
    stack = np.ones((5, 2, 4, 4), "u2")
    stack[3, 0], stack[1, 1] = 40, 900
    tifffile.imwrite("cells.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    run("composite cells.tif -o projection.tif")
    np.testing.assert_array_equal(tifffile.imread("projection.tif"), stack.max(axis=0), strict=True)


@pytest.mark.parametrize("later", [[3, 4, 5], [3, 4]])
def test_files_that_continue_each_other_are_joined_in_time(run, later):
    save_series("a.nc", [1, 8, 2], days=[0, 1, 2])
    save_series("b.nc", later, days=later)
    run("composite a.nc b.nc -o max.tif")
    np.testing.assert_array_equal(read_values("max.tif"), np.full((1, 2, 2), 8))


@pytest.mark.parametrize(
    ("options", "expected"), [("", [5, 7]), ("--over time", [5, 7]), ("--every year", [[5, 7]])]
)
def test_stations_without_coordinates_are_reduced_over_time(run, options, expected):
    depth = (("time", "station"), np.array([[1, 7], [5, 2], [3, 4]], "f4"), {})
    save_netcdf("gauges.nc", {"time": (("time",), [0.0, 1, 2], DAYS), "depth": depth})
    run("composite gauges.nc -o out.nc", options)
    written = read_dataset("out.nc")[0]
    assert (written.name, written.dims[-1]) == ("depth", "station")
    assert written.values.tolist() == expected


def test_a_composite_keeps_rows_that_run_north(run):
    save_series("days.nc", [[1, 2], [5, 0], [3, 4]], days=[0, 1, 2], lat=(10, 11))
    run("composite days.nc -o max.nc --over time")
    written = read_dataset("max.nc")[0]
    assert (written.lat.values.tolist(), written.values.tolist()) == ([10, 11], [[5, 5], [4, 4]])


def test_a_mask_may_have_a_band_for_each_layer_of_several_axes(run):
    cells, hidden = noise((3, 2, 4, 4), "f4"), noise((6, 4, 4), "u1", 0, 2)
    save_netcdf("in.nc", {"heat": (("time", "level", "y", "x"), cells, {})})
    save("mask.tif", hidden, **UTM)
    run("pool in.nc out.tif -k 1 --mask mask.tif")
    expected = np.where(hidden, np.nan, cells.reshape(6, 4, 4))
    np.testing.assert_array_equal(read_values("out.tif"), expected)


def run_job(run, job, source, output):
    """Run a job that leaves every valid cell as it is."""
    if job == "unpool":
        suffix = output[output.index(".") :]
        run(f"pool {source} values{suffix} -k 1 --offsets offsets{suffix}")
        run(f"unpool values{suffix} offsets{suffix} {output}")
    else:
        command = {
            "pool": f"pool {source} {output} -k 1",
            "composite": f"composite {source} {source} -o {output}",
            "overviews": f"overviews {source} {output}",
        }
        run(command[job])


def convert(run, source, suffixes):
    """Copy a file through each of these formats in turn, and return the last copy's name."""
    for number, suffix in enumerate(suffixes):
        run(f"pool {source} copy{number}{suffix} -k 1")
        source = f"copy{number}{suffix}"
    return source


JOBS_AND_ROUTES = [
    *(("pool", route) for route in ROUTES),
    *((job, route) for job in ("composite", "unpool") for route in ROUTES[:3]),
    ("overviews", (".tif",)),
    ("overviews", (".zarr",)),
]


@pytest.mark.parametrize(("job", "route"), JOBS_AND_ROUTES, ids="".join)
@pytest.mark.parametrize("differ", ["in name", "in everything"])
def test_bands_keep_their_names_units_and_physical_values(run, job, route, differ):
    bands = BANDS
    if differ == "in name":
        bands = {name: (pair[1],) * 2 for name, pair in BANDS.items()}
        bands["descriptions"] = BANDS["descriptions"]
    save("in.tif", noise((2, 4, 6), "i2", 0, 9), attributes=bands, nodata=0, **UTM)
    run_job(run, job, "in.tif", "out" + route[0])
    last = convert(run, "out" + route[0], [*route[1:], ".tif"])
    written, source = read_geotiff(last), read_geotiff("in.tif")
    xr.testing.assert_allclose(written, source, rtol=0, atol=1e-9)
    assert written.attrs == source.attrs


def test_chosen_bands_keep_their_own_names_units_and_scales(run):
    save("in.tif", noise((2, 4, 6), "i2"), attributes=BANDS, **UTM)
    run("pool in.tif pooled.tif -k 1 --band 2,1")
    run("composite in.tif in.tif -o composite.tif --band 2,1")
    for name in ("pooled.tif", "composite.tif"):
        written = read_geotiff(name)
        assert (written.names, written.units) == (("heat", "red"), ("K", "1"))
        np.testing.assert_array_equal(written, read_geotiff("in.tif")[::-1])


def save_dated(path):
    coords = {"time": EPOCH + DAY * np.array([3, 40, 41])} | map_axes(4, 6)
    array = xr.DataArray(200 + noise((3, 4, 6)) / 4, coords, tuple(coords), attrs={"units": "K"})
    save_netcdf(path, cf_variables(array, Packing("int16", 0.25, 200.0, -1)))
    return array


@pytest.mark.parametrize(("job", "route"), JOBS_AND_ROUTES, ids="".join)
def test_times_keep_their_bounds(run, job, route):
    array = save_dated("in.nc")
    run_job(run, job, "in.nc", "out" + route[0])
    written, bounds = read_dataset(convert(run, "out" + route[0], [*route[1:], ".nc"]))
    xr.testing.assert_equal(written.reset_coords(drop=True), array)
    assert written.units == "K"
    np.testing.assert_array_equal(bounds, np.stack([array.time, array.time + DAY], axis=1))


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
def test_chosen_steps_keep_their_own_bounds(run, suffix):
    starts = save_dated("in.nc").time.values[[0, 2]]
    run(f"pool in.nc out{suffix} -k 2 --band 1,3")
    written, bounds = read_dataset(f"out{suffix}")
    np.testing.assert_array_equal(written.time, starts)
    np.testing.assert_array_equal(bounds, np.stack([starts, starts + DAY], axis=1))
