"""Emit LLVM IR that computes which input rows and columns given output cells are pooled from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from ...llvm.vector import INT, POINTER, Number, Value, maximum, minimum
from ..spec import AxisSizes
from . import Kernel
from .lines import Row


def table_bounds(axis: AxisSizes, i: Number) -> tuple[Value, Value]:
    """Load the indices of the first and last input cell of window `i` from the axis's tables.

    Only an axis whose windows differ in size has such tables.
    """
    start, stop = ((table.view(POINTER) + i * 8).load(INT) for table in (axis.starts, axis.stops))
    return start, stop - 1


class Window:
    """The range of input coordinates that pooling window number `i` covers along axis `at`.

    The axis is one of those that select a row, so it is not the column or channel axis. Where an
    unrolled loop would read a row beyond the array or the window, it reads the window's last row
    again. A repeated row does not change the maximum.
    """

    def __init__(self, kernel: Kernel, at: int, i: Value) -> None:
        self.kind, self.axis = kind, axis = kernel.spec.rows[at], kernel.sizes.axes[at]
        self._field = kernel.spec.places[at] if kernel.spec.places else None
        if kind.bounds == "table":
            first, last = table_bounds(axis, i)
            # A window (segment) may be empty and start at the end of the axis. Make it cover one
            # existing row, so that no load reads outside the array.
            self.first = minimum(first, axis.size - 1)
            self.last = maximum(last, self.first)
            return
        d = kind.dilation
        self.first = i * axis.stride
        if kind.bounds == "clipped":
            self.first -= axis.before
        # Unlike `first`, `start` is not clipped to the array, so it may lie in the padding.
        self.start = self.first
        self.last = self.first + ((axis.window if kind.looped else kind.unrolled) - 1) * d
        if kind.bounds == "clipped" and d == 1:
            self.first, self.last = maximum(self.first, 0), minimum(self.last, axis.size - 1)
        elif kind.bounds == "clipped":
            self.first += (maximum(0 - self.first, 0) + (d - 1)) // d * d
            self.last -= (maximum(self.last - axis.size + 1, 0) + (d - 1)) // d * d

    def rows(self, outer: Sequence[Row], start: Value | None = None) -> list[Row]:
        """Return the input rows to read in one iteration of the unrolled loop over this window.

        They begin at coordinate `start` on this axis, or else at the window's first row. `outer`
        lists the rows already selected along the axes before this one. Each of those is combined
        with each of the iteration's coordinates on this axis.
        """
        kind, first = self.kind, self.first if start is None else start
        cells = [first + tap * kind.dilation for tap in range(kind.unrolled)]
        if kind.looped or kind.bounds != "whole":
            cells[1:] = [minimum(cell, self.last) for cell in cells[1:]]
        return self.rows_at(cells, outer)

    def rows_at(self, cells: Sequence[Value], outer: Sequence[Row]) -> list[Row]:
        axis, field = self.axis, self._field
        indices = (c - self.first << field.shift if field else c * axis.weight for c in cells)
        return _under(outer, axis, list(zip(cells, indices, strict=True)))


def _origin(kernel: Kernel) -> Row:
    has_side = kernel.spec.transfer.side_bytes(kernel.spec.cells)
    source = kernel.pointers.source + -kernel.spec.reversed_by
    return Row(source, 0, kernel.pointers.beside if has_side else None)


def _under(
    outer: Sequence[Row], axis: AxisSizes, cells: Sequence[tuple[Value, Value]]
) -> list[Row]:
    """Return each input row in `outer`, moved to each of several coordinates along `axis`.

    Each item of `cells` is a pair: a coordinate along `axis`, and the amount that this coordinate
    adds to the row's argmax index.
    """
    moves = [(cell * axis.step, weight, cell * axis.side_step) for cell, weight in cells]
    return [
        Row(address + step, index + weight, None if beside is None else beside + side_step)
        for address, index, beside in outer
        for step, weight, side_step in moves
    ]


def every_nth(axis: AxisSizes, first: Value, outer: Sequence[Row]) -> tuple[AxisSizes, list[Row]]:
    """View the slice `[first % dilation :: dilation]` of a dilated axis as an undilated axis.

    Return the sizes and strides of that new axis. Also return the input rows `outer`, with their
    addresses and indices moved along the axis to the slice's first cell.
    """
    d = axis.dilation
    # `first` is negative in the padding, but `%` is unsigned in kernels. Adding a multiple of the
    # dilation makes it non-negative, and leaves the remainder unchanged.
    shifted = first + axis.before * d
    phase = shifted % d
    undilated = axis._replace(
        size=(axis.size - phase + d - 1) // d, dilation=1, before=axis.before - shifted // d,
        step=axis.step * d, weight=axis.weight * d, side_step=axis.side_step * d,
    )  # fmt: skip
    return undilated, _under(outer, axis, [(phase, phase * axis.weight)])


def nearest_row(axis: AxisSizes, cell: Value, outer: Sequence[Row]) -> list[Row]:
    """Return the input rows `outer`, moved along `axis` to the coordinate `cell`.

    A coordinate in the padding is clamped to the array's edge. That changes no maximum, since a
    window that reaches the padding also holds the edge row.
    """
    cell = minimum(maximum(cell, 0), axis.size - 1)
    return _under(outer, axis, [(cell, cell * axis.weight)])


def first_row(kernel: Kernel, windows: Sequence[Window]) -> Row:
    rows = [_origin(kernel)]
    for window in windows:
        rows = window.rows_at([window.first], rows)
    return rows[0]


@contextmanager
def row_groups(kernel: Kernel, windows: Sequence[Window]) -> Iterator[list[Row]]:
    """Yield the addresses and indices of the input rows that one pooling window covers.

    `windows` gives that window's extent on each axis other than the columns and channels. If there
    are too many rows to unroll, emit a loop and yield the rows of one iteration.
    """
    rows = [_origin(kernel)]
    with ExitStack() as loops:
        for window in windows:
            start, kind = None, window.kind
            if kind.looped:
                group = kind.unrolled * kind.dilation
                start = loops.enter_context(kernel.k.do_range(window.first, window.last + 1, group))
            rows = window.rows(rows, start)
        yield rows


class Tile(NamedTuple):
    """A range of output columns, and the range of input columns that their windows cover."""

    first: Value  # the column index of the tile's first output pixel
    pixels: Value
    origin: Value  # where the tile's input starts in the input row; negative in the left padding
    extent: Value  # how many elements of an input row the tile covers, padding included
    lead: Value  # how many elements at the start of the tile's input are padding
    width: Value  # how many elements of an input row the tile covers, padding excluded


def tile_at(kernel: Kernel, number: Value) -> Tile:
    spec, sizes = kernel.spec, kernel.sizes
    columns = sizes.axes[-1]
    share, extra = columns.length // sizes.tiles, columns.length % sizes.tiles
    first, stop = (n * share + minimum(n, extra) for n in (number, number + 1))
    if spec.uneven:
        origin, last = table_bounds(columns, first)[0], table_bounds(columns, stop - 1)[1]
    else:
        origin = first * columns.stride - columns.before
        last = (
            (stop - 1) * columns.stride - columns.before + (columns.window - 1) * columns.dilation
        )
    low, high = maximum(origin, 0), minimum(last + 1, columns.size)
    cells = (n * spec.channels for n in (origin, last + 1 - origin, low - origin, high - low))
    return Tile(first, stop - first, *cells)


class Run(NamedTuple):
    """A range of consecutive output rows that differ only in their index on the innermost row axis.

    In a 3-D output, for example, these are rows of the same 2-D slice.
    """

    # The pooling window along each axis before the innermost row axis. It is the same for all these
    # output rows.
    outer: list[Window]
    start: Value
    stop: Value
    base: Value  # the index of the plane's first output row, counted over all planes


@contextmanager
def runs(kernel: Kernel, first: Value, stop: Value) -> Iterator[Run]:
    """Emit a loop over the 2-D planes that the output rows `first:stop` belong to.

    Yield a `Run`, which describes the rows that lie in the current plane.
    """
    inner = kernel.sizes.axes[-2]
    with kernel.k.do_range(first // inner.length, (stop - 1) // inner.length + 1) as number:
        base, outer = number * inner.length, windows_of(kernel, number, len(kernel.spec.rows) - 1)
        yield Run(outer, maximum(first - base, 0), minimum(stop - base, inner.length), base)


def windows_of(kernel: Kernel, number: Value, count: int) -> list[Window]:
    """Return the pooling window along each of the first `count` axes, for one output position.

    `number` is that position's flat index over those axes, as `np.unravel_index` takes it. Each
    returned `Window` gives the range of input coordinates to read along its axis.
    """
    windows = []
    for at in reversed(range(count)):
        length = kernel.sizes.axes[at].length
        windows.append(Window(kernel, at, number % length if at else number))
        number = number // length
    return windows[::-1]


def inner_window(kernel: Kernel, i: Value) -> Window:
    return Window(kernel, len(kernel.spec.rows) - 1, i)
