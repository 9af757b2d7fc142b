from pathlib import Path

import netCDF4
import numpy as np
import pytest
import rasterio
import xarray as xr
from composites import by_points, layer_tags, moved, pixels, winners
from containers import engine_for
from rasters import UTM, assert_same, noise, opened, save, valid_pixels


@pytest.mark.parametrize("flag", ["", "--min"])
@pytest.mark.parametrize("bands", [1, 3])
@pytest.mark.parametrize(
    "kinds",
    [
        [("uint8", 0)] * 3,
        [("int16", 2), ("int16", 3), ("uint8", 3)],
        [("float32", np.nan), ("float64", 1), ("uint16", None)],
        [("uint64", None)] * 2,
    ],
    ids=["alike", "other nodata", "other types", "64 bits"],
)
def test_files_are_layers(run, small_tiles, rng, kinds, bands, flag):
    names = [f"{i}.tif" for i in range(len(kinds))]
    for name, (dtype, nodata) in zip(names, kinds, strict=True):
        x = rng.integers(0, 4, (bands, 20, 35)).astype(dtype) + (2**62 if dtype == "uint64" else 0)
        x[:, 0, 0] = x[:, 0, 0] if nodata is None else nodata
        save(name, x, nodata=nodata, tiled=True, blockxsize=16, blockysize=16, **UTM)
    run("composite", *names, "-o out.tif --which which.tif", flag)
    best, which = winners(np.ma.stack(list(map(valid_pixels, names))), bool(flag))
    assert_same(valid_pixels("out.tif"), best)
    np.testing.assert_array_equal(pixels("which.tif"), which)
    assert layer_tags("which.tif") == names
    for name, dtype in (("out.tif", best.dtype), ("which.tif", "int32")):
        with opened(name) as file:
            assert (file.crs, file.transform, file.dtypes[0]) == (*UTM.values(), dtype)


def test_the_lowest_value_is_data_and_nothing_is_not(run):
    np.save("in.npy", np.array([[[np.nan, np.nan]], [[-np.inf, np.nan]]]))
    run("composite in.npy -o out.npy --which which.npy")
    np.testing.assert_array_equal(np.load("out.npy"), [[-np.inf, np.nan]])
    np.testing.assert_array_equal(np.load("which.npy"), [[1, -1]])


@pytest.mark.parametrize("as_bands", [False, True])
@pytest.mark.parametrize("scales", [(2, 2), (-2, -2), (2, 0.5), (1, -1)])
def test_the_largest_physical_value_wins(run, rng, scales, as_bands):
    x = rng.integers(-9, 9, (2, 6, 7)).astype("int16")
    for name, part in {"0.tif": slice(1), "1.tif": slice(1, 2), "both.tif": slice(2)}.items():
        packing = {"scales": scales[part], "offsets": (100, 100)[part]}
        save(name, x[part], nodata=0, attributes=packing)
    run("composite", "both.tif" if as_bands else "0.tif 1.tif", "-o out.tif --which which.npy")
    best, which = winners(np.ma.masked_equal(x, 0) * np.reshape(scales, (2, 1, 1)) + 100)
    with opened("out.tif") as file:
        assert_same(valid_pixels("out.tif")[0] * file.scales[0] + file.offsets[0], best)
        assert file.dtypes == ("int16" if scales[0] == scales[1] else "float64",)
    np.testing.assert_array_equal(np.load("which.npy"), which)


