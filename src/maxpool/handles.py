"""Open files of C libraries, which are safe neither on several threads nor across a fork."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

_MOST_IDLE = 64  # open files in all; each holds a buffer as large as a compressed block

# One for all files: netCDF4 and h5py may share one HDF5 library, which has global state.
_SERIAL = threading.RLock()
_idle: OrderedDict[object, tuple[Any, bool]] = OrderedDict()  # the longest unused first

# Each thread holds a lock of its own while it is in a library, and a fork takes them all. A child
# would otherwise inherit the library's locks, held by a thread that it does not have.
_this_thread = threading.local()
_every_thread: weakref.WeakSet[Any] = weakref.WeakSet()
_registering = threading.RLock()
_held_for_fork: list[list[Any]] = []


@contextmanager
def library_call(*, serial: bool = False) -> Iterator[None]:
    """No other thread forks within this, nor, with `serial`, makes another such call."""
    if not hasattr(_this_thread, "lock"):
        with _registering:
            _this_thread.lock = threading.RLock()
            _every_thread.add(_this_thread.lock)
    with _this_thread.lock, _SERIAL if serial else nullcontext():
        yield


def _before_fork() -> None:
    _registering.acquire()
    locks = list(_every_thread)
    for lock in locks:
        lock.acquire()
    _held_for_fork.append([*locks, _registering])


def _after_fork() -> None:
    for lock in _held_for_fork.pop():
        lock.release()


def guard_forks() -> None:
    """Call it after importing a library. The newest hook runs first, and ours has to run before
    the library's own, which takes a lock that a thread in `library_call` may be waiting for."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
        )


guard_forks()


class Handle:
    """Gives each thread an open file, and keeps it for the next. A copy in a pickle has none.

    With `serial` the threads take turns, and so share one.
    """

    def __init__(self, opener: Callable[[], Any], serial: bool = False) -> None:
        self._opener, self._serial = opener, serial
        self._tickets: list[object] = []  # keys into `_idle`; some may have been closed since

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
        with suppress(KeyError):  # another thread has closed the last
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
    """How many files stay open between reads."""
    if sys.platform == "win32":
        return _MOST_IDLE
    import resource

    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return _MOST_IDLE if allowed < 0 else min(_MOST_IDLE, allowed // 4)
