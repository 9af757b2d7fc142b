"""`composite --over`, `--every` and `--when`."""

import pickle
import subprocess
import sys
from collections import Counter

import netCDF4
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
import xarray as xr
from composites import by_period, cube, layer_tags, load, pixels
from containers import engine_for
from rasters import UTM, assert_same, noise, opened, save, valid_pixels

from maxpool import execute, scenes
from maxpool.scenes.compositing import job
from maxpool.sources import chunks

FREQUENCIES = {"day": "D", "month": "MS", "year": "YS"}


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
@pytest.mark.parametrize(
    ("period", "freq", "kind", "flag", "chunking"),
    [
        ("day", "7h", ".nc", "", None),
        ("month", "5D", ".zarr", "--min", (7, 2, 3)),
        ("year", "29D", ".nc", "", (20, 2, 2)),
    ],
)
def test_periods_equal_xarrays(run, small_tiles, rng, calendar, period, freq, kind, flag, chunking):
    x = rng.integers(0, 9, (70, 3, 5)).astype("float32")
    x[rng.random(x.shape) < 0.02] = np.nan
    whole = cube(x, "2023-12-27 05:00", freq, calendar)
    for name, steps in {"a": slice(45, 70), "b": slice(0, 45, 2), "c": slice(43, 0, -2)}.items():
        whole[steps].to_netcdf(f"{name}.nc", encoding={"heat": {"chunksizes": chunking}})
    run(f"composite a.nc b.nc c.nc -o out{kind} --every {period} --when when{kind}", flag)
    groups, way = whole.resample(time=FREQUENCIES[period]), "min" if flag else "max"
    expected = getattr(groups, way)()
    xr.testing.assert_equal(load(f"out{kind}").reset_coords(drop=True), expected)
    when = groups.map(lambda group: getattr(group, f"idx{way}")("time"))
    has_data = expected.notnull().values
    assert (load(f"when{kind}", "when").values == when.values)[has_data].all()
    with xr.open_dataset(f"out{kind}", engine=engine_for(f"out{kind}")) as file:
        assert list(file.data_vars) == ["heat"]
        assert file.heat.attrs["cell_methods"] == f"time: {way}imum"
        starts, ends = file[file.time.attrs["bounds"]].values.T
        assert (starts == file.time.values).all() and (ends[:-1] == starts[1:]).all()
        assert ends[-2] <= whole.time.values[-1] < ends[-1]


@pytest.mark.parametrize("kind", [".nc", ".zarr", ".tif", ".npy"])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_a_period_without_a_layer_is_missing(run, kind, dtype):
    x = np.array([[[0, 254]], [[7, 0]]], dtype)
    cube(x, "2024-01-31", "45D").to_netcdf("in.nc")
    run(f"composite in.nc -o out{kind} --every month --which which.npy --when when.tif")
    run(f"composite out{kind} -o again.npy --min --which first.npy")
    np.testing.assert_array_equal(np.load("which.npy")[:, 0], [[0, 0], [-1, -1], [1, 1]])
    assert pixels("when.tif")[:, 0, 0].tolist() == [20240131, -1, 20240316]
    if (kind, dtype) != (".npy", "uint8"):
        np.testing.assert_array_equal(np.load("first.npy"), [[0, 2]])
    if kind == ".tif":
        for name in ("out.tif", "when.tif"):
            with opened(name) as file:
                assert file.descriptions == ("2024-01-01", "2024-02-01", "2024-03-01")


