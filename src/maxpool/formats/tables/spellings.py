"""Classify the text of one cell as a number, a missing value or words."""

from __future__ import annotations

import re
from enum import Enum
from functools import cache

NO_BREAK_SPACES = "\xa0\u2007\u2009\u202f"
# This matches spreadsheet errors: `#N/A`, `#DIV/0!` in any language, `####` from a narrow column,
# and old Windows's `1.#INF`.
SPREADSHEET_ERROR = (
    r"(?:#(?:N/A|NV|[A-Z][A-Z/0]{1,15}[!?])(?=\s*(?:$|[-+.,;\t\d#]))"
    r"|#{3,40}(?=[,;\t][-+\d#])|(?<=[\d#][,;\t])#{3,40}|(?<=\d\.)#[A-Z]{3})"
)

_MISSING = frozenset(("", "na", "n/a", "#n/a", "#nv", "<na>", "null", "none"))
_TO_ASCII = str.maketrans(
    # full-width digits and signs
    {chr(code + 0xFEE0): chr(code) for code in range(ord("+"), ord("9") + 1)}
    | dict.fromkeys("−–‐‑", "-")
    | dict.fromkeys(NO_BREAK_SPACES + "’", "'")
    | {"∞": "inf"}
)


class Kind(Enum):
    NUMBER = "number"
    MISSING = "missing"
    WORDS = "words"  # may be a title, a column's name or a row's label
    # A malformed number, such as "1..2". It is reported as an error, and not skipped like a title.
    GARBLED = "garbled"


@cache
def _grammar(mark: str) -> re.Pattern[str]:
    groupers = ",'" if mark == "." else ".'"
    whole = rf"\d+|[1-9]\d?\d?(?P<grouper>[{groupers}])\d{{3}}(?:(?P=grouper)\d{{3}})*"
    digits = rf"(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+"
    return re.compile(rf"[+-]?(?:(?:{digits})(?:e[+-]?\d+)?|nan|inf(?:inity)?)", re.A | re.I)


def plain(cell: str, mark: str) -> str | None:
    """Rewrite a table cell so that `float` can parse it, or return None if it is not a number.

    `mark` is the decimal separator. With ",", the cell "1.234,5" becomes "1234.5".
    """
    text = cell.strip()
    if not text.isascii():
        text = text.translate(_TO_ASCII)
    found = _grammar(mark).fullmatch(text)
    if not found:
        return None
    if grouper := found["grouper"]:
        text = text.replace(grouper, "")
    return text.replace(",", ".")


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def is_integer(number: str) -> bool:
    """Tell whether the text `number` is an integer: it has no fraction and no exponent."""
    return number.lstrip("+-").isdigit()


def kind(cell: str) -> Kind:
    if is_missing(cell):
        return Kind.MISSING
    # A trailing comma is a separator, as in "1, 2".
    if plain(cell, ".") or (plain(cell, ",") and not cell.endswith(",")):
        return Kind.NUMBER
    text = cell.strip().translate(_TO_ASCII)
    if re.fullmatch(r"\d\d?\.\d\d?\.\d{2,4}", text) or re.search(r"\d-\d", text):
        return Kind.WORDS  # Dates and ranges count as words.
    only_number_parts = re.fullmatch(r"""[-+\d.,;\s"'()]+""", text) and re.search(r"\d", text)
    if only_number_parts or re.fullmatch(rf"{SPREADSHEET_ERROR}|#{{3,}}", text):
        return Kind.GARBLED
    return Kind.WORDS
