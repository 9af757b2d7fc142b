"""Hold the results of the vertical pass in padded row buffers until the horizontal pass runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ...llvm.vector import Number, Value, Variable
from ..spec import Sizes
from . import Kernel
from .across import finish
from .lines import Line, ScratchLine
from .windows import Tile


class Stage:
    """A batch of padded row buffers between the vertical and the horizontal pass.

    The vertical pass fills them one by one. When all are full, each is pooled horizontally.
    """

    @staticmethod
    def scratch_lines(sizes: Sizes) -> Any:
        return 1 + sizes.batch

    def __init__(self, kernel: Kernel, tile: Tile, stop: Value) -> None:
        # `seed` is the index of the row buffer that holds the vertical pass's initial values. The
        # buffers before it belong to the horizontal pass.
        self.seed = kernel.spec.horizontal.scratch_lines(kernel.sizes)
        self._first = self.seed + 1
        self._kernel, self._tile, self._stop = kernel, tile, stop
        self._filled = Variable(kernel.k.value(0))
        with kernel.k.do_range(0, kernel.sizes.batch) as number:
            line = ScratchLine(kernel, self._first + number)
            line.clear(0, tile.lead)
            line.clear(tile.lead + tile.width, tile.extent)

    def following_line(self) -> Value:
        """Return the index of the first row buffer in scratch memory after those of this batch."""
        return self._first + self._kernel.sizes.batch

    def free_line(self) -> Value:
        return self._first + self._filled.get()

    def finish_now(self, row: Value) -> None:
        """Pool the row buffer that was just filled horizontally, and write it to output row `row`.

        `submit` waits until several buffers are full, and assumes that they are for consecutive
        output rows. Use this method instead if the output rows are not produced in order.
        """
        finish(self._kernel, self._tile, ScratchLine(self._kernel, self._first), row)

    def submit(self, row: Value) -> None:
        """Mark the current buffer as filled with the data for output row `row`.

        If the batch is now full, or `row` is the last row, pool all the filled buffers
        horizontally.
        """
        k, filled, next_row = self._kernel.k, self._filled.get() + 1, row + 1
        self._filled.set(filled)
        with k.when(filled.equals(self._kernel.sizes.batch) | next_row.equals(self._stop)):
            with k.do_range(0, filled) as number:
                line = ScratchLine(self._kernel, self._first + number)
                finish(self._kernel, self._tile, line, next_row - filled + number)
            self._filled.set(0)


@contextmanager
def iterations(kernel: Kernel, tile: Tile) -> Iterator[tuple[Number, Sequence[Number]]]:
    """Emit a loop over the input columns of `tile`, leaving out the padding.

    Yield `(start, offsets)`. The loop's body must process one vector at each `start + offset`.
    """
    k, lanes, channels = kernel.k, kernel.spec.row_lanes, kernel.spec.channels
    if kernel.spec.whole_pixels:
        with k.cover(tile.width // channels, lanes) as pixel:
            yield pixel * channels, range(0, lanes * channels, lanes)
    else:
        with k.cover(tile.width, lanes) as offset:
            yield 0, [offset]


def merge_lines(
    kernel: Kernel, tile: Tile, lines: Sequence[Line], into: ScratchLine, in_order: bool = False
) -> None:
    lanes = kernel.spec.row_lanes
    with iterations(kernel, tile) as (start, offsets):
        if not isinstance(start, int):
            lines = [line.beyond(start) for line in lines]
        for offset in offsets:
            for line in lines:
                line.prefetch(offset, lanes)
            merged = kernel.order.merge([line.load(offset, lanes) for line in lines], in_order)
            into.store(start + offset, merged)
