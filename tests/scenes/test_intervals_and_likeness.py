"""A composite files each step under the right period, and compares only like with like."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import rasterio.shutil
import tifffile
import xarray as xr
from containers import grid, save_netcdf
from rasters import UTM, noise, opened, save

from maxpool import scenes

ONES = np.ones((2, 2), "f4")


def save_steps(path, values, times, units="days since 2001-01-01", bounds=None, **attrs):
    cells = np.asarray(values, "f4")[:, None, None] * ONES
    variables = grid(cells, (51, 50), (4, 5), ("time", "lat", "lon"))
    time = {"units": units, **attrs}
    if bounds is not None:
        variables["ends"] = (("time", "two"), np.asarray(bounds, float), {})
        time["bounds"] = "ends"
    return save_netcdf(path, variables | {"time": (("time",), np.asarray(times, float), time)})


def corner(path):
    with opened(path) as file:
        return file.read()[:, 0, 0].tolist()


@pytest.mark.parametrize("copy", [None, "copy.tif", "copy.zarr"])
def test_a_step_belongs_to_the_period_of_its_interval(run, copy):
    edges = [334, 365, 396, 424]  # December to February, each stamped at its end
    name = save_steps("in.nc", [9, 4, 5], edges[1:], bounds=np.c_[edges[:-1], edges[1:]])
    if copy:
        run("pool", name, name := copy, "-k 1")
    run("composite", name, "-o out.nc --every year --when when.tif")
    out = xr.load_dataset("out.nc")
    assert next(iter(out.values()))[:, 0, 0].values.tolist() == [9, 5]
    assert out.time.dt.strftime("%F").values.tolist() == ["2001-01-01", "2002-01-01"]
    spans = out.time_bnds.dt.strftime("%F").values.tolist()
    assert spans == [["2001-12-01", "2002-01-01"], ["2002-01-01", "2002-03-01"]]
    assert corner("when.tif") == [20011201, 20020301]


@pytest.mark.parametrize(
    ("options", "rule"),
    [("season", "QS-DEC"), ("year --year-start 10", "YS-OCT"), ("year --year-start 2", "YS-FEB")],
)
@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_seasons_and_water_years_equal_xarrays(run, rng, options, rule, calendar):
    days = np.sort(rng.choice(900, 25, replace=False))
    save_steps("in.nc", rng.random(25), days, calendar=calendar)
    run("composite in.nc -o out.nc --every", options)
    expected = xr.load_dataarray("in.nc").resample(time=rule).max()
    xr.testing.assert_equal(xr.load_dataarray("out.nc").reset_coords(drop=True), expected)


def test_year_start_needs_years(run):
    save_steps("in.nc", [1, 2], [0, 1])
    message = run("composite in.nc -o out.nc --every month --year-start 4", status=2).err
    assert "--every year" in message


def save_field(value, template, day="07-31", number=0):
    place = {"crs": "EPSG:4326", "transform": rasterio.Affine(1, 0, 10, 0, -1, 50)}
    rasterio.shutil.copy(
        save("field.tif", np.full((4, 4), float(value)), **place),
        "field.grib2",
        driver="GRIB",
        DISCIPLINE="0",
        PDS_PDTN=str(number),
        IDS=f"CENTER=98 REF_TIME=2020-{day}T00:00:00Z",
        PDS_TEMPLATE_ASSEMBLED_VALUES=template,
    )
    return Path("field.grib2").read_bytes()


def test_a_grib_accumulation_counts_for_its_time_range(run):
    rain = "1 8 2 0 96 0 0 1 0 1 0 0 255 0 0 2020 8 {} 0 0 0 1 0 1 2 1 24 255 0"
    fields = save_field(7, rain.format(1), "07-31", 8), save_field(3, rain.format(2), "08-01", 8)
    Path("rain.grib2").write_bytes(b"".join(fields))
    run("composite rain.grib2 -o out.tif --every month --when when.tif")
    assert (corner("out.tif"), corner("when.tif")) == ([7, 3], [20200731, 20200802])


def test_when_keeps_the_time_of_day_only_if_steps_share_a_date(run):
    save_steps("hours.nc", [1, 5, 2], [0, 15.5, 30], "hours since 2019-03-01")
    save_steps("noons.nc", [1, 5, 2], [12, 36, 60], "hours since 2019-03-01")
    for name, when in (("hours", np.int64(20190301153000)), ("noons", np.int32(20190302))):
        run(f"composite {name}.nc -o {name}.tif --when {name}.npy")
        np.testing.assert_array_equal(np.load(f"{name}.npy"), np.full((2, 2), when), strict=True)


def test_no_winner_is_no_day_of_a_run_that_begins_in_the_year_1(run):
    cells = np.array([[[np.nan, 5]], [[np.nan, 2]]], "f4")
    time = {"time": (("time",), [0.0, 1], {"units": "days since 0001-01-01", "calendar": "noleap"})}
    save_netcdf("in.nc", time | {"heat": (("time", "y", "x"), cells, {})})
    run("composite in.nc -o out.nc --when when.nc")
    none, first = xr.load_dataarray("when.nc").values[0]
    assert (none.year > 1000, first.isoformat()) == (True, "0001-01-01T00:00:00")


def save_named_bands():
    names = {"descriptions": ["X2021.08.01", "X2021.08.17", "X2021.09.02"]}
    cells = np.array([1, 5, 2], "f4")[:, None, None] * ONES
    return [save("v_20210101_20211231.tif", cells, attributes=names, **UTM)]


def save_wrf():
    times = np.array([list(f"2021-08-{day}_12:00:00") for day in (16, 17)], "S1")
    heat = (("Time", "south_north", "west_east"), np.stack([ONES, 5 * ONES]), {})
    return [save_netcdf("wrf.nc", {"Times": (("Time", "DateStrLen"), times, {}), "T2": heat})]


def save_radars():
    for name, day, value in (("a.h5", b"20210816", 1), ("b.h5", b"20210817", 5)):
        with h5py.File(name, "w") as file:
            file["dataset1/data1/data"] = value * ONES
            file.create_group("what").attrs.update(date=np.bytes_(day), time=np.bytes_(b"120000"))
    return ["a.h5", "b.h5"]


@pytest.mark.parametrize("inputs", [save_named_bands, save_wrf, save_radars])
def test_a_files_own_time_comes_first(run, inputs):
    run("composite", *inputs(), "-o out.npy --when when.npy")
    assert np.load("when.npy").tolist() == [[20210817] * 2] * 2


def test_a_path_needs_a_clear_date_only_where_one_is_needed(run):
    names = [save(f"v_2021{m}01_2021{m}28.tif", ONES * int(m), **UTM) for m in ("03", "04")]
    run("composite", *names, "-o plain.tif")
    for options in ("--when when.tif", "--every month", "--over time"):
        assert "--dates" in run("composite", *names, "-o out.tif", options, status=1).err
    run("composite", *names, "-o out.tif --when when.tif --dates v_%Y%m%d")
    assert corner("when.tif") == [20210401]


def test_undated_steps_do_not_all_get_the_date_of_the_name(run):
    save_netcdf("t_20210101.nc", {"heat": (("time", "y", "x"), noise((3, 2, 2), "f4"), {})})
    assert "no dates" in run("composite t_20210101.nc -o out.nc --every day", status=1).err


def save_unit(name, value, unit):
    return save(name, value * ONES, attributes={"units": [unit]}, **UTM)


def test_units_have_to_agree_but_not_their_spellings(run):
    names = [save_unit(f"{n}.tif", n, unit) for n, unit in enumerate(["K", "kelvin", "", "degC"])]
    assert "degC" in run("composite", *names, "-o out.tif", status=1).err
    run("composite", *names[:3], "-o out.tif")
    with opened("out.tif") as file:
        assert (file.units, file.read().max()) == (("K",), 2)


def test_parameters_and_channels_are_compared_only_if_their_axis_is_named(run):
    winds = (save_field(n, f"2 {n} 2 0 96 0 0 1 0 103 0 10 255 0 0") for n in (2, 3))
    Path("winds.grib2").write_bytes(b"".join(winds))
    tifffile.imwrite("cells.tif", noise((2, 4, 4)), imagej=True, metadata={"axes": "CYX"})
    for name, axis in (("winds.grib2", "parameter"), ("cells.tif", "channel")):
        message = run("composite", name, f"-o {axis}.npy", status=1).err
        assert f"differ in {axis}" in message and "--band" in message
        run("composite", name, f"-o {axis}.npy --over", axis)
        assert np.load(f"{axis}.npy").shape == (4, 4)


def save_bands(name, values):
    cells = np.array([*values.values()], "f4")[:, None, None] * ONES
    return save(name, cells, attributes={"descriptions": list(values)}, **UTM)


def test_bands_are_paired_by_name(run):
    names = save_bands("a.tif", {"red": 1, "nir": 8}), save_bands("b.tif", {"nir": 7, "red": 2})
    scenes.composite(names, "all.tif")
    scenes.composite(names, "red.tif", band=1)
    scenes.composite(names, "ranked.tif", by=2)
    assert [corner(f"{n}.tif") for n in ("all", "red", "ranked")] == [[2, 8], [2], [1, 8]]
    with opened("all.tif") as file:
        assert file.descriptions == ("red", "nir")
    other = save_bands("c.tif", {"nir": 7, "swir": 9})
    assert "do not have the same bands" in run("composite a.tif", other, "-o no.tif", status=1).err


def test_inputs_need_the_same_palette(run):
    for name, colour in (("a.tif", 10), ("b.tif", 10), ("c.tif", 200)):
        with rasterio.open(save(name, ONES.astype("u1"), **UTM), "r+") as file:
            file.write_colormap(1, {0: (255, 0, 0), 1: (0, colour, 255)})
    run("composite a.tif b.tif -o same.tif")
    assert "different palettes" in run("composite a.tif c.tif -o no.tif", status=1).err


def test_stations_keep_to_their_intervals_too(run):
    time = {"units": "days since 2001-01-01", "bounds": "ends"}
    variables = {
        "time": (("time",), [31.0, 59], time),
        "ends": (("time", "two"), np.array([[3.0, 31], [31, 59]]), {}),
        "depth": (("time", "station"), np.array([[9, 8], [1, 2]], "f4"), {}),
    }
    run("composite", save_netcdf("in.nc", variables), "-o out.nc --every month")
    out = xr.load_dataset("out.nc")
    assert out.depth.sel(time="2001-01-01").values.tolist() == [9, 8]
    assert out.time_bnds.dt.day.values.tolist() == [[4, 1], [1, 1]]


def test_forecasts_keep_their_lead_times_unless_periods_are_asked_for(run):
    x, hours = noise((2, 3, 2, 2), "f4"), {"units": "hours since 2001-01-01"}
    valid = np.add.outer([0.0, 24], [0, 12, 24])
    variables = {
        "time": (("time",), [0.0, 24], hours | {"standard_name": "forecast_reference_time"}),
        "valid_time": (("time", "step"), valid, hours | {"standard_name": "time"}),
        "heat": (("time", "step", "y", "x"), x, {"coordinates": "valid_time"}),
    }
    run("composite", save_netcdf("in.nc", variables), "-o leads.npy")
    np.testing.assert_array_equal(np.load("leads.npy"), x.max(axis=0))
    run("composite in.nc -o days.npy --every day")
    days = [x[valid // 24 == day].max(axis=0) for day in range(3)]
    np.testing.assert_array_equal(np.load("days.npy"), days)


@pytest.mark.parametrize("job", ["composite {} -o out.tif", "pool {} --into out -k 2"])
def test_a_note_that_applies_to_many_inputs_is_given_once(run, job):
    names = [save(f"{number}.tif", ONES.astype("c8"), **UTM) for number in range(3)]
    notes = run(job.format(" ".join(names))).err
    assert notes.count("complex") == 1 and "likewise for 2 other inputs" in notes
