"""Fetch and decode Zarr's chunks on the calling thread, with the codecs of numcodecs.

The zarr package takes twice as long, because it works through one event loop, and it returns wrong
data for a truncated Blosc chunk without an error. It is still used for arrays of text and for
codecs that this module cannot decode, after this module has checked each chunk for damage.

The Rust library zarrs is not used, although it is as fast on large chunks and up to five times as
fast on small ones. It hangs in a process that is forked after a read, and it cannot read through
maxpool's storage interface, so URLs would still need this module.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numcodecs
import numpy as np
from numcodecs.compat import ensure_contiguous_ndarray

from ...boxes import Box, Read, assembled, box_shape, chunks_in, whole_box
from ...storage.files import WHOLE, File
from .. import unpacking

_ABSENT = 2**64 - 1  # A shard's index marks an absent chunk with this number.
_WIDEST_CELL_BYTES = 16  # A filter may store a cell in a wider type, up to this size.
# Text has no declared size. A chunk of text may unpack to the first number of bytes for each cell,
# or to the second number in all if that is more.
_TEXT_CELL_BYTES, _LEAST_TEXT_BYTES = 256, 64 << 20
_BYTE_CODECS = {
    *("blosc", "bz2", "crc32c", "gzip", "lz4", "lzma", "zlib", "zstd"),
    *("adler32", "crc32", "fletcher32", "shuffle"),
}


class _Codecs(NamedTuple):
    """The steps that turn stored bytes into an array."""

    of_bytes: Sequence[Any]  # the bytes-to-bytes codecs, in the order in which they decode
    dtype: np.dtype | None  # the stored dtype, or None if only the zarr package can finish decoding
    order: Sequence[int]  # the order in which the axes are stored
    cell_bytes: int | None  # the most bytes that a cell takes before compression; None for text
    # The shard layout, if the decoded bytes are a shard of smaller chunks. `decode` then only
    # checks those chunks, and leaves reading them to the zarr package.
    shards: _Shards | None = None

    def decode(self, data: Any, shape: Sequence[int]) -> np.ndarray | None:
        """Decode the stored bytes `data` of one chunk into an array of `shape`.

        If the chunk has a codec or dtype that only the zarr package can decode, check it for damage
        and return None.
        """
        size = prod(shape) * (self.cell_bytes or _TEXT_CELL_BYTES)
        most = unpacking.room_for(size if self.cell_bytes else max(size, _LEAST_TEXT_BYTES))
        for codec in self.of_bytes:
            data = _decoded(codec, data, most)
        data = ensure_contiguous_ndarray(data).view(np.uint8)
        if self.shards:
            self.shards.check(data)
        elif not self.cell_bytes and int.from_bytes(data[:4], "little") != prod(shape):
            raise OSError("a chunk is damaged: it has the wrong number of texts")
        if self.dtype is None:
            return None
        if len(data) != prod(shape) * self.dtype.itemsize:
            raise OSError("a chunk is damaged: it has the wrong length")
        stored = data.view(self.dtype).reshape([shape[axis] for axis in self.order])
        return stored.transpose(np.argsort(self.order))


def _decoded(codec: Any, data: Any, most: int) -> Any:
    name = codec.codec_id
    if name in _BYTE_CODECS:
        data = ensure_contiguous_ndarray(data).view(np.uint8)
        unpacking.check_header(name, data, most)
    if name not in unpacking.COMPRESSORS:
        return codec.decode(data)
    options = {"format": codec.format, "filters": codec.filters} if name == "lzma" else {}
    return unpacking.unpacked(name, data, most, **options)


class _Shards(NamedTuple):
    counts: tuple[int, ...]  # the number of chunks in a shard, along each axis
    index_place: slice  # where the index lies among a shard's bytes
    index_codecs: _Codecs
    chunks: Sequence[int]
    codecs: _Codecs  # the codecs of the chunks inside a shard

    def spans(self, data: Any) -> Any:
        """Decode a shard's index into the start and the length of each chunk."""
        return self.index_codecs.decode(data, (*self.counts, 2))

    def check(self, shard: np.ndarray) -> None:
        for start, length in self.spans(shard[self.index_place]).reshape(-1, 2).tolist():
            if start != _ABSENT:
                self.codecs.decode(shard[start : start + length], self.chunks)


