"""GDAL's settings, and its failures as exceptions, including those that rasterio lets pass."""

from __future__ import annotations

import logging
import os
import re
import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import numpy as np
import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from ...source import Box

FAILURES = (RasterioError, CPLE_BaseError)

_SETTINGS = {
    # A tile for each thread. The default, 5% of the machine, fills with blocks read only once.
    "GDAL_CACHEMAX": min(max(os.cpu_count() or 1, 2), 8) * (8 << 20),
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,  # a truncated JPEG is only a warning
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,  # this shortcut misses a truncated PNG
    "GDAL_TIFF_INTERNAL_MASK": True,
}
# GDAL carries on without a TIFF tag or directory that it cannot read: nodata, say, or the mask.
_LOST_PART = re.compile("IO error during reading|TIFFFetchDirectory|TIFFReadDirectory:Failed")
_LOST_WRITE = re.compile("^GDAL signalled an error|Unable to save auxiliary information")
_LIBTIFF_FAILURE = re.compile(rb"^_tiff\w+Proc: ?(.*?)\.?\r?\n", re.MULTILINE)
_LOGGER = logging.getLogger("rasterio")
_LOGGER.setLevel(logging.INFO)  # the level at which rasterio logs GDAL's errors


def environment() -> rasterio.Env:
    return rasterio.Env(**{key: v for key, v in _SETTINGS.items() if key not in os.environ})


def open_raster(path: str | Path, mode: str = "r", **options: object) -> rasterio.DatasetReader:
    # catch_warnings is not safe on threads, and a plain picture is as welcome as a map.
    warnings.simplefilter("ignore", NotGeoreferencedWarning)
    return rasterio.open(path, mode, **options)


def numpy_type(name: str) -> np.dtype:
    """The type that rasterio reads a band of the named type as."""
    return np.dtype("complex64" if name == "complex_int16" else name)


def window(box: Box) -> Window:
    return Window.from_slices(*box[-2:])


def reading() -> AbstractContextManager[None]:
    """A context in which a failed or incomplete read raises OSError."""
    return _checked(_LOST_PART)


@contextmanager
def writing() -> Iterator[None]:
    """A context in which a failed write raises OSError, even if it fails as the file closes."""
    with _libtiff_checked(), _checked(_LOST_WRITE):
        yield


class _Listener(logging.Handler):
    """Keeps what GDAL says on this thread that matches `pattern`."""

    def __init__(self, pattern: re.Pattern[str]) -> None:
        super().__init__()
        self.heard: list[str] = []
        self._pattern, self._thread = pattern, threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread and self._pattern.search(record.getMessage()):
            self.heard.append(
                str(
                    record.args[-1]
                    if isinstance(record.args, tuple) and record.args
                    else record.msg
                )
            )


@contextmanager
def _checked(fatal: re.Pattern[str]) -> Iterator[None]:
    listener = _Listener(fatal)
    _LOGGER.addHandler(listener)
    try:
        with environment():
            yield
    except FAILURES as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        raise OSError(_one_line(str(cause))) from error
    finally:
        _LOGGER.removeHandler(listener)
    if listener.heard:
        raise OSError(_one_line(listener.heard[0]))


def _one_line(message: str) -> str:
    return " ".join(message.split())


@contextmanager
def _libtiff_checked() -> Iterator[None]:
    """libtiff tells of a full disk on standard error, and often nowhere else."""
    printed = bytearray()
    try:
        with _standard_error_into(printed):
            yield
    except OSError:
        if not _LIBTIFF_FAILURE.search(printed):
            raise
    if failure := _LIBTIFF_FAILURE.search(printed):
        raise OSError(failure[1].decode(errors="replace"))
    with suppress(OSError):
        os.write(2, printed)


@contextmanager
def _standard_error_into(printed: bytearray) -> Iterator[None]:
    original = os.dup(2)
    read_end, write_end = os.pipe()
    with open(read_end, "rb") as pipe, ThreadPoolExecutor(1) as drain:
        try:
            os.dup2(write_end, 2)
            drain.submit(lambda: printed.extend(pipe.read()))
            yield
        finally:
            os.dup2(original, 2)
            os.close(write_end)
            os.close(original)
