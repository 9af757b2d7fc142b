"""The general group-maximum kernel, which accepts rows in any order of groups.

It updates a table that has one row of maxima for each group. Each thread first lists the input rows
that belong to its own groups. The loop over that list then has no branch to mispredict, and knows
which rows of the input and of the table to prefetch.
"""

from __future__ import annotations

from typing import NamedTuple

from ...llvm.vector import INT, Module, Type, Value, Variable, maximum, minimum, select
from ..runtime import signature
from .table import Kernel, Part, Spec

# A thread scans this many input rows at a time to list those that belong to its groups.
_LISTED = 1024
# Each entry in a thread's list of rows is two int64s: the row's index and its group number.
_ENTRY_BYTES = 16
SCRATCH_BYTES = _LISTED * _ENTRY_BYTES


class _Unit(NamedTuple):
    """The work that one iteration of the kernel's parallel loop does.

    It covers the columns `left:right` of one 2-D slice (`plane`) of the input. `part` gives its
    range of input rows and its range of group numbers.
    """

    plane: Value
    part: Part
    # This is where the results for this 2-D slice of the input start in the array of group maxima.
    table: Value
    left: Value
    right: Value
    is_last: Value  # whether this range of columns reaches the end of the row


def define(module: Module, name: str, spec: Spec) -> None:
    with module.function(name, signature.PARAMETERS) as k:
        kernel = Kernel(k, spec)
        with k.do_range(kernel.first, kernel.stop) as number:
            unit = _unit(kernel, number)
            _clear(kernel, unit)
            with k.range(unit.part.start, unit.part.stop, _LISTED) as start:
                count = _list_rows(kernel, unit.part, start)
                with k.range(0, count) as entry:
                    _merge_row(kernel, unit, entry, minimum(entry + kernel.sizes.ahead, count - 1))


def _unit(kernel: Kernel, number: Value) -> _Unit:
    sizes = kernel.sizes
    part, rest = kernel.part(number % sizes.parts), number // sizes.parts
    plane, stretch = rest // sizes.stretches, rest % sizes.stretches
    table = part.copy * sizes.table_cells + plane * sizes.size * sizes.columns
    left, is_last = stretch * sizes.stretch, stretch.equals(sizes.stretches - 1)
    right = select(is_last, sizes.columns, left + sizes.stretch)
    return _Unit(plane, part, table, left, right, is_last)


def _clear(kernel: Kernel, unit: _Unit) -> None:
    columns, part = kernel.sizes.columns, unit.part
    # If this iteration covers all columns, the table rows that hold its groups' maxima are
    # contiguous in memory, so one loop can reset them all. Otherwise each is reset separately.
    together = select(kernel.sizes.stretches > 1, 1, part.high - part.low)
    with kernel.k.range(part.low, part.high, together) as group:
        first = unit.table + group * columns
        kernel.clear(first + unit.left, first + (together - 1) * columns + unit.right)


def _list_rows(kernel: Kernel, part: Part, start: Value) -> Value:
    """Emit code that lists the input rows whose group number is in `part.low:part.high`.

    The code scans one batch of rows, beginning at row `start`, and writes (row, group) pairs to
    scratch memory. Return the number of pairs.
    """
    k = kernel.k
    count, largest = Variable(k.value(0)), Variable(kernel.numbers(start))
    with k.do_range(start, minimum(start + _LISTED, part.stop)) as row:
        group, entry = kernel.numbers(row), kernel.pointers.scratch + count.get() * _ENTRY_BYTES
        entry.store(row)
        (entry + INT.bytes).store(group)
        belongs = (group - part.low).compare("ult", part.high - part.low)
        count.set(count.get() + belongs.view(Type("u", 1)).to(INT))
        largest.set(maximum(largest.get(), group))
    kernel.refuse(largest.get())
    return count.get()


def _merge_row(kernel: Kernel, unit: _Unit, entry: Value, later_entry: Value) -> None:
    k, spec, columns = kernel.k, kernel.spec, kernel.sizes.columns
    (row, group), (later_row, later_group) = (
        signature.fields(kernel.pointers.scratch + at * _ENTRY_BYTES, 2)
        for at in (entry, later_entry)
    )
    cell, slot = row * columns, unit.table + group * columns
    later_cell, later_slot = later_row * columns, unit.table + later_group * columns

    def prefetch(column: Value) -> None:
        kernel.source(unit.plane, later_cell + column).prefetch(once=spec.has_large_table)
        for address in kernel.addresses(later_slot + column):
            address.prefetch()

    def merge(first: Value, count: int) -> None:
        lanes = min(count, spec.lanes)
        for column in (first + i for i in range(0, count, lanes)):
            held, new = (
                kernel.load(slot + column, lanes),
                kernel.read(unit.plane, cell + column, lanes, row),
            )
            kernel.store(slot + column, kernel.order.updated(held, new))

    def merge_tail(end: Value) -> None:
        # The leftover columns are covered by ever smaller vectors that do not overlap. A load that
        # overlapped the previous store would stall.
        for bit in reversed(range(spec.tail.bit_length())):
            if spec.tail >> bit & 1:
                merge(end - spec.tail % (2 << bit), 1 << bit)

    # Rows shorter than a cache line are read almost sequentially, so the hardware prefetches the
    # input. Only the table of maxima needs an explicit prefetch.
    if spec.is_narrow:
        for address in kernel.addresses(later_slot):
            address.prefetch()
        merge_tail(columns)
        return
    whole = select(unit.is_last, unit.right - spec.tail, unit.right)
    with k.do_range(unit.left, whole, spec.line) as column:
        prefetch(column)
        merge(column, spec.line)
    if spec.tail:
        with k.when(unit.is_last):
            prefetch(unit.right - 1)
            merge_tail(unit.right)
