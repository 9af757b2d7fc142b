"""Generate the kernel that finds local peaks: cells that are the maximum of their window.

A plateau (connected equal cells) is flood-filled to check that all of it is a peak.

The image is scanned a few rows at a time, so few that the window of any cell in them reaches all
those rows. The code calls such a group of rows a band. Vector code finds the maximum of each column
of a group, and compares it with the maxima of the nearest few columns. Only a cell that beats them
all has its full window read, nearest rows first, until a higher cell turns up. Few cells get that
far, so the cost per cell hardly grows with the window size.
"""

from __future__ import annotations

from ...llvm.vector import INT, POINTER, Builder, Module, Type, Value, Variable, minimum, select
from ..runtime import signature
from . import flood, heap
from .frame import LABEL, MARGIN, VECTOR_BYTES, Frame, Seed, bits, item, lowest_bit, minus_infinity

# The peak search takes each column's maximum over a few rows. It compares that with the maxima of
# up to this many columns on either side, which rules out most cells without reading their windows.
_RIVALS = 8
_TO_FLOAT = {"i": "sitofp", "u": "uitofp"}


def define(module: Module, name: str, stored: Type, cell: Type) -> None:
    """Emit the peak-search kernel and its helper functions.

    Each iteration of its parallel loop writes one list: a count of peaks, then their flat indices.
    """
    flood.define(module, f"{name}.flood", cell)
    heap.define_sift(module, f"{name}.sift", cell)
    with module.function(f"{name}.wins", [POINTER] * 3, INT, private=True) as k:
        _write_wins(Frame(k, cell, *k.arguments[:2]), k.arguments[2])
    with module.function(name, signature.PARAMETERS) as k:
        _Scanner(k, name, stored, cell).write()


def _write_wins(f: Frame, centre: Value) -> None:
    """Emit a function body that tests whether the cell at `centre` is its window's maximum.

    It returns 1 if no cell of the window is higher and no earlier cell is equal, and otherwise 0.
    """
    k, t, own = f.k, f.table, centre.load(f.cell)

    def cells(start: Value, column: Value | int) -> Value:
        return (start + column * f.cell.bytes).load(f.vector)

    def lose_if(lanes: Value) -> None:
        with k.when(lanes > 0):
            k.leave(k.value(0))

    with k.range(0, t.distance, f.lanes) as apart:
        count = minimum(t.distance - apart, f.lanes)
        before, after = cells(centre, 0 - apart - count), cells(centre, apart + 1)
        lose_if(bits((before >= own) | (after > own)) & f.first_lanes(count))
    with k.range(1, t.window_row_count + 1) as number:
        apart = item(t.window_rows, number) * f.row_bytes
        with k.do_range(0 - t.distance, t.distance + 1, f.lanes) as column:
            above, below = cells(centre + (0 - apart), column), cells(centre + apart, column)
            lose_if(bits((above >= own) | (below > own)) & f.first_lanes(t.distance + 1 - column))
    k.leave(k.value(1))


