"""What a mask or a box means when nothing else is said."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from grids import CELLS, GRIDS, lon_lat, save_grid
from rasterio import Affine
from rasters import UTM, save

from maxpool import scenes


def hidden(run, *flags):
    run("pool in.tif out.npy -k 1 --overwrite", *flags)
    return np.isnan(np.load("out.npy")).astype(int).tolist()


@pytest.mark.parametrize(("nodata", "dtype"), [(255, "u1"), (np.nan, "f4"), (-9999, "f4")])
@pytest.mark.parametrize("factor", [1, 3])
def test_a_masks_missing_cells_hide_nothing_unless_they_are_named(run, nodata, dtype, factor):
    save("in.tif", np.ones((1, 3), "f4"), **UTM)
    cells = np.array([[1, nodata, 0]], dtype).repeat(factor, 0).repeat(factor, 1)
    finer = Affine(30 / factor, 0, 500_000, 0, -30 / factor, 5_000_000)
    save("land.tif", cells, nodata=nodata, crs=UTM["crs"], transform=finer)
    assert hidden(run, "--mask land.tif") == [[1, 0, 0]]
    assert hidden(run, f"--mask land.tif --mask-values={nodata}") == [[0, 1, 0]]


def test_a_packed_mask_hides_where_it_is_physically_not_zero(run):
    save("in.tif", np.ones((1, 3), "f4"))
    packing = {
        "dtype": "i2",
        "scale_factor": 1 / 65533,
        "add_offset": 0.499992,
        "_FillValue": -32767,
    }
    xr.DataArray([[1, np.nan, 0]], name="lsm").to_netcdf("land.nc", encoding={"lsm": packing})
    assert hidden(run, "--mask land.nc") == [[1, 0, 0]]


@pytest.mark.parametrize(
    ("longitudes", "columns"),
    [
        ([170, -170], None),
        ([350, 10], None),
        ([180, -179.9], None),
        ([170, 190], [0, 35]),
        ([-170, 0, 170], range(1, 35)),
        ([-180, 180], range(36)),
        ([0, 360], range(36)),
    ],
)
def test_a_polygon_that_may_go_either_way_round_is_refused(run, longitudes, columns):
    save("in.tif", np.ones((1, 36), "f4"), crs=4326, transform=Affine(10, 0, -180, 0, -10, 5))
    ring = [[x, -9] for x in longitudes] + [[x, 9] for x in longitudes[::-1]]
    Path("a.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring + ring[:1]]}))
    if columns is None:
        assert "antimeridian" in run("peaks in.tif --mask a.geojson", status=1).err
    else:
        assert np.flatnonzero(hidden(run, "--mask a.geojson")).tolist() == list(columns)


def test_an_outline_of_antarctica_that_is_cut_at_180_degrees_is_accepted(run):
    save("in.tif", np.ones((1, 36), "f4"), crs=4326, transform=Affine(10, 0, -180, 0, -10, -70))
    ring = [[-179.94, -84.7], [-179, -70], [0, -65], [179, -70], [180, -84.7], [-179.94, -84.7]]
    Path("a.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    assert hidden(run, "--mask a.geojson") == [[1] * 36]


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("size", [0, 1e-5])
def test_a_box_that_holds_no_centre_takes_the_pixel_that_it_touches(run, grid, size):
    lon, lat = (cells[50, 60] * 0.7 + cells[51, 61] * 0.3 for cells in lon_lat(grid))
    if grid in ("global", "180", "gcps", "swath"):
        lon = lon_lat(grid)[0][50, 60] + 1e-3
    scenes.pool(
        save_grid(grid), "out.npy", window=1, bbox=(lon, lat, lon + size, lat + size), quiet=True
    )
    assert np.load("out.npy").tolist() == [[CELLS[50, 60]]]


def test_a_thin_box_between_centres_takes_the_pixels_on_both_sides(run):
    save("in.tif", CELLS, crs=4326, transform=Affine(1, 0, 0, 0, -1, 50))
    run("pool in.tif out.npy -k 1 --bbox 2.9,40.2,3.1,42.8")
    np.testing.assert_array_equal(np.load("out.npy"), CELLS[7:10, 2:4])
    assert "touches no pixel" in run("peaks in.tif --bbox=-2,40,0,42", status=1).err
