import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
import xarray as xr
from containers import engine_for
from rasters import UTM, assert_same, noise, opened, save, valid_pixels

import maxpool

STORED = Path(__file__).parent / "offsets_version_1"
ROTATED = UTM | {"transform": rasterio.Affine(29.9, 0.7, 500_000.1, 0.3, -30.1, 5_000_000.7)}


def by_loops(bands, window, stride, padding, lengths):
    """The offsets, and `bands` with all but the winners masked."""
    offsets, kept = np.zeros((len(bands), *lengths), int), np.zeros(bands.shape, bool)
    hidden = np.ma.getmaskarray(bands)
    for band, i, j in np.ndindex(offsets.shape):
        best = None
        for offset, (a, b) in enumerate(np.ndindex(*window)):
            at = band, i * stride[0] - padding + a, j * stride[1] - padding + b
            is_valid = (
                0 <= at[1] < bands.shape[1] and 0 <= at[2] < bands.shape[2] and not hidden[at]
            )
            if is_valid and (best is None or bands.data[at] > bands.data[best]):
                best, offsets[band, i, j] = at, offset
        if best:
            kept[best] = True
    return offsets, np.ma.MaskedArray(bands.data, ~kept)


def ground(path):
    with opened(path) as file:
        points, crs = file.gcps
        return file.shape, file.crs, file.transform, [p.asdict() for p in points], crs, file.rpcs


@pytest.mark.parametrize("case", range(24))
def test_each_maximum_returns_to_its_pixel(run, small_tiles, rng, case):
    window, stride = rng.integers(1, 6, (2, 2))
    padding, bands = rng.choice([0, 0, 1, 6]), rng.choice([1, 2])
    dtype, nodata = [("uint8", None), ("int16", 2), ("float32", None)][case % 3]
    x = rng.integers(0, 6, (bands, *rng.integers(5, 30, 2))).astype(dtype)
    save("in.tif", np.where(x == 3, np.nan, x) if case % 3 == 2 else x, nodata=nodata, **ROTATED)
    options = "-k {}x{} -s {}x{} --padding {}".format(*window, *stride, padding)
    run("pool in.tif values.tif --offsets offsets.tif", options, "--trim" * (case % 2))
    run("unpool values.tif offsets.tif out.tif")
    found = valid_pixels("offsets.tif")
    offsets, kept = by_loops(valid_pixels("in.tif"), window, stride, padding, found.shape[1:])
    assert_same(found, np.ma.asarray(offsets))
    assert_same(valid_pixels("out.tif"), kept)
    assert ground("out.tif") == ground("in.tif")


@pytest.mark.parametrize(("window", "dtype"), [("16", "uint8"), ("1x257", "uint16")])
def test_offsets_are_as_narrow_as_they_can_be(run, window, dtype):
    np.save("in.npy", np.arange(16 * 300).reshape(16, 300))
    run("pool in.npy values.npy --offsets offsets.npy -k", window)
    offsets = np.load("offsets.npy")
    assert (offsets.dtype, offsets.max()) == (dtype, 255 if dtype == "uint8" else 256)


@pytest.mark.parametrize(
    "name", ["sentinel1_grd_vv_gcps.tif", "rpcs_uint16.tif", "landsat8_thermal_st_b10.tif"]
)
@pytest.mark.parametrize("window", [16, 7])
def test_the_strongest_peaks_of_real_scenes_come_back(run, shared, name, window):
    scene = shared(f"rasters/{name}")
    run("pool", scene, f"values.tif --offsets offsets.tif -k {window}")
    run("unpool values.tif offsets.tif out.tif")
    assert ground("out.tif") == ground(scene)
    top = "--top 3 --min-distance", 3 if "sentinel" in name else 16
    assert run("peaks out.tif", *top).out == run("peaks", scene, *top).out


def test_version_1_of_the_format_is_read(run):
    run("unpool", STORED / "values.tif", STORED / "offsets.tif", "out.tif")
    expected = np.zeros((1, 5, 7), "uint16")
    for row, col in itertools.product((0, 3), (1, 3, 5, 6)):
        expected[0, row, col] = 10 * row + col
    assert_same(valid_pixels("out.tif"), np.ma.masked_equal(expected, 0))
    assert ground("out.tif")[1:3] == tuple(UTM.values())


@pytest.mark.parametrize("trim", ["", "--trim"])
def test_arrays_take_the_grid_and_its_meaning_from_another_file(run, trim):
    x = noise((10, 11))
    x[:4, :4] = 0
    save("in.tif", x, nodata=0, attributes={"scales": [0.5]}, **UTM)
    for kind in ("npy", "tif"):
        run(f"pool in.tif values.{kind} --offsets offsets.{kind} -k 4", trim)
        run(f"unpool values.{kind} offsets.{kind} from_{kind}.tif -k 4 --like in.tif")
    assert_same(valid_pixels("from_npy.tif"), valid_pixels("from_tif.tif"))
    assert run("peaks from_npy.tif").out == run("peaks from_tif.tif").out
    assert ground("from_npy.tif") == ground("in.tif")


def test_without_a_grid_the_windows_are_whole(run):
    np.save("values.npy", np.array([[7, 9, 8]], "uint8"))
    np.save("offsets.npy", np.array([[3, 0, 0]], "uint8"))
    printed = run("unpool values.npy offsets.npy - -k 2 -s 2x3 --nodata 9").out
    assert printed.replace("nan", ".") == ". . . . . . 8 .\n. 7 . . . . . .\n"
    assert "-k" in run("unpool values.npy offsets.npy out.npy", status=2).err


