"""NetCDF, HDF5 and Zarr files whose position, scale or missing cells are easy to misread."""

import csv
import gzip
import io
import shutil

import numpy as np
import pytest
from containers import engine_for

rasterio = pytest.importorskip("rasterio")
h5py = pytest.importorskip("h5py")
netCDF4 = pytest.importorskip("netCDF4")
pyproj = pytest.importorskip("pyproj")
xr = pytest.importorskip("xarray")
zarr = pytest.importorskip("zarr")

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")
ROW, COL = np.mgrid[:6, :6]
LON, LAT = 10 + 0.1 * COL + 0.01 * ROW, 40 + 0.1 * ROW
CELLS = np.where((ROW == 1) & (COL == 4), 9, 1).astype("f4")
UTM = pyproj.CRS(32633).to_cf()


def peak(run, words):
    done = run(f"peaks {words} --top 1")
    row = next(csv.DictReader(io.StringIO(done.out)))
    return {key: float(text) for key, text in row.items() if text} | {"notes": done.err}


def place(found):
    return pytest.approx((found["lon"], found["lat"]), abs=1e-5)


def grid(units, mapping, step=1000.0, **others):
    axes = {
        way: (way, start + step * np.arange(6), {"axis": way.upper(), "units": units})
        for way, start in (("y", 5000 * step), ("x", 500 * step))
    }
    variables = {"v": (("y", "x"), CELLS, {"grid_mapping": "crs"}), "crs": ((), 0, mapping)}
    return xr.Dataset(variables, axes | others)


@pytest.mark.parametrize(
    ("units", "mapping", "cause"),
    [
        ("furlong", UTM, "'furlong'"),
        ("degrees", UTM, "needs a length"),
        ("m", pyproj.CRS(4326).to_cf(), "needs an angle"),
        ("m", {"grid_mapping_name": "mercator"}, "central longitude"),
        ("m", {"comment": "UTM"}, "gives no CRS"),
    ],
)
def test_what_is_not_understood_places_nothing(run, units, mapping, cause):
    grid(units, mapping).to_netcdf("in.nc")
    found = peak(run, "in.nc")
    assert "lon" not in found and cause in found["notes"]
    run("pool in.nc out.nc -k 2")
    assert "lon" not in peak(run, "out.nc")


@pytest.mark.parametrize(("units", "size"), [("rad", 1), ("microradian", 1e-6)])
def test_scan_angles_of_a_geostationary_satellite(run, units, size):
    crs = pyproj.CRS("+proj=geos +h=35786023 +lon_0=-75 +sweep=x +ellps=GRS80")
    grid(units, crs.to_cf(), 1e-5 / size).to_netcdf("in.nc")
    run("pool in.nc out.nc -k 1")
    want = pyproj.Proj(crs)(504e-5 * 35786023, 5001e-5 * 35786023, inverse=True)
    assert place(peak(run, "in.nc")) == want == place(peak(run, "out.nc"))


def test_a_projection_that_contradicts_the_longitudes_is_not_used(run):
    arrays = {"lon": (("y", "x"), LON), "lat": (("y", "x"), LAT)}
    grid("m", UTM, **arrays).to_netcdf("in.nc")
    found = peak(run, "in.nc")
    assert place(found) == (LON[1, 4], LAT[1, 4]) and "m from" in found["notes"]


@pytest.mark.parametrize("units", [{"units": "1"}, {}])
def test_an_axis_that_counts_scans_turns_nothing_over(run, units):
    dims = ("scanline", "ground_pixel")
    counters = {d: (d, np.arange(6), {"axis": a, **units}) for d, a in zip(dims, "YX", strict=True)}
    arrays = {"longitude": (dims, LON), "latitude": (dims, LAT)}
    xr.Dataset({"v": (dims, CELLS)}, counters | arrays).to_netcdf("in.nc")
    found = peak(run, "in.nc")
    assert (found["row"], found["notes"]) == (1, "")
    assert place(found) == (found["x"], found["y"]) == (LON[1, 4], LAT[1, 4])
    run("pool in.nc out.nc -k 2")
    assert xr.load_dataset("out.nc").scanline.attrs == {"axis": "Y", **units}


