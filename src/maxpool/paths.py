"""The paths and URLs that a caller gives to a job."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any

from .reporting import UsageError, bad_usage
from .urls import redacted, whole

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath]
Replacement = tuple[str, str]  # the old and the new text of a part of a path
Replacements = str | Replacement | Sequence[str | Replacement]


def path_list(paths: Paths) -> list[str]:
    """Return one path or several as a list of text, in which URLs show no secrets."""
    with bad_usage():
        names = list(map(os.fsdecode, [paths] if isinstance(paths, str | os.PathLike) else paths))
    if not names:
        raise UsageError("no input was given")
    return [name if os.path.lexists(name) else redacted(name) for name in names]


def replacements(argument: str, given: Replacements | None) -> tuple[Replacement, ...]:
    """Check an argument that is "OLD=NEW", a pair of OLD and NEW, or a list of either."""
    items: list[Any] = [] if given is None else [given] if isinstance(given, str) else list(given)
    if len(items) == 2 and all(isinstance(item, str | os.PathLike) for item in items):
        items = items if all("=" in os.fsdecode(item) for item in items) else [items]
    pairs = [i.split("=", 1) if isinstance(i, str) else list(map(os.fsdecode, i)) for i in items]
    if any(len(pair) != 2 or not pair[0] or pair[0] == pair[1] for pair in pairs):
        raise ValueError(f"`{argument}` is {given!r}; give OLD=NEW, such as B04=B08")
    return tuple((old, new) for old, new in pairs)


def replaced(argument: str, path: str, changes: Iterable[Replacement]) -> str:
    """Apply each (old, new) change to the last `old` in `path`. A URL's query is left alone."""
    start, mark, query = whole(path).partition("?") if whole(path) is not path else (path, "", "")
    for old, new in changes:
        before, found, after = start.rpartition(old)
        if not found:
            raise ValueError(f"`{argument}` finds no {old!r} to replace in {redacted(start)}")
        start = before + new + after
    return redacted(start + mark + query)
