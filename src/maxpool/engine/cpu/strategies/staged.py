"""Write the maximum of a window's rows to a padded row buffer, then pool that horizontally.

This is the fallback strategy. It handles windows of any size, and the horizontal pass needs no
bounds checks, since the buffer includes the padding.
"""

from __future__ import annotations

from typing import Any

from ....geometry import SegmentAxis
from ...llvm.vector import Value, Variable
from ..kernel import Kernel
from ..kernel.lines import InputRows, Line, ScratchLine
from ..kernel.stage import Stage, merge_lines
from ..kernel.windows import Tile, inner_window, row_groups, runs
from ..layout import Layout
from ..spec import Sizes, Spec
from ..strategy import Vertical


class Staged(Vertical):
    stages = True

    @classmethod
    def offer(cls, spec: Spec, layout: Layout) -> Spec | None:
        # A segment can be arbitrarily long and might not fit in a row buffer, so the `Direct`
        # strategy handles segments.
        segmented = isinstance(layout.columns.axis, SegmentAxis)
        return None if segmented else spec._replace(vertical=cls())

    def scratch_lines(self, sizes: Sizes) -> Any:
        return Stage.scratch_lines(sizes)

    def fold(self, kernel: Kernel, tile: Tile, first: Value, stop: Value) -> None:
        k, looped = kernel.k, any(axis.looped for axis in kernel.spec.rows)
        stage = Stage(kernel, tile, stop)
        if looped:
            ScratchLine(kernel, stage.seed, tile.lead).clear(0, tile.width)
        with runs(kernel, first, stop) as run, k.do_range(run.start, run.stop) as i:
            target, so_far = stage.free_line(), Variable(k.value(stage.seed))
            with row_groups(kernel, [*run.outer, inner_window(kernel, i)]) as rows:
                lines: list[Line] = [InputRows(kernel, rows, tile.origin + tile.lead)]
                if looped:
                    lines.append(ScratchLine(kernel, so_far.get(), tile.lead))
                    so_far.set(target)
                merge_lines(kernel, tile, lines, ScratchLine(kernel, target, tile.lead))
            stage.submit(run.base + i)
