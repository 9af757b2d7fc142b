"""Chunks are decoded as their format's library would, and each only once."""

import collections
import zlib
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from unittest.mock import Mock

import h5py
import netCDF4
import numcodecs
import numpy as np
import pytest
import rasterio
import zarr
from rasters import UTM, assert_same, noise, opened, save, valid_pixels

from maxpool import adaptive_max_pool, handles, local_peaks, max_pool, scenes
from maxpool.execute import pieces
from maxpool.formats.hdf5 import chunks as hdf5_chunks
from maxpool.formats.rasters import gdal, reading
from maxpool.formats.zarr import chunks as zarr_chunks
from maxpool.sources import chunks


def copied(run, name):
    run(f"pool {name} out.npy -k 1 --nodata nan --overwrite")
    return np.load("out.npy")


@pytest.fixture
def fast_hdf5(monkeypatch):
    """Small files take the way of large ones. Gives whether each chunk was decoded that way."""
    monkeypatch.setattr(hdf5_chunks, "_LEAST_COMPILED_BYTES", 1)
    done, decode = [], hdf5_chunks._Decoder._decoded

    def noting(decoder, raws, filters):
        rows, sound = decode(decoder, raws, filters)
        done.extend(is_sound for is_sound, raw in zip(sound, raws, strict=True) if raw)
        return rows, sound

    monkeypatch.setattr(hdf5_chunks._Decoder, "_decoded", noting)
    return done


@pytest.mark.parametrize("kind", ["h5", "nc"])
@pytest.mark.parametrize("dtype", ["u1", "<i2", ">u2", "<f4", ">f4", "<f8", "<i8"])
def test_hdf5_filters(run, small_tiles, fast_hdf5, rng, kind, dtype):
    x = rng.integers(0, 2**31, (3, 23, 41)).astype(dtype)
    for shuffle, fletcher32 in np.ndindex(2, 2):
        shape = tuple(rng.integers((1, 5, 9), (4, 24, 42)).tolist())
        filters = {"shuffle": bool(shuffle), "fletcher32": bool(fletcher32)}
        if kind == "h5":
            with h5py.File("in.h5", "w") as file:
                options = {"chunks": shape, "compression": "gzip", "fillvalue": 7, **filters}
                file.create_dataset("g/v", x.shape, dtype, **options)[:, :9] = x[:, :9]
                expected = file["g/v"][...]
        else:
            with netCDF4.Dataset("in.nc", "w") as file:
                dims = [
                    file.createDimension(*pair).name for pair in zip("tab", x.shape, strict=True)
                ]
                endian = "big" if dtype[0] == ">" else "little" if dtype[0] == "<" else "native"
                options = {"chunksizes": shape, "endian": endian, "fill_value": 7, **filters}
                file.createVariable("v", dtype, dims, "zlib", **options)[:, :9] = x[:, :9]
                expected = file["v"][...].data
        np.testing.assert_array_equal(copied(run, f"in.{kind}"), expected)
    assert fast_hdf5 and all(fast_hdf5)


def test_hdf5_chunks_that_skipped_a_filter(run, fast_hdf5):
    x = noise((16, 8))
    with h5py.File("in.h5", "w") as file:
        v = file.create_dataset("v", data=x, chunks=(4, 8), compression="gzip", shuffle=True)
        v.id.write_direct_chunk((0, 0), x[:4].tobytes(), 0b11)
        v.id.write_direct_chunk((4, 0), zlib.compress(x[4:8].tobytes()), 0b01)
        v.id.write_direct_chunk((8, 0), x[8:12].reshape(-1, 1).view("u1").T.tobytes(), 0b10)
    np.testing.assert_array_equal(copied(run, "in.h5"), x)
    assert fast_hdf5 == [True]


def test_other_hdf5_files_stay_with_the_library(run, fast_hdf5):
    x = noise((2, 8, 8), "int16")
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("v", data=x, chunks=(1, 8, 8), compression="gzip", scaleoffset=0)
    with netCDF4.Dataset("in.nc", "w") as file:
        dims = [
            file.createDimension(name, size).name
            for name, size in (("t", None), ("a", 8), ("b", 8))
        ]
        file.createVariable("v", "i2", dims, "zlib", fill_value=5)[:2] = x
        file.createVariable("t", "i2", "t")[:3] = range(3)  # so v is longer than HDF5 has it
    np.testing.assert_array_equal(copied(run, "in.h5"), x)
    np.testing.assert_array_equal(copied(run, "in.nc"), [*x, np.full((8, 8), 5)])
    assert not fast_hdf5


@pytest.mark.parametrize("damage", ["flipped", "cut", "short", "checksum"])
def test_a_damaged_hdf5_chunk_is_an_error(run, fast_hdf5, damage):
    with h5py.File("in.h5", "w") as file:
        options = {"chunks": (20, 40), "compression": "gzip", "fletcher32": damage == "checksum"}
        v = file.create_dataset("v", data=noise((40, 40)), **options)
        raw = bytearray(v.id.read_direct_chunk((20, 0))[1])
        raw[-2 if damage == "checksum" else 99] ^= 1
        other = {"cut": raw[:-50], "short": zlib.compress(bytes(100))}
        v.id.write_direct_chunk((20, 0), bytes(other.get(damage, raw)))
    assert "cannot read in.h5" in run("pool in.h5 out.npy -k 2", status=1).err


