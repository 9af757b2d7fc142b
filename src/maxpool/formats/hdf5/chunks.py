"""Compress and decompress the chunks of NetCDF-4 and HDF5 files on many threads at once.

The HDF5 library serves one thread at a time, so it is used only to fetch the compressed bytes. This
module decodes the shuffle, deflate and checksum filters. A chunk that has other filters, or that
fails to decode here, is read by the HDF5 library instead, after a check that it decompresses to the
declared size.
"""

from __future__ import annotations

import threading
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import product
from math import prod
from typing import Any

import numpy as np

from ... import extras
from ...boxes import Box, Read, box_shape, chunks_meeting, whole_box, within
from ...engine.policy import Route
from ...forking import guard_forks, library_call
from ...handles import Handle
from ...storage.files import File
from .. import unpacking
from ..containers.variables import Variable
from ..deflate import deflated

_DEFLATE, _SHUFFLE, _FLETCHER32 = 1, 2, 3  # HDF5's identifiers for these filters
_COMPRESSORS = {
    **{_DEFLATE: "zlib", 4: "szip", 307: "bz2", 32000: "lzf"},
    **{32001: "blosc", 32004: "hdf5_lz4", 32015: "zstd"},
}
COMMON_FILTERS = {_DEFLATE, _SHUFFLE, _FLETCHER32}
# These filter pipelines are decoded here, and are listed in the order of writing. NetCDF computes
# the checksum first, and h5py computes it last.
_PIPELINES = [
    [*first, *shuffle, _DEFLATE, *last]
    for shuffle in ([], [_SHUFFLE])
    for first, last in (([], []), ([_FLETCHER32], []), ([], [_FLETCHER32]))
]
_CHECKSUM_BYTES = 4
# The byte ranges of a remote variable's chunks are looked up in advance only if it has at most this
# many chunks, since that lookup takes one request for every few dozen chunks.
_MOST_LISTED_CHUNKS = 50_000
_LEAST_COMPILED_BYTES = 16 << 20  # For a smaller variable, NumPy finishes sooner than LLVM loads.

_this_thread = threading.local()


def open_for_reading(file: File, cache_bytes: int = 1 << 20) -> Any:
    return _h5py().File(file.path or file.open(), rdcc_nbytes=cache_bytes)


def open_raw(path: Any, mode: str) -> Any:
    """Open an HDF5 file for writing, with file locking turned off.

    Locking could fail, because a process that was forked while the file was last open may still
    hold the lock.
    """
    return _h5py().File(path, mode, rdcc_nbytes=0, locking=False)


def encoded(cells: np.ndarray, chunks: Sequence[int]) -> bytes:
    """Shuffle and deflate one chunk."""
    whole = np.pad(
        cells, [(0, size - held) for size, held in zip(chunks, cells.shape, strict=True)]
    )
    planes = np.ascontiguousarray(whole).reshape(-1, 1).view(np.uint8).T.copy()
    return deflated(planes)


@lru_cache
def _h5py() -> Any:
    h5py = extras.require("h5py", "reading compressed chunks")
    guard_forks()
    return h5py


@lru_cache
def _codecs() -> tuple[Any, Any, Any]:
    """Return imagecodecs' deflate decoder, that decoder's error type, and the Fletcher-32 function.

    imagecodecs imports each codec on first use. They are imported here while forks are blocked, so
    that no child process inherits a half-finished import.
    """
    with library_call():
        codecs = extras.require("imagecodecs", "reading compressed chunks")
        return codecs.deflate_decode, codecs.DeflateError, codecs.h5checksum_fletcher32


def _h5py_lock() -> Any:
    """Return h5py's global lock, which must be held to read or write a compressed chunk directly.

    h5py 3.12 does not take the lock for those calls, and crashes if another thread frees an h5py
    object meanwhile.
    """
    return _h5py()._objects.phil


def write_raw(dataset: Any, chunk: Box, data: bytes) -> None:
    with _h5py_lock():
        dataset.id.write_direct_chunk(_corner(chunk), data)


def with_parallel_decoding(variable: Variable, handle: Handle, path: str, file: File) -> Variable:
    """Return `variable` with a reader that decompresses outside the HDF5 library's lock.

    The chunks of a remote file are fetched together, outside h5py.
    """
    if not variable.chunks:
        return variable
    decoder = _Decoder(handle, path, variable.shape, variable.chunks, variable.dtype, variable.read)
    is_listable = prod(variable.shape) <= _MOST_LISTED_CHUNKS * prod(variable.chunks)
    if file.has_latency and is_listable and len(variable.shape) > 1:
        decoder.remote = file
    return variable._replace(read=decoder)


