"""Fold the rows of tall, overlapping windows into their maximum, in constant time per cell.

This is the van Herk/Gil-Werman algorithm. Consecutive windows are grouped into blocks, so that all
the windows of a block contain one common row. Cumulative maxima are computed upwards and downwards
from that row, once for the block. Each window's result is the maximum of one upward and one
downward value.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from math import gcd
from typing import Any

from ....geometry import AnyAxis, Axis
from ...llvm.vector import Number, Value, Variable, maximum, minimum, select
from ..kernel import Kernel
from ..kernel.lines import InputRows, Line, Row, ScratchLine
from ..kernel.stage import Stage, iterations, merge_lines
from ..kernel.windows import Tile, every_nth, nearest_row, row_groups, runs
from ..layout import Layout, comes_first
from ..spec import ONE_ROW, AxisSizes, Sizes, Spec, row_axes
from ..strategy import Vertical

# This strategy's cost for each input row and each output row is about that of an elementwise
# maximum of this many rows. It decides how tall a window must be for this strategy to beat reading
# all of its rows (benchmark "Tall window").
_PASSES = 4
# Tiles are narrowed until the row buffers of partial maxima take about this many bytes in all, so
# that they roughly fit in the L2 cache (benchmark "peak search").
_BLOCK_BYTES = 1 << 20


class Sliding(Vertical):
    stages, takes_places = True, False

    # With dilation, a window reads only some of the rows that it spans. The next window to read the
    # same set of spaced rows is `period` windows further down. Without dilation, `period` is 0.
    period: int
    # True if a cell's argmax index always grows with its row in the window. The upper row then wins
    # a tie, without comparing indices.
    in_order: bool

    @classmethod
    def folds_once(cls, axis: AnyAxis) -> bool:
        return isinstance(axis, Axis) and axis.window > _PASSES * (_taps_apart(axis) + 1)

    @classmethod
    def offer(cls, spec: Spec, layout: Layout) -> Spec | None:
        outer, axis = row_axes(layout.rows[:-1]), layout.rows[-1].axis
        if not isinstance(axis, Axis) or axis.window <= _taps_apart(axis):
            return None
        if any(one.looped for one in outer):
            return None
        period = 0 if axis.dilation == 1 else axis.dilation // gcd(axis.dilation, axis.stride)
        in_order = comes_first(layout.rows[-1], layout.rows[:-1])
        return spec._replace(rows=(*outer, ONE_ROW), vertical=cls(period, in_order))

    def pays(self, spec: Spec, layout: Layout) -> bool:
        return self.folds_once(layout.rows[-1].axis)

    def _stride(self, axis: AxisSizes) -> Any:
        """Return the vertical stride between consecutive windows that read some of the same rows.

        Without dilation this is the ordinary stride. With dilation, only every `period`-th window
        reads the same rows, and the distance between those windows is divided by the dilation.
        """
        return axis.stride * self.period // axis.dilation if self.period else axis.stride

    def _sharing(self, axis: AxisSizes) -> Any:
        """Return how many overlapping windows can contain the same input row."""
        return minimum((axis.window + self._stride(axis) - 1) // self._stride(axis), axis.length)

    def block_rows(self, axis: AxisSizes) -> Any:
        return self._sharing(axis) * max(self.period, 1)

    def tile_bytes(self, axis: AxisSizes) -> Any:
        usual = super().tile_bytes(axis)
        return minimum(usual, maximum(_BLOCK_BYTES // self._sharing(axis), usual // 8))

    def scratch_lines(self, sizes: Sizes) -> Any:
        return Stage.scratch_lines(sizes) + self._sharing(sizes.axes[-2])

    def fold(self, kernel: Kernel, tile: Tile, first: Value, stop: Value) -> None:
        k, axis, stage = kernel.k, kernel.sizes.axes[-2], Stage(kernel, tile, stop)
        block, period = self.block_rows(axis), self.period
        with (
            runs(kernel, first, stop) as run,
            row_groups(kernel, run.outer) as outer,
            k.do_range(run.start, run.stop, block) as start,
        ):
            end = minimum(start + block, run.stop)
            if not period:
                with _block(kernel, tile, stage, axis, outer, start, end) as i:
                    stage.submit(run.base + i)
                return
            with k.do_range(start, minimum(start + period, end)) as lead:
                taps, rows = every_nth(axis, lead * axis.stride - axis.before, outer)
                taps, count = (
                    taps._replace(stride=self._stride(axis)),
                    (end - lead - 1) // period + 1,
                )
                with _block(kernel, tile, stage, taps, rows, k.value(0), count) as i:
                    stage.finish_now(run.base + lead + i * period)


def _taps_apart(axis: Axis) -> int:
    return axis.stride // gcd(axis.stride, axis.dilation)


@contextmanager
def _block(
    kernel: Kernel,
    tile: Tile,
    stage: Stage,
    axis: AxisSizes,
    outer: list[Row],
    first: Value,
    stop: Value,
) -> Iterator[Value]:
    """Emit a loop that takes the maximum over the rows of each window from `first` to `stop - 1`.

    All of those windows must contain one common input row. Each iteration writes one window's
    maxima to the next free row buffer of `stage`. The body of the `with` statement is emitted after
    that, and gets the window's index.
    """
    k, order, sliding = kernel.k, kernel.order, kernel.spec.vertical
    assert isinstance(sliding, Sliding)
    merge = partial(order.merge, in_order=sliding.in_order)
    lower = stage.following_line()
    # All the windows `first:stop` contain one input row, `shared`. Row buffer `uppers + i` holds
    # the maximum from the top row of the i-th window down to that row. The last window begins at
    # that row, so it needs no buffer.
    uppers = lower + 1
    top = first * axis.stride - axis.before
    shared = (stop - 1) * axis.stride - axis.before

    def input_row(row: Value) -> InputRows:
        return InputRows(kernel, nearest_row(axis, row, outer), tile.origin + tile.lead)

    def extend(so_far: Variable, row: Value, target: Number, upwards: bool) -> None:
        lines: list[Line] = [ScratchLine(kernel, so_far.get()), input_row(row)]
        into = ScratchLine(kernel, target)
        merge_lines(kernel, tile, lines[::-1] if upwards else lines, into, sliding.in_order)
        so_far.set(target)

    # Start the cumulative maxima, upwards and downwards, from the input row that all the windows
    # contain. Starting from a row of padding would be wrong: where the earlier operand wins a tie,
    # padding would beat a real cell that has the dtype's lowest value.
    merge_lines(kernel, tile, [input_row(shared)], ScratchLine(kernel, stage.seed))
    above = Variable(k.value(stage.seed))
    with k.range(0, shared - top) as step:
        row = shared - 1 - step
        extend(above, row, uppers + (row - top) // axis.stride, upwards=True)

    below, unread = Variable(k.value(stage.seed)), Variable(maximum(shared, 0) + 1)
    with k.do_range(first, stop) as i:
        bottom = i * axis.stride - axis.before + axis.window - 1
        with k.range(unread.get(), minimum(bottom, axis.size)) as row:
            extend(below, row, lower, upwards=False)
        unread.set(bottom + 1)
        upper = select(i + 1 < stop, uppers + i - first, stage.seed)
        # Merge the window's bottom input row into the running maximum in the same loop that writes
        # the window's result. A separate loop would cost one more pass over the row buffer.
        parts = (ScratchLine(kernel, below.get()), input_row(bottom))
        upper_line, lower_line = ScratchLine(kernel, upper), ScratchLine(kernel, lower)
        staged, lanes = ScratchLine(kernel, stage.free_line(), tile.lead), kernel.spec.row_lanes
        with iterations(kernel, tile) as (start, offsets):
            later = parts if isinstance(start, int) else [part.beyond(start) for part in parts]
            for offset in offsets:
                best, at = merge([part.load(offset, lanes) for part in later]), start + offset
                lower_line.store(at, best)
                staged.store(at, merge([upper_line.load(at, lanes), best]))
        below.set(lower)
        yield i
