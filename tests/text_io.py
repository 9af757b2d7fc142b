"""Fixtures that give the command, or the reader of tables, text on standard input."""

import io
import sys
from typing import NamedTuple

import pytest

from maxpool.cli import main
from maxpool.formats.tables.reader import read_table


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def _bytes(content):
    return content.encode() if isinstance(content, str) else content


@pytest.fixture
def feed(monkeypatch):
    """Put text or bytes on standard input."""
    return lambda content: monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(_bytes(content)))
    )


@pytest.fixture
def run(feed, capsys):
    """Run the command in this process."""

    def run(args, stdin=""):
        feed(stdin)
        with pytest.raises(SystemExit) as stop:
            main(args.split() if isinstance(args, str) else args)
        return Outcome(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def read(feed):
    """Read a table, giving the array and all notes as one string."""

    def read(content, **options):
        feed(content)
        notes = []
        return read_table("-", note=notes.append, **options), "\n".join(notes)

    return read
