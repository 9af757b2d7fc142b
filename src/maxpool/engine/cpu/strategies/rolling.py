"""Pool narrow planes at stride 1 by walking down strips, with the last rows in registers.

A strip is one vector wide. The inner loop is as long as the plane is tall, however narrow that
is, and nothing goes through scratch memory.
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

_MOST_ROWS = 7  # This many rows of a window fit in registers (benchmark "YOLO SPPF").
# In rows of more vectors than this, a loop along the row is faster (benchmark "CenterNet heat
# map").
_NARROW_ROW = 5
_BLOCK_ROWS = 64  # This many rows stay in the L1 cache for the next strip (benchmark "YOLO SPPF").


class Rolling(Vertical):
    takes_places, prefetches, whole_rows = False, False, True

    window: int  # the height of the window in rows
    in_order: bool  # whether indices increase from each row to the next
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
        # The strip at each end must cover all of that end's padding, and none of the other's.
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
        # The other strategies are faster where they can use narrow in-window positions.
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
    """Pool one vector-wide vertical strip, which starts at `cell`.

    `before` and `after` say by how many cells its windows overhang the start and the end of the
    row.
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
        # This output row is negative while the first iterations fill the registers.
        below = number - (top + earlier)
        with k.when(below >= 0):
            output.store(order.merge(rows, rolling.in_order), cell, below=below)
        # In the padding, stay on the edge row instead of moving down.
        moves = number.compare("ult", axis.size - 1)
        address.set(address.get() + select(moves, axis.step, 0))
        index.set(index.get() + select(moves, axis.weight, 0))


def _along(kernel: Kernel, line: InputRows, before: int, after: int) -> Best:
    """Pool one input row horizontally for a strip. The padding repeats the edge pixels."""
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
