"""Call GDAL with maxpool's settings, and turn its failures into OSError."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import MemoryFile
from rasterio.windows import Window

from ... import settings
from ...boxes import Box
from ...forking import guard_forks, library_call
from ...reporting import warning_filter
from ...urls import scrubbed
from . import plugin

guard_forks()

FAILURES = (RasterioError, CPLE_BaseError)

_SETTINGS = {
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,  # By default, a truncated JPEG gives only a warning.
    # With this optimisation, GDAL does not notice a truncated PNG.
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,
    # This lets GDAL request all the remote blocks of a tile together.
    "GDAL_MAX_RAW_BLOCK_CACHE_SIZE": 1 << 28,
    # GDAL's own HTTP client must open nothing; `plugin` does all remote reads.
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
}
# GDAL's default cache, 5% of the machine's memory, would fill with blocks that are read only once.
_CACHE_BYTES_A_THREAD = 8 << 20


@contextmanager
def checked() -> Iterator[None]:
    """Apply maxpool's settings around a use of GDAL, and raise its failure as an OSError."""
    options = {key: value for key, value in _SETTINGS.items() if key not in os.environ}
    # Otherwise GDAL converts some temperatures from kelvin to Celsius.
    options["GRIB_NORMALIZE_UNITS"] = False
    try:
        with library_call(), _small_cache, rasterio.Env(**options), plugin.raising():
            yield
    except FAILURES as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        said = scrubbed(plugin.with_urls(" ".join(str(cause).split())))
        # Drop the original error if it has a URL, which may hold a secret.
        raise OSError(said) from (None if "://" in said else error)


class _SmallCache:
    """Shrinks GDAL's process-wide block cache while any thread is inside this context."""

    def __init__(self) -> None:
        self._lock, self._users, self._before = threading.Lock(), 0, 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._before = get_gdal_config("GDAL_CACHEMAX")
                if "GDAL_CACHEMAX" not in os.environ:
                    threads = max(settings.default_threads(), 2)
                    set_gdal_config("GDAL_CACHEMAX", threads * _CACHE_BYTES_A_THREAD)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                set_gdal_config("GDAL_CACHEMAX", self._before)


_small_cache = _SmallCache()


def open_raster(path: str | Path, mode: str = "r", **options: object) -> rasterio.DatasetReader:
    # A plain picture without georeferencing is a valid input.
    with warning_filter("ignore", NotGeoreferencedWarning):
        return rasterio.open(path, mode, **options)


@contextmanager
def in_memory() -> Iterator[tuple[str, dict[str, bytes]]]:
    """Yield an in-memory file name for GDAL to write, and a dict that then receives its bytes.

    maxpool never lets GDAL write to a disk, since GDAL reports a full disk only on standard error,
    or not at all. The dict is keyed by the ending after the name, such as ".aux.xml" for a sidecar.
    """
    folder, written = os.urandom(8).hex(), dict[str, bytes]()
    with library_call(), warning_filter("ignore", NotGeoreferencedWarning), ExitStack() as stack:
        files = {
            ending: stack.enter_context(MemoryFile(dirname=folder, filename=f"out{ending}"))
            for ending in ("", ".aux.xml", ".msk")
        }
        with checked():
            yield files[""].name, written
        for ending, file in files.items():
            if file.exists() and len(file):
                written[ending] = bytes(file.getbuffer())


def numpy_type(name: str) -> np.dtype:
    """Return the dtype in which rasterio returns the cells of a band whose type has this name."""
    return np.dtype("complex64" if name == "complex_int16" else name)


def window(box: Box) -> Window:
    return Window.from_slices(*box[-2:])
