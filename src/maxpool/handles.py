"""Share open files of C libraries, whose handles are neither thread-safe nor fork-safe."""

from __future__ import annotations

import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .forking import library_call

# Keep at most this many idle files open. Each holds a buffer as large as a compressed block.
_MOST_IDLE = 64

# The idle open files of the whole process, least recently used first.
_idle: OrderedDict[object, tuple[Any, bool]] = OrderedDict()


class Handle:
    """A pool of open handles to one file. Each thread borrows one, and returns it for reuse.

    With `serial` the threads take turns, and so share one handle. An unpickled copy of the pool
    opens the file anew.
    """

    def __init__(self, opener: Callable[[], Any], serial: bool = False) -> None:
        self._opener, self._serial = opener, serial
        # The keys under which this object's open files were put in the process-wide cache `_idle`.
        # A key may be stale, since the cache closes its oldest files when it is full.
        self._tickets: list[object] = []

    @contextmanager
    def use(self) -> Iterator[Any]:
        with library_call(serial=self._serial):
            file = self._take()
            file = self._opener() if file is None else file
            try:
                yield file
            finally:
                _idle[ticket := object()] = file, self._serial
                self._tickets.append(ticket)
        with suppress(KeyError):  # another thread has closed the last idle file
            while len(_idle) > most_idle():
                _close(*_idle.popitem(last=False)[1])

    def _take(self) -> Any:
        with suppress(IndexError):
            while True:
                if found := _idle.pop(self._tickets.pop(), None):
                    return found[0]
        return None

    def close(self) -> None:
        while (file := self._take()) is not None:
            _close(file, self._serial)

    __del__ = close

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Handle, (self._opener, self._serial)


def _close(file: Any, serial: bool) -> None:
    with library_call(serial=serial):
        file.close()


def most_idle() -> int:
    """Return how many files may stay open between reads."""
    if sys.platform == "win32":
        return _MOST_IDLE
    import resource

    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return _MOST_IDLE if allowed < 0 else min(_MOST_IDLE, allowed // 4)