def test_complex_samples_win_by_magnitude(run):
    np.save("in.npy", np.array([[[3, 1j]], [[-4j, 0.5]]]))
    run("composite in.npy -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), [[-4j, 1j]])


def month(name, x, days, chunks=None):
    coords = {
        "time": np.datetime64("2024-07-01", "ns") + np.array(days, "m8[D]"),
        "lat": ("lat", 50.0 - np.arange(x.shape[1]), {"units": "degrees_north"}),
        "lon": ("lon", 10.0 + np.arange(x.shape[2]), {"units": "degrees_east"}),
    }
    heat = xr.DataArray(x, coords, tuple(coords), "heat", {"units": "K"})
    heat.to_netcdf(name, encoding={"heat": {"_FillValue": 0, "chunksizes": chunks}})


@pytest.mark.parametrize("chunks", [None, (2, 4, 4)])
def test_time_steps_are_layers_named_by_date(run, small_tiles, rng, chunks):
    x = rng.integers(0, 3, (5, 9, 11)).astype("int16")
    month("in.nc", x, range(5), chunks)
    run("composite in.nc -o out.nc --which which.tif --band 2,3,5")
    best, which = winners(np.ma.masked_equal(x[[1, 2, 4]], 0))
    with netCDF4.Dataset("out.nc") as file:
        assert_same(file["heat"][:], best)
        assert (file["heat"].units, "time" in file.variables) == ("K", False)
        np.testing.assert_array_equal(file["lat"][:], 50.0 - np.arange(9))
    np.testing.assert_array_equal(pixels("which.tif")[0], which)
    assert layer_tags("which.tif") == ["2024-07-02", "2024-07-03", "2024-07-05"]


@pytest.mark.parametrize("kind", [".nc", ".zarr"])
def test_containers_and_rasters_share_a_grid(run, kind):
    x = noise((2, 4, 5), "int16")
    month("a.nc", x[:1], [0])
    place = {"crs": "EPSG:4326", "transform": rasterio.Affine(1, 0, 9.5, 0, -1, 50.5)}
    save("b.tif", x[1], nodata=0, **place)
    for order in (["a.nc", "b.tif"], ["b.tif", "a.nc"]):
        run("composite", *order, f"-o out{kind} --which which{kind} --overwrite")
        assert run(f"peaks out{kind} --top 1").out.splitlines()[1].split(",")[2] == f"{x.max()}"
        with xr.open_dataset(f"which{kind}", engine=engine_for(f"which{kind}")) as found:
            assert [found.attrs["LAYER_0"], found.attrs["LAYER_1"]] == order


def test_a_file_for_each_day(run, small_tiles):
    x = noise((5, 9, 11), "int16")
    for day in range(5):
        month(f"{day}.nc", x[day : day + 1], [day], (1, 4, 4))
    run("composite 0.nc 1.nc 2.nc 3.nc 4.nc -o out.npy --which which.npy")
    np.testing.assert_array_equal(np.load("out.npy"), x.max(axis=0))
    np.testing.assert_array_equal(np.load("which.npy"), x.argmax(axis=0))


@pytest.mark.parametrize("kind", [".nc", ".zarr", ".tif", ".csv"])
def test_plain_arrays_go_into_every_format(run, kind):
    np.save("in.npy", np.array([[[1, 5]], [[4, 2]]], "int16"))
    run(f"composite in.npy -o out{kind}")
    assert run(f"pool out{kind} -k 1").out == "4 5\n"


def test_only_what_is_true_of_every_layer_is_kept(run):
    for day in "12":
        save(f"{day}.tif", noise((4, 4)), attributes={"descriptions": [day], "units": ["K"]})
        with opened(f"{day}.tif", "r+") as file:
            file.update_tags(DAY=day, SENSOR="TIRS")
    run("composite 1.tif 2.tif -o out.tif")
    with opened("out.tif") as file:
        assert (file.tags(), file.descriptions, file.units) == ({"SENSOR": "TIRS"}, (None,), ("K",))


@pytest.mark.parametrize("inputs", ["all.tif", "0.tif 1.tif 2.tif"])
@pytest.mark.parametrize("mask_shape", [(6, 7), (3, 6, 7)])
def test_a_mask_is_for_all_layers_or_for_each(run, rng, inputs, mask_shape):
    x, cloud = noise((3, 6, 7)), rng.integers(0, 2, mask_shape).astype("uint8")
    for name, cells in {"all": x, "cloud": cloud, **dict(enumerate(x))}.items():
        save(f"{name}.tif", cells, **UTM)
    run("composite", inputs, "-o out.tif --which which.npy --mask cloud.tif")
    best, which = winners(np.ma.MaskedArray(x, np.broadcast_to(cloud, x.shape)))
    assert_same(valid_pixels("out.tif")[0], best)
    np.testing.assert_array_equal(np.load("which.npy"), which)


def test_a_band_of_each_input_is_chosen(run):
    x = noise((5, 4, 4))
    save("a.tif", x[:2])
    save("b.tif", x[2:])
    assert "--band" in run("composite a.tif b.tif -o out.npy", status=1).err
    run("composite a.tif b.tif -o out.npy --band 2")
    np.testing.assert_array_equal(np.load("out.npy"), np.maximum(x[1], x[3]))


@pytest.mark.parametrize(
    ("first", "second", "width", "difference"),
    [
        (UTM, UTM, 5, "size is 4 x 5 pixels, not 4 x 4"),
        (UTM, UTM | {"crs": "EPSG:32611"}, 4, "CRS is EPSG:32611"),
        (UTM, moved(c=500_015), 4, "origin is (500015, 5000000), not (500000, 5000000)"),
        (UTM, moved(e=30), 4, "pixel size is (30, 30), not (30, -30)"),
        (UTM, moved(b=1), 4, "rotation"),
        (by_points(10), by_points(11), 4, "ground control points differ"),
        (
            UTM | {"crs": "EPSG:4326"},
            by_points(10),
            4,
            "georeferenced by its ground control points",
        ),
        (UTM, moved(c=500_000.001), 4, None),
        (by_points(10), by_points(10), 4, None),
    ],
)
def test_another_grid_is_refused(run, first, second, width, difference):
    save("a.tif", noise((4, 4)), **first)
    save("b.tif", noise((4, width)), **second)
    message = run("composite a.tif b.tif -o out.tif", status=bool(difference)).err
    assert Path("out.tif").exists() == (not difference)
    assert not difference or (
        "b.tif is not on the grid of a.tif" in message and difference in message
    )
    assert ("give --mosaic" in message) == ("its origin" in message or "its size" in message)


def test_a_folder_is_not_taken_for_its_files(run):
    Path("days").mkdir()
    save("days/a.tif", noise((4, 4)))
    assert "name the files in it" in run("composite days -o out.tif", status=1).err


def test_no_layer_is_replaced_by_the_output(run):
    for name in "ab":
        save(f"{name}.tif", noise((4, 4)))
    assert "is the input" in run("composite a.tif b.tif -o b.tif --overwrite", status=1).err


def test_more_layers_than_a_process_may_have_files_open(run):
    resource = pytest.importorskip("resource")
    x = noise((90, 4, 4))
    names = [save(f"{i}.tif", layer) for i, layer in enumerate(x)]
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (len(list(Path("/dev/fd").iterdir())) + 40, limits[1])
    )
    try:
        run("composite", *names, "-o out.npy --which which.npy")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    np.testing.assert_array_equal(np.load("which.npy"), x.argmax(axis=0))
