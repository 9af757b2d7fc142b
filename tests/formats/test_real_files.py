"""Real scenes, read in place."""

import csv

import numpy as np
import pytest
import rasterio
from rasterio.transform import GCPTransformer, RPCTransformer
from rasters import assert_same, block_maxima, opened, valid_pixels

from maxpool import adaptive_max_pool, local_peaks

RADAR = "sentinel1_rtc_gamma0_float32.tif"
NAMES = [
    RADAR,
    "derived_landsat7_rgba8.png",
    "derived_landsat8_thermal16.png",
    "goes_rgb_internal_mask.tif",
    "gridmet_tmax.nc",
    "int16_negnodata_scaled_cog.tif",
    "landsat7_rgb_nodata0.tif",
    "landsat8_thermal_st_b10.tif",
    "modis_int16_nodata32767.tif",
    "rpcs_uint16.tif",
    "sar_complex_cint16_gcps.tif",
    "sentinel1_grd_vv_gcps.tif",
    "sentinel2_b12.jp2",
]
KEPT = ("dtypes", "nodatavals", "mask_flag_enums", "scales", "offsets", "units", "descriptions")


def assert_same_metadata(source, result):
    for name in (*KEPT, "crs"):
        assert getattr(result, name) == getattr(source, name), name
    if source.driver != "netCDF":  # which leaves its band undefined, where a GeoTIFF says grey
        assert result.colorinterp == source.colorinterp
    assert result.tags().get("AREA_OR_POINT", "Area") == source.tags().get("AREA_OR_POINT", "Area")
    assert not any(name.startswith("STATISTICS_") for name in result.tags(1))


@pytest.mark.parametrize("name", [*NAMES, "palette_cog.tif"])
def test_pool_keeps_maxima_metadata_and_place(run, shared, name):
    path = shared(f"rasters/{name}")
    run("pool", path, "out.tif -k 8 --coords where.tif")
    maxima, where = block_maxima(valid_pixels(path), 8)
    assert_same(valid_pixels("out.tif"), maxima)
    with opened(path) as source, opened("out.tif") as result, opened("where.tif") as coords:
        assert set(coords.dtypes) == {"int32"}
        np.testing.assert_array_equal([coords.read()[0::2], coords.read()[1::2]], where)
        assert_same_metadata(source, result)
        assert coords.transform == result.transform
        if not source.transform.is_identity:
            a, b, c, d, e, f = tuple(source.transform)[:6]
            assert result.transform == rasterio.Affine(8 * a, 8 * b, c, 8 * d, 8 * e, f)
        if name == "palette_cog.tif":
            assert result.colormap(1) == source.colormap(1)
        assert result.gcps[1] == source.gcps[1]
        if source.gcps[0] or source.rpcs:
            np.testing.assert_allclose(ground(result, 5.5, 9.5), ground(source, 44, 76), atol=1e-7)


def ground(dataset, row, col):
    if dataset.rpcs:
        transformer = RPCTransformer(dataset.rpcs, RPC_PIXEL_ERROR_THRESHOLD=1e-6)
    else:
        transformer = GCPTransformer(dataset.gcps[0], tps=True)
    with transformer:
        return transformer.xy(row, col, offset="ul")


@pytest.mark.parametrize("name", NAMES)
def test_peaks_equal_local_peaks(run, shared, name):
    path = shared(f"rasters/{name}")
    rows = list(csv.DictReader(run("peaks", path).out.splitlines()))
    peaks = local_peaks(valid_pixels(path)[0], top=100)
    assert [(int(r["row"]), int(r["col"])) for r in rows] == list(zip(*peaks.coords, strict=True))
    with opened(path) as source:
        values = peaks.values * source.scales[0] + source.offsets[0]
    np.testing.assert_allclose([float(r["value"]) for r in rows], values, rtol=1e-6)
    assert ("lon" in rows[0]) == (not name.endswith(".png"))


@pytest.mark.parametrize("name", NAMES)
def test_overviews_are_lossless_and_hold_maxima(run, shared, name):
    path = shared(f"rasters/{name}")
    run("overviews", path, "cog.tif")
    with opened(path) as source, opened("cog.tif") as result:
        np.testing.assert_array_equal(result.read(), source.read())
        assert_same_metadata(source, result)
        assert result.transform == source.transform
        assert (len(result.gcps[0]), result.rpcs) == (len(source.gcps[0]), source.rpcs)
        assert result.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        levels = len(result.overviews(1))
    level = full = valid_pixels(path)
    assert_same(valid_pixels("cog.tif"), full)
    for i in range(levels):
        assert max(level.shape) > 256
        level = valid_pixels("cog.tif", overview_level=i)
        assert_same(level, adaptive_max_pool(full, level.shape[1:], axes=(1, 2)))
    assert max(level.shape) <= 256


def test_the_strongest_radar_return(run, shared):
    path = shared(f"rasters/{RADAR}")
    first = next(csv.DictReader(run("peaks", path).out.splitlines()))
    assert (first["value"], first["row"], first["col"]) == ("29.847853", "131", "302")
    assert (round(float(first["lon"]), 5), round(float(first["lat"]), 5)) == (-122.19521, 47.61424)
    run("overviews", path, "cog.tif")
    for level in (0, 1):
        assert valid_pixels("cog.tif", overview_level=level).max() == np.float32(29.847853)
