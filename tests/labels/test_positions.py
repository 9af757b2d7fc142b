"""Where a file's cells lie, by whatever it says, and what an output may claim."""

from pathlib import Path

import numpy as np
import pyproj
import pytest
import xarray as xr
import zarr
from rasterio import Affine
from rasters import UTM, opened, save

import maxpool
from maxpool import scenes

CELLS = np.zeros((8, 8), "f4")
CELLS[5, 2] = 7
ROWS, COLS = np.indices(CELLS.shape)
X, Y = 318_000 + 150.0 * COLS, 5_040_000 + 150.0 * ROWS
ZONE = pyproj.CRS(32633)
DEGREES = pyproj.Transformer.from_crs(ZONE, 4326, always_xy=True).transform


def peak(name, **options):
    row = scenes.peaks(name, top=1, quiet=True, **options)[0]
    return dict(zip(row.dtype.names, row.tolist(), strict=True))


def position(name, **options):
    found = peak(name, **options)
    return found.get("lon"), found.get("lat")


def on_axes(**attrs):
    coords = {"x": ("x", X[0], {"units": "m"}), "y": ("y", Y[:, 0], {"units": "m"})}
    return xr.Dataset({"depth": (("y", "x"), CELLS, attrs)}, coords)


@pytest.mark.parametrize(
    "stated",
    [
        {"epsg_code": "EPSG:32633"},
        {"EPSG": 32633},
        {"esri_pe_string": ZONE.to_wkt("WKT1_ESRI")},
        {"proj4_params": "+proj=utm +zone=33 +datum=WGS84"},
        {"crs": "+init=epsg:32633", "projection": "UTM"},
    ],
)
@pytest.mark.parametrize("owner", ["mapping", "unnamed mapping", "variable", "file"])
def test_a_stated_crs_is_used(run, stated, owner):
    attrs = {"mapping": {"grid_mapping": "utm"}, "variable": stated}.get(owner, {})
    data = on_axes(**attrs).assign_attrs(stated if owner == "file" else {})
    if name := {"mapping": "utm", "unnamed mapping": "crs"}.get(owner):
        data[name] = (), 0, stated
    data.to_netcdf("in.nc")
    run("pool in.nc out.nc -k 1")
    for name in ("in.nc", "out.nc"):
        assert position(name) == pytest.approx(DEGREES(X[5, 2], Y[5, 2]), abs=1e-9)


def test_a_crs_that_cannot_be_that_of_the_axes_is_not_used(run):
    data = on_axes().assign_attrs(crs="EPSG:4326")
    data.x.attrs = data.y.attrs = {}
    data.to_netcdf("in.nc")
    assert "no longitudes" in run("peaks in.nc").err and position("in.nc") == (None, None)


@pytest.mark.parametrize("bend", [0, 9])
@pytest.mark.parametrize("unit", ["m", "km"])
def test_arrays_of_x_and_y(run, bend, unit):
    x, y = X - 90 * ROWS + bend * ROWS**2, Y + 90 * COLS
    size, dims = {"m": 1, "km": 1000}[unit], ("n", "m")
    coords = {"x": (dims, x / size, {"units": unit}), "y": (dims, y / size, {"units": unit})}
    xr.Dataset({"depth": (dims, CELLS), "crs": ((), 0, {"epsg": 32633})}, coords).to_netcdf("in.nc")
    lon, lat = DEGREES(x[5, 2], y[5, 2])
    found = peak("in.nc", bbox=(lon - 0.003, lat - 0.003, lon + 0.003, lat + 0.003))
    assert [found[key] for key in ("x", "y", "lon", "lat")] == pytest.approx(
        [x[5, 2], y[5, 2], lon, lat], abs=1e-6
    )
    middle = DEGREES(x[4:6, 2:4].mean(), y[4:6, 2:4].mean())
    for output in ("out.nc", "out.zarr", "out.tif"):
        run("pool in.nc -k 2", output)
        is_lost = bend and output == "out.tif"
        assert position(output) == ((None, None) if is_lost else pytest.approx(middle, abs=1e-6))


@pytest.mark.parametrize(("cells", "keeps_crs"), [(0.05, True), (0.2, False)])
def test_a_files_own_longitudes_win_beyond_a_tenth_of_a_cell(run, cells, keeps_crs):
    lon, lat = DEGREES(X + 150 * cells * (COLS > 0), Y)
    data = on_axes(grid_mapping="crs").assign(crs=((), 0, ZONE.to_cf()))
    data.assign_coords(lon=(("y", "x"), lon), lat=(("y", "x"), lat)).to_netcdf("in.nc")
    wanted = DEGREES(X[5, 2], Y[5, 2]) if keeps_crs else (lon[5, 2], lat[5, 2])
    assert position("in.nc") == pytest.approx(wanted, abs=1e-9)
    run("pool in.nc out.tif -k 2")
    with opened("out.tif") as file:
        assert bool(file.crs) == keeps_crs


