"""Read a text file as numbered lines, and remove its comments."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import BinaryIO

from ...paths import StrPath
from ...reporting import Note
from ...text import decode_text
from . import problems, spellings
from .problems import check_limit

_CHUNK_BYTES = 64 << 20
_OTHER_FORMATS = (
    (b"PK\x03\x04", "a spreadsheet or ZIP archive; save the table as CSV"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook; save the table as CSV"),
    (b"\x1f\x8b", "compressed with gzip; unpack it first"),
    (b"\x93NUMPY", "a .npy file, not text"),
)
# Rare line ends become line feeds, and invisible characters (the last is DOS's end of file) vanish.
_REPLACEMENTS = {
    **dict.fromkeys("\r\v\f\x85\u2028\u2029", "\n"),
    **dict.fromkeys("\ufeff\u200b\u200e\u200f\x1a", ""),
}


class Lines:
    """Lines of text, each with its number in the file."""

    def __init__(self, numbers: Sequence[int], texts: list[str]) -> None:
        self.numbers = numbers
        self.texts = texts

    def __len__(self) -> int:
        return len(self.texts)

    def __iter__(self) -> Iterator[tuple[int, str]]:
        return zip(self.numbers, self.texts, strict=True)

    def __getitem__(self, part: slice) -> Lines:
        return Lines(self.numbers[part], self.texts[part])

    def where(self, keep: list[bool]) -> Lines:
        if all(keep):
            return self
        return Lines(list(compress(self.numbers, keep)), list(compress(self.texts, keep)))

    def without_comments(self) -> Lines:
        """Drop comments and blank lines. Keep a line of tabs, which may be a row of empty cells."""
        texts = [_uncommented(t) if "#" in t or "`" in t else t for t in self.texts]
        return Lines(self.numbers, texts).where([bool(t.strip()) or "\t" in t for t in texts])


def read_lines(path: StrPath, note: Note) -> Lines:
    """Return every line of a file, or of standard input for `-`."""
    if os.fspath(path) != "-":
        with open(path, "rb") as stream:
            check_limit("the file", os.fstat(stream.fileno()).st_size, problems.MOST_BYTES, "bytes")
            return _lines_of(stream)
    if sys.stdin is None:
        raise ValueError("standard input is closed; name a file")
    if sys.stdin.isatty():
        note("reading from the terminal; end the input with Ctrl-D (Ctrl-Z on Windows)")
    return _lines_of(sys.stdin.buffer)


def _lines_of(stream: BinaryIO) -> Lines:
    text = decode_text(b"".join(_chunks(stream)), "the input")
    if "\r" in text:  # searching for one character is much faster than searching for two
        text = text.replace("\r\n", "\n")
    for character, replacement in _REPLACEMENTS.items():
        if character in text:
            text = text.replace(character, replacement)
    texts = text.split("\n")
    if not texts[-1]:
        texts.pop()
    _check_lines(len(texts), longest=max(map(len, texts), default=0))
    return Lines(range(1, len(texts) + 1), texts)


def _chunks(stream: BinaryIO) -> Iterator[bytes]:
    """Yield the stream's bytes, and check the limits on the way so as to refuse endless input."""
    size = line_ends = unbroken = 0
    while True:
        chunk = stream.read(_CHUNK_BYTES)
        for signature, what in _OTHER_FORMATS:
            if not size and chunk.startswith(signature):
                raise ValueError(f"the input is {what}")
        size += len(chunk)
        check_limit("the input", size, problems.MOST_BYTES, "bytes")
        yield chunk
        if len(chunk) < _CHUNK_BYTES:  # on a terminal, reading on would wait for a second Ctrl-D
            return
        ends = max(chunk.count(b"\n"), chunk.count(b"\r"))
        line_ends, unbroken = line_ends + ends, 0 if ends else unbroken + len(chunk)
        _check_lines(line_ends, longest=unbroken // 4)  # a character takes at most 4 bytes


def _check_lines(count: int, longest: int) -> None:
    check_limit("the input", count, problems.MOST_LINES, "lines")
    check_limit("a line of the input", longest, problems.MOST_LINE_LENGTH, "characters")


def _uncommented(text: str) -> str:
    """Cut a line at a `#`, unless that is in quotes, in a label (`Plot #1`) or in `#N/A`."""
    # Drop a Markdown code fence that was copied along with the table.
    if text.lstrip().startswith("```"):
        return ""
    for found in re.finditer(rf'"[^"]*"|{spellings.SPREADSHEET_ERROR}|#', text):
        if found[0] == "#":
            before = text[: found.start()].rstrip()
            is_comment = not before or re.search(r"(?i)\d|\b(nan|inf)\b", before)
            return before if is_comment else text
    return text
