"""A file system for GDAL that reads remote objects, through its C interface for plugins.

rasterio's `opener` would do, but it works on one thread only, misses world files, and cannot
report a failed request for several ranges.
"""

from __future__ import annotations

import ctypes
import ctypes.util
import os
import re
import struct
import sys
import threading
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import rasterio._base
from rasterio.io import MemoryFile

from ...storage.remote import sites

_PREFIX = b"/vsimaxpool/"  # GDAL keeps the pointer
_PICTURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"\x89PNG", b"\xff\xd8\xff", b"\0\0\0\x0cjP")
_PLACING = re.compile(r"\.(wld|tab|\w{2,4}w)$", re.IGNORECASE)  # world files, and MapInfo's
# The start of VSIFilesystemPluginCallbacksStruct, to which GDAL only ever appends.
_SLOTS = (
    *("user_data", "stat", "unlink", "rename", "mkdir", "rmdir", "read_dir", "open", "tell"),
    *("seek", "read", "read_multi_range", "get_range_status", "eof", "write", "flush"),
    *("truncate", "close"),
)
_SAMPLE_BYTES = 0x1357

_installing = threading.Lock()
_callbacks: dict[str, Any] = {}
_files: dict[int, sites.RemoteFile] = {}
_numbers = count(1)


def served(path: str) -> str:
    """The name under which GDAL finds a site's `path`, and the files beside it."""
    with _installing:
        _install()
    return _PREFIX.decode() + path.lstrip("/")


@cache
def _gdal() -> Any:
    """The very library that rasterio has loaded."""
    path: Any = rasterio._base.__file__
    if sys.platform == "win32":  # which does not search a module's own libraries for a name
        bundled = Path(path).parents[1].glob("rasterio.libs/gdal*.dll")
        path = next(map(str, bundled), None) or ctypes.util.find_library("gdal")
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
    """A plain file's `struct stat`, which differs between systems, up to its size."""
    with MemoryFile(bytes(_SAMPLE_BYTES)) as sample:
        _gdal().VSIStatL(sample.name.encode(), described := ctypes.create_string_buffer(512))
    return described.raw[: described.raw.index(struct.pack("q", _SAMPLE_BYTES))]


def _callback(failed: Any, result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], None]:
    """No error can pass through GDAL. The site keeps it, and its `guard` raises it afterwards."""

    def register(function: Callable[..., Any]) -> None:
        def call(handle: int | None, *others: Any) -> Any:
            file = _files.get(handle or 0)
            try:
                return function(file, *others) if file else function(*others)
            except OSError:
                return failed
            except BaseException as error:  # such as Ctrl-C
                site = file.site if file else sites.site_of(os.fsdecode(others[0]))
                site.interruption = error
                return failed

        _callbacks[function.__name__[1:]] = ctypes.CFUNCTYPE(result, c_void_p, *arguments)(call)

    return register


def _found(name: bytes) -> sites.Object:
    """Beside a TIFF, PNG or JPEG, GDAL tries a dozen vendors' names, at a request for each."""
    site = sites.site_of(path := os.fsdecode(name))
    url, is_picture = site.url_of(path), site.object(site.url).read(0, 8).startswith(_PICTURES)
    is_likely = site.has_asked(url) or _PLACING.search(path)
    if (is_likely or not is_picture) and (found := site.find(url)):
        return found
    raise FileNotFoundError(path)


@_callback(-1, c_int, c_char_p, c_void_p, c_int)
def _stat(name: bytes, described: int, flags: int) -> int:
    content = _stat_start() + struct.pack("q", _found(name).size)
    ctypes.memmove(described, content, len(content))
    return 0


@_callback(None, c_void_p, c_char_p, c_int)
def _read_dir(name: bytes, most: int) -> None:
    """Without a list, GDAL asks for each file that it wants."""


@_callback(None, c_void_p, c_char_p, c_char_p)
def _open(name: bytes, mode: bytes) -> int | None:
    if not mode.startswith(b"r") or b"+" in mode:
        return None
    file = sites.RemoteFile(_found(name), os.fsdecode(name))
    _files[number := next(_numbers)] = file
    file.handle = number
    return number


@_callback(0, c_uint64)
def _tell(file: sites.RemoteFile) -> int:
    return file.tell()


@_callback(-1, c_int, c_uint64, c_int)
def _seek(file: sites.RemoteFile, offset: int, whence: int) -> int:
    file.seek(ctypes.c_int64(offset).value, whence)
    return 0


@_callback(0, c_size_t, c_void_p, c_size_t, c_size_t)
def _read(file: sites.RemoteFile, buffer: int, size: int, count: int) -> int:
    content = file.read(size * count)
    ctypes.memmove(buffer, content, len(content))
    return len(content) // max(size, 1)


@_callback(-1, c_int, c_int, POINTER(c_void_p), POINTER(c_uint64), POINTER(c_size_t))
def _read_multi_range(
    file: sites.RemoteFile, count: int, buffers: Any, starts: Any, sizes: Any
) -> int:
    """All the blocks of a TIFF that one read needs."""
    contents = file.ranges([(starts[at], starts[at] + sizes[at]) for at in range(count)])
    for at, content in enumerate(contents):
        ctypes.memmove(buffers[at], np.frombuffer(content, np.uint8).ctypes.data, len(content))
    return 0 if list(map(len, contents)) == sizes[:count] else -1


@_callback(1, c_int)
def _eof(file: sites.RemoteFile) -> int:
    return file.has_run_out


@_callback(0, c_int)
def _close(file: sites.RemoteFile) -> int:
    del _files[file.handle]
    return 0
