"""Recognise keys: numbers that name the rows or columns of a table, such as years and ids."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from enum import Enum
from itertools import pairwise

from .spellings import is_integer, plain

Cells = Sequence[str]

# A column with one of these names identifies the rows and is not data, in any position.
_KEY_NAMES = re.compile(
    r"(.* )?id|(f|u|g|geo|object)id|unnamed 0|zip( code)?|postcode|fips|station|site"
    r"|(.* )?date|date ?time|time ?stamp|yyyymm(dd)?|datum|fecha"
)
_YEAR_NAMES = re.compile(
    r"((fiscal|water|calendar|decimal) )?year|yr|yyyy|jahr|jaar|ann[ée]e|a[ñn]o|anno"
)
# A column with one of these names labels the rows, and is not data, if its numbers mostly rise by 0
# or 1 or if the table also has a year column. The name alone is not enough, since `day` may be a
# column of temperatures beside `night`.
_PERIOD_NAMES = re.compile(
    r"month|mo|day|doy|day of year|week|quarter|hour|minute|monat|tag|mois|jour|mes|d[íi]a"
)
_POSITION_NAMES = re.compile(r"lat|latitude|lon|lng|longitude|easting|northing")
# A column with one of these names may identify the rows, or may hold measurements. So it is taken
# for row identifiers only if no column of data stands to its left.
_LIKELY_KEY_NAMES = re.compile(
    r"(.* )?(no|nr|num|number|code|key)|index|idx|row|rank|serial|time|zeit|period|epoch|step"
    r"|frame|sample|plot|well|trial|run|subject|record|item"
)
_LABEL_NAMES = re.compile(
    r"(.* )?name|label|country|region|state|county|city|place|location|category|product|group"
)
_DATE = re.compile(r"(18|19|20|21)\d\d((0[1-9]|1[0-2])([0-3]\d(\d\d){0,3})?)?")


class Verdict(Enum):
    DATA = "measurements"
    NAMES = "names of the rows or columns"
    UNCLEAR = "either, so the user has to say which"


def words_of(name: str) -> str:
    """Reduce a name to lower-case words without its unit: `StationID (WMO)` gives `station id`."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[(\[].*", " ", name)
    return " ".join(re.findall(r"[^\W_]+", name.lower()))


def judge_row(label: str | None, row: Cells, below: Sequence[Cells], has_header: bool) -> Verdict:
    """Tell whether the first row of numbers names the columns.

    `label` is the cell before the numbers, or None in a table without row labels. `has_header`
    says that a line of words above has named the columns already.
    """
    numbers, cells_below = _numbers(row), [cell for cells in below for cell in cells]
    if not numbers or not _numbers(cells_below):
        return Verdict.DATA
    are_dates = _are_the_only_dates(row, cells_below)
    if has_header:
        return Verdict.UNCLEAR if are_dates and len(numbers) > 2 else Verdict.DATA
    if label and (may_name_a_key(label) or _LABEL_NAMES.fullmatch(words_of(label))):
        return Verdict.NAMES if len(numbers) > 1 and _is_sorted(numbers) else Verdict.UNCLEAR

    is_above_decimals = _are_integers(row) and _have_decimals(cells_below)
    is_regular = len(numbers) > 2 and _step(numbers) is not None
    if are_dates:
        if is_above_decimals or (label is not None and is_regular):
            return Verdict.NAMES
        return Verdict.UNCLEAR if label is not None or is_regular else Verdict.DATA
    # pandas names columns 0, 1, 2, ... by default.
    if numbers == list(range(len(numbers))) and is_above_decimals:
        return Verdict.NAMES if len(numbers) > 2 else Verdict.UNCLEAR
    if is_above_decimals and len(numbers) > 2 and _is_sorted(numbers):
        return Verdict.UNCLEAR
    is_plain_integers = label is None and _are_whole([*row, *cells_below])
    stands_out = not is_plain_integers and _is_the_only_scale(row, below)
    return Verdict.UNCLEAR if stands_out else Verdict.DATA


def may_name_a_key(name: str) -> bool:
    patterns = _KEY_NAMES, _YEAR_NAMES, _PERIOD_NAMES, _LIKELY_KEY_NAMES
    return any(pattern.fullmatch(words_of(name)) for pattern in patterns)


