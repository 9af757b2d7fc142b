"""The compile-time parameters (`Spec`) and run-time parameters (`Sizes`) of a pooling kernel.

A kernel treats an array of any shape as a set of rows. A row is a sequence of pixels, each with
`channels` values. All the other axes are called row axes. Pooling along them takes the elementwise
maximum of whole rows (the vertical pass). Pooling within a row is the horizontal pass.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ...geometry import Axis, SegmentAxis, ceil_div
from ..cell_type import CellType
from ..llvm.targets import Traits
from .layout import Dim, Layout, comes_first

if TYPE_CHECKING:
    from .strategy import Horizontal, Vertical

# A kernel unrolls its loop over a window's rows at most this many times, so that the rows'
# addresses fit in registers (benchmark "grid 1000², 10×10").
MOST_ROWS = 12


def power_of_two(at_most: int) -> int:
    return 1 << at_most.bit_length() - 1


class RowAxis(NamedTuple):
    unrolled: int  # how many of a window's rows are read in one unrolled loop iteration
    looped: bool  # whether a window has more rows than `unrolled`, and so needs a loop
    dilation: int
    # This says how a window's first and last row are found. It is "whole" if every window lies
    # inside the array, "clipped" if some reach into the padding, and "table" if the windows differ
    # in size.
    bounds: str


def row_axes(dims: Sequence[Dim], room: int = MOST_ROWS) -> tuple[RowAxis, ...]:
    """Decide how far to unroll the loop over a window's rows along each axis of `dims`.

    The product of the unroll factors is at most `room`. The inner axes are unrolled first.
    """
    result = []
    for axis in (dim.axis for dim in reversed(dims)):
        unrolled = ceil_div(axis.window, ceil_div(axis.window, room))
        room //= unrolled
        bounds = "table" if not isinstance(axis, Axis) else "clipped" if axis.overhangs else "whole"
        looped = unrolled < axis.window or isinstance(axis, SegmentAxis)
        result.append(RowAxis(unrolled, looped, axis.dilation, bounds))
    return tuple(reversed(result))


# A strategy that emits its own loop over a window's rows puts this placeholder last in `Spec.rows`.
# It tells the shared code to read one row at a time, without unrolling.
ONE_ROW = RowAxis(1, True, 1, "clipped")


class Across(NamedTuple):
    """The parameters of the last step of pooling along a row.

    That step loads the row at several shifts, takes the elementwise maximum of the loads, and keeps
    every `stride`-th pixel.
    """

    # The row is loaded once at each of these offsets, in pixels: (0, 1, 2) for a window of width 3.
    # If a strategy computes the offsets at run time, only the length of this tuple matters.
    shifts: tuple[int, ...] = (0,)
    stride: int = 1
    # If true, each group of `stride` adjacent pixels is reduced to its maximum. If false, the first
    # pixel of each group is kept and the others are dropped.
    halving: bool = False
    lanes: int = 1  # how many output values one vector store writes
    # If true, indices increase from left to right, so a tie needs no comparison of indices.
    in_order: bool = False
    # If true, the argmax positions that reach the last stage of pooling a row already include their
    # column offset within the window, so that stage must not add the offset again.
    placed: bool = False


class Field(NamedTuple):
    """The bit field for one axis, when a cell's coordinates in its window share one integer."""

    shift: int
    bits: int


class Strides(NamedTuple):
    """The bytes from one pixel of a row to the next, and from one channel to the next."""

    pixel: int
    channel: int

    @classmethod
    def of(cls, pixel: int, channel: int, cell_bytes: int, layout: Layout) -> Strides | None:
        """Return the strides of a row, or None if its cells are contiguous."""
        channels = layout.channels.axis.size
        strides = cls(pixel, channel if channels > 1 else cell_bytes)
        if layout.columns.axis.size == 1:
            strides = strides._replace(pixel=channels * cell_bytes)
        return None if strides == (channels * cell_bytes, cell_bytes) else strides


class Transfer(NamedTuple):
    """The format of the argmax positions that kernels pass on when pooling takes several passes."""

    carried_bits: int = 0  # bit width of the positions read from an earlier pass, or 0
    interim_bits: int = 0  # bit width of the positions written for a later pass, or 0
    # The kernel computes a maximum's offset within its window times this factor, and divides by the
    # factor at the end. That avoids fractions when distances are divided by the window's dilation.
    scale: int = 1

    def side_bytes(self, cells: CellType) -> int:
        """Return the item size in bytes of the kernel's second input, or 0 if it has none.

        The second input is either the mask or the argmax positions from an earlier pass.
        """
        return self.carried_bits // 8 or int(cells.masked)