class _Scanner:
    def __init__(self, k: Builder, name: str, stored: Type, cell: Type) -> None:
        self.k, self.name, self.stored = k, name, stored
        self.pointers, self.first_unit, self.stop_unit = signature.arguments(k)
        self.f = Frame(k, cell, self.pointers.sizes, self.pointers.scratch)
        self.first_place = k.stack(INT)  # A flood fill returns its plateau's first index here.

    def number(self, float64_bits: Value) -> Value:
        return float64_bits.view(Type("f", 64)).to(self.f.cell)

    def write(self) -> None:
        k, f, t = self.k, self.f, self.f.table
        with k.do_range(self.first_unit, self.stop_unit) as unit:
            output = self.pointers.positions + unit * (t.capacity + 1) * INT.bytes
            lists = f.scratch + t.kept_at, output + INT.bytes
            self.kept = heap.Heap(k, f"{self.name}.sift", *lists, t.capacity, self.number(t.least))
            first = unit * t.layers_per_unit
            with k.range(first, minimum(first + t.layers_per_unit, t.layers)) as layer:
                self.open(layer)
                seeds = item(t.seed_starts, layer), item(t.seed_starts, layer + 1)
                with k.range(*seeds) as number:
                    self.flood_seed(layer, number)
                self.last_label = Variable(seeds[1])
                with k.do_range(0, t.band_count) as band:
                    self.scan(layer, item(t.bands, 2 * band), item(t.bands, 2 * band + 1))
            with k.when(t.sorts > 0):
                self.kept.sort()
            output.store(self.kept.count.get())

    def open(self, layer: Value) -> None:
        k, f, t = self.k, self.f, self.f.table
        source = self.pointers.source + item(t.layer_sources, layer)
        f.cells = select(t.is_padded > 0, source, f.scratch + t.cells_at)
        f.scratch.store(f.cells)
        with k.do_range(0, 2 * t.rows, VECTOR_BYTES) as at:
            (f.scratch + t.ready_at + at).store(k.constant(Type("u", 8, VECTOR_BYTES), 0))
        with k.when(t.is_padded.equals(0)):
            self.copy(source)

    def copy(self, layer_source: Value) -> None:
        """Emit code that copies one image to scratch memory as floats, padded with NaN.

        A vector store may overrun its range, but only into cells that are written afterwards.
        """
        k, f, t = self.k, self.f, self.f.table
        nan, nodata = Value(k, f.cell, "0x7FF8000000000000"), self.number(t.nodata)

        def blank(row: Value, start: Value | int, stop: Value) -> None:
            with k.range(start, stop, f.lanes) as column:
                f.cell_at(row, column).store(nan.splat(f.lanes))

        def convert(source: Value, target: Value, column: Value, lanes: int) -> None:
            cells = (source + column * self.stored.bytes).load(self.stored.times(lanes))
            if self.stored.kind != "f":
                real = f.cell.times(lanes)
                cells = k.emit(real, f"{_TO_FLOAT[self.stored.kind]} {cells} to {real}")
            cells = select(cells.compare("oeq", nodata), cells.like(nan), cells)
            (target + column * f.cell.bytes).store(cells)

        with k.do_range(0, t.rows) as row:
            is_margin = item(t.row_roles, row).equals(MARGIN)
            blank(row, 0, select(is_margin, t.width, t.source_start))
            with k.when(~is_margin):
                ends = layer_source + item(t.row_sources, row), f.cell_at(row, t.source_start)
                with k.when(t.source_width >= f.lanes), k.cover(t.source_width, f.lanes) as column:
                    convert(*ends, column, f.lanes)
                with k.when(t.source_width < f.lanes), k.do_range(0, t.source_width) as column:
                    convert(*ends, column, 0)
                blank(row, t.source_start + t.source_width, t.width)

    def wins(self, centre: Value) -> Value:
        return self.k.call(f"{self.name}.wins", INT, *self.f.addresses, centre)

    def flood(self, row: Value, column: Value, label: Value) -> tuple[Value, Value, Value]:
        """Emit a call that flood-fills the plateau at (`row`, `column`) with `label`.

        Return the plateau's size, or 0 if it is not a peak, and the row and column of its first
        cell.
        """
        arguments, width = (row, column, label, self.first_place), self.f.table.width
        size = self.k.call(f"{self.name}.flood", INT, *self.f.addresses, *arguments)
        place = select(size > 0, self.first_place.load(INT), 0)
        return size, place // width, place % width

    def flood_seed(self, layer: Value, number: Value) -> None:
        k, f, t, count = self.k, self.f, self.f.table, len(Seed._fields)
        start = t.seeds.view(POINTER) + number * (count * INT.bytes)
        seed = Seed(*(start + field * INT.bytes for field in range(count)))
        row, column = seed.row.load(INT), seed.column.load(INT)
        size, *first = self.flood(row, column, number + 1)
        seed.label.store(f.label_at(row, column).load(LABEL).to(INT))
        seed.size.store(size)
        with k.when(size > 0):
            seed.first.store(f.index(layer, *first))
            seed.wins.store(self.wins(f.cell_at(*first)))

    def column_winners(self, column: Value) -> tuple[Value, Value]:
        """Return two addresses in scratch memory: of a column's maximum, and of its row number.

        `scan` stores both there, for the few rows of the image that it is searching for peaks.
        """
        largest = self.f.scratch + self.f.table.band_at + column * self.f.cell.bytes
        return largest, largest + (self.f.row_bytes + VECTOR_BYTES)

    def scan(self, layer: Value, top: Value, bottom: Value) -> None:
        k, f, t = self.k, self.f, self.f.table
        whole = Type("i", f.cell.bits, f.lanes)
        # Find each column's maximum over the rows `top:bottom`, and the row that holds it. That row
        # is stored as its distance above `bottom`. Ties must go to the topmost cell, so the larger
        # distance wins when equal maxima are compared.
        with k.do_range(0, t.width, f.lanes) as column:
            largest = Variable(minus_infinity(k, f.cell).splat(f.lanes))
            number, row = (Variable(k.constant(whole, 0)) for _ in range(2))
            with k.do_range(0, bottom - top) as turn:
                at = f.cell_at(bottom - 1 - turn, column)
                (at + 4 * VECTOR_BYTES).prefetch()
                cells = at.load(f.vector)
                number.set(number.get() + 1)
                row.set(select(cells >= largest.get(), number.get(), row.get()))
                largest.set(select(cells > largest.get(), cells, largest.get()))
            for place, variable in zip(self.column_winners(column), (largest, row), strict=True):
                place.store(variable.get())

        def winners(column: Value) -> tuple[Value, Value]:
            largest, row = self.column_winners(column)
            return largest.load(f.vector), row.load(whole)

        with k.do_range(t.start, t.stop, f.lanes) as column:
            own, own_row = winners(column)
            strong = bits(own >= self.kept.floor.get()) & f.first_lanes(t.stop - column)
            with k.when(strong > 0):
                # LLVM generates much better code for masks of full-width integers than for vectors
                # of i1.
                beaten = Variable(own_row.equals(0).to(whole))
                with k.range(1, minimum(t.distance, _RIVALS) + 1) as apart:
                    for way, ahead in ((0 - apart, own_row - 1), (apart, own_row)):
                        rival, rival_row = winners(column + way)
                        ties = (rival >= own).to(whole) & (rival_row > ahead).to(whole)
                        beaten.set(beaten.get() | (rival > own).to(whole) | ties)
                left = Variable(strong & ~bits(beaten.get() < 0))
                with k.repeat() as go_on_if:
                    go_on_if(left.get() > 0)
                    found = column + lowest_bit(left.get())
                    up = self.column_winners(found)[1].load(whole.times(0)).to(INT)
                    self.consider(layer, bottom - up, found)
                    left.set(left.get() & (left.get() - 1))

    def consider(self, layer: Value, row: Value, column: Value) -> None:
        """Emit code that adds this cell to the list of peaks if it is the maximum of its window.

        If the cell lies on a plateau (connected equal cells), no cell of the plateau may have a
        higher one in its window. The plateau's first cell in row-major order is then added instead.
        """
        k, f = self.k, self.f
        centre, index = f.cell_at(row, column), Variable(f.index(layer, row, column))
        own = centre.load(f.cell)
        with k.when(self.kept.admits((own, index.get()))), k.when(self.wins(centre) > 0):
            with k.when(self.is_in_flat(centre)):
                self.last_label.set(self.last_label.get() + 1)
                size, *first = self.flood(row, column, self.last_label.get())
                index.set(-1)
                with k.when((size > 0) & (size < f.table.layer_cells)):
                    wins = self.wins(f.cell_at(*first)) > 0
                    index.set(select(wins, f.index(layer, *first), -1))
            with k.when(index.get() >= 0):
                self.kept.add((own, index.get()))

    def is_in_flat(self, centre: Value) -> Value:
        """Emit a test of whether the cell at the address `centre` has a neighbour of equal value.

        The test is always false if the search gives areas of equal cells no special treatment.
        """
        k, f, t, own = self.k, self.f, self.f.table, centre.load(self.f.cell)
        equal = Variable(k.value(0))
        with k.range(0, t.touching_row_count) as number:
            apart = item(t.touching_rows, number)
            three = (centre + (apart * f.row_bytes - f.cell.bytes)).load(f.cell.times(4))
            neighbours = select(apart.equals(0), 0b101, 0b111)
            equal.set(equal.get() | bits(three.compare("oeq", own)) & neighbours)
        return equal.get() > 0
