"""Fold a window's rows in registers, while the row is being finished. No scratch line, one pass.

For few rows, and windows that do not overhang the ends of the row.
"""

from __future__ import annotations

from collections.abc import Callable

from ..lines import Frame, InputRows, Line
from ..vector import Value
from ..windows import Tile, inner_window, row_groups, runs

# Takes a line of folded rows, and the number of the output row to make of it.
Finish = Callable[[Line, Value], None]


def fold(
    frame: Frame, source: Value, tile: Tile, first: Value, stop: Value, finish: Finish
) -> None:
    with (
        runs(frame, first, stop) as run,
        row_groups(frame, source, run.outer) as outer,
        frame.k.loop(run.start, run.stop) as i,
    ):
        finish(InputRows(frame, inner_window(frame, i).rows(outer), tile.origin), run.base + i)
