"""Keep the chunks that were read last, because a box that cuts one shares it with the next box."""

from __future__ import annotations

import threading
from functools import lru_cache
from itertools import product
from math import prod
from typing import Any

import numpy as np

from ...adapters.pieces import split
from ..source import Box, box_shape

# A tile holds enough smaller chunks that few of them are cut, and Zarr reads those faster at once.
_LEAST_CHUNK_BYTES = 1 << 20
_KEPT_BYTES = 96 << 20


class _Chunk:
    """Read by the first thread that asks for it, while the others wait."""

    def __init__(self, number: tuple[int, ...]) -> None:
        self._number = number
        self._lock = threading.Lock()
        self._cells: np.ndarray | None = None

    def cells(self, array: Any) -> np.ndarray:
        with self._lock:
            if self._cells is None:
                sides = zip(self._number, array.chunks, strict=True)
                self._cells = array[tuple(slice(i * size, (i + 1) * size) for i, size in sides)]
            return self._cells


class RecentChunks:
    def __init__(self, array: Any) -> None:
        self._array = array
        self._chunk_bytes = prod(array.chunks) * array.dtype.itemsize
        self._chunk = lru_cache(_KEPT_BYTES // self._chunk_bytes)(_Chunk)

    def read(self, box: Box) -> np.ndarray:
        array = self._array
        axes = list(zip(box, array.chunks, array.shape, strict=True))
        cuts = any(s.start % size or (s.stop % size and s.stop < end) for s, size, end in axes)
        if not cuts or not _LEAST_CHUNK_BYTES <= self._chunk_bytes <= _KEPT_BYTES:
            return array[box]
        cells = np.empty(box_shape(box), array.dtype)
        for pieces in product(*(split(s, range(0, end + size, size)) for s, size, end in axes)):
            number, cut, place = zip(*pieces, strict=True)
            cells[place] = self._chunk(number).cells(array)[cut]
        return cells
