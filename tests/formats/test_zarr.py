"""`maxpool pool` from and to Zarr, on one machine."""

import json
import shutil
import sys

import numpy as np
import oracle
import pytest

import maxpool
from maxpool.cli import main
from maxpool.execute import tiling

zarr = pytest.importorskip("zarr")
xr = pytest.importorskip("xarray")

FORMATS = [2, 3]
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder, with tiles small enough that there are several."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tiling, "_TILE_BYTES", 600)

    def run(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return run


def save(path, x, chunks=5, zarr_format=2, attrs=(), **options):
    options["zarr_format"] = zarr_format
    array = zarr.create(store=path, shape=x.shape, chunks=chunks, dtype=x.dtype, **options)
    array[...] = x
    array.attrs.update(dict(attrs))


def load(path):
    return zarr.open(path, mode="r")[...]


def weather():
    heat = np.random.default_rng(0).integers(0, 300, (2, 11, 13)) / 10
    heat[:, :4, :4] = np.nan
    coords = {
        "time": np.array(["2020-01-01", "2020-01-02"], "M8[ns]"),
        "lat": ("lat", 50.0 - np.arange(11), {"units": "degrees_north"}),
        "lon": ("lon", 10.0 + np.arange(13), {"units": "degrees_east"}),
        "height": (("lat", "lon"), np.add.outer(np.arange(11.0), np.arange(13))),
        "sensor": 7,
    }
    variables = {"heat": (("time", "lat", "lon"), heat, {"units": "C"})}
    return xr.Dataset(variables, coords, {"title": "Weather"})


@pytest.mark.parametrize("seed", range(24))
def test_a_bare_array_pools_as_in_memory(run, seed):
    rng = np.random.default_rng(seed)
    shape = (2, 21, 26)[seed % 2 :]
    x = rng.integers(-9, 9, shape).astype(rng.choice(["f4", ">f8", "i2", "u1", "i8", "?"]))
    if x.dtype.kind == "f":
        x[rng.random(shape) < 0.3] = np.nan
    save("in.zarr", x, tuple(rng.integers(3, 12, x.ndim).tolist()), rng.choice(FORMATS).item())
    k, s, padding = rng.integers(1, 5, 3).tolist()
    run(f"pool in.zarr out.zarr -k {k} -s {s + 1} --padding {padding - 1} --coords at.zarr")
    values, indices = oracle.argmax_pool(
        x, k, s + 1, padding=padding - 1, ceil_mode=True, nodata=np.nan
    )
    if x.dtype.kind != "f" and (indices < 0).any():  # empty windows need a value of their own
        wide = np.dtype(f"i{min(2 * x.itemsize, 8)}")
        values = np.where(indices < 0, np.iinfo(wide).min, values.astype(wide)).astype(wide)
    np.testing.assert_array_equal(load("out.zarr"), values, strict=True)
    np.testing.assert_array_equal(load("at.zarr"), np.where(indices < 0, -1, divmod(indices, 26)))


@pytest.mark.parametrize("zarr_format", FORMATS)
def test_fill_value_is_not_nodata(run, zarr_format):
    save("in.zarr", np.array([[0, -1, 0, 0]], "i2"), 2, zarr_format, fill_value=0)
    assert run("pool in.zarr -k 1x2").out.split() == ["0", "0"]
    assert run("pool in.zarr -k 1x2 --nodata 0").out.split() == ["-1", "nan"]


@pytest.mark.parametrize("zarr_format", FORMATS)
@pytest.mark.parametrize("dtype", ["i2", "f4"])
@pytest.mark.parametrize("key", ["_FillValue", "missing_value"])
def test_declared_nodata_is_skipped_and_declared_again(run, zarr_format, dtype, key):
    save("in.zarr", np.array([[99, 1, 99, 99]], dtype), 2, zarr_format, {key: 99, "units": "m"})
    run("pool in.zarr out.zarr -k 1x2")
    assert zarr.open("out.zarr", mode="r").attrs["units"] == "m"
    assert run("pool out.zarr -k 1").out.replace(".0", "").split() == ["1", "nan"]


def test_a_negative_scale_and_unsigned_bytes(run):
    save("scaled.zarr", np.array([[1, 2]], "i2"), attrs={"scale_factor": -0.5})
    assert run("pool scaled.zarr -k 2").out.split() == ["-0.5"]
    save("bytes.zarr", np.array([[1, -2, -1]], "i1"), attrs={"_Unsigned": "true", "_FillValue": -1})
    assert run("pool bytes.zarr -k 3").out.split() == ["254"]


@pytest.mark.parametrize("zarr_format", FORMATS)
@pytest.mark.parametrize(
    "encoding",
    [{}, {"_FillValue": 999.0}, {"dtype": "u2", "scale_factor": 0.1, "_FillValue": 65535}],
)
@pytest.mark.parametrize(("flags", "axes"), [("", None), ("--axes 0,1", ("time", "lat"))])
def test_xarray_opens_a_pooled_dataset(run, zarr_format, encoding, flags, axes):
    chunks = {"heat": {"chunks": (1, 4, 5), **encoding}, "height": {"chunks": (4, 5)}}
    weather().to_zarr("in.zarr", zarr_format=zarr_format, encoding=chunks)
    run(f"pool in.zarr out.zarr -k 2x3 {flags}")
    given = xr.open_zarr("in.zarr").load()
    want = maxpool.max_pool(given.heat, (2, 3), axes=axes, ceil_mode=True)
    got = xr.open_zarr("out.zarr", consolidated=True)
    xr.testing.assert_identical(got.load(), want.to_dataset().assign_attrs(given.attrs))
    assert got.heat.encoding["dtype"] == given.heat.encoding["dtype"]


@pytest.mark.parametrize("zarr_format", FORMATS)
def test_zeros_in_an_integer_dataset_stay_data(run, zarr_format):
    zeros = xr.Dataset({"count": (("y", "x"), np.zeros((4, 4), "u1"))})
    zeros.to_zarr("in.zarr", zarr_format=zarr_format, write_empty_chunks=True)
    run("pool in.zarr out.zarr -k 2")
    got = xr.open_zarr("out.zarr")["count"].values
    np.testing.assert_array_equal(got, np.zeros((2, 2), "u1"), strict=True)
    assert zarr.open("out.zarr/count", mode="r").nchunks_initialized == 1


def test_variable_picks_among_several(run):
    weather().assign(cold=-weather().heat).to_zarr("in.zarr")
    weather().to_zarr("in.zarr", group="old")
    assert "from cold, heat, old/heat\n" in run("pool in.zarr out.zarr -k 2", 1).err
    assert "no array 'rain'" in run("pool in.zarr out.zarr -k 2 --variable rain", 1).err
    run("pool in.zarr cold.zarr -k 2 --variable cold")
    run("pool in.zarr old.zarr -k 2 --variable old/heat")
    assert xr.open_zarr("cold.zarr").cold.max() == -weather().heat.min()
    assert xr.open_zarr("old.zarr").heat.max() == weather().heat.max()


def test_a_group_that_xarray_did_not_write(run, tmp_path):
    zarr.open_group("in.zarr", mode="w")
    save("in.zarr/a", np.eye(4), zarr_format=FORMATS[-1])
    run("pool in.zarr out.zarr -k 2")
    assert load("out.zarr").tolist() == [[1, 0], [0, 1]]
    assert "leave --variable out" in run("pool out.zarr -k 2 --variable a", 1).err


def test_to_and_from_the_other_formats(run, tmp_path):
    x = np.random.default_rng(0).integers(0, 999, (40, 40))
    np.save("in.npy", np.asfortranarray(x))
    np.savetxt("in.csv", x, "%d", ",")
    for name in ("npy", "csv"):
        run(f"pool in.{name} {name}.zarr -k 2 --coords {name}.npy")
        run(f"pool {name}.zarr out-{name}.npy -k 2")
        np.testing.assert_array_equal(np.load(f"out-{name}.npy"), oracle.argmax_pool(x, 4)[0])


def test_a_sharded_array(run):
    x = np.arange(400).reshape(20, 20)
    zarr.create_array("in.zarr", data=x, chunks=(2, 2), shards=(10, 10))
    run("pool in.zarr out.zarr -k 4")
    np.testing.assert_array_equal(load("out.zarr"), x[3::4, 3::4])


def test_a_damaged_chunk_leaves_the_old_output(run, tmp_path):
    save("in.zarr", np.arange(900.0).reshape(30, 30))
    run("pool in.zarr out.zarr -k 3")
    assert "--overwrite" in run("pool in.zarr out.zarr -k 2", 1).err
    (tmp_path / "in.zarr/5.5").write_bytes(b"not a chunk, and longer than its header")
    assert "cannot read in.zarr" in run("pool in.zarr out.zarr -k 2 --overwrite", 1).err
    assert load("out.zarr").shape == (10, 10)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.zarr", "out.zarr"]


def test_overwrite_replaces_a_store_but_no_other_folder(run, tmp_path):
    save("in.zarr", np.ones((30, 30)))
    run("pool in.zarr out.zarr -k 2")
    run("pool in.zarr out.zarr -k 30 --overwrite")
    assert load("out.zarr").tolist() == [[1]]
    (tmp_path / "notes.zarr").mkdir()
    (tmp_path / "notes.zarr/thesis.txt").write_text("irreplaceable")
    assert "not a Zarr store" in run("pool in.zarr notes.zarr -k 2 --overwrite", 1).err
    assert "is the input" in run("pool in.zarr in.zarr -k 2 --overwrite", 1).err
    assert "is the input" in run("pool in.zarr in.zarr/inner.zarr -k 2", 1).err


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (None, "not found" if sys.platform == "win32" else "No such file"),
        ({}, "a Zarr store is a folder that holds"),
        ({".zarray": "{"}, "damaged"),
        ({".zgroup": json.dumps({"zarr_format": 2})}, "holds no data array"),
        ({"zarr.json": "[]"}, "damaged"),
    ],
)
def test_what_is_not_a_store(run, tmp_path, files, message):
    if files is not None:
        (tmp_path / "in.zarr").mkdir()
        for name, text in files.items():
            (tmp_path / "in.zarr" / name).write_text(text)
    assert message in run("pool in.zarr out.zarr -k 2", 1).err


