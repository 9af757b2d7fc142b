"""Tile by tile gives what the whole array in memory gives."""

from unittest.mock import Mock

import netCDF4
import numpy as np
import oracle
import pytest
from rasters import UTM, assert_same, noise, opened, save, valid_pixels

from maxpool import argmax_pool, local_peaks
from maxpool.arguments import window_plan
from maxpool.boxes import chunks_in, whole_box
from maxpool.execute import Job
from maxpool.execute.tiling import batches, tiling_of
from maxpool.formats.registry import open_source
from maxpool.labels.description import Description
from maxpool.sources.source import Source


@pytest.fixture(autouse=True)
def no_compiles(monkeypatch):
    monkeypatch.setenv("MAXPOOL_BACKEND", "numpy")


def random_options(rng, axes):
    sizes = [rng.integers(low, high, axes).tolist() for low, high in ((1, 7), (1, 7), (0, 5))]
    trim = bool(rng.integers(2))
    k, s, p = ("x".join(map(str, size)) for size in sizes)
    words = f"-k {k} -s {s} --padding {p} {'--trim' * trim}"
    return words, dict(zip(("window", "stride", "padding"), sizes, strict=True), ceil_mode=not trim)


@pytest.mark.parametrize("seed", range(60))
def test_npy(run, small_tiles, seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(6, (400, 40, 14)[seed % 3], seed % 3 + 1)
    dtype = np.dtype(rng.choice(["u1", ">i2", "i8", "f2", ">f4", "f8", "?"]))
    x = rng.integers(0, 6, shape).astype(dtype, order=rng.choice(["C", "F"]))
    if dtype.kind == "f":
        x[rng.random(shape) < 0.3] = np.nan
    axes = sorted(rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)].tolist())
    words, options = random_options(rng, len(axes))
    nodata = 1 if seed % 2 else np.nan
    np.save("in.npy", x)
    words += f" --nodata {nodata} --axes {','.join(map(str, axes))}"
    run("pool in.npy out.npy --coords where.npy --stored", words)
    values, indices = oracle.argmax_pool(x, **options, axes=axes, nodata=nodata)
    np.testing.assert_array_equal(np.load("out.npy"), values, strict=True)
    where = np.where(indices < 0, -1, np.unravel_index(indices.clip(0), shape[axes]))
    np.testing.assert_array_equal(np.load("where.npy"), where, strict=True)


@pytest.mark.parametrize("seed", range(40))
def test_geotiff(run, small_tiles, monkeypatch, seed):
    monkeypatch.setattr("maxpool.formats.rasters.geotiff.BLOCK", 16)
    rng = np.random.default_rng(seed)
    shape = (rng.choice([1, 3, 6]), *rng.integers(20, 60, 2))
    x = rng.integers(0, 6, shape).astype(rng.choice(["uint8", "int16", "float32", "int64"]))
    blocks = [{"tiled": True, "blockxsize": 16, "blockysize": 16}, {"blockysize": 3}][seed % 2]
    mask = rng.random(shape[1:]) < 0.4 if seed % 3 == 0 else None
    nodata, compress = rng.choice([None, 5]), rng.choice(["none", "lzw"])
    blocks["interleave"] = rng.choice(["band", "pixel"])
    save("in.tif", x, mask=mask, nodata=nodata, compress=compress, **blocks, **UTM)
    words, options = random_options(rng, 2)
    run("pool in.tif out.tif --coords where.tif", words)
    expected = argmax_pool(valid_pixels("in.tif"), **options, axes=(1, 2))
    assert_same(valid_pixels("out.tif"), expected.values)
    with opened("where.tif") as file:
        np.testing.assert_array_equal([file.read()[0::2], file.read()[1::2]], expected.coords)


@pytest.mark.parametrize("seed", range(12))
def test_peaks(run, small_tiles, seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 30, (70, 90)).astype(["int16", "float32"][seed % 2])
    distance, top = int(rng.integers(0, 5)), int(rng.choice([1, 7, 10**6]))
    np.save("in.npy", np.asfortranarray(x) if seed % 3 else x)
    out = run(
        f"peaks in.npy --top {top} --min-distance {distance} --threshold 20.5 --nodata 29"
    ).out
    peaks = local_peaks(x, distance, top=top, threshold=20.5, nodata=29)
    table = np.loadtxt(out.splitlines()[1:], delimiter=",", ndmin=2)
    np.testing.assert_array_equal(table.T, [*peaks.coords, peaks.values])


@pytest.mark.parametrize("k", [2, 3, 8])
def test_tiles_of_a_huge_file_are_small_and_begin_at_blocks(k):
    source = Source(
        "huge", Description(("y", "x"), (10**5, 10**5), np.dtype("uint16")), None, (512, 512)
    )
    tiling = tiling_of(Job(source, window_plan(source.shape, k), None))
    rows, cols = (k * size for size in tiling.shape)
    assert rows % 512 == cols % 512 == 0
    assert rows * cols * 2 <= 8 << 20


def test_a_time_series_is_read_through_its_chunks(run, small_tiles):
    x = noise((9, 20, 30))
    with netCDF4.Dataset("in.nc", "w") as file:
        for name, size in zip("tyx", x.shape, strict=True):
            file.createDimension(name, size)
        file.createVariable("v", "u2", tuple("tyx"), chunksizes=(9, 5, 6))[:] = x
    with open_source("in.nc", pytest.fail) as source:
        assert source.chunks == (9, 5, 6)
    run("pool in.nc out.tif -k 2")
    assert_same(valid_pixels("out.tif"), argmax_pool(np.ma.asarray(x), 2).values)


@pytest.mark.parametrize("threads", [2, 64])
@pytest.mark.parametrize(
    ("shape", "chunk", "window", "is_regular"),
    [
        ((16, 4096, 4096), 2048, 7, False),
        ((1, 16384, 16384), 2048, 7, False),
        ((1, 100_000, 90_000), 512, 151, False),
        ((3, 20_000, 20_000), 1024, 5, True),
    ],
)
def test_batches_cover_the_tiles_and_share_few_chunks(shape, chunk, window, is_regular, threads):
    source = Mock(shape=shape, dtype=np.dtype("f4"), chunks=(1, chunk, chunk), fortran=False)
    job = Job(source, window_plan(shape, window, 1, padding=window // 2), None)
    tiling = tiling_of(job, is_regular=is_regular)
    covered, fetched, count = np.zeros(tiling.grid, int), 0, 0
    for batch in batches(job, tiling, min(-(-tiling.tiles // (4 * threads)), 16)):
        covered[np.ix_(*batch)] += 1
        sides = map(tiling._replace(batch=batch).sources, range(3))
        box = tuple(slice(side[0].start, side[-1].stop) for side in sides)
        fetched, count = fetched + len(chunks_in(box, source.chunks, shape)), count + 1
    assert (covered == 1).all() and count > 1
    assert fetched <= 1.25 * len(chunks_in(whole_box(shape), source.chunks, shape))
