"""Stacks, archives, products with several arrays, photos, and what is not read."""

import json
import pickle
import struct
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import rasterio.shutil
import tifffile
from containers import grid, listed, save_hdf5, save_netcdf
from rasters import UTM, noise, opened, save

from maxpool import max_pool
from maxpool.boxes import whole_box
from maxpool.formats.registry import open_source


@pytest.fixture(autouse=True)
def no_compiles(monkeypatch):
    monkeypatch.setenv("MAXPOOL_BACKEND", "numpy")


def pooled(run, name, *words):
    run("pool", name, "out.npy --overwrite", *words)
    return np.load("out.npy")


@pytest.mark.parametrize(
    "options",
    [
        {"metadata": None},
        {},
        {"truncate": True},
        {"byteorder": ">", "bigtiff": True},
        {"compression": "zlib", "predictor": True, "rowsperstrip": 5},
        {"tile": (16, 16)},
        {"imagej": True, "metadata": {"axes": "TZYX"}},
        {"imagej": True, "truncate": True, "metadata": {"axes": "TZYX"}},
        {"ome": True, "metadata": {"axes": "TZYX"}},
    ],
    ids=str,
)
def test_pages_are_a_leading_axis(run, small_tiles, options):
    x = noise((2, 5, 20, 24))
    tifffile.imwrite("in.tif", x, photometric="minisblack", **options)
    want = max_pool(x if options.get("metadata") else x.reshape(10, 20, 24), 4)
    np.testing.assert_array_equal(pooled(run, "in.tif", "-k 4"), want, strict=True)
    assert listed(run("peaks in.tif --band 7"))[0]["value"] == x[1, 1].max()
    if options.get("metadata"):
        got = pooled(run, "in.tif", "--axes z,y,x -k 5x4x4")
        np.testing.assert_array_equal(got, max_pool(x, (5, 4, 4)), strict=True)
    whole = Path("in.tif").read_bytes()
    Path("in.tif").write_bytes(whole[: len(whole) // 2])
    run("pool in.tif cut.npy -k 4", status=1)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("planes", ["contig", "separate"])
def test_pages_in_colour(run, small_tiles, compression, planes):
    x = noise((2, 3, 20, 24), "uint8")
    with tifffile.TiffWriter("in.tif") as file:
        for page in x if planes == "separate" else np.moveaxis(x, 1, -1):
            file.write(page, photometric="rgb", planarconfig=planes, compression=compression)
    np.testing.assert_array_equal(pooled(run, "in.tif", "-k 4"), max_pool(x, 4), strict=True)
    run("overviews in.tif out.tif")
    with opened("out.tif") as file:
        np.testing.assert_array_equal(file.read(), x.reshape(6, 20, 24))


def test_reduced_pages_are_overviews_and_other_shapes_are_named(run):
    x = noise((2, 8, 8))
    with tifffile.TiffWriter("in.tif") as file:
        for page in x:
            file.write(page, metadata=None)
            file.write(page[::2, ::2] + 500, subfiletype=1, metadata=None)
    assert run("pool in.tif out.npy -k 8").err == ""
    assert np.load("out.npy").ravel().tolist() == x.max(axis=(1, 2)).tolist()
    tifffile.imwrite("in.tif", np.full((3, 5), 7, "u1"), append="force", metadata=None)
    assert "--variable page5" in run("peaks in.tif").err
    assert run("pool in.tif -k 8 --variable page5").out == "7\n"


def test_a_georeferenced_stack_keeps_its_place_and_nodata(run):
    x = noise((2, 8, 8))
    for page in x:
        save("in.tif", page, nodata=99, append_subdataset=Path("in.tif").exists(), **UTM)
    run("pool in.tif out.tif -k 8")
    with opened("out.tif") as file:
        assert (file.crs, file.nodata, file.res) == (UTM["crs"], 99, (240, 240))
        assert file.read().ravel().tolist() == [page[page != 99].max() for page in x]


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_an_archive_of_arrays(run, small_tiles, write):
    x = noise((30, 20))
    write("one.npz", heat=np.asfortranarray(x))
    write("two.npz", words=["a"], heat=x)
    assert "from words, heat" in run("pool two.npz -k 2", status=1).err
    for words in ("one.npz", "one.npz --variable heat", "two.npz --variable heat"):
        np.testing.assert_array_equal(pooled(run, words, "-k 3 -s 2 --trim"), max_pool(x, 3, 2))
    Path("one.npz").write_bytes(Path("one.npz").read_bytes()[:-40])
    assert "one.npz" in run("pool one.npz -k 2", status=1).err


def test_every_name_that_is_listed_works(run):
    with pytest.importorskip("h5py").File("in.h5", "w", userblock_size=512) as file:
        for value, name in enumerate(["scan/a/img", "scan/b/img", "top"]):
            file.create_dataset(name, data=np.full((2, 2), value, ">i4"), compression="gzip")
        file["title"] = "words"
    for value, band in enumerate(["dry", "wet"]):
        save(
            "in.gpkg",
            np.full((2, 2), value, "f4"),
            raster_table=band,
            append_subdataset=value > 0,
            **UTM,
        )
    for path, count in (("in.h5", 3), ("in.gpkg", 2)):
        names = run("peaks", path, status=1).err.strip().partition(" from ")[2].split(", ")
        found = [listed(run("peaks", path, "--flats all --variable", name)) for name in names]
        assert [peaks[0]["value"] for peaks in found] == list(range(count))


@pytest.mark.parametrize("per_cell", [False, True])
def test_hdf5_without_scales_is_placed_by_its_lengths(run, per_cell):
    lat, lon = np.arange(4.0), 10 + np.arange(5.0)
    with pytest.importorskip("h5py").File("in.h5", "w") as file:
        file["g/v"] = np.arange(20).reshape(5, 4)
        file["g/lat"], file["g/lon"] = np.meshgrid(lat, lon) if per_cell else (lat, lon)
        file["g/lat"].attrs["units"], file["g/lon"].attrs["units"] = "degrees_north", "degrees_east"
    assert listed(run("peaks in.h5"))[0].items() >= {"value": 19, "lon": 14, "lat": 3}.items()


@pytest.mark.parametrize(("name", "driver"), [("copy.nc", "netCDF"), ("copy.zarr", "Zarr")])
def test_what_gdal_wrote_lies_where_its_geotiff_does(run, name, driver):
    rasterio.shutil.copy(save("in.tif", noise((9, 9), "u1", high=256), **UTM), name, driver=driver)
    ours, theirs = (
        listed(run("peaks", each, "--flats all --top all")) for each in (name, "in.tif")
    )
    places = [
        {(p["value"], p["x"], p["y"], p["lon"], p["lat"]) for p in peaks}
        for peaks in (ours, theirs)
    ]
    assert places[0] == places[1] != set()


def sentinel2_product():
    """The least that GDAL takes for one: 120 m square, each band filled with its resolution."""
    images = Path("GRANULE/L1C_T10TER/IMG_DATA")
    images.mkdir(parents=True)
    metres = {
        "B02": 10,
        "B03": 10,
        "B04": 10,
        "B08": 10,
        "TCI": 10,
        "B01": 60,
        "B09": 60,
        "B10": 60,
    }
    metres |= dict.fromkeys(["B05", "B06", "B07", "B8A", "B11", "B12"], 20)
    for band, step in metres.items():
        cells = np.full((3 if band == "TCI" else 1, 120 // step, 120 // step), step, "u2")
        save(images / f"T10TER_{band}.jp2", cells, reversible=True, quality=100)

    def nested(path, inner):
        for tag in reversed(path.split("/")):
            inner = f"<{tag}>{inner}</{tag.split()[0]}>"
        return inner

    grids = "".join(
        nested(f'Size resolution="{step}"', nested("NROWS", n) + nested("NCOLS", n))
        + nested(
            f'Geoposition resolution="{step}"',
            "".join(map(nested, ("ULX", "ULY", "XDIM", "YDIM"), (500_000, 5_000_000, step, -step))),
        )
        for step, n in ((10, 12), (20, 6), (60, 2))
    )
    place = nested("HORIZONTAL_CS_CODE", UTM["crs"]) + grids
    tile = nested("n1:Level-1C_Tile_ID/Geometric_Info/Tile_Geocoding", place)
    (images.parent / "MTD_TL.xml").write_text(tile)
    listing = "".join(nested("IMAGE_FILE", f"{images.as_posix()}/T10TER_{b}") for b in metres)
    about = nested("Query_Options/PRODUCT_FORMAT", "SAFE_COMPACT")
    about += nested("Product_Organisation/Granule_List/Granule", listing)
    root = 'n1:Level-1C_User_Product xmlns:n1="User_Product_Level-1C.xsd"'
    Path("MTD_MSIL1C.xml").write_text(nested(f"{root}/General_Info/Product_Info", about))
    return "MTD_MSIL1C.xml"


def test_a_sentinel2_product_offers_its_resolutions(run):
    product = sentinel2_product()
    assert "10m, 20m, 60m" in run("peaks", product, status=1).err
    for step in (10, 20, 60):
        peak = listed(run("peaks", product, f"--variable {step}m --flats all"))[0]
        assert (peak["value"], peak["x"]) == (step, 500_000 + step / 2)


def test_every_source_can_be_sent_to_a_worker(run):
    x = noise((2, 4, 5))
    variables = grid(x, range(4, 0, -1), range(5), ("time", "lat", "lon"))
    tifffile.imwrite("in.tif", x, photometric="minisblack", compression="zlib")
    np.savez_compressed("in.npz", x)
    for name in (
        save_netcdf("in.nc", variables),
        save_hdf5("in.h5", variables),
        "in.tif",
        "in.npz",
    ):
        with open_source(name, pytest.fail) as source:
            sent = pickle.dumps(source)
        np.testing.assert_array_equal(pickle.loads(sent).read(whole_box(x.shape)), x)


def test_axes_of_a_raster(run):
    x = noise((3, 4, 4))
    save("in.tif", x, **UTM)
    np.testing.assert_array_equal(pooled(run, "in.tif", "--axes x -k 4"), x.max(2, keepdims=True))
    save("scaled.tif", x, attributes={"scales": [1, 2, 0.5]}, **UTM)
    run("pool scaled.tif out.tif --axes band -k 3")
    with opened("out.tif") as file:
        np.testing.assert_array_equal(file.read(1), (x * [[[1]], [[2]], [[0.5]]]).max(axis=0))
        assert file.transform == UTM["transform"]


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_turned_photo_is_pooled_as_stored(run, orientation):
    x = noise((8, 16), "uint8")
    jpeg = Path(save("in.jpg", x)).read_bytes()
    exif = b"Exif\0\0MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 274, 3, 1, orientation, 0, 0)
    Path("in.jpg").write_bytes(
        jpeg[:2] + struct.pack(">HH", 0xFFE1, len(exif) + 2) + exif + jpeg[2:]
    )
    tifffile.imwrite("in.tif", x, extratags=[(274, "H", 1, orientation)])
    for name in ("in.jpg", "in.tif"):
        run("pool", name, "out.npy -k 8 --overwrite")
        assert np.load("out.npy").shape == (1, 2)


@pytest.mark.parametrize(
    ("name", "head", "said"),
    [
        ("a.fits", b"SIMPLE  =                    T", "FITS"),
        ("a.dcm", bytes(128) + b"DICM", "DICOM"),
        ("a.hdf", b"\x0e\x03\x13\x01", "HDF4"),
        ("a.xlsx", b"PK\x03\x04", "save it as .csv"),
        ("a.bin", b"\x07\x07\x07", "convert it"),
    ],
)
def test_a_kind_that_is_not_read_is_not_called_damaged(run, name, head, said):
    Path(name).write_bytes(head.ljust(2880, b"\1"))
    message = run("peaks", name, status=1).err
    assert said in message and "damaged" not in message


@pytest.mark.parametrize(
    "shape", [(1000, 16, 16), (1, 4, 1_000_000), (1, 300_000, 3), (50, 260, 260)]
)
def test_an_output_is_not_much_larger_than_its_cells(run, shape):
    x = np.zeros(shape, "u1")
    x[:, -1, -1] = 9
    save("in.tif", x, **UTM)
    run("pool in.tif out.tif -k 1")
    assert Path("out.tif").stat().st_size < 1.3 * x.nbytes
    with opened("out.tif") as file:
        np.testing.assert_array_equal(file.read(), x)


def test_a_huge_chunk_is_refused_in_every_format(run):
    side = 70_000
    Path("in.zarr").mkdir()
    about = {
        "shape": [9, 9],
        "chunks": [side, side],
        "dtype": "|u1",
        "order": "C",
        "zarr_format": 2,
    }
    unset = dict.fromkeys(["compressor", "filters", "fill_value"])
    Path("in.zarr/.zarray").write_text(json.dumps(about | unset))
    with pytest.importorskip("h5py").File("in.h5", "w") as file:
        file.create_dataset("v", (side, side), "u1", chunks=(side // 2, side), compression="gzip")
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("x", side), file.createDimension("y", side)
        file.createVariable("v", "u1", ("y", "x"), chunksizes=(side // 2, side))
    for name in ("in.zarr", "in.h5", "in.nc"):
        assert "above 2 GiB" in run("pool", name, "out.npy -k 8", status=1).err
