"""NetCDF files as people save them, and as maxpool writes them."""

from pathlib import Path

import netCDF4
import numpy as np
import pyproj
import pytest
import rasterio
import xarray as xr
from containers import LAT, LON, grid, listed, save_netcdf, save_zarr
from rasters import UTM, noise, opened, save

from maxpool import max_pool

pytestmark = pytest.mark.filterwarnings("ignore:Use `@`", "ignore:Consolidated metadata")

CELLS = np.arange(20, dtype="f4").reshape(4, 5)
DAYS = {"units": "days since 2020-01-01"}


@pytest.fixture(autouse=True)
def no_compiles(monkeypatch):
    monkeypatch.setenv("MAXPOOL_BACKEND", "numpy")


def strongest(run, *words):
    return listed(run("peaks", *words))[0]


def cube(dims=("time", "level", "lat", "lon")):
    """Saved south up. Returns it north up, as (time, level, lat, lon)."""
    x = noise((3, 2, 7, 9), "i2")
    order = [("time", "level", "lat", "lon").index(dim) for dim in dims]
    variables = grid(x.transpose(order), 40 + np.arange(7), 10 + np.arange(9), dims, units="K")
    variables |= {"time": (("time",), [0, 1, 2], DAYS), "level": (("level",), [850, 500], {})}
    save_netcdf("in.nc", variables)
    return x[:, :, ::-1]


def test_rows_are_read_as_stored(run):
    save_netcdf("up.nc", grid(CELLS, [1, 2, 3, 4], range(5)))
    save_netcdf("down.nc", grid(CELLS, [4, 3, 2, 1], range(5)))
    save_netcdf("bare.nc", {"v": (("y", "x"), CELLS, {})})
    save_netcdf("counted.nc", {"v": (("y", "x"), CELLS, {}), "y": (("y",), range(4), {})})
    save_zarr("up.zarr", grid(CELLS, [1, 2, 3, 4], range(5)))
    for name in ("up.nc", "down.nc", "bare.nc", "counted.nc", "up.zarr"):
        assert vars(run("pool", name, "-k 3x5")) == {"out": "14.0\n19.0\n", "err": ""}


@pytest.mark.parametrize("dims", ["time level lat lon", "time lon level lat", "lat lon time level"])
def test_layers_are_bands_but_netcdf_keeps_its_axes(run, small_tiles, dims):
    x = cube(dims.split())
    as_stored = x[:, :, ::-1]  # its rows run northwards
    want = max_pool(as_stored, (2, 4), axes=(2, 3), ceil_mode=True)
    order = [["time", "level", "lat", "lon"].index(dim) for dim in dims.split()]
    run("pool in.nc out.npy -k 2x4")
    np.testing.assert_array_equal(np.load("out.npy"), want.transpose(order), strict=True)

    run("pool in.nc out.tif -k 2x4 --coords at.tif --preview out.png")
    with opened("out.tif") as file, opened("at.tif") as at:
        np.testing.assert_array_equal(file.read(), want[:, :, ::-1].reshape(6, 4, 3))
        rows, cols = at.read()[0::2], at.read()[1::2]
        winners = as_stored.reshape(6, 7, 9)[np.arange(6)[:, None, None], rows, cols]
        np.testing.assert_array_equal(winners, file.read())
        assert (file.crs, file.transform) == ("EPSG:4326", rasterio.Affine(4, 0, 9.5, 0, -2, 47.5))
        assert (file.descriptions[3], file.units[3]) == ("2020-01-02 level=500", "K")
    assert strongest(run, "in.nc --band 4")["value"] == x[1, 1].max()

    for name, engine in (("out.nc", "netcdf4"), ("out.zarr", "zarr")):
        said = run("pool in.nc", name, "-k 2x4").err
        assert ("for GDAL" in said) == (name == "out.nc" and not dims.endswith("lat lon"))
        with xr.open_dataset(name, engine=engine) as file:
            assert (list(file.data_vars), file.heat.dims) == (["heat"], tuple(dims.split()))
            np.testing.assert_array_equal(file.heat.transpose("time", "level", "lat", "lon"), want)
            assert file.lat.values.tolist() == [40.5, 42.5, 44.5, 46.5]
            assert file.time.values[1] == np.datetime64("2020-01-02")


