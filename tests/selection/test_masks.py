"""Masks of polygons, on other grids, and of classes and bits."""

import gzip
import json
import pickle
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
import xarray as xr
from containers import engine_for
from grids import GRIDS, SHAPE, lon_lat, mapped, save_grid
from rasterio import Affine, features
from rasterio.vrt import WarpedVRT
from rasters import UTM, noise, opened, save, valid_pixels

import maxpool.scenes
from maxpool.boxes import whole_box
from maxpool.formats.registry import open_source
from maxpool.reporting import ignore
from maxpool.selection import rasterising, resampling
from maxpool.selection.options import Selection


def hidden(run, name, *flags):
    run("pool", name, "out.npy -k 1 --overwrite", *flags)
    return np.isnan(np.load("out.npy"))


def star(x, y, width, height, points=23):
    """A closed, jagged ring."""
    angles = np.linspace(0, 2 * np.pi, points, endpoint=False)
    radii = np.random.default_rng(points).uniform(0.5, 1, points)
    ring = np.c_[x + width * radii * np.cos(angles), y + height * radii * np.sin(angles)]
    return [*ring.tolist(), ring[0].tolist()]


def save_polygons(name, *shapes, crs="EPSG:4326"):
    """Each shape is a list of rings. Together they are one multipolygon."""
    whole = {"type": "MultiPolygon", "coordinates": shapes}
    if name.endswith("json"):
        named = {} if crs == "EPSG:4326" else {"crs": {"properties": {"name": crs}}}
        feature = {"type": "Feature", "geometry": whole, "properties": {}}
        layer = {"type": "FeatureCollection", "features": [feature], **named}
        Path(name).write_text(json.dumps(layer))
    else:
        wkb = np.array([shapely.geometry.shape(whole).wkb], object)
        pyogrio.raw.write(name, wkb, [], [], crs=crs, geometry_type="MultiPolygon")
    return name


def inside(rings, x, y):
    """By counting the edges to the right of each point."""
    odd = np.zeros(x.shape, bool)
    for ring in rings:
        for (x0, y0), (x1, y1) in pairwise(ring):
            if y0 != y1:
                odd ^= ((y0 <= y) != (y1 <= y)) & (x < x0 + (y - y0) * (x1 - x0) / (y1 - y0))
    return odd


@pytest.mark.parametrize("name", ["land.geojson", "land.gpkg", "land.shp"])
def test_polygons_in_the_scenes_crs_are_what_gdal_makes(run, small_tiles, name):
    save("in.tif", noise((60, 70), "float32"), tiled=True, blockxsize=16, blockysize=16, **UTM)
    x, y = 500_900, 4_999_100
    through_centres = [
        mapped(UTM["transform"], c + 0.5, r + 0.5) for c, r in [(60, 1), (68, 9), (60, 9)]
    ]
    shapes = [
        [star(x, y, 1100, 700, 400), star(x, y, 300, 200)],
        [star(x, y, 60, 60)],
        [[*through_centres, through_centres[0]]],
    ]
    save_polygons(name, *shapes, crs=UTM["crs"])
    each = [{"type": "Polygon", "coordinates": rings} for rings in shapes]
    wanted = features.rasterize(each, (60, 70), transform=UTM["transform"])
    np.testing.assert_array_equal(hidden(run, "in.tif", "--mask", name), wanted)


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("smallest_block", [16, 256])
def test_polygons_hold_the_centres_on_any_grid(run, monkeypatch, grid, smallest_block):
    monkeypatch.setattr(rasterising, "_SMALLEST_SIDE", smallest_block)
    name, (lon, lat) = save_grid(grid), lon_lat(grid)
    x, y, (width, height) = lon[50, 60] + 1e-4, lat[50, 60], GRIDS[grid].reach
    rings = [star(x, y, width, height, 300), star(x, y, width / 4, height / 4)]
    long_edges = [[[x - 89, y - 9], [x + 89, y + 9], [x, -89], [x - 89, y - 9]]]
    for shape in (rings, long_edges):
        wanted = np.any([inside(shape, lon + turn, lat) for turn in (-360, 0, 360)], axis=0)
        found = hidden(run, name, "--mask", save_polygons("land.geojson", shape))
        on_earth = np.isfinite(lon)
        assert 0 < wanted.sum() < on_earth.sum() and not found[~on_earth].any()
        np.testing.assert_array_equal(found, wanted)


