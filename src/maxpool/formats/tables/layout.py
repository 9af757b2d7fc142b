"""Find the measurements in a table, among its titles, header, labels, keys and totals."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...reporting import Note
from . import keys, thousands, totals
from .cells import Body, Read, to_array
from .headers import HEADER_LINES, JUDGED, Rows, note_skipped_top
from .keys import Verdict
from .lines import Lines
from .problems import MalformedError, quoted
from .separators import declared_separator, filled_width, is_bare, is_white, sample, split
from .spellings import Kind, is_missing, kind


class Layout(NamedTuple):
    """The lines of a text table, with its separator and the user's options for reading it."""

    every_line: Lines  # all lines, including comments and skipped ones, which may name the columns
    separator: str
    skip_rows: int | None
    skip_columns: int | None
    decimal: str | None

    def measurements(self, lines: Lines, note: Note) -> np.ndarray:
        """Return the data in `lines`, and give a note on whatever is skipped."""
        body, header = self._body(lines)
        body = _without_named_totals(body, header, note)
        note_skipped_top(lines, body, note)
        if not header and not any(map(declared_separator, self.every_line.texts[:1])):
            thousands.check_separator(body, "".join(self._lines_above(body)[-1:]))
        if not self.decimal:
            thousands.check_decimal_mark(body)
        _note_skipped_columns(body, header, note)
        try:
            return self._without_summaries(body, header, note)
        except MalformedError as error:
            if error.line in body.lines.numbers[:2]:
                advice = "to leave out titles or labels, give `skip_rows` or `skip_columns`"
                error.args = (f"{error} ({advice})",)
            raise

    def _body(self, lines: Lines) -> tuple[Body, list[list[str]]]:
        """Return the rows of data, and the cells of each line that names their columns."""
        words = _word_columns(lines, self.separator)
        rows = Rows(lines, self.separator, max(*words, 0, (self.skip_columns or 0) - 1) + 1)
        start, has_labels = rows.first_of_numbers(may_be_header=self.skip_rows != 0)
        if self.skip_columns == 0 and not rows.has_labels(start):
            has_labels = False  # With `skip_columns=0`, even an index column is data.
        given = frozenset(range(min(self.skip_columns or 0, len(rows.cells(start)))))
        skipped = given | words | ({0} if has_labels else set())
        body = Body(lines[start:], self.separator, skipped, mark=self.decimal)
        if self.skip_rows != 0 and self._begins_with_names(body):
            body = body._replace(lines=body.lines[1:])
        body = self._with_empty_rows(body)
        header = self._header(body)
        if self.skip_columns is None:
            body = _without_keys(body, header)
        # A column of words among the numbers is left in, for `to_array` to report.
        (first_data,) = body.data_columns(1)
        body = body._replace(skipped=body.skipped - {at for at in words if at > first_data})
        return body._replace(named_width=max(map(filled_width, header), default=0)), header

    def _lines_above(self, body: Body) -> list[str]:
        """Return the last few lines above the first row, other than blank ones."""
        stop = body.lines.numbers[0] - 1
        texts = self.every_line.texts[max(stop - JUDGED, 0) : stop]
        return [text for text in texts if not is_bare(text)][-HEADER_LINES:]

    def _header(self, body: Body) -> list[list[str]]:
        """Return the header lines just above the data rows `body`, as lists of column names."""
        first = next((text for text in body.lines.texts if not is_bare(text)), "")
        row = body.cells(first)
        header: list[list[str]] = []
        for text in reversed(self._lines_above(body)):
            names = split(text, self.separator)
            if names[0].strip() != "#" or is_white(self.separator):
                # `numpy.savetxt` starts its header with "# ".
                names = split(text.lstrip("# "), self.separator)
            if 0 in body.skipped and len(names) == len(row) - 1:
                names = ["", *names]  # R and pandas may write no cell above an index
            # If white space separates the columns, a line with more words than a data row has cells
            # is not used as column names. That happens, for example, if trailing remarks were cut
            # off the rows.
            is_too_long = len(names) > len(row) and is_white(self.separator)
            if is_too_long or filled_width(names) < filled_width(row) or declared_separator(text):
                continue
            if _is_setting(names):
                break
            header.insert(0, (names + [""] * len(row))[: len(row)])
            # Look no higher after a comment line, or after the header of a two-column table. There,
            # a line of metadata such as `Station,Berlin` would be mistaken for more column names.
            if text.lstrip().startswith("#") or (len(row) == 2 and names[0].strip()):
                break
        return header

    def _begins_with_names(self, body: Body) -> bool:
        """Tell whether the first row of numbers is a header. Refuse a row that may be one."""
        rows = [body.cells(text) for text in sample(body.lines.texts) if not is_bare(text)]
        has_label = bool(body.skipped) or kind(rows[0][0]) is not Kind.NUMBER
        first = max(body.skipped, default=0) + 1 if has_label else 0
        row, *below = (cells[first : first + JUDGED] for cells in rows)
        if has_label and not body.skipped and is_missing(rows[0][0]) and len(row) < 2:
            return False
        has_header = any(all(map(str.strip, names[first:])) for names in self._header(body))
        verdict = keys.judge_row(rows[0][0] if has_label else None, row, below, has_header)
        if verdict is Verdict.UNCLEAR and self.skip_rows is None:
            line = body.lines.numbers[0]
            raise ValueError(
                f"line {line}, {quoted(body.lines.texts[0])}, may name the columns; give "
                f"`skip_rows={line}` if it is a header, or `skip_rows=0` if it is data"
            )
        return verdict is Verdict.NAMES

    def _with_empty_rows(self, body: Body) -> Body:
        """Extend the data rows `body` upwards, over any rows in which every value is missing.

        Such rows are not added if a title stands above them and no header does.
        """
        if is_white(self.separator):
            return body
        length, first = len(body.cells(body.lines.texts[0])), body.lines.numbers[0] - 1
        top = first
        while top > (self.skip_rows or 0):
            text = self.every_line.texts[top - 1]
            is_empty = all(map(is_missing, body.data_cells(text))) and not text.startswith("#")
            if not text or len(body.cells(text)) < length or not is_empty:
                break
            top -= 1
        numbers = [*range(top + 1, first + 1), *body.lines.numbers] if top < first else []
        if not numbers:
            return body
        longer = body._replace(
            lines=Lines(numbers, self.every_line.texts[top:first] + body.lines.texts)
        )
        above = [text for text in self._lines_above(longer) if not declared_separator(text)]
        has_no_title = not above and all(map(is_bare, self.every_line.texts[top:first]))
        return longer if has_no_title or self._header(longer) else body

    def _without_summaries(self, body: Body, header: list[list[str]], note: Note) -> np.ndarray:
        """Parse the rows into an array, without any row or column of totals or means."""
        notes: list[str] = []
        values = to_array(body, Read.WITH_GAPS, notes.append)
        body = body.without_blanks()
        columns = body.data_columns(values.shape[1])
        names = [_name(header, at) for at in columns]
        in_rows = totals.proven_summaries(values, _labels(body)) if body.skipped else []
        in_columns = [columns[at] for at in totals.proven_summaries(values.T, names)]
        if in_rows or in_columns:
            body = _without(body, in_rows, in_columns, header, note)
            # Parse the remaining text again. If the only fractions were in a row or column of means
            # that has just been dropped, the array then gets an integer type.
            return to_array(body, Read.WITH_GAPS, note)
        # Refuse an unlabelled last row or column that equals the sum of the others. Skip this check
        # for a matrix of integers that has no header and no row labels, which is all data.
        if header or body.skipped or values.dtype.kind == "f":
            if self.skip_rows is None and totals.ends_in_sums(values):
                raise _unnamed_totals(f"line {body.lines.numbers[-1]}", "rows")
            if self.skip_columns is None and totals.ends_in_sums(values.T):
                raise _unnamed_totals(f"column {columns[-1] + 1}", "columns")
        for message in notes:
            note(message)
        return values


