"""Separate the titles, column names and row labels of a table from its numbers."""

from __future__ import annotations

from collections import Counter
from itertools import islice, takewhile

from ...reporting import Note
from . import problems
from .cells import Body
from .lines import Lines
from .problems import MalformedError, quoted
from .separators import filled_width, is_bare, is_white, sample, split
from .spellings import Kind, kind

# At most this many rows or columns of a table are examined to tell a header or a column of row
# numbers from data. That is enough however large the table is.
JUDGED = 32
# A table's header has at most this many lines: column groups, column names and units.
HEADER_LINES = 3
_INDEX_NAMES = ("", "unnamed: 0")
_SUMMARY_NAMES = ("total", "totals", "grand total", "sum", "mean", "average", "all")


def find_body(lines: Lines, separator: str, note: Note) -> Body:
    """Find the rows of numbers in the table that the `maxpool argmax` command reads.

    Any titles, header or row labels that are skipped are reported to the user through `note`.
    """
    rows = Rows(lines, separator)
    start, has_labels = rows.first_of_numbers()
    if has_labels and not rows.is_numeric_header(rows.count_titles()):
        start = rows.first_labelled(start)
    header = rows.cells(start - 1) if start else []
    while is_bare(lines.texts[start]):
        start += 1
    named_width = filled_width(header) if filled_width(header) == len(rows.cells(start)) else 0
    body = Body(lines[start:], separator, frozenset([0] if has_labels else []), named_width)
    _explain(rows, start, body, note)
    _note_summaries(body, header[:named_width], note)
    return body


class Rows:
    """Examines the rows of a table to find where its titles, header and labels end."""

    def __init__(self, lines: Lines, separator: str, label_columns: int = 1) -> None:
        self.lines = lines
        self.separator = separator
        self.label_columns = label_columns  # how many cells may stand before a row's numbers

    def first_of_numbers(self, may_be_header: bool = True) -> tuple[int, bool]:
        """Return the first row below the titles and header, and whether the rows have labels."""
        start = self.count_titles()
        if start == len(self.lines):
            raise _no_numbers(self)
        if may_be_header and self.is_numeric_header(start):
            return start + 1, True
        return start, self.has_labels(start) or self.has_index(start)

    def cells(self, row: int) -> list[str]:
        return split(self.lines.texts[row], self.separator)

    def kinds(self, text: str) -> list[Kind]:
        """Classify the first cells of the line `text` as numbers, words, missing or malformed.

        The first result is for the row label's place. The others are for the next cells that are
        not empty.
        """
        cells = split(text, self.separator) or [""]
        labels, others = list(map(kind, cells[: self.label_columns])), cells[self.label_columns :]
        first = Kind.WORDS if Kind.WORDS in labels else labels[0]
        return [first, *map(kind, islice(filter(str.strip, others), JUDGED))]

    def count_titles(self) -> int:
        sampled = [self.kinds(text) for text in sample(self.lines.texts)]
        fullest = max(reversed(sampled), key=lambda kinds: kinds.count(Kind.NUMBER))
        width, labelled = fullest.count(Kind.NUMBER), fullest[0] is Kind.WORDS
        length = len(self.cells(-1))
        for row, text in enumerate(self.lines.texts):
            if row > problems.MOST_TITLE_LINES:
                raise ValueError(
                    f"the input has no row of numbers up to line {self.lines.numbers[row - 1]}, "
                    f"past the limit of {problems.MOST_TITLE_LINES:,} lines of titles"
                )
            fits = len(self.cells(row)) == length
            if not is_bare(text) and not _is_title(self.kinds(text), width, labelled, fits):
                return row
        return len(self.lines)

    def has_labels(self, start: int) -> bool:
        """Tell whether the first column, from row `start` on, holds words and no numbers."""
        firsts = {
            kind("".join(split(text, self.separator)[:1]))
            for text in sample(self.lines.texts[start:])
        }
        return Kind.WORDS in firsts and firsts <= {Kind.WORDS, Kind.MISSING}

    def has_index(self, start: int) -> bool:
        """Tell whether the first column is an unnamed row index, as pandas and R write it.

        `start` is the first row of data.
        """
        length = len(self.cells(start))
        numbers = self.lines.numbers
        top = max(start - (1 if is_white(self.separator) else HEADER_LINES), 0)
        while top < start - 1 and numbers[start - 1] - numbers[top] != start - 1 - top:
            top += 1  # Lines above a blank line are a title, not part of the header.
        above = [self.cells(row) for row in range(top, start)]
        headers = [cells for cells in above if len(cells) == length and filled_width(cells) > 1]
        if headers and all(cells[0].strip().lower() in _INDEX_NAMES for cells in headers):
            return True
        # The header may lack a cell for the index column, and so be one cell short. It then differs
        # from a title only in that it starts with a space or a quote.
        return (
            bool(above)
            and len(above[-1]) == length - 1
            and self.lines.texts[start - 1][0] in ' "'
            and self.counts_rows(start, least=1)
        )

    def is_numeric_header(self, row: int) -> bool:
        """Tell whether a row of numbers, such as years, is the header and not data.

        Such a header has no cell, or an empty one, above a column of row labels or row numbers.
        """
        below = [text for text in self.lines.texts[row + 1 : row + 2] if not is_bare(text)]
        if not below:
            return False
        names, length = self.cells(row), len(self.cells(row + 1))
        above = self.cells(row - 1) if row and not is_white(self.separator) else []
        if len(above) == length and all(map(str.strip, above)):
            return False  # The row above is a complete header, so this row is data.
        if len(names) == length and not names[0].strip():
            names = names[1:]
        elif len(names) != length - 1 or not is_white(self.separator):
            return False
        if not all(map(str.strip, names[: max(filled_width(names), 1)])):
            return False
        if self.has_labels(row + 1):
            return Kind.WORDS not in map(kind, names[:1])
        # pandas names columns 0, 1, 2, ... by default.
        if _counts_up(names[: filled_width(names)], 0):
            has_corner = not is_white(self.separator)
            return self.counts_rows(row + 1, least=1) or (has_corner and len(names) > 2)
        return not is_white(self.separator) and self.counts_rows(row + 1, least=3, firsts=(0,))

    def counts_rows(self, start: int, least: int, firsts: tuple[int, ...] = (0, 1)) -> bool:
        """Tell whether the first column holds row numbers, such as 0, 1, 2, from row `start` on.

        The numbering must begin at one of `firsts`, and there must be at least `least` rows.
        """
        rows = range(start, min(start + JUDGED, len(self.lines)))
        column = ["".join(self.cells(row)[:1]) for row in rows]
        return len(column) >= least and any(_counts_up(column, first) for first in firsts)

    def first_labelled(self, start: int) -> int:
        """Return the first data row, counting rows just above `start` that have only a label.

        Such rows count as data only if a full header stands above them. Otherwise `start` is
        returned.
        """
        length = len(self.cells(start))
        above = (self.cells(row) for row in reversed(range(start)))
        lone = sum(1 for _ in takewhile(lambda c: (len(c), filled_width(c)) == (length, 1), above))
        follows_header = lone < start and filled_width(self.cells(start - lone - 1)) == length
        return start - lone if follows_header else start


