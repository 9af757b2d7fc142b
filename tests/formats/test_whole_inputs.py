"""An input is read whole or refused, and its content says which format it has."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from containers import listed, save_netcdf
from rasters import UTM, noise, opened, save

h5py = pytest.importorskip("h5py")
tifffile = pytest.importorskip("tifffile")

CELLS = np.array([[1, 2], [7, 3]], "uint8")
SENTINEL_2_TILE = (
    "<Level-1C_Tile_ID><Geometric_Info><Tile_Geocoding>"
    "<HORIZONTAL_CS_CODE>EPSG:32632</HORIZONTAL_CS_CODE>"
    '<Size resolution="60"><NROWS>2</NROWS><NCOLS>2</NCOLS></Size><Geoposition resolution="60">'
    "<ULX>600000</ULX><ULY>5000040</ULY><XDIM>60</XDIM><YDIM>-60</YDIM></Geoposition>"
    "</Tile_Geocoding></Geometric_Info></Level-1C_Tile_ID>"
)


def save_radar(name, quantities):
    with h5py.File(name, "w") as file:
        file.create_group("what")
        for path, quantity in quantities.items():
            file[f"{path}/data"] = np.array([[255, 170 if quantity == "DBZH" else 70]], "uint8")
            about = {"gain": 0.5, "offset": -32.0, "nodata": 255.0, "undetect": 0.0}
            file.create_group(f"{path}/what").attrs.update(about, quantity=np.bytes_(quantity))


def test_a_radar_quantity_by_any_name(run):
    paths = {"dataset1/data1": "VRAD", "dataset1/data2": "DBZH", "dataset2/data1": "VRAD"}
    save_radar("in.h5", paths)
    shutil.copy("in.h5", "in.nc")
    for words in (
        "in.h5 --variable DBZH",
        "in.nc --variable dbzh",
        'HDF5:"in.h5"://dataset1/data2/data',
    ):
        assert run("pool", words, "-k 1").out == "nan 53.0\n"
    refusal = run("pool in.h5 -k 1 --variable VRAD", status=1).err
    assert "from dataset1/data1/data, dataset2/data1/data" in refusal


@pytest.mark.parametrize("name", ["data.txt", "data.npy", "data.dat", "data"])
def test_the_content_decides_the_format(run, name):
    save("in.tif", CELLS)
    save("in.asc", CELLS, **UTM)
    save_netcdf("in.nc", {"heat": (("y", "x"), CELLS, {})})
    np.save("in.npy", CELLS)
    np.savez("in.npz", CELLS)
    for original in ("in.tif", "in.asc", "in.nc", "in.npy", "in.npz"):
        shutil.copy(original, name)
        assert run("pool", name, "-k 2").out == "7\n"


def test_text_is_a_table_unless_it_is_a_grid(run):
    np.savetxt("in.dat", CELLS, "%d")
    assert run("pool in.dat -k 2").out == "7\n"
    Path("xyz.dat").write_text("10 1 1\n11 1 2\n10 0 7\n11 0 3\n")
    assert run("pool xyz.dat -k 2").out == "7\n"


def test_a_large_user_block(run):
    with h5py.File("in.h5", "w", userblock_size=1 << 16) as file:
        file.create_dataset("heat", data=CELLS).attrs["valid_max"] = 5
    assert run("pool in.h5 -k 2").out == "3\n"


def test_polygons_under_any_name(run):
    pyogrio, shapely = pytest.importorskip("pyogrio.raw"), pytest.importorskip("shapely")
    save("in.tif", CELLS, **UTM)
    shapes = shapely.to_wkb([shapely.box(500_000, 4_999_940, 500_030, 4_999_970)])
    for name in ("land.shp", "land.geojson", "land.gpkg"):
        pyogrio.write(name, shapes, [], [], geometry_type="Polygon", crs=UTM["crs"])
    with zipfile.ZipFile("land.zip", "w") as archive:
        for suffix in (".shp", ".shx", ".dbf", ".prj"):
            archive.write(f"land{suffix}", f"download/land{suffix}")
    for name in ("land.zip", shutil.copy("land.geojson", "land.txt")):
        assert run("pool in.tif -k 2 --mask", name).out == "3\n"


@pytest.mark.parametrize(
    ("head", "words"),
    [
        (b"\x0e\x03\x13\x01", "HDF4.*h4toh5"),
        (b"SIMPLE  =" + b"T".rjust(21), "FITS.*astropy"),
        (b"ZISRAWFILE", "CZI.*bfconvert"),
    ],
)
def test_other_formats_are_refused_by_name(tmp_path, head, words):
    from maxpool import scenes

    (tmp_path / "in.dat").write_bytes(head.ljust(2880))
    with pytest.raises(OSError, match=words):
        scenes.peaks(tmp_path / "in.dat")


@pytest.mark.parametrize(
    ("sides", "value"), [((4, 16, 16), 2), ((16, 16, 4), 1), ((16, 12), None), ((16, 4, 4), None)]
)
def test_only_a_preview_is_left_out_of_a_tiff(run, sides, value):
    with tifffile.TiffWriter("in.tif") as file:
        for page, side in enumerate(sides):
            file.write(np.full((side, side), page, "uint8"), metadata=None)
    if value is None:
        assert "--variable from page1, page2" in run("composite in.tif -o -", status=1).err
    else:
        assert run("composite in.tif -o -").out.split() == [str(value)] * 256


def test_a_virtual_dataset_needs_its_sources(run):
    layout = h5py.VirtualLayout((2, 2, 2), "uint8")
    for at in range(2):
        with h5py.File(f"part{at}.h5", "w") as file:
            file["heat"] = CELLS + at
        layout[at] = h5py.VirtualSource(f"part{at}.h5", "heat", (2, 2))
    with h5py.File("in.h5", "w") as file:
        file.create_virtual_dataset("heat", layout)
    assert run("composite in.h5 -o -").out == "2 3\n8 4\n"
    Path("part1.h5").unlink()
    assert "part1.h5" in run("composite in.h5 -o -", status=1).err


def test_a_stac_collection_is_refused_and_one_item_is_read(run):
    grid = {"proj:epsg": 32610, "proj:shape": [2, 2], "proj:transform": UTM["transform"][:6]}
    items = [
        {
            "type": "Feature",
            "stac_version": "1.0.0",
            "stac_extensions": ["https://stac-extensions.github.io/projection/v1.0.0/schema.json"],
            "properties": {"datetime": f"2024-06-0{day}T10:00:00Z", **grid},
            "assets": {"red": {"href": save(f"red{day}.tif", CELLS, **UTM)}},
        }
        for day in (1, 2)
    ]
    for name, features in (("one.json", items[:1]), ("two.json", items)):
        Path(name).write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    assert run("pool one.json -k 2").out == "7\n"
    assert "STAC collection of 2" in run("pool two.json -k 2", status=1).err


def test_a_name_that_netcdf_forbids(run):
    with h5py.File("in.h5", "w") as file:
        file["(a) heat"] = noise((4, 4))
    run("pool in.h5 out.nc -k 2")
    assert listed(run("peaks out.nc"))[0]["value"] == noise((4, 4)).max()


def test_a_download_that_is_already_unpacked(run):
    shutil.copy(save("in.tif", CELLS), "in.tif.gz")
    assert run("pool in.tif.gz -k 2").out == "7\n"


@pytest.mark.parametrize(("axes", "shape"), [("YXC", (6, 8, 5)), ("ZYXC", (2, 6, 8, 5))])
def test_a_tiff_whose_pages_are_not_its_planes(run, axes, shape):
    cells = noise(shape)
    tifffile.imwrite("in.tif", cells, photometric="minisblack", metadata={"axes": axes})
    run("pool in.tif out.npy -k 2")
    expected = cells.reshape(*shape[:-3], 3, 2, 4, 2, 5).max((-4, -2))
    np.testing.assert_array_equal(np.load("out.npy"), expected)
    run("pool in.tif out.tif -k 2")
    assert listed(run("peaks out.tif --band all --top 1"))[0]["value"] == cells.max()


def test_a_sentinel_2_product_needs_the_files_of_its_bands(run):
    images = [f"GRANULE/L1C_T32TQR/IMG_DATA/T32TQR_20230823T095559_B{n:02}" for n in (1, 9, 10)]
    Path(images[0]).parent.mkdir(parents=True)
    for image in images:
        save(
            f"{image}.jp2",
            CELLS.astype("uint16"),
            driver="JP2OpenJPEG",
            reversible=True,
            quality=100,
        )
    Path("MTD_MSIL1C.xml").write_text(
        '<n1:Level-1C_User_Product xmlns:n1="User_Product_Level-1C.xsd"><n1:General_Info>'
        "<Product_Info><Query_Options><PRODUCT_FORMAT>SAFE_COMPACT</PRODUCT_FORMAT></Query_Options>"
        '<Product_Organisation><Granule_List><Granule granuleIdentifier="S2A_OPER_MSI_L1C_TL">'
        + "".join(f"<IMAGE_FILE>{image}</IMAGE_FILE>" for image in images)
        + "</Granule></Granule_List></Product_Organisation></Product_Info>"
        "</n1:General_Info></n1:Level-1C_User_Product>"
    )
    Path("GRANULE/L1C_T32TQR/MTD_TL.xml").write_text(SENTINEL_2_TILE)
    job = "composite SENTINEL2_L1C:MTD_MSIL1C.xml:60m:EPSG_32632 -o -"
    assert run(job).out == "1 2\n7 3\n"
    Path(f"{images[1]}.jp2").unlink()
    assert "band B9" in run(job, status=1).err
    assert run(job, "--band 1,3").out == "1 2\n7 3\n"


def test_a_clear_pixel_of_sentinel_2_is_not_missing(run):
    granule = "GRANULE/L2A_T32TQR_A000000_20230823T095553"
    band = "IMG_DATA/R60m/T32TQR_20230823T095559_{}_60m"
    images = [f"{granule}/{band.format(name)}" for name in ("B01", "B09", "AOT", "SCL", "WVP")]
    masks = [f"{granule}/QI_DATA/MSK_{name}PRB_60m" for name in ("CLD", "SNW")]
    for image in images + masks:
        Path(image).parent.mkdir(parents=True, exist_ok=True)
        cells = np.array([[0, 20], [70, 30]], "uint16")
        save(f"{image}.jp2", cells, driver="JP2OpenJPEG", reversible=True, quality=100)
    Path("MTD_MSIL2A.xml").write_text(
        '<n1:Level-2A_User_Product xmlns:n1="User_Product_Level-2A.xsd"><n1:General_Info>'
        "<Product_Info><PRODUCT_TYPE>S2MSI2A</PRODUCT_TYPE>"
        "<PRODUCT_URI>S2A_MSIL2A_20230823T095559_N0509_R122_T32TQR_20230823T120234</PRODUCT_URI>"
        "<Query_Options><PRODUCT_FORMAT>SAFE_COMPACT</PRODUCT_FORMAT></Query_Options>"
        '<Product_Organisation><Granule_List><Granule granuleIdentifier="S2A_OPER_MSI_L2A_TL">'
        + "".join(f"<IMAGE_FILE>{image}</IMAGE_FILE>" for image in images)
        + "</Granule></Granule_List></Product_Organisation></Product_Info>"
        "<Product_Image_Characteristics><Special_Values><SPECIAL_VALUE_TEXT>NODATA"
        "</SPECIAL_VALUE_TEXT><SPECIAL_VALUE_INDEX>0</SPECIAL_VALUE_INDEX></Special_Values>"
        "</Product_Image_Characteristics></n1:General_Info></n1:Level-2A_User_Product>"
    )
    Path(f"{granule}/MTD_TL.xml").write_text(SENTINEL_2_TILE.replace("1C", "2A"))
    product = "SENTINEL2_L2A:MTD_MSIL2A.xml:60m:EPSG_32632"
    with opened(product) as file:
        names = [file.tags(number)["BANDNAME"] for number in file.indexes]
    expected = [0 if name in ("CLD", "SNW") else 20 for name in names]
    assert expected.count(0) == 2
    run("pool", product, "copy.tif -k 1")
    for name in (product, "copy.tif"):
        run("pool", name, "least.npy -k 2 --min --overwrite")
        assert np.load("least.npy").ravel().tolist() == expected
    for name, least in (("B1", "20\n"), ("CLD", "0\n")):
        assert run("pool", product, f"-k 2 --min --band {names.index(name) + 1}").out == least
    Path(f"{masks[0]}.jp2").unlink()  # GDAL would read the absent file as a clear sky.
    assert "band CLD" in run("pool", product, "out.tif -k 2", status=1).err


def test_a_variable_that_is_named_like_one_of_its_dimensions(run):
    dims = ("storm", "time")
    save_netcdf("in.nc", {"time": (dims, CELLS + 1, {}), "wind": (dims, CELLS, {})}, zlib=True)
    assert run("pool in.nc -k 2 --variable wind").out == "7\n"
    assert run("pool in.nc -k 2 --variable time").out == "8\n"


def test_a_folder_is_refused_as_a_folder(run):
    Path("product.SAFE").mkdir()
    assert "it is a folder" in run("peaks product.SAFE", status=1).err
