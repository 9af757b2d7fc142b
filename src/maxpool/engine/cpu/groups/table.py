"""The parameters and the accumulator table of the kernels that find each group's maximum.

The table holds the maximum so far for each cell of the result, encoded for comparison by the class
`Order`. Among a kernel's pointer arguments, `values` points to those maxima, `positions` to their
indices in the input, and `beside` to the input's mask.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from ...cell_type import CellType
from ...llvm.targets import Traits
from ...llvm.vector import POINTER, Builder, Module, Number, Type, Value
from ...order import Best, Held, order_for
from ..runtime import signature

LINE_BYTES = 64  # the size of a cache line


class Spec(NamedTuple):
    """The compile-time parameters of a group-maximum kernel, which also serve as its cache key."""

    cells: CellType
    traits: Traits
    lanes: int  # how many values of the table of maxima fit in a SIMD register
    number: Type  # the integer type of the group numbers
    has_mask: bool
    tail: int = 0  # the number of columns modulo the number of values in a cache line
    # This is true if an input row has fewer values than fit in one cache line. The number of
    # columns is then a compile-time constant.
    is_narrow: bool = False
    # This is true if the table of group maxima is large. The input is then prefetched with a
    # non-temporal hint, so that it does not evict the table from the cache.
    has_large_table: bool = False

    @property
    def line(self) -> int:
        """Return how many values of the table of group maxima fit in one cache line."""
        return LINE_BYTES * 8 // self.cells.lane_bits


class Sizes(NamedTuple):
    """The run-time sizes of a group kernel. Each is an int, or a `Value` inside the kernel."""

    nodata: Any  # the bit pattern of the nodata value
    size: Any  # the number of groups
    columns: Any
    # Wide rows are divided among threads in ranges of this many columns. The last range also takes
    # the remainder.
    stretch: Any
    stretches: Any
    parts: Any  # how many shares (`Part`) the rows or the groups are split into, one per thread
    table_cells: Any  # the number of entries in one copy of the table of group maxima
    copies: Any
    ahead: Any  # how many rows ahead of the current one the kernel prefetches
    # The input is processed one range of rows at a time, and the remaining fields are set again for
    # each range.
    part_list: Any = 0
    refusal: Any = 0  # the address of an error flag, which is set if a group number is out of range
    groups: Any = 0
    first_row: Any = 0
    plane_bytes: Any = 0
    mask_plane_bytes: Any = 0


class Part(NamedTuple):
    """One thread's share of a maximum by group.

    It is either a range of rows, with a private copy of the table of maxima, or a range of groups
    in a table that all threads share.
    """

    start: Any
    stop: Any
    low: Any  # the first group number that this thread handles
    high: Any  # one past the last group number that this thread handles
    copy: Any


class Kernel:
    """Unpacks a group-maximum kernel's arguments, and emits its loads and stores."""

    def __init__(self, k: Builder, spec: Spec) -> None:
        self.k, self.spec = k, spec
        self.pointers, self.first, self.stop = signature.arguments(k)
        self.sizes = Sizes(*signature.fields(self.pointers.sizes, len(Sizes._fields)))
        if spec.is_narrow:
            self.sizes = self.sizes._replace(columns=k.value(spec.tail))
        self.order = order_for(k, spec.cells, spec.traits, self.sizes.nodata, exact_bits=True)

    def part(self, number: Value) -> Part:
        each = len(Part._fields)
        return Part(*signature.fields(self.sizes.part_list.view(POINTER) + number * 8 * each, each))

    def numbers(self, row: Value, lanes: int = 0) -> Value:
        """Load a vector of the group numbers of `lanes` rows, from `row` on.

        If `lanes` is 0, load the group number of `row` alone, as a 64-bit scalar.
        """
        kind = self.spec.number
        loaded = (self.sizes.groups.view(POINTER) + row * kind.bytes).load(kind.times(lanes))
        return loaded if lanes else loaded.to(kind.of(kind.kind, 64))

    def refuse(self, number: Value) -> None:
        """Emit a check that sets an error flag if the group `number` is too large.

        Python reads the flag, `sizes.refusal`, after the kernel returns, and raises the error.
        """
        with self.k.when(number >= self.sizes.size):
            self.sizes.refusal.view(POINTER).store(self.k.value(1))

    def source(self, plane: Value, cell: Value) -> Value:
        start = self.pointers.source + plane * self.sizes.plane_bytes
        return start + cell * self.order.stored.bytes

    def read(self, plane: Value, cell: Value, lanes: int, row: Value) -> Best:
        """Load `lanes` input values from offset `cell` of `plane`, as candidates for a maximum.

        Every lane records `row` as its position. Masked cells are made to lose every comparison.
        """
        raw, hidden = self.source(plane, cell).load(self.order.stored.times(lanes)), None
        if self.spec.has_mask:
            mask = self.pointers.beside + plane * self.sizes.mask_plane_bytes + cell
            hidden = ~mask.load(Type("u", 8, lanes)).equals(0)
        return self.order.candidates(raw, row + self.sizes.first_row, hidden)

    def addresses(self, cell: Value) -> list[Value]:
        """Return the addresses of entry `cell` in the table of group maxima.

        The first address is that of the maximum. If argmax indices are kept, that of its index
        follows.
        """
        cells = self.spec.cells
        arrays = (
            (self.pointers.values, cells.lane_bits),
            (self.pointers.positions, cells.index_bits),
        )
        return [start + cell * (bits // 8) for start, bits in arrays if bits]

    def load(self, cell: Value, lanes: int) -> Best:
        pairs = zip(self.addresses(cell), self.order.nothing(lanes), strict=False)
        return Best(*(address.load(model.type) for address, model in pairs if model is not None))

    def store(self, cell: Value, best: Best) -> None:
        for address, part in zip(self.addresses(cell), best, strict=False):
            assert part is not None
            address.overwrite(part)

    def clear(self, start: Value, stop: Value) -> None:
        """Emit code that resets entries `start:stop` of the group maxima to "no value yet".

        The kernel is called once for each range of input rows. Only the call for the first range
        resets the entries, because later calls must update the maxima that earlier ones found.
        """
        with self.k.when(self.sizes.first_row.equals(0)):
            for first, last, lanes in whole_and_rest(start, stop, self.spec.lanes):
                with self.k.range(first, last, lanes) as cell:
                    self.store(cell, self.order.nothing(lanes))


def whole_and_rest(start: Value, stop: Value, lanes: int) -> list[tuple[Number, Number, int]]:
    """Split `start:stop` into a range of whole vectors and a scalar remainder.

    Return (start, stop, step) for each of the two loops.
    """
    middle = stop - (stop - start) % lanes
    return [(start, middle, lanes), (middle, stop, 1)]


def define_finish(module: Module, name: str, spec: Spec) -> None:
    """Emit the kernel that merges the threads' private tables of group maxima into the result.

    Its parallel loop runs over the cells of the result. Despite their names, two of its pointer
    arguments are outputs: `source` receives the maxima, and `beside` receives their indices.
    """
    with module.function(name, signature.PARAMETERS) as k:
        kernel = Kernel(k, spec)
        order, sizes, pointers = kernel.order, kernel.sizes, kernel.pointers
        for first, last, lanes in whole_and_rest(kernel.first, kernel.stop, spec.lanes):
            with k.range(first, last, lanes) as cell:
                best = Held(kernel.load(cell, lanes))
                with k.range(1, sizes.copies) as copy:
                    other = kernel.load(cell + copy * sizes.table_cells, lanes)
                    best.set(order.merge([best.get(), other]))
                value, index = order.result(best.get(), best.get().index)
                (pointers.source + cell * order.stored.bytes).store(value)
                if index is not None:
                    (pointers.beside + cell * index.type.bytes).store(index)
