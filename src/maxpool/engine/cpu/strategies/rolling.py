"""Pool narrow images at stride 1 in vertical strips, keeping the latest rows in registers.

A strip is one vector wide. The inner loop runs down the image, so it stays long even if the rows
are short. No scratch memory is needed.
"""

from __future__ import annotations

from typing import Any, TypeGuard

from ....geometry import AnyAxis, Axis
from ...llvm.vector import Number, Value, Variable, minimum, select
from ...order import Best, Held
from ..kernel import Kernel
from ..kernel.lines import InputRows, Row
from ..kernel.output import OutputRow
from ..kernel.windows import Run, Tile, nearest_row, row_groups, runs
from ..layout import Layout, comes_first
from ..spec import ONE_ROW, Across, AxisSizes, Spec, power_of_two, row_axes
from ..strategy import Vertical

# A window may be at most this many rows high, so that its rows fit in registers, and at most as
# wide (benchmark "YOLO SPPF").
_MOST_ROWS = 7
# Vertical strips are used only for rows of up to this many vectors. In wider images, looping along
# each row is faster (benchmark "CenterNet heat map").
_NARROW_ROW = 5
# Vertical strips are pooled this many rows at a time, so that those rows are still in the L1 cache
# for the neighbouring strip (benchmark "YOLO SPPF").
_BLOCK_ROWS = 64


class Rolling(Vertical):
    takes_places, prefetches, whole_rows = False, False, True

    window: int  # the height of the window in rows
    # If true, lower rows have higher indices, so a tie needs no comparison of indices.
    in_order: bool
    before: int  # cells of padding at the start of a row
    after: int  # cells of padding at the end of a row

    @classmethod
    def offer(cls, spec: Spec, layout: Layout) -> Spec | None:
        (*outer, inner), channels = layout.rows, spec.channels
        down, along = inner.axis, layout.columns.axis
        if not (_is_small_dense(down) and _is_small_dense(along) and down.window > 1):
            return None
        if spec.whole_pixels or spec.reversed_by or spec.transfer.side_bytes(spec.cells):
            return None
        if any(dim.axis.window > 1 for dim in outer):
            return None
        # Only the leftmost strip may touch the left padding, and only the rightmost strip the right
        # padding. Neither may touch both.
        before, after = along.before * channels, max(along.after, 0) * channels
        room = along.length * channels - max(before, after)
        lanes = power_of_two(max(min(spec.lanes, room), 1))
        if room < lanes or before + after > lanes:
            return None
        return spec._replace(
            rows=(*row_axes(outer), ONE_ROW), row_lanes=0,
            vertical=cls(down.window, comes_first(inner, [layout.columns]), before, after),
            across=Across(tuple(range(along.window)), lanes=lanes, in_order=True),
        )  # fmt: skip

    def pays(self, spec: Spec, layout: Layout) -> bool:
        is_narrow = layout.columns.axis.size * spec.channels <= _NARROW_ROW * spec.lanes
        # `spec.places` means that an argmax can be tracked as an 8- or 16-bit position within its
        # window. This strategy needs full indices, so the other strategies are then faster.
        return is_narrow and not spec.places

    def block_rows(self, axis: AxisSizes) -> Any:
        return minimum(_BLOCK_ROWS, axis.length)

    def fold(self, kernel: Kernel, tile: Tile, first: Value, stop: Value) -> None:
        k, spec = kernel.k, kernel.spec
        lanes, before, after = spec.across.lanes, self.before, self.after
        last = tile.pixels * spec.channels - lanes
        height = self.block_rows(kernel.sizes.axes[-2])
        with (
            runs(kernel, first, stop) as run,
            row_groups(kernel, run.outer) as (plane,),
            k.do_range(run.start, run.stop, height) as start,
        ):
            block = run._replace(start=start, stop=minimum(start + height, run.stop))
            if before:
                _walk(kernel, tile, plane, block, 0, before=before)
            with k.range(lanes if before else 0, last if after else last + lanes, lanes) as cell:
                _walk(kernel, tile, plane, block, minimum(cell, last - after))
            if after:
                _walk(kernel, tile, plane, block, last, after=after)


def _is_small_dense(axis: AnyAxis) -> TypeGuard[Axis]:
    return (
        isinstance(axis, Axis) and axis.stride == axis.dilation == 1 and axis.window <= _MOST_ROWS
    )


def _walk(
    kernel: Kernel, tile: Tile, plane: Row, run: Run, cell: Number, before: int = 0, after: int = 0
) -> None:
    """Emit a loop that pools a vertical strip, one vector wide, of the output rows in `run`.

    The strip starts at element `cell` of each row. `before` and `after` say how many elements of
    padding its windows cover on the left and on the right.
    """
    k, spec, order = kernel.k, kernel.spec, kernel.order
    rolling = spec.vertical
    assert isinstance(rolling, Rolling)
    axis = kernel.sizes.axes[-2]
    top, earlier = run.start - axis.before, rolling.window - 1
    (row,) = nearest_row(axis, top, [plane])
    address = Variable(row.address)
    index = Variable(k.value(row.index))
    output = OutputRow(kernel, tile, run.base + run.start)
    held = [Held(order.nothing(spec.across.lanes)) for _ in range(earlier)]
    with k.do_range(top, run.stop - axis.before + earlier) as number:
        line = InputRows(kernel, [Row(address.get(), index.get())], tile.origin + cell)
        rows = [*(slot.get() for slot in held), _along(kernel, line, before, after)]
        for slot, best in zip(held, rows[1:], strict=True):
            slot.set(best)
        # `below` is the index of the output row, relative to the first one that this loop writes.
        # It is negative until all the input rows of the first window have been loaded.
        below = number - (top + earlier)
        with k.when(below >= 0):
            output.store(order.merge(rows, rolling.in_order), cell, below=below)
        # While the row number is in the top or bottom padding, keep reading the nearest edge row.
        moves = number.compare("ult", axis.size - 1)
        address.set(address.get() + select(moves, axis.step, 0))
        index.set(index.get() + select(moves, axis.weight, 0))


def _along(kernel: Kernel, line: InputRows, before: int, after: int) -> Best:
    """Pool the input row `line` horizontally, and return the first vector of results.

    The `before` and `after` elements of padding are filled by repeating the edge pixel.
    """
    channels, (shifts, _, _, lanes, in_order, _) = kernel.spec.channels, kernel.spec.across

    def nearest(lane: int) -> int:
        """Map a lane beyond either end of the vector to the same channel of the end pixel."""
        return min(max(lane, lane % channels), (lane - lanes) % channels + lanes - channels)

    def load(wanted: int) -> Best:
        at = min(max(wanted, before), shifts[-1] * channels - after)
        best = line.load(at, lanes)
        if at == wanted:
            return best
        return best.shuffle([nearest(lane + wanted - at) for lane in range(lanes)])

    return kernel.order.merge([load(shift * channels) for shift in shifts], in_order)