@pytest.mark.parametrize("shift", [0.018, 0.27])
def test_jitter_is_no_movement(run, shift):
    dims = ("Time", "south_north", "west_east")
    lon, lat = np.stack([85 + 0.3 * COLS] * 3), np.stack([25 + 0.27 * ROWS] * 3)
    lat[1:] += shift
    data = xr.DataArray([CELLS] * 3, {"XLONG": (dims, lon), "XLAT": (dims, lat)}, dims, "T2")
    data.to_netcdf("in.nc")
    data[:1].to_netcdf("a.nc")
    data[1:].to_netcdf("b.nc")
    moves = shift > 0.1
    run("composite in.nc -o out.nc")
    assert position("out.nc") == ((None, None) if moves else pytest.approx((85.6, 26.35)))
    run("peaks in.nc --bbox 85.1,25.5,86.5,26.8", status=int(moves))
    run("composite a.nc b.nc --over Time -o both.nc", status=int(moves))


def globe():
    cells = np.zeros((37, 72), "f4")
    cells[-1, 8] = 5
    coords = {"lat": np.linspace(90, -90, 37), "lon": np.arange(0.0, 360, 5)}
    return xr.DataArray(cells, coords, name="wind")


@pytest.mark.parametrize("output", ["out.nc", "out.zarr", "out.tif"])
def test_no_latitude_lies_beyond_a_pole(run, output):
    globe().to_netcdf("in.nc")
    run("pool in.nc -k 4", output)
    assert position(output) == (47.5, -90)
    assert peak(output, bbox="0,-90,90,-85")["value"] == 5
    run("pool", output, "again.nc -k 1")
    latitudes = xr.load_dataset("again.nc")["y" if output == "out.tif" else "lat"]
    assert latitudes.values[-2:].tolist() == [-77.5, -90]
    run("pool", output, "again.tif -k 1")
    assert position("again.tif") == (47.5, -90)

    ring = "[[-180, -90], [180, -90], [180, -60], [-180, -60], [-180, -90]]"
    Path("ice.geojson").write_text(f'{{"type": "Polygon", "coordinates": [{ring}]}}')
    save("ice.tif", np.ones((3, 36), "u1"), crs=4326, transform=Affine(10, 0, -180, 0, -10, -60))
    for mask in ("ice.geojson", "ice.tif"):
        assert not len(scenes.peaks(output, mask=mask, threshold=1, quiet=True))


def test_a_data_array_has_no_latitude_beyond_a_pole():
    assert maxpool.max_pool(globe(), 4, ceil_mode=True).lat[-1] == -90
    counted = globe().assign_coords(lat=np.arange(37.0) * 10)
    assert maxpool.max_pool(counted, 4).lat[-1] == 335


def test_an_output_without_a_position_has_no_crs(run):
    globe().assign_coords(lat=np.linspace(-9, 9, 37) ** 2 * np.sign(np.arange(37) - 18)).to_netcdf(
        "uneven.nc"
    )
    save("nowhere.tif", CELLS, crs=UTM["crs"])
    for name in ("uneven.nc", "nowhere.tif"):
        run("pool", name, "out.tif -k 2 --overwrite")
        with opened("out.tif") as file:
            assert not file.crs
    run("pool nowhere.tif out.nc -k 2")
    assert "spatial_ref" not in xr.load_dataset("out.nc").variables


def test_no_output_takes_another_rasters_world_file(run):
    save("map.jpg", np.zeros((4, 8), "u1"), driver="JPEG")
    save("photo.tif", np.zeros((4, 8), "u1"))
    Path("map.wld").write_text("10\n0\n0\n-10\n5000\n7000\n")
    for size in (2, 4):
        run(f"pool map.jpg map.png -k {size} --overwrite")
        with opened("map.png") as file:
            assert file.transform == Affine(10 * size, 0, 4995, 0, -10 * size, 7005)
    for output in ("map.tif", "map.png"):
        assert "map.wld" in run("pool photo.tif -k 2 --overwrite", output, status=1).err
    run("pool map.jpg map.tif -k 2")
    assert Path("map.wld").exists() and peak("map.jpg", flats="first")["x"] == 5000


@pytest.mark.parametrize("job", ["pool scene.tif small.npy -k 2", "peaks scene.tif"])
def test_a_preview_has_no_position(run, job):
    save("scene.tif", np.arange(32, dtype="u1").reshape(4, 8), **UTM)
    run("pool scene.tif picture.png -k 2")
    run(job, "--preview picture.png --overwrite")
    with opened("picture.png") as file:
        assert file.crs is None and file.transform.is_identity
    Path("map.wld").write_text("10\n0\n0\n-10\n5000\n7000\n")
    assert "map.wld" in run(job, "--preview map.png --overwrite", status=1).err
    assert not Path("map.png").exists()


