"""What work on files tells its user: notes, progress, and which file failed."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Note = Callable[[str], None]
Progress = Callable[[float], None]  # takes the share of the whole job that has just been done


def ignore(_: object) -> None:
    """For notes or progress that nobody wants."""


class UsageError(ValueError):
    """The arguments are at fault, not the data. The command's status is then 2."""


class FileError(OSError):
    """A failed read or write, whose message already names the file."""


@contextmanager
def failing_to(verb: str, name: object) -> Iterator[None]:
    """Name the user's file in a system error, which names a temporary one, or none."""
    try:
        yield
    except (FileError, BrokenPipeError):
        raise
    except OSError as error:
        raise FileError(f"cannot {verb} {name}: {error.strerror or error}") from error


def check_length(path: str, needed: int) -> None:
    """For the formats whose libraries would make up a missing end."""
    if (held := os.path.getsize(path)) < needed:
        raise OSError(f"it is truncated: its header needs {needed:,} bytes, and it has {held:,}")
