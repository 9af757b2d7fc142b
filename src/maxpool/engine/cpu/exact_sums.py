"""Faster kernels for window means and ring statistics, for integer data of up to 16 bits.

A ring is a box around a peak with a smaller box cut out. Sums of such small integers are exact, so
terms can be added in any order and subtracted again. The results are still bit-identical to those
of `engine/means.py` and `engine/moments.py`.

The input is float32, with NaN for missing cells. The kernels may read one vector past its end.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..llvm.vector import INT, Module, Type, Value, Variable, select
from ..means import empty_with_room
from ..moments import Moments
from .runtime import signature
from .runtime.launch import Launch, Work, address

MOST_BOX_CELLS = 1 << 15  # The sum of a window of up to this many 16-bit values fits in an int32.
# The squares of up to this many 16-bit values add up exactly in float64. The ring kernel sums whole
# columns, so the array's height times the outer box's width must not exceed this.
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
    """Return `carry` plus the cumulative sum of `vector`, and add the vector's sum to `carry`."""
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
    """Emit the kernel for moving-window means of integer data.

    For each output row, it updates every column's sum over the window's height, and takes the
    cumulative sum of those along the row. A window's sum is the difference of two cumulative sums.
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
    """Return the mean of the non-NaN cells in every window of shape `sides` that fits in `cells`.

    `cells` has the shape (planes, rows, columns), and each row is contiguous.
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
    """Emit the kernel that sums the cells in a ring (a box minus a smaller box) around each peak.

    It keeps cumulative sums down each column. The sum of a box is then the sum of those across its
    bottom row, minus their sum across the row above its top.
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
    """Return the count, sum and sum of squares of the cells in a ring around each of `centres`.

    A ring is the box with radii `outer` minus the box with radii `inner`. Both are given as (rows,
    columns). `centres` are flat indices into the 2-D array `cells`, in increasing order.
    """
    rows, width = cells.shape
    # With cumulative sums down the columns, a box's sum is the sum along its bottom row minus the
    # sum along the row above its top. A ring is the outer box minus the inner one, so it has four
    # such terms. `edges` lists (row relative to the centre, radius in columns, sign) for each.
    edges = [outer[0], outer[1], 1, -outer[0] - 1, outer[1], -1]
    edges += [inner[0], inner[1], -1, -inner[0] - 1, inner[1], 1]
    running, sums = np.zeros((3, width + 2 * _SUM_LANES)), np.zeros((len(centres), 3))
    firsts = np.searchsorted(centres, np.arange(rows + 1) * width)
    table = np.concatenate([[rows, width, running.strides[0]], edges, firsts], dtype=np.int64)
    work = Work(_define_rings, _define_rings, table, rows, cells.nbytes)
    Launch(work).run(*map(address, (cells, sums, centres, running)))
    size, total, squares = sums.T
    return Moments(size, np.zeros(len(centres)), total, squares)