def test_polygons_that_overlap_or_cross_themselves(run):
    name, (lon, lat) = save_grid("utm"), lon_lat("utm")
    x, y = lon[50, 60] + 1e-4, lat[50, 60] + 1e-4
    bow = [[[x - 9, y - 3], [x + 9, y + 3], [x + 9, y - 3], [x - 9, y + 3], [x - 9, y - 3]]]
    blob = [star(x, y, 0.3, 0.2)]
    found = hidden(run, name, "--mask", save_polygons("land.geojson", bow, blob))
    np.testing.assert_array_equal(found, inside(bow, lon, lat) | inside(blob, lon, lat))


@pytest.mark.parametrize("grid", ["utm", "180", "pole", "rpcs"])
def test_random_rings_follow_the_even_odd_rule(run, rng, monkeypatch, grid):
    monkeypatch.setattr(rasterising, "_SMALLEST_SIDE", 32)
    (lon, lat), reach = lon_lat(grid), np.array(GRIDS[grid].reach)
    with open_source(save_grid(grid), ignore) as source:
        for _ in range(10):
            # On so few positions, rings often touch, cross and retrace themselves and each other.
            corners = rng.integers(-3, 4, (2, 7, 2)) * reach / 1.1 + [lon[50, 60], lat[50, 60]]
            rings = [[*ring, ring[0]] for ring in corners + 1e-3 * np.pi]
            polygons = np.array([shapely.Polygon(rings[0], rings[1:])])
            read = rasterising.Rasteriser(polygons, "EPSG:4326", source.grid, "the mask")
            wanted = np.any([inside(rings, lon + turn, lat) for turn in (-360, 0, 360)], axis=0)
            np.testing.assert_array_equal(read.covered(whole_box(SHAPE)), wanted)


def test_a_tile_looks_only_at_the_vertices_near_it(run, small_tiles, monkeypatch):
    blocks = {"tiled": True, "blockxsize": 16, "blockysize": 16}
    save("in.tif", noise((16, 4096), "float32"), **blocks, **UTM)
    x = np.linspace(0, 1e6, 100_000)  # an eighth of it is in the scene
    coast = [*np.c_[x, 4_999_800 + 100 * np.sin(x / 999)].tolist(), [1e6, 0], [0, 0]]
    save_polygons("land.geojson", [coast], crs=UTM["crs"])
    counts, burn = [], rasterising.scanned

    def counting(polygons, *rest):
        counts.append(shapely.get_num_coordinates(polygons).sum())
        return burn(polygons, *rest)

    monkeypatch.setattr(rasterising, "scanned", counting)
    shape = {"type": "Polygon", "coordinates": [coast]}
    wanted = features.rasterize([shape], (16, 4096), transform=UTM["transform"])
    np.testing.assert_array_equal(hidden(run, "in.tif", "--mask land.geojson"), wanted)
    assert len(counts) >= 256 and max(counts) < len(coast) / 25


def geojson(kind, coordinates, **more):
    return json.dumps({"type": kind, "coordinates": coordinates, **more})


