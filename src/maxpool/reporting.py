"""How jobs on files report to their user: notes (warnings), progress and errors."""

from __future__ import annotations

import re
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import cast

from .urls import scrubbed

Note = Callable[[str], None]
Progress = Callable[[float], None]  # called with the fraction of the job that has just been done


@contextmanager
def bad_usage() -> Iterator[None]:
    """Re-raise a ValueError or TypeError from an argument check as a `UsageError`."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise UsageError(str(error)) from None


def ignore(_: object) -> None:
    """Do nothing. This is the callback for notes or progress when the caller wants none."""


class UsageError(ValueError):
    """An error in the user's arguments and not in the data. The command exits with status 2."""


class FileError(OSError):
    """A failed read or write, whose message already names the file."""


class ChoiceError(FileError):
    """A file holds several arrays, and the argument `variable` does not select one of them."""

    def __init__(self, problem: str, choices: Sequence[str] = ()) -> None:
        advice = f"; choose with `variable` from {', '.join(choices)}" if choices else ""
        super().__init__(problem + advice)
        self.problem, self.choices = problem, choices


def exists_error(name: object) -> FileError:
    return FileError(f"{name} exists; pass `overwrite=True` to replace it")


@contextmanager
def failing_to(verb: str, name: object) -> Iterator[None]:
    """Re-raise an OSError as "cannot VERB NAME: cause".

    The original error would name a temporary file, or no file at all.
    """
    try:
        yield
    except (FileError, BrokenPipeError):
        raise
    except OSError as error:
        # GDAL starts some of its messages with the file's name, which would then stand twice.
        cause = str(error.strerror or error).removeprefix(f"{name}: ")
        plain = scrubbed(cause)
        raise FileError(f"cannot {verb} {name}: {plain}") from (error if plain == cause else None)


@contextmanager
def warning_filter(
    action: str, category: type[Warning], message: str = "", module: str = ""
) -> Iterator[None]:
    """Apply one warning filter for a while, and leave the process's filters as they were.

    `warnings.catch_warnings` is not safe on threads, because it puts a whole old list back.
    """
    filters = cast(list, warnings.filters)
    entry = (action, re.compile(message), category, re.compile(module), 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        with suppress(ValueError):  # the program may have reset its filters meanwhile
            filters.remove(entry)


def check_length(held: int, needed: int) -> None:
    """Raise OSError if a file has only `held` bytes, while its header implies `needed` bytes.

    Some format libraries would otherwise read a truncated file silently, and invent its end.
    """
    if held < needed:
        raise OSError(f"it is truncated: its header needs {needed:,} bytes, and it has {held:,}")


def temporary_room() -> int:
    """Return how many bytes of the temporary folder an input may use: half of the free space.

    The limit applies to inputs that have to be copied or unpacked there.
    """
    return shutil.disk_usage(tempfile.gettempdir()).free // 2


def check_temporary_room(needed: int, room: int | None = None) -> None:
    if needed > (room := temporary_room() if room is None else room):
        raise OSError(
            f"it needs more than {room:,} bytes, half of the free space in "
            f"{tempfile.gettempdir()}; set TMPDIR to a larger disk"
        )


class SharedNotes(AbstractContextManager):
    """Collects the notes (warnings) about several input files, and reports them on exit.

    A note that applies to many files is reported once, with a count of the others.
    """

    def __init__(self, note: Note, inputs: int) -> None:
        self._note, self._waits = note, inputs > 1
        # Maps a note's text, with the file's path removed, to the full message for each path.
        self._notes: dict[str, dict[str, str]] = {}

    def about(self, path: str) -> Note:
        def note(message: str) -> None:
            self._notes.setdefault(message.replace(path, ""), {})[path] = message

        return note if self._waits else self._note

    def __exit__(self, *_: object) -> None:
        for first, *others in (messages.values() for messages in self._notes.values()):
            count = f"{len(others):,} other input" + "s" * (len(others) > 1)
            self._note(f"{first} (and likewise for {count})" if others else first)
