"""The kernel for a single column in large groups, such as an image and its labels.

Few cells beat their group's winner so far, so the kernel compares first and seldom stores. Where
the groups come in runs, it rules out a whole vector at once: the vector then holds only the groups
of its two ends, and no cell beats the winners of those.
"""

from __future__ import annotations

from ...llvm.vector import INT, Module, Type, Value, maximum, minimum
from ..runtime import signature
from .table import Kernel, Spec

_LANES = 16


def define(module: Module, name: str, spec: Spec) -> None:
    """Emit the single-column kernel. Its unit of work is a range of rows in one plane."""
    with module.function(name, signature.PARAMETERS) as k:
        kernel = Kernel(k, spec)
        sizes = kernel.sizes
        with k.do_range(kernel.first, kernel.stop) as unit:
            plane, part = unit // sizes.parts, kernel.part(unit % sizes.parts)
            table = part.copy * sizes.table_cells + plane * sizes.size
            kernel.clear(table, table + sizes.size)
            middle = part.stop - (part.stop - part.start) % _LANES
            with (
                k.range(part.start, middle, _LANES) as row,
                k.when(_may_matter(kernel, plane, table, row)),
            ):
                for lane in range(_LANES):
                    _offer(kernel, plane, table, row + lane)
            with k.range(middle, part.stop) as row:
                _offer(kernel, plane, table, row)


def _may_matter(kernel: Kernel, plane: Value, table: Value, row: Value) -> Value:
    """Test a vector of cells from `row` on: false means that none can beat its group's maximum."""
    numbers, cells = kernel.numbers(row, _LANES), kernel.read(plane, row, _LANES, row)
    ends = [kernel.numbers(row + lane) for lane in (0, _LANES - 1)]
    loses = numbers < 0
    for end in ends:
        group = minimum(end.view(Type("u", 64)), kernel.sizes.size - 1)
        held = kernel.load(table + group, 1).shuffle([0] * _LANES)
        loses |= numbers.equals(end) & ~kernel.order.replaces(held, cells)
    return ~loses.view(Type("i", _LANES)).equals(-1) | (maximum(*ends) >= kernel.sizes.size)


def _offer(kernel: Kernel, plane: Value, table: Value, row: Value) -> None:
    """Store one cell if it beats its group's winner so far."""
    k, group = kernel.k, kernel.numbers(row)
    is_valid = group.compare("ult", kernel.sizes.size)
    with k.when(is_valid):
        slot, cell = table + group.view(INT), kernel.read(plane, row, 1, row)
        with k.when(kernel.order.replaces(kernel.load(slot, 1), cell).lane(0)):
            kernel.store(slot, cell)
    with k.when(~is_valid):
        kernel.refuse(group)
