"""Raise an error for an array that would not fit in memory, before it is allocated."""

from __future__ import annotations

import ctypes
import os
import sys
from functools import cache
from math import prod

from . import cgroups


@cache
def memory_bytes() -> int:
    return int(min(_installed_bytes(), cgroups.memory_bytes()))


def _installed_bytes() -> int:
    if sys.platform == "win32":
        # MEMORYSTATUSEX is eight 64-bit words. The first holds its size, and the second the total.
        status = (ctypes.c_uint64 * 8)(64)
        if not ctypes.windll.kernel32.GlobalMemoryStatusEx(status):
            raise ctypes.WinError()
        return status[1]
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def check_fits(shape: tuple[int, ...], cell_bytes: int, advice: str) -> None:
    """Raise ValueError if an array of this shape would not fit in memory."""
    needed = prod(shape) * cell_bytes
    if needed > memory_bytes() or prod(filter(None, shape)) * cell_bytes >= 1 << 63:
        raise ValueError(
            f"a result of shape {shape} needs {_size(needed)}, and this machine has "
            f"{_size(memory_bytes())} of memory; {advice}"
        )


def _size(count: int) -> str:
    return f"{count >> 30:,} GiB" if count >> 33 else f"{count >> 20:,} MiB"
