import csv
import json
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
import xarray as xr
from rasterio.control import GroundControlPoint
from rasters import UTM, noise, save

import maxpool.scenes
from maxpool import local_peaks

GEOSTATIONARY = "+proj=geos +h=35786023 +lon_0=-75 +ellps=GRS80"
LOCAL = 'LOCAL_CS["site",UNIT["metre",1]]'
MARS = "+proj=eqc +R=3396190"


def spots():
    x = np.zeros((11, 11), np.int16)
    x[0, 0], x[5, 5], x[10, 2] = 30, 20, -10
    return x


def rows(printed):
    return list(csv.DictReader(printed.out.splitlines()))


def test_columns_follow_what_the_file_knows(run):
    save("plain.tif", spots(), nodata=0)
    assert run("peaks plain.tif").out == "row,col,value\n0,0,30\n5,5,20\n10,2,-10\n"
    save("map.tif", spots(), **UTM)
    first = rows(run("peaks map.tif"))[0]
    assert (first["x"], first["y"]) == ("500015.0", "4999985.0")
    assert (float(first["lon"]), float(first["lat"])) == pytest.approx((-122.99981, 45.15334))
    assert run("peaks map.tif --threshold 31").out == "row,col,value,x,y,lon,lat\n"
    assert run("peaks map.tif --top 0").out == "row,col,value,x,y,lon,lat\n"


@pytest.mark.parametrize("crs", [None, LOCAL, MARS])
def test_no_longitude_without_a_place_on_earth(run, crs):
    save("in.tif", spots(), transform=UTM["transform"], crs=crs)
    assert list(rows(run("peaks in.tif"))[0]) == ["row", "col", "value", "x", "y"]
    assert "not georeferenced" in run("peaks in.tif out.geojson", status=1).err


def test_values_and_threshold_are_physical(run):
    scaled = {"scales": (1, -0.5), "offsets": (0, 100)}
    save("in.tif", np.stack([spots()] * 2), nodata=0, attributes=scaled)
    assert (
        run("peaks in.tif --band 2 --threshold 90").out == "row,col,value\n10,2,105.0\n5,5,90.0\n"
    )
    assert "2 bands, and only the first" in run("peaks in.tif").err
    assert run("peaks in.tif --band 1").err == ""
    assert "bands 1 to 2" in run("peaks in.tif --band 3", status=1).err


def test_a_pixel_off_the_earth_has_no_geometry(run):
    disk = rasterio.Affine(1e6, 0, -5.5e6, 0, -1e6, 5.5e6)
    save("in.tif", spots(), nodata=0, crs=GEOSTATIONARY, transform=disk)
    assert [row["lon"] for row in rows(run("peaks in.tif"))] == ["", "-75.0", ""]
    run("peaks in.tif out.geojson")
    features = json.loads(Path("out.geojson").read_text())["features"]
    assert [f["geometry"] for f in features[:2]] == [
        None,
        {"type": "Point", "coordinates": [-75, 0]},
    ]
    assert features[1]["properties"].items() >= {"row": 5, "col": 5, "value": 20}.items()


def test_longitudes_stay_within_180_degrees(run):
    save("grid.tif", spots(), crs="EPSG:4326", transform=rasterio.Affine(1, 0, 350, 0, -1, 0))
    assert rows(run("peaks grid.tif"))[0]["lon"] == "-9.5"
    corners = [(r, c, 179 if c == 0 else -178, -r) for r in (0, 11) for c in (0, 11)]
    save("swath.tif", spots(), crs="EPSG:4326", gcps=[GroundControlPoint(*c) for c in corners])
    assert float(rows(run("peaks swath.tif"))[1]["lon"]) == pytest.approx(-179.5)


def test_two_control_points_on_one_pixel(run):
    points = [(0, 0, 0.01, 0), *((r, c, c, -r) for r in (0, 11) for c in (0, 11))]
    save("in.tif", spots(), crs="EPSG:4326", gcps=[GroundControlPoint(*p) for p in points])
    assert float(rows(run("peaks in.tif"))[1]["lon"]) == pytest.approx(5.5, abs=0.01)


