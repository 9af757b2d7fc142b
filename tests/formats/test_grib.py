"""GRIB: dates, units, and the grids that GDAL misplaces or cannot read."""

import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from maxpool import scenes

rasterio = pytest.importorskip("rasterio")
xr = pytest.importorskip("xarray")

GAUSSIAN = np.degrees(np.arcsin(np.polynomial.legendre.leggauss(8)[0]))[::-1]


def signed(number, length):
    return (abs(round(number)) | int(number < 0) << 8 * length - 1).to_bytes(length, "big")


def edition_1(
    cells, corners, *, rows=0, scanning=0, centre=98, parameter=167, day=1, reduced=False
):
    """Whole numbers at the surface, on a Gaussian grid if it has so many `rows` to the equator."""
    product = signed(28, 3) + bytes([128, centre, 1, 255, 128, parameter, 1, 0, 0, 20, 7, day])
    product += bytes([0, 0, 1, 0, 0, 0, 0, 0, 0, 21, 98, 0, 0])
    (height, width), (lat1, lon1, lat2, lon2) = cells.shape, (1000 * c for c in corners)
    steps = abs(lon2 - lon1) / (width - 1), rows or abs(lat2 - lat1) / (height - 1)
    grid = signed(32, 3) + bytes([0, 255, 4 * bool(rows)])
    grid += struct.pack(">HH", 0xFFFF if reduced else width, height)
    grid += signed(lat1, 3) + signed(lon1, 3) + b"\x80" + signed(lat2, 3) + signed(lon2, 3)
    grid += struct.pack(">HHB4x", *map(round, steps), scanning)
    data = signed(12 + 2 * cells.size, 3) + b"\x08" + bytes(6) + b"\x10"
    body = product + grid + data + cells.astype(">u2").tobytes() + b"\0" + b"7777"
    return b"GRIB" + signed(8 + len(body), 3) + b"\1" + body


def edition_2(cells, corners, steps, *, scanning=0, day=1):
    """Temperatures in whole kelvins, 2 m above the ground."""
    lat1, lon1, lat2, lon2 = (signed(1e6 * degrees, 4) for degrees in corners)
    grid = struct.pack(">xI4xB15xII4xi", cells.size, 6, *cells.shape[::-1], -1)
    grid += lat1 + lon1 + b"\x30" + lat2 + lon2 + b"".join(signed(1e6 * s, 4) for s in steps)
    sections = {
        1: struct.pack(">H2xBxBHBB4xB", 98, 4, 1, 2020, 7, day, 1),
        3: grid + bytes([scanning]),
        4: struct.pack(">6xB5xB4xBxIB5x", 2, 1, 103, 2, 255),
        5: struct.pack(">I10xBx", cells.size, 16),
        6: b"\xff",
        7: cells.astype(">u2").tobytes(),
    }
    body = b"".join(struct.pack(">IB", 5 + len(s), n) + s for n, s in sections.items()) + b"7777"
    return b"GRIB\0\0\0\2" + struct.pack(">Q", 16 + len(body)) + body


def hot(shape, at, value=310):
    cells = np.full(shape, 280)
    cells[at] = value
    return cells


@pytest.mark.parametrize(
    ("message", "place"),
    [
        (
            edition_1(hot((8, 8), (6, 1)), (GAUSSIAN[0], 0, GAUSSIAN[7], 315), rows=4),
            (45, GAUSSIAN[6]),
        ),
        (
            edition_1(hot((3, 4), (2, 1)), (GAUSSIAN[3], 0, GAUSSIAN[1], 30), rows=4, scanning=64),
            (10, GAUSSIAN[1]),
        ),
        (edition_2(hot((3, 4), (0, 1)), (20, 40, 0, 10), (10, 10), scanning=128), (30, 20)),
        (edition_2(hot((3, 8), (0, 6)), (20, 5, 0, 320), (45, 10)), (-85, 20)),
        (edition_2(hot((3, 8), (0, 1)), (20, 0, 0, 314.99993), (44.99999, 10)), (45, 20)),
    ],
    ids=["Gaussian", "a part, northwards", "westwards", "no column at 180", "a rounded step"],
)
def test_true_positions(tmp_path, message, place):
    (tmp_path / "in.grib").write_bytes(message)
    scenes.pool(tmp_path / "in.grib", tmp_path / "out.nc", window=1, quiet=True)
    for name in ("in.grib", "out.nc"):
        (found,) = scenes.peaks(tmp_path / name, top=1, quiet=True)[["lon", "lat"]].tolist()
        assert found == pytest.approx(place, abs=1e-3)


