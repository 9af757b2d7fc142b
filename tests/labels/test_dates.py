"""Dates in paths and in CF's units, and spellings of units."""

import numpy as np
import pytest

from maxpool.labels import dates
from maxpool.labels.coordinates import Coordinate
from maxpool.labels.named_dates import NoDateError, checked_pattern, date_in_path
from maxpool.labels.unit_spellings import canonical

pytest.importorskip("cftime")

NAMES = {
    "2024-06-30T00:00:00": [
        "t_2024-06-30.tif",
        "t.2024.06.30.tif",
        "20240630.tif",
        "y2024m06d30.nc",
        "2024/06/30/t.tif",
        "2024\\06\\30.tif",
        "1999-01-01/t_20240630_10m.tif",
        "v_2024182.tif",
        "v_2024_182.tif",
        "v_doy2024182_aid0001.tif",
        "2024-06-30_2024-06-30.tif",
        "https://20200101.example/a/20240630.tif?Expires=20250101",
        "LC08_L2SP_044034_20240630_20240711_02_T1_ST_B10.TIF",
        "LC08_L2SP_044034_20240630_20240711_02_T1/B4.TIF",
        "LC80440342024182LGN00_B4.TIF",
        "MOD11A1.A2024182.h18v04.061.2024184031234.tif",
        "S2A_32TQM_20240630_0_L2A/B04.tif",
    ],
    "2024-06-30T15:30:00": [
        "r_20240630_1530.tif",
        "r_202406301530.tif",
        "r_2024-06-30T15:30:00Z.tif",
        "r_2024-06-30_15-30.tif",
        "HLS.S30.T13RCN.2024182T153000.v2.0.B04.tif",
        "MOD021KM.A2024182.1530.061.2024183010101.tif",
        "S2A_MSIL2A_20240630T153000_N0510_R022_T32TQM_20240701T031234.SAFE",
        "S1A_IW_GRDH_1SDV_20240630T153000_20240701T000015_054321_069ABC_1A2B.tif",
        "s1a-iw-grd-vv-20240630t153000-20240701t000015-054321-069abc-001.tiff",
        "OR_ABI-L2-LSTC-M6_G16_s20241821530004_e20241821532377_c20241830000101.nc",
    ],
}


@pytest.mark.parametrize(("path", "date"), [(p, d) for d, paths in NAMES.items() for p in paths])
def test_a_path_gives_its_date(path, date):
    assert date_in_path(path).isoformat() == date


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("rain_20240601_20240630.tif", "2024-06-01 or 2024-06-30"),
        ("2024-01-01/2024-02-02/a.tif", "could mean"),
        ("pr6202303140600_20230113111901.tif", "hide a date"),
        ("s20201011701154.tif", "hide a date"),
    ],
)
def test_an_ambiguous_path_is_refused(path, cause):
    with pytest.raises(ValueError, match=f"{cause}.*`dates`"):
        date_in_path(path)


@pytest.mark.parametrize("path", ["dem_2020_100m.tif", "t_2018-02.tif", "20241301.tif", "12345678"])
def test_other_numbers_are_no_dates(path):
    with pytest.raises(NoDateError):
        date_in_path(path)


@pytest.mark.parametrize(
    ("path", "pattern", "date"),
    [
        ("wc2.1_tmax_2018-02.tif", "tmax_%Y-%m", "2018-02-01T00"),
        ("CHELSA_pr_03_2010_V.2.1.tif", "pr_%m_%Y", "2010-03-01T00"),
        ("pr6202303140600_20230113111901.tif", "pr6%Y%m%d%H%M", "2023-03-14T06"),
        ("1999/Mar/(a).tif", "%Y/%b/(a)", "1999-03-01T00"),
        ("a_20240601_20240630.tif", "%Y%m%d.tif", "2024-06-30T00"),
    ],
)
def test_a_pattern_says_where_the_date_is(path, pattern, date):
    assert date_in_path(path, checked_pattern(pattern)).isoformat().startswith(date)


@pytest.mark.parametrize("pattern", ["%m-%d", "%Y%q", "%Y%", 2024])
def test_a_pattern_needs_a_year_and_known_codes(pattern):
    with pytest.raises(ValueError, match="`dates`"):
        checked_pattern(pattern)


@pytest.mark.parametrize(
    ("units", "calendar", "value", "date"),
    [
        ("hours since 2000-01-01 12:00:00 5:30", "", 0, "2000-01-01T06:30:00"),
        ("hours since 2000-01-01T12:00:00-0600", "", 1, "2000-01-01T19:00:00"),
        ("hours since 2000-01-01 12:00 -6", "", 0, "2000-01-01T18:00:00"),
        ("hours since 2000-01-01 12", "", 0, "2000-01-01T12:00:00"),
        ("Hours since 2000-1-1  12:0:0.0 UTC", "gregorian", 0, "2000-01-01T12:00:00"),
        ("seconds since 1970-01-01T00:00:00Z", "", 61, "1970-01-01T00:01:01"),
        ("ms since 20000101", "", 1000, "2000-01-01T00:00:01"),
        ("hours since 1-1-1 00:00:0.0", "", 17067072, "1948-01-01T00:00:00"),
        ("months since 1979-01-31", "", 13, "1980-02-29T00:00:00"),
        ("months since 1960-01-01", "360", 11.5, "1960-12-16T00:00:00"),
        ("years since 1700-7-15", "noleap", 301.0, "2001-07-15T00:00:00"),
        ("day as %Y%m%d.%f", "", 20240630.5, "2024-06-30T12:00:00"),
    ],
)
def test_cf_times_are_read_in_full(units, calendar, value, date):
    time = Coordinate.of(("time",), [value], {"units": units, "calendar": calendar})
    assert dates.is_time(time)
    assert dates.decoded(time, "time").as_objects()[0].isoformat() == date


def test_a_reference_time_that_is_not_understood_is_refused():
    time = Coordinate.of(("time",), np.arange(2), {"units": "hours since 2000-01-01 12:00 EST"})
    with pytest.raises(ValueError, match="not understood"):
        dates.decoded(time, "time")


def test_spellings_of_a_unit_are_equal_and_other_units_are_not():
    units = [
        ["K", "kelvin", "Kelvin", "degK", "degrees_K", "[K]"],
        ["degC", "°C", "C", "Celsius", "degrees Celsius", "deg_C"],
        ["m s-1", "m/s", "m s**-1", "m.s^-1", "metres per second", "m s⁻¹"],
        ["kg m-2 s-1", "kg/m2/s", "kg/(m^2 s)"],
        ["mm", "millimeters"],
        ["mm/day", "mm d-1"],
        ["mm/h", "mm hr-1"],
        ["hPa", "millibars", "mb"],
        ["Pa"],
        ["0.1 K"],
        ["0.01 K"],
        ["%", "percent"],
        ["1", "dimensionless"],
        ["dBZ", "dbz"],
        ["", "-", "unknown"],
    ]
    kinds = [set(map(canonical, spellings)) for spellings in units]
    assert [len(kind) for kind in kinds] == [1] * len(units)
    assert len(set.union(*kinds)) == len(units)
