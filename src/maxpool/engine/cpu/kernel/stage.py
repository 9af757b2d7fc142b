"""Buffer vertically pooled rows in padded scratch lines until they are pooled horizontally."""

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
    """A batch of padded scratch lines, which are pooled horizontally once all are filled."""

    @staticmethod
    def scratch_lines(sizes: Sizes) -> Any:
        return 1 + sizes.batch

    def __init__(self, kernel: Kernel, tile: Tile, stop: Value) -> None:
        # The vertical pass starts from the seed line. Earlier lines are the horizontal pass's.
        self.seed = kernel.spec.horizontal.scratch_lines(kernel.sizes)
        self._first = self.seed + 1
        self._kernel, self._tile, self._stop = kernel, tile, stop
        self._filled = Variable(kernel.k.value(0))
        with kernel.k.do_range(0, kernel.sizes.batch) as number:
            line = ScratchLine(kernel, self._first + number)
            line.clear(0, tile.lead)
            line.clear(tile.lead + tile.width, tile.extent)

    def following_line(self) -> Value:
        """Return the number of the first scratch line that the stage does not use."""
        return self._first + self._kernel.sizes.batch

    def free_line(self) -> Value:
        return self._first + self._filled.get()

    def finish_now(self, row: Value) -> None:
        """Pool the free line into output row `row` at once. Use this if rows come out of order."""
        finish(self._kernel, self._tile, ScratchLine(self._kernel, self._first), row)

    def submit(self, row: Value) -> None:
        """Record that the free line holds output row `row`, and finish the batch if it is full."""
        k, filled, next_row = self._kernel.k, self._filled.get() + 1, row + 1
        self._filled.set(filled)
        with k.when(filled.equals(self._kernel.sizes.batch) | next_row.equals(self._stop)):
            with k.do_range(0, filled) as number:
                line = ScratchLine(self._kernel, self._first + number)
                finish(self._kernel, self._tile, line, next_row - filled + number)
            self._filled.set(0)


@contextmanager
def iterations(kernel: Kernel, tile: Tile) -> Iterator[tuple[Number, Sequence[Number]]]:
    """Emit a loop over a tile's cells, without the padding.

    Yield each iteration's start, and the offsets of its vectors from that start.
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
