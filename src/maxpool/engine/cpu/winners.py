"""A kernel that tests whether given cells are the maxima of the windows centred on them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..llvm.vector import INT, Module, Type, Value, Variable, minimum, select
from .runtime import signature
from .runtime.launch import Launch, Work, address

LANES = 16


def _define(module: Module, name: str, bits: int) -> None:
    """Emit the kernel that compares each given cell with every other cell in its window.

    It has no early exit, since that branch would cost more than finishing a small window.
    """
    cell, vector = Type("f", bits), Type("f", bits, LANES)
    with module.function(name, signature.PARAMETERS) as k:
        (sizes, cells, wins, places, lines, _), first, stop = signature.arguments(k)
        line_count, distance = signature.fields(sizes, 2)
        lanes, lane_bits = k.constant(Type("i", 32, LANES), range(LANES)), Type("u", LANES)

        def below(limit: Value) -> Value:
            return (lanes < minimum(limit, LANES)).view(lane_bits)

        with k.do_range(first, stop) as number:
            centre = cells + (places + number * INT.bytes).load(INT) * cell.bytes
            own, beaten = centre.load(cell), Variable(k.constant(lane_bits, 0))
            with k.do_range(0 - distance, distance + 1, LANES) as column:
                start = centre + column * cell.bytes
                earlier, later = Variable(k.constant(lane_bits, 0)), Variable(own.splat(LANES))
                with k.range(0, line_count) as line:
                    apart = (lines + line * INT.bytes).load(INT)
                    above, under = ((start + at).load(vector) for at in (0 - apart, apart))
                    earlier.set(earlier.get() | (above >= own).view(lane_bits))
                    later.set(select(under > later.get(), under, later.get()))
                beside = start.load(vector)
                lost = earlier.get() | ((later.get() > own) | (beside > own)).view(lane_bits)
                lost |= (beside >= own).view(lane_bits) & below(0 - column)
                beaten.set(beaten.get() | lost & below(distance + 1 - column))
            (wins + number).store(beaten.get().equals(0).view(Type("u", 1)).to(Type("u", 8)))


def winners(cells: np.ndarray, places: np.ndarray, distances: Sequence[int]) -> np.ndarray:
    """Return whether each cell at the flat indices `places` is the maximum of its own window.

    The window reaches `distances[i]` cells each way along axis `i`, and must lie inside `cells`. A
    neighbour that is NaN is ignored. The kernel may read one vector past the end of `cells`.
    """
    # This will hold the byte offset of each of the window's rows from its middle row.
    lines = np.zeros(1, np.int64)
    for distance, stride in zip(distances[:-1], cells.strides, strict=False):
        lines = np.add.outer(lines, np.arange(-distance, distance + 1) * stride).ravel()
    later_lines = lines[len(lines) // 2 + 1 :]
    sizes = np.array([len(later_lines), distances[-1]], np.int64)
    define, wins = partial(_define, bits=8 * cells.itemsize), np.empty(len(places), bool)
    traffic = len(places) * len(lines) * LANES * cells.itemsize
    work = Work((_define, cells.itemsize), define, sizes, len(places), traffic)
    Launch(work).run(*map(address, (cells, wins, places, later_lines)))
    return wins
