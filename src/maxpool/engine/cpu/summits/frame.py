"""What the functions of the peak kernel share: their table, and a padded copy of one layer.

A layer is one item of a batch. It is copied to scratch memory as floats, with NaN for its missing
cells and for a margin as wide as the window reaches, so nothing else has to check a bound. The copy
is a stack of rows along the last searched axis, however many axes are searched.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from ...llvm.vector import INT, POINTER, Builder, Number, Type, Value, minimum
from ..runtime import signature

VECTOR_BYTES = 64
LABEL = Type("i", 32)


class Table(NamedTuple):
    """Each field is an int64 in Python, and a value in the kernel. A list is given by address."""

    layers: Any
    layers_per_unit: Any  # a unit of work makes one list of peaks
    layer_sources: Any  # for each layer, its distance in bytes from the input's start
    layer_indices: Any  # for each layer, the index of its first searched cell
    layer_cells: Any  # the size of a layer of the whole array, of which this may be a tile
    rows: Any  # the number of rows in the padded copy
    width: Any  # the number of columns in the padded copy
    row_sources: Any  # for each row, its distance in bytes from the layer's start
    row_roles: Any  # for each row: MARGIN, HALO, or else the index of its first searched cell
    is_padded: Any  # whether the input is already padded, and so needs no copy
    source_start: Any  # the first column that the input fills
    source_width: Any
    start: Any  # the first column that is searched
    stop: Any
    column_step: Any  # how much the index grows from one column to the next
    distance: Any  # how far the window reaches along a row
    window_rows: Any  # the rows of a window, counted from its middle one, nearest first
    window_row_count: Any  # the length of `window_rows`, without the middle row and those before it
    bands: Any  # for each band of searched rows: its first row, and the row after its last
    band_count: Any
    touching_rows: Any  # the rows in which a cell has neighbours, counted from its own row
    touching_row_count: Any  # the length of `touching_rows`; 0 if plateaus are not followed
    capacity: Any  # the most peaks that a unit keeps
    sorts: Any
    least: Any  # the lowest value to list, as the bits of a float64
    nodata: Any  # the nodata value, as the bits of a float64
    seed_starts: Any  # for each layer, and once more at the end, the number of its first seed
    seeds: Any  # the address of the array of `Seed` records
    # These are the places in scratch memory, in bytes, of:
    cells_at: Any  # the padded copy of the layer
    labels_at: Any  # for each cell, 0 or the flood that reached it; -1 where none may go
    ready_at: Any  # for each row, two bytes that say whether its labels and its maximum are set
    maxima_at: Any  # for each row, its largest cell
    runs_at: Any  # the runs of cells that a flood fill has yet to visit
    band_at: Any  # for each column of a band, its largest cell; and then for each, that cell's row
    kept_at: Any  # the values of the peaks that are kept


class Seed(NamedTuple):
    """A cell from which a plateau may continue into another tile.

    The kernel fills in the last four fields.
    """

    row: Any
    column: Any
    label: Any  # 1 plus the number of the seed whose flood reached this one
    # the size of the plateau that this seed's flood covered; 0 if none, or if it is no peak
    size: Any
    first: Any  # the index of that plateau's first cell
    wins: Any  # whether that cell wins its window


MARGIN, HALO = -2, -1


def item(table: Value, number: Number) -> Value:
    """Return an entry of a list of int64, whose address is `table`."""
    return (table.view(POINTER) + number * INT.bytes).load(INT)


def bits(mask: Value) -> Value:
    """Return a vector of conditions as the low bits of an int64."""
    return mask.view(Type("u", mask.type.lanes)).to(INT)


def minus_infinity(k: Builder, cell: Type) -> Value:
    return Value(k, cell, "0xFFF0000000000000")


def lowest_bit(number: Value) -> Value:
    never_zero = number.k.constant(Type("i", 1), 1)
    return number.k.intrinsic("llvm.cttz.i64", INT, number, never_zero)


def highest_bit(number: Value) -> Value:
    never_zero = number.k.constant(Type("i", 1), 1)
    return 63 - number.k.intrinsic("llvm.ctlz.i64", INT, number, never_zero)


class Frame:
    """Gives one function of the kernel access to the table of arguments and the scratch memory."""

    def __init__(self, k: Builder, cell: Type, table: Value, scratch: Value) -> None:
        self.k, self.cell, self.scratch = k, cell, scratch
        self.addresses = table, scratch  # the first arguments of every function
        self.table = Table(*signature.fields(table, len(Table._fields)))
        self.lanes = VECTOR_BYTES // cell.bytes
        self.vector = cell.times(self.lanes)
        self.cells = scratch.load(POINTER)  # the kernel keeps the address of the layer's copy here
        self.row_bytes = self.table.width * cell.bytes

    def cell_at(self, row: Value, column: Number) -> Value:
        return self.cells + (row * self.table.width + column) * self.cell.bytes

    def label_at(self, row: Value, column: Number) -> Value:
        place = row * (self.table.width + self.lanes) + column  # a vector may spill past a row
        return self.scratch + self.table.labels_at + place * LABEL.bytes

    def first_lanes(self, count: Value) -> Value:
        """Return a bit mask of the first `count` lanes, or of all lanes if there are no more."""
        return (self.k.value(1) << minimum(count, self.lanes)) - 1

    def index(self, layer: Value, row: Value, column: Value) -> Value:
        t = self.table
        along = (column - t.start) * t.column_step
        return item(t.layer_indices, layer) + item(t.row_roles, row) + along
