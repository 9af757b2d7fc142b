"""Find the rows and columns of a table that hold totals of the others.

A total is usually larger than the data, so it would be the maximum of every pooling window that
contains it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from .keys import words_of

_TOTAL = r"(?:sub)?tota(?:ls?|le|al|ux)|sums?|summe|somme|suma|(?:ins)?gesamt"
_TOTAL_NAMES = re.compile(rf"((grand|sub|row|column) )?({_TOTAL})")
# A row or column whose label has one of these words may be a summary. It counts as one only if its
# numbers really are the sums or the means of the other rows or columns.
_SUMMARY_WORDS = re.compile(
    rf"\b({_TOTAL}|mean|average|avg|mittel(wert)?|moyenne|all|overall|annual|ann|year)\b"
)
# A last row without a label such as "Total" counts as totals only if it holds the sums of at least
# this many rows, in at least this many columns. Fewer numbers could add up by chance.
_FEWEST_UNNAMED = 3
_MOST_DECIMALS = 6


def is_total(name: str) -> bool:
    return bool(_TOTAL_NAMES.fullmatch(words_of(name)))


def named_totals(names: Sequence[str]) -> list[int]:
    """Return the indices of the row or column labels that mean a total, such as `Total` or `Sum`.

    If all the labels do, they label the data itself, and the list is empty.
    """
    places = [at for at, name in enumerate(names) if name and is_total(name)]
    return places if len(places) < len(names) else []


def proven_summaries(values: np.ndarray, names: Sequence[str]) -> list[int]:
    """Return the rows that are named like a summary, and hold the sum or mean of the others."""
    places = [at for at, name in enumerate(names) if name and _SUMMARY_WORDS.search(words_of(name))]
    if not places or len(values) - len(places) < 2:
        return []
    cells = _as_floats(values)
    others = np.ma.masked_invalid(np.delete(cells, places, axis=0))
    summaries = others.sum(axis=0), others.mean(axis=0)
    return [at for at in places if any(_is_rounded_from(cells[at], each) for each in summaries)]


def ends_in_sums(values: np.ndarray) -> bool:
    """Return whether the last row of a table holds the sum of each column above it.

    A very small table gives False, because its numbers could add up by chance.
    """
    if min(len(values) - 1, values.shape[1]) < _FEWEST_UNNAMED:
        return False
    with np.errstate(all="ignore"):
        # Test the sum of the first column before those of all columns. That is cheap, and for most
        # tables it already shows that the last row is not a total.
        for cells in map(_as_floats, (values[:, :1], values)):
            terms = np.nan_to_num(cells[:-1])
            if not np.allclose(terms.sum(axis=0), cells[-1], rtol=1e-9, atol=0):
                return False
    return int(np.sum(np.count_nonzero(terms, axis=0) > 1)) >= _FEWEST_UNNAMED


def _as_floats(values: np.ndarray) -> np.ndarray:
    return np.ma.filled(values.astype(float), np.nan)


def _is_rounded_from(row: np.ndarray, exact: np.ma.MaskedArray) -> bool:
    """Return whether `row` equals `exact`, a computed row of sums or means, apart from rounding.

    Saved totals are often rounded, so the tolerance is half a unit of the last decimal place that
    `row` uses, plus 0.5%.
    """
    is_known = np.isfinite(row) & ~np.ma.getmaskarray(exact)
    shown = row[is_known]
    decimals = (d for d in range(_MOST_DECIMALS) if (shown.round(d) == shown).all())
    tolerance = 0.51 * 10.0 ** -next(decimals, _MOST_DECIMALS)
    return bool(shown.size) and np.allclose(shown, exact.data[is_known], 0.005, tolerance)
