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

# All sources share this many bytes of cache. Beyond it the oldest chunks are evicted, and decoded
# again if needed. No tile is smaller than a chunk, so at most two tiles along each axis share it.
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
        """Return the entry for a chunk of `cells` cells, and count `reading` of them as read."""
        with self.lock:
            entry = self.entries.setdefault(key, _Entry(cells))
            self.entries.move_to_end(key)
            entry.unread -= reading
            if entry.unread <= 0:
                self.drop(key)
            return entry

    def count(self, key: _Key, size: int) -> None:
        """Record the `size` in bytes of a decoded chunk, and evict chunks beyond the budget."""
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
    """Reads any box by calling `read` only for whole `chunks`, and caching partly used ones.

    It expects each cell to be asked for `repeats` times. A wrong guess costs only time or memory.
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
            # Read directly, unless a neighbouring tile has already cached this chunk.
            if reading == cells and key not in _cache.entries:
                ready.append((wanted, self._read(part)))
                continue
            entry = _cache.claim(key, cells, reading)
            take = partial(self._take, key, entry, part, wanted)
            # Another thread is decoding this chunk, so do the other parts first.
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
    """Cover `cells` with up to three chunk-aligned slices: first partial, whole, last partial.

    Tiles form a grid, so a neighbour that shares a partial chunk has the same slices along the
    other axes.
    """
    down = (at if at == size else at - at % chunk for at in (cells.start, cells.stop))
    up = (min(at + -at % chunk, size) for at in (cells.start, cells.stop))
    return [slice(*ends) for ends in pairwise(sorted({*down, *up}))]
