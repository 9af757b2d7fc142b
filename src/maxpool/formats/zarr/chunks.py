"""Fetch and decode Zarr's chunks on the calling thread, with the codecs of numcodecs.

The zarr package takes twice as long, because it works through one event loop, and it reads a cut
Blosc chunk wrongly without an error. It still reads arrays that have other codecs. Its back end
zarrs takes 12 to 18% more processor time than this module, and its threads do not survive a fork.
"""

from __future__ import annotations

import json
import struct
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

_ABSENT = 2**64 - 1  # in a shard's index
_BLOSC_HEADER = struct.Struct("<12xI")  # it ends in the chunk's length
_BYTE_CODECS = {
    *("blosc", "bz2", "crc32c", "gzip", "lz4", "lzma", "zlib", "zstd"),
    *("adler32", "crc32", "fletcher32", "shuffle"),
}


class _Codecs(NamedTuple):
    """The steps that turn stored bytes into an array."""

    of_bytes: Sequence[Any]  # in the order in which they decode
    dtype: np.dtype | None  # None if the library has to do the rest
    order: Sequence[int]  # of the axes as they are stored

    def decode(self, data: Any, shape: Sequence[int]) -> np.ndarray | None:
        for codec in self.of_bytes:
            if codec.codec_id == "blosc":  # which would read past the end of a chunk that is cut
                data = ensure_contiguous_ndarray(data).view(np.uint8)
                if len(data) < _BLOSC_HEADER.size or _BLOSC_HEADER.unpack_from(data)[0] > len(data):
                    raise OSError("a chunk is truncated")
            data = codec.decode(data)
        if self.dtype is None:
            return None
        data = ensure_contiguous_ndarray(data).view(np.uint8)
        if len(data) != prod(shape) * self.dtype.itemsize:
            raise OSError("a chunk is damaged: it has the wrong length")
        stored = data.view(self.dtype).reshape([shape[axis] for axis in self.order])
        return stored.transpose(np.argsort(self.order))


class _Shards(NamedTuple):
    counts: tuple[int, ...]  # of the chunks in one
    index_place: slice  # among its bytes
    index_codecs: _Codecs


@dataclass(frozen=True)
class _Reader:
    folder: File
    by_library: Read
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    fill: np.ndarray
    key_parts: tuple[tuple[str, ...], str]  # what comes before a chunk's numbers, and between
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
        if data is None:
            return np.full(box_shape(part), self.fill)
        chunk = self.codecs.decode(data, self.chunks)
        return self.by_library(part) if chunk is None else chunk[whole_box(box_shape(part))]

    def _key(self, number: Sequence[int]) -> str:
        prefix, separator = self.key_parts
        return separator.join([*prefix, *map(str, number)])

    def _from_shards(self, numbers: Sequence[Sequence[int]]) -> Iterator[bytes | None]:
        assert self.shards
        counts, place, codecs = self.shards
        split = [tuple(zip(*map(divmod, number, counts), strict=True)) for number in numbers]
        keys = list(dict.fromkeys(self._key(shard) for shard, _ in split))
        indexes: dict[str, Any] = {
            key: None if index is None else codecs.decode(index, (*counts, 2))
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
    folder: File  # the array's own

    def __call__(self, box: Box) -> np.ndarray:
        return self._read(box)

    @cached_property
    def _read(self) -> Read:
        array, is_old = self.array, self.array.metadata.zarr_format == 2
        shape, chunks, dtype = tuple(array.shape), tuple(array.chunks), np.dtype(array.dtype)
        (described,) = self.folder.read_children([(".zarray" if is_old else "zarr.json", WHOLE)])
        if described and shape and all(shape) and dtype.kind in "biufc":
            with suppress(KeyError, TypeError, ValueError):  # an unknown codec, or a new spelling
                layout = (_format_2 if is_old else _format_3)(json.loads(bytes(described)), dtype)
                fill = np.array(0 if array.fill_value is None else array.fill_value, dtype)
                return _Reader(self.folder, array.__getitem__, shape, chunks, fill, *layout)
        return array.__getitem__


def _format_2(metadata: Any, dtype: np.dtype) -> tuple[Any, _Codecs, None]:
    listed = filter(None, [*(metadata["filters"] or ()), metadata["compressor"]])
    order = range(len(metadata["shape"]))[:: -1 if metadata["order"] == "F" else 1]
    codecs = [numcodecs.get_codec(config) for config in listed][::-1]
    separator = metadata.get("dimension_separator") or "."
    return ((), separator), _Codecs(codecs, np.dtype(metadata["dtype"]), order), None


def _format_3(metadata: Any, dtype: np.dtype) -> tuple[Any, _Codecs, _Shards | None]:
    name, options = _named(metadata["chunk_key_encoding"])
    prefix, separator = {"default": (("c",), "/"), "v2": ((), ".")}[name]
    key_parts, ndim = (prefix, options.get("separator", separator)), len(metadata["shape"])
    (name, options), *others = map(_named, metadata["codecs"])
    if metadata.get("storage_transformers") or any(n == "sharding_indexed" for n, _ in others):
        raise ValueError
    if name != "sharding_indexed":
        return key_parts, _codecs(metadata["codecs"], dtype, ndim), None
    outer = metadata["chunk_grid"]["configuration"]["chunk_shape"]
    counts = tuple(size // inner for size, inner in zip(outer, options["chunk_shape"], strict=True))
    extra = {("bytes",): 0, ("bytes", "crc32c"): 4}[
        tuple(_named(c)[0] for c in options["index_codecs"])
    ]
    if others:
        raise ValueError
    length = 16 * prod(counts) + extra
    place = slice(0, length) if options.get("index_location") == "start" else slice(-length, None)
    shards = _Shards(counts, place, _codecs(options["index_codecs"], np.dtype("u8"), ndim + 1))
    return key_parts, _codecs(options["codecs"], dtype, ndim), shards


def _codecs(listed: Sequence[Any], dtype: np.dtype, ndim: int) -> _Codecs:
    codecs, order, left = [], list(range(ndim)), list(map(_named, listed))
    while left and (name := left[-1][0].removeprefix("numcodecs.")) in _BYTE_CODECS:
        options = left.pop()[1]  # a stream of Blosc describes itself, and Zarr's words differ
        codecs.append(numcodecs.get_codec({"id": name} | ({} if name == "blosc" else options)))
    if [name for name, _ in left] not in (["bytes"], ["transpose", "bytes"]):
        return _Codecs(codecs[:1] if codecs and codecs[0].codec_id == "blosc" else [], None, order)
    ending: Any = ">" if left[-1][1].get("endian") == "big" else "<"
    return _Codecs(codecs, dtype.newbyteorder(ending), left[0][1].get("order", order))


def _named(entry: Any) -> tuple[str, dict[str, Any]]:
    return (
        (entry, {}) if isinstance(entry, str) else (entry["name"], entry.get("configuration", {}))
    )
