"""The general GPU kernel, for large, global, adaptive or empty windows.

A group of neighbouring threads loops over each window together, and then combines its partial
maxima through warp shuffles.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import product
from math import gcd
from typing import NamedTuple

from ....geometry import Axis, ceil_div
from ...llvm.vector import Value, maximum, minimum
from ...order import Best, Held, Order
from ..dims import INPUT, POSITIONS, VALUES, Pass
from ..spec import WARP, Kernel, power_of_two
from . import winners
from .memory import Shifts
from .thread import Thread

_LOADS = 8  # how many loads each thread issues before it waits for one
_MOST_CELLS = 64  # the most cells that one thread loads in a loop iteration
_SECTOR_BYTES = 32  # the smallest transfer from GPU memory


class Side(NamedTuple):
    """Describes how a GPU thread loops over its window along one axis."""

    # How many neighbouring outputs one thread computes along this axis. It exceeds 1 only for an
    # innermost axis that is not pooled, such as the channels of a channels-last image.
    tile: int
    dilation: int
    adaptive: bool
    overhangs: bool
    loads: int  # how many loads along this axis are unrolled into one loop iteration
    run: int  # how many consecutive cells of the window one vector load reads
    # True if the threads that cooperate on one window each load different cells along this axis.
    shared: bool


def offer(step: Pass, alignments: Sequence[int]) -> Kernel:
    dims, row = step.dims, step.dims[-1].axis
    lanes = [step.lanes(array, alignment) for array, alignment in enumerate(alignments)]
    width = max(lanes[INPUT], 1)
    if not isinstance(row, Axis) or row.dilation > 1:
        width = 1
    elif not row.is_identity:
        width = gcd(width, row.window, row.stride, row.before)
    # If the innermost axis is not pooled, each element of a vector load belongs to another output,
    # whose maximum needs its own registers. So limit a thread to 8 such outputs.
    width = min(width, 8) if row.is_identity else width
    tile, run = (width, 1) if row.is_identity else (1, width)
    sides, group = list[Side](), 1
    spare = max(min(_LOADS, _MOST_CELLS // width) // len(step.minima), 1)
    for at, dim in reversed(list(enumerate(dims))):
        a, is_row = dim.axis, at == len(dims) - 1
        loads = ceil_div(a.window, run if is_row else 1)
        apart = abs(dim.strides[INPUT]) * a.dilation * step.cell_bytes(INPUT)
        shared = at == max(step.tie_order, default=-1) and apart < _SECTOR_BYTES
        if shared:
            each = _LOADS if len(step.tie_order) == 1 else _LOADS // 2
            group = min(power_of_two(loads / each), WARP)
            loads = ceil_div(loads, group)
        loads = ceil_div(loads, ceil_div(loads, spare)) if loads <= 2 * spare else spare
        spare //= loads
        adaptive = not isinstance(a, Axis)
        overhangs = isinstance(a, Axis) and a.overhangs
        tile_here, run_here = (tile, run) if is_row else (1, 1)
        sides.insert(0, Side(tile_here, a.dilation, adaptive, overhangs, loads, run_here, shared))
    for array, most in ((INPUT, width), (VALUES, tile), (POSITIONS, tile)):
        lanes[array] = lanes[array] and gcd(lanes[array], most)
    if not all(dim.axis.always_occupied for dim in dims):
        step = step._replace(cells=step.cells._replace(masked=True))
    return Kernel.of(step, write, sides, lanes, group)


def write(thread: Thread) -> None:
    spec, k = thread.spec, thread.k
    sides: Sequence[Side] = spec.sides
    first = [place * side.tile for place, side in zip(thread.place, sides, strict=True)]
    windows = [_window(thread, at, number) for at, number in enumerate(first)]
    steps = winners.tap_steps(thread, [dim.window for dim in thread.dims])
    orders, channels = winners.orders(thread), range(sides[-1].tile)
    held = [[Held(order.nothing(0)) for _ in channels] for order in orders]
    with ExitStack() as loops:
        for window in windows if spec.cells.masked else ():
            loops.enter_context(k.when(window.low < window.high))
        taps = [_taps(thread, at, window, loops) for at, window in enumerate(windows)]
        cells = _load(thread, windows, taps, steps)
        for order, holders in zip(orders, held, strict=True):
            for holder, found in zip(holders, cells, strict=True):
                fresh = [order.candidates(raw.view(order.stored), tap) for raw, tap in found]
                holder.set(order.merge([holder.get(), order.merge(fresh, in_order=True)]))
    results: list[dict[Shifts, Best]] = []
    for order, holders in zip(orders, held, strict=True):
        results.append({})
        for channel, holder in enumerate(holders):
            best = _of_group(thread, order, holder.get())
            starts = [window.start for window in windows]
            starts[-1] += channel
            at = None if best.index is None else winners.position(thread, best.index, starts, steps)
            results[-1][(0,) * (len(sides) - 1) + (channel,)] = order.result(best, at)
    with k.when(thread.has_work & thread.member.equals(0)):
        winners.store(thread, results, first, [side.tile for side in sides])


class _Window(NamedTuple):
    """Where a window starts along one axis, and which of its cells are inside the array."""

    start: Value  # the array coordinate of the window's first cell, which may be in the padding
    low: Value  # the first position within the window that is inside the array
    high: Value  # one past the last position within the window that is inside the array


def _window(thread: Thread, at: int, number: Value) -> _Window:
    side, dim, zero = thread.spec.sides[at], thread.dims[at], thread.number(0)
    if side.adaptive:
        start = thread.divided(number * dim.size, at)
        stop = thread.divided((number + 1) * dim.size + dim.length - 1, at)
        return _Window(start, zero, stop - start)
    if not side.overhangs:
        return _Window(number * dim.stride, zero, dim.window)
    start = number * dim.stride - dim.before
    low, high = (
        maximum(edge - start + side.dilation - 1, 0) // side.dilation for edge in (zero, dim.size)
    )
    return _Window(start, low, minimum(high, dim.window))


def _taps(thread: Thread, at: int, window: _Window, loops: ExitStack) -> list[Value]:
    """Emit the start of the loop over a window's cells along axis `at`; `loops` will end it.

    Return the positions within the window that one iteration loads. A load that would pass the end
    of the window repeats the window's last load instead.
    """
    side = thread.spec.sides[at]
    if at not in thread.spec.tie_order:
        return [window.low]
    apart = side.run * (thread.spec.group if side.shared else 1)
    first = loops.enter_context(thread.k.do_range(window.low, window.high, apart * side.loads))
    own, last = first + thread.member * side.run if side.shared else first, window.high - side.run
    return [minimum(own + load * apart, last) for load in range(side.loads)]


def _load(
    thread: Thread, windows: Sequence[_Window], taps: Sequence[list[Value]], steps: Sequence
) -> list[list[tuple[Value, Value]]]:
    """Emit the loads for one iteration of the loop over a window.

    For each channel, return a list of (value, flat position within the window) pairs. The list is
    in row-major order, so that the first of equal values wins.
    """
    source, sides, order = thread.array(INPUT), thread.spec.sides, thread.spec.tie_order
    origin = sum(w.start * stride for w, stride in zip(windows, source.strides, strict=True))
    found = []
    for loads in product(*(range(len(taps[at])) for at in order)):
        offset, number = thread.number(origin), thread.number(0)
        for at, load in zip(order, loads, strict=True):
            offset += taps[at][load] * (source.strides[at] * sides[at].dilation)
            number += taps[at][load] * steps[at]
        words = source.load(offset)
        for lane in range(source.lanes):
            rank = [(n, lane if at == len(sides) - 1 else 0) for at, n in zip(order, loads)]  # noqa: B905
            found.append((rank, lane, source.cell(words, lane), number + steps[-1] * lane))
    found.sort(key=lambda each: each[0])
    tile = sides[-1].tile
    return [[(raw, n) for _, lane, raw, n in found if lane % tile == c] for c in range(tile)]


def _of_group(thread: Thread, order: Order, best: Best) -> Best:
    for bit in range(thread.spec.group.bit_length() - 1):
        theirs = (thread.from_partner(part, 1 << bit) for part in best if part is not None)
        best = order.merge([best, Best(*theirs)])
    return best