@pytest.mark.parametrize(
    "order", ["time level lat lon", "level time lat lon", "lat lon time level"]
)
def test_other_axes_stay(run, small_tiles, order):
    x = noise((61, 2, 3, 4), "int16")
    whole = cube(x, dims=("time", "level"), level=[850, 500]).transpose(*order.split())
    whole.isel(time=slice(30)).to_netcdf("june.nc")
    whole.isel(time=slice(30, 61)).to_netcdf("july.nc")
    run("composite july.nc june.nc -o out.nc --which which.npy --when when.nc")
    xr.testing.assert_equal(load("out.nc").reset_coords(drop=True), whole.max("time"))
    given = np.roll(np.arange(61), -30)
    np.testing.assert_array_equal(np.load("which.npy"), whole.isel(time=given).argmax("time"))
    when = whole.isel(time=given).idxmax("time")
    np.testing.assert_array_equal(load("when.nc", "when"), when)
    for kind in (".nc", ".tif"):
        run(f"composite july.nc june.nc -o months{kind} --every month")
    months = whole.resample(time="MS").max().transpose(*whole.dims)
    xr.testing.assert_equal(load("months.nc").reset_coords(drop=True), months)
    bands = months.transpose("time", "level", ...).values.reshape(4, 3, 4)
    np.testing.assert_array_equal(pixels("months.tif"), bands)
    run("composite june.nc -o levels.nc --over level --when day.npy")
    xr.testing.assert_equal(
        load("levels.nc").reset_coords(drop=True), whole.max("level").isel(time=slice(30))
    )
    days = np.moveaxis(np.load("day.npy"), load("levels.nc").dims.index("time"), -1)
    assert (days[0, 0] // 10**6).tolist() == list(range(20240601, 20240631))
    run("composite july.nc june.nc -o both.npy --over level --every month")
    np.testing.assert_array_equal(np.load("both.npy"), months.max("level"))
    assert "30 along time" in run("composite june.nc july.nc -o no.nc --over level", status=1).err


def test_bands_are_those_of_a_step_or_of_the_input(run):
    x = noise((3, 2, 3, 4), "int16")
    cube(x, dims=("time", "level"), level=[850, 500]).to_netcdf("levels.nc")
    cube(x[:, 0]).to_netcdf("flat.nc")
    for words, expected in {
        "levels.nc --band 2": x[:, 1],
        "levels.nc --band 2,1": x[:, ::-1],
        "levels.nc --band 1,5": x[::2, 0],
        "flat.nc --band 3,1": x[::-2, 0],
    }.items():
        run("composite", words, "--over time -o out.npy --which which.npy --overwrite")
        np.testing.assert_array_equal(np.load("out.npy"), expected.max(axis=0), strict=True)
        np.testing.assert_array_equal(np.load("which.npy"), expected.argmax(axis=0))
    run("composite levels.nc --band 2 --every year -o out.nc")
    assert load("out.nc").level == 500
    assert "same bands" in run("composite levels.nc --band 1,4 --over time -o no.nc", status=1).err


def test_paired_steps_have_their_own_dates(run):
    x = noise((2, 3, 2, 2))
    cube(x[0]).to_netcdf("a.nc")
    cube(x[1], "2025-06-01").to_netcdf("b.nc")
    run("composite a.nc b.nc -o out.nc --over input --when when.npy")
    days = 20240601 + 10_000 * x.argmax(axis=0) + np.arange(3)[:, None, None]
    np.testing.assert_array_equal(np.load("when.npy"), days.astype("int32"), strict=True)
    assert "--over" not in run("composite a.nc a.nc -o same.nc").err


@pytest.mark.parametrize("kind", [".tif", ".nc", ".zarr"])
def test_rasters_are_dated_by_name(run, small_tiles, rng, kind):
    names = ["b_2024-08-02.tif", "A2024182.tif", "x20240601.tif", "20240830.tif"]
    x, cloud = noise((4, 2, 5, 6), high=4), rng.integers(0, 2, (4, 5, 6)).astype("uint8")
    about = {"descriptions": ["red", "nir"], "scales": [0.5, 0.5]}
    for name, cells in zip(names, x, strict=True):
        save(name, cells, attributes=about, **UTM)
    save("cloud.tif", cloud, photometric="minisblack", **UTM)
    outputs = f"-o out{kind} --which which.tif --when when{kind}"
    assert "by its name" in run("composite", *names, outputs, "--every month --mask cloud.tif").err
    order = [2, 1, 0, 3]
    layers = np.ma.MaskedArray(x, np.broadcast_to(cloud[:, None], x.shape))[order]
    best, which = by_period(layers, np.array([0, 0, 2, 2]), 3)
    np.testing.assert_array_equal(pixels("which.tif"), which.reshape(6, 5, 6))
    assert layer_tags("which.tif") == [names[at] for at in order]
    days = np.array(["2024-06-01", "2024-06-30", "2024-08-02", "2024-08-30", "NaT"], "M8[D]")
    if kind == ".tif":
        assert_same(valid_pixels("out.tif"), best.reshape(6, 5, 6))
        numbers = np.array([20240601, 20240630, 20240802, 20240830, -1])
        np.testing.assert_array_equal(pixels("when.tif"), numbers[which].reshape(6, 5, 6))
        with opened("out.tif") as file:
            assert file.descriptions[:3] == ("2024-06-01 red", "2024-06-01 nir", "2024-07-01 red")
            assert (file.scales, file.transform) == ((0.5,) * 6, UTM["transform"])
        run("composite out.tif -o year.tif --every year")
        assert_same(valid_pixels("year.tif"), best.max(axis=0))
    else:
        found = load(f"out{kind}", "band_data")
        assert found.dims == ("time", "band", "y", "x")
        np.testing.assert_array_equal(found, (best * 0.5).filled(np.nan))
        np.testing.assert_array_equal(load(f"when{kind}", "when"), days[which])
    run("composite", *names, "--over time -o all.npy --stored")
    np.testing.assert_array_equal(np.load("all.npy"), x.max(axis=0))


def test_a_scalar_time_is_one_step_and_a_forecast_has_its_valid_time(run):
    x = noise((3, 2, 2), "float32")
    whole = cube(x, "2024-06-29").rename(time="valid_time")
    whole = whole.assign_coords(time=np.datetime64("2020-01-01", "ns"))
    whole.time.attrs["standard_name"] = "forecast_reference_time"
    whole[:2].to_netcdf("a_19990101.nc")
    whole[2].to_netcdf("b.nc")
    assert not run(
        "composite a_19990101.nc b.nc -o out.npy --over time --which which.tif"
    ).err.count("name")
    assert layer_tags("which.tif") == ["2024-06-29", "2024-06-30", "2024-07-01"]
    run("composite a_19990101.nc b.nc -o out.nc --every month")
    np.testing.assert_array_equal(load("out.nc"), [x[:2].max(axis=0), x[2]])
    assert load("out.nc").valid_time.dt.month.values.tolist() == [6, 7]


def test_grib_fields_are_sorted_into_steps_and_bands(run, tmp_path):
    x, fields = noise((3, 2, 4, 4), "float64"), []
    place = {"crs": "EPSG:4326", "transform": rasterio.Affine(1, 0, 10, 0, -1, 50)}
    for step, parameter in [(0, 0), (0, 1), (2, 1), (2, 0), (1, 0), (1, 1)]:
        rasterio.shutil.copy(
            save("one.tif", x[step, parameter], **place),
            "one.grib2",
            driver="GRIB",
            DISCIPLINE="0",
            PDS_PDTN="0",
            IDS=f"CENTER=98 REF_TIME=2020-{('06-30', '07-01', '07-02')[step]}T00:00:00Z",
            PDS_TEMPLATE_ASSEMBLED_VALUES=f"2 {2 + parameter} 2 0 96 0 0 1 0 103 0 10 255 0 0",
        )
        fields.append((tmp_path / "one.grib2").read_bytes())
    (tmp_path / "in.grib2").write_bytes(b"".join(fields))
    (tmp_path / "short.grib2").write_bytes(b"".join(fields[:-1]))
    assert not run("composite in.grib2 -o all.npy").err
    np.testing.assert_array_equal(np.load("all.npy"), x.max(axis=0))
    run("composite in.grib2 -o out.nc --every month --when when.npy")
    found = load("out.nc", "band_data")
    np.testing.assert_array_equal(found, [x[0], x[1:].max(axis=0)])
    assert found.parameter.values.tolist() == ["UGRD", "VGRD"]
    np.testing.assert_array_equal(np.load("when.npy")[1], 20200701 + x[1:].argmax(axis=0))
    run("composite in.grib2 -o winds.npy --over parameter")
    np.testing.assert_array_equal(np.load("winds.npy"), x.max(axis=1)[[0, 2, 1]])
    assert "--band" in run("composite short.grib2 -o no.tif --over time", status=1).err
    run("composite short.grib2 -o u.npy --over time --band 1")
    np.testing.assert_array_equal(np.load("u.npy"), x[:, 0].max(axis=0))


def test_a_hyperstack_is_projected_along_one_axis(run):
    x = noise((3, 2, 8, 8))
    tifffile.imwrite("in.tif", x, imagej=True, metadata={"axes": "ZCYX"})
    assert not run("composite in.tif -o all.npy").err
    np.testing.assert_array_equal(np.load("all.npy"), x.max(axis=0))
    assert not run("composite in.tif -o one.npy --band 1,3,5").err
    for axis, name in enumerate(["z", "channel"]):
        run(f"composite in.tif -o {name}.tif --over {name} --which {name}.npy")
        np.testing.assert_array_equal(tifffile.imread(f"{name}.tif"), x.max(axis=axis))
        np.testing.assert_array_equal(np.load(f"{name}.npy"), x.argmax(axis=axis))


@pytest.mark.parametrize("order", ["time a b", "a b time", "a time b"])
def test_time_is_never_taken_for_rows_or_columns(run, order):
    whole = cube(noise((40, 5, 3))).drop_vars(["lat", "lon"]).rename(lat="a", lon="b")
    whole.transpose(*order.split()).to_netcdf("20240101.nc")
    run("composite 20240101.nc -o out.nc --every month")
    xr.testing.assert_equal(load("out.nc").transpose("time", ...), whole.resample(time="MS").max())
    whole[..., 0].to_netcdf("series.nc")
    run("composite series.nc -o months.nc --every month")
    xr.testing.assert_equal(load("months.nc"), whole[..., 0].resample(time="MS").max())
    whole[:, 0, 0].to_netcdf("one.nc")
    run("composite one.nc -o one.npy")
    assert np.load("one.npy").tolist() == [whole[:, 0, 0].max()]


def test_files_of_one_level_each(run):
    x = noise((2, 1, 2, 2))
    for number, level in enumerate([850, 500]):
        cube(x[number], level=level).to_netcdf(f"{level}.nc")
    assert "differ in level" in run("composite 850.nc 500.nc -o no.nc", status=1).err
    assert not run("composite 850.nc 500.nc -o out.nc --over level --which which.tif").err
    np.testing.assert_array_equal(load("out.nc"), x.max(axis=0))
    assert layer_tags("which.tif") == ["850.nc level=850", "500.nc level=500"]


def test_very_many_layers_go_unnamed(run, monkeypatch):
    monkeypatch.setattr(scenes.compositing.outputs, "_MOST_NAMES", 2)
    cube(noise((3, 2, 2))).to_netcdf("in.nc")
    assert "3 layers are too many to name" in run("composite in.nc -o out.nc --which which.tif").err
    assert layer_tags("which.tif") == []


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("a.nc noleap.nc --every year", "noleap.nc has the noleap calendar"),
        ("a.nc gap.nc --every year", "time in gap.nc has missing times"),
        ("months.nc --when when.nc", "months.nc has times in 'moons since"),
        ("plain.tif --every day", "plain.tif has no time of its own"),
        ("plain.tif plain.tif --when when.tif", "plain.tif has no time of its own"),
        ("plain.tif --over time", "plain.tif has no time of its own"),
        ("a.nc --over level", "a.nc has no axis level; --over may be one of: time"),
        ("a.nc --over lat", "a.nc has lat as its rows or columns"),
        ("up.nc down.nc --over time", "down.nc differs from up.nc in level"),
        ("up.nc a.nc --over time", "a step of up.nc has 2 along level"),
    ],
)
def test_bad_input_is_named(run, words, cause):
    x = noise((2, 2, 3, 3))
    for name in ("a", "gap", "months"):
        cube(x[0]).to_netcdf(f"{name}.nc", encoding={"time": {"dtype": "f8"}})
    cube(x[0], calendar="noleap").to_netcdf("noleap.nc")
    for name, levels in {"up": [1, 2], "down": [3, 4]}.items():
        cube(x, dims=("time", "level"), level=levels).to_netcdf(f"{name}.nc")
    with netCDF4.Dataset("gap.nc", "a") as gap, netCDF4.Dataset("months.nc", "a") as months:
        gap["time"][1], months["time"].units = np.nan, "moons since 2000-01-01"
    save("plain.tif", x[0])
    assert cause in run("composite", words, "-o out.nc", status=1).err


