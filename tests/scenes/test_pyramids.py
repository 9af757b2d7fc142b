"""`overviews` into Zarr: level L is `pool -k 2^L`, and others' readers accept the store."""

import os

import numpy as np
import pytest
from rasters import UTM, noise, save

from maxpool import scenes
from maxpool.formats.rasters.reading import Reader

zarr, xr = pytest.importorskip("zarr"), pytest.importorskip("xarray")
tifffile = pytest.importorskip("tifffile")
pytestmark = pytest.mark.filterwarnings("ignore")
X = noise((2, 530, 1100), "uint8", 0, 256)


@pytest.fixture(autouse=True)
def small_passes(tmp_path, monkeypatch):
    """So that a small image takes several."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("maxpool.scenes.halving._LONGEST_TILE", 512)
    monkeypatch.setattr("maxpool.scenes.halving._SHORTEST_CHUNK", 128)


def netcdf(name):
    coordinates = {"lon": np.arange(530) / 8, "lat": np.arange(1100) / 32}
    heat = (("time", "lon", "lat"), X.astype("i2"), {"scale_factor": -0.5, "_FillValue": 7})
    xr.Dataset({"heat": heat}, coordinates).to_netcdf(name)


INPUTS = {
    "nodata.tif": lambda name: save(name, X, nodata=255, tiled=True, **UTM),
    "masked.tif": lambda name: save(name, X, mask=X[0] > 200, **UTM),
    "complex.tif": lambda name: save(name, X[0] % 5 + 1j * (X[1] % 5).astype("c8"), **UTM),
    "nan.tif": lambda name: save(name, np.where(X[0] > 9, np.nan, X[1]).astype("f4"), **UTM),
    "in.nc": netcdf,
}


@pytest.mark.parametrize("name", INPUTS)
def test_each_level_is_the_pooled_input(name):
    INPUTS[name](name)
    scenes.overviews(name, "out.zarr")
    layout = zarr.open_group("out.zarr", mode="r").attrs["multiscales"]["layout"]
    assert [level["asset"] for level in layout] == ["0", "1", "2", "3"]
    for level in range(4):
        scenes.pool(name, f"{level}.zarr", window=2**level)
        got = xr.open_zarr("out.zarr", group=str(level))
        xr.testing.assert_equal(got, xr.open_zarr(f"{level}.zarr"))
    assert scenes.peaks("out.zarr/2").tolist() == scenes.peaks("2.zarr").tolist()


@pytest.mark.parametrize("x", [X[0], X.transpose(1, 2, 0), X[:, :1], X[:, :20, :20] > 99])
def test_an_array_without_names_gets_some(x):
    np.save("in.npy", x)
    scenes.overviews("in.npy", "out.zarr")
    root = zarr.open_group("out.zarr", mode="r")
    last = len(root.attrs["multiscales"]["layout"]) - 1
    got = xr.open_zarr(f"out.zarr/{last}").band_data
    scenes.pool("in.npy", "last.npy", window=2**last, axes=[got.dims.index(d) for d in "yx"])
    np.testing.assert_array_equal(got, np.load("last.npy"), strict=True)
    assert [each["name"] for each in root.attrs["zarr_conventions"]] == ["multiscales"]


def test_the_input_is_read_once(monkeypatch):
    read, cells = Reader.__call__, []
    monkeypatch.setattr(Reader, "__call__", lambda *a: cells.append(x := read(*a)) or x)
    scenes.overviews(save("in.tif", X, tiled=True, **UTM), "out.zarr")
    assert sum(x.size for x in cells) == X.size


def test_a_map_is_placed():
    scenes.overviews(save("in.tif", X, **UTM), "out.zarr")
    root = zarr.open_group("out.zarr", mode="r")
    assert root.attrs["proj:code"] == root["2"].attrs["proj:code"] == "EPSG:32610"
    assert root.attrs["spatial:bbox"] == [500_000, 5_000_000 - 530 * 30, 533_000, 5_000_000]
    for place in (root.attrs["multiscales"]["layout"][2], root["2"].attrs):
        assert place["spatial:transform"] == [120, 0, 500_000, 0, -120, 5_000_000]
        assert place["spatial:shape"] == [133, 275]


def test_geozarr_toolkit_accepts_a_map():
    toolkit = pytest.importorskip("geozarr_toolkit")
    scenes.overviews(save("in.tif", X, **UTM), "out.zarr")
    root = zarr.open_group("out.zarr", mode="r")
    for group, count in ((root, 4), (root["1"], 3)):
        assert list(toolkit.validate_group(group).values()) == [[]] * count
    assert toolkit.helpers.validation.validate_multiscales_structure(root) == (True, [])


def test_a_microscope_image_gives_ome_zarr():
    stack = np.stack([X, X // 2, X // 3])
    about = {"axes": "ZCYX", "unit": "um", "spacing": 3}
    tifffile.imwrite("in.tif", stack, imagej=True, resolution=(2, 2), metadata=about)
    scenes.overviews("in.tif", "out.zarr")
    root = zarr.open_group("out.zarr", mode="r")
    (image,) = root.attrs.get("ome", root.attrs)["multiscales"]
    assert [axis["name"] for axis in image["axes"]] == ["channel", "z", "y", "x"]
    scale, shift = image["datasets"][3]["coordinateTransformations"]
    assert (scale["scale"], shift["translation"]) == ([1, 3, 4, 4], [0, 0, 1.75, 1.75])
    scenes.pool("in.tif", "small.npy", window=8)
    np.testing.assert_array_equal(
        root["3"][...].swapaxes(0, 1), np.load("small.npy").reshape(3, 2, 67, -1)
    )
    if "ome" in root.attrs:
        assert root.attrs["ome"]["version"] == "0.5"
        pytest.importorskip("yaozarrs").validate_zarr_store("out.zarr")


def test_into_still_writes_geotiffs():
    zarr.save("in.zarr", X[0])
    scenes.overviews(["in.zarr"], into="out")
    assert os.listdir("out") == ["in.tif"]
