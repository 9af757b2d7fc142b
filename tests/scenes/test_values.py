"""Outputs hold physical values and NaN, unless they can record the packing and nodata."""

import numpy as np
import pytest
from containers import engine_for, listed, save_netcdf
from rasters import UTM, opened, save

from maxpool import scenes

xr = pytest.importorskip("xarray")

COUNTS = np.array([[1000, 1100], [1200, 900]], "uint16")
PACKED = {"scales": [0.1], "offsets": [200]}


def top(run, *words):
    return listed(run("peaks", *words, "--top 1"))[0]["value"]


@pytest.mark.parametrize(
    ("options", "value"),
    [("", 320), ("--stored", 1200), ("--scale 2 --offset -400", 2000), ("--nodata 1200", 310)],
)
def test_every_command_reads_values_alike(run, options, value):
    save("in.tif", COUNTS, attributes=PACKED, **UTM)
    assert float(run("pool in.tif -k 2", options).out) == top(run, "in.tif", options) == value
    run("pool in.tif pooled.npy -k 2", options)
    run("composite in.tif in.tif -o both.npy", options)
    assert np.load("pooled.npy").item() == np.nanmax(np.load("both.npy")) == value
    run("overviews in.tif cog.tif", options)
    assert top(run, "cog.tif") == (320 if options == "--stored" else value)


@pytest.mark.parametrize("output", ["out.tif", "out.nc", "out.zarr"])
def test_a_given_packing_is_recorded(run, output):
    save("in.tif", COUNTS, **UTM)
    run("pool in.tif", output, "-k 2 --scale -0.5")
    assert (top(run, output), top(run, output, "--stored")) == (-450, 900)


def test_half_of_a_packing_does_not_replace_a_whole_one(run):
    save("in.tif", COUNTS, attributes=PACKED)
    assert "200; give --offset" in run("peaks in.tif --scale 2", status=1).err
    for bad in ("--scale 0", "--scale nan", "--offset inf"):
        run("peaks in.tif", bad, status=2)


@pytest.mark.parametrize("output", ["out.nc", "out.zarr"])
def test_bands_of_different_scales(run, output):
    save("in.tif", np.stack([COUNTS] * 2), attributes={"scales": [1, 0.5]}, **UTM)
    for options, values in (("", [1200, 600]), ("--stored", [1200, 1200])):
        run("pool in.tif", output, "-k 2 --overwrite", options)
        assert (
            xr.load_dataset(output, engine=engine_for(output)).band_data.values.ravel().tolist()
            == values
        )
        assert top(run, output, "--band 2") == 600


@pytest.mark.parametrize(
    ("dtype", "nodata", "written"),
    [("int16", 32767, "float32"), ("int32", -1, "float64"), ("float32", -9999, "float32")],
)
def test_a_missing_cell_of_an_array_is_nan(run, dtype, nodata, written):
    save("in.tif", np.array([[1, 4, nodata, nodata]], dtype), nodata=nodata)
    run("pool in.tif out.npy -k 2 --coords where.npy")
    np.testing.assert_array_equal(np.load("out.npy"), np.array([[4, np.nan]], written), strict=True)
    assert np.load("where.npy").ravel().tolist() == [0, -1, 1, -1]
    for options in ("--stored", "--offsets offsets.npy"):
        run("pool in.tif out.npy -k 2 --overwrite", options)
        assert np.load("out.npy").tolist() == [[4, nodata]]
    run("pool in.tif whole.npy -k 4")
    assert np.load("whole.npy").dtype == dtype


def test_masked_floats_are_nan_in_an_array(run):
    save("in.tif", np.array([[1.0, 9.0]]), mask=np.array([[255, 0]], "uint8"))
    run("overviews in.tif out.zarr")
    run("composite in.tif -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), [[1, np.nan]])


def test_integers_that_floats_cannot_hold_are_refused(run):
    np.save("in.npy", np.array([[2**53 + 1, 2**60, 0]]))
    assert "--stored" in run("pool in.npy out.npy -k 1 --nodata 0", status=1).err
    run("pool in.npy out.npy -k 1x2 --nodata 0")
    np.testing.assert_array_equal(np.load("out.npy"), [[2.0**60, np.nan]])


def test_no_value_is_missing(run):
    attrs = {"_FillValue": np.uint16(1200), "valid_max": np.uint16(1000)}
    save_netcdf("in.nc", {"heat": (("y", "x"), COUNTS, attrs)})
    save("in.tif", COUNTS, nodata=1200)
    for name in ("in.nc", "in.tif"):
        for output in ("out.nc", "out.tif"):
            run("pool", name, output, "-k 2 --nodata none --overwrite")
            assert top(run, output) == 1200
        assert scenes.peaks(name, nodata="none")["value"].tolist() == [1200]
    with opened("out.tif") as file:
        assert file.nodata is None