class Spec(NamedTuple):
    cells: CellType
    # The kernel may track a maximum by its coordinates within the window, packed into one small
    # integer. These are the bit fields of that integer: one for each row axis, then one for the
    # column. The tuple is empty if the kernel tracks full indices.
    places: tuple[Field, ...]
    rows: tuple[RowAxis, ...]
    in_order: bool  # whether the rows of a window are visited in row-major order
    channels: int
    uneven: bool  # If true, the windows along a row differ in size, and a table gives their bounds.
    # If true, the kernel joins short input rows into one long row. Argmax indices counted along
    # that row differ from the true flat indices, so the kernel corrects them before storing them.
    drifts: bool
    lanes: int  # how many values fit in a SIMD register
    # One load from the input reads this many values. That is fewer than `lanes` if rows are short.
    row_lanes: int
    traits: Traits
    transfer: Transfer
    strides: Strides | None
    side_strides: Strides | None
    # If the channels are reversed in memory (BGR viewed as RGB), this is the distance in bytes
    # between a pixel's first and last channel. Otherwise it is 0.
    reversed_by: int
    vertical: Vertical
    horizontal: Horizontal
    across: Across = Across()
    # The kernel prefetches this many upcoming input rows while it reads the current ones.
    prefetched: int = 0
    # If true, the kernel prefetches further along the rows that it is reading, and not in later
    # rows.
    prefetches_along: bool = False

    @property
    def whole_pixels(self) -> bool:
        """Whether the loop over an input row must advance by whole pixels.

        It must if pixels have several channels and the row is not contiguous in memory.
        """
        return self.channels > 1 and bool(self.strides or self.side_strides)

    @property
    def stores_pixels(self) -> bool:
        """Whether the loop over an output row must advance by whole pixels.

        It must with a stride or with reversed channels. Otherwise a vector may start at any
        channel.
        """
        return self.across.stride > 1 or bool(self.reversed_by)

    @property
    def most_loads(self) -> int:
        """Return the most loads allowed in one loop iteration, which bounds compile time.

        The limit is lower if the kernel tracks where each maximum is, since each load then needs
        several times as much code.
        """
        return 18 if self.cells.index_bits else 64

    def rises_along(self, layout: Layout) -> bool:
        """Return whether pooling along a row may break ties by taking the leftmost value.

        Ties must go to the lowest input index. The leftmost value has that index only if indices
        still increase from left to right after the window's rows have been merged into one.
        """
        axis = layout.columns.axis
        # Ties cannot go to the leftmost cell if the row has left padding. Padding holds the lowest
        # possible value, so it would beat a real cell of that value and become the argmax.
        unpadded = isinstance(axis, Axis) and not axis.before
        return unpadded and comes_first(layout.columns, layout.rows)

    def ending_in(self, horizontal: Horizontal, across: Across, layout: Layout) -> Spec:
        """Return a copy of this spec that pools along rows with the strategy `horizontal`.

        `across` describes the final stage, which combines shifted loads of a row into output
        values. Its fields `lanes` and `in_order` are computed here.
        """
        axis = layout.columns.axis
        outputs = axis.length * (1 if across.stride > 1 or self.reversed_by else self.channels)
        in_order = self.rises_along(layout) and not across.placed
        lanes = power_of_two(min(self.lanes, outputs))
        return self._replace(
            horizontal=horizontal, across=across._replace(lanes=lanes, in_order=in_order)
        )


class AxisSizes(NamedTuple):
    """One axis's run-time sizes. Each field is an int in Python, and a `Value` in a kernel."""

    size: Any
    length: Any
    window: Any
    stride: Any
    dilation: Any
    before: Any
    step: Any  # bytes from one input cell to the next
    weight: Any  # how much the flat index grows from one input cell to the next
    starts: Any  # if windows differ in size, the address of an array of their start indices
    side_step: Any = 0
    stops: Any = 0  # if windows differ in size, the address of an array of their stop indices


class Sizes(NamedTuple):
    axes: tuple[AxisSizes, ...]  # one entry for each row axis, and a last one for the columns
    nodata: Any = 0  # the bit pattern of the nodata value
    channel_weight: Any = 0
    drift: Any = 0
    # If every window begins with the same padding cells, the kernel skips them. It adds this amount
    # to each maximum's offset, so that the offset still counts from the start of the full window.
    lead: Any = 0
    rows: Any = 0  # the total number of output rows
    tiles: Any = 0  # how many ranges of columns (tiles) each output row is split into
    pitch: Any = 0  # the length in cells of each row buffer in scratch memory
    batch: Any = 0  # how many rows are pooled vertically before any is pooled horizontally

    def flat(self) -> list[Any]:
        return [*self[1:], *(field for axis in self.axes for field in axis)]

    @classmethod
    def count(cls, spec: Spec) -> int:
        return len(cls._fields) - 1 + len(AxisSizes._fields) * (len(spec.rows) + 1)

    @classmethod
    def from_flat(cls, fields: list[Any]) -> Sizes:
        own, each = len(cls._fields) - 1, len(AxisSizes._fields)
        axes = (AxisSizes(*fields[i : i + each]) for i in range(own, len(fields), each))
        return cls(tuple(axes), *fields[:own])
