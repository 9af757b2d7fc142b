"""The limits on text input, and the parts of its error messages."""

from __future__ import annotations

MOST_BYTES = 4 << 30
MOST_LINES = 20_000_000
MOST_LINE_LENGTH = 64 << 20
MOST_TITLE_LINES = 10_000
MOST_CELLS = 400_000_000

EMPTY = "the input is empty: it has no rows of numbers"

_LONGEST_QUOTATION = 40


class MalformedError(ValueError):
    """The text is not a rectangle of numbers. Ambiguous or huge text raises a plain ValueError."""

    def __init__(self, line: int, column: int, cause: str) -> None:
        super().__init__(f"{place(line, column)}: {cause}")
        self.line = line


def place(line: int, column: int) -> str:
    """Name a cell for a message. Both numbers start at 1, and columns count cells."""
    return f"line {line}, column {column}"


def quoted(text: str) -> str:
    """Quote the user's text, shortened and escaped so that it is safe to print on a terminal."""
    text = text.strip()
    return repr(text if len(text) <= _LONGEST_QUOTATION else text[:_LONGEST_QUOTATION] + "...")


def check_limit(what: str, count: int, most: int, unit: str) -> None:
    if count > most:
        raise ValueError(
            f"{what} is past the limit of {most:,} {unit}; larger data belongs in a .npy file"
        )


def check_cells(what: str, count: int) -> None:
    check_limit(what, count, MOST_CELLS, "cells")
