"""Pool narrow windows along a row as the elementwise maximum of shifted vector loads.

There is one load for each cell of the window. With a stride that is a power of two, one load can
serve `stride` adjacent cells, which are then reduced pairwise.
"""

from __future__ import annotations

from collections.abc import Sequence

from ....geometry import Axis
from ...llvm.vector import Number
from ..kernel import Kernel
from ..kernel.across import MOST_HALVED, MOST_SHIFTS, MOST_THINNED
from ..kernel.lines import Line
from ..kernel.windows import Tile
from ..layout import Layout
from ..spec import Across, Spec, power_of_two
from ..strategy import Horizontal


class Shifting(Horizontal):
    @classmethod
    def offer(cls, spec: Spec, layout: Layout) -> Spec | None:
        axis = layout.columns.axis
        if not isinstance(axis, Axis):
            return None
        window, stride = axis.window, axis.stride
        dense = spec.channels == axis.dilation == 1 and stride == power_of_two(stride)
        halves = dense and 1 < stride <= min(window, spec.lanes, MOST_HALVED)
        if halves and window <= min(spec.most_loads, 4 * stride):
            shifts = tuple(min(at, window - stride) for at in range(0, window, stride))
            return spec.ending_in(cls(), Across(shifts, stride, halving=True), layout)
        if stride > 1 and max(stride, spec.channels) > MOST_THINNED:
            return None
        if window > MOST_SHIFTS or window * _vectors(spec, stride) > spec.most_loads * 2:
            return None
        shifts = tuple(range(0, axis.span, axis.dilation))
        return spec.ending_in(cls(), Across(shifts, stride), layout)

    def input_loads(self, spec: Spec) -> int | None:
        return len(spec.across.shifts) * _vectors(spec, spec.across.stride)

    def suits_input(self, spec: Spec, rows: int) -> bool:
        # Without a row buffer, the maximum over the window's `rows` is recomputed for each
        # horizontal shift. With one, it is computed once. So skip the buffer only for a window of
        # one row, of one shift, or of two of each.
        return (rows - 1) * (len(spec.across.shifts) - 1) <= 1

    def prepare(self, kernel: Kernel, tile: Tile, line: Line) -> tuple[Line, Sequence[Number]]:
        return line, kernel.spec.across.shifts


def _vectors(spec: Spec, stride: int) -> int:
    """Return how many vectors one loop iteration loads at each shifted position in the row."""
    return 1 if stride == 1 and not spec.reversed_by else stride * spec.channels
