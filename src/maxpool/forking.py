"""Make a fork wait until no other thread compiles, imports or works inside a C library.

Otherwise the child inherits locks that are held by a thread that it does not have, and hangs.
Each thread holds a lock of its own during such work, and a fork takes all of those locks.
"""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

in_child = False  # True in a process that was forked after maxpool was imported

_compiler_lock = threading.RLock()
# This lock serializes library calls, since netCDF4 and h5py may share one HDF5 library's state.
_library_lock = threading.RLock()
_this_thread = threading.local()
_thread_locks: weakref.WeakSet[Any] = weakref.WeakSet()
_registering = threading.RLock()
_held_for_fork: list[list[Any]] = []


@contextmanager
def library_call(*, serial: bool = False) -> Iterator[None]:
    """Make any fork wait until the `with` block, which calls into a C library, has ended.

    Blocks with `serial=True` also run one at a time, for libraries that are not thread-safe.
    """
    if not hasattr(_this_thread, "lock"):
        with _registering:
            _this_thread.lock = threading.RLock()
            _thread_locks.add(_this_thread.lock)
    with _this_thread.lock, _library_lock if serial else nullcontext():
        yield


@contextmanager
def exclusive() -> Iterator[None]:
    """Let one thread at a time compile a kernel or import a module. A fork waits for it."""
    with library_call(), _compiler_lock:
        yield


def guard_forks() -> None:
    """Register the fork hooks. Call this again after importing a library that has its own.

    The newest hook runs first. Ours has to run before the library's, which takes a lock that a
    thread in `library_call` may be waiting for.
    """
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_acquire_all, after_in_parent=_release, after_in_child=_in_child)


def _acquire_all() -> None:
    _registering.acquire()
    locks = list(_thread_locks)
    for lock in locks:
        lock.acquire()
    _held_for_fork.append([*locks, _registering])


def _release() -> None:
    for lock in _held_for_fork.pop():
        lock.release()


def _in_child() -> None:
    global in_child
    in_child = True
    _release()


guard_forks()
