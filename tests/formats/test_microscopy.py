"""OME-TIFF, ImageJ and OME-Zarr are seen as their metadata says, and outputs say it truly."""

import os
from pathlib import Path

import numpy as np
import pytest

rasterio = pytest.importorskip("rasterio")
tifffile = pytest.importorskip("tifffile")
zarr = pytest.importorskip("zarr")

pytestmark = pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
CELLS = np.random.default_rng(0).integers(0, 999, (2, 4, 3, 8, 8), "u2")  # T, Z, C, Y, X
SIZES = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 2.0}
OME = '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">{}</OME>'


def pooled(cells, z=1, side=2):
    t, depth, c, y, x = cells.shape
    return cells.reshape(t, depth // z, z, c, y // side, side, x // side, side).max((2, 5, 7))


def pixels(name):
    with tifffile.TiffFile(name) as file:
        return tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]


def scale_of(name):
    attrs = dict(zarr.open(name).attrs)
    (image,) = attrs.get("ome", attrs)["multiscales"]
    (level,) = image["datasets"]
    steps = [step[step["type"]] for step in level["coordinateTransformations"]]
    return image["axes"], steps, zarr.open(name)[level["path"]][...]


def test_imagej_keeps_its_axes_and_a_true_pixel_size(run):
    metadata = {"axes": "TZCYX", "unit": "um", "spacing": 2.0, "finterval": 7.0}
    tifffile.imwrite("in.tif", CELLS, imagej=True, resolution=(4, 2), metadata=metadata)
    run("pool in.tif out.tif --axes z,y,x -k 2")
    with tifffile.TiffFile("out.tif") as file:
        assert (file.series[0].axes, file.pages[0].resolution) == ("TZCYX", (2, 1))
        assert file.imagej_metadata.items() >= {"unit": "um", "spacing": 4, "finterval": 7}.items()
        np.testing.assert_array_equal(file.asarray(), pooled(CELLS, z=2))
    run("composite in.tif -o flat.ome.tif")
    assert (pixels("flat.ome.tif")["PhysicalSizeX"], pixels("flat.ome.tif")["SizeZ"]) == (0.25, 1)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_ome_keeps_its_axes_and_a_true_pixel_size(run, small_tiles, compression):
    metadata = {"axes": "TZCYX", "Channel": {"Name": ["a<", "b", "c"]}, **SIZES}
    options = {"photometric": "minisblack", "compression": compression}
    tifffile.imwrite("in.ome.tif", CELLS, metadata=metadata, **options)
    run("pool in.ome.tif out.tif -k 2 --offsets places.tif")
    np.testing.assert_array_equal(tifffile.imread("out.tif"), pooled(CELLS))
    assert [pixels("out.tif")[key] for key in SIZES] == [1, 0.5, 2]
    assert pixels("out.tif")["Channel"][0]["Name"] == "a<"
    run("unpool out.tif places.tif back.tif")
    assert [pixels("back.tif")[key] for key in SIZES] == [0.5, 0.25, 2]
    run("pool back.tif again.zarr -k 2")
    axes, steps, cells = scale_of("again.zarr")
    assert [axis["name"] for axis in axes] == ["time", "channel", "z", "y", "x"]
    assert (axes[-1]["unit"], steps[0]) == ("micrometer", [1, 1, 2, 0.5, 1])
    np.testing.assert_array_equal(cells, pooled(CELLS).swapaxes(1, 2))
    run("pool again.zarr named.tif -k 1")
    assert [channel["Name"] for channel in pixels("named.tif")["Channel"]] == ["a<", "b", "c"]
    run("pool in.ome.tif some.tif -k 2 --band 1,5")
    assert "PhysicalSizeZ" not in pixels("some.tif") and pixels("some.tif")["PhysicalSizeX"] == 1


def test_masked_cells_stay_missing(run):
    tifffile.imwrite("in.tif", CELLS[0, :, 0], imagej=True, metadata={"axes": "ZYX"})
    np.save("mask.npy", np.arange(64).reshape(8, 8) < 32)
    run("pool in.tif out.tif -k 4 --mask mask.npy")
    assert run("pool out.tif -k 1 --band 4").out.split()[:2] == ["nan", "nan"]


def test_colours_stay_together(run):
    cells = np.moveaxis(CELLS[0], 1, -1).astype("u1")
    tifffile.imwrite("in.ome.tif", cells, photometric="rgb", metadata={"axes": "ZYXS"})
    run("pool in.ome.tif out.tif --axes z -k 4")
    np.testing.assert_array_equal(tifffile.imread("out.tif"), cells.max(0))


