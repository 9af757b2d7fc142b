"""Give GDAL a file system that reads remote objects, through GDAL's C interface for plugins.

rasterio's `opener` is not used, because it works on one thread only, misses world files, and cannot
report a failed request for several ranges.
"""

from __future__ import annotations

import ctypes
import os
import posixpath
import re
import struct
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from functools import cache
from itertools import count
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np
import rasterio._base
from rasterio.io import MemoryFile

from ...storage.disk import LocalFile
from ...storage.files import File

_PREFIX = b"/vsimaxpool/"  # GDAL keeps a pointer to these bytes, so they must stay alive.
_MOUNT = re.compile(r"/vsimaxpool/\d+")
# These are the first fields of VSIFilesystemPluginCallbacksStruct. New GDALs only append fields.
_SLOTS = (
    *("user_data", "stat", "unlink", "rename", "mkdir", "rmdir", "read_dir", "open", "tell"),
    *("seek", "read", "read_multi_range", "get_range_status", "eof", "write", "flush"),
    *("truncate", "close"),
)
# This is the size of a dummy file. Searching the file's `struct stat` for this distinctive number
# reveals where the size field lies on this system.
_SAMPLE_BYTES = 0x1357

# A `Finder` takes a remote file that GDAL asks for, such as a sidecar, and returns whether to
# report it as existing.
Finder = Callable[[File], bool]

_installing = threading.Lock()
_callbacks: dict[str, Any] = {}
# This maps a prefix such as /vsimaxpool/7 to the remote file, its name for GDAL, and its `Finder`.
_served: dict[str, tuple[File, str, Finder]] = {}
_open_files: dict[int, Any] = {}  # keyed by the handle that GDAL holds
_numbers = count(1)
_this_thread = threading.local()


def serve(file: File, cleanup: ExitStack, finds: Finder = methodcaller("exists")) -> str:
    """Return a name under which GDAL finds a remote file and its sidecars, until `cleanup` ends."""
    with _installing:
        _install()
    mount = f"{_PREFIX.decode()}{next(_numbers)}"
    folders = str(file.name).split("/")[3:-1]
    name = "/".join([mount, *filter(None, folders), file.file_name or "index"])
    _served[mount] = file, name, finds
    cleanup.callback(_served.pop, mount)
    return name


def file_at(name: str) -> File:
    """Return the file that GDAL means by `name`."""
    if not (mount := _MOUNT.match(name)) or mount[0] not in _served:
        return LocalFile(name)
    file, own_name, _ = _served[mount[0]]
    return file if name == own_name else file.child(posixpath.relpath(name, own_name))


def with_urls(message: str) -> str:
    """Replace the plugin's internal file names by their URLs in one of GDAL's messages."""
    return _MOUNT.sub(lambda mount: file_at(mount[0]).name.rstrip("/"), message)


@contextmanager
def raising() -> Iterator[None]:
    """On exit, re-raise any exception that a callback caught, since none can pass through GDAL."""
    try:
        yield
    finally:
        if error := vars(_this_thread).pop("error", None):
            raise error from None


@cache
def _gdal() -> Any:
    """Return the GDAL library that rasterio has loaded, through ctypes."""
    path: Any = rasterio._base.__file__
    # Windows does not look up symbols in a module's dependencies, so find the DLL itself.
    if sys.platform == "win32":
        from ctypes.util import find_library

        bundled = Path(path).parents[1].glob("rasterio.libs/gdal*.dll")
        path = next(map(str, bundled), None) or find_library("gdal")
    return ctypes.CDLL(path)


@cache
def _install() -> None:
    gdal = _gdal()
    _stat_start()
    gdal.VSIAllocFilesystemPluginCallbacksStruct.restype = POINTER(c_void_p)
    table = gdal.VSIAllocFilesystemPluginCallbacksStruct()
    for name, callback in _callbacks.items():
        table[_SLOTS.index(name)] = ctypes.cast(callback, c_void_p)
    gdal.VSIInstallPluginHandler(_PREFIX, table)


@cache
def _stat_start() -> bytes:
    """Return the bytes that precede the size field in the `struct stat` of a regular file.

    The struct's layout differs between systems, so the bytes are taken from GDAL's answer for a
    dummy file in memory.
    """
    with MemoryFile(bytes(_SAMPLE_BYTES)) as sample:
        _gdal().VSIStatL(sample.name.encode(), described := ctypes.create_string_buffer(512))
    return described.raw[: described.raw.index(struct.pack("q", _SAMPLE_BYTES))]


def _callback(failed: Any, result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], None]:
    """Register a function for GDAL to call. After an exception, GDAL gets the value `failed`."""

    def register(function: Callable[..., Any]) -> None:
        def call(handle: int | None, *others: Any) -> Any:
            try:
                return function(handle, *others) if handle else function(*others)
            except FileNotFoundError:
                return failed
            except BaseException as error:  # This includes Ctrl-C, as well as a failed request.
                vars(_this_thread).setdefault("error", error)
                return failed

        _callbacks[function.__name__[1:]] = ctypes.CFUNCTYPE(result, c_void_p, *arguments)(call)

    return register


def _existing(encoded: bytes) -> File:
    mount = _MOUNT.match(name := os.fsdecode(_PREFIX + encoded))
    if mount and mount[0] in _served and _served[mount[0]][2](file := file_at(name)):
        return file
    raise FileNotFoundError(name)


@_callback(-1, c_int, c_char_p, c_void_p, c_int)
def _stat(name: bytes, described: int, flags: int) -> int:
    content = _stat_start() + struct.pack("q", _existing(name).size())
    ctypes.memmove(described, content, len(content))
    return 0


@_callback(None, c_void_p, c_char_p, c_int)
def _read_dir(name: bytes, most: int) -> None:
    """Return no listing, so that GDAL asks for each file that it wants."""


@_callback(None, c_void_p, c_char_p, c_char_p)
def _open(name: bytes, mode: bytes) -> int | None:
    if not mode.startswith(b"r") or b"+" in mode:
        return None
    _open_files[handle := next(_numbers)] = _existing(name).open()
    return handle


@_callback(0, c_uint64)
def _tell(handle: int) -> int:
    return _open_files[handle].tell()


@_callback(-1, c_int, c_uint64, c_int)
def _seek(handle: int, offset: int, whence: int) -> int:
    _open_files[handle].seek(ctypes.c_int64(offset).value, whence)
    return 0


@_callback(0, c_size_t, c_void_p, c_size_t, c_size_t)
def _read(handle: int, buffer: int, size: int, count: int) -> int:
    content = _open_files[handle].read(size * count)
    ctypes.memmove(buffer, content, len(content))
    return len(content) // max(size, 1)


@_callback(-1, c_int, c_int, POINTER(c_void_p), POINTER(c_uint64), POINTER(c_size_t))
def _read_multi_range(handle: int, count: int, buffers: Any, starts: Any, sizes: Any) -> int:
    """Read several byte ranges at once. GDAL calls this for all the TIFF blocks of one read."""
    contents = _open_files[handle].ranges(
        [(starts[at], starts[at] + sizes[at]) for at in range(count)]
    )
    for at, content in enumerate(contents):
        ctypes.memmove(buffers[at], np.frombuffer(content, np.uint8).ctypes.data, len(content))
    return 0 if list(map(len, contents)) == sizes[:count] else -1


@_callback(1, c_int)
def _eof(handle: int) -> int:
    return _open_files[handle].has_run_out


@_callback(0, c_int)
def _close(handle: int) -> int:
    del _open_files[handle]
    return 0