def _is_setting(cells: list[str]) -> bool:
    """Tell a line such as `Year 2024` or `Date,2024-06-30` from a header of two names."""
    return (
        filled_width(cells) == 2 and kind(cells[0]) is Kind.WORDS and cells[1].strip()[0].isdigit()
    )


def _name(header: list[list[str]], column: int) -> str:
    return next((names[column] for names in header if "".join(names[column : column + 1])), "")


def _labels(body: Body) -> list[str]:
    """Return each row's label: the last cell before its data that starts with a letter."""
    (stop,) = body.data_columns(1)
    return [
        next((cell for cell in reversed(body.cells(text)[:stop]) if cell.strip()[:1].isalpha()), "")
        for text in body.lines.texts
    ]


def _word_columns(lines: Lines, separator: str) -> frozenset[int]:
    """Return the indices of the columns that hold only words and have numbers to their right."""
    # With white space as the separator, `Body.cells` already joins leading words into one label.
    if is_white(separator):
        return frozenset()
    length = len(split(lines.texts[-1], separator))
    rows = [split(text, separator) for text in sample(lines.texts)]
    kinds = [list(map(kind, cells[:JUDGED])) for cells in rows if len(cells) == length]
    kinds = [row for row in kinds if Kind.NUMBER in row]
    columns = [set(column) - {Kind.MISSING} for column in zip(*kinds, strict=True)]
    last = max((at for at, found in enumerate(columns) if Kind.NUMBER in found), default=0)
    return frozenset(at for at in range(last) if columns[at] == {Kind.WORDS})