@dataclass
class _Decoder:
    handle: Handle
    path: str
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype
    by_library: Read
    filters: list[int] | None = None  # None until the first read; empty if only HDF5 can decode
    remote: File | None = None
    # For a remote file, each chunk's byte range, keyed by the coordinates of its first cell.
    spans: dict[tuple[int, ...], tuple[int, int]] | None = None

    def __call__(self, box: Box) -> np.ndarray:
        """Read the region `box` of the variable, and decompress it.

        Each stage (fetching, inflating, unshuffling) handles all of the region's chunks at once,
        which costs less Python overhead than handling the chunks one by one.
        """
        if not all(box_shape(box)):
            return self.by_library(box)
        sides = list(map(chunks_meeting, box, self.chunks, self.shape))
        parts = list(product(*sides))
        with self.handle.use() as file:
            dataset = file.get(self.path)
            if self.filters is None:
                self.filters = self._filters(dataset)
                if self.remote and self.filters and not file.userblock_size:
                    self.spans = _spans(dataset)
            raws = (
                [_raw(dataset, part) for part in parts] if self.filters and not self.spans else []
            )
        if self.remote and self.spans:
            corners = map(_corner, parts)
            raws = self.remote.open().ranges([self.spans.get(at, (0, 0)) for at in corners])
        if not any(raws):
            return self._checked(box)
        chunks, sound = self._decoded(raws, self.filters)
        counts, ndim = [len(side) for side in sides], len(box)
        interleaved = [axis + ndim * is_inner for axis in range(ndim) for is_inner in (0, 1)]
        grid = chunks.reshape(*counts, *self.chunks).transpose(interleaved)
        cells = grid.reshape(np.multiply(counts, self.chunks))[whole_box(box_shape(box))]
        for part, is_sound in zip(parts, sound, strict=True):
            if not is_sound:
                cells[within(part, box)] = self._checked(part)
        return cells

    def _checked(self, box: Box) -> np.ndarray:
        """Read the region `box` with the HDF5 library's own decoders.

        First check that its chunks decompress to their declared size, which the library does not.
        """
        with self.handle.use() as file:
            group, _, name = self.path.rpartition("/")
            dataset = file.get(f"{group}/_nc4_non_coord_{name}", file.get(self.path))
            # A complex variable may be stored with an extra last axis for its real and imaginary
            # parts. So extend `box` over any axes that it lacks.
            check_chunks(dataset, (*box, *whole_box(dataset.shape[len(box) :])))
        return self.by_library(box)

    def _filters(self, dataset: Any) -> list[int]:
        """Return the IDs of the dataset's HDF5 filters, or [] if only HDF5 itself can decode it.

        The dataset must also match the variable's shape, chunks and dtype. It may not, since NetCDF
        can store a variable under another name, or with fewer records than it reports.
        """
        described = (getattr(dataset, key, None) for key in ("shape", "chunks", "dtype"))
        if tuple(described) != (self.shape, self.chunks, self.dtype):
            return []
        if self.dtype.char not in "bBhHiIlLqQefd":
            return []
        listed = listed_filters(dataset)
        numbers = [number for number, *_ in listed]
        is_usual = dataset.id.get_type() == _h5py().h5t.py_create(self.dtype)
        is_usual &= all(v == (self.dtype.itemsize,) for n, _, v, _ in listed if n == _SHUFFLE)
        return numbers if is_usual and numbers in _PIPELINES else []

    def _decoded(
        self, raws: list[bytes | None], filters: list[int]
    ) -> tuple[np.ndarray, list[bool]]:
        """Decompress the chunks `raws` into a 2-D array that has one flattened chunk in each row.

        Also return a flag for each chunk, which is False if it could not be decoded.
        """
        inflate_into, deflate_error, fletcher32 = _codecs()
        width, size = self.dtype.itemsize, prod(self.chunks) * self.dtype.itemsize
        shuffles, has_inner_sum = _SHUFFLE in filters and width > 1, filters[0] == _FLETCHER32
        rows = np.empty((len(raws), size + _CHECKSUM_BYTES * has_inner_sum), np.uint8)
        inflated = _scratch(rows.size).reshape(rows.shape) if shuffles else rows

        def is_checked(data: Any) -> bool:
            data = np.frombuffer(data, np.uint8)
            stored = int.from_bytes(data[-_CHECKSUM_BYTES:], "little")
            return fletcher32(data[:-_CHECKSUM_BYTES]) == stored

        def inflate(raw: bytes | None, out: np.ndarray) -> bool:
            if not raw or (filters[-1] == _FLETCHER32 and not is_checked(raw)):
                return False
            try:
                length = len(inflate_into(raw, out=out))
            except (deflate_error, ValueError):
                return False
            if length != len(out):  # The HDF5 library would silently invent the missing cells.
                raise OSError("a chunk is damaged: it has the wrong length")
            return True

        sound = list(map(inflate, raws, inflated))
        if shuffles:
            is_large = prod(self.shape) * width >= _LEAST_COMPILED_BYTES
            (_route(width, *rows.shape) if is_large else partial(_unshuffle, width))(inflated, rows)
        if has_inner_sum:
            sound = [
                is_sound and is_checked(row) for is_sound, row in zip(sound, rows, strict=True)
            ]
        return rows[:, :size].view(self.dtype), sound


