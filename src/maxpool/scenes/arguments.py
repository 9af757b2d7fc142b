"""What every public job does alike: check its arguments, and give notes."""

from __future__ import annotations

import inspect
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ..files.location import Location
from ..files.registry import PNG, Format, output_format
from ..files.reporting import Note, UsageError, ignore

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath]

_PACKAGE = __name__.partition(".")[0]


class NoteWarning(UserWarning):
    """Something to know about a file or a result. The command prints it as a note."""


def notes(quiet: bool) -> Note:
    return ignore if quiet else _warn


def _warn(message: str) -> None:
    """Warn in the name of the line that called the job."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back:
        if frame.f_globals.get("__name__", "").partition(".")[0] not in (_PACKAGE, "contextlib"):
            break
        frame, level = frame.f_back, level + 1
    warnings.warn(message, NoteWarning, stacklevel=level)


@contextmanager
def bad_usage() -> Iterator[None]:
    """Around checks of arguments."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise UsageError(str(error)) from None


def path_list(paths: Paths) -> list[str]:
    """One path or several, as text."""
    with bad_usage():
        found = list(map(os.fsdecode, [paths] if isinstance(paths, str | os.PathLike) else paths))
    if not found:
        raise UsageError("no input was given")
    return found


class Output(NamedTuple):
    location: Location
    format: Format


def holds_values(row: Format) -> bool:
    return row.create is not None


def checked_output(
    argument: str, path: StrPath, serves: Callable[[Format], object] = holds_values
) -> Output:
    """Its extension has to name a format that `serves` accepts."""
    location = Location.parse(path_list([path])[0])
    return Output(location, output_format(argument, location, serves))


def positions_output(argument: str, path: StrPath | None) -> Output | None:
    return None if path is None else checked_output(argument, path, lambda f: f.holds_positions)


def preview_output(path: StrPath | None) -> Output | None:
    return None if path is None else checked_output("--preview", path, lambda row: row is PNG)
