"""Run a compiled kernel: allocate its scratch memory, and divide its work among threads.

Every kernel is a parallel loop. One iteration, such as one output row, is called a unit, and each
call of the kernel runs a range of units.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from .... import settings
from ....geometry import ceil_div
from ...llvm import compiler, targets
from ...llvm.vector import Module
from . import threads
from .signature import PROTOTYPE

# Each thread must get at least this many bytes to read and write. A smaller job is over before
# another thread can start on it (benchmark "grid 100², 3×3/1, int64").
_PER_THREAD = 128 << 10
# Threads take loop iterations in batches. These are the fewest and the most bytes that one batch
# should read and write: a smaller batch would not repay its set-up, and a larger one would balance
# the load badly (benchmark "YOLO SPPF").
_PER_BAND = 32 << 10, 512 << 10
# Each thread reads and writes at most about this many bytes in one native call, because Python can
# handle Ctrl-C only between calls.
_PER_CALL = 256 << 20

# This is the byte offset of the data pointer in an ndarray object: NumPy's ABI puts it right after
# the object header. It is read directly because `x.ctypes.data` takes as long as pooling a small
# array.
DATA = object.__basicsize__
pointer_at = ctypes.c_size_t.from_address


def address(x: np.ndarray | None) -> int:
    return 0 if x is None else pointer_at(id(x) + DATA).value


def host() -> targets.Target:
    """Return the processor that kernels for this process are compiled for."""
    return targets.runnable(settings.cpu())


class Work(NamedTuple):
    """A kernel, and everything that it needs except its arrays."""

    key: Hashable  # the compiled kernel's cache key; equal keys must mean identical generated code
    define: Callable[[Module, str], None]
    sizes: np.ndarray
    units: int
    traffic: int  # the total number of bytes that the kernel reads and writes
    scratch_bytes: int = 0  # how much scratch memory each thread needs
    # This many consecutive iterations of the kernel's parallel loop share partial results, so they
    # should go to the same thread.
    block: int = 1


class Launch:
    """Compiles the kernel of `work`, and runs it on up to `most_threads` threads.

    If `openmp_library` names a shared library, the kernel runs on that library's OpenMP threads.
    """

    def __init__(self, work: Work, most_threads: int = 1, openmp_library: str = "") -> None:
        target = host()
        self._address = compiler.address_of(work.key, target, work.define)
        # The kernel is passed a raw pointer to the array `work.sizes`, so keep a reference that
        # stops the array from being freed.
        self._kernel, self._table = PROTOTYPE(self._address), work.sizes
        self._sizes, self._units = address(work.sizes), work.units
        self._scratch_bytes, self._target = work.scratch_bytes, target
        self.threads, self._band, self._per_call = _schedule(work, most_threads)
        borrows = openmp_library and self.threads > 1
        self._team = threads.openmp_team(openmp_library, most_threads, target) if borrows else None
        self._is_small = self.threads == 1 and 0 < self._units <= self._per_call

    def run(self, source: int, values: int, positions: int = 0, beside: int = 0) -> None:
        """Run the kernel on the arrays at these memory addresses, where 0 means unused.

        `source` is the input, `values` the output, and `positions` the argmax positions. `beside`
        is an extra input: a mask, or the argmax positions from pooling along other axes.
        """
        scratch = 0
        if self._scratch_bytes:
            memory = np.empty(self._scratch_bytes * self.threads, np.uint8)
            scratch = address(memory)
        if self._is_small:
            self._kernel(self._sizes, source, values, positions, beside, scratch, 0, self._units)
            return
        arrays = source, values, positions, beside
        for first in range(0, self._units, self._per_call):
            stop = min(first + self._per_call, self._units)
            if self.threads == 1:
                self._kernel(self._sizes, *arrays, scratch, first, stop)
                continue
            (self._team or threads.thread_pool(self._target)).run(
                self._address, self._sizes, *arrays, scratch, self._scratch_bytes,
                first, stop, self._band, self.threads,
            )  # fmt: skip


def _schedule(work: Work, most_threads: int) -> tuple[int, int, int]:
    """Decide how to divide the iterations of a kernel's parallel loop among threads.

    Return the number of threads, the iterations that a thread claims at a time, and the iterations
    that all threads together run in one native call.
    """
    units, traffic = max(work.units, 1), max(work.traffic, 1)
    count = max(min(most_threads, threads.MOST_THREADS, units, traffic // _PER_THREAD), 1)
    band_bytes = min(max(traffic // (16 * count), _PER_BAND[0]), _PER_BAND[1])
    band = ceil_div(units * band_bytes, traffic)
    # Each group of `work.block` consecutive loop iterations shares partial results, which would be
    # computed twice if two threads split the group. So hand the threads whole groups.
    block = min(work.block, ceil_div(units, count))
    band = ceil_div(band, block) * block
    return count, band, ceil_div(units * _PER_CALL, traffic * band) * band * count