def test_the_place_of_the_values_gives_that_of_the_grid(run):
    save("in.tif", noise((9, 9)), **UTM)
    run("pool in.tif values.tif --offsets offsets.npy -k 3 -s 2 --padding 1")
    run("unpool values.tif offsets.npy out.tif -k 3 -s 2 --padding 1")
    assert ground("out.tif") == ground("in.tif")


@pytest.mark.parametrize(
    ("shape", "options", "axes"),
    [((20,), "", None), ((20, 20, 3), "--axes 0,1", (0, 1)), ((2, 2, 4, 4), "", (2, 3))],
)
def test_arrays_of_other_shapes(run, shape, options, axes):
    x = noise(shape, "int8")
    np.save("in.npy", x)
    run("pool in.npy values.npy --offsets offsets.npy -k 2", options)
    run("unpool values.npy offsets.npy out.npy -k 2 --stored")
    expected = maxpool.max_unpool(
        *maxpool.argmax_pool(x, 2, axes=axes), shape, axes=axes, fill=-128
    )
    np.testing.assert_array_equal(np.load("out.npy"), expected)


@pytest.mark.parametrize("kinds", ["nc nc nc", "zarr zarr zarr", "nc tif nc"])
def test_labelled_arrays_get_their_coordinates_back(run, kinds):
    coords = {
        "time": np.array(["2024-07-01", "2024-07-02"], "M8[ns]"),
        "lat": ("lat", 50.0 - np.arange(5), {"units": "degrees_north"}),
        "lon": ("lon", 10.0 + np.arange(7), {"units": "degrees_east"}),
    }
    heat = xr.DataArray(noise((2, 5, 7), "float32"), coords, tuple(coords), "heat")
    heat.to_netcdf("in.nc")
    values, offsets, out = (f"{i}.{kind}" for i, kind in enumerate(kinds.split()))
    run("pool in.nc", values, "-k 3 --offsets", offsets)
    run("unpool", values, offsets, out)
    with xr.open_dataset(out, engine=engine_for(out)) as found:
        assert found.heat.count() == 2 * 2 * 3
        xr.testing.assert_equal(found.heat.reset_coords(drop=True).fillna(heat), heat)


@pytest.mark.parametrize(
    ("ends", "dtype", "nodata"),
    [((1, 255), "uint8", 0), ((0, 9), "uint8", 255), ((0, 255), "uint16", 65535)],
)
def test_bands_without_nodata_get_a_value_that_is_free(run, ends, dtype, nodata):
    save("in.tif", np.ones((2, 2, 2), "uint8") * np.array(ends, "uint8")[:, None, None])
    run("pool in.tif values.tif --offsets offsets.tif -k 2")
    run("unpool values.tif offsets.tif out.tif")
    with opened("out.tif") as file:
        assert (file.dtypes[0], file.nodata) == (dtype, nodata)
    assert valid_pixels("out.tif").compressed().tolist() == list(ends)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("offsets.tif values.tif", "values first"),
        ("k2.tif offsets.tif", "shapes are (5, 5) and (3, 3)"),
        ("elsewhere.tif offsets.tif", "origin"),
        ("next_day.tif offsets.tif", "different inputs"),
        ("values.tif offsets.tif -k 5", "records a window of 4 x 4"),
        ("values.tif offsets.tif --like k2.tif", "size is 5 x 5"),
        ("values.tif offsets.tif --like far.tif", "origin"),
        ("values.npy offsets.npy -k 2 --like in.tif", "not the result of pooling in.tif"),
        ("values.tif offsets.npy -k 4 --like far.tif", "origin"),
        ("values.npy floats.npy -k 4", "whole numbers"),
        (
            "values.npy sixteen.npy -k 4",
            "offset 16 at (0, 0) of sixteen.npy points outside its window",
        ),
        ("values.npy negative.npy -k 4", "outside its window"),
        (
            "values.npy last.npy -k 4 --like in.tif",
            "at (2, 0) of last.npy points outside the scene",
        ),
        ("values.npy clash.npy -k 1x2 -s 1", "two values"),
        ("values.tif version_2.tif", "version 2"),
        ("values.tif damaged.tif", "tags of damaged.tif are damaged"),
    ],
)
def test_what_does_not_belong_together_is_refused(run, words, cause):
    x = np.arange(100, dtype="uint16").reshape(10, 10)
    save("in.tif", x, **UTM)
    save("day.tif", x[::-1], **UTM)
    save("far.tif", x, **UTM | {"transform": rasterio.Affine(30, 0, 0, 0, -30, 0)})
    run("pool in.tif values.tif -k 4 --offsets offsets.tif")
    if ".npy" in words:
        run("pool in.tif values.npy -k 4 --offsets offsets.npy")
        wrong = {"floats": 1.0, "sixteen": 16, "negative": -1, "last": 15, "clash": [1, 0, 0]}
        for name, offset in wrong.items():
            np.save(name, np.full((3, 3), offset))
    else:
        run("pool in.tif k2.tif -k 2")
        run("pool far.tif elsewhere.tif -k 4")
        run("pool day.tif next_day.tif -k 4 --offsets next_offsets.tif")
    for name, tags in {
        "version_2": {"OFFSETS_VERSION": 2},
        "damaged": {"WINDOW": "[0, 4]"},
    }.items():
        with opened(shutil.copy("offsets.tif", f"{name}.tif"), "r+") as file:
            file.update_tags(**{f"MAXPOOL_{key}": text for key, text in tags.items()})
    assert cause in run("unpool", words, "out.tif", status=1).err
    assert not Path("out.tif").exists()
