"""`--explain` for `sum`, `grid` and `argmax`: print each window and its maximum."""

from __future__ import annotations

from itertools import islice, product

import click
import numpy as np

from ..arguments import Ints, per_axis
from ..tasks import located_maxima
from .notes import tell

# These limit how much of a large input is shown.
_DRAWN_SIDE, _LISTED_WINDOWS, _LISTED_CELLS, _LISTED_GAPS = 12, 36, 16, 6

option = click.option(
    "--explain", is_flag=True, help="Also show each window and its maximum, on standard error."
)


def show(grid: np.ndarray, window: Ints, stride: Ints | None = None, adds: bool = False) -> None:
    """Draw the grid, and list its windows. With `adds`, end with the sum of their maxima."""
    sides = per_axis("window", window, 2, least=1)
    steps = sides if stride is None else per_axis("stride", stride, 2, least=1)
    values, rows, columns = located_maxima(grid, window, stride, one_off=True)
    lines = [
        f"The grid is {_by(grid.shape)}. Windows of {_by(sides)} move in steps of {_by(steps)}. "
        "Their maxima are in brackets.",
        *_drawing(grid, rows, columns),
    ]
    # The windows that are listed are those that start in the part that is drawn.
    counts = (min(n, -(-_DRAWN_SIDE // step)) for n, step in zip(values.shape, steps, strict=True))
    listed = list(islice(product(*map(range, counts)), _LISTED_WINDOWS))
    for at in listed:
        top, left = (number * step for number, step in zip(at, steps, strict=True))
        cells = grid[top : top + sides[0], left : left + sides[1]]
        lines.append(
            f"{_span('row', top, sides[0])}, {_span('column', left, sides[1])}: "
            f"max({_first(cells, ', ')}) = {values[at]} at row {rows[at]}, column {columns[at]}"
        )
    if len(listed) < values.size:
        lines.append(f"Only {len(listed)} of the {values.size:,} windows are listed.")
    if not values.size:
        lines.append("No window fits in the grid, so no row or column is pooled.")
    for name, *axis in zip(("row", "column"), grid.shape, sides, steps, strict=True):
        if values.size and (gaps := _gaps(name, *axis)):
            lines.append(f"No window covers {gaps}.")
    if adds:
        lines.append(f"The sum of the maxima is {_first(values, ' + ')} = {values.sum()}.")
    tell("\n".join(lines))


def _drawing(grid: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> list[str]:
    """Return the grid's top left corner as lines, with its rows and columns numbered from 0."""
    corner = grid[:_DRAWN_SIDE, :_DRAWN_SIDE]
    is_drawn = (rows < _DRAWN_SIDE) & (columns < _DRAWN_SIDE)
    winners = set(zip(rows[is_drawn].tolist(), columns[is_drawn].tolist(), strict=True))
    table = [["", *(f"{column} " for column in range(corner.shape[1]))]]
    for row, cells in enumerate(corner.tolist()):
        marked = (f"[{c}]" if (row, at) in winners else f"{c} " for at, c in enumerate(cells))
        table.append([f"{row} |", *marked])
    width = max(len(cell) for line in table for cell in line) + 1
    lines = ["".join(cell.rjust(width) for cell in line).rstrip() for line in table]
    if corner.shape != grid.shape:
        lines.append(f"Only the top left {_by(corner.shape)} cells are drawn.")
    return lines


def _gaps(name: str, size: int, side: int, step: int) -> str:
    """Describe the rows or columns that no window covers, as text such as "row 2, rows 5-6"."""
    starts = range(0, size - side + 1, step)
    between = starts[:-1] if step > side else range(0)
    gaps = [_span(name, start + side, step - side) for start in between[:_LISTED_GAPS]]
    gaps += ["..."] * (len(between) > _LISTED_GAPS)
    if (end := starts[-1] + side) < size:
        gaps.append(_span(name, end, size - end))
    return ", ".join(gaps)


def _span(name: str, first: int, count: int) -> str:
    return f"{name} {first}" if count == 1 else f"{name}s {first}-{first + count - 1}"


def _first(cells: np.ndarray, between: str) -> str:
    shown = [
        *map(str, cells.flat[:_LISTED_CELLS].tolist()),
        *["..."] * (cells.size > _LISTED_CELLS),
    ]
    return between.join(shown)


def _by(sizes: tuple[int, ...]) -> str:
    return "x".join(map(str, sizes))
