"""What every public job does alike: check its arguments, open an input, and give notes."""

from __future__ import annotations

import inspect
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from numbers import Real
from typing import Any, overload

from ..files import registry as formats
from ..files.reporting import Note
from ..files.source import Source

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath]

_PACKAGE = __name__.partition(".")[0]


class UsageError(ValueError):
    """The arguments are at fault, not the data. The command's status is then 2."""


class NoteWarning(UserWarning):
    """Something to know about a file or a result. The command prints it as a note."""


def notes(quiet: bool) -> Note:
    return ignore if quiet else _warn


def ignore(_: object) -> None:
    """For notes or progress that nobody wants."""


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


@overload
def output_path(name: str, path: StrPath, accepted: Sequence[str]) -> str: ...
@overload
def output_path(name: str, path: None, accepted: Sequence[str]) -> None: ...
def output_path(name: str, path: StrPath | None, accepted: Sequence[str]) -> str | None:
    """`path`, the argument `name`, as text. It has to have one of the `accepted` extensions."""
    if path is None:
        return None
    with bad_usage():
        text = os.fsdecode(path)
    if formats.suffix(text) not in accepted:
        choices = ", ".join(choice for choice in accepted if choice.startswith("."))
        raise UsageError(
            f"the extension of {name} picks the format, and {text!r} has none of {choices}"
        )
    return text


@contextmanager
def open_input(
    path: str,
    note: Note,
    *,
    nodata: float | None = None,
    variable: str | None = None,
    skip_rows: int = 0,
    **options: Any,
) -> Iterator[Source]:
    """`formats.open_source`, after checking that the options suit the file."""
    kind = formats.suffix(path)
    if nodata is not None and not isinstance(nodata, Real):
        raise UsageError(f"nodata must be a number, not {nodata!r}")
    if variable is not None and kind in (*formats.TABLES, ".npy"):
        raise UsageError(f"--variable does not apply to {path}, which holds one array")
    if skip_rows and kind not in formats.TABLES:
        raise UsageError(f"--skip-rows applies to tables, and {path} is not one")
    reading = formats.open_source(
        path, note, nodata=nodata, variable=variable, skip_rows=skip_rows, **options
    )
    with ExitStack() as stack:
        try:
            source = stack.enter_context(reading)
        except TypeError as error:  # of the cells, which for a file is bad data
            raise ValueError(str(error)) from None
        yield source