@pytest.mark.parametrize("stores", ["memory://in.zarr out.zarr", "in.zarr memory://out.zarr"])
def test_an_unknown_url_is_not_taken_for_a_missing_folder(run, stores):
    save("in.zarr", np.ones((4, 4)))
    assert "az:// URL" in run(f"pool {stores} -k 2", 2).err


def test_text_is_refused_by_its_type(run):
    save("in.zarr", np.array([["a", "b"]]))
    assert "in.zarr has type" in run("pool in.zarr -k 2", 1).err


@pytest.mark.parametrize(
    "name",
    [
        "gridmet_tmax.nc",
        "int16_negnodata_scaled_cog.tif",
        "landsat7_rgb_nodata0.tif",
        "rpcs_uint16.tif",
        "sar_complex_cint16_gcps.tif",
        "sentinel1_grd_vv_gcps.tif",
        "sentinel1_rtc_gamma0_float32.tif",
    ],
)
def test_a_raster_comes_through_zarr_unchanged(run, shared, monkeypatch, name):
    rasterio = pytest.importorskip("rasterio")
    monkeypatch.setattr(tiling, "_TILE_BYTES", 1 << 20)
    shutil.copy(shared(f"rasters/{name}"), name)
    run(f"pool {name} direct.tif -k 3x4 -s 2")
    run(f"pool {name} out.zarr -k 3x4 -s 2")
    run("pool out.zarr through.tif -k 1")
    assert len(xr.open_zarr("out.zarr").load().data_vars) == 1

    def facts(file):
        points = [(p.row, p.col, p.x, p.y) for p in file.gcps[0]]
        rpcs = file.rpcs and file.rpcs.to_dict()
        return file.crs, file.gcps[1], points, rpcs, file.nodata, file.scales, file.offsets

    with rasterio.open("direct.tif") as want, rasterio.open("through.tif") as got:
        np.testing.assert_array_equal(got.read(), want.read())
        np.testing.assert_equal(facts(got), facts(want))
        np.testing.assert_allclose(got.transform, want.transform, rtol=1e-12)
    assert run("peaks out.zarr --top 3").out == run("peaks through.tif --top 3").out


