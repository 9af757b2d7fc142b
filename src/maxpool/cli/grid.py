"""`maxpool grid`: pool a square grid of floats, and print it to two decimals."""

from __future__ import annotations

import click

from ..formats.tables.task_inputs import read_grid_input
from ..tasks import grid_maxima
from . import options, working
from .notes import note, result_stream


@click.command("grid", short_help="Pool a square grid of floats, to two decimals.")
@options.text_input
@working.option
@options.quiet
def command(file: str, explain: bool) -> None:
    """Print the maxima of the non-overlapping FxF windows of a square grid, to two decimals.

    FILE, or standard input, begins with a line 'N F': the size of the grid and that of the window.
    N rows of N numbers follow. F has to divide N.

    \b
    Examples:
      printf '2 2\\n1.5 2\\n0 -3\\n' | maxpool grid
      maxpool grid heights.txt > pooled.txt
    """
    grid, window = read_grid_input(file, note)
    maxima = grid_maxima(grid, window, one_off=True)
    if explain:
        working.show(grid, window)
    line = b" ".join([b"%.2f"] * len(maxima)) + b"\n"
    output = result_stream()
    for row in maxima:
        output.write(line % tuple(row.tolist()))