@pytest.mark.parametrize("states_its_own", [True, False])
@pytest.mark.parametrize("level", ["1", "1/data"])
def test_a_level_of_a_pyramid_has_its_own_transform(run, states_its_own, level):
    entry = {"asset": "1", "derived_from": "0", "transform": {"scale": [2, 2]}}
    entry |= {"spatial:transform": [20, 0, 500, 0, -20, 900]} if states_its_own else {}
    root = zarr.open_group("in.zarr", mode="w")
    root.attrs["multiscales"] = {"layout": [{"asset": "0"}, entry]}
    root.attrs.update({"proj:code": "EPSG:32632", "spatial:transform": [10, 0, 500, 0, -10, 900]})
    root.attrs["spatial:dimensions"] = ["Y", "X"]
    root.create_array(level, data=CELLS, dimension_names=["Y", "X"])
    found = peak("in.zarr", variable=level)
    assert (found["x"], found["y"]) == (550, 790) and "lon" in found


def polar_grid(crs, shift):
    """Cells of 25 km around a pole, with their longitudes and latitudes."""
    rows, cols = np.indices((12, 12))
    x, y = 25_000 * (cols - 5.5) + shift, 25_000 * (rows - 6.5) + shift
    lon, lat = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(x, y)
    coords = {"lon": (("j", "i"), lon), "lat": (("j", "i"), lat)}
    return xr.DataArray(np.ones(x.shape, "f4"), coords, ("j", "i"), name="ice"), x, y


@pytest.mark.parametrize(
    ("crs", "shift", "window"), [(3413, 0, (2, 2)), (3413, 21_000, (4, 3)), (3031, 12_500, (1, 2))]
)
@pytest.mark.parametrize("kind", ["memory", "dask", "file"])
def test_windows_near_a_pole_are_located_at_their_centres(run, crs, shift, window, kind):
    ice, x, y = polar_grid(crs, shift)
    if kind == "file":
        ice.to_netcdf("in.nc")
        run("pool in.nc out.nc -k {}x{}".format(*window))
        pooled = xr.load_dataset("out.nc")
    else:
        pooled = maxpool.max_pool(ice.chunk(6) if kind == "dask" else ice, window)
        assert (pooled.lon.chunks is not None) == (kind == "dask")
    project = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform
    blocks = 12 // window[0], window[0], 12 // window[1], window[1]
    centres = [along.reshape(blocks).mean(axis=(1, 3)) for along in (x, y)]
    np.testing.assert_allclose(project(pooled.lon.values, pooled.lat.values), centres, atol=1)


def test_a_window_that_overhangs_a_polar_grid_is_located_at_its_centre():
    ice, x, y = polar_grid(3413, 0)
    pooled = maxpool.max_pool(ice[:5, :7], 4, ceil_mode=True)
    project = pyproj.Transformer.from_crs(4326, 3413, always_xy=True).transform
    centres = [along[:8, :8].reshape(2, 4, 2, 4).mean(axis=(1, 3)) for along in (x, y)]
    np.testing.assert_allclose(project(pooled.lon.values, pooled.lat.values), centres, atol=5)


def test_each_longitude_of_a_staggered_grid_is_pooled_with_its_own_latitude():
    grids = {"T": polar_grid(3413, 0)[0], "U": polar_grid(3413, 12_500)[0]}
    coords = {
        f"{point}{name}": (grid.dims, grid[old].values, {"units": f"degrees_{side}"})
        for point, grid in grids.items()
        for name, old, side in (("LONG", "lon", "east"), ("LAT", "lat", "north"))
    }
    pooled = maxpool.max_pool(xr.DataArray(grids["T"].values, coords, ("j", "i")), 2)
    for point, grid in grids.items():
        alone = maxpool.max_pool(grid, 2)
        np.testing.assert_array_equal(pooled[f"{point}LONG"], alone.lon)
        np.testing.assert_array_equal(pooled[f"{point}LAT"], alone.lat)


def test_a_regular_grid_has_the_same_centres_with_2d_coordinates():
    lat, lon = (along.variable for along in xr.broadcast(globe().lat, globe().lon))
    coords = {"lat": (("j", "i"), lat.values), "lon": (("j", "i"), lon.values)}
    pooled = maxpool.max_pool(xr.DataArray(globe().values, coords, ("j", "i")), 4)
    expected = maxpool.max_pool(globe(), 4)
    assert (pooled.lat.values == expected.lat.values[:, None]).all()
    assert (pooled.lon.values == expected.lon.values).all()
