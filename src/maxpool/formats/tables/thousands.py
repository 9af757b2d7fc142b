"""Read or refuse marks between thousands that could pass for separators or decimal marks."""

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
    """Make `1 200` one cell where tabs or semicolons separate, by using a no-break space."""
    # Sample the lower half, since titles are at the top.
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
        return  # cells that are padded, such as 007, have leading zeros for another reason
    grouped = re.compile(rf"(?<![\d.])[1-9]\d{{0,2}}({mark}\d{{3}})+(?!\d)")
    suspects = [grouped]
    if mark == "," and all(text.count(",") == 1 for text in texts):
        suspects.append(re.compile(r"^\s*-?\d+,\d+\s*$"))  # one column with decimal commas

    # The evidence is a leading zero, or a header that fits only once the groups are joined.
    widths = {len(split(grouped.sub("0", text), body.separator)) for text in texts}
    names = split(line_above, body.separator)
    fits_header = widths == {len(names)} and all(kind(cell) is Kind.WORDS for cell in names)
    fits_header &= all(2 * len(names) <= len(split(text, body.separator)) for text in texts)
    fits_header &= any(len(cell) < 3 for cell in cells)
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
    """Refuse a table in which `1.234` may be a thousand times what it seems.

    A table is refused only if three digits follow each of its marks, and something else also
    suggests thousands, such as `999` in the same column.
    """
    marks = ".," if body.separator == ";" else "."
    grouped: dict[int, tuple[int, str]] = {}  # the first such cell of each column, with its line
    first_marked = islice(body.numbered_cells(holding=marks), _FIRST_CELLS)
    if {_may_be_grouped(cell) for _, _, cell in first_marked} != {True}:
        return
    if body.separator != ";" and not any(map(_SMALL_INTEGER.search, body.lines.texts)):
        return
    integers: dict[int, int] = {}  # the most digits of a number without a mark, in each column
    has_final_zero = False
    for line, column, cell in body.numbered_cells(holding="0123456789"):
        if "." in cell or "," in cell:
            if not _may_be_grouped(cell):
                return  # this cell shows which mark is the decimal one
            grouped.setdefault(column, (line, cell))
            has_final_zero |= cell.rstrip().endswith("0")
        else:
            integers[column] = max(integers.get(column, 0), sum(map(str.isdigit, cell)))
    # If marks grouped thousands, an integer of four digits would have one too.
    if not grouped or max(integers.values(), default=0) > 3:
        return
    column, (line, cell) = next(iter(grouped.items()))
    mixed = [digits for at, digits in integers.items() if at in grouped]
    # Where commas separate, a column of counts beside one with three decimals is ordinary.
    has_hundreds = 3 in (mixed if body.separator == "," else integers.values())
    # Semicolons separate where the comma is the decimal mark, and points then group thousands.
    is_foreign = body.separator == ";" and "." in cell
    if has_hundreds or is_foreign or (mixed and has_final_zero):
        mark, other = (".", ",") if "." in cell else (",", ".")
        raise ValueError(
            f"{place(line, column)}: {quoted(cell)} is ambiguous; give `decimal={mark!r}` if it "
            f"has decimals, or `decimal={other!r}` if its mark separates thousands"
        )


def _may_be_grouped(cell: str) -> bool:
    """Tell whether a cell is a number with either decimal mark, as `1.234` is."""
    return bool(plain(cell, ".") and plain(cell, ","))