def test_longitudes_with_a_time_axis_follow_the_layer(run):
    dims, moved = ("Time", "south_north", "west_east"), np.arange(3)[:, None, None]
    arrays = {
        "XLONG": (dims, LON + moved, {"units": "degree_east"}),
        "XLAT": (dims, LAT + 0 * moved, {"units": "degrees latitude"}),
    }
    xr.Dataset({"T2": (dims, CELLS + moved)}, arrays).to_netcdf("in.nc")
    run("pool in.nc some.nc -k 1 --band 3,2")
    for words in ("in.nc --band 3", "some.nc --band 1"):
        assert place(peak(run, words)) == (LON[1, 4] + 2, LAT[1, 4])
    assert "change from step to step" in run("composite in.nc -o moving.nc").err
    assert "lon" not in peak(run, "moving.nc")
    run("pool in.nc still.nc -k 1 --band 2,2")
    run("composite still.nc -o out.nc")
    assert place(peak(run, "out.nc")) == (LON[1, 4] + 1, LAT[1, 4])


@pytest.mark.parametrize(
    ("group", "named"),
    [("S", ""), ("S/data", ""), ("S/Geolocation Fields", ""), ("geo", "/geo/Lon ../../geo/Lat")],
)
def test_longitudes_are_found_by_name_or_path(run, group, named):
    with h5py.File("in.h5", "w") as file:
        file["Lon"], file["Lat"] = LON + 50, LAT  # further away
        file[f"{group}/Lon"], file[f"{group}/Lat"] = LON, LAT
        file["S/data/rain"] = np.stack([CELLS] * 2, -1)
        file["S/data/rain"].attrs.update(coordinates=named, DimensionNames="nscan,nray,nbin")
    assert place(peak(run, "in.h5")) == (LON[1, 4], LAT[1, 4])
    run("pool in.h5 out.npy --axes nbin -k 2")
    assert np.load("out.npy").shape == (6, 6, 1)


def test_longitudes_that_do_not_match_get_a_note(run):
    with h5py.File("in.h5", "w") as file:
        file["lon"], file["lat"], file["v"] = LON[::2, ::2], LAT[::2, ::2], CELLS
    found = peak(run, "in.h5")
    assert "lon" not in found and "do not match" in found["notes"]


@pytest.mark.parametrize("attrs", [{"_FillValue": -200.0}, {"valid_min": -180.0}])
def test_a_missing_longitude_is_no_position(run, attrs):
    with h5py.File("in.h5", "w") as file:
        file["lon"], file["lat"], file["v"] = np.where(CELLS == 9, -200, LON), LAT, CELLS
        file["lon"].attrs.update(attrs)
    found = peak(run, "in.h5")
    assert "lon" not in found and "no position" in found["notes"]
    run("pool in.h5 out.nc -k 3")
    assert xr.load_dataset("out.nc").lon.isnull().values.tolist() == [[False, True], [False] * 2]


@pytest.mark.parametrize("what", ["dataset1/data1/what", "dataset1/what"])
def test_odim(run, what):
    with h5py.File("in.h5", "w") as file:
        file["dataset1/data1/data"] = np.uint8([[255, 170, 0, 0], [3, 4, 0, 255]])
        file.create_group(what).attrs.update(gain=0.5, offset=-32, nodata=255.0, undetect=0.0)
    found = peak(run, "in.h5")
    assert found["value"] == 53 and "polar" in found["notes"]
    run("pool in.h5 out.nc -k 2")
    np.testing.assert_array_equal(xr.load_dataset("out.nc")["data"], [[53, np.nan]])