def zarr_layouts():
    yield {"zarr_format": 2, "order": "F", "compressors": numcodecs.Blosc()}
    yield {"zarr_format": 2, "filters": [numcodecs.Delta("<i4")], "compressors": numcodecs.Zlib()}
    yield {"zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}}
    yield {"compressors": None, "chunk_key_encoding": {"name": "default", "separator": "."}}
    yield {"compressors": [zarr.codecs.GzipCodec(), zarr.codecs.Crc32cCodec()]}
    yield {"filters": [zarr.codecs.TransposeCodec(order=(2, 0, 1))]}
    yield {
        "serializer": zarr.codecs.BytesCodec(endian="big"),
        "compressors": zarr.codecs.BloscCodec(),
    }
    yield {"shards": (4, 10, 21)}
    yield {"shards": {"shape": (2, 15, 14), "index_location": "start"}, "compressors": None}


@pytest.mark.parametrize("number", range(9))
def test_zarr_codecs(run, small_tiles, monkeypatch, number):
    options = list(zarr_layouts())[number]
    array = zarr.create_array(
        "in.zarr", shape=(5, 23, 41), chunks=(2, 5, 7), dtype="i4", fill_value=3, **options
    )
    array[1:, :12] = noise((4, 12, 41), "i4", high=10**6)
    expected = array[...]
    monkeypatch.setattr(zarr.Array, "__getitem__", lambda *_: pytest.fail("read by the library"))
    np.testing.assert_array_equal(copied(run, "in.zarr"), expected)
    stored = max(
        (p for p in Path("in.zarr").rglob("*") if p.is_file() and p.name[0] not in "z."),
        key=lambda p: p.stat().st_size,
    )
    whole = stored.read_bytes()
    for length in (0, 10, len(whole) // 2, len(whole) - 5):
        stored.write_bytes(whole[:length])
        assert "cannot read in.zarr" in run("pool in.zarr other.npy -k 1", status=1).err


@pytest.fixture
def decoded(monkeypatch):
    """How often GDAL is asked for each block, by file, band, row and column."""
    counts, read = collections.Counter(), reading._read

    def counting(dataset, numbers, box, *rest, **options):
        sides = zip(box[-2:], dataset.block_shapes[0], strict=True)
        rows, cols = (range(s.start // size, (s.stop - 1) // size + 1) for s, size in sides)
        name = Path(dataset.name).name
        counts.update((name, n, row, col) for n in numbers for row in rows for col in cols)
        return read(dataset, numbers, box, *rest, **options)

    monkeypatch.setattr(reading, "_read", counting)
    return counts


@pytest.mark.parametrize(
    "words",
    [
        "pool a.tif out.tif -k 7",
        "pool a.tif out.tif -k 9 -s 2 --padding 3 --mask mask.tif",
        "pool a.tif out.tif --size 33x41 --band 5,2",
        "peaks a.tif --background 20 --mask mask.tif",
        "composite a.tif b.tif c.tif -o out.tif --which which.tif --mask mask.tif",
        "composite b.tif -o out.tif --mask mask.tif",
        "overviews a.tif out.tif",
    ],
)
def test_each_block_is_decoded_once(run, small_tiles, decoded, words):
    x, tiles = noise((5, 300, 130)), {"tiled": True, "compress": "lzw", "interleave": "band"}
    save("a.tif", x, blockxsize=32, blockysize=32, **tiles)
    save("b.tif", x, blockxsize=48, blockysize=80, **tiles)
    save("c.tif", x, blockysize=7, compress="lzw")
    save("mask.tif", x[0] // 90, blockxsize=16, blockysize=48, **tiles)
    run(words)
    assert set(decoded.values()) == {1}
    assert not chunks._cache.entries


def test_without_room_to_keep_blocks_rereading_is_bounded(run, small_tiles, decoded, monkeypatch):
    monkeypatch.setattr(chunks, "BUDGET", 0)
    x = noise((200, 400))
    save("in.tif", x, tiled=True, blockxsize=16, blockysize=16)
    table = scenes.peaks("in.tif", top=None)
    np.testing.assert_array_equal([table["row"], table["col"]], local_peaks(x).coords)
    assert 1 < max(decoded.values()) <= 4


def test_a_zarr_chunk_that_tiles_share_is_fetched_once(run, small_tiles, monkeypatch):
    x = noise((70, 90))
    zarr.open_array("in.zarr", mode="w", shape=x.shape, chunks=(20, 20), dtype=x.dtype)[...] = x
    decodes, decode = [], zarr_chunks._Codecs.decode
    monkeypatch.setattr(zarr_chunks._Codecs, "decode", lambda *a: decodes.append(1) or decode(*a))
    run("pool in.zarr out.npy -k 5 -s 3")
    assert len(decodes) == 4 * 5
    np.testing.assert_array_equal(np.load("out.npy"), max_pool(x, 5, 3, ceil_mode=True))


def test_many_files_are_not_reopened_for_each_tile(run, small_tiles, monkeypatch):
    monkeypatch.setenv("MAXPOOL_NUM_THREADS", "1")
    x = noise((70, 64, 64), high=9999)
    options = {"tiled": True, "blockxsize": 16, "blockysize": 16, **UTM}
    names = [save(f"{number}.tif", layer, **options) for number, layer in enumerate(x)]
    assert len(names) > handles.most_idle()
    opens, open_raster = collections.Counter(), gdal.open_raster
    monkeypatch.setattr(
        gdal, "open_raster", lambda p, *a, **k: opens.update([p]) or open_raster(p, *a, **k)
    )
    run("composite", *names, "-o out.npy --which which.npy")
    np.testing.assert_array_equal(np.load("which.npy"), x.argmax(axis=0))
    assert max(opens.values()) == 2  # to describe it, and to read it


def test_thousands_of_bands_take_few_calls(run, monkeypatch):
    x = noise((3000, 4, 4), high=60000)
    np.save("in.npy", x)
    reads, read = [], reading._read
    monkeypatch.setattr(reading, "_read", lambda *a: reads.append(1) or read(*a))
    for kind, name in ((rasterio.io.DatasetWriter, "write"), (rasterio.io.DatasetReader, "read")):
        monkeypatch.setattr(kind, name, lambda *_, **__: pytest.fail("it is quadratic"))
    run("pool in.npy bands.tif -k 1 --axes 1,2")
    run("composite bands.tif -o out.npy --which which.npy")
    np.testing.assert_array_equal(np.load("which.npy"), x.argmax(axis=0))
    assert len(reads) == 1


@pytest.mark.parametrize("shape", [(1, 257, 1031), (6, 700, 515), (70, 3, 600)])
def test_overviews_in_one_pass_are_those_of_the_whole_band(run, monkeypatch, rng, shape):
    monkeypatch.setattr("maxpool.execute.tiling._TILE_BYTES", 20_000)
    x, shown = noise(shape, high=60000), rng.random(shape[1:]) < 0.3
    save("in.tif", x, mask=shown, tiled=True, blockxsize=48, blockysize=32, **UTM)
    run("overviews in.tif out.tif")
    whole = np.ma.MaskedArray(x, np.broadcast_to(~shown, shape))
    with opened("out.tif") as file:
        np.testing.assert_array_equal(file.read(), x)
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert file.tags(ns="rio_overview") == {"resampling": "max"}
        levels = len(file.overviews(1))
    for level in range(levels):
        found = valid_pixels("out.tif", overview_level=level)
        assert_same(found, adaptive_max_pool(whole, found.shape[1:], axes=(1, 2)))
    assert max(found.shape[1:]) <= 256
    with opened("out.tif", overview_level=0) as file:
        assert file.tags(1)["RESAMPLING"] == "MAX"


def test_a_chunk_that_a_halo_has_cut_is_not_decoded_again_for_its_own_tile():
    """That happens when the halos are too large to be handed on."""
    x, decoded = np.arange(30), []
    read = chunks.SharedChunks(lambda box: decoded.append(box[0].start) or x[box], (30,), (10,))
    for tile in (slice(0, 12), slice(10, 22), slice(20, 30)):
        np.testing.assert_array_equal(read((tile,)), x[tile])
    assert decoded == [0, 10, 20]


def test_raw_chunks_wait_for_h5pys_lock():
    """Not every version of h5py takes it for them."""
    dataset = Mock(**{"id.read_direct_chunk.return_value": (0, b"raw")})
    chunk = (slice(0, 1),)
    with ThreadPoolExecutor(2) as threads:
        with h5py._objects.phil:
            read = threads.submit(hdf5_chunks._raw, dataset, chunk)
            written = threads.submit(hdf5_chunks.write_raw, dataset, chunk, b"raw")
            assert not wait([read, written], 0.2).done
        assert (read.result(), written.result()) == (b"raw", None)


@pytest.mark.parametrize("words", ["-k 4", "-k 2x3 -s 3x4", "-k 5 --padding 2 --min"])
def test_large_chunks_are_pooled_in_pieces(run, small_tiles, monkeypatch, words):
    x = noise((5, 41, 50), "int16")
    zarr.create_array("in.zarr", data=x, chunks=(2, 21, 17))
    np.save("mask.npy", x[0] % 3 == 0)
    line = "pool in.zarr {0}.zarr --coords {0}.npy --offsets {0}_at.npy --mask mask.npy " + words
    run(line.format("whole"))
    monkeypatch.setattr(pieces, "_LEAST_CHUNK_BYTES", 1)
    monkeypatch.setattr(pieces, "_joined", joined := Mock(wraps=pieces._joined))
    run(line.format("pieces"))
    assert max(len(call.args[0]) for call in joined.call_args_list) >= 3
    np.testing.assert_array_equal(zarr.open("pieces.zarr"), zarr.open("whole.zarr"), strict=True)
    for suffix in (".npy", "_at.npy"):
        assert Path(f"pieces{suffix}").read_bytes() == Path(f"whole{suffix}").read_bytes()
