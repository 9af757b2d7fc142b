"""Convert rows of text to an array: with `numpy.loadtxt` if they are clean, else cell by cell."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from ...dtypes import EXACT_IN_FLOAT64
from ...reporting import Note, warning_filter
from . import spellings
from .lines import Lines
from .problems import MalformedError, check_cells, place, quoted
from .separators import filled_width, is_bare, is_white, split
from .spellings import Kind, plain


class Read(Enum):
    """Whether a table is read as integers or floats, and whether it may have empty cells."""

    WITH_GAPS = "as EXACT, but cells may be missing"
    EXACT = "integers if all are written so, else float64"
    FLOATS = "float64"
    WHOLE = "integers, however they are written"


class Body(NamedTuple):
    """The rows of a table that hold its numbers."""

    lines: Lines
    separator: str
    # The indices, from 0, of the columns that are not data: row labels, years, ids and totals.
    skipped: frozenset[int] = frozenset()
    # The number of columns that the header names. Each stays in the array even if it is empty.
    named_width: int = 0
    mark: str | None = None  # the decimal mark, if the user has named it

    @property
    def has_labels(self) -> bool:
        return 0 in self.skipped

    def cells(self, text: str) -> list[str]:
        cells = split(text, self.separator)
        if self.has_labels and is_white(self.separator):  # a label may be several words
            words = 0
            while words < len(cells) - 1 and spellings.kind(cells[words]) is Kind.WORDS:
                words += 1
            if words > 1:
                cells[:words] = [" ".join(cells[:words])]
        return cells

    def data_cells(self, text: str) -> list[str]:
        return [cell for at, cell in enumerate(self.cells(text)) if at not in self.skipped]

    def data_columns(self, count: int) -> list[int]:
        """Return the indices of the first `count` columns that are not skipped."""
        return [at for at in range(count + len(self.skipped)) if at not in self.skipped][:count]

    def without_blanks(self) -> Body:
        """Drop blank lines.

        In a tab-separated table, a line of only tabs is kept as a row of missing cells if it has
        enough tabs to separate all the columns.
        """
        first = next((text for text in self.lines.texts if not text.isspace()), "")
        tabs = max(first.rstrip().count("\t"), 1) if self.separator == "\t" else np.inf
        keep = [not text.isspace() or text.count("\t") >= tabs for text in self.lines.texts]
        return self._replace(lines=self.lines.where(keep))

    def numbered_cells(self, holding: str) -> Iterator[tuple[int, int, str]]:
        """Yield the line, column and text of each data cell that has a character of `holding`."""
        for line, text in self.lines:
            if any(character in text for character in holding):
                for column, cell in enumerate(self.cells(text), 1):
                    if column - 1 not in self.skipped and any(map(cell.__contains__, holding)):
                        yield line, column, cell


class _NotIntegersError(Exception):
    """The table has to be read as floats."""


def to_array(body: Body, read: Read, note: Note) -> np.ndarray:
    """Convert the rows of `body` to an array. Missing cells are NaN for floats, else masked."""
    body = body.without_blanks()
    check_cells("the table", len(body.lines) * filled_width(body.cells(body.lines.texts[0])))
    mark = body.mark or _decimal_mark(body, read, note)
    values = _read_clean(body, mark, read)
    if values is None:
        values = _CellReader(body, mark, read).to_array(note)
    if values.dtype.kind == "f":
        _check_large_values(values, body, mark, read)
    return values


def _decimal_mark(body: Body, read: Read, note: Note) -> str:
    """Return whether the table writes decimals with "." or with ",".

    The first cell that is a valid number in only one of the two styles decides. For example, `1,5`
    does, but `1,500` is valid in both.
    """
    inside_cells = '"' if body.separator == "," else ","
    if body.separator != ";" and not any(inside_cells in text for text in body.lines.texts):
        return "."
    ambiguous: dict[str, str] = {}
    for line, column, cell in body.numbered_cells(holding=".,"):
        with_point, with_comma = plain(cell, "."), plain(cell, ",")
        if with_point and with_comma:
            where = f"{place(line, column)}: {quoted(cell)}"
            ambiguous.setdefault("," if "," in cell else ".", where)
        elif with_point or with_comma:
            return "." if with_point else ","
    # Semicolon-separated tables usually have decimal commas, and points may then group thousands.
    if body.separator == ";" and len(ambiguous) == 1:
        [(mark, where)] = ambiguous.items()
        note(f"{where} is read as a decimal fraction, not as thousands")
        return mark
    if "," in ambiguous:
        advice = "save the table with decimal points and no thousands marks"
        if read is Read.WITH_GAPS:
            advice = "give `decimal=','` for decimals, or `decimal='.'` for thousands"
        raise ValueError(
            f"{ambiguous[',']} is ambiguous: its comma may mark decimals or thousands, and no "
            f"other cell says which; {advice}"
        )
    return "."


def _read_clean(body: Body, mark: str, read: Read) -> np.ndarray | None:
    """Read with NumPy. Return None if any cell needs the slower `_CellReader`."""
    texts = _without_trailing_separators(body)
    if body.skipped and not _has_plain_labels(body):
        return None
    if texts[0].startswith('"'):
        texts = [_without_quotes(text, body.separator) for text in texts]
    if not all(map(str.isascii, texts)):
        texts = [text.replace("−", "-") for text in texts]
        if not all(map(str.isascii, texts)):
            return None
    if mark == ",":
        if body.separator == "," or any("." in text for text in texts):
            return None
        texts = [text.replace(",", ".") for text in texts]
    delimiter = None if is_white(body.separator) else body.separator
    dtypes = {Read.FLOATS: "d", Read.WHOLE: "q"}.get(read, "qd")
    zeros: Any = dict.fromkeys(body.skipped, lambda _: 0)
    for dtype in dtypes:
        # Old NumPy truncates 1.5 to an integer with only a warning, so make that an error.
        strictly = warning_filter("error", DeprecationWarning, "loadtxt")
        with suppress(ValueError, DeprecationWarning), strictly:
            values = np.loadtxt(texts, np.dtype(dtype).str, None, delimiter, zeros, ndmin=2)
            values = np.delete(values, list(zeros), axis=1) if zeros else values
            may_be_integers = len(dtypes) > 1 and dtype == "d" and _has_no_fraction(texts)
            return None if may_be_integers else values
    return None


def _has_plain_labels(body: Body) -> bool:
    """Tell whether `numpy.loadtxt` can read the table in spite of its columns of row labels.

    It can if every cell in `body.skipped` is all digits, and at least one other column is data.
    """
    first = body.cells(body.lines.texts[0])
    if max(body.skipped) >= len(first) or len(body.skipped) == len(first):
        return False
    # `_has_no_fraction` searches whole lines, so an "e" or a "." in a row label would make a table
    # of integers look like floats.
    labels = (body.cells(text)[at : at + 1] for text in body.lines.texts for at in body.skipped)
    return all("".join(label).isdigit() for label in labels)


def _without_trailing_separators(body: Body) -> list[str]:
    """Drop a separator that ends every line, unless the header names the empty column after it."""
    texts, separator = body.lines.texts, body.separator
    if is_white(separator) or body.skipped or body.named_width >= len(body.cells(texts[0])):
        return texts
    if all(text.endswith(separator) and not is_bare(text) for text in texts):
        return [text.removesuffix(separator) for text in texts]
    return texts


def _without_quotes(text: str, separator: str) -> str:
    """Drop the quotes if they stand around every cell, and no cell holds a separator."""
    between = f'"{separator}"'
    if text[0] == text[-1] == '"' and text.count(between) == text.count(separator):
        inner = text[1:-1].replace(between, separator)
        if inner.strip() and not is_white(separator):
            return inner
    return text


def _has_no_fraction(texts: list[str]) -> bool:
    """Return whether no line has a decimal point or an exponent, so that all may be integers."""
    return not any(character in text for text in texts for character in ".eE")


class _CellReader:
    """The slow reader, which accepts any spelling and names the first cell that is wrong."""

    def __init__(self, body: Body, mark: str, read: Read) -> None:
        self.body, self.mark, self.read = body, mark, read
        self.width = _common_width(body)
        check_cells("the table", len(body.lines) * self.width)
        self.columns = [at for at in range(self.width) if at not in body.skipped]
        self.gaps = array("q")
        self.notes: dict[str, str] = {}  # maps each topic to its first note; later ones are dropped

    def to_array(self, note: Note) -> np.ndarray:
        values = None
        if self.read is Read.WHOLE:
            values = self._fill("q", _whole)
        elif self.read is not Read.FLOATS:
            with suppress(_NotIntegersError, OverflowError):
                try:
                    values = self._fill("q", int)
                except OverflowError:
                    values = self._fill("Q", int)
        if values is None or len(self.gaps) == values.size:
            values = self._fill("d", float)
        for message in self.notes.values():
            note(message)
        if not self.gaps:
            return values
        missing = np.zeros(values.shape, bool)
        missing.flat[np.frombuffer(self.gaps, np.int64)] = True
        if missing[:, 0].all():
            note(f"column {self.columns[0] + 1} is empty, and is read as missing cells")
        if values.dtype.kind == "f":
            values[missing] = np.nan
            return values
        return np.ma.MaskedArray(values, missing)

    def _fill(self, code: str, convert: Callable[[str], Any]) -> np.ndarray:
        numbers = array(code)
        self.gaps = array("q")
        quick: Callable[[str], Any] = float if code == "d" else int
        for line, text in self.body.lines:
            if is_bare(text):
                message = f"line {line} has only separators; its cells count as missing"
                self.notes.setdefault("bare", message)
                cells = [""] * len(self.columns)
            else:
                cells = self.body.data_cells(text)[: len(self.columns)]
            # `float` and `int` are far quicker than our own number parser, `plain`. They give the
            # same result if the text is ASCII, with no underscore and no point that groups
            # thousands.
            joined = "".join(cells)
            is_simple = joined.isascii() and "_" not in joined
            is_simple = is_simple and (self.mark == "." or "." not in joined)
            for at, cell in zip(self.columns, cells, strict=True):
                if is_simple:
                    try:
                        numbers.append(quick(cell.replace(",", ".") if self.mark == "," else cell))
                        continue
                    except ValueError:
                        pass
                    except OverflowError:
                        if self.read is not Read.WHOLE:
                            raise
                number = self._number(line, at + 1, cell, convert)
                if number is None:
                    self.gaps.append(len(numbers))
                numbers.append(0 if number is None else number)
        dtype = np.dtype(np.dtype(code).str)
        return np.frombuffer(numbers, dtype).reshape(len(self.body.lines), len(self.columns))

    def _number(self, line: int, column: int, cell: str, convert: Callable[[str], Any]) -> Any:
        """Return a cell's value, or None if it is missing."""
        if spellings.is_missing(cell):
            what = quoted(cell) if cell.strip() else "an empty cell"
            if self.read is not Read.WITH_GAPS:
                raise MalformedError(line, column, f"{what} stands where a number is needed")
            if cell.strip():
                message = f"{place(line, column)}: {what} is read as a missing cell"
                self.notes.setdefault("missing", message)
            return None
        number = plain(cell, self.mark)
        if number is None:
            raise MalformedError(line, column, self._fault(cell))
        if len(number) < len(cell.strip()) and "thousands" not in self.notes:
            self.notes["thousands"] = f"{place(line, column)}: {quoted(cell)} is read as {number}"
        try:
            return convert(number)
        except ValueError as error:
            if self.read is Read.WHOLE:
                raise MalformedError(line, column, f"{quoted(cell)} {error}") from None
            if self.read is Read.WITH_GAPS and number.lower().endswith("nan"):
                return None
            raise _NotIntegersError from None

    def _fault(self, cell: str) -> str:
        if spellings.kind(cell) is Kind.NUMBER:
            name = "point" if self.mark == "." else "comma"
            return f"{quoted(cell)} does not fit the decimal {name} of the other cells"
        if cell.count('"') % 2:
            return f"{quoted(cell)} has a quote that is not closed"
        return f"{quoted(cell)} is not a number"


