"""Work and memory follow the cells that a job reads, not what a file declares."""

import collections
import os
import tracemalloc
from contextlib import contextmanager

import netCDF4
import numpy as np
import pytest
import rasterio
from composites import by_period, cube, load
from rasters import noise, save

from maxpool import scenes
from maxpool.formats.zarr import chunks as zarr_chunks
from maxpool.sources import chunks, views


@contextmanager
def at_most_megabytes(most):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < most * 1e6
    finally:
        tracemalloc.stop()


def on_map(west, north, step=0.001):
    return {"crs": "EPSG:4326", "transform": rasterio.Affine(step, 0, west, 0, -step, north)}


@pytest.fixture
def billion_layers(run):
    with netCDF4.Dataset("in.nc", "w") as file:
        for name, size in (("time", 10**9), ("y", 2), ("x", 2)):
            file.createDimension(name, size)
        time = file.createVariable("time", "f8", "time", chunksizes=(100,))
        time.units, time[:2] = "days since 2000-01-01", (0, 1)
        cells = file.createVariable("v", "f4", ("time", "y", "x"), chunksizes=(100, 2, 2))
        cells[:2] = np.arange(8).reshape(2, 2, 2)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("pool in.nc out.npy -k 2 --band 2", [7]),
        ("composite in.nc -o out.npy --band 1,2 --which which.nc --when when.nc", [4, 5, 6, 7]),
        ("composite in.nc -o out.npy --band 1,2 --every day", range(8)),
    ],
)
def test_only_the_chosen_layers_are_listed(run, billion_layers, line, expected):
    with at_most_megabytes(100):
        run(line)
    assert np.load("out.npy").ravel().tolist() == list(expected)


def test_peaks_date_only_the_chosen_layers(billion_layers):
    with at_most_megabytes(100):
        table = scenes.peaks("in.nc", band=[1, 2], quiet=True)
    assert [time[:10] for time in table["time"]] == ["2000-01-02", "2000-01-01"]


@pytest.mark.parametrize(
    ("line", "limit"),
    [
        ("peaks in.nc --band all", "50,000,000"),
        ("composite in.nc -o out.nc", "50,000,000"),
        ("composite in.nc in.nc -o out.nc", "50,000,000"),
        ("pool in.nc out.npy -k 2 --mask in.nc", "50,000,000"),
        ("pool in.nc out.tif -k 2", "65,535"),
        ("pool in.nc out.npy -k 2 --coords at.tif", "65,535"),
        ("overviews in.nc out.tif", "65,535"),
    ],
)
def test_too_many_layers_are_refused_before_they_are_listed(run, billion_layers, line, limit):
    with at_most_megabytes(100):
        assert limit in run(line, status=1).err


def save_times(name, days, side):
    with netCDF4.Dataset(name, "w") as file:
        for dim, size in (("time", len(days)), ("y", side), ("x", side)):
            file.createDimension(dim, size)
        time = file.createVariable("time", "f8", "time")
        time.units, time[:] = "days since 2000-01-01", days
        file.createVariable("v", "f4", ("time", "y", "x"), "zlib")[:, 0, 0] = 1


@pytest.mark.parametrize(
    ("days", "side", "period", "said"),
    [
        (3e7, 4, "day", "82,191 years, which is past the limit of 100,000 days"),
        (3e7, 4, "month", "100,000 months"),
        (65_000, 500, "day", "in 65,001 periods, would be almost empty"),
    ],
)
def test_a_mistyped_time_is_refused(run, days, side, period, said):
    save_times("in.nc", [0, days], side)
    assert said in run("composite in.nc -o out.nc --every", period, status=1).err


def test_a_gap_of_decades_is_kept(run):
    save_times("in.nc", [0, 10_000], 2)
    run("composite in.nc -o out.npy --every day")
    assert np.flatnonzero(np.load("out.npy")[:, 0, 0] == 1).tolist() == [0, 10_000]


