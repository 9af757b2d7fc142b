"""`maxpool sum`: add up the maxima of an integer matrix's windows."""

from __future__ import annotations

import click

from ..formats.tables import task_inputs
from ..formats.tables.problems import MalformedError
from ..tasks import AssumptionError, sum_of_maxima
from . import options, working
from .notes import note, result_stream


@click.command("sum", short_help="Add up the maxima of an integer matrix's windows.")
@options.text_input
@click.option("-k", "--window", type=int, help="Window size; overrides the one in the input.")
@working.option
@options.quiet
def command(file: str, window: int | None, explain: bool) -> None:
    """Add up the maxima of the non-overlapping KxK windows of an integer matrix.

    FILE, or standard input, holds the rows, a blank line and K. The result is NONE if K is below 1
    or does not divide both sides, if the matrix is empty or its rows differ in length, or if a
    value is not a whole number strictly between -1000 and 1000.

    \b
    Examples:
      printf '1 2\\n3 4\\n\\n2\\n' | maxpool sum
      maxpool sum matrix.csv -k 2
    """
    rows, last_line = task_inputs.read_sum_input(file, note)
    if window is None and rows and not last_line:
        raise click.UsageError(
            "no window size: give -k K, or end the input with a blank line and the size"
        )
    matrix = None
    try:
        if window is None:
            window = task_inputs.window_size(last_line) if last_line else 1
        matrix = task_inputs.whole_numbers(rows, note)
        result = str(sum_of_maxima(matrix, window, one_off=True))
    except (AssumptionError, MalformedError) as reason:
        note(str(reason))
        result = "NONE"
    if explain and matrix is not None and matrix.size and window is not None and window > 0:
        working.show(matrix, window, adds=result != "NONE")
    result_stream().write(f"{result}\n".encode())
