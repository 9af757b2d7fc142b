"""The function signature that all compiled CPU kernels share."""

from __future__ import annotations

import ctypes
from typing import Any, NamedTuple

from ...llvm.vector import INT, POINTER, Builder, Value


class Pointers(NamedTuple):
    """The pointers to the arrays that a CPU kernel takes as arguments.

    A field is an integer address when Python calls a kernel, and an LLVM IR `Value` while a
    kernel's code is being generated. An unused pointer is 0.
    """

    sizes: Any = 0  # a table of int64 sizes that the kernel reads at run time
    source: Any = 0
    values: Any = 0
    positions: Any = 0
    # A second input array: the mask of missing cells or, if pooling takes several passes, the
    # argmax positions that the previous pass found.
    beside: Any = 0
    scratch: Any = 0  # working memory that only the calling thread uses


# Every kernel is a parallel loop. It takes the `Pointers`, and then the start and stop of the range
# of iterations that it should run.
PARAMETERS = (POINTER,) * len(Pointers._fields) + (INT, INT)
PROTOTYPE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(PARAMETERS))


def arguments(k: Builder) -> tuple[Pointers, Value, Value]:
    """Return the arguments of the kernel that `k` is building, as LLVM IR values.

    They are the array pointers, and the start and stop of the loop iterations that one call runs.
    """
    *pointers, first, stop = k.arguments
    return Pointers(*pointers), first, stop


def fields(table: Value, count: int) -> list[Value]:
    """Load the first `count` entries of a table of int64."""
    return [(table + i * INT.bytes).load(INT) for i in range(count)]