def test_an_odim_composite_is_placed(run):
    proj = "+proj=laea +lat_0=55 +lon_0=10 +ellps=WGS84"
    back = pyproj.Transformer.from_crs(proj, 4326, always_xy=True).transform
    corners = dict(
        zip(("LL_lon", "LL_lat", "UR_lon", "UR_lat"), (*back(0, 0), *back(6e3, 6e3)), strict=True)
    )
    with h5py.File("in.h5", "w") as file:
        file["dataset1/data1/data"] = CELLS
        file.create_group("what")
        file.create_group("where").attrs.update(projdef=np.bytes_(proj), **corners)
    run("pool in.h5 out.nc -k 1")
    assert place(peak(run, "in.h5")) == back(4500, 4500) == place(peak(run, "out.nc"))


def test_an_hdf_eos_grid_is_placed_and_follows_cf(run):
    structure = """GROUP=GridStructure|GROUP=GRID_1|GridName="G"|XDim=6|YDim=6
        UpperLeftPointMtrs=(10000000.0,46000000.0)|LowerRightMtrs=(16000000.0,40000000.0)
        Projection=HE5_GCTP_GEO|SphereCode=12|GridOrigin=HE5_HDFE_GD_UL
        GROUP=Dimension|END_GROUP=Dimension
        GROUP=DataField|OBJECT=DataField_1|DataFieldName="snow"|DimList=("YDim","XDim")
        END_OBJECT=DataField_1|END_GROUP=DataField|END_GROUP=GRID_1|END_GROUP=GridStructure|END|"""
    with h5py.File("in.he5", "w") as file:
        file["HDFEOS INFORMATION/StructMetadata.0"] = np.bytes_(structure.replace("|", "\n"))
        file["HDFEOS/GRIDS/G/Data Fields/snow"] = np.where(ROW == 5, 250, CELLS)
        file["HDFEOS/GRIDS/G/Data Fields/snow"].attrs.update(valid_range=[0, 100], ScaleFactor=2)
    found = peak(run, "in.he5 --variable HDFEOS/GRIDS/G/Data_Fields/snow --scale 2")
    assert (found["value"], place(found)) == (18, (14.5, 44.5))


def test_hdf5_links_and_pairs_of_half_floats(run):
    pairs = np.zeros((4, 4), [("r", "f2"), ("i", "f2")])
    pairs[2, 1] = 3, 4
    with h5py.File("frames.h5", "w") as file:
        file["all/frames"] = pairs
    with h5py.File("in.h5", "w") as file:
        file["a/raw"] = pairs
        file["hard"], file["soft"] = file["a/raw"], h5py.SoftLink("/a")
        file["outside"], file["loop"] = h5py.ExternalLink("frames.h5", "/all"), file["/"]
    for name in ("hard", "/soft/raw", "outside/frames", "./loop/a//raw"):
        assert peak(run, f"in.h5 --variable {name}")["value"] == 5
    assert "a/raw, outside/frames" in run("peaks in.h5", status=1).err


@pytest.mark.parametrize("save", ["to_netcdf", "to_zarr"])
def test_nodata_attribute_and_saturated_bytes(run, save):
    cells = np.uint8([[255, 7], [1, 2]])
    variables = {"plain": (("y", "x"), cells), "odc": (("y", "x"), cells, {"nodata": 255})}
    getattr(xr.Dataset(variables), save)("in")
    assert [peak(run, f"in --variable {name}")["value"] for name in variables] == [255, 7]


