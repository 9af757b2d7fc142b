"""Find what separates the cells, and split lines at it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from ...reporting import Note
from .lines import Lines
from .spellings import NO_BREAK_SPACES, Kind, kind

SPACES = " "  # stands for any run of white space, except a no-break space between digits
ALL_SPACES = "\xa0"  # stands for any run of white space, including every no-break space

_SAMPLED_LINES = 8  # This many lines are sampled at the top, in the middle and at the bottom.
_SAMPLED_CHARACTERS = 200


def is_white(separator: str) -> bool:
    """Tell whether `separator` stands for white space, where several spaces separate like one."""
    return separator in (SPACES, ALL_SPACES)


def split(text: str, separator: str) -> list[str]:
    """Split a line into cells and unquote them. Unlike `csv`, this allows spaces around quotes."""
    if is_white(separator):
        if '"' not in text and (separator == ALL_SPACES or text.isascii()):
            return text.split()
        grouped = rf"(?:(?<=\d)[{NO_BREAK_SPACES}](?=\d)\S+)*" if separator == SPACES else ""
        found = re.findall(rf'"([^"]*)"(?!\S)|(\S+{grouped})', text)
    elif '"' not in text:
        return text.split(separator)
    else:
        pad = rf"[^\S{separator}]*"
        in_quotes = rf'{pad}"([^"]*(?:""[^"]*)*)"{pad}(?={separator}|$)'
        found = re.findall(rf"{separator}(?:{in_quotes}|([^{separator}]*))", separator + text)
    return [inside or bare for inside, bare in found]


def filled_width(cells: Sequence[str]) -> int:
    """Count the cells up to the last one that is not empty."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def is_bare(text: str) -> bool:
    """Tell whether a line holds only separators, as a spreadsheet saves an empty row."""
    return not re.search(r'[^\s,;"]', text)


def sample(texts: list[str]) -> list[str]:
    """Return a few lines from the top, the middle and the bottom."""
    if len(texts) <= 3 * _SAMPLED_LINES:
        return texts
    middle = texts[_SAMPLED_LINES : -_SAMPLED_LINES : len(texts) // _SAMPLED_LINES]
    return texts[:_SAMPLED_LINES] + middle + texts[-_SAMPLED_LINES:]


def find_separator(lines: Lines, note: Note) -> tuple[str, Lines]:
    """Return the separator, and the lines without the empty rows at the top and the bottom."""
    lines = without_bare_ends(lines)
    if lines and (declared := declared_separator(lines.texts[0])):
        return declared, without_bare_ends(lines[1:])
    texts = sample(lines.texts)
    separator = _best_separator(texts)
    if separator == "\t" and _is_aligned_with_tabs(texts):
        separator = SPACES
    if separator == ALL_SPACES:
        note("no-break spaces are read as separators, not as marks between thousands")
    if separator == "," and any(re.search(r"^[-\d,]*\d,0\d", text) for text in texts):
        note("commas are read as separators; quote the cells if they are part of the numbers")
    return separator, lines


def declared_separator(text: str) -> str | None:
    """Return the separator that a first line such as `sep=;` names, by Excel's convention."""
    found = re.fullmatch(r'"?sep=([,;\t ])"?[,;\t]*', text) if "sep=" in text[:5] else None
    return found[1] if found else None


def without_bare_ends(lines: Lines) -> Lines:
    start, stop = 0, len(lines)
    while start < stop and is_bare(lines.texts[start]):
        start += 1
    while start < stop and is_bare(lines.texts[stop - 1]):
        stop -= 1
    return lines[start:stop]


def _best_separator(texts: list[str]) -> str:
    """Choose the separator that splits the sampled lines into numbers best."""
    votes: Counter[str] = Counter()
    proven = set()
    for row, text in enumerate(texts):
        if trials := _trial_splits(text):
            others, separator, numbers = min(trials, key=lambda trial: trial[0])
            # Choose the separator by the second half of the lines, since the first may hold titles.
            if row >= len(texts) // 2:
                votes[separator] += numbers
            if not others:
                proven.add(separator)
    # Prefer a separator that has split some line into numbers only, whatever the other lines
    # suggest. If several have, the comma comes last, because in "1,5;2,5" it is a decimal mark.
    # White space comes before the tab, because it includes tabs.
    for separator in (";", ALL_SPACES, SPACES, "\t", ","):
        if separator in proven:
            return separator
    if votes:
        return max(reversed(votes), key=votes.__getitem__)
    return next((s for s in ";\t," if any(s in text.strip() for text in texts)), SPACES)


def _trial_splits(text: str) -> list[tuple[int, str, int]]:
    """Split the line `text` at each possible separator, and count the kinds of cells that result.

    Return (non-numeric cells, separator, numeric cells) for each separator that gives any numbers.
    """
    text = text.strip()
    start = text[:_SAMPLED_CHARACTERS]
    trials = []
    for separator in (";", "\t", ",", SPACES, *([] if start.isascii() else [ALL_SPACES])):
        cells = split(start, separator)
        if len(cells) > 1:
            kinds = [kind(cell) for cell in (cells if start == text else cells[:-1])]
            if numbers := kinds.count(Kind.NUMBER):
                others = len(kinds) - numbers - kinds.count(Kind.MISSING)
                trials.append((others, separator, numbers))
    return trials


def _is_aligned_with_tabs(texts: list[str]) -> bool:
    """Tell whether extra tabs line the columns up, rather than leave cells empty."""
    rows = [text for text in texts if not is_bare(text) and kind(text.split()[0]) is Kind.NUMBER]
    by_tabs = [text.split("\t") for text in rows]
    is_ragged = bool(rows) and min(map(len, by_tabs)) < max(map(filled_width, by_tabs))
    return is_ragged and len({len(text.split()) for text in rows}) == 1