def test_rioxarray_reads_the_map_of_a_pooled_store(run, shared, monkeypatch):
    rioxarray = pytest.importorskip("rioxarray")
    monkeypatch.setattr(tiling, "_TILE_BYTES", 1 << 20)
    with rioxarray.open_rasterio(shared("rasters/landsat7_rgb_nodata0.tif")) as x:
        x.to_dataset(name="rgb").to_zarr("in.zarr")
        want = maxpool.max_pool(x, 8, ceil_mode=True)
    run("pool in.zarr out.zarr -k 8")
    got = xr.open_zarr("out.zarr", decode_coords="all", mask_and_scale=False).rgb
    xr.testing.assert_equal(got, want)
    assert (got.rio.crs, got.rio.nodata) == (want.rio.crs, 0)
    assert got.rio.transform() == want.rio.transform()


def test_peaks_finds_longitudes_and_latitudes_in_an_even_grid_only(run):
    pytest.importorskip("rasterio")
    dataset = weather()
    dataset.heat[1, 7, 2] = 99
    dataset.to_zarr("even.zarr")
    dataset.assign_coords(lat=np.arange(11) ** 2).to_zarr("uneven.zarr")
    found = run("peaks even.zarr --band 2 --top 1").out.splitlines()[1]
    assert list(map(float, found.split(","))) == [7, 2, 99, 12, 43, 12, 43]
    assert run("peaks uneven.zarr --band 2 --top 1").out.splitlines()[0] == "row,col,value"