@dataclass(frozen=True)
class _Reader:
    folder: File
    by_library: Read
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    fill: Any
    # How a chunk's file name is built: a prefix and a separator. (("c",), "/") gives "c/0/1".
    key_parts: tuple[tuple[str, ...], str]
    codecs: _Codecs
    shards: _Shards | None

    def __call__(self, box: Box) -> np.ndarray:
        parts = chunks_in(box, self.chunks, self.shape)
        numbers = [[s.start // n for s, n in zip(part, self.chunks, strict=True)] for part in parts]
        if self.shards:
            stored: Iterable[bytes | None] = self._from_shards(numbers)
        else:
            stored = self.folder.read_children([(self._key(number), WHOLE) for number in numbers])
        return assembled(box, zip(parts, map(self._decoded, parts, stored), strict=True))

    def _decoded(self, part: Box, data: bytes | None) -> np.ndarray:
        if data is None and self.codecs.dtype is not None:
            return np.full(box_shape(part), self.fill, self.codecs.dtype)
        chunk = None if data is None else self.codecs.decode(data, self.chunks)
        return self.by_library(part) if chunk is None else chunk[whole_box(box_shape(part))]

    def _key(self, number: Sequence[int]) -> str:
        prefix, separator = self.key_parts
        return separator.join([*prefix, *map(str, number)]) or "0"

    def _from_shards(self, numbers: Sequence[Sequence[int]]) -> Iterator[bytes | None]:
        assert self.shards
        counts, place = self.shards.counts, self.shards.index_place
        split = [tuple(zip(*map(divmod, number, counts), strict=True)) for number in numbers]
        keys = list(dict.fromkeys(self._key(shard) for shard, _ in split))
        indexes: dict[str, Any] = {
            key: None if index is None else self.shards.spans(index)
            for key, index in zip(
                keys, self.folder.read_children([(key, place) for key in keys]), strict=True
            )
        }
        wanted: list[tuple[str, slice] | None] = []
        for shard, inner in split:
            index = indexes[key := self._key(shard)]
            start, length = (_ABSENT, _ABSENT) if index is None else index[inner].tolist()
            wanted.append(
                None if start == length == _ABSENT else (key, slice(start, start + length))
            )
        fetched = iter(self.folder.read_children(list(filter(None, wanted))))
        for each in wanted:
            data = next(fetched) if each else None
            if each and (data is None or len(data) < each[1].stop - each[1].start):
                raise OSError(f"the shard {each[0]} is truncated")
            yield data


@dataclass
class ArrayReader:
    """Reads boxes of whole chunks of a zarr `array`. It looks at the codecs when first used."""

    array: Any
    folder: File  # the folder that holds this array's chunks

    def __call__(self, box: Box) -> np.ndarray:
        return self._read(box)

    @cached_property
    def _read(self) -> Read:
        array, is_old = self.array, self.array.metadata.zarr_format == 2
        shape, chunks, dtype = tuple(array.shape), tuple(array.chunks), np.dtype(array.dtype)
        (described,) = self.folder.read_children([(".zarray" if is_old else "zarr.json", WHOLE)])
        if described and all(shape):
            # Leave an unknown codec or a newer metadata layout to the zarr package.
            with suppress(KeyError, TypeError, ValueError):
                layout = (_format_2 if is_old else _format_3)(json.loads(bytes(described)), dtype)
                fill = 0 if array.fill_value is None else array.fill_value
                return _Reader(self.folder, array.__getitem__, shape, chunks, fill, *layout)
        return array.__getitem__


def _format_2(metadata: Any, dtype: np.dtype) -> tuple[Any, _Codecs, None]:
    listed = [*filter(None, [*(metadata.get("filters") or ()), metadata.get("compressor")])][::-1]
    if "pickle" in (names := [config["id"] for config in listed]):
        raise OSError("its chunks are pickled, and unpickling them could run any code")
    order = range(len(metadata["shape"]))[:: -1 if metadata["order"] == "F" else 1]
    codecs = [numcodecs.get_codec(config) for config in listed if config["id"][:5] != "vlen-"]
    stored = np.dtype(metadata["dtype"]) if dtype.kind in "biufc" else None
    key_parts = (), metadata.get("dimension_separator") or "."
    return key_parts, _Codecs(codecs, stored, order, _cell_bytes(dtype, names)), None


def _format_3(metadata: Any, dtype: np.dtype) -> tuple[Any, _Codecs, _Shards | None]:
    name, options = _named(metadata["chunk_key_encoding"])
    prefix, separator = {"default": (("c",), "/"), "v2": ((), ".")}[name]
    key_parts = prefix, options.get("separator", separator)
    if metadata.get("storage_transformers"):
        raise ValueError
    outer = metadata["chunk_grid"]["configuration"]["chunk_shape"]
    codecs = _codecs(metadata["codecs"], dtype, outer)
    # If sharding is the only codec, each chunk can be fetched by its byte range.
    if codecs.shards and len(metadata["codecs"]) == 1:
        return key_parts, codecs.shards.codecs, codecs.shards
    return key_parts, codecs, None


def _codecs(listed: Sequence[Any], dtype: np.dtype, shape: Sequence[int]) -> _Codecs:
    codecs, order, left = [], list(range(len(shape))), list(map(_named, listed))
    while left and (name := left[-1][0].removeprefix("numcodecs.")) in _BYTE_CODECS:
        # Pass no options to Blosc. It reads them from each chunk's header when decoding, and Zarr 3
        # spells them differently from numcodecs.
        options = left.pop()[1]
        codecs.append(numcodecs.get_codec({"id": name} | ({} if name == "blosc" else options)))
    names, options = [name for name, _ in left], left[-1][1]
    if names[-1] == "sharding_indexed":
        for turn in (options["order"] for name, options in left if name == "transpose"):
            shape = [shape[axis] for axis in turn]
        shards = _shards(options, dtype, shape)
        cell_bytes = _cell_bytes(dtype, ["vlen-"] if dtype.kind in "OT" else names)
        return _Codecs(codecs, None, order, cell_bytes, shards)
    if names not in (["bytes"], ["transpose", "bytes"]) or dtype.kind not in "biufc":
        return _Codecs(codecs, None, order, _cell_bytes(dtype, names))
    ending: Any = ">" if options.get("endian") == "big" else "<"
    return _Codecs(
        codecs, dtype.newbyteorder(ending), left[0][1].get("order", order), dtype.itemsize
    )


def _shards(options: Any, dtype: np.dtype, shape: Sequence[int]) -> _Shards:
    chunks, listed = options["chunk_shape"], options["index_codecs"]
    counts = tuple(size // inner for size, inner in zip(shape, chunks, strict=True))
    checksum = {("bytes",): 0, ("bytes", "crc32c"): 4}[tuple(_named(c)[0] for c in listed)]
    length = 16 * prod(counts) + checksum
    place = slice(0, length) if options.get("index_location") == "start" else slice(-length, None)
    of_index = _codecs(listed, np.dtype("u8"), (*counts, 2))
    return _Shards(counts, place, of_index, chunks, _codecs(options["codecs"], dtype, chunks))


def _cell_bytes(dtype: np.dtype, codecs: Sequence[str]) -> int | None:
    if any(name.startswith("vlen-") for name in codecs):
        return None
    return dtype.itemsize + (0 if set(codecs) <= _BYTE_CODECS else 2 * _WIDEST_CELL_BYTES)


def _named(entry: Any) -> tuple[str, dict[str, Any]]:
    return (
        (entry, {}) if isinstance(entry, str) else (entry["name"], entry.get("configuration", {}))
    )
