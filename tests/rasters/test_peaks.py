import csv
import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio.control import GroundControlPoint
from scenes import UTM, save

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
