"""Read a table of numbers from a text file."""

from __future__ import annotations

import numpy as np

from ...paths import StrPath
from ...reporting import Note, ignore
from .comments import without_comments
from .layout import Layout
from .lines import read_lines
from .problems import EMPTY, MalformedError
from .remarks import without_remarks
from .separators import find_separator
from .thousands import with_spaced_thousands_joined


def read_table(
    path: StrPath,
    *,
    skip_rows: int | None = None,
    skip_columns: int | None = None,
    decimal: str | None = None,
    note: Note,
) -> np.ndarray:
    """Read a file, or standard input for `-`, as an array with two axes and at least one cell.

    The array is int64 (or uint64) if all cells are written as integers, and float64 otherwise.
    Missing cells are NaN among floats, and masked among integers.

    `skip_rows` and `skip_columns` say how many leading lines and columns to ignore, whatever they
    hold. If one is 0, the first row or column of numbers is read as data, and never as labels.
    """
    for name, count in (("skip_rows", skip_rows), ("skip_columns", skip_columns)):
        if count is not None and count < 0:
            raise ValueError(f"`{name}` must be at least 0, not {count}")
    if decimal not in (None, ".", ","):
        raise ValueError(f"`decimal` must be '.' or ',', not {decimal!r}")
    every_line = read_lines(path, note)
    if 0 < len(every_line) <= (skip_rows or 0):
        raise ValueError(
            f"`skip_rows={skip_rows}` leaves nothing: the last line is {len(every_line)}"
        )
    lines = with_spaced_thousands_joined(without_comments(every_line[skip_rows:]))
    separator, lines = find_separator(lines, ignore)
    if not lines:
        raise ValueError(EMPTY)
    layout = Layout(every_line, separator, skip_rows, skip_columns, decimal)
    # Notes are held back until success, so that a failure gives only one message.
    notes: list[str] = []
    try:
        values = layout.measurements(lines, notes.append)
    except ValueError as error:
        # The table may have a column of text, such as remarks, after its numbers. Looking for one
        # splits every line in Python, which is slow, so it is tried only after parsing has failed.
        notes.clear()
        if (cut := without_remarks(lines, separator, notes.append)) is None:
            raise
        try:
            values = layout.measurements(cut, notes.append)
        except MalformedError as later:  # report the error of the attempt that got further
            raise later if later.line > getattr(error, "line", 0) else error from None
    for message in notes:
        note(message)
    return values
