"""`zones`, against a plain loop over the masks of GDAL's rasteriser."""

import csv
import io
import json
import pickle
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import shapely
import xarray as xr
from grids import CELLS, GRIDS, lon_lat, save_grid
from rasterio import Affine, features
from rasters import UTM, noise, save

from maxpool import execute, scenes
from maxpool.formats.rasters import reading
from maxpool.selection import rasterising


@pytest.fixture(autouse=True)
def tiles_of_any_size(monkeypatch):
    monkeypatch.setattr("maxpool.scenes.zoning.job._LEAST_TILE_CELLS", 1)


TILED = {"tiled": True, "blockxsize": 16, "blockysize": 16}
DEGREES = {"crs": "EPSG:4326", "transform": Affine(1, 0, 0, 0, -1, 40)}


def save_zones(name, shapes, crs="EPSG:4326", **attributes):
    columns = [np.ma.asarray(column) for column in attributes.values()]
    pyogrio.raw.write(
        name,
        shapely.to_wkb(shapes),
        [column.data for column in columns],
        list(attributes),
        field_mask=list(map(np.ma.getmaskarray, columns)),
        crs=crs,
        geometry_type="Polygon" if name.endswith(".shp") else "Unknown",
    )
    return name


def gdal_mask(shapes, shape, transform, all_touched=False):
    all_touched = all_touched or not shapes[0].area
    mask = features.rasterize(shapes, shape, transform=transform, all_touched=all_touched) > 0
    return mask if mask.any() or all_touched else gdal_mask(shapes, shape, transform, True)


def by_loop(steps, mask, minimum=False):
    """Return the value, step, row, column and count. `steps` is a masked array of three axes."""
    cells = np.ma.masked_where(np.broadcast_to(~mask, steps.shape), steps)
    if not cells.count():
        return None, None, -1, -1, 0
    best = cells.min() if minimum else cells.max()
    return best, *np.argwhere((cells == best).filled(False))[0], cells.count()


def summary(row):
    return (row["value"] if row["count"] else None), row["row"], row["col"], row["count"]


def random_shapes(rng, west, south, size):
    shapes = []
    for scale in (0.004, 0.02, 0.1, 0.3, 0.5, 0.9):
        centre = rng.uniform(0, size, 2) + np.array([west, south])
        points = centre + rng.uniform(-1, 1, (7, 2)) * scale * size
        hull = shapely.convex_hull(shapely.multipoints(points))
        holed = hull.difference(shapely.Point(centre).buffer(scale * size / 4, 3))
        shapes += [holed, shapely.LineString(points[:3]), shapely.Point(points[0])]
    return [*shapes, shapely.MultiPolygon([shapes[6].envelope, shapes[9].envelope])]