def test_axes_by_name_or_number_keep_the_files_own(run):
    x = cube(("time", "lon", "level", "lat"))
    want = max_pool(x[:, :, ::-1].transpose(0, 3, 1, 2), (3, 2), axes=(0, 1), ceil_mode=True)
    for words in ("--axes 0,1 -k 3x2", "--axes time,lon -k 3x2", "--axes lon,time -k 2x3"):
        run("pool in.nc out.npy --overwrite", words)
        np.testing.assert_array_equal(np.load("out.npy"), want, strict=True)
    run("pool in.nc hottest.tif --axes time -k 3")
    with opened("hottest.tif") as file:
        np.testing.assert_array_equal(file.read(), x.max(axis=0))
        assert file.xy(0, 0) == (10, 46)
    assert "'time', 'lon'" in run("pool in.nc --axes depth -k 2", status=2).err


def test_an_axis_of_one_layer_stays(run):
    save_netcdf("in.nc", grid(CELLS[None], [4, 3, 2, 1], range(5), ("time", "lat", "lon")))
    run("pool in.nc out.npy -k 2")
    assert np.load("out.npy").shape == (1, 2, 3)


@pytest.mark.parametrize(
    ("lat", "lon", "place"),
    [
        ([4, 3, 2, 1], [350, 352, 354, 356, 358], (-2, 1)),
        ([4, 3, 2, 1], [14, 13, 12, 11, 10], (10, 1)),
        ([4, 3, 2, 1], [176, 178, -180, -178, -176], (-176, 1)),
        ([-60, -10, 0, 3], [0, 1, 2, 4, 80], (80, 3)),
        ([7], [1, 2, 3, 4, 5], (5, 7)),
        ([7], [3], (3, 7)),
    ],
)
def test_axes_of_every_kind_place_a_peak(run, lat, lon, place):
    save_netcdf("in.nc", grid(CELLS[: len(lat), : len(lon)], lat, lon))
    run("pool in.nc copy.nc -k 1")
    for name in ("in.nc", "copy.nc"):
        peak = strongest(run, name)
        assert (peak["lon"], peak["lat"]) == pytest.approx(place)


def test_longitudes_and_latitudes_for_every_cell(run):
    lon, lat = 10 + CELLS.astype(float), 40 + CELLS / 4
    variables = {
        "nav_lon": (("i", "j"), lon.T, LON),
        "nav_lat": (("j", "i"), lat, LAT),
        "v": (("j", "i"), CELLS, {"coordinates": "nav_lat nav_lon"}),
    }
    save_netcdf("in.nc", variables)
    assert strongest(run, "in.nc").items() >= {"row": 3, "lon": 29, "lat": 44.75}.items()
    run("pool in.nc out.nc -k 2 --trim")
    with xr.open_dataarray("out.nc") as pooled:
        assert pooled.nav_lon.values.tolist() == [[13, 23], [15, 25]]
    assert "not on an even grid" in run("pool in.nc out.tif -k 2").err