def _is_title(kinds: list[Kind], width: int, labelled: bool, fits: bool) -> bool:
    """Tell whether a line at the top of a table is a title or header, and not data with a bad cell.

    `kinds` classifies the line's cells as numbers, words and so on. Data rows have `width` numbers,
    after a row label if `labelled`. `fits` is true if the line has as many cells as a data row.
    """
    count = Counter(kinds)
    words, numbers = count[Kind.WORDS], count[Kind.NUMBER] + count[Kind.GARBLED]
    if not words or not numbers:
        return bool(words)
    if fits and kinds[0] is not Kind.WORDS:
        return False
    if labelled and fits:
        return words - 1 > numbers
    if labelled:
        return 2 * numbers < width or (words >= max(numbers, 2) and numbers != width)
    return (2 * numbers if fits else numbers) < max(width, 2) or words >= max(numbers, 2)


def _counts_up(cells: list[str], first: int) -> bool:
    return all(cell.strip() == str(number) for number, cell in enumerate(cells, first))


def _no_numbers(rows: Rows) -> MalformedError:
    cells = rows.cells(-1)
    column = next((i for i, cell in enumerate(cells) if kind(cell) is Kind.WORDS), 0)
    return MalformedError(
        rows.lines.numbers[-1],
        column + 1,
        f"{quoted(cells[column])} is not a number, and no line above it is a row of numbers",
    )


def note_skipped_top(lines: Lines, body: Body, note: Note) -> None:
    """Give a note if `body` starts below the first of the `lines`."""
    if (line := body.lines.numbers[0]) > lines.numbers[0]:
        top = quoted(lines.texts[0])
        note(f"skipped the title or header above line {line}, which begins {top}")


def _explain(rows: Rows, start: int, body: Body, note: Note) -> None:
    """Say what was skipped, and what was kept although it may be a header or an index."""
    line = body.lines.numbers[0]
    note_skipped_top(rows.lines, body, note)
    first = body.cells(body.lines.texts[0])
    if body.has_labels:
        note(f"skipped the row labels in column 1, which begin {quoted(first[0])}")
    elif start and rows.counts_rows(start, least=3):
        note("column 1 counts the rows, and is read as data; remove it if it is an index")
    names = first[body.has_labels : filled_width(first)]
    start_name = names[0].strip() if names else ""
    # A first row that counts up, such as "Region 2020 2021", may really be a header. If a header
    # was already skipped, only 4-digit years are suspected; otherwise any number up to 4 digits is.
    may_be_names = body.has_labels and len(start_name) in ((4,) if start else range(5))
    first_name = int(start_name) if may_be_names and start_name.isdecimal() else 0
    if len(names) > 1 and _counts_up(names, first_name):
        note(f"line {line} counts the columns, and is read as data; remove it if it is a header")


def _note_summaries(body: Body, names: list[str], note: Note) -> None:
    """Warn if the table's last row or column has a name such as "Total" or "Mean".

    It is read as data, so a total would become the maximum of every window that includes it.
    """
    labels = body.cells(body.lines.texts[-1])[: body.has_labels]
    ends = {f"line {body.lines.numbers[-1]}": labels, f"column {len(names)}": names[-1:]}
    for where, label in ends.items():
        if label and label[0].strip(": ").lower() in _SUMMARY_NAMES:
            note(f"{where}, {quoted(label[0])}, is read as data; remove it if it is a summary")
