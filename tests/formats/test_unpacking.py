"""No chunk unpacks past its declared size, and a read holds only so many chunks at once."""

import json
import tracemalloc
import zlib
from functools import cache
from pathlib import Path

import h5py
import imagecodecs
import netCDF4
import numcodecs
import numpy as np
import pytest
import zarr
from rasters import noise
from zarr.codecs import BytesCodec, GzipCodec, ShardingCodec, TransposeCodec, ZstdCodec

from maxpool.formats.containers import variables
from maxpool.formats.hdf5 import reading as hdf5_reading

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

BOMB_BYTES = 16 << 20
CODECS = {
    "zlib": numcodecs.Zlib(),
    "gzip": numcodecs.GZip(),
    "bz2": numcodecs.BZ2(),
    "lzma": numcodecs.LZMA(preset=0),
    "zstd": numcodecs.Zstd(),
    "lz4": numcodecs.LZ4(),
    "blosc": numcodecs.Blosc(),
}
CELLS = np.arange(64, dtype="u1").reshape(8, 8) // 16


@cache
def bomb(codec):
    encode = CODECS[codec].encode if codec in CODECS else imagecodecs.lzf_encode
    return bytes(encode(bytes(BOMB_BYTES)))


def assert_read(run, name):
    run(f"pool {name} out.npy -k 1 --overwrite")
    np.testing.assert_array_equal(np.load("out.npy"), CELLS)


def assert_refused(run, name, output="bad.npy"):
    tracemalloc.start()
    try:
        assert "declared size" in run(f"pool {name} {output} -k 2", status=1).err
        assert tracemalloc.get_traced_memory()[1] < BOMB_BYTES // 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("codec", CODECS)
def test_zarr_of_format_2(run, codec):
    zarr.create_array("in.zarr", data=CELLS, compressors=CODECS[codec], zarr_format=2)
    assert_read(run, "in.zarr")
    Path("in.zarr/0.0").write_bytes(bomb(codec))
    assert_refused(run, "in.zarr")


def test_zarr_whose_second_frame_or_second_codec_is_too_large(run):
    zarr.create_array("in.zarr", data=CELLS, compressors=[GzipCodec(), ZstdCodec()])
    assert_read(run, "in.zarr")
    chunk = Path("in.zarr/c/0/0")
    for data in (chunk.read_bytes() + bomb("zstd"), CODECS["zstd"].encode(bomb("gzip")[:4000])):
        chunk.write_bytes(data)
        assert_refused(run, "in.zarr")


@pytest.mark.parametrize("filters", [[], [TransposeCodec(order=(1, 0))]])
@pytest.mark.parametrize("depth", [1, 2])
def test_zarr_in_shards(run, filters, depth):
    codecs = [BytesCodec(), ZstdCodec()]
    for _ in range(depth):
        codecs = [ShardingCodec(chunk_shape=(8, 8), codecs=codecs, index_codecs=[BytesCodec()])]
    layout = {"filters": filters, "serializer": codecs[0], "compressors": None}
    zarr.create_array("in.zarr", data=CELLS, chunks=(8, 8), **layout)
    assert_read(run, "in.zarr")
    data = bomb("zstd")
    for _ in range(depth):
        data += np.array([0, len(data)], "<u8").tobytes()
    Path("in.zarr/c/0/0").write_bytes(data)
    assert_refused(run, "in.zarr")


@pytest.mark.parametrize("values", [np.array(1.5), np.arange(8).astype("M8[s]"), np.full(8, "a")])
def test_a_coordinate_in_zarr(run, values):
    group = zarr.open_group("in.zarr", mode="w")
    attributes = {"coordinates": "label"}
    group.create_array("v", data=CELLS, dimension_names=["y", "x"], attributes=attributes)
    group.create_array("label", data=values, dimension_names=["y"][: values.ndim])
    run("pool in.zarr out.zarr -k 1")
    np.testing.assert_array_equal(zarr.open("out.zarr")["label"][...], values)
    Path("in.zarr/label/c", *"0" * values.ndim).write_bytes(bomb("zstd"))
    assert_refused(run, "in.zarr", "bad.zarr")