@pytest.mark.parametrize("output", ["out.zarr", "out.nc", "out.tif"])
def test_outputs_update_or_drop_what_describes_the_grid(run, output):
    stated = {"proj:code": "EPSG:32633", "spatial:transform": [10, 0, 5e5, 0, -10, 5e6]}
    stale = {"spatial:bbox": [0, 1, 2, 3], "geospatial_lat_resolution": 0.1, "multiscales": {}}
    group = zarr.open_group("in.zarr", mode="w", zarr_format=2)
    group.attrs.update(stated | stale | {"title": "mine"})
    array = zarr.open_array("in.zarr/v", mode="w", shape=(6, 6), dtype="f4", zarr_format=2)
    array[...], array.attrs["_ARRAY_DIMENSIONS"] = CELLS, ["y", "x"]
    run(f"pool in.zarr {output} -k 3")
    found = peak(run, output)
    assert (found["x"], found["y"], round(found["lon"])) == (500045, 4999985, 15)
    if output == "out.tif":
        with rasterio.open(output) as file:
            attrs = {key.partition("#")[2]: text for key, text in file.tags().items()}
    else:
        attrs = xr.load_dataset(output, engine=engine_for(output)).attrs
        assert list(attrs["spatial:transform"]) == [30, 0, 5e5, 0, -30, 5e6]
    assert attrs["title"] == "mine" and not stale.keys() & attrs.keys()


def test_packed_files(run, tmp_path, monkeypatch):
    grid("m", UTM).to_netcdf("in.nc")
    grid("m", UTM).to_zarr("in.zarr")
    run("pool in.nc in.tif -k 1")
    run("pool in.nc in.csv -k 1")
    for name in ("in.nc", "in.tif", "in.csv"):
        (tmp_path / f"{name}.gz").write_bytes(gzip.compress((tmp_path / name).read_bytes()))
        assert run(f"peaks {name}.gz").out == run(f"peaks {name}").out
    for name, root, inner in (("flat", "in.zarr", "."), ("folder", ".", "in.zarr")):
        shutil.make_archive(f"{name}.zarr", "zip", root, inner)
        assert run(f"peaks {name}.zarr.zip").out == run("peaks in.zarr").out
    run("pool in.nc.gz flat.zarr.zip --into out -k 2")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["flat.zarr", "in.nc"]
    (tmp_path / "cut.nc.gz").write_bytes((tmp_path / "in.nc.gz").read_bytes()[:-20])
    assert "cannot unpack cut.nc.gz" in run("peaks cut.nc.gz", status=1).err
    usage = shutil.disk_usage(".")._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    for name in ("in.nc.gz", "flat.zarr.zip"):
        assert "half of the free space" in run(f"peaks {name}", status=1).err


def save_tif(name, cells, **options):
    options |= {"crs": "EPSG:4326", "transform": rasterio.Affine(1, 0, 0, 0, -1, 9)}
    with rasterio.open(
        name, "w", "GTiff", *cells.shape[::-1], dtype=cells.dtype, **options
    ) as file:
        file.write(cells)


def test_nodata_within_gdals_tolerance(run):
    save_tif("in.tif", np.array([[[3, np.float32(1e20)]]], "f8"), nodata=1e20)
    assert peak(run, "in.tif")["value"] == 3
    assert peak(run, "in.tif --nodata 1e20")["value"] > 1e20


def test_alpha_is_data_if_it_is_named(run):
    cells = np.full((4, 2, 2), 9, "u1")
    cells[0, 0, 0], cells[3] = 250, [[0, 0], [9, 240]]
    save_tif("in.tif", cells)
    assert peak(run, "in.tif")["value"] == 9
    assert peak(run, "in.tif --band 4")["value"] == 240
    assert run("pool in.tif out.npy -k 2 --band 1,4").err == ""
    assert np.load("out.npy").ravel().tolist() == [250, 240]


@pytest.mark.parametrize(
    "job", ["pool in.tif out.tif -k 2", "peaks in.tif", "composite in.tif -o out.nc"]
)
@pytest.mark.parametrize("last", [0, 1])
def test_a_note_says_when_nothing_is_left(run, job, last):
    save_tif("in.tif", np.uint8([[[0, 0]] * 3 + [[0, last]]]), nodata=0)
    assert ("no valid cell" in run(job).err) == (not last)
