"""A composite's counts, its table of stations, its products of several files, and `info`."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from containers import grid, save_netcdf
from rasters import UTM, assert_same, noise, opened, save, valid_pixels

from maxpool import scenes
from maxpool.formats.rasters.reading import Reader
from maxpool.scenes.compositing import job

DAYS = {"units": "days since 2001-01-01"}


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_counts_equal_xarrays(run, small_tiles, monkeypatch, rng, dtype):
    monkeypatch.setattr(job, "_RUN_BYTES", 100)
    days = np.array([0, 3, 9, 20, 30, 64, 65, 70, 88], float)  # February has none
    cells = noise((9, 2, 5, 6), dtype, 0, 3)
    variables = {"heat": (("time", "level", "y", "x"), cells, {"_FillValue": cells.dtype.type(0)})}
    save_netcdf("in.nc", variables | {"time": (("time",), days, DAYS)})
    run("composite in.nc -o out.nc --every month --count n.nc --min-count 3 --which which.npy")
    months = xr.load_dataarray("in.nc").resample(time="MS")
    counts = months.count().fillna(0)
    np.testing.assert_array_equal(xr.load_dataset("n.nc")["count"], counts)
    np.testing.assert_array_equal(xr.load_dataarray("out.nc"), months.max().where(counts >= 3))
    np.testing.assert_array_equal(np.load("which.npy") < 0, counts < 3)


def test_only_finite_scores_count(run, small_tiles):
    x = noise((4, 2, 6, 7), "u1", 0, 2)
    names = [save(f"{number}.tif", scene, **UTM) for number, scene in enumerate(x)]
    run("composite", *names, "-o out.tif --by 1,2 --count n.tif --min-count 3")
    counts = (x.sum(axis=1) > 0).sum(axis=0)
    np.testing.assert_array_equal(valid_pixels("n.tif"), counts[None])
    np.testing.assert_array_equal(valid_pixels("out.tif").mask, [counts < 3] * 2)


def save_gauges():
    packed = {"scale_factor": 0.5, "_FillValue": np.int16(-1), "coordinates": "name lon lat"}
    cells = np.array([[2, 14], [10, 4], [6, -1]], "i2")
    variables = {
        "time": (("time",), [0.0, 1, 40], DAYS),
        "name": (("station", "letters"), np.array([list("=A,1"), list("Cork")], "S1"), {}),
        "lon": (("station",), [-6.25, -8.5], {"units": "degrees_east"}),
        "lat": (("station",), [53.5, 51.75], {"units": "degrees_north"}),
        "depth": (("time", "station"), cells, packed),
    }
    return save_netcdf("gauges.nc", variables)


def test_stations_become_a_table(run):
    assert not run("composite", save_gauges(), "-o out.csv --every month").err
    assert list(csv.reader(io.StringIO(Path("out.csv").read_text()))) == [
        ["station", "name", "lon", "lat", "period", "value", "time"],
        ["0", "'=A,1", "-6.25", "53.5", "2001-01-01", "5.0", "2001-01-02"],
        ["0", "'=A,1", "-6.25", "53.5", "2001-02-01", "3.0", "2001-02-10"],
        ["1", "Cork", "-8.5", "51.75", "2001-01-01", "7.0", "2001-01-01"],
        ["1", "Cork", "-8.5", "51.75", "2001-02-01", "", ""],
    ]
    lines = run("composite gauges.nc -o - --min --count n.npy").out.splitlines()
    assert lines[::2] == ["station,name,lon,lat,value,time", "1,Cork,-8.5,51.75,2.0,2001-01-02"]
    assert np.load("n.npy").tolist() == [3, 2]


def test_other_stations_are_not_joined(run):
    xr.load_dataset(save_gauges()).isel(station=[1, 0]).to_netcdf("swapped.nc")
    assert "differs" in run("composite gauges.nc swapped.nc -o out.nc", status=1).err


def test_a_product_with_a_file_for_each_band(run, small_tiles):
    x, clouds = noise((3, 2, 6, 7), "u2", 1, 999), noise((3, 6, 7), "u1", 0, 2)
    for day, (red, nir), cloud in zip("123", x, clouds, strict=True):
        for folder in ("R10m", "R20m"):
            Path(f"2024060{day}", folder).mkdir(parents=True)
        save(f"2024060{day}/R10m/B4_10m.tif", red, **UTM)
        save(f"2024060{day}/R10m/B5_10m.tif", nir, **UTM)
        save(f"2024060{day}/R20m/SCL_20m.tif", cloud, **UTM)
    names = [f"2024060{day}/R10m/B4_10m.tif" for day in "123"]
    masks = "--mask-each B4_10m=SCL_20m --mask-each R10m=R20m"
    run("composite", *names, "-o out.tif --band-each B4=B5 --by 2,1 --when when.tif", masks)
    ndvi = np.ma.MaskedArray((x[:, 1] - x[:, 0].astype(float)) / x.sum(axis=1), clouds)
    best, is_cloudy = ndvi.argmax(axis=0), clouds.all(axis=0)
    expected = np.take_along_axis(x, best[None, None], axis=0)[0]
    assert_same(valid_pixels("out.tif"), np.ma.MaskedArray(expected, [is_cloudy] * 2))
    np.testing.assert_array_equal(
        valid_pixels("when.tif")[0][~is_cloudy], 20240601 + best[~is_cloudy]
    )
    with opened("out.tif") as file:
        assert file.descriptions == ("B4", "B5")
    message = run("composite", *names, "-o no.tif --band-each B4=B6", status=1).err
    assert "B6_10m.tif" in message


def test_info_describes_each_array(run):
    variables = grid(noise((2, 2, 3), "i2"), (51, 50), (4, 5, 6), ("time", "lat", "lon"))
    rain = (("lat", "lon"), np.ones((2, 3), "i2"), {"units": "mm", "scale_factor": 0.25})
    save_netcdf("in.nc", variables | {"rain": rain, "time": (("time",), [0.0, 40], DAYS)})
    text = " ".join(run("info in.nc").out.split())
    assert text.count("array:") == 2
    for fact in (
        "axes: time 2, lat 2 (rows), lon 3 (columns)",
        "dates: 2001-01-01 to 2001-02-10",
        "units: mm packing: scale 0.25; offset 0.0",
        "position: EPSG:4326 (WGS 84); pixels of 1 by -1 from the corner (3.5, 51.5)",
        "band 2: 2001-02-10",
    ):
        assert fact in text
    assert scenes.info("in.nc", variable="rain").count("array:") == 1


def test_info_says_where_each_band_of_a_stack_lies(run):
    metadata = {"axes": "TZCYX", "Channel": {"Name": ["DAPI", "GFP"]}}
    tifffile = pytest.importorskip("tifffile")
    tifffile.imwrite("cells.ome.tif", noise((2, 3, 2, 8, 8), "u2"), metadata=metadata)
    assert "band 10:  time 2 of 2, z 2 of 3, GFP\n" in run("info cells.ome.tif").out


def test_info_reads_no_cells(run, monkeypatch):
    bands = {"descriptions": ["red", "heat"], "units": ["1", "K"]}
    save("s_20240630.tif", noise((2, 4, 4)), attributes=bands, nodata=7, **UTM)
    monkeypatch.delattr(Reader, "__call__")
    text = " ".join(run("info s_20240630.tif").out.split())
    assert "nodata: 7 dates: 2024-06-30, from its path" in text and "band 2: heat, in K" in text


def test_a_table_of_stations_with_depths_or_of_one_series(run):
    coords = {"time": np.array(["2020-01-31", "2020-02-01"], "M8[ns]"), "station": ["a", "b"]}
    flows = xr.DataArray(np.arange(8.0).reshape(2, 2, 2), coords | {"depth": [1, 5]}, name="q")
    flows.to_netcdf("all.nc")
    flows[:, 0, 0].to_netcdf("one.nc")
    assert run("composite all.nc -o -").out.split()[:3] == [
        "station,depth,value,time",
        "a,1,4.0,2020-02-01",
        "a,5,5.0,2020-02-01",
    ]
    assert run("composite one.nc -o - --every year").out.split()[1:] == [
        "2020-01-01,4.0,2020-02-01"
    ]
    assert "2020-01-31 to 2020-02-01" in run("info one.nc").out


@pytest.mark.parametrize(
    "command", ["composite {0}.nc", "zones {0}.tif --zones zones.npy", "peaks {0}.tif --band all"]
)
def test_a_table_goes_without_unknown_dates_unless_a_pattern_was_given(run, command):
    name = "rain_20240601_20240630"
    xr.DataArray([1.0, 2.0], {"station": ["a", "b"]}, name="rain").to_netcdf(f"{name}.nc")
    save(f"{name}.tif", noise((4, 4)), **UTM)
    np.save("zones.npy", np.ones((4, 4), "u1"))
    command = command.format(name) + " -o -" * command.startswith("composite")
    undated = run(command)
    assert "time" not in undated.out and "have no time" in undated.err
    assert "2024-06-01" in run(command, "--dates rain_%Y%m%d").out
    assert "matches no date" in run(command, "--dates snow_%Y", status=1).err


@pytest.mark.parametrize("name", ["pool", "peaks", "composite", "zones"])
def test_an_empty_list_of_bands_is_refused(run, name):
    options = {"pool": {"window": 2}, "zones": {"zones": "zones.npy"}}.get(name, {})
    with pytest.raises(ValueError, match="`band` is empty"):
        getattr(scenes, name)("in.npy", "out.csv", band=[], **options)


def test_info_names_the_flag_that_settles_two_dates(run):
    name = save("rain_20240601_20240630.tif", np.ones((2, 2), "uint8"))
    assert "--dates" in run("info", name).out