SQUARE = [[[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"type": "FeatureCollection", "features": []}', "has no polygons"),
        (geojson("LineString", SQUARE[0]), "only points or lines"),
        (geojson("Polygon", SQUARE, crs={"properties": {"name": "Atlantis"}}), "unknown CRS"),
        (geojson("Polygon", [star(5e5, 5e6, 9, 9)]), "is in degrees"),
        (geojson("Polygon", SQUARE[0]), "not valid GeoJSON"),
        (geojson("Polygon", [[[0, 0], [1, None], [1, 1]]]), "land.geojson"),
        (geojson("Polygon", [[[0, 0], [1], [1, 1, 1], [0, 0]]]), "not valid GeoJSON"),
        (geojson("Polygon", SQUARE)[:-9], "not valid GeoJSON"),
        ("[1, 2]", "not valid GeoJSON"),
    ],
)
def test_bad_polygons_are_refused(run, text, message):
    Path("land.geojson").write_text(text)
    assert message in run("peaks", save_grid("utm"), "--mask land.geojson", status=1).err


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_what_cannot_be_placed_is_refused(run, monkeypatch):
    name = save_grid("utm")
    for mask in ("none.shp", "none.gpkg"):
        save_polygons(mask, SQUARE, crs=None)
        assert "CRS" in run("peaks", name, "--mask", mask, status=1).err
    save_polygons("land.geojson", SQUARE)
    np.save("plain.npy", noise((4, 4)))
    save("local.tif", noise((4, 4)), transform=UTM["transform"])
    assert "not georeferenced" in run("peaks plain.npy --mask land.geojson", status=1).err
    assert "no known CRS" in run("peaks local.tif --mask land.geojson", status=1).err
    assert "local.tif has no CRS" in run("peaks", name, "--mask local.tif", status=1).err
    assert "both are georeferenced" in run("peaks", name, "--mask plain.npy", status=1).err
    assert "by RPCs" in run("peaks", name, "--mask", save_grid("rpcs"), status=1).err
    assert "wholly outside" in run("peaks", name, "--mask", save_grid("180"), status=1).err
    save("far.tif", np.ones((4, 4), "uint8"), crs="EPSG:32760", transform=UTM["transform"])
    assert "the zone file far.tif is not" in run("zones", name, "--zones far.tif", status=1).err
    assert "cannot read absent.shp" in run("peaks", name, "--mask absent.shp", status=1).err
    monkeypatch.setitem(sys.modules, "pyogrio", None)
    assert "maxpool[vector]" in run("peaks", name, "--mask none.shp", status=1).err
    assert not hidden(run, name, "--mask land.geojson").any()


@pytest.mark.parametrize("name", ["land.shp", "land.gpkg"])
def test_a_truncated_vector_file_is_refused(run, name):
    wkb = shapely.to_wkb([shapely.Polygon(star(x, 0, 1, 1, 999)) for x in range(9)])
    pyogrio.raw.write(name, wkb, [], [], crs="EPSG:4326", geometry_type="Polygon")
    Path(name).write_bytes(Path(name).read_bytes()[:-20_000])
    assert f"cannot read {name}" in run("peaks", save_grid("utm"), "--mask", name, status=1).err


def test_a_geopackage_may_hold_a_raster_or_several_layers(run):
    save("in.tif", noise((4, 4), "float32"), **UTM)
    save("raster.gpkg", np.eye(4, dtype="uint16"), driver="GPKG", **UTM)
    np.testing.assert_array_equal(hidden(run, "in.tif", "--mask raster.gpkg"), np.eye(4))
    for col in (0, 2):
        wkb = shapely.to_wkb([shapely.box(500_000 + 30 * col, 0, 500_030 + 30 * col, 6e6)])
        about = {"layer": f"land{col}", "crs": UTM["crs"], "geometry_type": "Polygon"}
        pyogrio.raw.write("two.gpkg", wkb, [], [], **about)
    assert hidden(run, "in.tif", "--mask two.gpkg").tolist() == [[True, False] * 2] * 4


def test_geojson_in_its_other_shapes(run):
    name, (lon, lat) = save_grid("utm"), lon_lat("utm")
    ring = star(lon[50, 60], lat[50, 60], 0.3, 0.2)
    unclosed = {"type": "Polygon", "coordinates": [[[*at, 7] for at in ring[:-1]]]}
    members = [unclosed, {"type": "Point", "coordinates": [0, 0]}]
    shapes = [None, {"type": "GeometryCollection", "geometries": members}]
    listed = [{"type": "Feature", "geometry": s, "properties": {"a": "[[1, 2]]"}} for s in shapes]
    text = json.dumps({"type": "FeatureCollection", "features": listed}, indent=1)
    Path("land.json.gz").write_bytes(gzip.compress(text.encode("utf-8-sig")))
    np.testing.assert_array_equal(
        hidden(run, name, "--mask land.json.gz"), inside([ring], lon, lat)
    )
    assert "hide nothing" in run("peaks", name, "--mask land.json.gz").err


