"""Loop over a window's rows, and keep the running maxima in a few vector registers.

This suits large windows when the innermost axis is short and is not pooled, as with the channels of
a channels-last image.
"""

from __future__ import annotations

from math import prod

from ....geometry import ceil_div
from ...llvm.vector import Value, minimum
from ...order import Held
from ..kernel import Kernel
from ..kernel.lines import InputRows
from ..kernel.output import OutputRow
from ..kernel.windows import Tile, Window, first_row, inner_window, row_groups, runs
from ..layout import Layout
from ..spec import Spec, row_axes
from ..strategy import Vertical

# At most this many vectors of running maxima fit in registers together with their indices
# (benchmark "global 7×7", channels-last).
_MOST_HELD = 6
# This strategy reads only a few vectors from each row before it moves to the next. That is fast
# only for rows of up to this many bytes (benchmark "global 7×7", channels-last).
_SHORT_ROW_BYTES = 1 << 10
# A window of up to this many bytes stays in the CPU cache, so the kernel can afford to loop over
# its rows again for each group of columns.
_REREAD_BYTES = 64 << 10


class Accumulating(Vertical):
    cells: int  # how many cells of a row are accumulated in registers at once

    @classmethod
    def offer(cls, spec: Spec, layout: Layout) -> Spec | None:
        if not (layout.columns.axis.is_identity and any(axis.looped for axis in spec.rows)):
            return None
        if spec.whole_pixels or spec.reversed_by:
            return None
        vectors = ceil_div(layout.columns.axis.size * spec.channels, spec.across.lanes)
        held = ceil_div(vectors, ceil_div(vectors, _MOST_HELD))
        return spec._replace(
            rows=row_axes(layout.rows, room=1), vertical=cls(held * spec.across.lanes)
        )

    def pays(self, spec: Spec, layout: Layout) -> bool:
        cells = layout.columns.axis.size * spec.channels
        row_bytes, rows = cells * spec.cells.bits // 8, prod(dim.axis.window for dim in layout.rows)
        stays_cached = cells <= self.cells or rows * row_bytes <= _REREAD_BYTES
        return row_bytes <= _SHORT_ROW_BYTES and stays_cached

    def fold(self, kernel: Kernel, tile: Tile, first: Value, stop: Value) -> None:
        k, spec, order = kernel.k, kernel.spec, kernel.order
        lanes = spec.across.lanes

        def accumulate(windows: list[Window], start: Value, output: OutputRow) -> None:
            cells = [minimum(start + at, tile.width - lanes) for at in range(0, self.cells, lanes)]
            corner = InputRows(kernel, [first_row(kernel, windows)], tile.origin)
            so_far = [Held(corner.folded(cell, lanes)) for cell in cells]
            with row_groups(kernel, windows) as rows:
                line = InputRows(kernel, rows, tile.origin)
                line.prefetch(start, self.cells)
                for held, cell in zip(so_far, cells, strict=True):
                    held.set(order.merge([held.get(), line.folded(cell, lanes)], spec.in_order))
            for held, cell in zip(so_far, cells, strict=True):
                output.store(corner.located(held.get(), cell), cell)

        with runs(kernel, first, stop) as run, k.do_range(run.start, run.stop) as i:
            windows, output = (
                [*run.outer, inner_window(kernel, i)],
                OutputRow(kernel, tile, run.base + i),
            )
            with k.do_range(0, tile.width, self.cells) as start:
                accumulate(windows, start, output)
