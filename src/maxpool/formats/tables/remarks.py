"""Drop columns of words to the right of the numbers, such as remarks or the names of places."""

from __future__ import annotations

import re
from itertools import takewhile

from ...reporting import Note
from .lines import Lines
from .problems import quoted
from .separators import is_white, sample, split
from .spellings import Kind, is_missing, kind

# A remark starts like a word, a date or a time. A misspelled number, such as 5% or 0x10, does not.
_WORD_OR_DATE = re.compile(r"\s*[(\['<]?[^\W\d_]|\s*\d+[-/.:]\d+[-/.:]\d|\s*\d\d?:\d\d")


def without_remarks(lines: Lines, separator: str, note: Note) -> Lines | None:
    """Remove the columns of text, such as remarks, to the right of a table's numbers.

    Return None if there is no such text, or if further columns of numbers follow it.
    """
    sampled = sample(lines.texts)
    width = max(_end_of_numbers(split(text, separator)) for text in sampled[len(sampled) // 2 :])
    if not width:
        return None
    length = len(split(lines.texts[-1], separator))
    texts, first = [], None
    for text in lines.texts:
        cells = split(text, separator)
        end, keep = _end_of_numbers(cells), width
        # With spaces as separators, a row's label may take any number of cells. So cut each line
        # where its own numbers end, and not at a fixed column.
        if is_white(separator) and end:
            keep = end + sum(1 for _ in takewhile(is_missing, cells[end:width]))
        elif not end and len(cells) == length - 1 and text[0] in ' "':
            # This header has no cell above the index column.
            keep = width - 1
        rest = [cell for cell in cells[keep:] if not is_missing(cell)]
        if end and rest:
            if not is_white(separator) and Kind.NUMBER in map(kind, rest):
                return None
            if first is None and _WORD_OR_DATE.match(rest[0]):
                first = rest[0]
        joined = separator.join(f'"{cell}"' if separator in cell else cell for cell in cells[:keep])
        indent = " " if is_white(separator) and text[0] == " " else ""
        texts.append(indent + joined if cells[keep:] else text)
    if first is None:
        return None
    note(f"skipped the words to the right of column {width}, which begin {quoted(first)}")
    return Lines(lines.numbers, texts)


def _end_of_numbers(cells: list[str]) -> int:
    """Count the cells up to the end of the first run of numbers."""
    end = 0
    for column, found in enumerate(map(kind, cells), 1):
        if found is Kind.WORDS and end:
            break
        if found in (Kind.NUMBER, Kind.GARBLED):
            end = column
    return end