@pytest.mark.parametrize("units", ["m", "km"])
@pytest.mark.parametrize("spelling", ["wkt", "parameters", "in the axes' unit", "long form"])
def test_grid_mappings(run, units, spelling):
    crs, unit = pyproj.CRS("EPSG:32633"), 1000 if units == "km" else 1
    mapping = {key: value for key, value in crs.to_cf().items() if key != "crs_wkt"}
    mapping["false_easting"] /= unit if spelling == "in the axes' unit" else 1
    y, x = 5_000_000 + 1000.0 * np.arange(4), 400_000 + 1000.0 * np.arange(5)
    variables = {
        "b": (("b",), y / unit, {"standard_name": "projection_y_coordinate", "units": units}),
        "a": (("a",), x / unit, {"axis": "X", "units": units}),
        "crs": ((), np.int32(0), {"crs_wkt": crs.to_wkt()} if spelling == "wkt" else mapping),
        "v": (
            ("b", "a"),
            CELLS,
            {"grid_mapping": "crs: a b" if spelling == "long form" else "crs"},
        ),
    }
    save_netcdf("in.nc", variables)
    want = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(x[-1], y[-1])
    run("pool in.nc out.tif -k 1")
    run("pool in.nc out.nc -k 1")
    for name in ("in.nc", "out.tif", "out.nc"):
        peak = strongest(run, name)
        assert (peak["lon"], peak["lat"]) == pytest.approx(want, abs=1e-9)
    with opened("out.nc") as file:
        to_degrees = pyproj.Transformer.from_crs(file.crs, 4326, always_xy=True)
        assert file.read(1)[0, 4] == CELLS.max()
        assert to_degrees.transform(*file.xy(0, 4)) == pytest.approx(want, abs=1e-9)


@pytest.mark.parametrize(
    ("mapping", "axes", "place"),
    [
        (
            {
                "grid_mapping_name": "rotated_latitude_longitude",
                "grid_north_pole_latitude": 39.25,
                "grid_north_pole_longitude": -162.0,
            },
            {"units": "degrees", "standard_name": "grid_{}itude"},
            (18, 50.75),
        ),
        (
            {
                "grid_mapping_name": "geostationary",
                "perspective_point_height": 35786023.0,
                "longitude_of_projection_origin": -75.0,
                "sweep_angle_axis": "x",
            },
            {"units": "rad", "standard_name": "projection_{}_coordinate"},
            (-75, 0),
        ),
    ],
)
def test_axes_that_are_angles_but_not_longitudes(run, mapping, axes, place):
    variables = {"crs": ((), 0, mapping), "v": (("r", "c"), CELLS, {"grid_mapping": "crs"})}
    words = ("lat", "long") if axes["units"] == "degrees" else "yx"
    for dim, size, word in zip("rc", CELLS.shape, words, strict=True):
        attrs = {key: text.format(word) for key, text in axes.items()}
        variables[dim] = ((dim,), 0.001 * np.arange(1 - size, 1), attrs)
    save_netcdf("in.nc", variables)
    run("pool in.nc out.tif -k 1")
    for name in ("in.nc", "out.tif"):
        peak = strongest(run, name)
        assert (peak["lon"], peak["lat"]) == pytest.approx(place, abs=1e-6)


@pytest.mark.parametrize("dtype", ["f4", "f8", "u2"])
def test_cells_that_were_never_written_are_missing(run, dtype):
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("x", 3)
        file.createVariable("v", dtype, ("x",))[:2] = [1, 2]
    assert strongest(run, "in.nc")["value"] == 2


def test_nodata_replaces_the_flags_but_not_the_range(run):
    attrs = {"_FillValue": np.int16(9), "valid_max": np.int16(50)}
    save_netcdf("in.nc", {"v": (("y", "x"), np.array([[9, 99, 20]], "i2"), attrs)})
    assert run("pool in.nc -k 3 --nodata 20").out == "9\n"


def test_limits_in_physical_units(run):
    attrs = {"scale_factor": 0.01, "add_offset": 477.0, "valid_range": [150.0, 350.0]}
    cells = np.array([[-20_000, -18_000, 0]], "i2")
    save_netcdf("in.nc", {"v": (("y", "x"), cells, attrs | {"actual_range": [277.0, 297.0]})})
    run("pool in.nc out.nc -k 1")
    assert strongest(run, "in.nc")["value"] == strongest(run, "out.nc")["value"] == 297


