"""What `maxpool pool` makes of each kind of input and output."""

import os
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import rasterio
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasters import UTM, assert_same, block_maxima, noise, opened, save, valid_pixels

pytestmark = pytest.mark.filterwarnings("ignore:Use `@`")  # which affine 2 lacks

GRID = np.array([[1, 2, 3], [4, 5, 6], [7, 8, 9]], np.uint8)


def pixels(path):
    with opened(path) as file:
        return file.read().squeeze().tolist()


@pytest.mark.parametrize(
    ("text", "options", "printed"),
    [
        ("1 2 3\n4 5 6\n7 8 9\n", "-k 2", "5 6\n8 9\n"),
        ("1 2 3\n4 5 6\n7 8 9\n", "-k 2 --trim", "5\n"),
        ("1 2 3\n4 5 6\n7 8 9\n", "-k 3x1", "7 8 9\n"),
        ("1 2 3\n4 5 6\n7 8 9\n", "-k 2 --skip-rows 1 --nodata 9", "8 6\n"),
        ("0.1,nan\n0.2,nan\n", "-k 2x1", "0.2 nan\n"),
        ("1,,4\n2,,3\n", "-k 2x1", "2 nan 4\n"),
        ("1 2\n", "-k 1 --padding 0x1", "nan 1 2 nan\n"),
        ("9007199254740993 9007199254740992\n", "-k 1x2", "9007199254740993\n"),
        (
            "9007199254740993 9007199254740992\n",
            "-k 1x2 --nodata 9007199254740993",
            "9007199254740992\n",
        ),
    ],
)
def test_tables(run, text, options, printed):
    Path("in.csv").write_text(text)
    assert run("pool in.csv", options).out == printed


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("in.tif -k 4 --trim", 1, "would be empty"),
        ("in.tif out.jpg -k 2", 2, "extension"),
        ("in.tif -k 2 --coords where.csv", 2, "extension"),
        ("in.tif -k 2 --preview see.tif", 2, "extension"),
        ("in.tif -k 2 --axes z", 2, "in.tif has ('y', 'x')"),
        ("in.tif -k 2 --skip-rows 1", 2, "tables"),
        ("in.tif -k 2 --nodata 256", 1, "0 to 255"),
        ("in.tif -k 2 --nodata nothing", 2, "not a number"),
        ("in.tif -k 2 --variable t", 1, "no named variables"),
        ("in.tif -k 2 --scheduler here", 2, ".zarr"),
        ("in.tif out.npy -k 2 --padding 9999999", 1, "fewer than"),
        ("absent.tif -k 2", 1, f"absent.tif: {'File not' if os.name == 'nt' else 'No such file'}"),
        ("photo.npy out.npy -k 2", 2, "--axes 0,1"),
        ("photo.npy -k 2 --axes 0,1", 1, "two axes"),
        ("photo.npy out.tif -k 2 --axes 0", 1, "two pooled axes"),
        ("photo.npy out.png -k 2 --axes 0,1", 1, "uint8 or uint16"),
        ("photo.npy -k 2 --variable t", 2, "one array"),
    ],
)
def test_refusals(run, words, status, cause):
    save("in.tif", GRID)
    np.save("photo.npy", np.zeros((6, 6, 3)))
    assert cause in run("pool", words, status=status).err
    assert {path.name for path in Path().iterdir()} == {"in.tif", "photo.npy"}


@pytest.mark.parametrize("point", ["Area", "Point"])
@pytest.mark.parametrize(("k", "s", "p"), [(4, 4, 0), (5, 2, 0), (3, 1, 1), (2, 5, 1)])
def test_each_pixel_is_centred_on_its_window(run, k, s, p, point):
    rotated = UTM["transform"] * rasterio.Affine.rotation(25)
    corners = [(0, 0), (0, 23), (21, 0), (21, 23)]
    gcps = [GroundControlPoint(row, col, *rotated * (col, row)) for row, col in corners]
    for name, place in (("affine.tif", {"transform": rotated}), ("gcps.tif", {"gcps": gcps})):
        with opened(save(name, noise((21, 23)), crs=UTM["crs"], **place), "r+") as file:
            file.update_tags(AREA_OR_POINT=point)
        run(f"pool {name} out.tif -k {k} -s {s} --padding {p} --overwrite")
        with opened(name) as source, opened("out.tif") as result:
            before, after = (
                rasterio.transform.from_gcps(file.gcps[0]) if file.gcps[0] else file.transform
                for file in (source, result)
            )
        centre = (3 * s - p + k / 2, 2 * s - p + k / 2)
        np.testing.assert_allclose(after * (3.5, 2.5), before * centre, rtol=0, atol=1e-4)