def test_steps_that_contradict_the_corners_place_nothing(run):
    Path("in.grib").write_bytes(edition_2(hot((3, 4), 0), (20, 10, 0, 40), (2, 2)))
    done = run("peaks in.grib")
    assert "lon" not in done.out and "no position" in done.err


def test_layers_have_dates_and_true_units(run):
    days = [edition_2(hot((3, 4), 0), (20, 10, 0, 40), (10, 10), day=day) for day in (1, 2)]
    Path("in.grib").write_bytes(b"".join(days))
    assert run("pool in.grib out.tif -k 2").err == ""
    with rasterio.open("out.tif") as file:
        assert file.descriptions[1] == "2020-07-02T00:00:00 2-HTGL TMP"
        assert (file.units[0], file.read().max()) == ("K", 310)
    run("pool in.grib out.nc -k 2 --band 2")
    assert xr.load_dataset("out.nc").time == np.datetime64("2020-07-02")


def test_kelvin_stays_kelvin_in_edition_1(run):
    Path("in.grib").write_bytes(edition_1(hot((3, 4), 0), (20, 10, 0, 40)))
    assert run("pool in.grib out.tif -k 2").err == ""
    with rasterio.open("out.tif") as file:
        assert (file.units[0], file.tags(1)["GRIB_UNIT"], file.read().max()) == ("K", "[K]", 310)


def test_fields_on_two_grids_are_read_apart(run):
    cells = hot((3, 4), 0)
    same = edition_1(cells, (20, 10, 0, 40)), edition_2(cells, (20, 10, 0, 40), (10, 10))
    rain = edition_1(hot((4, 4), (1, 2), 400), (50, 10, 20, 40), parameter=228)
    Path("in.grib").write_bytes(b"".join([*same, rain, same[0]]))
    assert "2 grids" in run("pool in.grib out.npy -k 4", status=1).err
    for choice in ({"band": 3}, {"variable": "tp"}):
        (found,) = scenes.peaks("in.grib", top=1, **choice)[["value", "lon", "lat"]].tolist()
        assert found == (400, 30, 40)
    run("pool in.grib out.npy -k 4 --variable 2T")
    assert np.load("out.npy").ravel().tolist() == [310, 310]
    assert run("composite in.grib --band 3 -o -").out.count("400") == 1
    assert "from 2T, TMP, TP" in run("peaks in.grib --variable wind", status=1).err


def test_a_reduced_grid_is_refused_by_its_kind(run):
    Path("in.grib").write_bytes(edition_1(hot((8, 8), 0), (70, 0, -70, 315), rows=4, reduced=True))
    assert "'reduced Gaussian'" in run("peaks in.grib", status=1).err


def test_gdals_warnings_are_not_printed(tmp_path):
    message = edition_1(hot((3, 4), (1, 1)), (20, 10, 0, 40), centre=74)
    product = signed(48, 3) + message[11:36] + bytes(12) + b"\1" + bytes(7)  # a local extension
    (tmp_path / "in.grib").write_bytes(
        b"GRIB" + signed(len(message) + 20, 3) + b"\1" + product + message[36:]
    )
    command = [sys.executable, "-m", "maxpool", "peaks", tmp_path / "in.grib", "--top", "1"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(line.startswith("Note: ") for line in done.stderr.splitlines())
    assert len(done.stdout.splitlines()) == 2


@pytest.mark.parametrize("cut", [5, 40])
def test_a_last_message_that_is_cut_short_is_refused(run, cut):
    cells, corners = hot((3, 4), 0), (20, 10, 0, 40)
    for message in (edition_1(cells, corners), edition_2(cells, corners, (10, 10))):
        Path("in.grib").write_bytes(message + message[:-cut])
        assert "truncated" in run("composite in.grib -o -", status=1).err
