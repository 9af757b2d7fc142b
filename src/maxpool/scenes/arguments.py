"""Argument checks and warnings that the public functions for processing files share."""

from __future__ import annotations

import codecs
import inspect
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ..arguments import whole_numbers
from ..formats.registry import PNG, Format, output_format
from ..labels.named_dates import NoDateError
from ..paths import Paths, StrPath, path_list
from ..reporting import Note, failing_to, ignore
from ..storage.location import Location, local_file, note_names
from ..urls import whole

_PACKAGE = __name__.partition(".")[0]


class NoteWarning(UserWarning):
    """A warning with a remark about an input file or a result, which does not stop the work.

    The `maxpool` command-line program prints it as a note.
    """


def notes(quiet: bool) -> Note:
    return ignore if quiet else _warn


def _warn(message: str) -> None:
    """Issue `message` as a `NoteWarning`, attributed to the first caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back:
        if frame.f_globals.get("__name__", "").partition(".")[0] not in (_PACKAGE, "contextlib"):
            break
        frame, level = frame.f_back, level + 1
    warnings.warn(message, NoteWarning, stacklevel=level)


@contextmanager
def optional_dates(
    rows: str, pattern: str | None, note: Note, *, are_expected: bool
) -> Iterator[None]:
    """Suppress a ValueError from a `with` body that finds the dates for a result table's rows.

    The table then has no times, and `note` is called to tell the user why. `rows` says what the
    rows are, such as "peaks", for that message. There is no message if the input has no dates at
    all and `are_expected` is False. If the user gave a date `pattern`, the error is not suppressed.
    """
    try:
        yield
    except ValueError as error:
        if pattern:
            raise
        if are_expected or not isinstance(error, NoDateError):
            note(f"the {rows} have no time: {error}")


def positive_numbers(argument: str, given: Any) -> tuple[int, ...]:
    """Check an argument that is one whole number from 1 up, or several."""
    if not (numbers := whole_numbers(argument, given, 1)):
        raise ValueError(f"`{argument}` is empty; give at least one number")
    return numbers


def input_list(inputs: Paths) -> list[str]:
    """Return the paths as text, with the lines of each `@FILE` in its place."""
    names = [name for given in path_list(inputs) for name in _listed(given)]
    note_names(names)
    return names


def is_list(name: StrPath) -> bool:
    """Return True for an `@FILE`, which lists inputs."""
    return os.fsdecode(name).startswith("@") and not os.path.exists(name)


def _listed(name: str) -> list[str]:
    if not is_list(name):
        return [name]
    with local_file(whole(name)[1:], ignore) as file, failing_to("read the list", file.name):
        content = sys.stdin.buffer.read() if file.kind == "stream" else Path(file.path).read_bytes()
    # PowerShell writes its lists in UTF-16.
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = (
        content.decode("utf-16") if is_utf16 else os.fsdecode(content.removeprefix(codecs.BOM_UTF8))
    )
    lines = [line for line in re.split("[\r\n]", text) if line.strip()]
    if not lines or "\0" in text:
        raise ValueError(f"{file.name} lists no input; write one path on each line")
    return path_list(line if os.path.lexists(line) else line.strip() for line in lines)


class Output(NamedTuple):
    location: Location
    format: Format


def holds_values(row: Format) -> bool:
    return row.create is not None


def checked_output(
    argument: str, path: StrPath, serves: Callable[[Format], object] = holds_values
) -> Output:
    """Return the location of the output `path`, and the format that its extension names.

    The format must satisfy the predicate `serves`, or an error is raised. `argument` is the name of
    the user's option, for that error's message.
    """
    location = Location.parse(path_list([path])[0])
    return Output(location, output_format(f"`{argument}`", location, serves))


def positions_output(argument: str, path: StrPath | None) -> Output | None:
    return None if path is None else checked_output(argument, path, lambda f: f.holds_positions)


def preview_output(path: StrPath | None) -> Output | None:
    return None if path is None else checked_output("preview", path, lambda row: row is PNG)
