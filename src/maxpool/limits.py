"""Refuse impossible sizes before anything is allocated."""

from __future__ import annotations

import os
from functools import cache
from math import prod

_ASSUMED_MEMORY = 1 << 40  # where the system does not say


@cache
def memory_bytes() -> int:
    try:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError, OSError):
        return _ASSUMED_MEMORY


def check_fits(shape: tuple[int, ...], cell_bytes: int, advice: str) -> None:
    """ValueError if a result of this shape is larger than the machine's memory."""
    needed = prod(shape) * cell_bytes
    if needed > memory_bytes() or prod(filter(None, shape)) * cell_bytes >= 1 << 63:
        raise ValueError(
            f"a result of shape {shape} needs {needed >> 30:,} GiB, and this machine has "
            f"{memory_bytes() >> 30:,} GiB of memory; {advice}"
        )