def named_keys(names: Mapping[int, Cells], columns: Mapping[int, Cells]) -> set[int]:
    """Return the indices of the columns that certainly label the rows, such as years or ids.

    `names` has each column's header names and `columns` has its cells, both by column index.
    """

    def called(pattern: re.Pattern[str]) -> list[int]:
        return [at for at in names if any(pattern.fullmatch(words_of(n)) for n in names[at])]

    def are_years(column: Cells) -> bool:
        return all(_DATE.fullmatch(number.partition(".")[0]) for number in _spelled(column))

    def counts(column: Cells) -> bool:
        steps = [after - before for before, after in pairwise(_numbers(column))]
        return _are_whole(column) and 2 * sum(step in (0, 1) for step in steps) > len(steps)

    def identifies(column: Cells) -> bool:
        return _are_whole(column) or _is_sorted(_numbers(column), repeats=True)

    years = [at for at in called(_YEAR_NAMES) if are_years(columns[at]) or counts(columns[at])]
    periods = [at for at in called(_PERIOD_NAMES) if _are_whole(columns[at])]
    periods = [at for at in periods if years or counts(columns[at])]
    serials = [at for at in called(_KEY_NAMES) if identifies(columns[at])]
    return {*years, *periods, *serials, *called(_POSITION_NAMES)}


def judge_column(header: Sequence[Cells], column: Cells, others: Sequence[Cells]) -> Verdict:
    """Tell whether the first column of numbers names the rows.

    `header` holds the lines that name this column and the `others` to its right.
    """
    numbers, other_cells = _numbers(column), [cell for cells in others for cell in cells]
    if any(may_name_a_key(names[0]) for names in header):
        if _step(numbers) == 1 or (len(numbers) > 2 and _is_sorted(numbers)):
            return Verdict.NAMES
        if _are_whole(column) or _is_sorted(numbers):
            return Verdict.UNCLEAR
    has_own_name = bool(header) and not _is_series(header[-1])
    is_beside_decimals = _are_integers(column) and _have_decimals(other_cells)
    if _are_the_only_dates(column, other_cells):
        is_regular = len(numbers) > 2 and _step(numbers) is not None
        if has_own_name or is_beside_decimals or is_regular:
            return Verdict.UNCLEAR
    is_plain_integers = not has_own_name and _are_whole([*column, *other_cells])
    if not is_plain_integers and _is_the_only_scale(column, others):
        return Verdict.UNCLEAR
    counts = len(numbers) > 2 and _step(numbers) == 1
    return Verdict.UNCLEAR if counts and is_beside_decimals else Verdict.DATA


def _spelled(cells: Cells) -> list[str]:
    """Return the finite numbers among `cells` as text that `float` reads: `1,5` gives `1.5`."""
    numbers = (plain(cell, ".") or plain(cell, ",") for cell in cells)
    return [number for number in numbers if number and not number[-1].isalpha()]


def _numbers(cells: Cells) -> list[float]:
    return list(map(float, _spelled(cells)))


def _are_whole(cells: Cells) -> bool:
    """Tell whether no number has a fraction, as in `2020` and also in `2020.0`."""
    return all(re.fullmatch(r"[-+]?\d+(\.0)?", number) for number in _spelled(cells))


def _are_integers(cells: Cells) -> bool:
    """Tell whether no number is written with a decimal mark or an exponent."""
    return all(map(is_integer, _spelled(cells)))


def _have_decimals(cells: Cells) -> bool:
    """Tell whether nearly all numbers have decimals. Spreadsheets write a few without them."""
    numbers = _spelled(cells)
    return sum("." in number for number in numbers) > 0.7 * len(numbers)


def _is_sorted(numbers: list[float], repeats: bool = False) -> bool:
    is_ordered = sorted(numbers) in (numbers, numbers[::-1])
    return is_ordered and (repeats or len(set(numbers)) == len(numbers))


def _step(numbers: list[float]) -> float | None:
    """Return the distance between neighbours, if it is always the same and not 0."""
    steps = {round(after - before, 9) for before, after in pairwise(numbers)}
    return steps.pop() or None if len(steps) == 1 else None


def _are_the_only_dates(cells: Cells, others: Cells) -> bool:
    """Tell whether `cells` are years or dates in order, while most `others` could not be dates."""
    numbers, rest = _spelled(cells), _spelled(others)
    are_dates = len(numbers) > 1 and all(map(_DATE.fullmatch, numbers))
    other_dates = sum(bool(_DATE.fullmatch(number.partition(".")[0])) for number in rest)
    return are_dates and _is_sorted(_numbers(cells)) and 2 * other_dates < len(rest)


def _is_the_only_scale(cells: Cells, others: Sequence[Cells]) -> bool:
    """Tell whether `cells` rise in even steps, as an axis does, and none of the `others` do."""
    numbers = _numbers(cells)
    step = _step(numbers)
    counts = step == 1 and numbers[0] in (0, 1) and _are_integers(cells)
    is_scale = step is not None and len(numbers) >= (3 if counts else 5)
    return is_scale and all(_step(_numbers(other)) is None for other in others)


def _is_series(names: Cells) -> bool:
    """Tell whether the names only count the columns, as `a, b, c` and `V1, V2, V3` do."""
    stems = {re.sub(r"\d+|\b[a-z]$", "", words_of(name)) for name in names}
    return len(stems) == 1
