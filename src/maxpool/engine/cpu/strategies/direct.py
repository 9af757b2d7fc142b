"""Pool vertically and horizontally in one pass, in registers, without scratch memory.

This applies if the windows are only a few rows high and the rows need no padding at either end.
"""

from __future__ import annotations

from math import prod

from ....geometry import Axis
from ...llvm.vector import Value
from ..kernel import Kernel
from ..kernel.across import finish
from ..kernel.lines import InputRows
from ..kernel.windows import Tile, inner_window, row_groups, runs
from ..layout import Layout
from ..spec import Spec
from ..strategy import Vertical


class Direct(Vertical):
    @classmethod
    def offer(cls, spec: Spec, layout: Layout) -> Spec | None:
        columns, loads = layout.columns.axis, spec.horizontal.input_loads(spec)
        if spec.whole_pixels and not spec.stores_pixels:
            return None
        if loads is None or any(axis.looped for axis in spec.rows):
            return None
        if (isinstance(columns, Axis) and columns.overhangs) or _rows(
            spec
        ) * loads > spec.most_loads:
            return None
        return spec._replace(vertical=cls(), row_lanes=0)

    def pays(self, spec: Spec, layout: Layout) -> bool:
        return spec.horizontal.suits_input(spec, _rows(spec))

    def fold(self, kernel: Kernel, tile: Tile, first: Value, stop: Value) -> None:
        with (
            runs(kernel, first, stop) as run,
            row_groups(kernel, run.outer) as outer,
            kernel.k.do_range(run.start, run.stop) as i,
        ):
            rows = inner_window(kernel, i).rows(outer)
            finish(kernel, tile, InputRows(kernel, rows, tile.origin), run.base + i)


def _rows(spec: Spec) -> int:
    return prod(axis.unrolled for axis in spec.rows)
