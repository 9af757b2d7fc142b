"""Compare candidates and store the maxima and their positions, for both forward GPU kernels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...llvm.targets import Traits
from ...llvm.vector import Number, Value, minimum
from ...order import Best, Order, order_for
from ..dims import INPUT, POSITIONS, VALUES
from .memory import Array, Shifts, Tile
from .thread import Thread

_TRAITS = Traits(native_nan=True, native_half=True, compares_halves=True)


def orders(thread: Thread) -> list[Order]:
    """Return the comparison rule for each output: one, or two for minima and maxima together."""
    each = (thread.spec.cells._replace(minimum=low) for low in thread.spec.minima)
    return [order_for(thread.k, cells, _TRAITS, thread.totals.nodata) for cells in each]


def tap_steps(thread: Thread, windows: Sequence[Number]) -> list[Number]:
    """Return the row-major strides of a window of shape `windows`, with 0 for unpooled axes."""
    steps: list[Number] = [0] * len(windows)
    step: Number = 1
    for at in reversed(thread.spec.tie_order):
        steps[at], step = step, step * windows[at]
    return steps


def position(thread: Thread, tap: Value, starts: Sequence[Value], steps: Sequence[Number]) -> Value:
    """Convert `tap`, the maximum's flat position within its window, to the position to store.

    That is a flat index into the input or an offset within the window, as the call asks. The window
    begins at the coordinates `starts`.
    """
    spec = thread.spec
    if not spec.indexed and not spec.earlier_bits:
        return tap
    taps: list[Number] = [0] * len(starts)
    for at in spec.tie_order:
        taps[at] = tap if at == spec.tie_order[-1] else tap // steps[at]
        tap = tap - taps[at] * steps[at]
    cells = [s + t * side.dilation for s, t, side in zip(starts, taps, spec.sides, strict=True)]
    counted = zip(thread.dims, cells if spec.indexed else taps, spec.weighted, strict=True)
    found = thread.number(sum(dim.weight * n for dim, n, weighted in counted if weighted))
    if not spec.earlier_bits:
        return found
    strides = thread.array(INPUT).strides
    offset = thread.number(sum(cell * step for cell, step in zip(cells, strides, strict=True)))
    # Clamp the load: an empty window, or one past the edge, may point outside the array.
    unsigned = offset.type.of("u")
    offset = minimum(offset.view(unsigned), thread.totals.last_cell.to(unsigned))
    earlier = Array(thread.pointers.earlier, spec.earlier_bits, 1)
    return found + earlier.load(offset)[0].to(thread.type)


def store(
    thread: Thread,
    results: Sequence[Mapping[Shifts, Best]],
    corner: Sequence[Value],
    safe: Sequence[int],
) -> None:
    for more, found in enumerate(results):
        values = {at: best.value for at, best in found.items()}
        Tile(thread.array(VALUES, bool(more)), corner, safe).write(values)
        positions = {at: best.index for at, best in found.items() if best.index is not None}
        if positions:
            Tile(thread.array(POSITIONS, bool(more)), corner, safe).write(positions)