def test_arrays_and_tables(run):
    Path("line.txt").write_text("1 5 2\n")
    np.save("line.npy", [1, 5, 2])
    np.save("photo.npy", np.stack([spots(), -spots(), spots()], axis=-1))
    assert run("peaks line.txt").out == run("peaks line.npy").out == "row,col,value\n0,1,5\n"
    run("peaks photo.npy out.csv --band 2 --top 1")
    assert Path("out.csv").read_text() == "row,col,value\n10,2,10\n"


@pytest.mark.parametrize("flats", ["first", "all", "tops"])
def test_a_streamed_file_gives_the_list_of_the_whole_array(run, small_tiles, flats):
    x, cloud = noise((70, 90), "float32", high=30) / 7, noise((70, 90), "uint8", 0, 9) == 0
    save("in.tif", x, nodata=1, tiled=True, blockxsize=16, blockysize=16)
    save("cloud.tif", cloud[::-1].astype("uint8"))
    options = {"min_distance": (1, 2), "background": (3, 4), "flats": flats, "min_contrast": 1}
    for top in (None, 7):
        table = maxpool.scenes.peaks("in.tif", mask="cloud.tif", top=top, quiet=True, **options)
        wanted = local_peaks(np.ma.MaskedArray(x, cloud[::-1]), nodata=1, top=top, **options)
        assert table.dtype.names == ("row", "col", "value", "background", "contrast")
        columns = *wanted.coords, wanted.values, wanted.background, wanted.contrast
        assert table.tolist() == list(zip(*columns, strict=True)) != []


@pytest.mark.parametrize("flats", ["first", "all", "tops"])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_the_top_peaks_are_found_when_low_tiles_are_skipped(run, small_tiles, flats, dtype):
    # Wide plateaus cross the tiles' edges, and many tie with the lowest peak that is listed.
    x = noise((30, 40), "uint8", 0, 5).repeat(5, 0).repeat(5, 1).astype(dtype)
    x[64:128] //= 3
    x[::17, ::23] = 9 if dtype == "uint8" else np.nan
    save("in.tif", x, nodata=9, tiled=True, blockxsize=16, blockysize=16)
    for top in (1, 5, 40):
        table = maxpool.scenes.peaks("in.tif", top=top, flats=flats, min_distance=2)
        wanted = local_peaks(x, 2, nodata=9, flats=flats)
        assert table.tolist() == list(zip(*wanted.coords, wanted.values, strict=True))[:top]


@pytest.mark.parametrize("flats", ["first", "all", "tops"])
@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:4326", (4, 0, -2, 0, -2, 60)),
        ("EPSG:4326", (-4, 0, 180, 0, 2, -60)),
        ("EPSG:3857", (40_075_016.686 / 90, 0, -20_037_508.343, 0, -1e5, 0)),
    ],
)
def test_layers_round_the_earth_with_a_guard(run, small_tiles, flats, crs, transform):
    x = noise((3, 40, 90), "int16", high=30)
    blocks = {"tiled": True, "blockxsize": 16, "blockysize": 16}
    save("in.tif", x, nodata=1, crs=crs, transform=rasterio.Affine(*transform), **blocks)
    rings = {"background": (3, 5), "guard": (0, 3)}
    for options in ({"top": None, **rings}, {"top": 9}):
        options |= {"min_distance": (1, 2), "flats": flats}
        with pytest.warns(UserWarning, match="columns wrap"):
            table = maxpool.scenes.peaks("in.tif", band=[3, 1], **options)
        wanted = local_peaks(x[::2], nodata=1, axes=(1, 2), wrap=2, **options)
        layers, *places = wanted.coords
        columns = 2 * layers + 1, *places, wanted.values
        assert table[["band", "row", "col", "value"]].tolist() == list(zip(*columns, strict=True))
        assert options["top"] or table["contrast"].tolist() == wanted.contrast.tolist()


