"""What every kernel is called with."""

from __future__ import annotations

import ctypes
from typing import Any, NamedTuple

from ...llvm.vector import INT, POINTER, Builder, Value


class Pointers(NamedTuple):
    """Each is an address in Python, and a value in a kernel. One that is not used is 0."""

    sizes: Any = 0  # a table of int64
    source: Any = 0
    values: Any = 0
    positions: Any = 0
    beside: Any = 0  # the side array: the mask, or an earlier pass's positions
    scratch: Any = 0  # the calling thread's own


# The pointers, then the first unit of work and the one after the last.
PARAMETERS = (POINTER,) * len(Pointers._fields) + (INT, INT)
PROTOTYPE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(PARAMETERS))


def arguments(k: Builder) -> tuple[Pointers, Value, Value]:
    """Those of a function that has the `PARAMETERS`."""
    *pointers, first, stop = k.arguments
    return Pointers(*pointers), first, stop


def fields(table: Value, count: int) -> list[Value]:
    """The first entries of a table of int64."""
    return [(table + i * INT.bytes).load(INT) for i in range(count)]
