"""What the group kernels share: their key, their sizes, and the table of winners so far.

The table has a cell for each cell of the result, in the form that `Order` compares. A kernel takes
its values as `values`, its indices as `positions`, and the input's mask as `beside`.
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
    """All that the code of a group kernel depends on."""

    cells: CellType
    traits: Traits
    lanes: int  # how many of the table's values fill one of the processor's vectors
    number: Type  # the integer type of the group numbers
    has_mask: bool
    tail: int = 0  # the columns that are left over after whole cache lines
    is_narrow: bool = False  # whether a row is narrower than one cache line
    has_large_table: bool = (
        False  # whether the table is so large that the input must not evict it from the cache
    )

    @property
    def line(self) -> int:
        """Return how many of the table's values fill a cache line."""
        return LINE_BYTES * 8 // self.cells.lane_bits


class Sizes(NamedTuple):
    """The run-time sizes of a group kernel. Each is an int, or a `Value` inside the kernel."""

    nodata: Any  # the bit pattern of the nodata value
    size: Any  # the number of groups
    columns: Any
    stretch: Any  # columns in a unit of work; the last unit of a row also takes the remainder
    stretches: Any
    parts: Any  # how many `Part`s there are
    table_cells: Any  # the number of cells in one copy of the table
    copies: Any
    ahead: Any  # how many rows early a row is prefetched
    # The remaining fields are addresses, or change with each block of rows.
    part_list: Any = 0
    refusal: Any = 0  # where a kernel writes 1 if a group number is too large
    groups: Any = 0
    first_row: Any = 0
    plane_bytes: Any = 0
    mask_plane_bytes: Any = 0


class Part(NamedTuple):
    """One thread's share of the work.

    It is either a range of rows with a private copy of the table, or a range of groups in the
    shared table.
    """

    start: Any
    stop: Any
    low: Any  # the first group that the part handles
    high: Any  # one past the last group that the part handles
    copy: Any


class Kernel:
    """The arguments of a group kernel, and its access to the input and the table."""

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
        """Load the group numbers of `lanes` rows, or of one row widened to 64 bits."""
        kind = self.spec.number
        loaded = (self.sizes.groups.view(POINTER) + row * kind.bytes).load(kind.times(lanes))
        return loaded if lanes else loaded.to(kind.of(kind.kind, 64))

    def refuse(self, number: Value) -> None:
        """Emit a check that sets the `refusal` flag if the group number is too large."""
        with self.k.when(number >= self.sizes.size):
            self.sizes.refusal.view(POINTER).store(self.k.value(1))

    def source(self, plane: Value, cell: Value) -> Value:
        start = self.pointers.source + plane * self.sizes.plane_bytes
        return start + cell * self.order.stored.bytes

    def read(self, plane: Value, cell: Value, lanes: int, row: Value) -> Best:
        """Load candidates from a plane of the input, all with the index of `row`."""
        raw, hidden = self.source(plane, cell).load(self.order.stored.times(lanes)), None
        if self.spec.has_mask:
            mask = self.pointers.beside + plane * self.sizes.mask_plane_bytes + cell
            hidden = ~mask.load(Type("u", 8, lanes)).equals(0)
        return self.order.candidates(raw, row + self.sizes.first_row, hidden)

    def addresses(self, cell: Value) -> list[Value]:
        """Return the address of a table cell's value, and of its index if indices are kept."""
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
        """Empty these cells of the table, unless an earlier block of rows has used them."""
        with self.k.when(self.sizes.first_row.equals(0)):
            for first, last, lanes in whole_and_rest(start, stop, self.spec.lanes):
                with self.k.range(first, last, lanes) as cell:
                    self.store(cell, self.order.nothing(lanes))


def whole_and_rest(start: Value, stop: Value, lanes: int) -> list[tuple[Number, Number, int]]:
    """Split a range into one of whole vectors, and one of single cells."""
    middle = stop - (stop - start) % lanes
    return [(start, middle, lanes), (middle, stop, 1)]


def define_finish(module: Module, name: str, spec: Spec) -> None:
    """Merge the copies of the table into the result, a cell for each unit of work.

    The result's values are given as `source`, and its indices as `beside`.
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
