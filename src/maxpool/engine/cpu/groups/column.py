"""The group-maximum kernel for one value per row and large groups, as in zonal statistics.

Few cells exceed their group's maximum so far, so the kernel compares first and seldom stores. Where
consecutive cells belong to the same group, it compares them as vectors. Elsewhere it compares one
cell at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import or_

from ...llvm.vector import INT, Module, Type, Value, Variable
from ...order import Best
from ..kernel.scans import reduced
from ..runtime import signature
from .table import Kernel, Spec

_STEP = 32  # One loop iteration handles at most this many consecutive cells of the same group.
# Where neighbouring cells belong to different groups, one loop iteration handles at least this many
# cells, one by one.
_SINGLES = 16


def define(module: Module, name: str, spec: Spec) -> None:
    """Emit the kernel that finds each group's maximum, for input with one value per row.

    The input is a batch of 1-D arrays, called planes. Each iteration of the parallel loop handles
    one range of rows in one plane.
    """
    with module.function(name, signature.PARAMETERS) as k:
        kernel = Kernel(k, spec)
        sizes = kernel.sizes
        with k.do_range(kernel.first, kernel.stop) as unit:
            plane, part = unit // sizes.parts, kernel.part(unit % sizes.parts)
            column = _Column(kernel, plane, part.copy * sizes.table_cells + plane * sizes.size)
            kernel.clear(column.table, column.table + sizes.size)
            reached = Variable(part.start)
            with k.repeat() as go_on_if:
                row = reached.get()
                go_on_if(row + _STEP <= part.stop)
                one, two, three, four = (
                    kernel.numbers(row + i) for i in (0, 1, _STEP - 2, _STEP - 1)
                )
                steps = (partial(step, row, reached) for step in (column.run, column.cells))
                k.branch(one.equals(two) | three.equals(four), *steps)
            with k.range(reached.get(), part.stop) as row:
                column.offer(row, kernel.read(plane, row, 1, row))


class _Column:
    """Emits code that updates the maximum of each group from one 1-D array of the input.

    `plane` is that array's number in the batch. The kernel keeps all maxima in one buffer, where
    the maximum of group `g` has the index `table + g`.
    """

    def __init__(self, kernel: Kernel, plane: Value, table: Value) -> None:
        self.kernel, self.plane, self.table = kernel, plane, table
        self.lanes = min(kernel.spec.lanes, _STEP)
        self.starts = range(0, _STEP, self.lanes)

    def run(self, row: Value, reached: Variable) -> None:
        """Emit code that pools the consecutive cells from `row` on that are in the same group.

        It takes at most `_STEP` cells, and sets `reached` to the row after the last one.
        """
        kernel, k, order = self.kernel, self.kernel.k, self.kernel.order
        group = kernel.numbers(row)
        same = _bits([kernel.numbers(row + at, self.lanes).equals(group) for at in self.starts])
        length = k.intrinsic("llvm.cttz.i64", INT, ~same, k.constant(Type("i", 1), 1))
        reached.set(row + length)

        def compare() -> None:
            slot, vectors = self.table + group.view(INT), self._vectors(row)
            held = kernel.load(slot, 1).shuffle([0] * self.lanes)
            wins = _bits([order.replaces(held, vector) for vector in vectors])
            with k.when(~(wins & (k.value(1) << length) - 1).equals(0)):
                kernel.store(slot, self._winner(vectors, length))

        self._if_in_a_group(group, compare)

    def cells(self, row: Value, reached: Variable) -> None:
        """Emit code that compares the cells from `row` on, one by one, with their groups' maxima.

        The code handles a fixed number of cells, and sets `reached` to the row after the last of
        them.
        """
        kernel, count = self.kernel, max(self.lanes, _SINGLES)
        reached.set(row + count)
        if kernel.order.index is not None:
            for at in range(count):
                self.offer(row + at, kernel.read(self.plane, row + at, 1, row + at))
            return
        # Without argmax indices, each value must be encoded before it can be compared. Encoding is
        # faster on whole vectors, so encode all the cells into a stack buffer first.
        kind = kernel.order.nothing(1).value.type
        encoded = kernel.k.stack(kind.times(0), count)
        for at in range(0, count, self.lanes):
            vector = kernel.read(self.plane, row + at, self.lanes, row)
            (encoded + at * kind.bytes).overwrite(vector.value)
        for at in range(count):
            self.offer(row + at, Best((encoded + at * kind.bytes).load(kind)))

    def offer(self, row: Value, cell: Best) -> None:
        """Emit code that stores `cell`, read from `row`, if it beats its group's maximum."""
        kernel, group = self.kernel, self.kernel.numbers(row)

        def compare() -> None:
            slot = self.table + group.view(INT)
            with kernel.k.when(kernel.order.replaces(kernel.load(slot, 1), cell).lane(0)):
                kernel.store(slot, cell)

        self._if_in_a_group(group, compare)

    def _if_in_a_group(self, group: Value, then: Callable[[], None]) -> None:
        kernel = self.kernel
        kernel.k.branch(
            group.compare("ult", kernel.sizes.size), then, partial(kernel.refuse, group)
        )

    def _vectors(self, row: Value) -> list[Best]:
        """Load `_STEP` consecutive input cells from `row` on, as a list of SIMD vectors.

        To save work, every lane gets the argmax index `row`. The method `_winner` corrects the
        indices later, and only if one of the cells beats its group's maximum.
        """
        return [self.kernel.read(self.plane, row + at, self.lanes, row) for at in self.starts]

    def _winner(self, vectors: Sequence[Best], length: Value) -> Best:
        """Return the maximum of the first `length` elements of `vectors`, taken as one sequence."""
        k, order, kept = self.kernel.k, self.kernel.order, []
        for at, vector in zip(self.starts, vectors, strict=True):
            places = range(at, at + self.lanes)
            if vector.index is not None:
                vector = order.further(vector, k.constant(vector.index.type, places))
            kept.append(
                order.without(vector, k.constant(vector.value.type.of("i"), places) >= length)
            )
        return reduced(order, order.merge(kept))


def _bits(masks: Sequence[Value]) -> Value:
    """Pack vectors of booleans into one int64 bit mask, with the first lane as the lowest bit."""
    lanes = masks[0].type.lanes
    return reduce(
        or_, (mask.view(Type("u", lanes)).to(INT) << i * lanes for i, mask in enumerate(masks))
    )
