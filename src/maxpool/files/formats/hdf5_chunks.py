"""Code the chunks of NetCDF-4 and HDF5 on all threads. Their library serves one at a time.

It still fetches the raw bytes, and reads whatever has other filters or is not as expected.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib.util import find_spec
from math import prod
from typing import Any

import numpy as np

from ... import extras
from ...engine.policy import Route
from ..boxes import Box, box_shape, chunks_in, whole_box, within
from ..handles import Handle, guard_forks, library_call
from ..source import Opening, Read
from .containers.variables import Variable

_DEFLATE, _SHUFFLE, _FLETCHER32 = 1, 2, 3  # HDF5's numbers for them
DEFLATE_LEVEL = 1
_CHECKSUM_BYTES = 4
_LEAST_CHUNK_BYTES = 4096  # with less, Python takes longer over a chunk than zlib does
_LEAST_COMPILED_BYTES = 16 << 20  # of a variable; NumPy unshuffles less before LLVM has loaded

_this_thread = threading.local()


def raw_handle(opening: Opening, path: str) -> Handle:
    """For a NetCDF-4 file at `path`, whose own library gives no raw chunks. It opens when used."""
    return opening.cleanup.enter_context(closing(Handle(partial(open_raw, path), serial=True)))


def open_raw(path: Any, mode: str = "r") -> Any:
    """Without a lock on the file: a forked child may still hold that of its last writer."""
    return _h5py().File(path, mode, rdcc_nbytes=0, locking=None if mode == "r" else False)


def encoded(cells: np.ndarray, chunks: Sequence[int]) -> bytes:
    """One chunk, shuffled and deflated."""
    whole = np.pad(
        cells, [(0, size - held) for size, held in zip(chunks, cells.shape, strict=True)]
    )
    planes = np.ascontiguousarray(whole).reshape(-1, 1).view(np.uint8).T.copy()
    return extras.require("imagecodecs", "writing NetCDF").deflate_encode(planes, DEFLATE_LEVEL)


@lru_cache
def _h5py() -> Any:
    with library_call():
        h5py = extras.require("h5py", "reading compressed chunks")
    guard_forks()
    return h5py


def with_parallel_decoding(variable: Variable, handle: Handle, path: str) -> Variable:
    """`handle` gives the file in h5py, where the variable has this `path`."""
    chunk_bytes = prod(variable.chunks or (0,)) * variable.dtype.itemsize
    suits = variable.compressed and variable.dtype.kind in "iuf" and len(variable.shape) > 1
    if not (suits and chunk_bytes >= _LEAST_CHUNK_BYTES and find_spec("h5py")):
        return variable
    assert variable.chunks
    decoder = _Decoder(handle, path, variable.shape, variable.chunks, variable.dtype, variable.read)
    return variable._replace(read=decoder)


@dataclass
class _Decoder:
    handle: Handle
    path: str
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype
    by_library: Read
    filters: list[int] | None = None  # once known; empty if the library has to decode

    def __call__(self, box: Box) -> np.ndarray:
        parts = chunks_in(box, self.chunks, self.shape)
        with self.handle.use() as file:
            dataset = file.get(self.path)
            if self.filters is None:
                self.filters = self._filters(dataset)
            raws = [_raw(dataset, part) for part in parts] if self.filters else []
        if not any(raws):
            return self.by_library(box)
        cells = np.empty(box_shape(box), self.dtype)
        for part, raw in zip(parts, raws, strict=True):
            place = cells[within(part, box)]
            is_direct = place.shape == self.chunks and place.flags.c_contiguous
            chunk = place if is_direct else np.empty(self.chunks, self.dtype)
            if not (raw and self._decode(*raw, chunk.reshape(-1).view(np.uint8))):
                place[...] = self.by_library(part)
            elif not is_direct:
                place[...] = chunk[whole_box(place.shape)]
        return cells

    def _filters(self, dataset: Any) -> list[int]:
        """NetCDF may store a variable under another name, or shorter than it shows it."""
        described = (getattr(dataset, key, None) for key in ("shape", "chunks", "dtype"))
        if tuple(described) != (self.shape, self.chunks, self.dtype):
            return []
        options = dataset.id.get_create_plist()
        listed = [options.get_filter(at) for at in range(options.get_nfilters())]
        numbers = [number for number, *_ in listed]
        is_usual = dataset.id.get_type() == _h5py().h5t.py_create(self.dtype)
        is_usual &= all(v == (self.dtype.itemsize,) for n, _, v, _ in listed if n == _SHUFFLE)
        is_usual &= len(set(numbers)) == len(numbers)
        return (
            numbers
            if is_usual and {_DEFLATE} <= set(numbers) <= {_DEFLATE, _SHUFFLE, _FLETCHER32}
            else []
        )

    def _decode(self, skipped: int, raw: bytes, out: np.ndarray) -> bool:
        """Whether the chunk is sound. A set bit of `skipped` stands for a filter left out."""
        codecs = extras.require("imagecodecs", "reading compressed chunks")
        data = np.frombuffer(raw, np.uint8)
        used = [number for at, number in enumerate(self.filters or ()) if not skipped >> at & 1]
        for at in reversed(range(len(used))):
            size = len(out) + _CHECKSUM_BYTES * (_FLETCHER32 in used[:at])  # before this filter
            if used[at] == _FLETCHER32:
                data, stored = data[:-_CHECKSUM_BYTES], data[-_CHECKSUM_BYTES:]
                if codecs.h5checksum_fletcher32(data) != int.from_bytes(stored, "little"):
                    return False
            elif used[at] == _DEFLATE:
                try:
                    inflated = codecs.deflate_decode(data, out=_scratch(size) if at else out)
                except (codecs.DeflateError, ValueError):
                    return False
                data = np.frombuffer(inflated, np.uint8)
                if len(data) != size:
                    raise OSError("a chunk is damaged: it has the wrong length")
            elif len(data) == size:
                data = self._unshuffled(data, np.empty(size, np.uint8) if at else out)
            else:
                return False
        if len(data) == len(out) and not np.may_share_memory(data, out):
            out[...] = data
        return len(data) == len(out)

    def _unshuffled(self, data: np.ndarray, out: np.ndarray) -> np.ndarray:
        width = self.dtype.itemsize
        count = len(data) // width
        is_large = prod(self.shape) * width >= _LEAST_COMPILED_BYTES
        transpose = _route(width, count) if is_large else _transpose
        transpose(data[: count * width].reshape(width, -1), out[: count * width].reshape(-1, width))
        out[count * width :] = data[count * width :]
        return out


def _raw(dataset: Any, chunk: Box) -> tuple[int, bytes] | None:
    """None if it was never written, or cannot be had."""
    try:
        return dataset.id.read_direct_chunk(tuple(side.start for side in chunk))
    except (RuntimeError, OSError, ValueError):
        return None


def _scratch(size: int) -> np.ndarray:
    """This thread's own. Fresh memory would cost a page fault for every 4 kB."""
    if len(getattr(_this_thread, "scratch", ())) < size:
        _this_thread.scratch = np.empty(size, np.uint8)
    return _this_thread.scratch[:size]


def _transpose(planes: np.ndarray, cells: np.ndarray) -> None:
    for at, plane in enumerate(planes):
        cells[:, at] = plane


@lru_cache(16)
def _route(width: int, count: int) -> Route:
    def compile() -> Callable[..., None] | None:
        from ...engine.cpu import unshuffling

        return unshuffling.prepare(width, count)

    return Route(None, compile, _transpose)