@pytest.mark.parametrize("seed", range(12))
def test_zones_equal_a_loop_over_gdals_masks(run, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(execute.tiling, "_TILE_BYTES", int(rng.choice([600, 9000, 1 << 22])))
    minimum, all_touched, is_dense = (rng.random(3) < 0.5).tolist()
    dtype, nodata = [("uint8", None), ("int16", 0), ("float32", None)][seed % 3]
    x = rng.integers(0, 6, (3, 2, 40, 40)).astype(dtype)
    x = np.where(x == 0, np.nan, x) if dtype == "float32" else x
    west = 160 * (seed % 2)  # every second grid lies across the antimeridian
    transform = Affine(1, 0, west, 0, -1, 40)
    days = ["2024-06-03", "2024-06-01", "2024-06-02"]
    about = {"crs": "EPSG:4326", "transform": transform, "nodata": nodata, **TILED}
    names = [save(f"{day}.tif", cells, **about) for day, cells in zip(days, x, strict=True)]
    shapes = random_shapes(rng, west, 0, 40)[:: 1 if is_dense else 3]
    # Files cut a shape at 180 degrees, and count its eastern part from -180.
    east = shapely.intersection(shapes, shapely.box(180, -90, 360, 90))
    east = shapely.transform(east, lambda xy: xy - [360, 0])
    cut = shapely.intersection(shapes[:-1], shapely.box(-180, -90, 180, 90))
    pairs = ([part for part in pair if not part.is_empty] for pair in zip(cut, east, strict=False))
    written = [*map(shapely.GeometryCollection, pairs), shapes[-1]]
    zones = save_zones(f"zones.{['gpkg', 'geojson'][seed // 6]}", written)
    table = scenes.zones(names, zones=zones, min=minimum, all_touched=all_touched, quiet=True)

    steps = np.ma.masked_invalid(np.ma.masked_equal(x, nodata) if nodata == 0 else x)[[1, 2, 0]]
    assert table[["zone", "band"]].tolist() == [(z, b) for z in range(len(shapes)) for b in (1, 2)]
    for row in table:
        mask = gdal_mask([shapes[row["zone"]]], (40, 40), transform, all_touched)
        value, step, *rest = by_loop(steps[:, row["band"] - 1], mask, minimum)
        assert summary(row) == (value, *rest), written[row["zone"]].wkt
        assert row["time"] == ("" if step is None else sorted(days)[step])


@pytest.mark.parametrize("all_touched", [False, True])
def test_edges_through_centres_and_between_pixels_are_gdals(run, rng, all_touched):
    save("in.tif", x := noise((40, 40)), **DEGREES)
    boxes = shapely.box(*np.sort(rng.choice(80, (60, 2, 2), True), 1).reshape(-1, 4).T / 2)
    shapes = shapely.difference(boxes, shapely.box(15.5, 15.5, 20.5, 19.5))
    shapes = shapes[shapely.area(shapes) > 1]
    table = scenes.zones("in.tif", zones=save_zones("a.gpkg", shapes), all_touched=all_touched)
    masks = (gdal_mask([shape], x.shape, DEGREES["transform"], all_touched) for shape in shapes)
    assert table["count"].tolist() == [mask.sum() for mask in masks]


@pytest.mark.parametrize("grid", GRIDS)
def test_zones_on_any_grid(run, grid):
    lon, lat = lon_lat(grid)
    x, y = lon[50, 60] + 1e-3, lat[50, 60] + 1e-3
    large = shapely.Point(x, y).buffer(min(GRIDS[grid].reach))
    shapes = [large, shapely.Point(x, y), shapely.Point(x, y).buffer(1e-4), None]
    table = scenes.zones(save_grid(grid), zones=save_zones("a.gpkg", shapes), quiet=True)
    mask = np.any([shapely.contains_xy(large, lon + turn, lat) for turn in (-360, 0, 360)], axis=0)
    value, _, *rest = by_loop(np.ma.asarray(CELLS[None]), mask)
    single = CELLS[50, 60], 50, 60, 1
    assert list(map(summary, table)) == [(value, *rest), single, single, (None, -1, -1, 0)]
    assert (table["lon"][1], table["lat"][1]) == pytest.approx((lon[50, 60], lat[50, 60]), abs=1e-4)


def save_days(count):
    coords = {"time": xr.date_range("2021-11-20", periods=count), "lat": np.arange(6) + 0.5}
    coords["lon"] = np.arange(8) + 0.5
    cube = xr.DataArray(noise((count, 6, 8), "f4", high=900), coords, name="heat")
    cube.where(cube > 90).to_netcdf("in.nc")
    return xr.load_dataarray("in.nc")


@pytest.mark.parametrize(
    ("options", "frequency"),
    [
        ({"every": "month"}, "MS"),
        ({"every": "season"}, "QS-DEC"),
        ({"every": "year", "year_start": 10}, "YS-OCT"),
    ],
)
def test_periods_equal_xarrays(run, monkeypatch, options, frequency):
    monkeypatch.setattr(execute.tiling, "_TILE_BYTES", 30_000)
    cube, boxes = save_days(400), [(0, 0, 3, 4), (2, 1, 8, 6)]
    areas, held = [], rasterising.Rasteriser.held
    monkeypatch.setattr(rasterising.Rasteriser, "held", lambda s, a: areas.append(a) or held(s, a))
    zones = save_zones("a.gpkg", shapely.box(*np.transpose(boxes)))
    table = scenes.zones("in.nc", zones=zones, **options)
    assert len(areas) == 1
    for zone, (west, south, east, north) in enumerate(boxes):
        periods = cube.sel(lon=slice(west, east), lat=slice(south, north)).resample(time=frequency)
        for row, (start, part) in zip(table[table["zone"] == zone], periods, strict=True):
            best = part.isel(part.argmax(...))
            wanted = str(start)[:10], best, str(best.time.values)[:10], best.lon, best.lat
            assert row[["period", "value", "time", "x", "y"]].tolist() == wanted
            assert row["count"] == part.count()


@pytest.mark.parametrize(("dtype", "nodata"), [("int16", -1), ("float32", np.nan)])
@pytest.mark.parametrize("grid", ["same", "coarser", "rotated"])
def test_a_raster_of_labels(run, small_tiles, dtype, nodata, grid):
    save("in.tif", x := noise((40, 40)), **TILED, **DEGREES)
    labels = np.random.default_rng(2).choice([0, nodata, -7, 3, 900], (20, 20)).astype(dtype)
    labels[-1, -1] = 5
    fine = labels.repeat(2, 0).repeat(2, 1)
    cells, transform = {
        "same": (fine, DEGREES["transform"]),
        "coarser": (labels, Affine(2, 0, 0, 0, -2, 40)),
        "rotated": (labels.T, Affine(0, 2, 0, -2, 0, 40)),
    }[grid]
    save("labels.tif", cells, nodata=nodata, crs="EPSG:4326", transform=transform)
    table = scenes.zones("in.tif", zones="labels.tif", bbox=(3, 4, 35, 38), quiet=True)
    assert table["zone"].tolist() == [-7, 3, 5, 900] and table["zone"].dtype.kind == "i"
    in_box = np.zeros(x.shape, bool)
    in_box[2:36, 3:35] = True
    for row in table:
        value, _, *rest = by_loop(np.ma.asarray(x[None]), (fine == row["zone"]) & in_box)
        assert summary(row) == (value, *rest)


@pytest.mark.parametrize("scales", [(2, 0.5), (2, -0.5)])
def test_values_are_physical(run, scales):
    x = noise((2, 40, 40))
    save("in.tif", x, attributes={"scales": scales, "offsets": (1, 7)}, **DEGREES)
    save_zones("a.gpkg", [shapely.box(0, 0, 40, 40)])
    stored = [x[0].max(), x[1].max() if scales[1] > 0 else x[1].min()]
    table = scenes.zones("in.tif", zones="a.gpkg", band=[2, 1])
    assert table["value"].tolist() == (np.multiply(stored, scales) + np.array([1, 7])).tolist()
    assert scenes.zones("in.tif", zones="a.gpkg", stored=True)["value"].tolist() == stored


@pytest.mark.parametrize("kind", ["gpkg", "geojson", "shp"])
def test_attributes_stay_as_they_are_in_every_output(run, kind):
    save("in.tif", noise((40, 40)), **DEGREES)
    attributes = {
        "fips": np.array(["01001", '=1,"2"'], object),
        "people": np.ma.masked_equal([12, 0], 0),
        "value": np.array([1.5, 2.5]),
        "LAT": np.array([1, 2]),
    }
    zones = save_zones(f"a.{kind}", shapely.box([0, 50], 0, [1, 51], 1), **attributes)
    first, second = csv.DictReader(io.StringIO(run("zones in.tif --zones", zones).out))
    best = int(noise((40, 40))[39, 0])
    own = "value,row,col,x,y,lon,lat,count"
    assert ",".join(first) == f"zone,fips,people,zone_value,LAT,{own}"
    assert ",".join(first.values()) == f"0,01001,12,1.5,1,{best},39,0,0.5,0.5,0.5,0.5,1"
    assert list(second.values()) == ["1", '\'=1,"2"', "", "2.5", "2", *[""] * 7, "0"]

    run("zones in.tif -o out.geojson --zones", zones)
    first, second = json.loads(Path("out.geojson").read_text())["features"]
    assert first["geometry"]["coordinates"] == [0.5, 0.5] and second["geometry"] is None
    assert [second["properties"][key] for key in ("fips", "people")] == ['=1,"2"', None]

    run("zones in.tif -o out.gpkg --zones", zones)
    about, _, wkb, fields = pyogrio.raw.read("out.gpkg")
    types = {
        name: np.dtype(t).kind for name, t in zip(about["fields"], about["dtypes"], strict=True)
    }
    assert [types[n] for n in ("fips", "people", "zone_value", "zone_LAT", "value")] == [*"Oifii"]
    assert shapely.from_wkb(wkb).tolist() == [shapely.Point(0.5, 0.5), None]
    assert fields[1].tolist() == ["01001", '=1,"2"'] and np.isnan(fields[2][1])


def test_dates_and_booleans_keep_their_types_in_a_geopackage(run):
    save("in.tif", noise((40, 40)), **DEGREES)
    days = np.array(["2020-02-29", "NaT"], "M8[D]")
    shapes = shapely.box([0, 5], 0, [1, 6], 1)
    save_zones(
        "a.gpkg", shapes, sown=days, seen=days.astype("M8[ms]"), wet=[True, False], geom_=[1, 2]
    )
    assert "0,2020-02-29,2020-02-29T00:00:00" in run("zones in.tif --zones a.gpkg").out
    run("zones in.tif --zones a.gpkg -o out.gpkg")
    fields = pyogrio.raw.read("out.gpkg")[3]
    assert [str(field.dtype) for field in fields[1:4]] == [
        "datetime64[D]",
        "datetime64[ms]",
        "bool",
    ]
    np.testing.assert_array_equal(fields[1], days)


def test_peaks_writes_a_geopackage(run):
    table = scenes.peaks(save("in.tif", noise((40, 40)), **UTM), "out.gpkg", top=3)
    about, _, wkb, fields = pyogrio.raw.read("out.gpkg")
    assert about["crs"] == "EPSG:4326" and fields[2].tolist() == table["value"].tolist()
    assert shapely.get_x(shapely.from_wkb(wkb)).tolist() == table["lon"].tolist()


def test_only_the_chunks_that_a_zone_touches_are_read(run, monkeypatch):
    save("in.tif", noise((64, 64)), crs=4326, transform=Affine(1, 0, 0, 0, -1, 64), **TILED)
    decoded, read = np.zeros((64, 64), int), reading.Reader.__call__

    def counting(self, box):
        decoded[box] += 1
        return read(self, box)

    monkeypatch.setattr(reading.Reader, "__call__", counting)
    save_zones("a.gpkg", [shapely.box(2, 50, 20, 60), shapely.Point(60, 3), shapely.Point(3, 3)])
    run("zones in.tif --zones a.gpkg")
    assert decoded[::16, ::16].tolist() == [[1, 1, 0, 0], [0] * 4, [0] * 4, [1, 0, 0, 1]]


def test_a_job_can_be_sent_to_workers(run, monkeypatch):
    save_days(40)
    zones, gather = save_zones("a.gpkg", [shapely.box(0, 0, 3, 4)], crs="EPSG:4269"), execute.gather
    wanted = scenes.zones("in.nc", zones=zones, every="month")
    monkeypatch.setattr(execute, "gather", lambda j, *r: gather(pickle.loads(pickle.dumps(j)), *r))
    assert scenes.zones("in.nc", zones=zones, every="month").tolist() == wanted.tolist()


def test_bad_zones_get_one_message(run):
    save("in.tif", noise((40, 40)), **DEGREES)
    save_zones("far.gpkg", [shapely.box(100, 0, 101, 1)])
    assert "no zone" in run("zones in.tif --zones far.gpkg -o out.csv", status=1).err
    for lost, cause in ((".prj", "has no CRS"), (".dbf", ".dbf"), (".shx", ".shx")):
        save_zones("a.shp", [shapely.box(0, 0, 1, 1)], title=np.array(["a"], object))
        Path(f"a{lost}").unlink()
        assert cause in run("zones in.tif --zones a.shp -o out.csv", status=1).err
    save_zones("near.gpkg", [shapely.box(0, 0, 1, 1)])
    words = "zones in.tif --zones near.gpkg -o near.gpkg --overwrite"
    assert "is the input" in run(words, status=1).err and not Path("out.csv").exists()


def test_within_is_the_opposite_of_a_mask(run):
    save("in.tif", x := noise((2, 40, 40), "f4"), **DEGREES)
    save_zones("a.gpkg", [shapely.box(0, 30, 10, 40)])
    cells = np.zeros(x.shape, "u1")
    cells[0, 20:, 20:], cells[1, :5] = 1, 255
    save("b.tif", cells, nodata=255, **DEGREES)
    inside = np.zeros(x.shape, bool)
    inside[:, :10, :10] = True
    for flags, kept in (("", inside), ("--within b.tif", inside | (cells == 1))):
        run("pool in.tif out.npy -k 1 --overwrite --within a.gpkg", flags)
        np.testing.assert_array_equal(np.load("out.npy"), np.where(kept, x, np.nan))
    assert scenes.peaks("in.tif", within="a.gpkg", quiet=True)["col"].max() < 10
    scenes.composite("in.tif", "most.npy", within="a.gpkg", quiet=True)
    np.testing.assert_array_equal(np.isnan(np.load("most.npy")), ~inside[0])
    assert scenes.zones("in.tif", zones="a.gpkg", within="b.tif")["count"].tolist() == [0, 0]
