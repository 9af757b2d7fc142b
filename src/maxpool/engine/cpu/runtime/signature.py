"""The function signature that all compiled CPU kernels share."""

from __future__ import annotations

import ctypes
from typing import Any, NamedTuple

from ...llvm.vector import INT, POINTER, Builder, Value


class Pointers(NamedTuple):
    """The arrays that a kernel is given: addresses in Python, `Value`s in a kernel, 0 if unused."""

    sizes: Any = 0  # a table of int64 sizes that the kernel reads at run time
    source: Any = 0
    values: Any = 0
    positions: Any = 0
    beside: Any = 0  # an extra input: the mask, or the previous pass's positions
    scratch: Any = 0  # working memory that only the calling thread uses


# Every kernel is a parallel loop. It takes the `Pointers`, and then the start and stop of the range
# of iterations that it should run.
PARAMETERS = (POINTER,) * len(Pointers._fields) + (INT, INT)
PROTOTYPE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(PARAMETERS))


def arguments(k: Builder) -> tuple[Pointers, Value, Value]:
    """Return a kernel's array pointers, and the start and stop of the loop range it must run."""
    *pointers, first, stop = k.arguments
    return Pointers(*pointers), first, stop


def fields(table: Value, count: int) -> list[Value]:
    """Load the first `count` entries of a table of int64."""
    return [(table + i * INT.bytes).load(INT) for i in range(count)]
