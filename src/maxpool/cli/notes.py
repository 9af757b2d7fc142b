"""Write results to standard output, and notes to standard error unless `-q` is given."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import BinaryIO

import click

from .flags import with_flags

_CLEAR_LINE = "\r\x1b[K"

_quiet = False  # This is global because worker threads cannot see Click's context.
bar_is_drawn = False  # True while a progress bar occupies the last line of standard error


def set_quiet(quiet: bool) -> None:
    global _quiet
    _quiet = quiet


def note(message: str) -> None:
    if not _quiet:
        tell(f"{_CLEAR_LINE * bar_is_drawn}Note: {message}")


def tell(message: str) -> None:
    """Write a message to standard error. Ignore a failure, so that the result is not lost."""
    if sys.stderr is not None:
        with suppress(OSError):
            click.echo(with_flags(message), err=True)


def result_stream() -> BinaryIO:
    """Return standard output as a binary stream, so that no system changes newlines or encoding."""
    return sys.stdout.buffer


def shows_progress() -> bool:
    return not _quiet and sys.stderr is not None and sys.stderr.isatty()
