"""Pool variable-length segments of a row with whole vectors, masking lanes outside each one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ....geometry import SegmentAxis, ceil_div
from ...llvm.vector import Number, Value, maximum, minimum
from ...order import Best, Held
from ..kernel import Kernel
from ..kernel.across import MOST_HALVED
from ..kernel.lines import Line, ScratchLine
from ..kernel.scans import reduced
from ..kernel.windows import Tile, table_bounds
from ..layout import Layout
from ..spec import Across, Sizes, Spec, power_of_two
from ..strategy import Horizontal

# The loop over a segment is unrolled to at most this many vector loads (benchmark "1-D, a million
# segments").
_MOST_LOADS = 8


class Segmenting(Horizontal):
    lanes: int  # how many elements one vector load reads
    # This is the number of vector loads in one loop iteration. It is enough to cover most segments
    # in a single iteration, because a mispredicted loop exit costs more than a few redundant loads.
    loads: int

    @classmethod
    def offer(cls, spec: Spec, layout: Layout) -> Spec | None:
        axis = layout.columns.axis
        if not isinstance(axis, SegmentAxis):
            return None
        lanes = power_of_two(min(spec.lanes, axis.size))
        loads = min(power_of_two(2 * ceil_div(2 * axis.window, lanes) - 1), _MOST_LOADS)
        keep = min(lanes, MOST_HALVED)
        across = Across((0,), keep, halving=keep > 1, placed=True)
        return spec.ending_in(cls(lanes, loads), across, layout)

    def scratch_lines(self, sizes: Sizes) -> Any:
        return 1

    def line_cells(self, pixels: Any) -> Any:
        return pixels * min(self.lanes, MOST_HALVED)

    def input_loads(self, spec: Spec) -> int | None:
        return self.loads

    def suits_input(self, spec: Spec, rows: int) -> bool:
        return True

    def prepare(self, kernel: Kernel, tile: Tile, line: Line) -> tuple[Line, Sequence[Number]]:
        spare, keep = ScratchLine(kernel, 0), kernel.spec.across.stride
        row = line.beyond(0 - tile.origin)
        with kernel.k.do_range(0, tile.pixels) as number:
            first, last = table_bounds(kernel.sizes.axes[-1], tile.first + number)
            best = self._reduce(kernel, row, first, last + 1)
            spare.store(number * keep, reduced(kernel.order, best, keep))
        return spare, [0]

    def _reduce(self, kernel: Kernel, row: Line, first: Value, stop: Value) -> Best:
        """Reduce the cells `first:stop` of `row` to one vector of candidates."""
        k, order, lanes = kernel.k, kernel.order, self.lanes
        # No load starts after `final`, where the vector that ends with the segment begins, so that
        # loads stay inside the row. If the segment is shorter than a vector, all loads start there.
        final, step = maximum(stop - lanes, 0), lanes * self.loads
        so_far = Held(order.nothing(lanes))
        with k.do_range(first, stop, step) as start:
            row.prefetch(start, step)
            loads = [row.load(minimum(start + at, final), lanes) for at in range(0, step, lanes)]
            so_far.set(order.merge([order.merge(loads, in_order=True), so_far.get()]))
        lane = k.constant(so_far.get().value.type.of("i"), range(lanes))
        outside = (lane < maximum(first - final, 0)) | (lane >= stop - final)
        return order.without(so_far.get(), outside)
