"""Set up standard output so that no write is lost silently, even if it is closed or unbuffered."""

from __future__ import annotations

import ctypes
import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from typing import Any, TextIO


class _Closed(io.RawIOBase):
    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if len(data):
            raise OSError("standard output is closed")
        return 0


class _Output(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            # Windows reports a closed pipe as an invalid argument.
            if sys.platform == "win32" and error.errno == errno.EINVAL:
                raise BrokenPipeError from None
            raise


@contextmanager
def dependable_output() -> Iterator[None]:
    """Make a failed or incomplete write to standard output raise OSError inside this block."""
    _occupy_closed_descriptors()
    with ExitStack() as stack:
        stream, is_own = sys.stdout, sys.stdout is sys.__stdout__
        if stream is None:
            stream = io.TextIOWrapper(_Closed(), "utf-8", write_through=True)
        elif is_own:
            # Use a buffer even if PYTHONUNBUFFERED is set. A raw write may accept only some of the
            # bytes, and the rest would be lost, whereas `BufferedWriter` retries.
            raw = _Output(stack.enter_context(_kept_from_libraries(stream)), "w", closefd=False)
            stream = io.TextIOWrapper(io.BufferedWriter(raw), stream.encoding, stream.errors)
        stack.enter_context(redirect_stdout(stream))
        stack.callback(_flush, stream)
        yield


@contextmanager
def _kept_from_libraries(stream: TextIO) -> Iterator[int]:
    """Yield a private descriptor for `stream`, and point the original at the null device.

    GDAL's GRIB reader prints remarks to standard output, which would corrupt a result.
    """
    stream.flush()
    own = os.dup(stream.fileno())
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
    try:
        yield own
    finally:
        ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)
        os.dup2(own, stream.fileno())
        os.close(own)


def _flush(stream: TextIO) -> None:
    """Flush `stream`, and raise any error such as a full disk exactly once."""
    try:
        stream.flush()
    except OSError:
        # Point the stream at the null device. Otherwise Python's own flush at exit would fail too,
        # and print the error a second time.
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


def _occupy_closed_descriptors() -> None:
    """Open the null device on any of the descriptors 0, 1 and 2 that is closed.

    Otherwise the next file to be opened would get that number, and with it whatever C libraries
    print.
    """
    with suppress(OSError):
        while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
            pass
        os.close(descriptor)
