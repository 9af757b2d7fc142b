"""Emit the code that writes the maxima and their positions to the output arrays."""

from __future__ import annotations

from ...llvm.vector import Number, Type, Value
from ...order import Best
from . import Kernel
from .positions import along_row, unpacked
from .windows import Tile, windows_of


class OutputRow:
    """Emits stores of maxima and their positions into output row `row`, for `tile`'s columns."""

    def __init__(self, kernel: Kernel, tile: Tile, row: Value) -> None:
        spec, columns = kernel.spec, kernel.sizes.axes[-1]
        self._kernel, self._skipped = kernel, tile.first * spec.channels
        self._pitch = columns.length * spec.channels
        self._first = row * self._pitch + self._skipped
        # Argmax positions are either flat input indices or offsets within a window. `_corner` is
        # the flat index of the top left cell of this row's first window, even if that cell is
        # padding. Subtracting it helps turn flat indices into offsets. `_base` is added in the
        # opposite case, where the kernel tracks coordinates within a window and the output needs
        # flat indices.
        self._corner = self._base = 0 - columns.before * columns.weight
        for window in windows_of(kernel, row, len(spec.rows)):
            if spec.cells.offset_bits:
                self._corner += window.start * window.axis.weight
            if spec.places:
                self._base += window.first * window.axis.weight
        self._corner -= kernel.sizes.lead

    def store(self, best: Best, cell: Number, offset: int = 0, below: Number = 0) -> None:
        """Emit a store of `best`, a vector of maxima and their positions, to the output row.

        It goes `cell + offset` elements after the tile's first column. `below` moves the store down
        by that many output rows, which is valid only if the pooling stride is 1.
        """
        best = self._kernel.order.separated(best)
        kernel, index, pointers = self._kernel, best.index, self._kernel.pointers
        if index is not None and kernel.spec.cells.offset_bits:
            index = self._offsets(index, self._skipped + cell, offset, below)
        elif index is not None:
            index = self._indices(index, self._skipped + cell, offset)
        results = kernel.order.result(best, index, kernel.spec.transfer.interim_bits)
        for output, part in zip((pointers.values, pointers.positions), results, strict=True):
            if part is not None:
                size = part.type.bytes
                row = output + self._first * size + below * (self._pitch * size)
                (row + cell * size + offset * size).store(part)

    def _windows(self, type: Type, start: Value, offset: int) -> Value:
        """Return, for each vector lane, how far its window is from the row's first window.

        The distance is a difference of argmax indices. Lane `i` belongs to element `start + offset
        + i` of the output row.
        """
        columns = self._kernel.sizes.axes[-1]
        return along_row(self._kernel, type, start, offset, columns.weight * columns.stride)

    def _indices(self, index: Value, start: Value, offset: int) -> Value:
        kernel = self._kernel
        if kernel.spec.places:
            index = unpacked(kernel, index, 32)
            return self._windows(index.type, start, offset) + self._base + index
        if kernel.spec.drifts:
            lane = kernel.k.constant(index.type, range(index.type.lanes))
            index -= lane * kernel.sizes.drift + (start + offset) * kernel.sizes.drift
        return index

    def _offsets(self, index: Value, start: Value, offset: int, below: Number) -> Value:
        kernel, spec = self._kernel, self._kernel.spec
        if spec.places:
            bits = max(index.type.bits, spec.transfer.interim_bits or spec.cells.offset_bits)
            return unpacked(kernel, index, bits) + (self._base - self._corner)
        corner = self._corner + below * kernel.sizes.axes[-2].weight
        index -= self._windows(index.type, start, offset) + corner
        return index if spec.transfer.scale == 1 else index // spec.transfer.scale
