"""Faster kernels for box means and rings, where the cells are whole numbers of up to 16 bits.

Sums of such cells are never rounded. They can therefore be added in any order, and subtracted
again, and still give the bits of `engine/means.py` and `engine/moments.py`. The cells come as
float32, with NaN for the missing ones, and a vector past their end must be readable.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..llvm.vector import INT, Module, Type, Value, Variable, select
from ..means import empty_with_room
from ..moments import Moments
from .runtime import signature
from .runtime.launch import Launch, Work, address

MOST_BOX_CELLS = 1 << 15  # With at most this many cells, a box's sum fits an int32.
# With at most this many cells in the rows under a ring, their squares add up exactly in float64.
MOST_RING_CELLS = 1 << 19

_LANES, _SUM_LANES = 8, 4
_CELLS, _WHOLE, _REALS = Type("f", 32, _LANES), Type("i", 32, _LANES), Type("f", 64, _LANES)
_SUMS = Type("f", 64, _SUM_LANES)


def _value_and_count(at: Value) -> list[Value]:
    cells = at.load(_CELLS)
    valid = cells.compare("ord", cells)
    values = at.k.emit(_WHOLE, f"fptosi {select(valid, cells, 0)} to {_WHOLE}")
    return [values, select(valid, values.like(1), 0)]


def _running_total(vector: Value, carry: Variable) -> Value:
    """Return `carry` plus the sum up to each lane, and leave the last of those in `carry`."""
    zeros, half = vector.like(0), _LANES // 2
    # Sum within each half of the vector first, since moves across the halves are slow.
    for shift in (1, 2):
        picks = [lane - shift if lane % half >= shift else _LANES for lane in range(_LANES)]
        vector += vector.shuffle(picks, zeros)
    vector += vector.shuffle([_LANES] * half + [half - 1] * half, zeros)
    before = carry.get()
    carry.set(before + vector.shuffle([_LANES - 1] * _LANES))
    return before + vector


def _define_means(module: Module, name: str) -> None:
    """Emit the box-mean kernel.

    It keeps each column's sum over the box's rows, and takes a box as a difference of running
    totals of those sums.
    """
    with module.function(name, signature.PARAMETERS) as k:
        (table, cells, means, _, _, scratch), first, stop = signature.arguments(k)
        rows, columns, height, width, plane_bytes, row_bytes, line = signature.fields(table, 7)
        talls = [scratch + line * number for number in range(2)]
        totals = [scratch + (line * number + _LANES * _WHOLE.bytes) for number in (2, 3)]
        with k.do_range(first, stop) as plane:
            source = cells + plane * plane_bytes
            with k.do_range(0, 4 * line, _LANES * _WHOLE.bytes) as at:
                (scratch + at).store(k.constant(_WHOLE, 0))
            with k.do_range(0, rows + height - 1) as last:
                row = last - height + 1
                carries = [Variable(k.constant(_WHOLE, 0)) for _ in talls]
                new, old = source + last * row_bytes, source + select(row > 0, row, 0) * row_bytes
                with k.do_range(0, (columns + width - 1) * 4, _LANES * 4) as at:
                    parts = talls, totals, carries, *map(_value_and_count, (new + at, old + at))
                    for tall, total, carry, coming, going in zip(*parts, strict=True):
                        sums = (tall + at).load(_WHOLE) + coming
                        (total + at).store(_running_total(sums, carry))
                        (tall + at).store(sums - (going & going.like(select(row >= 0, -1, 0))))
                middle = source + (row + (height >> 1)) * row_bytes + (width >> 1) * 4
                target = means + (plane * rows + row) * columns * _REALS.bytes
                with k.when(row >= 0), k.cover(columns, _LANES) as column:
                    ends = ((t + (column + width - 1) * 4, t + (column - 1) * 4) for t in totals)
                    boxes = (end.load(_WHOLE) - start.load(_WHOLE) for end, start in ends)
                    sums, counts = (k.emit(_REALS, f"sitofp {box} to {_REALS}") for box in boxes)
                    nan_or_zero = ((middle + column * 4).load(_CELLS) * 0).to(_REALS)
                    quotients = k.emit(_REALS, f"fdiv {sums}, {counts.name}")
                    (target + column * _REALS.bytes).store(quotients + nan_or_zero)


def suits_means(shape: Sequence[int], sides: Sequence[int]) -> bool:
    return sides[1] * sides[2] <= MOST_BOX_CELLS and shape[2] - sides[2] + 1 >= _LANES


def box_means(cells: np.ndarray, sides: Sequence[int]) -> np.ndarray:
    """Return the mean of every box of `sides` in `cells`, which has planes, rows and
    contiguous columns.
    """
    means = empty_with_room(
        [size - side + 1 for size, side in zip(cells.shape, sides, strict=True)]
    )
    planes, rows, columns = means.shape
    line = (cells.shape[2] // _LANES + 2) * _LANES * _WHOLE.bytes
    table = np.array([rows, columns, *sides[1:], *cells.strides[:2], line], np.int64)
    work = Work(_define_means, _define_means, table, planes, means.nbytes, 4 * line)
    Launch(work).run(address(cells), address(means))
    return means


def _define_rings(module: Module, name: str) -> None:
    """Emit the ring kernel.

    It keeps each column's sums from the first row on, so a box is a difference between two rows.
    """
    with module.function(name, signature.PARAMETERS) as k:
        (table, cells, sums, centres, running, _), first, stop = signature.arguments(k)
        rows, width, line = signature.fields(table, 3)
        edges, firsts = table + 3 * INT.bytes, table + 15 * INT.bytes
        lines = [running + line * number for number in range(3)]
        with k.do_range(first, stop) as row:
            with k.do_range(0, width, _SUM_LANES) as column:
                values = (cells + (row * width + column) * 4).load(_CELLS.times(_SUM_LANES))
                values = values.to(_SUMS)
                valid = values.compare("ord", values)
                values = select(valid, values, 0)
                terms = select(valid, values.like(1), 0), values, values * values
                for start, term in zip(lines, terms, strict=True):
                    at = start + column * _SUMS.bytes
                    at.store(at.load(_SUMS) + term)
            with k.do_range(0, 4) as edge:
                lag, radius, sign = signature.fields(edges + edge * (3 * INT.bytes), 3)
                middle = row - lag
                with (
                    k.when(middle.compare("ult", rows)),
                    k.range(*signature.fields(firsts + middle * INT.bytes, 2)) as number,
                ):
                    column = (centres + number * INT.bytes).load(INT) - middle * width
                    held = [Variable(k.constant(_SUMS, 0)) for _ in lines]
                    with k.do_range(0 - radius, radius + 1, _SUM_LANES) as apart:
                        inside = k.constant(INT.times(_SUM_LANES), range(4)) <= radius - apart
                        for total, start in zip(held, lines, strict=True):
                            part = (start + (column + apart) * _SUMS.bytes).load(_SUMS)
                            total.set(total.get() + select(inside, part, 0))
                    for field, total in enumerate(held):
                        pairs = total.get() + total.get().shuffle([2, 3, 0, 1])
                        whole = pairs.lane(0) + pairs.lane(1)
                        at = sums + (3 * number + field) * _SUMS.bytes
                        at.store(at.load(whole.type) + select(sign > 0, whole, 0 - whole))


def rings(
    cells: np.ndarray, centres: np.ndarray, inner: Sequence[int], outer: Sequence[int]
) -> Moments:
    """Return the moments of the rings around these flat indices of 2-D `cells`, which must rise.

    `inner` and `outer` are radii along the rows and the columns.
    """
    rows, width = cells.shape
    # Each top or bottom edge of the two boxes has a row offset from the centre, a column radius and
    # a sign.
    edges = [outer[0], outer[1], 1, -outer[0] - 1, outer[1], -1]
    edges += [inner[0], inner[1], -1, -inner[0] - 1, inner[1], 1]
    running, sums = np.zeros((3, width + 2 * _SUM_LANES)), np.zeros((len(centres), 3))
    firsts = np.searchsorted(centres, np.arange(rows + 1) * width)
    table = np.concatenate([[rows, width, running.strides[0]], edges, firsts], dtype=np.int64)
    work = Work(_define_rings, _define_rings, table, rows, cells.nbytes)
    Launch(work).run(*map(address, (cells, sums, centres, running)))
    size, total, squares = sums.T
    return Moments(size, np.zeros(len(centres)), total, squares)
