"""`maxpool argmax`: print each window's maximum and its position as JSON."""

from __future__ import annotations

import json

import click

from ..arguments import Ints
from ..formats.tables.task_inputs import read_argmax_input
from ..tasks import located_maxima, triples
from . import options, working
from .notes import note, result_stream


@click.command("argmax", short_help="Print each window's maximum, row and column as JSON.")
@options.text_input
@options.window
@options.stride
@working.option
@options.quiet
def command(file: str, window: Ints, stride: Ints | None, explain: bool) -> None:
    """Print [max, row, col] for each window, as JSON. Ties go to the first in reading order.

    FILE, or standard input, holds a JSON list of rows or a table. Rows and columns count from 0.

    \b
    Examples:
      echo '[[1, 3, 2], [4, 6, 5]]' | maxpool argmax -k 2 -s 1
      maxpool argmax table.csv -k 2x4
    """
    if any(isinstance(size, tuple) and len(size) > 2 for size in (window, stride)):
        raise click.UsageError("a grid has two axes; give -k and -s like 8 or 8x4")
    grid = read_argmax_input(file, note)
    located = located_maxima(grid, window, stride, one_off=True)
    if explain:
        working.show(grid, window, stride)
    output = result_stream()
    output.write(b"[")
    # Write row by row, since the whole result as Python lists would take 200 bytes a cell.
    for i, row in enumerate(map(triples, *located)):
        output.write((", " * (i > 0) + json.dumps(row)).encode())
    output.write(b"]\n")
