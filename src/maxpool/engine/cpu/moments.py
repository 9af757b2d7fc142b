"""The compiled version of `engine/moments.py`: the count, sum and sum of squares around peaks.

It keeps only one row of cumulative column sums, which stays in the CPU cache.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from math import prod

import numpy as np

from ..llvm.vector import INT, Builder, Module, Type, Value, Variable, select
from ..moments import LANES, Moments, Sweep, merged
from .kernel.lines import CACHE_LINE
from .runtime import signature
from .runtime.launch import Launch, Work, address, host

_SUMS = Type("f", 64, LANES)
# The kernel updates the sums of at most this many columns in one vector. Each column has its own
# sum, so the vector width does not affect rounding.
_MOST_LANES = 8
_VECTOR_BYTES = _SUMS.bytes * LANES
_PLACE_BYTES = len(Moments._fields) * _VECTOR_BYTES
# While it updates one peak's sums, the kernel prefetches the sums of the peak that comes this many
# places later in its list. That peak typically lies one or two rows further on.
_PLACES_AHEAD = 32

_merged = partial(merged, where=select, minus=operator.sub)


def _item(table: Value, number: Value | int) -> Value:
    return (table + number * INT.bytes).load(INT)


def _load(at: Value, apart: Value | int = _VECTOR_BYTES, type: Type = _SUMS) -> Moments:
    return Moments(*((at + apart * i).load(type) for i in range(len(Moments._fields))))


def _store(moments: Moments, at: Value, apart: Value | int = _VECTOR_BYTES) -> None:
    for i, field in enumerate(moments):
        (at + apart * i).store(field)


class _Sweeper:
    """Emits a kernel that walks down or up an array's rows, and keeps running sums of each column.

    The sums at each row depend on those at the previous row, so the kernel runs on one thread.
    """

    def __init__(self, k: Builder, bits: int, lanes: int) -> None:
        self.k, self.cell, self.wide = k, Type("f", bits), _SUMS.times(lanes)
        pointers, self.first, self.stop = signature.arguments(k)
        table, self.cells, self.sums, self.centres, self.running, _ = pointers
        sizes = signature.fields(table, 8)
        self.rows, self.width, self.apart, self.rectangles, self.vectors = sizes[:5]
        self.step, self.height, self.phase = sizes[5:]
        self.lags = table + len(sizes) * INT.bytes
        self.columns = self.lags + self.rectangles * INT.bytes
        self.firsts = self.columns + self.vectors * (2 * INT.bytes)

    def write(self) -> None:
        k, down = self.k, self.step > 0
        with k.do_range(self.first, self.stop) as iteration:
            row = select(down, iteration, self.rows - 1 - iteration)
            in_block = (row + self.phase) % self.height
            fresh = iteration.equals(0) | in_block.equals(select(down, 0, self.height - 1))
            with k.when(fresh):
                self.add_row(row, fresh=True)
            # The running sums restart every `height` rows, and the kernel runs once down and once
            # up the array. Both runs would count a rectangle that exactly fills the rows between
            # two restarts. So the upward run skips the top row of each such group.
            with k.when(down | (in_block > 0)):
                with k.when(~fresh):
                    self.add_row(row, fresh=False)
                with k.do_range(0, self.rectangles) as rectangle:
                    self.serve(row - _item(self.lags, rectangle))

    def add_row(self, row: Value, fresh: bool) -> None:
        """Add a row to the running sums, or restart the sums from that row if `fresh` is set."""
        nothing = [self.k.constant(self.wide, 0)] * len(Moments._fields)
        cells = self.cells + row * self.width * self.cell.bytes
        with self.k.do_range(0, self.width, self.wide.lanes) as column:
            (cells + (column + 2 * self.step * self.width) * self.cell.bytes).prefetch()
            cell = (cells + column * self.cell.bytes).load(self.cell.times(self.wide.lanes))
            cell = cell.to(self.wide)
            # This is true for cells that are neither NaN nor infinite.
            counts = (cell * 0).compare("ord", cell)
            at = self.running + column * _SUMS.bytes
            size, base, total, squares = nothing if fresh else _load(at, self.apart, self.wide)
            base = select(size > 0, base, cell)
            apart = select(counts, cell - base, 0)
            size += select(counts, size.like(1), 0)
            _store(Moments(size, base, total + apart, squares + apart * apart), at, self.apart)

    def serve(self, row: Value) -> None:
        """Emit code that adds the running column sums to the totals of each peak in `row`.

        The totals describe the cells in rectangles around a peak, so only the columns that those
        rectangles cover are added.
        """
        k = self.k
        with (
            k.when(row.compare("ult", self.rows)),
            k.range(_item(self.firsts, row), _item(self.firsts, row + 1)) as number,
        ):
            column = _item(self.centres, number) - row * self.width
            sums = self.sums + number * _PLACE_BYTES
            for line in range(0, _PLACE_BYTES, CACHE_LINE):
                (sums + (self.step * _PLACES_AHEAD * _PLACE_BYTES + line)).prefetch()
            held = [Variable(field) for field in _load(sums)]
            with k.do_range(0, self.vectors) as vector:
                offset, count = (_item(self.columns, vector * 2 + i) for i in range(2))
                inside = k.constant(INT.times(LANES), range(LANES)) < count
                part = _load(self.running + (column + offset) * _SUMS.bytes, self.apart)
                part = Moments(*(select(inside, field, 0) for field in part))
                both = _merged(Moments(*(field.get() for field in held)), part)
                for field, value in zip(held, both, strict=True):
                    field.set(value)
            _store(Moments(*(field.get() for field in held)), sums)


def _define_sweep(module: Module, name: str, bits: int, lanes: int) -> None:
    with module.function(name, signature.PARAMETERS) as k:
        _Sweeper(k, bits, lanes).write()


def _define_lane_merge(module: Module, name: str) -> None:
    with module.function(name, signature.PARAMETERS) as k:
        (sizes, sums, result, *_), start, stop = signature.arguments(k)
        count = sizes.load(INT)
        with k.do_range(start, stop) as number:
            moments = _load(sums + number * _PLACE_BYTES)
            for picks in ([2, 3, 2, 3], [1, 1, 1, 1]):
                moments = _merged(moments, Moments(*(field.shuffle(picks) for field in moments)))
            first = Moments(*(field.lane(0) for field in moments))
            _store(first, result + number * _SUMS.bytes, count * _SUMS.bytes)


def _aligned_zeros(*shape: int) -> np.ndarray:
    memory = np.zeros(prod(shape) + _MOST_LANES)
    start = -memory.ctypes.data % (_MOST_LANES * _SUMS.bytes) // _SUMS.bytes
    return memory[start : start + prod(shape)].reshape(shape)


def around(cells: np.ndarray, centres: np.ndarray, sweeps: Sequence[Sweep]) -> Moments:
    """Return the count, sum and sum of squares of the cells in rectangles around each centre.

    `centres` are flat indices into `cells`, in increasing order. Each of `sweeps` describes one
    pass down or up the rows, and where the rectangles lie relative to a centre. The kernel may read
    one SIMD vector past the end of `cells`.
    """
    target, (rows, width) = host(), cells.shape
    define = partial(
        _define_sweep, bits=8 * cells.itemsize, lanes=max(target.vector_bytes // 8, LANES)
    )
    firsts = np.searchsorted(centres, np.arange(rows + 1) * width)
    sums = _aligned_zeros(len(centres), len(Moments._fields), LANES)
    running = _aligned_zeros(len(Moments._fields), width // _MOST_LANES + 2, _MOST_LANES)
    for step, height, phase, lags, columns in sweeps:
        sizes = rows, width, running[0].nbytes, len(lags), len(columns), step, height, phase
        table = np.concatenate([sizes, lags, columns.ravel(), firsts], dtype=np.int64)
        sweep = Work((_define_sweep, cells.itemsize), define, table, rows, cells.nbytes)
        Launch(sweep).run(*map(address, (cells, sums, centres, running)))
    result = np.empty((len(Moments._fields), len(centres)))
    count = np.array([len(centres)], np.int64)
    merge = Work(_define_lane_merge, _define_lane_merge, count, len(centres), sums.nbytes)
    Launch(merge).run(address(sums), address(result))
    return Moments(*result)
