"""Run a compiled kernel: give it scratch memory, and share out its units of work."""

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

# These three thresholds count the bytes that a kernel reads and writes.
# Less work ends before another thread can join in (benchmark "grid 100², 3×3/1, int64").
_PER_THREAD = 128 << 10
# Bands in this range repay their set-up and still balance the load (benchmark "YOLO SPPF").
_PER_BAND = 32 << 10, 512 << 10
# Each thread does at most this much in one native call, since Ctrl-C acts only between calls.
_PER_CALL = 256 << 20

# NumPy's ABI puts the data pointer first after the object header. `x.ctypes.data` takes as long
# as a whole small call.
DATA = object.__basicsize__
pointer_at = ctypes.c_size_t.from_address


def address(x: np.ndarray | None) -> int:
    return 0 if x is None else pointer_at(id(x) + DATA).value


def host() -> targets.Target:
    """Return the processor that kernels for this process are compiled for."""
    return targets.runnable(settings.cpu())


class Work(NamedTuple):
    """A kernel, and everything that it needs except its arrays."""

    key: Hashable  # the kernel's cache key; works with equal keys must have the same code
    define: Callable[[Module, str], None]
    sizes: np.ndarray
    units: int
    traffic: int  # bytes read and written in all
    scratch_bytes: int = 0  # how much scratch memory each thread needs
    # This many consecutive units reuse partial results, so one thread should take them together.
    block: int = 1


class Launch:
    """Compiles `work` and runs it on threads: those of `openmp_library` if that is given."""

    def __init__(self, work: Work, most_threads: int = 1, openmp_library: str = "") -> None:
        target = host()
        self._address = compiler.address_of(work.key, target, work.define)
        # The kernel holds only the address of the sizes, so keep the array alive.
        self._kernel, self._table = PROTOTYPE(self._address), work.sizes
        self._sizes, self._units = address(work.sizes), work.units
        self._scratch_bytes, self._target = work.scratch_bytes, target
        self.threads, self._band, self._per_call = _schedule(work, most_threads)
        borrows = openmp_library and self.threads > 1
        self._team = threads.openmp_team(openmp_library, most_threads, target) if borrows else None
        self._is_small = self.threads == 1 and 0 < self._units <= self._per_call

    def run(self, source: int, values: int, positions: int = 0, beside: int = 0) -> None:
        """Run the kernel on the arrays at these addresses, which `Pointers` describes."""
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
    """Return the number of threads, the units of work in a band, and the units in a native call."""
    units, traffic = max(work.units, 1), max(work.traffic, 1)
    count = max(min(most_threads, threads.MOST_THREADS, units, traffic // _PER_THREAD), 1)
    band_bytes = min(max(traffic // (16 * count), _PER_BAND[0]), _PER_BAND[1])
    band = ceil_div(units * band_bytes, traffic)
    # Round up to whole blocks, since splitting a block between bands repeats some of its work.
    block = min(work.block, ceil_div(units, count))
    band = ceil_div(band, block) * block
    return count, band, ceil_div(units * _PER_CALL, traffic * band) * band * count
