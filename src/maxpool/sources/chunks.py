"""Decode each chunk once: one that a box cuts is kept until other boxes have read the rest."""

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

# For all sources together. Beyond it the oldest chunks go, and are decoded again if need be. No
# tile is smaller than a chunk, so that happens at most twice along each axis.
BUDGET = 128 << 20

_Key = tuple[object, ...]


class _Entry:
    def __init__(self, unread: int) -> None:
        self.unread = unread  # cells
        self.decoding = threading.Lock()
        self.cells: np.ndarray | None = None


class _Cache:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.entries: OrderedDict[_Key, _Entry] = OrderedDict()
        self.sizes: dict[_Key, int] = {}
        self.bytes = 0

    def claim(self, key: _Key, cells: int, reading: int) -> _Entry:
        """The entry for so many `cells`, of which the caller is `reading` some."""
        with self.lock:
            entry = self.entries.setdefault(key, _Entry(cells))
            self.entries.move_to_end(key)
            entry.unread -= reading
            if entry.unread <= 0:
                self.drop(key)
            return entry

    def count(self, key: _Key, size: int) -> None:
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
    """A `Read` that calls `read` only for boxes of whole `chunks`.

    It expects each cell to be asked for `repeats` times. Being wrong costs only time or memory.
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
            if reading == cells and key not in _cache.entries:  # else a neighbour's halo cut it
                ready.append((wanted, self._read(part)))
                continue
            entry = _cache.claim(key, cells, reading)
            take = partial(self._take, key, entry, part, wanted)
            if entry.decoding.locked():  # by another thread; there is other work meanwhile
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
    """The chunk that `cells` begin inside, the run that they cover, and the one they end inside.

    Tiles form a grid, so a neighbour that shares a cut chunk has the same run along other axes.
    """
    down = (at if at == size else at - at % chunk for at in (cells.start, cells.stop))
    up = (min(at + -at % chunk, size) for at in (cells.start, cells.stop))
    return [slice(*ends) for ends in pairwise(sorted({*down, *up}))]