def check_chunks(dataset: Any, box: Box) -> None:
    """Refuse a chunk in `box` that does not unpack to its declared size."""
    size = prod(dataset.chunks) * dataset.id.get_type().get_size()
    filters, is_text = listed_filters(dataset), dataset.dtype.hasobject
    # A reference to a variable-length string takes 16 bytes in a file, not 8 as in memory.
    most = unpacking.room_for(size * (1 + is_text))
    for chunk in product(*map(chunks_meeting, box, dataset.chunks, dataset.shape)):
        if stored := _stored(dataset, chunk):
            applied = [each for at, each in enumerate(filters) if not stored[0] >> at & 1]
            if _unpacked_length(stored[1], applied, most) not in (None, size) and not is_text:
                raise OSError("a chunk is damaged: it has the wrong length")


def _corner(chunk: Box) -> tuple[int, ...]:
    """Return a chunk's first cell, by which HDF5 identifies the chunk."""
    return tuple(side.start for side in chunk)


def _spans(dataset: Any) -> dict[tuple[int, ...], tuple[int, int]]:
    """Map the coordinates of each chunk's first cell to the chunk's byte range in the file.

    Chunks that HDF5 stored without one of the dataset's filters are left out. The result is empty
    if the dataset has exactly one unlimited axis and it is not the first, since HDF5 then reports
    wrong chunk coordinates.
    """
    if dataset.maxshape.count(None) == 1 and dataset.maxshape[0] is not None:
        return {}
    found: list[Any] = []
    dataset.id.chunk_iter(found.append)
    sound = (chunk for chunk in found if not chunk.filter_mask)
    return {c.chunk_offset: (c.byte_offset, c.byte_offset + c.size) for c in sound}


def listed_filters(dataset: Any) -> list[Any]:
    """Return the number, flags, options and name of each filter, in the order of writing."""
    options = dataset.id.get_create_plist()
    return [options.get_filter(at) for at in range(options.get_nfilters())]


def _unpacked_length(data: Any, filters: Sequence[Any], most: int) -> int | None:
    """Return the length in bytes of the chunk `data` after undoing its HDF5 `filters`.

    Decompression may produce at most `most` bytes. Return None if the length cannot be found, as
    for a filter that only the HDF5 library can decode.
    """
    for number, _, options, _ in reversed(filters):
        codec = _COMPRESSORS.get(number, "")
        unpacking.check_header(codec, data, most)
        if number == _FLETCHER32:
            data = data[:-_CHECKSUM_BYTES]
        elif number == _SHUFFLE:
            shuffled = np.frombuffer(data, np.uint8)[None]
            _unshuffle(options[0] if options else 1, shuffled, rows := np.empty_like(shuffled))
            data = rows[0]
        elif codec not in unpacking.COMPRESSORS:
            return None
        else:
            try:
                data = unpacking.unpacked(codec, data, most)
            except zlib.error:
                # HDF5 can be told to store partial chunks at the array's edges uncompressed, so
                # this chunk need not be damaged.
                return None
    return len(data)


def _stored(dataset: Any, chunk: Box) -> tuple[int, bytes] | None:
    """Return a chunk's mask of skipped filters and its raw bytes, or None if it is not stored."""
    with suppress(RuntimeError, OSError, ValueError), _h5py_lock():
        return dataset.id.read_direct_chunk(_corner(chunk))
    return None


def _raw(dataset: Any, chunk: Box) -> bytes | None:
    """Return a chunk's compressed bytes as they are in the file.

    Return None if the chunk is absent or unreadable, or if HDF5 stored it without applying one of
    the dataset's filters.
    """
    skipped, raw = _stored(dataset, chunk) or (0, None)
    return None if skipped else raw


def _scratch(size: int) -> np.ndarray:
    """Return this thread's buffer. Fresh memory would cost a page fault for every 4 kB."""
    if len(getattr(_this_thread, "scratch", ())) < size:
        _this_thread.scratch = np.empty(size, np.uint8)
    return _this_thread.scratch[:size]


def _unshuffle(width: int, shuffled: np.ndarray, out: np.ndarray, done: int = 0) -> None:
    """Undo HDF5's shuffle filter on each row, from cell `done` on.

    A shuffled row holds all its cells' first bytes, then all their second bytes, and so on, and
    then any leftover bytes.
    """
    count = out.shape[1] // width
    for at in range(width):
        out[:, done * width + at : count * width : width] = shuffled[
            :, at * count + done : (at + 1) * count
        ]
    out[:, count * width :] = shuffled[:, count * width :]


@lru_cache(16)
def _route(width: int, rows: int, length: int) -> Route:
    def compile() -> Callable[[np.ndarray, np.ndarray], None]:
        from ...engine.cpu import unshuffling

        kernel, done = unshuffling.prepare(width, rows, length)

        def run(shuffled: np.ndarray, out: np.ndarray) -> None:
            kernel(shuffled, out)
            _unshuffle(width, shuffled, out, done)

        return run

    return Route(None, compile, partial(_unshuffle, width))