@pytest.mark.parametrize("companion", [False, True])
def test_planes_in_any_order_and_in_sister_files(run, companion):
    planes = "".join(
        f'<TiffData IFD="{1 - z}" FirstC="{c}" FirstZ="{z}" PlaneCount="1">'
        f'<UUID FileName="{c}.ome.tif">urn:uuid:{c}</UUID></TiffData>'
        for z, c in np.ndindex(2, 2)
    )
    sizes = 'SizeX="8" SizeY="8" SizeC="2" SizeZ="2" SizeT="1" DimensionOrder="XYCZT" Type="uint16"'
    xml = OME.format(f"<Image><Pixels {sizes}>{planes}</Pixels></Image>")
    Path("all.companion.ome").write_text(xml)
    xml = OME.format('<BinaryOnly MetadataFile="all.companion.ome"/>') if companion else xml
    cells = CELLS[0, :2, :2]
    for c in (0, 1):
        tifffile.imwrite(f"{c}.ome.tif", cells[::-1, c], description=xml, metadata=None)
    run("pool 1.ome.tif out.npy --axes z -k 1")
    np.testing.assert_array_equal(np.load("out.npy"), cells)
    assert "is the input" in run("pool 1.ome.tif 0.ome.tif -k 2 --overwrite", status=1).err
    os.remove("0.ome.tif")
    assert "0.ome.tif" in run("pool 1.ome.tif out.tif -k 8", status=1).err


def test_series_and_levels(run):
    with tifffile.TiffWriter("in.ome.tif") as file:
        for name, cells in zip(("A1", "B2"), CELLS[:, :2, 0], strict=True):
            file.write(
                cells, subifds=1, photometric=1, metadata={"axes": "ZYX", "Name": name, **SIZES}
            )
            file.write(cells[:, ::2, ::2], subfiletype=1, photometric=1)
    assert "--variable from A1, B2" in run("peaks in.ome.tif", status=1).err
    for name, step in (("B2", 1), ("1", 1), ("B2/1", 2)):
        run(f"pool in.ome.tif out.tif -k 1 --variable {name} --overwrite")
        np.testing.assert_array_equal(tifffile.imread("out.tif"), CELLS[1, :2, 0, ::step, ::step])
        assert pixels("out.tif")["PhysicalSizeX"] == 0.5 * step


def test_a_plain_tiff_loses_its_shape_and_gets_a_true_resolution(run):
    tifffile.imwrite("in.tif", CELLS[0, 0, 0], resolution=(300, 600))
    run("pool in.tif out.tif -k 4")
    with tifffile.TiffFile("out.tif") as file:
        assert (file.pages[0].description, file.pages[0].resolution) == ("", (75, 150))


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_ome_zarr(run, zarr_format):
    cells = CELLS.swapaxes(1, 2) * (CELLS.swapaxes(1, 2) > 500)
    axes = [{"name": "t", "type": "time"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"]
    levels = [
        {
            "path": f"s{n}",
            "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 5, n, n]}],
        }
        for n in (1, 2)
    ]
    attrs = {"multiscales": [{"axes": axes, "datasets": levels}], "omero": {"channels": []}}
    attrs = attrs if zarr_format == 2 else {"ome": {"version": "0.5", **attrs}}
    root = zarr.open_group("in.zarr", mode="w", zarr_format=zarr_format)
    image = root.create_group("0", attributes=attrs)
    for n in (1, 2):
        named = {"_ARRAY_DIMENSIONS": list("tczyx")} if zarr_format == 2 else {}
        image.create_array(f"s{n}", data=cells[..., ::n, ::n], attributes=named, fill_value=0)
    assert run("pool in.zarr out.zarr --axes z,y,x -k 2 --min").err == ""
    got_axes, steps, got = scale_of("out.zarr")
    assert (got_axes, steps) == (axes, [[1, 1, 10, 2, 2], [0, 0, 2.5, 0.5, 0.5]])
    np.testing.assert_array_equal(got, cells.reshape(2, 3, 2, 2, 4, 2, 4, 2).min((3, 5, 7)))
    run("pool in.zarr/0 out.tif -k 2 --variable s2")
    assert (
        pixels("out.tif").items()
        >= {"PhysicalSizeX": 4, "PhysicalSizeXUnit": "nm", "SizeC": 3}.items()
    )
