"""A kernel that transposes planes of bytes into cells, as HDF5's shuffle filter needs undone."""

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
        (sizes, planes, cells, *_), first, stop = signature.arguments(k)
        (count,) = signature.fields(sizes, 1)
        with k.do_range(first * LANES, stop * LANES, LANES) as at:
            parts = [(planes + at + count * i).load(Type("u", 8, LANES)) for i in range(width)]
            while len(parts) > 1:  # interleave neighbours, in units that double
                pairs = zip(parts[::2], parts[1::2], strict=True)
                picks = [lane // 2 + lane % 2 * LANES for lane in range(2 * LANES)]
                wider = Type("u", 2 * parts[0].type.bits, LANES)
                parts = [low.shuffle(picks, high).view(wider) for low, high in pairs]
            (cells + at * width).store(parts[0])


def prepare(width: int, count: int) -> Callable[[np.ndarray, np.ndarray], None] | None:
    """A function from bytes of shape (width, count) into ones of (count, width), both dense."""
    if width not in (2, 4, 8) or count < LANES:
        return None
    sizes, done = np.array([count], np.int64), count - count % LANES
    define = partial(_define, width=width)
    launch = Launch(Work((_define, width), define, sizes, count // LANES, 2 * width * count))

    def unshuffle(planes: np.ndarray, cells: np.ndarray) -> None:
        launch.run(address(planes), address(cells))
        cells[done:] = planes[:, done:].T

    return unshuffle