def _without_keys(body: Body, header: list[list[str]]) -> Body:
    """Return `body` with its columns of row identifiers, such as years or ids, marked as skipped.

    Raise ValueError if it is unclear whether the leftmost remaining column is identifiers or data.
    """
    rows = [body.cells(text) for text in body.lines.texts[:JUDGED] if not is_bare(text)]
    width = max(map(filled_width, rows), default=0)
    columns = {
        at: [cells[at] for cells in rows if at < len(cells)]
        for at in range(width)
        if at not in body.skipped and Kind.NUMBER in (kind(c[at]) for c in rows if at < len(c))
    }
    named = keys.named_keys({at: [_name([line], at) for line in header] for at in columns}, columns)
    others = [at for at in columns if at not in named]
    if not others:
        return body
    while len(others) > 1:
        first, *rest = others[:JUDGED]
        names = [[_name([line], at) for at in (first, *rest)] for line in header]
        verdict = keys.judge_column(names, columns[first], [columns[at] for at in rest])
        is_corner = bool(names) and first == 0 and _names_labels(names[-1])
        if verdict is Verdict.UNCLEAR and not is_corner:
            name = _name(header, first)
            raise ValueError(
                f"column {first + 1}{f', {quoted(name)},' if name else ''} may name the rows; give "
                f"`skip_columns={first + 1}` if it does, or `skip_columns={first}` if it is data"
            )
        if verdict is Verdict.DATA and not is_corner:
            break
        named.add(others.pop(0))
    return body._replace(skipped=body.skipped | named)


def _names_labels(names: list[str]) -> bool:
    """Tell whether the header `names` suggests that the first column holds row labels.

    It does if the first name is `#`, or is the only one that is not a number, as in `km,10,20`.
    """
    are_numbers = [kind(name) is Kind.NUMBER for name in names]
    return names[0].strip() == "#" or (not are_numbers[0] and all(are_numbers[1:]))


def _without_named_totals(body: Body, header: list[list[str]], note: Note) -> Body:
    rows = totals.named_totals(_labels(body)) if body.skipped else []
    columns = [at for at in range(body.named_width) if at not in body.skipped]
    places = totals.named_totals([_name(header, at) for at in columns])
    return _without(body, rows, [columns[at] for at in places], header, note)


def _without(
    body: Body, rows: list[int], columns: list[int], header: list[list[str]], note: Note
) -> Body:
    """Return `body` without these rows and columns of totals, and give a note about them."""
    places = [f"line {body.lines.numbers[row]}" for row in rows]
    places += [f"column {at + 1}, {quoted(_name(header, at))}" for at in columns]
    if not places:
        return body
    more = f", and in {len(places) - 2} more" if len(places) > 2 else ""
    note(f"skipped the totals or means in {' and '.join(places[:2])}{more}")
    dropped = set(rows)
    lines = body.lines.where([row not in dropped for row in range(len(body.lines))])
    return body._replace(lines=lines, skipped=body.skipped | set(columns))


def _unnamed_totals(where: str, what: str) -> ValueError:
    return ValueError(
        f"{where} holds the sums of the other {what}; name it Total to have it skipped, "
        f"or give `skip_{what}=0` if it is data"
    )


def _note_skipped_columns(body: Body, header: list[list[str]], note: Note) -> None:
    columns = [at for at in sorted(body.skipped) if not totals.is_total(_name(header, at))]
    first = next((body.cells(text) for text in body.lines.texts if not is_bare(text)), [])
    if columns and columns[0] < len(first):
        where = f"column{'s' * (len(columns) > 1)} {', '.join(str(at + 1) for at in columns)}"
        note(f"skipped the row labels in {where}, which begin {quoted(first[columns[0]])}")
