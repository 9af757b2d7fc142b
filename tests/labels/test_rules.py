"""The conventions on plain attributes."""

import math

import numpy as np
import pytest

from maxpool.formats.rasters import grib_messages as grib
from maxpool.labels import grid_attributes, missing, projections, units
from maxpool.labels.attributes import NotUnderstood


@pytest.mark.parametrize(
    ("size", "is_angle", "spellings"),
    [
        (1, False, "m|M|Meter|metres|1 m"),
        (1e3, False, "km|KM|kilometers|kilo metre|1000 m|1e3m|10^3 m|1000*m|1000. meters"),
        (1e5, False, "100 km|100km|100  km"),
        (1e-6, False, "um|µm|μm|micron|micrometres"),
        (0.3048, False, "ft|feet|Foot|international_feet|0.3048 metre"),
        (1200 / 3937, False, "US_survey_foot|US survey feet|us-ft|ftUS|Foot_US"),
        (1852, False, "nmi|nautical_miles|NM"),
        (1, True, "degrees|deg|°|degree_N|degreesE|degrees latitude|decimal degrees|Degrees_East"),
        (-1, True, "degrees_west|degreeW|degrees_south"),
        (1 / 3600, True, "arcsec|arc_seconds"),
        (math.degrees(1e-6), True, "microradian|urad|µrad|1e-6 rad|1.e-6 radians"),
    ],
)
def test_usual_spellings_of_units(size, is_angle, spellings):
    for spelling in spellings.split("|"):
        assert units.parse(spelling)[:2] == (pytest.approx(size), is_angle), spelling


def test_other_units_are_no_length_or_angle():
    others = "|1|pixel|scans|ms|s|min|degC|degrees_C|degree_K|degF|m/s|m s-1|m2|0 m|hPa|furlong"
    assert [name for name in others.split("|") if units.parse(name)] == []


CONE = {"standard_parallel": 25, "latitude_of_projection_origin": 40, "earth_radius": 6371e3}
CONE["longitude_of_central_meridian"] = -95


@pytest.mark.parametrize(
    ("kind", "mapping", "proj"),
    [
        ("lambert_conformal_conic", CONE, "lcc +lat_1=25 +lat_0=40 +lon_0=-95 +R=6371e3"),
        (
            "albers_conical_equal_area",
            CONE,
            "aea +lat_1=25 +lat_2=25 +lat_0=40 +lon_0=-95 +R=6371e3",
        ),
        (
            "transverse_mercator",
            {"longitude_of_projection_origin": -2, "scale_factor_at_projection_origin": 0.9},
            "tmerc +lon_0=-2 +k=0.9 +datum=WGS84",
        ),
        (
            "sinusoidal",
            {"longitude_of_central_meridian": 30, "semi_major_axis": 6e6 + 371e3},
            "sinu +lon_0=30 +R=6371e3",
        ),
        (
            "polar_stereographic",
            {
                "standard_parallel": 71,
                "latitude_of_projection_origin": -90,
                "longitude_of_projection_origin": 10,
            },
            "stere +lat_0=-90 +lat_ts=-71 +lon_0=10 +datum=WGS84",
        ),
    ],
)
def test_parameters_that_pyproj_would_replace_by_defaults(kind, mapping, proj):
    pyproj = pytest.importorskip("pyproj")
    wkt = projections.from_parameters({"grid_mapping_name": kind, **mapping}, None)
    got, want = (pyproj.Proj(crs)(3e5, 8e5, inverse=True) for crs in (wkt, f"+proj={proj}"))
    assert got == pytest.approx(want, abs=1e-8)


@pytest.mark.parametrize(
    ("mapping", "cause"),
    [
        ({"grid_mapping_name": "mercator"}, "central longitude"),
        ({"grid_mapping_name": "orthographic", "longitude_of_projection_origin": 1}, "latitude_of"),
        ({"grid_mapping_name": "healpix", "longitude_of_projection_origin": 1}, "healpix"),
    ],
)
def test_a_missing_parameter_is_not_guessed(mapping, cause):
    pytest.importorskip("pyproj")
    with pytest.raises(NotUnderstood, match=cause):
        projections.from_parameters(mapping, None)


@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("nodata", [-9999, 1e20, 0.1, -float(np.finfo("f4").max)])
def test_the_nodata_range_is_that_of_gdals_mask(dtype, nodata):
    rasterio = pytest.importorskip("rasterio")
    low, high = missing.gdal_nodata_range(nodata, np.dtype(dtype))
    with np.errstate(over="ignore"):
        beyond = np.nextafter(np.array([low, high]), np.array([-np.inf, np.inf], dtype))
    with rasterio.open("", "w+", "MEM", 4, 1, 1, dtype=dtype, nodata=nodata) as file:
        file.write(np.array([[[low, high, *beyond]]], dtype))
        assert file.read_masks().ravel().tolist() == [0, 0, 255, 255]


def test_gaussian_latitudes():
    for count in (2, 8, 96, 320):
        roots = np.polynomial.legendre.leggauss(count)[0][::-1]
        assert grib.gaussian_latitudes(count) == pytest.approx(np.degrees(np.arcsin(roots)))


def test_only_attributes_of_the_grid_are_dropped():
    stale = "DX geospatial_lat_resolution spatial:bbox GRIB_Nx GRIB_iDirectionIncrementInDegrees "
    stale += "WEST-EAST_GRID_DIMENSION spatial_resolution pixel_size multiscales gsd resolution"
    own = "units DT spatial:dimensions proj:code GRIB_name geospatial_lat_units height area "
    own += "temporal_resolution spectral_resolution flux_step scale_factor my_own"
    words = {"transform": "log10", "resolution": "0.1 K", "TIFFTAG_IMAGEDESCRIPTION": "a cat"}
    measures = {"resolution": "4km", "res": "{1e-05,2}", "xml": '<?xml?><OME xmlns="">'}
    measures |= {"TIFFTAG_IMAGEDESCRIPTION": '{"shape": [4, 4]}', "TIFFTAG_XRESOLUTION": 300}
    assert grid_attributes.without_grid(measures) == {}
    attrs = dict.fromkeys(f"{stale} {own}".split(), 1)
    assert list(grid_attributes.without_grid(attrs)) == own.split()
    assert grid_attributes.without_grid(words) == words