def test_only_a_whole_and_long_enough_circle_wraps(run):
    x = np.zeros((3, 13), "uint8")
    x[1, [0, 11, 12]] = 9, 8, 9
    place = {"crs": "EPSG:4326", "transform": rasterio.Affine(30, 0, -15, 0, -30, 45)}
    for width, flags, count in [(12, "", 1), (13, "", 2), (12, "--min-distance 6", 2)]:
        printed = run("peaks", save("in.tif", x[:, :width], **place), "--threshold 1", flags)
        assert (len(rows(printed)), "wrap" in printed.err) == (count, count == 1)
    assert len(rows(run("peaks in.tif --threshold 1 --bbox -45,-9,45,9"))) == 1


def test_many_layers_have_a_band_and_a_time(run):
    days = xr.date_range("2024-02-29T06", periods=3, calendar="360_day")
    x = xr.DataArray([[[1, 0]], [[0, 3]], [[2, 0]]], {"time": days}, ("time", "y", "x"), "t")
    x.to_netcdf("in.nc")
    assert run("peaks in.nc --band all --top 2").out.splitlines() == [
        "row,col,value,band,time",
        "0,1,3,2,2024-02-30T06:00:00",
        "0,0,2,3,2024-03-01T06:00:00",
    ]
    assert run("peaks in.nc --band 3").out == "row,col,value\n0,0,2\n"
    for name in ("plain.tif", "s2_20240630.tif"):
        save(name, np.uint8([[[1, 0]], [[0, 9]]]), attributes={"scales": [5, 0.5]})
    listed = rows(run("peaks in.nc plain.tif s2_20240630.tif -o - --band 1,2 --top 5"))
    assert list(listed[0]) == ["row", "col", "value", "file", "band", "time"]
    assert [(row["value"], row["band"], row["time"][:10]) for row in listed] == [
        ("5.0", "1", ""),
        ("5.0", "1", "2024-06-30"),
        ("4.5", "2", ""),
        ("4.5", "2", "2024-06-30"),
        ("3", "2", "2024-02-30"),
    ]


def test_contrast_is_printed_last_and_in_physical_units(run):
    x = np.int16([[1, 0, 9, 0, 3, 0, 0, 0, 0, 0, 4, 0, 0]])
    save("in.tif", x, attributes={"scales": [2], "offsets": [100]}, **UTM)
    listed = rows(run("peaks in.tif --min-distance 1 --background 2 --min-contrast 1"))
    assert ",".join(listed[0]) == "row,col,value,x,y,lon,lat,background,contrast"
    figures = [(row["col"], float(row["background"]), float(row["contrast"])) for row in listed]
    # Only the first ring is not constant, so its deviation, 2, is the usual one.
    assert figures == [("2", 104, pytest.approx(14 / 2)), ("10", 100, pytest.approx(8 / 2**0.5))]


def test_a_threshold_lists_all_that_pass_unless_top_is_given(run, small_tiles):
    np.save("in.npy", np.tile([[0, 0], [0, 1]], (12, 12)))
    for options, count in [
        ("", 100),
        ("--threshold 1", 144),
        ("--background 2 --min-contrast 0.5", 144),
        ("--top all", 144),
        ("--threshold 1 --top 144", 144),
    ]:
        printed = run("peaks in.npy --min-distance 1", options)
        assert (len(rows(printed)), printed.err) == (count, "")
    printed = run("peaks in.npy --min-distance 1 --threshold 1 --top 143")
    assert len(rows(printed)) == 143 and "cut off by --top 143" in printed.err


def test_smoothing_lists_the_largest_pixel_and_the_mean_last(run):
    x = np.zeros((9, 20), np.uint8)
    x[4, 3], x[3:6, 12:15], x[5, 14] = 90, 20, 29
    save("in.tif", x, **UTM)
    listed = rows(run("peaks in.tif -o - --smooth 3"))
    assert ",".join(listed[0]) == "row,col,value,x,y,lon,lat,file,smoothed"
    figures = [(row["row"], row["col"], row["value"], row["smoothed"]) for row in listed]
    assert figures == [("5", "14", "29", "21.0"), ("4", "3", "90", "10.0")]


