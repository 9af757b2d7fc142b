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

MOST_ROWS = 12  # unrolled at once, their addresses still fit in registers: "grid 1000², 10×10"


def power_of_two(at_most: int) -> int:
    return 1 << at_most.bit_length() - 1


class RowAxis(NamedTuple):
    unrolled: int  # how many of a window's rows are folded in straight-line code
    looped: bool  # whether a window takes several such groups
    dilation: int
    bounds: str  # "whole", "clipped" by the edges, or read from a "table"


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


ONE_ROW = RowAxis(1, True, 1, "clipped")  # for a strategy that walks the last row axis itself


class Across(NamedTuple):
    """The last step along the row: merge shifted loads, then keep every `stride`th pixel."""

    shifts: tuple[int, ...] = (0,)  # in pixels; only their number counts if a strategy has its own
    stride: int = 1
    halving: bool = False  # the pixels in between are merged in, not dropped
    lanes: int = 1  # cells in each store
    in_order: bool = False  # indices rise along the line
    placed: bool = False  # the candidates' places already include their position in the window


class Field(NamedTuple):
    """The bits of a place that count along one axis."""

    shift: int
    bits: int


class Strides(NamedTuple):
    """The bytes from one pixel of a row to the next, and from one channel to the next."""

    pixel: int
    channel: int

    @classmethod
    def of(cls, pixel: int, channel: int, cell_bytes: int, layout: Layout) -> Strides | None:
        """None if the cells are contiguous."""
        channels = layout.channels.axis.size
        strides = cls(pixel, channel if channels > 1 else cell_bytes)
        if layout.columns.axis.size == 1:
            strides = strides._replace(pixel=channels * cell_bytes)
        return None if strides == (channels * cell_bytes, cell_bytes) else strides


class Transfer(NamedTuple):
    """The positions that a kernel takes from an earlier pass, or hands to a later one."""

    carried_bits: int = 0  # of an earlier pass's positions, which it reads
    interim_bits: int = 0  # of its own, if they are for a later pass
    scale: int = 1  # of offsets; see `numbering`

    def side_bytes(self, cells: CellType) -> int:
        """The bytes of a cell of the side array, or 0 if there is none."""
        return self.carried_bits // 8 or int(cells.masked)


class Spec(NamedTuple):
    cells: CellType
    places: tuple[Field, ...]  # for the row axes, then the columns; none if indices are carried
    rows: tuple[RowAxis, ...]
    in_order: bool  # the rows of a window come in row-major order
    channels: int
    uneven: bool  # the windows along the row are read from a table
    drifts: bool  # several rows of the input were laid end to end, and indices must undo it
    lanes: int  # cells in a whole vector
    row_lanes: int  # fewer, if a row is shorter than a vector
    traits: Traits
    transfer: Transfer
    strides: Strides | None
    side_strides: Strides | None
    reversed_by: int  # bytes from a pixel's last channel to its first, if they are read that way
    vertical: Vertical
    horizontal: Horizontal
    across: Across = Across()
    prefetched: int = 0  # rows asked for ahead of time, while one group of rows is folded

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
        """The limit for one iteration. It bounds compile time, which positions multiply."""
        return 18 if self.cells.index_bits else 64

    def rises_along(self, layout: Layout) -> bool:
        """Whether, of equal cells in a line of folded rows, the earlier is the one to win."""
        axis = layout.columns.axis
        # Padding that is staged in front of a row would win a tie with the lowest value.
        unpadded = isinstance(axis, Axis) and not axis.before
        return unpadded and comes_first(layout.columns, layout.rows)

    def ending_in(self, horizontal: Horizontal, across: Across, layout: Layout) -> Spec:
        """With this horizontal strategy, and `across` given its lanes and order."""
        axis = layout.columns.axis
        outputs = axis.length * (1 if across.stride > 1 or self.reversed_by else self.channels)
        in_order = self.rises_along(layout) and not across.placed
        lanes = power_of_two(min(self.lanes, outputs))
        return self._replace(
            horizontal=horizontal, across=across._replace(lanes=lanes, in_order=in_order)
        )


class AxisSizes(NamedTuple):
    """One axis at run time. Each field is an int in Python, and a value in a kernel."""

    size: Any
    length: Any
    window: Any
    stride: Any
    dilation: Any
    before: Any
    step: Any  # bytes from one input cell to the next
    weight: Any  # how far the index moves with it
    starts: Any  # for uneven windows, the address of a table of their first cells
    side_step: Any = 0
    stops: Any = 0  # and of the cells after their last


class Sizes(NamedTuple):
    axes: tuple[AxisSizes, ...]  # the row axes, then the columns
    nodata: Any = 0  # its bits
    channel_weight: Any = 0
    drift: Any = 0
    lead: Any = 0  # of offsets; see `numbering`
    rows: Any = 0  # output rows in all; a unit of work is one of them in one tile
    tiles: Any = 0  # how many parts each row is cut into
    pitch: Any = 0  # cells in a line of scratch memory
    batch: Any = 0  # how many lines are staged before any is finished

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
