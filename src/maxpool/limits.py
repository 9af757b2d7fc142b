"""Refuse impossible sizes before anything is allocated."""

from __future__ import annotations

import os
from functools import cache
from math import prod

from . import cgroups

_ASSUMED_MEMORY = 1 << 40  # used if the system does not report its memory


@cache
def memory_bytes() -> int:
    try:
        installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError, OSError):
        installed = _ASSUMED_MEMORY
    return int(min(installed, cgroups.memory_bytes()))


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
