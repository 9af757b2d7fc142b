"""A kernel that undoes HDF5's shuffle filter.

The filter stores the first byte of every value, then the second byte of every value, and so on. The
kernel interleaves those bytes again.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ..llvm.vector import Module, Type
from .runtime import signature
from .runtime.launch import Launch, Work, address

LANES = 32


def _define(module: Module, name: str, width: int) -> None:
    with module.function(name, signature.PARAMETERS) as k:
        (sizes, shuffled, out, *_), first, stop = signature.arguments(k)
        length, count, done = signature.fields(sizes, 3)
        with k.range(first, stop) as row, k.range(0, done, LANES) as at:
            planes, cells = shuffled + row * length, out + row * length
            parts = [(planes + at + count * i).load(Type("u", 8, LANES)) for i in range(width)]
            # Interleave pairs of vectors, doubling the element width each round.
            while len(parts) > 1:
                pairs = zip(parts[::2], parts[1::2], strict=True)
                picks = [lane // 2 + lane % 2 * LANES for lane in range(2 * LANES)]
                wider = Type("u", 2 * parts[0].type.bits, LANES)
                parts = [low.shuffle(picks, high).view(wider) for low, high in pairs]
            (cells + at * width).store(parts[0])


def prepare(width: int, rows: int, length: int) -> tuple[Callable[..., None], int]:
    """Compile a function that unshuffles `rows` contiguous rows of `length` bytes each.

    `width` is the item size in bytes: 2, 4 or 8. Return the function `f(shuffled, out)`, and how
    many values at the start of each row it restores. The caller must restore the rest, which are
    fewer than one vector.
    """
    count = length // width
    done = count - count % LANES
    define, sizes = partial(_define, width=width), np.array([length, count, done], np.int64)
    launch = Launch(Work((_define, width), define, sizes, rows, 2 * rows * length))
    return lambda shuffled, out: launch.run(address(shuffled), address(out)), done