def blobs(shape):
    rows, cols = np.indices(shape)
    return ((np.sin(rows / 9) * np.cos(cols / 13) > 0.2) ^ (noise(shape) == 1)).astype("uint8")


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        (UTM["crs"], Affine(60, 0, 500_300, 0, -60, 4_999_700)),
        (UTM["crs"], Affine(15, 0, 499_700, 0, -15, 5_000_300)),
        (UTM["crs"], Affine(-41, 0, 503_000, 0, 47, 4_997_500)),
        (UTM["crs"], Affine(40, 11, 499_900, 9, -40, 4_999_000)),
        ("EPSG:4326", Affine(3e-4, 0, -122.995, 0, -2e-4, 45.15)),
        ("EPSG:3857", Affine(400, 0, -13_700_000, 0, -400, 5_650_000)),
    ],
)
@pytest.mark.parametrize("window", [1 << 24, 100])
def test_another_grid_is_what_gdal_warps(run, monkeypatch, crs, transform, window):
    monkeypatch.setattr(resampling, "_WINDOW_CELLS", window)
    monkeypatch.setattr(resampling, "_BLOCK_CELLS", 900)
    save("in.tif", noise(SHAPE, "float32"), **UTM)
    save("mask.tif", blobs((90, 110)), crs=crs, transform=transform)
    size = {"height": SHAPE[0], "width": SHAPE[1], "tolerance": 1e-12}
    with opened("mask.tif") as file, WarpedVRT(file, **size, **UTM) as warped:
        wanted = warped.read(1)
    assert "sampled at each pixel's centre" in run("peaks in.tif --mask mask.tif").err
    np.testing.assert_array_equal(hidden(run, "in.tif", "--mask mask.tif"), wanted)
    assert 0 < wanted.mean() < 1


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("west", [-180, 0])
def test_a_mask_of_the_world_on_any_grid(run, grid, west):
    name, (lon, lat), world = save_grid(grid), lon_lat(grid), blobs((1000, 2000))
    save("mask.tif", world, crs="EPSG:4326", transform=Affine(0.18, 0, west, 0, -0.18, 90))
    known = np.isfinite(lon)
    rows, cols = (90 - lat[known]) / 0.18 + 1e-8, (lon[known] - west) % 360 / 0.18 + 1e-8
    wanted = np.zeros(SHAPE, bool)
    wanted[known] = world[rows.astype(int), cols.astype(int)]
    np.testing.assert_array_equal(hidden(run, name, "--mask mask.tif"), wanted)


@pytest.mark.parametrize("grid", ["gcps", "uneven"])
def test_a_mask_that_is_not_placed_by_a_transform(run, grid):
    with open_source(name := save_grid(grid), ignore) as source:
        place = source.grid.georeferencing
    marks = blobs(SHAPE)[10:70, 20:90]
    if place.gcps:
        points = [
            rasterio.control.GroundControlPoint(r - 10, c - 20, *at[:2]) for r, c, *at in place.gcps
        ]
        save(mask := "mask.tif", marks, crs=place.crs, gcps=points)
    else:
        part = xr.load_dataarray(name, engine=engine_for(name))[10:70, 20:90]
        part.copy(data=marks).to_netcdf(mask := "mask.nc")
    np.testing.assert_array_equal(
        hidden(run, name, "--mask", mask), np.pad(marks, [(10, 30), (20, 30)])
    )


