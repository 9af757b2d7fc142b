"""Cache each partly read chunk until the rest of it has been read, so that it is decoded once."""

from __future__ import annotations

import os
import threading
from collections import OrderedDict
from collections.abc import Sequence
from functools import partial
from itertools import pairwise, product
from math import prod

import numpy as np

from ..boxes import Box, Read, assembled, box_shape, overlap, within

# The size in bytes of the cache of decoded chunks, which all open inputs share. When it is full,
# the least recently used chunks are evicted, and decoded again if needed. Inputs are read in tiles
# at least as large as a chunk, so at most two tiles along each axis need the same chunk.
BUDGET = 128 << 20

_Key = tuple[object, ...]


class _Entry:
    def __init__(self, unread: int) -> None:
        self.unread = unread  # how many of the chunk's cells have not been read yet
        self.decoding = threading.Lock()
        self.cells: np.ndarray | None = None


class _Cache:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.entries: OrderedDict[_Key, _Entry] = OrderedDict()
        self.sizes: dict[_Key, int] = {}
        self.bytes = 0

    def claim(self, key: _Key, cells: int, reading: int) -> _Entry:
        """Return the cache entry of a chunk that has `cells` cells, creating it if necessary.

        The caller is about to read `reading` of those cells. Once all of them have been read, the
        entry is removed from the cache.
        """
        with self.lock:
            entry = self.entries.setdefault(key, _Entry(cells))
            self.entries.move_to_end(key)
            entry.unread -= reading
            if entry.unread <= 0:
                self.drop(key)
            return entry

    def count(self, key: _Key, size: int) -> None:
        """Add a decoded chunk's `size` in bytes to the cache's total.

        While that total exceeds `BUDGET`, evict the least recently used chunks.
        """
        with self.lock:
            if key in self.entries and key not in self.sizes:
                self.sizes[key] = size
                self.bytes += size
            while self.bytes > BUDGET:
                self.drop(next(iter(self.entries)))

    def drop(self, key: _Key) -> None:
        with self.lock:
            self.entries.pop(key, None)
            self.bytes -= self.sizes.pop(key, 0)


_cache = _Cache()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_cache.__init__)  # type: ignore[misc]


class SharedChunks:
    """Wraps the function `read` so that it is only asked for whole chunks, of the shape `chunks`.

    Calling the wrapper reads any region of the array. A chunk that the region covers only partly is
    cached until each of its cells has been requested `repeats` times. If cells are in fact
    requested more or less often, that costs only time or memory.
    """

    def __init__(
        self, read: Read, shape: Sequence[int], chunks: Sequence[int], repeats: int = 1
    ) -> None:
        self._read, self._shape, self._chunks, self._repeats = read, shape, chunks, repeats
        self._owner = object()

    def __call__(self, box: Box, repeats: int = 1) -> np.ndarray:
        ready, others = [], []
        for part in product(*map(_split, box, self._chunks, self._shape)):
            wanted = overlap(part, box)
            cells = prod(box_shape(part)) * self._repeats
            reading = prod(box_shape(wanted)) * repeats
            key = (self._owner, *((side.start, side.stop) for side in part))
            # If this request uses up all of these chunks, read them without caching. The exception
            # is a chunk that an earlier request has already put in the cache.
            if reading == cells and key not in _cache.entries:
                ready.append((wanted, self._read(part)))
                continue
            entry = _cache.claim(key, cells, reading)
            take = partial(self._take, key, entry, part, wanted)
            # If another thread is decoding this chunk, read the rest of `box` before waiting.
            if entry.decoding.locked():
                others.append(take)
            else:
                ready.append(take())
        return assembled(box, [*ready, *(take() for take in others)])

    def _take(self, key: _Key, entry: _Entry, part: Box, wanted: Box) -> tuple[Box, np.ndarray]:
        with entry.decoding:
            if entry.cells is None:
                entry.cells = self._read(part)
                _cache.count(key, entry.cells.nbytes)
        return wanted, entry.cells[within(wanted, part)]

    def close(self) -> None:
        for key in list(_cache.entries):
            if key[0] is self._owner:
                _cache.drop(key)

    __del__ = close


def _split(cells: slice, chunk: int, size: int) -> list[slice]:
    """Cover the range `cells` with up to three slices that start and end on chunk boundaries.

    They are the partly covered first chunk, all fully covered chunks together, and the partly
    covered last chunk. Requests follow a grid of tiles, so two requests that share a chunk get
    equal slices along the other axes, and therefore the same cache key.
    """
    down = (at if at == size else at - at % chunk for at in (cells.start, cells.stop))
    up = (min(at + -at % chunk, size) for at in (cells.start, cells.stop))
    return [slice(*ends) for ends in pairwise(sorted({*down, *up}))]