def test_every_layer_of_a_variable_is_searched_but_one_band_of_a_raster(run):
    cells = np.uint8([[[1, 0]], [[0, 3]]])
    xr.DataArray(cells, {"level": [850, 500]}, ("level", "y", "x"), "t").to_netcdf("in.nc")
    np.save("in.npy", cells)
    run("pool in.nc levels.tif -k 1")
    for name in ("in.nc", "in.npy", "levels.tif"):
        assert run("peaks", name).out == "row,col,value,band\n0,1,3,2\n0,0,1,1\n"
    assert run("peaks", save("in.tif", cells)).out == "row,col,value\n0,0,1\n"


def test_unlike_layers_are_not_ranked_against_each_other(run):
    cells = np.uint8([[[1, 0]], [[0, 3]]])
    save("both.tif", cells, attributes={"units": ["K", "mm"]})
    assert "differ in unit (K, mm)" in run("peaks both.tif --band all", status=1).err
    for unit in ("K", "kelvin", "mm"):
        save(f"{unit}.tif", cells[0], attributes={"units": [unit]})
    assert len(rows(run("peaks K.tif kelvin.tif -o -"))) == 2
    assert "differ in unit" in run("peaks K.tif mm.tif -o out.csv", status=1).err
    assert not Path("out.csv").exists()


def test_a_volume_is_searched_in_three_dimensions(run, small_tiles):
    x = noise((2, 9, 20, 24), "uint8", high=12)
    days = xr.date_range("2024-06-01", periods=2)
    xr.DataArray(x, {"time": days}, ("time", "z", "y", "x"), "t").to_netcdf("in.nc")
    wanted = local_peaks(x, (1, 2, 3), axes=(1, 2, 3), top=100)
    table = maxpool.scenes.peaks("in.nc", axes=["x", "z", "y"], min_distance=(3, 1, 2))
    assert table.dtype.names == ("z", "row", "col", "value", "band", "time")
    columns = wanted.coords[0] + 1, *wanted.coords[1:], wanted.values
    assert table[["band", "z", "row", "col", "value"]].tolist() == list(zip(*columns, strict=True))
    assert set(table[["band", "time"]].tolist()) == {
        (1, days[0].isoformat()),
        (2, days[1].isoformat()),
    }

    second = run("peaks in.nc --axes z,y,x --band 2 --preview see.png").out
    assert second.startswith("z,row,col,value\n") and Path("see.png").exists()
    np.save("in.npy", x[1])
    assert run("peaks in.npy --axes 0,1,2").out == second.replace("z", "axis0")
    assert "volumes 1 to 2" in run("peaks in.nc --axes z,y,x --band 3", status=1).err
    assert "--axes depth,y,x must name" in run("peaks in.nc --axes depth,y,x", status=1).err


def test_a_microscopes_channels_have_to_be_chosen(run):
    tifffile = pytest.importorskip("tifffile")
    x = np.zeros((5, 2, 8, 9), np.uint16)
    x[2, 1, 3, 4], x[3, 1, 3, 4], x[0, 0, 0, 0] = 9, 8, 99
    tifffile.imwrite("in.tif", x, imagej=True, metadata={"axes": "ZCYX"})
    for flags in ("", "--axes z,y,x"):
        assert "--band" in run("peaks in.tif", flags, status=1).err
    assert run("peaks in.tif --axes z,y,x --band 2").out == "z,row,col,value\n2,3,4,9\n"