def test_the_largest_physical_value_wins_in_each_band(run):
    scaled = {"scales": (2, -2), "offsets": (0, 10), "units": ("K", "m")}
    save("in.tif", np.stack([GRID, GRID]), nodata=1, attributes=scaled)
    run("pool in.tif out.tif -k 2 --coords where.npy")
    assert pixels("out.tif") == [[[5, 6], [8, 9]], [[2, 3], [7, 9]]]
    assert np.load("where.npy")[:, 1].tolist() == [[[0, 0], [2, 2]], [[1, 2], [0, 2]]]
    with opened("out.tif") as file:
        assert {name: getattr(file, name) for name in scaled} == scaled


def test_complex_samples_are_compared_by_magnitude(run):
    save("in.tif", np.array([[3 + 4j, -4j, 1, 5j], [2, 0, 5, -5]], np.complex64), nodata=5)
    assert "magnitude" in run("pool in.tif out.tif -k 2").err
    assert pixels("out.tif") == [-4j, 1]
    assert run("pool in.tif -k 2").out == "4.0 1.0\n"


def test_nodata_option_replaces_the_declared_value_but_not_the_mask(run):
    save("in.tif", GRID, nodata=5, mask=GRID != 6)
    run("pool in.tif out.tif -k 2 --nodata 9")
    assert valid_pixels("out.tif").tolist() == [[[5, 3], [8, None]]]


@pytest.mark.parametrize("count", [1, 2])
def test_a_64_bit_nodata_value_is_exact(run, count):
    x = np.array([[[2**63 - 1, 2**63 - 2]], [[7, 2**63 - 1]]])[:count]
    np.save("in.npy", x[0] if count == 1 else x)
    run(f"pool in.npy out.tif -k 1 --nodata {2**63 - 1}")
    assert valid_pixels("out.tif").tolist() == [[[None, 2**63 - 2]], [[7, None]]][:count]


@pytest.mark.parametrize("words", ["pool in.tif out.tif -k 1", "overviews in.tif out.tif"])
def test_each_band_has_its_own_mask(run, words):
    save("in.tif", np.stack([GRID, GRID]))
    shown = np.stack([GRID < 9, GRID > 1])
    with opened(save("in.tif.msk", shown * np.uint8(255), driver="GTiff"), "r+") as file:
        file.update_tags(INTERNAL_MASK_FLAGS_1=0, INTERNAL_MASK_FLAGS_2=0)
    run(words)
    assert_same(valid_pixels("out.tif"), np.ma.MaskedArray([GRID, GRID], ~shown))


def stack(bands):
    """A VRT of GRID once for each (type, nodata)."""
    save("grid.tif", GRID)
    source = "<SimpleSource><SourceFilename>grid.tif</SourceFilename></SimpleSource>"
    band = '<VRTRasterBand dataType="{}"><NoDataValue>{}</NoDataValue>{}</VRTRasterBand>'
    parts = [band.format(kind, nodata, source) for kind, nodata in bands]
    Path("in.vrt").write_text(
        f'<VRTDataset rasterXSize="3" rasterYSize="3">{"".join(parts)}</VRTDataset>'
    )


@pytest.mark.parametrize("second", ["Byte", "Int16", "Float32"])
def test_bands_with_their_own_nodata_and_type(run, second):
    stack([("Byte", 9), (second, 1)])
    run("pool in.vrt out.tif -k 2")
    assert valid_pixels("out.tif").tolist() == [[[5, 6], [8, None]], [[5, 6], [8, 9]]]


def test_one_bands_nodata_never_hides_anothers_data(run):
    stack([("Byte", 9), ("Byte", 5)])
    run("pool in.vrt out.tif -k 2")
    assert_same(valid_pixels("out.tif"), block_maxima(valid_pixels("in.vrt"), 2)[0])


