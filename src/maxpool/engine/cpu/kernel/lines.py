"""The two kinds of row that a kernel loads vectors from: input rows, and scratch row buffers.

Both implement the `Line` protocol, and return values together with their indices.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from ...llvm.vector import Number, Type, Value
from ...order import Best
from . import Kernel, reading
from .positions import along_row

CACHE_LINE = 64
AHEAD = 2048  # Prefetch this many bytes ahead, which is enough to hide memory latency.
_ALONG = 512  # Prefetch this many bytes ahead in each row when many rows are read together.


class Line(Protocol):
    def load(self, offset: Number, lanes: int) -> Best: ...

    def beyond(self, cells: Number) -> Line:
        """Return a view of this row that starts `cells` elements later, like `row[cells:]`.

        Loads at constant offsets from the new start then share their address arithmetic.
        """

    def prefetch(self, offset: Number, cells: int) -> None:
        """Emit prefetches for a loop whose current iteration reads `cells` cells at `offset`."""


class Row(NamedTuple):
    """A row of the input: its address, and the index of its first cell."""

    address: Value
    index: Number  # type: ignore[assignment]  # hides tuple.index
    # The address of the same row in a second array, if there is one. That array is either the mask,
    # or the argmax positions that an earlier pooling pass wrote.
    beside: Value | None = None


class InputRows:
    """Presents several input rows as one: each load returns their elementwise maximum.

    A load at offset 0 reads from element `start` of each of the `rows`.
    """

    def __init__(self, kernel: Kernel, rows: Sequence[Row], start: Number) -> None:
        self._kernel, self._whole_rows, self._start = kernel, rows, start
        spec, size = kernel.spec, kernel.order.stored.bytes
        self._side = Type("i", 8 * spec.transfer.side_bytes(spec.cells))
        self._rows = []
        for at, index, beside in rows:
            if beside is not None:
                beside = reading.advanced(
                    beside, start, self._side.bytes, spec.side_strides, spec.channels
                )
            self._rows.append(
                Row(reading.advanced(at, start, size, spec.strides, spec.channels), index, beside)
            )

    def beyond(self, cells: Number) -> Line:
        return InputRows(self._kernel, self._whole_rows, self._start + cells)

    def prefetch(self, offset: Number, cells: int) -> None:
        """Prefetch the input that later loop iterations will read.

        Upcoming rows are prefetched in address order, because memory delivers that twice as fast.
        """
        _, spec, sizes, order, *_ = self._kernel
        for row in self._rows if spec.prefetches_along else ():
            (row.address + offset * order.stored.bytes + _ALONG).prefetch()
        unrolled, pace = spec.rows[-1].unrolled, spec.prefetched * order.stored.bytes
        for last in self._rows[unrolled - 1 :: unrolled]:
            for line in range(0, cells * pace, CACHE_LINE):
                (last.address + sizes.axes[-2].step + offset * pace + (AHEAD + line)).prefetch()

    def load(self, offset: Number, lanes: int) -> Best:
        return self.located(self.folded(offset, lanes), offset)

    def folded(self, offset: Number, lanes: int) -> Best:
        """Load a vector at `offset` from each input row, and return their elementwise maximum.

        The indices in the result identify only the row. `located` adds the column to them.
        """
        candidates = [self._read(row, offset, lanes) for row in self._rows]
        return self._kernel.order.merge(candidates, self._kernel.spec.in_order)

    def _read(self, row: Row, offset: Number, lanes: int) -> Best:
        spec, order = self._kernel.spec, self._kernel.order
        raw = reading.load(
            row.address, offset, order.stored.times(lanes), spec.strides, spec.channels
        )
        if row.beside is None:
            return order.candidates(raw, row.index)
        side = reading.load(
            row.beside, offset, self._side.times(lanes), spec.side_strides, spec.channels
        )
        if not spec.transfer.carried_bits:
            return order.candidates(raw, row.index, side.compare("ne", 0))
        assert order.index is not None
        index = side.to(order.index.times(lanes)) * spec.transfer.scale + row.index
        return order.candidates(raw, index, side < 0 if spec.cells.masked else None)

    def located(self, best: Best, offset: Number) -> Best:
        """Complete the argmax indices in the vector of maxima `best`, by adding each lane's column.

        On entry the indices identify only the row. `best` was loaded at `offset` along the row.
        """
        kernel, order = self._kernel, self._kernel.order
        if order.index is None or kernel.spec.places:
            return best
        type, weight = order.index.times(best.lanes), kernel.sizes.axes[-1].weight
        return order.further(best, along_row(kernel, type, self._start, offset, weight))


class ScratchLine:
    """A row buffer in scratch memory, viewed from element `start` on.

    `number` selects one of the thread's buffers. A buffer holds an array of values, followed by an
    array of their indices if the kernel keeps those separately.
    """

    def __init__(self, kernel: Kernel, number: Number, start: Number = 0) -> None:
        cells, pitch = kernel.spec.cells, kernel.sizes.pitch
        self._kernel, self._number, self._start = kernel, number, start
        self._types = [part.type for part in kernel.order.nothing(1) if part is not None]
        base = kernel.pointers.scratch + number * (pitch * cells.scratch_bytes)
        self._parts = []
        for type in self._types:
            self._parts.append(base + start * type.bytes)
            base += pitch * type.bytes

    def load(self, offset: Number, lanes: int) -> Best:
        parts = zip(self._parts, self._types, strict=True)
        return Best(*((at + offset * type.bytes).load(type.times(lanes)) for at, type in parts))

    def beyond(self, cells: Number) -> Line:
        return ScratchLine(self._kernel, self._number, self._start + cells)

    def prefetch(self, offset: Number, cells: int) -> None:
        """Do nothing, since scratch memory stays in the cache."""

    def store(self, offset: Number, best: Best) -> None:
        for at, part in zip(self._parts, best, strict=False):
            assert part is not None
            (at + offset * part.type.bytes).store(part)

    def clear(self, start: Number, stop: Number) -> None:
        """Fill elements `start:stop` of the buffer with padding, which loses to every real value.

        Up to one vector past `stop` may be overwritten too.
        """
        k, spec, _, order, *_ = self._kernel
        with k.range(start, stop, spec.lanes) as offset:
            self.store(offset, order.nothing(spec.lanes))
