"""Pool wide, overlapping windows along a row, by building sliding maxima of growing width.

The first pass over a row buffer computes the maximum of every 4 adjacent cells. Each further pass
combines four of those results, which gives the maxima of 16 cells, then 64, and so on.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ....geometry import Axis, ceil_div
from ...llvm.vector import Number, minimum
from ..kernel import Kernel
from ..kernel.lines import Line, ScratchLine
from ..kernel.spans import GROWTH, ending_in_spans, grow, passes_pay, thinned
from ..kernel.windows import Tile
from ..layout import Layout
from ..spec import Sizes, Spec
from ..strategy import Horizontal


class Quadrupling(Horizontal):
    # A window's maximum is the maximum of this many of the widest sliding maxima. For example, a
    # window of 40 cells takes three maxima of 16 cells.
    spans: int

    @classmethod
    def offer(cls, spec: Spec, layout: Layout) -> Spec | None:
        axis = layout.columns.axis
        if not isinstance(axis, Axis) or axis.window <= GROWTH:
            return None
        spans = ceil_div(axis.window, GROWTH ** _passes(axis.window))
        return ending_in_spans(spec, layout, cls(spans), spans)

    def pays(self, spec: Spec, layout: Layout) -> bool:
        return passes_pay(spec, layout.columns.axis, _passes(layout.columns.axis.window))

    def scratch_lines(self, sizes: Sizes) -> Any:
        return 1

    def prepare(self, kernel: Kernel, tile: Tile, line: Line) -> tuple[Line, Sequence[Number]]:
        columns, spare = kernel.sizes.axes[-1], ScratchLine(kernel, 0)
        span = grow(kernel, tile, line, spare, columns.window)
        later = (minimum(i * span, columns.window - span) for i in range(1, self.spans))
        return thinned(kernel, tile, spare, [0, *(shift * columns.dilation for shift in later)])


def _passes(window: int) -> int:
    return ((window - 1).bit_length() - 1) // 2