def test_a_mosaic_that_is_almost_empty_is_refused_but_a_box_of_it_is_not(run):
    save("a.tif", np.full((8, 8), 3, "u1"), **on_map(-170, 80))
    save("b.tif", np.full((8, 8), 4, "u1"), **on_map(170, -80))
    assert "the limit is 100 times" in run("composite a.tif b.tif -o o.zarr --mosaic", status=1).err
    run("composite a.tif b.tif -o out.npy --mosaic --bbox -170,79.992,-169.992,80")
    assert np.load("out.npy").tolist() == [[3] * 8] * 8


@pytest.mark.parametrize("options", ["", "--min", "--by 1"])
@pytest.mark.parametrize("period", ["day", "month"])
def test_interleaved_times_decode_each_chunk_once(run, monkeypatch, rng, period, options):
    """The values are few, so there are many ties, and the earliest step has to win each."""
    x = rng.integers(0, 4, (3, 40, 5, 6)).astype("f4")
    x[x == 0] = np.nan
    hours = [12, 0, 12]
    for number, (layers, hour) in enumerate(zip(x, hours, strict=True)):
        member = cube(layers, f"2024-06-01 {hour}:00")
        member.to_zarr(f"{number}.zarr", encoding={"heat": {"chunks": (10, 5, 6)}})
    monkeypatch.setattr(chunks, "BUDGET", 0)
    decodes, decode = collections.Counter(), zarr_chunks._Codecs.decode

    def counting(codecs, data, shape):
        decodes[bytes(data)] += len(shape) == 3
        return decode(codecs, data, shape)

    monkeypatch.setattr(zarr_chunks._Codecs, "decode", counting)
    run(f"composite 0.zarr 1.zarr 2.zarr -o out.nc --which which.nc --every {period} {options}")
    assert sorted(filter(None, decodes.values())) == [1] * 12
    in_time = np.ma.masked_invalid(x[[1, 0, 2]].transpose(1, 0, 2, 3).reshape(-1, 5, 6))
    days = np.arange(40).repeat(3)
    periods = days if period == "day" else days // 30
    best, which = by_period(in_time, periods, periods[-1] + 1, options == "--min")
    np.testing.assert_array_equal(load("out.nc"), best.filled(np.nan))
    np.testing.assert_array_equal(load("which.nc", "layer").fillna(-1), which)


def test_the_layers_of_a_resampled_mask_share_one_view(run, monkeypatch):
    x, hidden = noise((50, 4, 4), "uint8") | 1, noise((50, 2, 2), "uint8") % 2
    save("in.tif", x, interleave="band", **on_map(10, 50))
    save("mask.tif", hidden, interleave="band", **on_map(10, 50, 0.002))
    calls, selected = [], views.selected
    monkeypatch.setattr(views, "selected", lambda *a: calls.append(1) or selected(*a))
    run("pool in.tif out.tif -k 1 --mask mask.tif --nodata 0")
    with rasterio.open("out.tif") as file:
        np.testing.assert_array_equal(file.read(), x * (1 - hidden.repeat(2, 1).repeat(2, 2)))
    assert len(calls) < 5


def test_a_full_folder_is_not_listed_for_every_output(run, monkeypatch):
    os.makedirs("out/.maxpool-partial-killed/new")
    for number in range(2000):
        open(f"out/done{number}", "w").close()
    for number in range(10):
        np.save(f"{number}.npy", np.ones((2, 2)))
    listed = []
    for name in ("listdir", "scandir"):
        lister = getattr(os, name)
        monkeypatch.setattr(os, name, lambda at, f=lister: listed.append(str(at)) or f(at))
    run("pool", *(f"{number}.npy" for number in range(10)), "--into out -k 2")
    assert sum(os.path.basename(at) == "out" for at in listed) == 1
    # Windows has no lock on folders, so a killed run's folder cannot be told from a running one's.
    assert os.path.exists("out/.maxpool-partial-killed") == (os.name == "nt")
