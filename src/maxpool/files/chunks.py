"""Keep the chunks that were read last, because a box that cuts one shares it with the next box."""

from __future__ import annotations

import threading
from functools import lru_cache
from itertools import product
from math import prod

import numpy as np

from ..adapters.pieces import split
from .formats.containers.variables import Variable
from .source import Box, box_shape

# A tile holds enough smaller chunks that few of them are cut, and those are read faster at once.
_LEAST_CHUNK_BYTES = 1 << 20
_KEPT_BYTES = 96 << 20


class _Chunk:
    """Read by the first thread that asks for it, while the others wait."""

    def __init__(self, number: tuple[int, ...]) -> None:
        self._number = number
        self._lock = threading.Lock()
        self._cells: np.ndarray | None = None

    def cells(self, variable: Variable) -> np.ndarray:
        with self._lock:
            if self._cells is None:
                sides = zip(self._number, variable.chunks or (), variable.shape, strict=True)
                box = tuple(slice(i * size, min((i + 1) * size, end)) for i, size, end in sides)
                self._cells = variable.read(box)
            return self._cells


class RecentChunks:
    def __init__(self, variable: Variable) -> None:
        self._variable = variable
        chunk_bytes = prod(variable.chunks or (0,)) * variable.dtype.itemsize
        self._keeps = _LEAST_CHUNK_BYTES <= chunk_bytes <= _KEPT_BYTES
        self._chunk = lru_cache(_KEPT_BYTES // max(chunk_bytes, 1))(_Chunk)

    def __reduce__(self) -> tuple[type, tuple[Variable]]:
        return RecentChunks, (self._variable,)

    def read(self, box: Box) -> np.ndarray:
        variable = self._variable
        axes = list(zip(box, variable.chunks or (), variable.shape, strict=False))
        cuts = any(s.start % size or (s.stop % size and s.stop < end) for s, size, end in axes)
        if not (cuts and self._keeps):
            return variable.read(box)
        cells = np.empty(box_shape(box), variable.dtype)
        for pieces in product(*(split(s, range(0, end + size, size)) for s, size, end in axes)):
            number, cut, place = zip(*pieces, strict=True)
            cells[place] = self._chunk(number).cells(variable)[cut]
        return cells