@pytest.mark.parametrize("flags", [{"every": "week"}, {"over": 0}, {"by": (1, 2, 3)}, {"by": 0}])
def test_bad_arguments(flags):
    with pytest.raises(ValueError, match=next(iter(flags))):
        scenes.composite("in.nc", "out.nc", **flags)


@pytest.mark.parametrize("chunking", [(90, 2, 2), (7, 4, 4), (1, 4, 4)])
def test_each_chunk_is_read_once_by_a_job_that_pickles(run, small_tiles, monkeypatch, chunking):
    x, reads = noise((90, 4, 4), "float32"), Counter()
    cube(x).to_netcdf("in.nc", encoding={"heat": {"chunksizes": chunking}})
    monkeypatch.setattr(job, "_RUN_BYTES", 200)
    read, write = chunks.SharedChunks.__call__, execute.write

    def counted(self, box):
        reads.update(set(map(tuple, np.mgrid[box].reshape(3, -1).T // chunking)))
        return read(self, box)

    monkeypatch.setattr(chunks.SharedChunks, "__call__", counted)
    monkeypatch.setattr(execute, "write", lambda j, *a: write(pickle.loads(pickle.dumps(j)), *a))
    run("composite in.nc -o out.npy --every month --when when.npy")
    assert set(reads.values()) == {1}
    np.testing.assert_array_equal(np.load("out.npy"), cube(x).resample(time="MS").max())


def test_dates_need_neither_xarray_nor_pandas(run):
    cube(noise((40, 2, 2))).to_netcdf("in.nc")
    program = (
        "import sys; sys.modules.update(xarray=None, pandas=None); from maxpool import scenes;"
        "scenes.composite('in.nc', 'out.nc', every='month', when='when.nc')"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    assert load("when.nc", "when").dt.month[:, 0, 0].values.tolist() == [6, 7]


@pytest.mark.parametrize(("count", "expected"), [(30, 20240218), (255, 20240229)])
def test_when_a_pixel_is_missing_at_the_start_of_a_period(run, count, expected):
    days = np.datetime64("2024-01-20") + np.arange(count)
    for number, day in enumerate(days):
        x = np.full((8, 8), 1 + number, "uint16")
        x[0, 0] *= not 12 <= number < 22  # cloud from 1 to 10 February
        save(f"{day}.tif", x, nodata=0)
    run("composite", *(f"{day}.tif" for day in days), "-o out.tif --every month --when when.npy")
    assert np.load("when.npy")[1, 0, 0] == expected


def test_unsorted_scenes_whose_bands_differ_in_scale(run):
    for name, value in (("b_20240301.tif", 1), ("a_20240101.tif", 2)):
        save(name, np.full((2, 8, 8), value, "uint16"), attributes={"scales": (0.0001, 0.02)})
    run("composite b_20240301.tif a_20240101.tif -o out.tif --every month")
    assert valid_pixels("out.tif")[:, 0, 0].tolist() == [2, 2, None, None, 1, 1]
    with opened("out.tif") as file:
        assert file.scales == (0.0001, 0.02) * 3
