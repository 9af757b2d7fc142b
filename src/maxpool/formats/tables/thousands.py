"""Handle thousands separators in text tables, as in `1 200`, `1,200` and `1.200`.

They can be mistaken for column separators or decimal marks. A table that is ambiguous for that
reason raises an error.
"""

from __future__ import annotations

import re
from itertools import islice

from .cells import Body
from .lines import Lines
from .problems import place, quoted
from .separators import is_white, sample, split
from .spellings import Kind, kind, plain

_SPACED_NUMBER = re.compile(r'[\s"]*[-+−]?[1-9]\d{0,2}( \d{3})+([.,]\d+)?[\s"]*')
_SMALL_INTEGER = re.compile(r"(?<![\d.])\d{1,3}(?![\d.])")
_FIRST_CELLS = 100  # Nearly every table shows its decimal mark within this many cells.


def with_spaced_thousands_joined(lines: Lines) -> Lines:
    """Keep a number such as `1 200` from being split into two cells at its space.

    In a table whose columns are separated by tabs or semicolons, the space is replaced by a
    no-break space. Other tables are returned unchanged.
    """
    # Inspect only the second half of the file, since its first lines may be titles and not data.
    rows = sample(lines.texts[len(lines) // 2 :])
    for separator in ";\t":
        if not rows or not all(separator in text.strip(" ") for text in rows if " " in text):
            continue
        cells = (cell for text in rows for cell in text.split(separator))
        spaced = [cell for cell in cells if " " in cell.strip() and kind(cell) is Kind.GARBLED]
        is_used = any(separator in text.strip() for text in rows)
        if is_used and all(map(_SPACED_NUMBER.fullmatch, spaced)):
            texts = [_joined(text, separator) if " " in text else text for text in lines.texts]
            return Lines(lines.numbers, texts)
    return lines


def _joined(text: str, separator: str) -> str:
    if separator not in text:
        return text
    return separator.join(
        cell.replace(" ", "\xa0") if _SPACED_NUMBER.fullmatch(cell) else cell
        for cell in text.split(separator)
    )


def check_separator(body: Body, line_above: str) -> None:
    """Refuse a table without column names whose commas or spaces seem to lie inside numbers."""
    if body.separator != "," and not is_white(body.separator):
        return
    mark, name = (",", "commas") if body.separator == "," else (" ", "spaces")
    texts = sample(body.lines.texts)
    cells = [cell.strip() for text in texts for cell in body.data_cells(text)]
    has_one_width = len(set(map(len, cells))) == 1 and len(cells) > 2 * len(texts)
    if has_one_width or any(re.match(r"\s*0\d", text) for text in texts):
        # Zero-padded cells, such as 007, would look like the tail of a number such as 1,007. Their
        # zeros are no evidence of a thousands separator, so skip the check.
        return
    grouped = re.compile(rf"(?<![\d.])[1-9]\d{{0,2}}({mark}\d{{3}})+(?!\d)")
    suspects = [grouped]
    if mark == "," and all(text.count(",") == 1 for text in texts):
        # With one comma on every line, `3,05` may also be one number with a decimal comma.
        suspects.append(re.compile(r"^\s*-?\d+,\d+\s*$"))

    # Two things suggest that a number was split into cells. One is a cell with a leading zero, as
    # in `1,050`. The other is a header that has as many names as the rows have cells only if text
    # such as `1,200` is counted as one cell.
    names = split(line_above, body.separator)
    fits_header = (
        all(kind(cell) is Kind.WORDS for cell in names)
        and any(len(cell) < 3 for cell in cells)
        and all(2 * len(names) <= len(split(text, body.separator)) for text in texts)
        and {len(split(grouped.sub("0", text), body.separator)) for text in texts} == {len(names)}
    )
    leading_zero = re.compile(rf"{mark}0\d")
    for line, text in body.lines:
        if '"' not in text and (fits_header or leading_zero.search(text)):
            for found in (found for suspect in suspects for found in suspect.finditer(text)):
                if fits_header or leading_zero.search(found[0]):
                    raise ValueError(
                        f"line {line}: {quoted(found[0])} may be one number or several cells; "
                        f"put each number in quotes, or add a first line 'sep={mark}' if the "
                        f"{name} separate cells"
                    )


def check_decimal_mark(body: Body) -> None:
    """Raise ValueError if a cell such as `1.234` could mean either a decimal fraction or 1234.

    It raises only if every point or comma in the table's numbers is followed by three digits, and
    something else also suggests thousands separators, such as `999` in the same column.
    """
    marks = ".," if body.separator == ";" else "."
    # For each column, this holds the line number and text of its first cell like `1.234`, whose
    # point or comma could be a decimal mark or a thousands separator.
    grouped: dict[int, tuple[int, str]] = {}
    first_marked = islice(body.numbered_cells(holding=marks), _FIRST_CELLS)
    if {_may_be_grouped(cell) for _, _, cell in first_marked} != {True}:
        return
    if body.separator != ";" and not any(map(_SMALL_INTEGER.search, body.lines.texts)):
        return
    # For each column, this is the largest number of digits in a cell that has no point or comma.
    integers: dict[int, int] = {}
    has_final_zero = False
    for line, column, cell in body.numbered_cells(holding="0123456789"):
        if "." in cell or "," in cell:
            if not _may_be_grouped(cell):
                # A cell such as `1.5` can be read in only one way, which settles the decimal mark
                # for the whole table.
                return
            grouped.setdefault(column, (line, cell))
            has_final_zero |= cell.rstrip().endswith("0")
        else:
            integers[column] = max(integers.get(column, 0), sum(map(str.isdigit, cell)))
    # A table that used thousands separators would not write `1234` without one. So an integer of
    # four or more digits shows that the points or commas are decimal marks.
    if not grouped or max(integers.values(), default=0) > 3:
        return
    column, (line, cell) = next(iter(grouped.items()))
    mixed = [digits for at, digits in integers.items() if at in grouped]
    # A three-digit integer such as `999` suggests that `1.234` means 1234. In a comma-separated
    # table it counts only in the same column, since separate columns of counts and of three-place
    # decimals are common there.
    has_hundreds = 3 in (mixed if body.separator == "," else integers.values())
    # Semicolon-separated tables usually come from locales with a decimal comma, in which a point is
    # a thousands separator.
    is_foreign = body.separator == ";" and "." in cell
    if has_hundreds or is_foreign or (mixed and has_final_zero):
        mark, other = (".", ",") if "." in cell else (",", ".")
        raise ValueError(
            f"{place(line, column)}: {quoted(cell)} is ambiguous; give `decimal={mark!r}` if it "
            f"has decimals, or `decimal={other!r}` if its mark separates thousands"
        )


def _may_be_grouped(cell: str) -> bool:
    """Return whether a cell is a valid number both with a decimal point and with a decimal comma.

    For example, `1.234` is a fraction in the first case and 1234 in the second.
    """
    return bool(plain(cell, ".") and plain(cell, ","))