def test_many_inputs_make_one_list(run):
    quoted = "a,b.npy" if sys.platform == "win32" else 'a,"b".npy'  # Windows forbids the quotes
    names = ["=1+1.npy", quoted, "map.tif"]
    np.save(names[0], np.uint8([[20, 0, 0, 0, 0, 7]]))
    np.save(names[1], np.float32([[0, 0, 0, 0, 25.5]]))
    save(names[2], spots(), nodata=0, **UTM)
    run("peaks", *names, "-o all.csv --top 4")
    listed = list(csv.DictReader(Path("all.csv").read_text().splitlines()))
    assert list(listed[0]) == ["row", "col", "value", "x", "y", "lon", "lat", "file"]
    assert [(row["value"], row["x"], row["file"]) for row in listed] == [
        ("30", "500015.0", "map.tif"),
        ("25.5", "", quoted),
        ("20", "", "'=1+1.npy"),
        ("20", "500165.0", "map.tif"),
    ]
    assert maxpool.scenes.peaks(names, top=3)["file"].tolist() == names[::-1]
    assert rows(run("peaks map.tif -o -"))[0]["file"] == "map.tif"


def test_a_bad_input_costs_only_its_own_peaks(run):
    save("good.tif", spots(), nodata=0, **UTM)
    Path("bad.tif").write_text("not a raster")
    assert "bad.tif" in run("peaks bad.tif good.tif -o out.geojson", status=1).err
    features = json.loads(Path("out.geojson").read_text())["features"]
    assert [feature["properties"]["file"] for feature in features] == ["good.tif"] * 3
    with pytest.raises(OSError, match="2 of 2 inputs failed"):
        maxpool.scenes.peaks(["bad.tif", "absent.tif"], "none.csv")
    assert not Path("none.csv").exists()


def test_the_list_replaces_no_input(run):
    for name in ("a.csv", "b.csv"):
        Path(name).write_text("1,5,2\n")
    for words in ("a.csv b.csv -o b.csv", "a.csv b.csv --mask b.csv"):
        assert "is the input" in run("peaks", words, "--overwrite", status=1).err
    assert Path("b.csv").read_text() == "1,5,2\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--background 3", "larger than --min-distance 3"),
        ("--background 2x9", "--background 2x9 leaves no ring"),
        ("--min-contrast 3", "3 needs --background"),
        ("--background 5x5x5", "background"),
        ("--guard 3", "3 needs --background"),
        ("--guard 9 --background 9", "larger than --guard 9"),
        ("--band 0,1", "band"),
        ("--smooth 4", "--smooth 4 must be odd"),
        ("--axes 0,1 --smooth 3x3x3", "smooth"),
        ("--top some", "nor all"),
        ("--top -1", "nor all"),
        ("--threshold nan", "would keep no peak"),
        ("--preview see.jpg", ".png"),
        ("in.npy -o out.csv --preview see.png", "draws one input"),
        ("a.csv b.csv", "several inputs with -o"),
    ],
)
def test_bad_usage(run, words, message):
    np.save("in.npy", spots())
    assert message in run("peaks in.npy", words, status=2).err


def test_the_function_prints_nothing(tmp_path, capfd):
    save(tmp_path / "in.tif", spots(), nodata=0)
    table = maxpool.scenes.peaks(tmp_path / "in.tif", tmp_path / "out.csv", top=1)
    assert table.tolist() == [(0, 0, 30)] and table["value"].dtype == np.int16
    assert (tmp_path / "out.csv").read_text() == "row,col,value\n0,0,30\n"
    assert capfd.readouterr() == ("", "")


def test_one_note_says_that_many_inputs_are_dated_by_their_names(run):
    names = [save(f"heat_2024060{day}.tif", noise((4, 4))) for day in (1, 2, 3)]
    result = run("peaks", *names, "-o - --band all")
    assert result.err.count("dated by its name") == 1 and "2024-06-03" in result.out


def test_a_note_says_that_one_band_does_not_use_dates(run):
    result = run("peaks", save("heat_03-06-24.tif", noise((4, 4))), "--dates %d-%m-%y")
    assert "--dates is not used for a single band; add --band all" in result.err


def test_two_inputs_without_an_output_are_told_to_name_one(run):
    names = [save(name, noise((4, 4))) for name in ("a.tif", "b.tif")]
    assert "several inputs, name the list with -o" in run("peaks", *names, status=2).err