def test_a_fourth_band_of_data_does_not_become_alpha(run):
    save("in.tif", noise((4, 8, 8), "uint8"), photometric="minisblack")
    run("pool in.tif out.tif -k 2")
    with opened("out.tif") as file:
        assert ColorInterp.alpha not in file.colorinterp


@pytest.mark.parametrize(("count", "dtype"), [(1, "uint8"), (1, "uint16"), (3, "uint8")])
@pytest.mark.parametrize("output", ["out.png", "out.tif"])
@pytest.mark.parametrize("validity", ["mask", "alpha"])
def test_masks_and_alpha(run, count, dtype, output, validity):
    x, shown = noise((count, 9, 9), dtype), noise((9, 9)) < 30
    if validity == "mask":
        save(name := "in.tif", x, mask=shown, **UTM)
    else:
        save(name := "in.png", np.concatenate([x, [shown * 7]]).astype(dtype), **UTM)
    run("pool", name, output, "-k 2")
    expected = np.ma.MaskedArray(x, np.broadcast_to(~shown, x.shape))
    assert_same(valid_pixels(output), block_maxima(expected, 2)[0])
    with opened(output) as file:
        assert (file.crs, file.res) == (UTM["crs"], (60, 60))


def test_a_palette_with_a_mask_stays_both_in_a_png(run):
    with opened(save("in.tif", GRID, mask=GRID != 9), "r+") as file:
        file.write_colormap(1, {i: (i, 0, 255 - i, 255) for i in range(256)})
    assert "index" in run("pool in.tif out.png -k 2").err
    assert valid_pixels("out.png").tolist() == [[[5, 6], [8, None]]]
    with opened("out.png") as file:
        assert file.colormap(1)[5] == (5, 0, 250, 255)


def test_arrays_become_rasters(run):
    photo = noise((6, 8, 3), "uint8")
    np.save("photo.npy", photo)
    run("pool photo.npy out.png -k 2 --axes 0,1 --coords where.tif")
    maxima, where = block_maxima(np.moveaxis(photo, 2, 0), 2)
    assert pixels("out.png") == maxima.tolist()
    assert pixels("where.tif") == where.swapaxes(0, 1).reshape(6, 3, 4).tolist()
    assert not Path("out.png.aux.xml").exists()
    np.save("flags.npy", GRID > 5)
    run("pool flags.npy out.tif -k 2")
    assert pixels("out.tif") == [[0, 1], [1, 1]]


def test_text_is_carried_as_text(run):
    text = '<b>"&amp;é</b>'
    with opened(save("in.tif", GRID, attributes={"descriptions": [text]}), "r+") as file:
        file.update_tags(NOTE=text, STATISTICS_MAXIMUM=1)
        file.update_tags(ns="IMAGERY", CLOUDCOVER=3)
        tags = file.tags()
    run("pool in.tif out.tif -k 2")
    with opened("out.tif") as file:
        assert (file.descriptions, file.tags()) == ((text,), {"NOTE": tags["NOTE"]})
        assert file.tags(ns="IMAGERY") == {"CLOUDCOVER": "3"}


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_netcdf_variables(run, kind):
    with netCDF4.Dataset("in.nc", "w", format=kind) as file:
        for name, units, values in (
            ("lat", "degrees_north", [3, 2, 1]),
            ("lon", "degrees_east", [1, 2, 3]),
        ):
            file.createDimension(name, 3)
            axis = file.createVariable(name, "f8", (name,))
            axis[:], axis.units = values, units
        file.createDimension("time", None)
        file.createVariable("heat", "i2", ("lat", "lon"), fill_value=9)[:] = GRID
        file.createVariable("rain", "f4", ("time", "lat", "lon"))[:] = [GRID, GRID * 2]
    assert "heat, rain" in run("pool in.nc -k 2", status=1).err
    assert "heat, rain" in run("pool in.nc -k 2 --variable wind", status=1).err
    assert run("pool in.nc -k 2 --variable heat").out == "5 6\n8 nan\n"
    run("pool in.nc out.tif -k 3 --variable rain")
    assert pixels("out.tif") == [9, 18]
    run("overviews in.nc cog.tif --variable heat")
    for words in ("in.nc --variable heat", "cog.tif"):  # no CRS, but axes in degrees
        assert run("peaks", words).out == "row,col,value,x,y,lon,lat\n2,1,8,2.0,1.0,2.0,1.0\n"
