"""The paths and URLs that a caller gives to a job."""

from __future__ import annotations

import os
from collections.abc import Iterable

from .reporting import UsageError, bad_usage
from .urls import redacted

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath]


def path_list(paths: Paths) -> list[str]:
    """Return one path or several as a list of text, in which URLs show no secrets."""
    with bad_usage():
        names = list(map(os.fsdecode, [paths] if isinstance(paths, str | os.PathLike) else paths))
    if not names:
        raise UsageError("no input was given")
    return [name if os.path.lexists(name) else redacted(name) for name in names]
