"""Generated code checks no bounds, so tests run it between unreadable pages.

One stray byte, in the input, the results or the scratch memory, ends the process.
"""

import ctypes
import math
import mmap
import sys
from contextlib import contextmanager
from unittest import mock

import awkward
import numpy as np


def _forbid(page):
    address, size = ctypes.c_void_p(page.ctypes.data), ctypes.c_size_t(page.size)
    if sys.platform == "win32":
        no_access, before = 1, ctypes.byref(ctypes.c_uint32())
        assert ctypes.windll.kernel32.VirtualProtect(address, size, no_access, before)
    else:
        assert ctypes.CDLL(None).mprotect(address, size, 0) == 0


def guarded_bytes(count, at_end):
    """Memory that ends, or begins, at an unreadable page. It reads as very large numbers."""
    page = mmap.PAGESIZE
    inner = -(-count // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for edge in (memory[:page], memory[-page:]):
        _forbid(edge)
    memory[page:-page] = 0x7B
    return memory[page + (inner - count) * at_end :][:count]


def guarded_copy(x, at_end):
    if np.ma.isMaskedArray(x):
        return np.ma.MaskedArray(guarded_copy(x.data, at_end), guarded_copy(x.mask, at_end))
    reaches = [(size - 1) * step for size, step in zip(x.shape, x.strides, strict=True)]
    memory = guarded_bytes(sum(map(abs, reaches)) + x.itemsize, at_end)
    copy = np.ndarray(x.shape, x.dtype, memory, -sum(r for r in reaches if r < 0), x.strides)
    copy[...] = x
    return copy


@contextmanager
def guarded_allocations(at_end):
    """Results and scratch memory come from `np.empty`."""

    def empty(shape, dtype=float):
        count = math.prod(np.ravel(shape).tolist()) * np.dtype(dtype).itemsize
        return np.ndarray(shape, dtype, guarded_bytes(count, at_end))

    with mock.patch.object(np, "empty", empty):
        yield


def check_between_guards(x, thread_counts, by_ranks=False, compact=False, **options):
    wanted = awkward.expected(x, by_ranks, **options)
    options["compact"] = compact
    for turn, threads in enumerate(thread_counts):
        with guarded_allocations(at_end=turn % 2):
            awkward.check(guarded_copy(x, at_end=turn % 2), threads, wanted, **options)
