"""Tell a `#` that starts a comment from one that belongs to a label, such as `#2 south`."""

from __future__ import annotations

from ...reporting import ignore
from .keys import may_name_a_key
from .lines import Lines
from .separators import filled_width, find_separator, is_bare, is_white, split
from .spellings import Kind, kind


def without_comments(lines: Lines) -> Lines:
    """Drop comments and blank lines, but keep a table row in which `#` is part of a cell.

    A line with a `#` counts as such a row only if it has a number, and as many cells as other rows.
    """
    kept = lines.without_comments()
    marked = lines.where(["#" in text for text in lines.texts])
    if not marked:
        return kept
    unmarked = lines.where(["#" not in text and not is_bare(text) for text in lines.texts])
    separator, models = find_separator(unmarked or marked, ignore)
    if not models or (is_white(separator) and not unmarked):
        return kept
    model = split(models.texts[-1], separator)
    top = split(models.texts[0], separator)
    has_labels = kind(model[0]) is Kind.WORDS or may_name_a_key(top[0])
    texts = dict(kept)
    for number, text in marked:
        cells = split(text, separator)
        if len(cells) != len(model) or Kind.NUMBER not in map(kind, cells):
            continue
        # The line survived the removal of comments, so its `#` is in the middle. Restore the whole
        # line if cutting it at the `#` left fewer cells than a row should have.
        if number in texts:
            is_cut = filled_width(split(texts[number], separator)) < filled_width(model)
            is_row = is_cut and not is_white(separator)
        else:
            is_row = has_labels and not (is_white(separator) and cells[0] == "#")
        if is_row:
            texts[number] = text
    numbers = sorted(texts)
    return Lines(numbers, [texts[number] for number in numbers])
