"""An open file of a library that serves one thread at a time."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# One for all files: netCDF4 and h5py may share one HDF5 library, which has global state.
LOCK = threading.RLock()


class Handle:
    """Opened when it is used, so that it can be sent to another process."""

    def __init__(self, opener: Callable[[], Any]) -> None:
        self._opener = opener
        self._file: Any = None

    @contextmanager
    def use(self) -> Iterator[Any]:
        with LOCK:
            if self._file is None:
                self._file = self._opener()
            yield self._file

    def close(self) -> None:
        with LOCK:
            file, self._file = self._file, None
            if file is not None:
                file.close()

    __del__ = close  # the library's own would not wait for the lock

    def __reduce__(self) -> tuple[type, tuple[Callable[[], Any]]]:
        return Handle, (self._opener,)
