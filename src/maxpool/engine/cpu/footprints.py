"""The kernel for a maximum filter with an arbitrary footprint, such as a disk.

The filter runs as a few passes, each of which takes the maximum of some shifted arrays. The kernel
reads the passes from a table, so one compiled kernel serves every footprint.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...geometry import ceil_div
from ..call import Call
from ..cell_type import CellType
from ..llvm import targets
from ..llvm.vector import INT, Module, Value, select
from ..order import Order, order_for
from ..runs import MOST_TAPS, Merge, loads
from .choice import lanes_of
from .runtime import signature
from .runtime.launch import Launch, Work, address, host
from .spec import power_of_two

# The input is processed in chunks of about this many bytes, so that the two scratch buffers for
# intermediate results stay in the L1 cache.
_LINE_BYTES = 4 << 10
# A pass takes the maximum of several shifted arrays. The kernel has an unrolled loop for each of
# these numbers of arrays.
_TAP_COUNTS = 2, 3, 4, 5, 6, MOST_TAPS


class _Sizes(NamedTuple):
    """The header of the int64 table that the kernel reads at run time.

    One record follows for each pass. It holds the number of operands, the number of extra cells to
    compute for later passes, and then a (source, offset) pair for each operand.
    """

    count: Any  # the number of cells in the result
    # The result is computed in chunks of this many cells. The last chunk also takes the remainder.
    stretch: Any
    passes: Any
    pitch: Any  # the distance in bytes between the two scratch buffers


_PASS_FIELDS = 2 + 2 * MOST_TAPS


def prepare(
    call: Call, passes: list[Merge], count: int
) -> Callable[[np.ndarray, np.ndarray], None]:
    """Return a function `f(x, out)` that applies a footprint filter to the flattened array `x`.

    The filter is given as `passes`, and the function writes `count` cells to `out`.
    """
    target, cells = host(), CellType.for_call(call, 1)
    lanes = power_of_two(min(lanes_of(cells, target), count))
    cell_bytes, extra = call.dtype.itemsize, passes[0].extra
    stretch = min(max(_LINE_BYTES // cell_bytes, ceil_div(4 * extra, lanes) * lanes), count)
    pitch = ceil_div((stretch + count % stretch + extra) * cell_bytes, 64) * 64
    table = [*_Sizes(count, stretch, len(passes), pitch)]
    for taps, more in passes:
        repeated = (taps * MOST_TAPS)[:MOST_TAPS]
        looped = min(number for number in _TAP_COUNTS if number >= len(taps))
        table += [looped, more, *(field for tap in repeated for field in tap)]
    work = Work(
        ("footprint", cells, lanes),
        partial(_define, cells=cells, traits=target.traits, lanes=lanes),
        np.array(table, np.int64),
        units=count // stretch,
        traffic=count * cell_bytes * max(loads(passes) // 4, 2),
        scratch_bytes=2 * pitch + 64,
    )
    launch = Launch(work, call.threads or 1)
    return lambda x, out: launch.run(address(x), address(out))


def _define(module: Module, name: str, cells: CellType, traits: targets.Traits, lanes: int) -> None:
    with module.function(name, signature.PARAMETERS) as k:
        pointers, first, stop = signature.arguments(k)
        sizes = _Sizes(*signature.fields(pointers.sizes, len(_Sizes._fields)))
        order, cell_bytes = order_for(k, cells, traits, k.value(0)), cells.bits // 8
        scratch = pointers.scratch + (0 - pointers.scratch.view(INT) & 63)
        with k.do_range(first, stop) as unit, k.do_range(0, sizes.passes) as number:
            start = unit * sizes.stretch
            left = sizes.count - start
            count = select(left < 2 * sizes.stretch, left, sizes.stretch)
            entry = pointers.sizes + (number * _PASS_FIELDS + len(sizes)) * INT.bytes
            source, result = (at + start * cell_bytes for at in (pointers.source, pointers.values))
            line, spare = (
                scratch + (iteration & 1) * sizes.pitch for iteration in (number, number + 1)
            )
            written = select(number < sizes.passes - 1, spare, result)
            for tap_count in _TAP_COUNTS:
                with k.when(entry.load(INT).equals(tap_count)):
                    _, extra, *pairs = signature.fields(entry, 2 + 2 * tap_count)
                    taps = [
                        select(in_line > 0, line, source) + offset * cell_bytes
                        for in_line, offset in zip(pairs[::2], pairs[1::2], strict=True)
                    ]
                    _merge(order, taps, written, count + extra, lanes)


def _merge(order: Order, taps: list[Value], written: Value, count: Value, lanes: int) -> None:
    cell_bytes = order.cells.bits // 8
    with order.k.cover(count * cell_bytes, lanes * cell_bytes) as at:
        best = order.merge([order.read(tap + at, lanes, 0) for tap in taps])
        (written + at).store(order.result(best, None).value)
