"""The GPU kernel for small windows. Each thread pools a patch of adjacent windows in registers.

There is no shared memory. The L1 cache serves the cells that neighbouring patches both need.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import product
from math import gcd, prod
from typing import NamedTuple

from ....geometry import Axis, ceil_div
from ...llvm.vector import Number, Value, maximum
from ...order import Best, Order
from ..dims import INPUT, POSITIONS, VALUES, Pass, with_aligned_rows
from ..spec import Kernel, power_of_two
from . import winners
from .memory import Shifts, Tile, safe_shifts
from .thread import Thread

# The most input cells that one thread loads. The limit bounds register use and compile time.
_MOST_CELLS = 200
# If neighbouring threads would read further apart than this, the kernel in `groups.py` is faster.
_MOST_STEP_BYTES = 64
_ENOUGH_BYTES = 64  # Each thread must load this many bytes at once to saturate the memory bus.
_ENOUGH_WINDOWS = 16


class Side(NamedTuple):
    """The adjacent pooling windows that one GPU thread computes, along one axis.

    `safe_cells` and `safe_windows` count the inputs and outputs that need no bounds check.
    """

    tile: int  # how many adjacent pooling windows one GPU thread computes along this axis
    window: int
    stride: int
    dilation: int
    before: int
    safe_cells: int
    safe_windows: int


def offer(step: Pass, alignments: Sequence[int]) -> Kernel | None:
    if not all(isinstance(dim.axis, Axis) and dim.axis.always_occupied for dim in step.dims):
        return None
    row, cell_bytes = step.dims[-1].axis, step.cell_bytes(INPUT)
    if row.window > 1 and row.stride * cell_bytes > _MOST_STEP_BYTES:
        return None
    if row.stride * cell_bytes <= _MOST_STEP_BYTES // 4:
        step = with_aligned_rows(step)
    lanes = [step.lanes(array, alignment) for array, alignment in enumerate(alignments)]
    if not (tiles := _tiles(step, max(lanes[INPUT], 1))):
        return None
    sides = []
    for dim, tile in zip(step.dims, tiles, strict=True):
        a, count = dim.axis, ceil_div(dim.axis.length, tile)
        needed = (tile - 1) * a.stride + a.span - a.before
        cells = safe_shifts(a.size, tile * a.stride, count, needed, a.before)
        windows = safe_shifts(a.length, tile, count, tile)
        sides.append(Side(tile, a.window, a.stride, a.dilation, a.before, cells, windows))
    for array, run in ((INPUT, row.stride), (VALUES, 1), (POSITIONS, 1)):
        lanes[array] = lanes[array] and gcd(lanes[array], tiles[-1] * run)
    return Kernel.of(step, write, sides, lanes)


def _tiles(step: Pass, lanes: int) -> list[int] | None:
    """Choose how many adjacent windows one GPU thread computes along each axis.

    Return None if even one window has too many cells for a thread. A thread's windows are one
    vector wide, so that a warp's accesses coalesce, and a few rows high.
    """
    axes, cell_bytes = [dim.axis for dim in step.dims], step.cell_bytes(INPUT)
    row, tiles = axes[-1], [1] * len(axes)
    most_cells = _MOST_CELLS // len(step.minima) // ceil_div(cell_bytes, 4)

    def fits() -> bool:
        pairs = zip(tiles, axes, strict=True)
        return prod(min(t * a.window, (t - 1) * a.stride + a.span) for t, a in pairs) <= most_cells

    def doubles(at: int, most_windows: int) -> bool:
        tiles[at] *= 2
        if tiles[at] <= axes[at].length and prod(tiles) <= most_windows and fits():
            return True
        tiles[at] //= 2
        return False

    tiles[-1] = max(lanes // gcd(lanes, row.stride), 4 if row.window > 4 * row.stride else 1)
    window_bytes = prod(min(a.stride, a.window) for a in axes) * cell_bytes
    if step.cells.index_bits and window_bytes < _ENOUGH_BYTES:
        # Keep the row short enough that one 16-byte store writes its argmax positions. Two stores
        # would each fill only part of every 32-byte memory sector.
        tiles[-1] = min(tiles[-1], 16 // step.cell_bytes(POSITIONS))
    while not fits():
        if tiles[-1] == 1:
            return None
        tiles[-1] //= 2
    wanted = {
        at: min(max(power_of_two(a.window / a.stride / 2), 4 if a.stride == 1 else 2), 16)
        for at, a in enumerate(axes[:-1])
        if a.window > a.stride and a.stride % a.dilation == 0
    }
    while any([tiles[at] < most and doubles(at, 8 * most) for at, most in wanted.items()]):  # noqa: C419
        pass
    for at in reversed(range(len(axes) - 1)):
        while prod(tiles) * window_bytes < _ENOUGH_BYTES and doubles(at, _ENOUGH_WINDOWS):
            pass
    return tiles


def write(thread: Thread) -> None:
    sides: Sequence[Side] = thread.spec.sides
    first = [place * side.tile for place, side in zip(thread.place, sides, strict=True)]
    corner = [window * side.stride for window, side in zip(first, sides, strict=True)]
    orders = winners.orders(thread)
    source = Tile(thread.array(INPUT), corner, [side.safe_cells for side in sides])
    patches = (_Patch(thread, source, corner, order) for order in orders)
    windows = list(product(*(range(side.tile) for side in sides)))
    results = [{window: patch.result(window) for window in windows} for patch in patches]
    winners.store(thread, results, first, [side.safe_windows for side in sides])


class _Patch:
    """Emits the code that finds the maximum of each window that one GPU thread computes.

    Cell positions (taps) are counted from the thread's first window, so each is a compile-time
    constant.
    """

    def __init__(self, thread: Thread, source: Tile, corner: Sequence[Value], order: Order) -> None:
        self._thread, self._source, self._corner, self._order = thread, source, corner, order
        self._sides: Sequence[Side] = thread.spec.sides
        self._steps = winners.tap_steps(thread, [side.window for side in self._sides])
        worst = thread.k.constant(order.stored, order.worst_bits)
        self._padding = order.nodata if order.cells.skips else worst
        self._best = cache(self._merged)

    def _tap(self, shifts: Sequence[int]) -> Value:
        parts = zip(shifts, self._sides, self._steps, strict=True)
        return self._thread.number(sum((n + s.before) // s.dilation * step for n, s, step in parts))

    def _merged(self, box: tuple[range, ...]) -> Best:
        at = next((at for at in self._thread.spec.tie_order if len(box[at]) > 1), None)
        if at is None:
            shifts = tuple(cells.start for cells in box)
            raw = self._source.read(shifts, self._padding).view(self._order.stored)
            return self._order.candidates(raw, self._tap(shifts))
        # If the axis is cut into blocks as long as a window, each window is a suffix of one block
        # and a prefix of the next (van Herk, Gil and Werman). `_best` is memoized, so overlapping
        # windows share those partial maxima.
        cells, side = box[at], self._sides[at]
        to_block_end = side.window - (cells.start + side.before) // side.dilation % side.window
        cut = to_block_end if to_block_end < len(cells) else 1 if to_block_end == len(cells) else -1
        halves = ((*box[:at], part, *box[at + 1 :]) for part in (cells[:cut], cells[cut:]))
        return self._order.merge([self._best(half) for half in halves], in_order=True)

    def result(self, window: Shifts) -> Best:
        sides = self._sides
        shifts = [n * side.stride - side.before for n, side in zip(window, sides, strict=True)]
        box = (range(n, n + s.window * s.dilation, s.dilation) for n, s in zip(shifts, sides))  # noqa: B905
        best = self._best(tuple(box))
        if best.index is None:
            return self._order.result(best, None)
        starts = [corner + shift for corner, shift in zip(self._corner, shifts, strict=True)]
        tap, first_real = best.index - self._tap(shifts), 0
        # If every cell of a window has the type's lowest value (highest, for minima), the padding
        # before the array wins the tie. Report the window's first real cell instead.
        for shift, start, side, step in zip(shifts, starts, sides, self._steps, strict=True):
            if shift < 0:
                padded: Number = maximum(side.dilation - 1 - start, 0) // side.dilation
                first_real += padded * step  # type: ignore[assignment]
        if isinstance(first_real, Value):
            tap = maximum(tap, first_real)
        return self._order.result(best, winners.position(self._thread, tap, starts, self._steps))
