"""The data that the peak kernel's functions share: a table of parameters, and a padded image.

A layer is one image of a batch. The kernel copies it to scratch memory as floats. Missing cells
become NaN, and so does a margin as wide as the window's radius, so no other code has to check
bounds. However many axes are searched, the copy is a sequence of rows along the last of them.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from ...llvm.vector import INT, POINTER, Builder, Number, Type, Value, minimum
from ..runtime import signature

VECTOR_BYTES = 64
LABEL = Type("i", 32)


class Table(NamedTuple):
    """The run-time parameters of the kernel that finds local peaks.

    Python code fills each field with an int64, and the code generator sees it as an LLVM IR value.
    An array is passed as its address. In the fields' names, "layer" means one image of a batch.
    """

    layers: Any
    layers_per_unit: Any  # how many images one thread searches in turn, to make one list of peaks
    layer_sources: Any  # for each image of the batch, its byte offset in the input
    layer_indices: Any  # for each image of the batch, the flat index of its first searched cell
    # This is the number of cells in one whole image, even if the input is only a tile of it. A
    # plateau that covers them all is not a peak.
    layer_cells: Any
    rows: Any  # the number of rows in the padded copy
    width: Any  # the number of columns in the padded copy
    row_sources: Any  # for each row of the padded copy, its byte offset within the input image
    # This array has an entry for each row of the padded image. For a row that is searched for
    # peaks, it is the flat index of the first searched cell. Otherwise it is MARGIN for a row of
    # padding, or HALO for an input row that is read only as the neighbour of searched rows.
    row_roles: Any
    # This is true if the input already has the border that the peak search needs. The kernel then
    # reads it in place, and does not make a padded copy.
    is_padded: Any
    source_start: Any  # the column of the padded copy at which the input data starts
    source_width: Any
    start: Any  # the first column that is searched
    stop: Any
    column_step: Any  # how much a cell's flat index in the whole array grows with each column
    distance: Any  # the window's radius along a row, in cells
    # This array holds the row offsets from a window's middle row to itself and to each later row,
    # nearest first. The earlier rows have the same offsets, negated.
    window_rows: Any
    window_row_count: Any  # how many of a window's rows come after its middle row
    bands: Any  # an array of (start row, stop row) for each group of rows that is scanned together
    band_count: Any
    # This array holds the row offsets from a cell to its neighbours, such as -1, 0 and 1.
    touching_rows: Any
    # This is the number of rows that hold a cell's neighbours, and so the length of
    # `touching_rows`. A 0 turns off the flood fill that finds plateaus (connected cells of equal
    # value).
    touching_row_count: Any
    capacity: Any  # the most peaks that one output list can hold
    sorts: Any
    least: Any  # the lowest value that a peak may have, as the bits of a float64
    nodata: Any  # the nodata value, as the bits of a float64
    # A seed is a cell from which a flood fill traces a plateau that may continue in another tile.
    # Image `i` of the batch has the seeds `seeds[seed_starts[i] : seed_starts[i + 1]]`.
    seed_starts: Any
    seeds: Any  # the address of the array of flood-fill starting cells, as `Seed` records
    # The remaining fields are byte offsets into scratch memory. Each comment says what is there.
    cells_at: Any  # the padded copy of the current image
    labels_at: Any  # each cell's flood-fill label: 0 if unfilled, -1 outside the searched region
    ready_at: Any  # two flags for each row: whether its labels, and its maximum, are initialised
    maxima_at: Any  # each row's cached maximum, which lets a flood fill skip the row
    runs_at: Any  # the flood fill's stack of horizontal runs whose neighbours are not yet visited
    # Two arrays for the group of rows being scanned: the maximum of each column, and the row in
    # which that maximum lies.
    band_at: Any
    kept_at: Any  # the values of the highest peaks found so far


class Seed(NamedTuple):
    """A starting cell for the flood fill of a plateau, which is a connected area of equal values.

    It lies where the plateau may continue into a neighbouring tile. The caller sets `row` and
    `column`, and the kernel writes what it finds to the other fields.
    """

    row: Any
    column: Any
    label: Any  # 1 plus the index of the seed whose flood fill labelled this cell
    # This is the number of cells in the plateau that was filled from this seed. It is 0 if the
    # plateau is not a peak, or if an earlier seed has filled it.
    size: Any
    first: Any  # the flat index of the plateau's first cell in row-major order
    wins: Any  # whether the plateau's first cell is the maximum of the window centred on it


MARGIN, HALO = -2, -1


def item(table: Value, number: Number) -> Value:
    """Load element `number` of the int64 array at the address `table`."""
    return (table.view(POINTER) + number * INT.bytes).load(INT)


def bits(mask: Value) -> Value:
    """Pack a vector of booleans into an int64 bit mask, with lane 0 as the lowest bit."""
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
        # Each function that the peak kernel calls takes these two pointers as its first arguments.
        self.addresses = table, scratch
        self.table = Table(*signature.fields(table, len(Table._fields)))
        self.lanes = VECTOR_BYTES // cell.bytes
        self.vector = cell.times(self.lanes)
        # The first 8 bytes of scratch memory hold a pointer to the padded image, which the kernel's
        # main function has stored there.
        self.cells = scratch.load(POINTER)
        self.row_bytes = self.table.width * cell.bytes

    def cell_at(self, row: Value, column: Number) -> Value:
        return self.cells + (row * self.table.width + column) * self.cell.bytes

    def label_at(self, row: Value, column: Number) -> Value:
        # Each row of labels has one spare vector at its end, since a vector store may overrun the
        # row.
        place = row * (self.table.width + self.lanes) + column
        return self.scratch + self.table.labels_at + place * LABEL.bytes

    def first_lanes(self, count: Value) -> Value:
        """Return a bit mask whose lowest `min(count, self.lanes)` bits are set, one per lane."""
        return (self.k.value(1) << minimum(count, self.lanes)) - 1

    def index(self, layer: Value, row: Value, column: Value) -> Value:
        t = self.table
        along = (column - t.start) * t.column_step
        return item(t.layer_indices, layer) + item(t.row_roles, row) + along
