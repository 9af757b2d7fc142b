"""From bytes in any usual encoding to numbered lines without comments."""

from __future__ import annotations

import codecs
import io
import os
import re
import sys
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import BinaryIO

from ...reporting import Note
from . import problems, spellings
from .problems import check_limit

Source = str | os.PathLike[str]

_CHUNK_BYTES = 1 << 16  # stays in the cache, and below the size that malloc maps afresh
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16's, which it starts with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_OTHER_FORMATS = (
    (b"PK\x03\x04", "a spreadsheet or ZIP archive; save the table as CSV"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook; save the table as CSV"),
    (b"\x1f\x8b", "compressed with gzip; unpack it first"),
    (b"\x93NUMPY", "a .npy file, not text"),
)
_RARE_LINE_ENDS = "\v\f\x85\u2028\u2029"
_INVISIBLES = "\ufeff\u200b\u200e\u200f\x1a"  # the last is DOS's end of file
_WINDOWS_1252 = "maxpool.windows-1252"


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_WINDOWS_1252, _as_windows_1252)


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
        """Also without blank lines. A line of tabs stays, since it may be a row of empty cells."""
        texts = [_uncommented(t) if "#" in t or "`" in t else t for t in self.texts]
        return Lines(self.numbers, texts).where([bool(t.strip()) or "\t" in t for t in texts])


def read_lines(path: Source, note: Note) -> Lines:
    """Every line of a file, or of standard input for `-`."""
    if os.fspath(path) != "-":
        with open(path, "rb") as stream:
            check_limit("the file", os.fstat(stream.fileno()).st_size, problems.MOST_BYTES, "bytes")
            return _split(_decoded(stream))
    if sys.stdin is None:
        raise ValueError("standard input is closed; name a file")
    if sys.stdin.isatty():
        note("reading from the terminal; end the input with Ctrl-D (Ctrl-Z on Windows)")
    return _split(_decoded(sys.stdin.buffer))


def _split(pieces: Iterator[str]) -> Lines:
    """Limits are checked on the way, so that an endless input is refused."""
    texts: list[str] = []
    unfinished: list[str] = []
    length = 0
    for piece in pieces:
        first, *others = piece.split("\n")
        unfinished.append(first)
        length += len(first)
        check_limit(f"line {len(texts) + 1}", length, problems.MOST_LINE_LENGTH, "characters")
        if others:
            texts.append("".join(unfinished))
            unfinished = [others.pop()]
            length = len(unfinished[0])
            texts += others
            check_limit("the input", len(texts), problems.MOST_LINES, "lines")
    if length:
        texts.append("".join(unfinished))
    return Lines(range(1, len(texts) + 1), texts)


def _decoded(stream: BinaryIO) -> Iterator[str]:
    """The stream's text in pieces, with every kind of line end as a line feed."""
    chunk = stream.read(_CHUNK_BYTES)
    encoding = _encoding(chunk)
    errors = _WINDOWS_1252 if encoding == "utf-8" else "replace"
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), True)
    size = 0
    while True:
        size += len(chunk)
        check_limit("the input", size, problems.MOST_BYTES, "bytes")
        is_last = len(chunk) < _CHUNK_BYTES  # reading on would wait for a second Ctrl-D
        text = decoder.decode(chunk, is_last)
        if "\0" in text:
            raise ValueError("the input holds zero bytes, so it is binary or damaged, not text")
        for end in _RARE_LINE_ENDS:
            text = text.replace(end, "\n")
        for invisible in _INVISIBLES:
            text = text.replace(invisible, "")
        yield text
        if is_last:
            return
        chunk = stream.read(_CHUNK_BYTES)


def _encoding(head: bytes) -> str:
    for start, what in _OTHER_FORMATS:
        if head.startswith(start):
            raise ValueError(f"the input is {what}")
    for mark, encoding in _BYTE_ORDER_MARKS:
        if head.startswith(mark):
            return encoding
    # In UTF-16 every digit, separator and line end has a zero byte, always on the same side.
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) // 4:
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"


def _uncommented(text: str) -> str:
    """A `#` starts a comment, except in quotes, in a label (`Plot #1`) or in `#N/A` and its kin."""
    if text.lstrip().startswith("```"):  # a code fence, copied along with the table
        return ""
    for found in re.finditer(rf'"[^"]*"|{spellings.SPREADSHEET_ERROR}|#', text):
        if found[0] == "#":
            before = text[: found.start()].rstrip()
            is_comment = not before or re.search(r"(?i)\d|\b(nan|inf)\b", before)
            return before if is_comment else text
    return text
