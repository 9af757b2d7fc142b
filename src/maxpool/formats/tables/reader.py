"""Read a table of numbers from a text file."""

from __future__ import annotations

import numpy as np

from ...reporting import Note
from .cells import Read, to_array
from .headers import find_body
from .lines import Lines, StrPath, read_lines
from .problems import MalformedError
from .remarks import without_remarks
from .separators import find_separator


def read_table(path: StrPath, *, skip_rows: int = 0, note: Note) -> np.ndarray:
    """Read a file, or standard input for `-`, as an array with two axes and at least one cell.

    The array is int64 (or uint64) if all cells are written as integers, and float64 otherwise.
    Missing cells are NaN among floats, and masked among integers. `skip_rows` counts every line.
    """
    if skip_rows < 0:
        raise ValueError(f"`skip_rows` must be at least 0, not {skip_rows}")
    lines = read_lines(path, note)
    if 0 < len(lines) <= skip_rows:
        raise ValueError(f"`skip_rows={skip_rows}` leaves nothing: the last line is {len(lines)}")
    return parse_table(lines[skip_rows:].without_comments(), Read.WITH_GAPS, note)


def parse_table(lines: Lines, read: Read, note: Note) -> np.ndarray:
    """Return the numbers in lines that may include titles, a header and row labels."""
    notes: list[str] = []  # given only after success, so that a failure is one message
    separator, lines = find_separator(lines, notes.append)
    if not lines:
        raise ValueError("the input is empty: it has no rows of numbers")
    separator_notes = len(notes)
    try:
        values = _numbers(lines, separator, read, notes.append)
    except ValueError as error:
        # Looking for remarks splits every line in Python, so it waits until a plain read fails.
        del notes[separator_notes:]
        cut = without_remarks(lines, separator, notes.append) if read is Read.WITH_GAPS else None
        if cut is None:
            raise
        try:
            values = _numbers(cut, separator, read, notes.append)
        except MalformedError as later:  # report the error of the attempt that got further
            raise later if later.line > getattr(error, "line", 0) else error from None
    for message in notes:
        note(message)
    return values


def _numbers(lines: Lines, separator: str, read: Read, note: Note) -> np.ndarray:
    body = find_body(lines, separator, note)
    try:
        return to_array(body, read, note)
    except MalformedError as error:
        if read is Read.WITH_GAPS and error.line in body.lines.numbers[:2]:
            error.args = (f"{error} (if the file begins with titles, give `skip_rows`)",)
        raise
