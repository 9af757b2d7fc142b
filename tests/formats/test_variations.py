"""The same meaning in a less usual type, layout, spelling or container."""

import numpy as np
import pytest
import zarr
from containers import LAT, LON, listed, save_netcdf, save_zarr
from rasterio.enums import ColorInterp
from rasters import UTM, assert_same, noise, opened, save, valid_pixels

from maxpool.labels import grid_attributes, units

CELLS = np.zeros((40, 60), "f4")
CELLS[1, 4] = 9
YX = ("y", "x")


@pytest.mark.parametrize("name", ["in.nc", "in.zarr"])
def test_a_layer_has_its_own_positions_where_a_chunk_holds_several(run, name):
    step, row, col = np.mgrid[:3, :40, :60]
    dims = ("Time", "j", "i")
    variables = {
        "XLONG": (dims, 10 + step + col / 8, LON),
        "XLAT": (dims, 50 - row / 8, LAT),
        "v": (dims, np.stack([CELLS] * 3), {"coordinates": "XLONG XLAT"}),
    }
    if name == "in.nc":
        save_netcdf(name, variables, compression="zlib", chunksizes=(3, 40, 60))
    else:
        save_zarr(name, variables)
    assert listed(run(f"peaks {name} --band 3 --top 1"))[0]["lon"] == 12.5


@pytest.mark.parametrize("at", [0, 1])
def test_a_png_has_its_alpha_last(run, at):
    colours = [ColorInterp.red, ColorInterp.green, ColorInterp.blue]
    colours.insert(at, ColorInterp.alpha)
    x = noise((4, 6, 6), "uint8")
    x[at, :2] = 0
    save("in.tif", x, attributes={"colorinterp": colours}, photometric="minisblack")
    run("pool in.tif out.png -k 1")
    hidden = np.broadcast_to(x[at] == 0, (3, 6, 6))
    assert_same(valid_pixels("out.png"), np.ma.MaskedArray(np.delete(x, at, 0), hidden))


@pytest.mark.parametrize("command", ["pool -k 1", "overviews"])
@pytest.mark.parametrize(("dtype", "fill"), [("f4", -9999), ("f8", 1e20)])
def test_a_cell_that_is_nearly_nodata_stays_valid_for_gdal(run, command, dtype, fill):
    for second, nodata in ((fill * (1 + 1e-7), np.nan), (fill * 2, fill)):
        cells = np.array([[1, second, fill]], dtype)
        save_netcdf("in.nc", {"v": (YX, cells, {"_FillValue": fill})})
        run(f"{command} in.nc out.tif --overwrite")
        with opened("out.tif") as file:
            assert file.read(1, masked=True).mask.tolist() == [[False, False, True]]
            np.testing.assert_equal(file.nodata, nodata)


@pytest.mark.parametrize(
    ("spelling", "metres"), [("m*1000", 1e3), ("m / 100", 0.01), ("10-3 km", 1), ("10^2 m", 100)]
)
def test_a_factor_may_follow_its_unit(spelling, metres):
    assert units.parse(spelling).size == pytest.approx(metres)
    assert units.parse(f"{spelling}/s") is units.parse("m/0") is None


def test_only_a_measured_attribute_describes_the_grid():
    kept = {"extent": "global", "Resolution": "high"}
    stale = {"RESOLUTION": "1 km", "Extent": [0, 1], "dlat": 0.5, "resolution_in_meters": 10}
    assert grid_attributes.without_grid(kept | stale) == kept


@pytest.mark.parametrize(
    ("first", "step", "is_map"), [(100, 1, False), (2, 5, False), (0, 1, True)]
)
def test_an_axis_that_counts_places_nothing(run, first, step, is_map):
    variables = {"v": (YX, CELLS, {})} | {
        way: ((way,), first + step * np.arange(size), {"axis": way, "long_name": "pixel index"})
        for way, size in zip(YX, CELLS.shape, strict=True)
    }
    mapping = {"spatial_ref": ((), 0, {"crs_wkt": UTM["crs"]})} if is_map else {}
    printed = run(f"peaks {save_netcdf('in.nc', variables | mapping)} --top 1")
    assert listed(printed) == [{"row": 1, "col": 4, "value": 9}]
    assert "only counts" in printed.err


@pytest.mark.parametrize(
    ("names", "is_known"),
    [("nav_lat nav_lon", True), ("XLAT XLONG", True), ("grid_lat grid_lon", False)],
)
def test_arrays_in_plain_degrees_are_used_or_noted(run, names, is_known):
    arrays = zip(names.split(), np.mgrid[:40, :60] / 2, strict=True)
    variables = {name: (YX, cells, {"units": "degrees"}) for name, cells in arrays}
    save_netcdf("in.nc", variables | {"v": (YX, CELLS, {"coordinates": names})})
    printed = run("peaks in.nc --top 1")
    assert listed(printed)[0].get("lon") == (2 if is_known else None)
    assert ("no longitudes" in printed.err) != is_known


def test_axes_without_attributes_get_a_note(run):
    dims = ("yCoordinates", "xCoordinates")
    axes = {d: ((d,), 5e5 + np.arange(n), {}) for d, n in zip(dims, CELLS.shape, strict=True)}
    save_netcdf("in.nc", axes | {"v": (dims, CELLS, {})})
    assert "yCoordinates and xCoordinates" in run("peaks in.nc").err


def test_a_transform_places_an_array_whose_axes_have_no_names(run):
    array = zarr.open_array("in.zarr", mode="w", shape=CELLS.shape, dtype="f4")
    array[...] = CELLS
    array.attrs.update({"proj:code": UTM["crs"], "spatial:transform": UTM["transform"][:6]})
    save("in.tif", CELLS, **UTM)
    assert listed(run("peaks in.zarr --top 1")) == listed(run("peaks in.tif --top 1"))


def test_a_hyperstack_keeps_its_axes_and_pixel_size(run):
    tifffile = pytest.importorskip("tifffile")
    x = noise((2, 3, 2, 8, 8))
    about = {"axes": "ZCYX", "unit": "um"}
    for name, cells in zip("ab", x, strict=True):
        tifffile.imwrite(f"{name}.tif", cells, imagej=True, resolution=(4, 2), metadata=about)
    run("composite a.tif b.tif -o out.tif --which which.tif")
    with tifffile.TiffFile("out.tif") as file:
        assert file.series[0].axes == "ZCYX"
        np.testing.assert_array_equal(file.asarray(), x.max(axis=0))
    run("overviews a.tif cog.tif")
    with tifffile.TiffFile("cog.tif") as file:
        assert file.pages[0].get_resolution("centimeter") == pytest.approx((4e4, 2e4))