def test_what_describes_an_array_is_not_offered(run):
    variables = grid(CELLS, range(4), range(5), coordinates="site")
    variables["lat"] = (("lat",), np.arange(4.0), LAT | {"bounds": "edges"})
    variables["edges"] = (("lat", "two"), np.zeros((4, 2)), {})
    variables["site"] = (("lon",), list("abcde"), {})
    variables["weights"] = (("lat",), np.ones(4), {})
    save_netcdf("in.nc", variables)
    assert "not read: weights" in run("pool in.nc out.nc -k 2x1").err
    with xr.open_dataarray("out.nc") as pooled:
        assert pooled.site.values.tolist() == list("abcde")
    assert run("pool", 'NETCDF:"in.nc":weights', "-k 4").out == "1.0\n"


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float32"])
@pytest.mark.parametrize("marking", ["none", "nodata", "mask"])
def test_gdal_xarray_and_netcdf4_read_a_pooled_raster(run, dtype, marking):
    x = noise((9, 12), dtype)
    x[8, 0] = {"uint8": 255, "uint16": 65535}.get(dtype, 1000)  # saturated, and the default fill
    x[:3, :3] = 0
    options = {"nodata": {"nodata": 0}, "mask": {"mask": x > 0}}.get(marking, {})
    save("in.tif", x, attributes={"scales": [0.5]}, **UTM, **options)
    run("pool in.tif out.nc -k 3")
    want = max_pool(np.ma.masked_equal(x, 0) if options else np.ma.asarray(x), 3)
    with opened("out.nc") as file:
        assert (file.crs, file.transform) == (
            UTM["crs"],
            UTM["transform"] * rasterio.Affine.scale(3),
        )
        assert file.read(1, masked=True).tolist() == want.tolist()
    with xr.open_dataarray("out.nc") as pooled, netCDF4.Dataset("out.nc") as file:
        np.testing.assert_array_equal(pooled, (want / 2).filled(np.nan))
        assert (pooled.x[0], pooled.y[0]) == (500_045, 4_999_955)
        assert file["band_data"][...].tolist() == (want / 2).tolist()
    assert strongest(run, "out.nc")["value"] == x.max() / 2


@pytest.mark.parametrize(("name", "write"), [("in.nc", save_netcdf), ("in.zarr", save_zarr)])
def test_gdal_places_pooled_degrees(run, name, write):
    write(name, grid(CELLS, range(4), range(5)))
    run("pool", name, "out.nc -k 2x1")
    with opened("out.nc") as file:
        assert file.crs == "EPSG:4326"
        assert file.xy(*np.unravel_index(file.read(1).argmax(), file.shape)) == (4, 2.5)


def test_gdal_places_a_rotated_raster(run):
    transform = UTM["transform"] * rasterio.Affine.rotation(30)
    save("in.tif", CELLS, crs=UTM["crs"], transform=transform)
    run("pool in.tif out.nc -k 1")
    assert strongest(run, "out.nc") == strongest(run, "in.tif")
    with opened("out.nc") as file:
        at = np.unravel_index(file.read(1).argmax(), file.shape)
        assert file.xy(*at) == pytest.approx(transform * (4.5, 3.5))


def test_arrays_and_tables_become_netcdf(run):
    np.save("in.npy", CELLS > 12)
    Path("in.csv").write_text("1,3,,\n2,,,5\n")
    run("pool in.npy a.nc -k 4 --coords at.nc")
    run("pool in.csv b.nc -k 2x1")
    assert run("pool a.nc -k 1").out == "1 1\n"
    assert run("pool b.nc -k 1").out == "2 3 nan 5\n"
    with xr.open_dataarray("at.nc") as at:
        assert at.values.tolist() == [[[2, 2]], [[3, 4]]]


@pytest.mark.parametrize("name", ["out.nc", "out.zarr"])
def test_one_band_of_a_bare_array(run, name):
    np.save("in.npy", np.stack([-CELLS, CELLS]))
    run("pool in.npy", name, "-k 5 --band 2")
    assert run("pool", name, "-k 1").out == "19.0\n"


@pytest.mark.parametrize("name", ["été", "日本"])
def test_letters_beyond_ascii_in_a_path(run, name):
    Path(name).mkdir()
    np.save("in.npy", [[1, 5], [3, 2]])
    run(f"pool in.npy {name}/{name}.nc -k 1")
    assert [path.name for path in Path(name).iterdir()] == [f"{name}.nc"]
    assert run(f"pool {name}/{name}.nc -k 2").out == "5\n"