def test_pickled_chunks_are_not_loaded(run):
    zarr.create_array("in.zarr", data=CELLS, zarr_format=2)
    metadata = json.loads(Path("in.zarr/.zarray").read_text())
    Path("in.zarr/.zarray").write_text(json.dumps(metadata | {"compressor": {"id": "pickle"}}))
    assert "pickle" in run("pool in.zarr out.npy -k 2", status=1).err


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "gzip"},
        {"compression": "gzip", "shuffle": True, "scaleoffset": 0},
        {"compression": "lzf"},
    ],
)
def test_hdf5(run, options):
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("v", data=CELLS, chunks=(8, 8), **options)
    assert_read(run, "in.h5")
    with h5py.File("in.h5", "r+") as file:
        file["v"].id.write_direct_chunk(
            (0, 0), bomb("lzf" if "lzf" in options.values() else "zlib")
        )
    assert_refused(run, "in.h5")


@pytest.mark.parametrize("codec", ["zlib", "zstd", "bz2"])
@pytest.mark.parametrize("damaged", ["v", "x"])
def test_netcdf(run, codec, damaged):
    with netCDF4.Dataset("in.nc", "w") as file:
        compression = codec.replace("bz2", "bzip2")
        if codec != "zlib" and not getattr(file, f"has_{compression}_filter")():
            pytest.skip(f"this NetCDF library has no {compression}")
        for dim in "yx":
            file.createDimension(dim, 8)
            file.createVariable(dim, "f8", dim, compression)[:] = range(8)
        file.createVariable("v", "u1", ("y", "x"), compression)[:] = CELLS
    assert_read(run, "in.nc")
    with h5py.File("in.nc", "r+") as file:
        file[damaged].id.write_direct_chunk((0,) * file[damaged].ndim, bomb(codec))
    assert_refused(run, "in.nc", "bad.nc")


@pytest.mark.parametrize("name", ["once.h5", "twice.h5"])
def test_the_sources_of_a_virtual_dataset(run, name):
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("v", data=[CELLS, CELLS], chunks=(1, 8, 8), compression="gzip")
        file["v"].id.write_direct_chunk((0, 0, 0), bomb("zlib"))
    layers = h5py.VirtualLayout((2, 8, 8), "u1")
    for at in (0, 1):
        layers[at] = h5py.VirtualSource("in.h5", "v", (2, 8, 8))[1 - at]
    again = h5py.VirtualLayout((2, 8, 8), "u1")
    again[...] = h5py.VirtualSource("once.h5", "v", (2, 8, 8))
    for path, layout in (("once.h5", layers), ("twice.h5", again)):
        with h5py.File(path, "w") as file:
            file.create_virtual_dataset("v", layout)
    assert_read(run, f"{name} --band 1")
    assert_refused(run, name)


def test_a_slightly_long_hdf5_chunk(run):
    with h5py.File("in.h5", "w") as file:
        cells = file.create_dataset("v", data=CELLS, chunks=(8, 8), compression="gzip")
        cells.id.write_direct_chunk((0, 0), zlib.compress(bytes(65)))
    assert "wrong length" in run("pool in.h5 out.npy -k 2", status=1).err


def test_many_small_chunks_are_read_a_few_at_a_time(run, monkeypatch):
    x, counts, read = noise((50, 6, 7)), [], hdf5_reading._read
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("v", data=x, chunks=(1, 2, 3))
    monkeypatch.setattr(variables, "_MOST_CHUNKS_A_READ", 20)

    def counting(*arguments):
        cells = read(*arguments)
        counts.append(np.prod(-(-np.array(cells.shape) // (1, 2, 3))))
        return cells

    monkeypatch.setattr(hdf5_reading, "_read", counting)
    run("pool in.h5 out.npy -k 1 --axes 1,2")
    np.testing.assert_array_equal(np.load("out.npy"), x)
    assert max(counts) <= 20 and sum(counts) == 50 * 3 * 3