def _whole(number: str) -> int:
    # Use Decimal, since a float would round 1.00000000000000000001 to a whole number.
    from decimal import Decimal

    if not abs(float(number)) < EXACT_IN_FLOAT64:
        raise ValueError("is out of range")
    try:
        if (exact := Decimal(number)) == int(float(number)):
            return int(exact)
    except ArithmeticError:  # Decimal rejects an exponent of dozens of digits.
        pass
    raise ValueError("is not a whole number")


def _common_width(body: Body) -> int:
    """Count the columns. Rows may differ in their trailing separators, and in nothing else."""
    widest, widest_line = 0, 0
    shortest, shortest_line = np.inf, 0
    for line, text in body.lines:
        if is_bare(text):
            continue
        cells = body.cells(text)
        if (filled := filled_width(cells)) > widest:
            widest, widest_line = filled, line
        if len(cells) < shortest:
            shortest, shortest_line = len(cells), line
        if shortest < widest:
            other, expected = (
                (widest_line, widest) if line == shortest_line else (shortest_line, int(shortest))
            )
            found = filled if line == widest_line else len(cells)
            raise MalformedError(
                line,
                min(found, expected) + 1,
                f"the row {quoted(text)} has {found} cell{'s' * (found != 1)}, "
                f"but line {other} has {expected}",
            )
    if body.skipped.issuperset(range(widest)):
        raise MalformedError(body.lines.numbers[0], 1, "the rows hold no numbers")
    return max(widest, int(min(body.named_width, shortest)))


def _check_large_values(values: np.ndarray, body: Body, mark: str, read: Read) -> None:
    """Refuse numbers that float64 would silently change, such as a long integer or 1e999."""
    limit = np.inf if read is Read.FLOATS else EXACT_IN_FLOAT64
    if -limit < values.min() and values.max() < limit:
        return
    large = np.abs(values) >= limit
    columns = body.data_columns(values.shape[1])
    for row in np.flatnonzero(large.any(axis=1)).tolist():
        line, cells = body.lines.numbers[row], body.cells(body.lines.texts[row])
        for index in np.flatnonzero(large[row]).tolist():
            column = columns[index] + 1
            cell = cells[column - 1]
            number = plain(cell, mark) or ""
            if read is not Read.FLOATS and spellings.is_integer(number):
                cause = "cannot be kept exact: no 64-bit type holds it and the other cells"
            elif np.isinf(values[row, index]) and "inf" not in number.lower():
                cause = "is too large for a 64-bit float"
            else:
                continue
            raise MalformedError(line, column, f"{quoted(cell)} {cause}")
