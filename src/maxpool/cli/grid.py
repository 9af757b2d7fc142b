"""`maxpool grid`."""

from __future__ import annotations

import click

from ..formats.tables.task_inputs import read_grid_input
from ..tasks import grid_maxima
from . import options
from .notes import note, result_stream


@click.command("grid", short_help="Pool a square grid of floats, to two decimals.")
@options.text_input
@options.quiet
def command(file: str) -> None:
    """Print the maxima of the non-overlapping FxF windows of a square grid, to two decimals.

    FILE, or standard input, holds a line 'N F' and then N rows of N numbers. F divides N.

    \b
    Examples:
      printf '2 2\\n1.5 2\\n0 -3\\n' | maxpool grid
      maxpool grid heights.txt > pooled.txt
    """
    maxima = grid_maxima(*read_grid_input(file, note), one_off=True)
    line = b" ".join([b"%.2f"] * len(maxima)) + b"\n"
    output = result_stream()
    for row in maxima:
        output.write(line % tuple(row.tolist()))
