"""What a kernel is compiled for (`Spec`), and what it is told at run time (`Sizes`).

A kernel sees any array as rows of cells. A row holds `width` pixels of `channels`
cells each. Every other axis is a row axis: its windows pick whole rows to fold together.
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

# The addresses of this many unrolled rows fit in registers (benchmark "grid 1000², 10×10").
MOST_ROWS = 12


def power_of_two(at_most: int) -> int:
    return 1 << at_most.bit_length() - 1


class RowAxis(NamedTuple):
    unrolled: int  # how many of a window's rows are folded in straight-line code
    looped: bool  # whether a window has more rows than `unrolled`, and so needs a loop
    dilation: int
    # "whole" if all windows fit, "clipped" if some overhang, "table" if they are uneven
    bounds: str


def row_axes(dims: Sequence[Dim], room: int = MOST_ROWS) -> tuple[RowAxis, ...]:
    """Unroll at most `room` rows in all, those of the inner axes first."""
    result = []
    for axis in (dim.axis for dim in reversed(dims)):
        unrolled = ceil_div(axis.window, ceil_div(axis.window, room))
        room //= unrolled
        bounds = "table" if not isinstance(axis, Axis) else "clipped" if axis.overhangs else "whole"
        looped = unrolled < axis.window or isinstance(axis, SegmentAxis)
        result.append(RowAxis(unrolled, looped, axis.dilation, bounds))
    return tuple(reversed(result))


# Strategies that loop over the last row axis themselves use this in its place.
ONE_ROW = RowAxis(1, True, 1, "clipped")


class Across(NamedTuple):
    """The last step along the row: merge shifted loads, then keep every `stride`th pixel."""

    # Each load is shifted by this many pixels. If a strategy computes its own shifts, only the
    # length of this tuple matters.
    shifts: tuple[int, ...] = (0,)
    stride: int = 1
    halving: bool = False  # whether the pixels between kept ones are merged in, not dropped
    lanes: int = 1  # cells in each store
    in_order: bool = False  # whether indices increase along the line, which simplifies ties
    placed: bool = False  # whether the candidates' narrow positions already include their column


class Field(NamedTuple):
    """The bit field that holds one axis's coordinate in a packed in-window position."""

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
    """The positions that a kernel takes from an earlier pass, or hands to a later one."""

    carried_bits: int = 0  # bit width of the positions read from an earlier pass, or 0
    interim_bits: int = 0  # bit width of the positions written for a later pass, or 0
    scale: int = 1  # the factor by which offsets are scaled inside the kernel; see `numbering`

    def side_bytes(self, cells: CellType) -> int:
        """Return the item size of the mask or earlier positions that are read, or 0 for neither."""
        return self.carried_bits // 8 or int(cells.masked)


class Spec(NamedTuple):
    cells: CellType
    # These bit fields pack an in-window position: one for each row axis, then one for the columns.
    # The tuple is empty if the kernel uses full indices.
    places: tuple[Field, ...]
    rows: tuple[RowAxis, ...]
    in_order: bool  # whether the rows of a window are visited in row-major order
    channels: int
    uneven: bool  # whether the windows along the row are uneven, and so are read from a table
    drifts: bool  # whether input rows were joined end to end, so that indices need correcting
    lanes: int  # cells in a whole vector
    row_lanes: int  # cells in a load from an input row; fewer than `lanes` if rows are short
    traits: Traits
    transfer: Transfer
    strides: Strides | None
    side_strides: Strides | None
    # bytes from a pixel's last channel to its first if channels are reversed, or 0
    reversed_by: int
    vertical: Vertical
    horizontal: Horizontal
    across: Across = Across()
    prefetched: int = 0  # how many rows are prefetched while one group of rows is merged
    prefetches_along: bool = False  # whether each row is prefetched a little further along instead

    @property
    def whole_pixels(self) -> bool:
        """Whether an iteration along an input row has to begin at a pixel's first channel."""
        return self.channels > 1 and bool(self.strides or self.side_strides)

    @property
    def stores_pixels(self) -> bool:
        """Whether an iteration along an output row takes whole pixels, not just the next cells."""
        return self.across.stride > 1 or bool(self.reversed_by)

    @property
    def most_loads(self) -> int:
        """Return the most loads allowed in one loop iteration, which bounds compile time.

        The limit is lower with positions, since they multiply the code for each load.
        """
        return 18 if self.cells.index_bits else 64

    def rises_along(self, layout: Layout) -> bool:
        """Return whether the first of equal cells in a vertically pooled line always wins."""
        axis = layout.columns.axis
        # Padding that is staged in front of a row would win a tie with the lowest value.
        unpadded = isinstance(axis, Axis) and not axis.before
        return unpadded and comes_first(layout.columns, layout.rows)

    def ending_in(self, horizontal: Horizontal, across: Across, layout: Layout) -> Spec:
        """Return a copy with this horizontal strategy, and with `across` completed."""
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
    weight: Any  # how much the index grows from one input cell to the next
    starts: Any  # for uneven windows, the address of a table of their first cells
    side_step: Any = 0
    stops: Any = 0  # for uneven windows, the address of a table of their exclusive ends


class Sizes(NamedTuple):
    axes: tuple[AxisSizes, ...]  # the row axes, then the columns
    nodata: Any = 0  # the bit pattern of the nodata value
    channel_weight: Any = 0
    drift: Any = 0
    lead: Any = 0  # corrects offsets for leading taps that are always padding; see `numbering`
    rows: Any = 0  # the number of output rows; a unit of work is one row of one tile
    tiles: Any = 0  # how many parts each row is cut into
    pitch: Any = 0  # cells in a line of scratch memory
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
