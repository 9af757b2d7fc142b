"""The compiled version of `engine/means.py`: a moving-window mean over a stack of 2-D arrays.

Each cell becomes a pair of float64: (value, 1), or (0, 0) if it is missing. One vector addition
then updates both the sum and the count.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial

import numpy as np

from ...geometry import ceil_div
from ..llvm.vector import Builder, Module, Type, Value, Variable, minimum, select
from ..means import empty_with_room
from .runtime import signature
from .runtime.launch import Launch, Work, address

_LANES = 4
_REALS, _PAIR, _PAIRS = Type("f", 64, _LANES), Type("f", 64, 2), Type("f", 64, 2 * _LANES)
_PAIR_BYTES = 16
# The result is computed in vertical strips of at least this many columns, so that a strip's partial
# sums stay in the CPU cache.
_STRIP = 512


class _Smoother:
    """Emits the moving-window mean kernel. Each iteration does a strip of columns of one plane."""

    def __init__(self, k: Builder, bits: int) -> None:
        self.k, self.cell = k, Type("f", bits)
        pointers, self.first, self.stop = signature.arguments(k)
        table, self.cells, self.means, _, _, self.scratch = pointers
        fields = signature.fields(table, 11)
        self.rows, self.columns, self.height, self.width = fields[:4]
        self.row_phase, self.column_phase, self.plane_bytes, self.row_bytes = fields[4:8]
        self.strip, self.strips, self.line_bytes = fields[8:]

    def write(self) -> None:
        k, height = self.k, self.height
        # Rows are processed in blocks as tall as the window, so a window covers the end of one
        # block and the start of the next. Scratch memory holds rows of (sum, count) pairs. `ends`
        # is the first of several rows, which hold the current block's suffix sums down each column.
        # `starts` holds the next block's prefix sums. `tall` holds their total, which is each
        # column's sum over the window's height. `boxes` holds the sum of each whole window.
        self.starts, self.tall, self.boxes, self.ends = (
            self.scratch + self.line_bytes * line for line in range(4)
        )
        with k.do_range(self.first, self.stop) as unit:
            plane, left = unit // self.strips, unit % self.strips * self.strip
            self.count = minimum(self.strip, self.columns - left)
            self.phase = (self.column_phase + left) % self.width
            self.source = self.cells + plane * self.plane_bytes + left * self.cell.bytes
            self.target = self.means + (plane * self.rows * self.columns + left) * _REALS.bytes
            with k.do_range(0 - self.row_phase, self.rows, height) as block:
                self.sum_block_ends(block)
                with k.range(block, minimum(block + height, self.rows)) as row:
                    self.sum_down(block, row)
                    with k.when(row >= 0):
                        self.sum_across()
                        self.divide(row)

    def each_vector(self) -> AbstractContextManager[Value]:
        return self.k.do_range(0, self.count + self.width - 1, _LANES)

    def reals(self, row: Value, column: Value) -> Value:
        at = self.source + row * self.row_bytes + column * self.cell.bytes
        return at.load(self.cell.times(_LANES)).to(_REALS)

    def pairs(self, row: Value, column: Value) -> Value:
        cells = self.reals(row, column)
        valid = cells.compare("ord", cells)
        picks = [lane + half for lane in range(_LANES) for half in (0, _LANES)]
        return select(valid, cells, 0).shuffle(picks, select(valid, cells.like(1), 0))

    def sum_block_ends(self, block: Value) -> None:
        """Emit code that computes each column's suffix sums over the rows `block:block + height`.

        `height` is the window's height. The sum that is stored for a row covers that row and all
        the later rows of this range.
        """
        k, nothing = self.k, self.k.constant(_PAIRS, 0)
        with self.each_vector() as column:
            for line in (self.starts, self.ends + self.height * self.line_bytes):
                (line + column * _PAIR_BYTES).store(nothing)
        with k.do_range(1, self.height + 1 + minimum(block, 0)) as turn:
            number = self.height - turn
            line = self.ends + number * self.line_bytes
            with self.each_vector() as column:
                at = line + column * _PAIR_BYTES
                at.store((at + self.line_bytes).load(_PAIRS) + self.pairs(block + number, column))

    def sum_down(self, block: Value, row: Value) -> None:
        """Emit code that sums each column over the rows `row:row + height`, into `self.tall`.

        `height` is the window's height. The sum has two parts: a precomputed suffix sum for the
        rows before `block + height`, and a running prefix sum for the rows from there on.
        """
        k, line = self.k, self.ends + (row - block) * self.line_bytes
        with k.when(row.equals(block)), self.each_vector() as column:
            at = column * _PAIR_BYTES
            (self.tall + at).store((line + at).load(_PAIRS))
        with k.when(row > block), self.each_vector() as column:
            at = column * _PAIR_BYTES
            (
                self.source + (row + self.height + 1) * self.row_bytes + column * self.cell.bytes
            ).prefetch()
            start = (self.starts + at).load(_PAIRS) + self.pairs(row + self.height - 1, column)
            (self.starts + at).store(start)
            (self.tall + at).store((line + at).load(_PAIRS) + start)

    def sum_across(self) -> None:
        k, width = self.k, self.width
        with k.do_range(0 - self.phase, self.count, width) as block:
            total = Variable(k.constant(_PAIR, 0))
            with k.do_range(1, width + 1 + minimum(block, 0)) as turn:
                at = (block + width - turn) * _PAIR_BYTES
                total.set(total.get() + (self.tall + at).load(_PAIR))
                (self.boxes + at).store(total.get())
            total.set(k.constant(_PAIR, 0))
            with k.range(block + 1, minimum(block + width, self.count)) as column:
                total.set(
                    total.get() + (self.tall + (column + width - 1) * _PAIR_BYTES).load(_PAIR)
                )
                # `column` may be negative here. That is safe, since the scratch memory just before
                # this buffer is unused.
                at = self.boxes + column * _PAIR_BYTES
                at.store(at.load(_PAIR) + total.get())

    def divide(self, row: Value) -> None:
        k, target = self.k, self.target + row * self.columns * _REALS.bytes

        def means(column: Value) -> Value:
            pairs = (self.boxes + column * _PAIR_BYTES).load(_PAIRS)
            sums, counts = (pairs.shuffle(range(half, 2 * _LANES, 2)) for half in (0, 1))
            centres = self.reals(row + (self.height >> 1), column + (self.width >> 1))
            quotients = k.emit(_REALS, f"fdiv {sums}, {counts.name}")
            return select(centres.compare("ord", centres), quotients, centres)

        whole = self.count & -_LANES
        with k.range(0, whole, _LANES) as column:
            (target + column * _REALS.bytes).store(means(column))
        with k.range(whole, self.count) as column:
            (target + column * _REALS.bytes).store(means(column).lane(0))


def _define(module: Module, name: str, bits: int) -> None:
    with module.function(name, signature.PARAMETERS) as k:
        _Smoother(k, bits).write()


def box_means(cells: np.ndarray, sides: Sequence[int], origin: Sequence[int]) -> np.ndarray:
    """Return the mean of the non-NaN cells in every window of shape `sides` that fits in `cells`.

    `cells` has the shape (planes, rows, columns), and each row is contiguous. The kernel may read
    one vector past the end of the array, so that memory must be readable.
    """
    _, height, width = sides
    means = empty_with_room(
        [size - side + 1 for size, side in zip(cells.shape, sides, strict=True)]
    )
    planes, rows, columns = means.shape
    strip = max(_STRIP, 4 * width)
    strips, line_bytes = ceil_div(columns, strip), (strip + 2 * width + 2 * _LANES) * _PAIR_BYTES
    sizes = [rows, columns, height, width, origin[1] % height, origin[2] % width]
    table = np.array([*sizes, *cells.strides[:2], strip, strips, line_bytes], np.int64)
    key, define = (_define, cells.itemsize), partial(_define, bits=8 * cells.itemsize)
    work = Work(key, define, table, planes * strips, means.nbytes, (height + 5) * line_bytes)
    Launch(work).run(address(cells), address(means))
    return means
