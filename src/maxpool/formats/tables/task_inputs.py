"""Read the text inputs of the commands `maxpool sum`, `maxpool grid` and `maxpool argmax`."""

from __future__ import annotations

import re
from contextlib import suppress

import numpy as np

from ...paths import StrPath
from ...reporting import Note, ignore
from .cells import Body, Read, to_array
from .headers import find_body
from .lines import Lines, read_lines
from .problems import EMPTY, MalformedError, check_cells, quoted
from .separators import (
    declared_separator,
    filled_width,
    find_separator,
    is_bare,
    split,
    without_bare_ends,
)
from .spellings import Kind, kind

# This matches the start of JSON, but not a title such as [Survey].
_JSON_START = re.compile(r'\s*(\{|\[\s*($|[-\d\[\]{"]))')


def read_sum_input(path: StrPath, note: Note) -> tuple[Lines, Lines]:
    """Split the input of `maxpool sum` into the matrix's lines and the line with the window size.

    The second result is empty if the input gives no window size.
    """
    every_line = read_lines(path, note)
    lines = every_line.without_comments()
    filled = (row for row in reversed(range(len(lines))) if not is_bare(lines.texts[row]))
    last, previous = next(filled, None), next(filled, None)
    if last is None:
        return lines[:0], lines[:0]
    above = 0 if previous is None else lines.numbers[previous]
    follows_blank = any(map(is_bare, every_line.texts[above : lines.numbers[last] - 1]))
    if follows_blank and len(_cells(lines[last : last + 1])) == 1:
        return lines[:last], lines[last : last + 1]
    return lines, lines[:0]


def _cells(line: Lines) -> list[str]:
    """Split a single line at its own separator, which may differ from that of the other lines."""
    cells = split(line.texts[0], find_separator(line, ignore)[0])
    return cells[: filled_width(cells)]


def whole_numbers(lines: Lines, note: Note) -> np.ndarray:
    """Parse the integer matrix that the `maxpool sum` command reads. The matrix may be empty."""
    return _numbers(lines, Read.WHOLE, note)


def window_size(line: Lines) -> int:
    """Parse the line that gives the window size to the `maxpool sum` command.

    A number such as 2.5 raises `MalformedError`. Text that is no number raises a plain ValueError.
    """
    if kind(_cells(line)[0]) is not Kind.NUMBER:
        raise ValueError(
            f"line {line.numbers[0]}: the window size {quoted(line.texts[0])} is not a number"
        )
    return int(_numbers(line, Read.WHOLE, ignore)[0, 0])


def read_grid_input(path: StrPath, note: Note) -> tuple[np.ndarray, int]:
    """Read the input of `maxpool grid`: a square array of floats, and the window size."""
    lines = without_bare_ends(read_lines(path, note).without_comments())
    if lines and declared_separator(lines.texts[0]):
        lines = lines[1:]
    if not lines:
        raise ValueError("the input is empty; it must begin with a line 'N F', such as '4 2'")
    size, window = _grid_header(lines[:1])
    # A grid of one cell has no separator to detect, so use that of the first line, which gives the
    # grid and window sizes. That decides whether "1,5" is one number or two.
    if size == 1 and len(lines) == 2:
        values = to_array(Body(lines[1:], find_separator(lines[:1], note)[0]), Read.FLOATS, note)
    else:
        values = _numbers(lines[1:], Read.FLOATS, note)
    if values.shape != (size, size):
        raise ValueError(
            f"line {lines.numbers[0]} announces {size} rows of {size} numbers, "
            f"but {len(values)} rows of {values.shape[1]} follow"
        )
    return values, window


def _grid_header(line: Lines) -> tuple[int, int]:
    where = f"line {line.numbers[0]}"
    numbers: list[int] = []
    with suppress(MalformedError):
        numbers = _numbers(line, Read.WHOLE, ignore).ravel().tolist()
    if len(numbers) != 2 or min(numbers) < 1:
        raise ValueError(
            f"{where}: expected 'N F', the sides of the grid and the window as whole numbers "
            f"from 1 up, not {quoted(line.texts[0])}"
        )
    size, window = numbers
    check_cells(f"{where}: a grid with N = {size}", size * size)
    if size % window:
        raise ValueError(f"{where}: F = {window} does not divide N = {size}")
    return size, window


def read_argmax_input(path: StrPath, note: Note) -> np.ndarray:
    """Read the grid from a JSON list of rows or a table."""
    lines = read_lines(path, note).without_comments()
    if lines and (_JSON_START.match(lines.texts[0]) or lines.texts[-1].rstrip().endswith("]")):
        from .json_rows import parse_json

        return parse_json(lines)
    # Notes are held back until success, so that a failure gives only one message.
    notes: list[str] = []
    separator, lines = find_separator(lines, notes.append)
    if not lines:
        raise ValueError(EMPTY)
    values = to_array(find_body(lines, separator, notes.append), Read.EXACT, notes.append)
    for message in notes:
        note(message)
    return values


def _numbers(lines: Lines, read: Read, note: Note) -> np.ndarray:
    """Parse lines that must hold only numbers into a 2-D array.

    A word is an error here. It is never skipped as a header or a row label.
    """
    separator, lines = find_separator(lines, note)
    return to_array(Body(lines, separator), read, note) if lines else np.empty((0, 0), np.int64)