def test_masks_add_up_and_may_have_a_band_for_each_layer(run, small_tiles):
    save("in.tif", x := noise((2, 20, 24)), **UTM)
    coarse = UTM | {"transform": Affine(60, 0, 500_000, 0, -60, 5_000_000)}
    save("each.tif", each := noise((2, 10, 12), "uint8", 0, 2), **coarse)
    save("all.tif", every := noise((20, 24), "uint8", 0, 4) // 3, **UTM)
    run("pool in.tif out.tif -k 1 --mask each.tif --mask all.tif")
    wanted = each.repeat(2, 1).repeat(2, 2) | every
    np.testing.assert_array_equal(valid_pixels("out.tif").filled(0), np.where(wanted, 0, x))


@pytest.mark.parametrize(
    ("dtype", "flags", "wanted"),
    [
        ("uint8", "--mask-values 0,9", [1, 0, 0, 0, 1, 0]),
        ("uint8", "--mask-values 1 --mask-values 300", [0, 1, 0, 0, 0, 0]),
        ("uint16", "--mask-bits 1,7", [0, 0, 1, 0, 0, 1]),
        ("int8", "--mask-bits 7 --mask-values 8", [0, 0, 0, 1, 0, 1]),
        ("uint64", "--mask-bits 63,0", [0, 1, 0, 0, 1, 0]),
        ("float32", "--mask-values 2.0,128", [0, 0, 1, 0, 0, 1]),
    ],
)
def test_values_and_bits(run, dtype, flags, wanted):
    np.save("in.npy", np.ones((1, 6)))
    np.save("mask.npy", np.array([[0, 1, 2, 8, 9, 128]]).astype(dtype))
    assert hidden(run, "in.npy", "--mask mask.npy", flags).astype(int).tolist() == [wanted]


def test_each_input_has_its_own_mask(run):
    Path("B04").mkdir()
    for day, classes in enumerate([[9, 4, 4, 4], [4, 9, 4, 4]]):
        np.save(f"B04/{day}_B04.npy", np.array([[1.0, 2, 3, 4]]) + day / 2)
        np.save(f"B04/{day}_SCL.npy", np.uint8([classes]))
    np.save("land.npy", np.uint8([[0, 0, 0, 1]]))
    inputs = ["B04/0_B04.npy", "B04/1_B04.npy"]
    flags = "--mask-each B04=SCL --mask-values 9 --mask land.npy"
    run("pool", *inputs, "--into out -k 1", flags)
    np.testing.assert_array_equal(np.load("out/1_B04.npy"), [[1.5, np.nan, 3.5, np.nan]])
    options = {"mask_each": "B04=SCL", "mask_values": [9], "mask": [Path("land.npy")]}
    table = maxpool.scenes.peaks(inputs, min_distance=0, **options)
    assert table["value"].tolist() == [3.5, 3, 2, 1.5]
    assert "no 'B08'" in run("peaks", inputs[0], "--mask-each B08=SCL", status=1).err
    words = "B04/0_SCL.npy -k 1 --overwrite"
    assert "is the input" in run("pool", inputs[0], words, flags, status=1).err


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--mask-values 1", 2, "need --mask-each or a raster"),
        ("--mask-bits 1 --mask land.geojson", 2, "need --mask-each or a raster"),
        ("--mask-bits -1 --mask bytes.npy", 2, "mask_bits"),
        ("--mask-values a --mask bytes.npy", 2, "not a number"),
        ("--mask-each B04", 2, "OLD=NEW"),
        ("--mask-bits 8 --mask bytes.npy", 1, "no bit 8"),
        ("--mask-values 256 --mask bytes.npy", 1, "no cell can be 256"),
        ("--mask-bits 0 --mask in.npy", 1, "whole numbers"),
    ],
)
def test_bad_flags(run, flags, status, message):
    np.save("in.npy", np.ones((2, 2)))
    np.save("bytes.npy", np.ones((2, 2), "uint8"))
    assert message in run("peaks in.npy", flags, status=status).err


def test_a_mask_is_made_once_for_all_layers(run, small_tiles, monkeypatch):
    save(
        "in.tif",
        noise((7, 32, 32)),
        interleave="band",
        tiled=True,
        blockxsize=16,
        blockysize=16,
        **UTM,
    )
    save_polygons("land.geojson", [star(500_400, 4_999_600, 300, 300)], crs=UTM["crs"])
    areas, burn = [], rasterising.Rasteriser.covered
    monkeypatch.setattr(
        rasterising.Rasteriser, "covered", lambda *given: areas.append(given[-1]) or burn(*given)
    )
    for words in ("pool in.tif out.tif -k 2", "peaks in.tif --band all"):
        areas.clear()
        run(words, "--mask land.geojson")
        assert sum((r.stop - r.start) * (c.stop - c.start) for r, c in areas) == 32 * 32


@pytest.mark.parametrize("grid", ["utm", "gcps", "swath", "global"])
def test_the_views_pickle(run, grid):
    name, (lon, lat) = save_grid(grid), lon_lat(grid)
    x, y, (width, height) = lon[50, 60], lat[50, 60], GRIDS[grid].reach
    save_polygons("land.geojson", [star(x, y, width / 2, height / 2)])
    save(
        "mask.tif", blobs((500, 1000)), crs="EPSG:4326", transform=Affine(0.36, 0, 0, 0, -0.36, 90)
    )
    box = x - width, y - height, x + width, y + height
    selection = Selection.of(box, ["land.geojson", "mask.tif"], None, [1])
    with open_source(name, ignore) as whole, selection.applied(whole, name, ignore) as seen:
        copy, box = pickle.loads(pickle.dumps(seen.source)), whole_box(seen.source.shape)
        np.testing.assert_array_equal(copy.read(box), wanted := seen.source.read(box))
    assert np.isnan(wanted).any()
