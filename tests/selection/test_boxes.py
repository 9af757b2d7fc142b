"""`--bbox`: the block that a job sees, and where its results lie."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from grids import CELLS, GRIDS, lon_lat, save_grid
from rasterio import Affine
from rasters import UTM, block_maxima, noise, opened, save, valid_pixels

import maxpool.scenes
from maxpool import adaptive_max_pool, local_peaks, max_pool
from maxpool.formats.rasters import reading


def box_and_block(grid):
    lon, lat = lon_lat(grid)
    x, y, (width, height) = lon[50, 60] + 1e-3, lat[50, 60] + 1e-3, GRIDS[grid].reach
    west, east = ((side + 180) % 360 - 180 for side in (x - width / 2, x + width / 2))
    held = ((lon - west) % 360 <= width) & (abs(lat - y) <= height / 2)
    block = tuple(slice(at.min(), at.max() + 1) for at in held.nonzero())
    return [west, y - height / 2, east, y + height / 2], block


@pytest.mark.filterwarnings("ignore::maxpool.scenes.arguments.NoteWarning")
@pytest.mark.parametrize("grid", GRIDS)
def test_a_job_sees_the_smallest_block(run, grid):
    name, (box, block) = save_grid(grid), box_and_block(grid)
    corner = np.array([cells.start for cells in block])[:, None]
    run("pool", name, "out.npy -k 3 --coords at.npy --bbox", ",".join(map(str, box)))
    maxima, where = block_maxima(np.ma.asarray(CELLS[block][None]), 3)
    np.testing.assert_array_equal(np.load("out.npy"), maxima[0])
    np.testing.assert_array_equal(np.load("at.npy"), where[:, 0] + corner[:, None])
    table = maxpool.scenes.peaks(name, bbox=box, top=5)
    rows, cols = local_peaks(CELLS[block], top=5).coords + corner
    assert table[["row", "col"]].tolist() == list(zip(rows, cols, strict=True))

    maxpool.scenes.pool(name, copy := f"copy{Path(name).suffix}", window=1, bbox=box)
    again = maxpool.scenes.peaks(copy, top=5)
    for column, truth in zip(("lon", "lat"), lon_lat(grid), strict=True):
        for listed in (table, again):
            np.testing.assert_allclose(listed[column], truth[rows, cols], atol=1e-5)


def world(west):
    coords = {
        "time": np.array(["2024-06-01", "2024-06-02"], "M8[ns]"),
        "lat": ("lat", np.arange(-80.0, 90, 10), {"units": "degrees_north"}),
        "lon": ("lon", np.arange(west, west + 360, 10, "float32"), {"units": "degrees_east"}),
    }
    attrs = {"geospatial_lon_min": west, "source": "a model"}
    return xr.DataArray(noise((2, 17, 36), "float32", high=9999), coords, name="t", attrs=attrs)


@pytest.mark.parametrize(
    ("west", "box", "lons"),
    [(0, "-20,0,10,20", [-20, -10, 0, 10]), (-180, "165,0,-160,20", [170, 180, 190, 200])],
)
def test_a_box_across_the_edge_of_a_global_grid(run, small_tiles, west, box, lons):
    (whole := world(west)).to_netcdf("in.nc")
    wanted = whole.sel(lat=[0, 10, 20], lon=(np.array(lons) - west) % 360 + west)
    assert "crosses the edge" in run("pool in.nc out.nc -k 1 --coords at.npy --bbox", box).err
    found = xr.load_dataset("out.nc").t
    np.testing.assert_array_equal(found, wanted)
    assert found.lon.values.tolist() == lons and found.lat.values.tolist() == [0, 10, 20]
    assert found.attrs["source"] == "a model" and "geospatial_lon_min" not in found.attrs
    assert np.load("at.npy")[1, 0, 0].tolist() == ((wanted.lon.values - west) // 10).tolist()
    run("pool in.nc out.tif -k 2 --bbox", box)
    with opened("out.tif") as file:
        assert file.transform == Affine(20, 0, lons[0] - 5, 0, -20, 35)
    best = maxpool.scenes.peaks("in.nc", bbox=box, band=1, top=1, quiet=True)[0]
    assert whole[0].sel(lon=best["x"], lat=best["y"]) == best["value"] == wanted[0].max()


def test_a_box_with_the_files_own_axes(run):
    (whole := world(0).transpose("lon", "time", "lat")).to_netcdf("in.nc")
    run("pool in.nc out.npy -k 3x2 --axes lon,time --coords at.npy --bbox 100,0,120,20")
    part = whole.sel(lon=[100, 110, 120], lat=[0, 10, 20]).values
    np.testing.assert_array_equal(np.load("out.npy")[0, 0], part.max((0, 1)))
    lons, times = np.load("at.npy")[:, 0, 0]
    np.testing.assert_array_equal(part[lons - 10, times, [0, 1, 2]], part.max((0, 1)))


def test_alpha_masks_and_empty_windows_in_a_box(run):
    box, block = box_and_block("utm")
    x, place = noise((4, 100, 120), "uint8", 0, 3), GRIDS["utm"]._asdict()
    save(
        "in.tif", x, crs=place["crs"], transform=place["transform"], photometric="RGB", alpha="YES"
    )
    np.save("cloud.npy", cloud := CELLS % 5 == 0)
    options = {"bbox": box, "mask": "cloud.npy", "coords": "at.npy", "quiet": True}
    maxpool.scenes.pool("in.tif", "out.tif", window=1, **options)
    gone = (cloud | (x[3] == 0))[block]
    np.testing.assert_array_equal(
        valid_pixels("out.tif").filled(9), np.where(gone, 9, x[:3, block[0], block[1]])
    )
    np.testing.assert_array_equal(np.load("at.npy")[:, 0] == -1, [gone, gone])


def test_only_the_blocks_of_the_box_are_decoded_and_each_once(run, small_tiles, monkeypatch):
    box, block = box_and_block("utm")
    crs, transform, _ = GRIDS["utm"]
    save("in.tif", CELLS, crs=crs, transform=transform, tiled=True, blockxsize=16, blockysize=16)
    decoded, read = np.zeros(CELLS.shape, int), reading.Reader.__call__

    def counting(self, box):
        decoded[box] += 1
        return read(self, box)

    monkeypatch.setattr(reading.Reader, "__call__", counting)
    wanted = np.zeros_like(decoded)
    wanted[tuple(slice(s.start // 16 * 16, -(-s.stop // 16) * 16) for s in block)] = 1
    for words in ("pool in.tif out.tif -k 3", "peaks in.tif"):
        decoded[:] = 0
        run(words, "--bbox", ",".join(map(str, box)))
        np.testing.assert_array_equal(decoded, wanted)


def test_a_box_that_misses_is_an_error_alone_and_a_note_among_several(run):
    near, far, box = save_grid("utm"), save_grid("180"), "--bbox -124,44,-123,45"
    assert "no pixel of 180.tif" in run("peaks", far, box, status=1).err
    assert "no pixel of 180.tif" in run("pool", far, "--into one -k 2", box, status=1).err
    assert "no pixel of 180.tif" in run("pool", near, far, "--into out -k 2", box).err
    assert [path.name for path in Path("out").iterdir()] == [near]
    printed = run("peaks", far, near, "-o - --top 1", box)
    assert printed.out.endswith(",utm.tif\n") and "no pixel of 180.tif" in printed.err
    assert run("peaks", far, near, "-o - --bbox 0,0,1,1").out == "row,col,value,x,y,lon,lat,file\n"


@pytest.mark.parametrize(
    "box", ["1,2,3", "a,b,c,d", "0,5,1,4", "0,0,1,91", "nan,0,1,1", "5e5,0,6e5,1"]
)
def test_a_bad_box_is_bad_usage(run, box):
    save("in.tif", noise((4, 4)), **UTM)
    assert "west,south,east,north" in run("peaks in.tif --bbox", box, status=2).err


def test_a_box_needs_a_place_on_the_earth(run):
    np.save("in.npy", noise((4, 4)))
    assert "not georeferenced" in run("peaks in.npy --bbox 0,0,1,1", status=1).err


def test_overviews_of_a_box(run):
    x = noise((400, 700), high=60_000)
    save("in.tif", x, crs="EPSG:4326", transform=Affine(0.1, 0, 0, 0, -0.1, 40))
    block = x[50:351, 103:600]
    for name in ("out.tif", "out.zarr"):
        run("overviews in.tif", name, "--bbox 10.3,4.9,60,35")
    np.testing.assert_array_equal(valid_pixels("out.tif")[0], block)
    level = valid_pixels("out.tif", overview_level=0)[0]
    np.testing.assert_array_equal(level, adaptive_max_pool(block, (151, 249)))
    level = xr.open_zarr("out.zarr", group="1", consolidated=False).band_data
    np.testing.assert_array_equal(level, max_pool(block, 2, ceil_mode=True))
    assert (level.x[0].item(), level.y[0].item()) == pytest.approx((10.4, 34.9))


def test_offsets_of_a_box_unpool_onto_its_block(run):
    box, block = box_and_block("utm")
    maxpool.scenes.pool(save_grid("utm"), "small.tif", window=4, bbox=box, offsets="offsets.tif")
    run("unpool small.tif offsets.tif back.tif")
    back = valid_pixels("back.tif")[0]
    assert back.count() and (back == CELLS[block]).all()


@pytest.mark.parametrize("flags", ["", "--every month", "--by 2", "--mosaic --every month --by 2"])
def test_a_composite_takes_the_box_and_every_kind_of_mask(run, small_tiles, flags):
    x, classes = noise((3, 2, 8, 10), high=60_000), noise((3, 4, 5), "uint8", 7, 10)
    names = [f"{day}_B.tif" for day in (20240601, 20240620, 20240705)]
    for name, bands, own in zip(names, x, classes, strict=True):
        save(name, bands, crs="EPSG:4326", transform=Affine(1, 0, 0, 0, -1, 8))
        save(name.replace("B", "SCL"), own, crs="EPSG:4326", transform=Affine(2, 0, 0, 0, -2, 8))
    land = {"type": "Polygon", "coordinates": [[[0, 0], [4, 0], [4, 3], [0, 3], [0, 0]]]}
    Path("land.json").write_text(json.dumps(land))
    masks = "--mask land.json --mask-each B=SCL --mask-values 9"
    run("composite", *names, "-o out.tif --bbox 2,1,9,7", masks, flags)
    x = np.where(classes.repeat(2, 1).repeat(2, 2)[:, None] == 9, 0, x)
    x[..., 5:, :4] = 0
    wanted = []
    for layers in np.split(x[..., 1:7, 2:9], [2] if "--every" in flags else []):
        ranks = layers[:, [1, 1]] if "--by" in flags else layers
        wanted += list(np.take_along_axis(layers, ranks.argmax(0)[None], 0)[0])
    np.testing.assert_array_equal(valid_pixels("out.tif").filled(0), wanted)
    with opened("out.tif") as file:
        assert file.transform == Affine(1, 0, 2, 0, -1, 7)
