"""Specialised kernels for long 1-D signals that are contiguous in memory.

They compute the cumulative ("running") maximum, the moving-window ("rolling") maximum, and the
minimum and maximum of each window together (the "envelope"). The general kernel would copy the
input to padded row buffers for the first two, and read it twice for the third.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ...geometry import Axis
from ..call import Call
from ..cell_type import CellType
from ..llvm.targets import Target
from ..llvm.vector import INT, Builder, Module, Value, minimum, select
from ..memory import dense_strides
from ..order import Best, Held, Order, order_for
from ..passes import Job, Pooled
from .choice import lanes_of
from .kernel.lines import AHEAD, CACHE_LINE
from .kernel.scans import Scan, reduced
from .runtime import signature
from .runtime.launch import Launch, Work, address, host

# The specialised 1-D kernels for the cumulative maximum, and for the minimum and maximum together,
# are used only for windows of at least this many cells. Shorter windows go to the general pooling
# kernel (see the benchmarks "Running" and "Envelope").
_LEAST_WINDOW = 2048
# The rolling-maximum kernel needs a window of at least this many cells. That is room for two SIMD
# vectors of up to 64 lanes, plus the 4 adjacent cells (`_RUN`) that it combines in each lane.
_LEAST_ROLLING = 132
# The rolling-maximum kernel handles both ends of a signal with slow scalar code, so it is used only
# if the signal is at least this many times as long as the window.
_FEWEST_WINDOWS = 16
# The rolling-maximum kernel first combines this many vector loads, each one cell further on, so
# that each lane holds the maximum of this many adjacent cells. The cumulative maximum across the
# lanes can then skip its shortest shifts, and so needs fewer shuffles.
_RUN = 4
# The min/max kernel first finds which block of this many bytes holds each extreme, and only then
# looks for the exact position in that block.
_BLOCK_BYTES = 256


class _Sizes(NamedTuple):
    nodata: Any
    size: Any  # the length of each 1-D input signal
    length: Any  # how many windows, and so outputs, each signal has
    window: Any
    stride: Any
    results: Any  # the total number of windows in all the signals
    before: Any = 0
    block: Any = 0  # how many consecutive windows the rolling-maximum kernel computes together


def prepare(call: Call) -> Job | None:
    """Return a job that runs `call` on a kernel for 1-D signals, or None if none applies."""
    plan, axis = call.plan, call.plan.windows[-1]
    if not isinstance(axis, Axis) or plan.axes != (len(plan.shape) - 1,) or axis.dilation > 1:
        return None
    is_dense = call.strides == dense_strides(
        plan.shape, range(len(plan.shape)), call.dtype.itemsize
    )
    if not is_dense or call.mask_strides or not call.dtype.isnative or call.positions == "offsets":
        return None
    cells, series = CellType.for_call(call, axis.size), prod(plan.shape[:-1])
    window, stride = (min(number, axis.size) for number in (axis.window, axis.stride))
    sizes = _Sizes(
        call.nodata_integer, axis.size, axis.length, window, stride, series * axis.length
    )
    if call.extreme == "minmax":
        applies = call.positions and not axis.before and window >= _LEAST_WINDOW
        return _job(call, cells, _define_envelope, sizes, sizes.results) if applies else None
    if stride > 1:
        return None
    if axis.before == axis.window - 1 and axis.length <= window and window >= _LEAST_WINDOW:
        return _job(call, cells, _define_running, sizes, series)
    if not cells.index_bits and _LEAST_ROLLING <= axis.window <= axis.size // _FEWEST_WINDOWS:
        lanes = _rolling_lanes(cells, host())
        sizes = sizes._replace(before=axis.before, block=(window - _RUN - lanes) // lanes * lanes)
        units = series * ((axis.size - window + 1) // sizes.block)
        return _job(call, cells, _define_rolling, sizes, units)
    return None


def _job(
    call: Call, cells: CellType, define: Callable[..., None], sizes: _Sizes, units: int
) -> Job:
    traffic = prod(call.plan.shape) * call.dtype.itemsize + sizes.results * call.result_bytes
    code = (define, cells), partial(define, cells=cells, target=host())
    work = Work(*code, np.array(sizes, np.int64), units, traffic, sizes.block * cells.scratch_bytes)
    launch = Launch(work, call.threads or 1, call.openmp_library)
    shape = (2,) * (call.extreme == "minmax") + call.plan.out_shape

    def run(x: np.ndarray, out: Any = None, mask: None = None) -> Pooled:
        fits = out is not None and out.flags.c_contiguous and not np.may_share_memory(out, x)
        values = out if fits else np.empty(shape, call.result_dtype)
        positions = np.empty(shape, np.int64) if call.positions else None
        launch.run(address(x), address(values), address(positions))
        return values, positions

    return run


def _read(order: Order, series: Value, at: Value, lanes: int) -> Best:
    """Load `lanes` values from index `at` of the 1-D signal `series`, paired with their indices."""
    best = order.read(series + at * order.stored.bytes, lanes, at)
    if best.index is None:
        return best
    return order.further(best, order.k.constant(best.index.type, range(lanes)))


def _store(order: Order, pointers: signature.Pointers, at: Value, best: Best) -> None:
    results = order.result(best, best.index)
    for output, part in zip((pointers.values, pointers.positions), results, strict=True):
        if part is not None:
            (output + at * part.type.bytes).store(part)


def _arguments(k: Builder) -> tuple[signature.Pointers, _Sizes, Value, Value]:
    pointers, first, stop = signature.arguments(k)
    return pointers, _Sizes(*signature.fields(pointers.sizes, len(_Sizes._fields))), first, stop


def _define_running(module: Module, name: str, cells: CellType, target: Target) -> None:
    """Emit a cumulative-maximum kernel, like `np.maximum.accumulate` along the last axis.

    Each iteration of its parallel loop does one whole 1-D signal.
    """
    with module.function(name, signature.PARAMETERS) as k:
        pointers, sizes, first, stop = _arguments(k)
        order, lanes = order_for(k, cells, target.traits, sizes.nodata), lanes_of(cells, target)
        whole = sizes.length - sizes.length % lanes
        with k.do_range(first, stop) as number:
            series, start = (
                pointers.source + number * sizes.size * order.stored.bytes,
                number * sizes.length,
            )
            scan = Scan(order, lanes, step=1, backwards=False, in_order=True)
            with k.range(0, whole, lanes) as at:
                _store(order, pointers, start + at, scan(_read(order, series, at, lanes)))
            best = Held(scan.carried.get().shuffle([0]))
            with k.range(whole, sizes.length) as at:
                best.set(order.merge([best.get(), _read(order, series, at, 1)]))
                _store(order, pointers, start + at, best.get())


def _rolling_lanes(cells: CellType, target: Target) -> int:
    return max(lanes_of(cells, target), _RUN)


def _define_rolling(module: Module, name: str, cells: CellType, target: Target) -> None:
    """Emit a rolling-maximum kernel for stride 1, which returns values but no positions.

    Each iteration of its parallel loop does a block of consecutive windows of one 1-D signal. The
    signal's last iteration also does the leftover windows, and those that reach into the padding.
    """
    with module.function(name, signature.PARAMETERS) as k:
        pointers, sizes, first, stop = _arguments(k)
        order = order_for(k, cells, target.traits, sizes.nodata)
        whole = sizes.size - sizes.window + 1
        units = whole // sizes.block
        with k.do_range(first, stop) as unit:
            number, start = unit // units, unit % units * sizes.block
            series = pointers.source + number * sizes.size * order.stored.bytes
            is_last = (unit % units).equals(units - 1)
            roller = _Roller(order, pointers, sizes, series, number * sizes.length + sizes.before)
            with k.cover(select(is_last, whole - start, sizes.block), sizes.block) as passed:
                roller.block(start + passed, _rolling_lanes(cells, target))
            with k.when(is_last):
                roller.overhanging_windows()


class _Roller(NamedTuple):
    """Emits the rolling maximum of one 1-D signal, by the van Herk/Gil-Werman algorithm."""

    order: Order
    pointers: signature.Pointers
    sizes: _Sizes
    series: Value
    # This is where the signal's results go: the window that starts at cell `i` of the signal is
    # stored at index `output + i` of the result array.
    output: Value

    def block(self, start: Value, lanes: int) -> None:
        """Emit code that pools the `sizes.block` consecutive windows from cell `start` on.

        A window's result is the maximum of a backward cumulative maximum, over its part inside this
        block of cells, and a forward one over the rest of the window.
        """
        order, k, block = self.order, self.order.k, self.sizes.block
        cell_bytes, kind = order.stored.bytes, order.nothing(lanes).value.type

        def runs(at: Value) -> Best:
            return order.merge([_read(order, self.series, at + i, lanes) for i in range(_RUN)])

        scan = Scan(order, lanes, _RUN, backwards=True, in_order=True)
        with k.do_range(0, block, lanes) as done:
            at = block - lanes - done
            (self.pointers.scratch + at * kind.bytes).store(scan(runs(start + at)).value)
        # The windows being pooled start at the cells `start : start + block`, so all of them
        # contain the cells `start + block : start + window`. The maximum of those shared cells is
        # the initial value of the forward cumulative maximum.
        last_run = start + self.sizes.window - _RUN
        shared = order.merge([runs(start + block), runs(last_run - lanes + 1)])
        scan = Scan(order, lanes, _RUN, backwards=False, in_order=True)
        scan.carried.set(reduced(order, shared).shuffle([0] * lanes))
        with k.do_range(0, block, lanes) as at:
            (self.series + (last_run + at) * cell_bytes + AHEAD).prefetch()
            ends = Best((self.pointers.scratch + at * kind.bytes).load(kind))
            best = order.merge([ends, scan(runs(last_run + at))])
            _store(order, self.pointers, self.output + start + at, best)

    def overhanging_windows(self) -> None:
        order, k, sizes = self.order, self.order.k, self.sizes
        head, tail = Held(order.nothing(1)), Held(order.nothing(1))
        with k.do_range(0, sizes.window - 1) as count:
            last, first = count, sizes.size - 1 - count
            for held, cell, start in ((head, last, last + 1 - sizes.window), (tail, first, first)):
                held.set(order.merge([held.get(), _read(order, self.series, cell, 1)]))
                with k.when((start + sizes.before).compare("ult", sizes.length)):
                    _store(order, self.pointers, self.output + start, held.get())


def _define_envelope(module: Module, name: str, cells: CellType, target: Target) -> None:
    """Emit a kernel that finds the minimum and maximum of each window, and their positions.

    It first compares only values, a block of `_BLOCK_BYTES` at a time, to find the first block that
    holds each extreme. It then reads that block again to find the exact position. Each iteration of
    its parallel loop does one window.
    """
    with module.function(name, signature.PARAMETERS) as k:
        pointers, sizes, first, stop = _arguments(k)
        lanes, block = target.vector_bytes * 8 // cells.bits, _BLOCK_BYTES * 8 // cells.bits
        narrow = lanes_of(cells, target)
        both = [cells._replace(minimum=is_low, masked=True) for is_low in (True, False)]
        orders = [order_for(k, one, target.traits, sizes.nodata) for one in both]
        plain = [
            order_for(k, one._replace(index_bits=0), target.traits, sizes.nodata) for one in both
        ]
        cell_bytes = cells.bits // 8
        with k.do_range(first, stop) as number:
            series = pointers.source + number // sizes.length * sizes.size * cell_bytes
            start = number % sizes.length * sizes.stride
            end = minimum(start + sizes.window, sizes.size)
            # The signal's last window may be shorter than one block. The block that is read then
            # starts before the window, and the extra cells are masked out below.
            low = minimum(start, end - block)
            blocks = [Held(order.nothing(narrow)) for order in orders]
            with k.when(low.equals(start)), k.cover(end - start, block) as passed:
                at = series + (start + passed) * cell_bytes
                for line in range(0, _BLOCK_BYTES, CACHE_LINE):
                    (at + (AHEAD + line)).prefetch()
                for order, values, held in zip(orders, plain, blocks, strict=True):
                    vectors = [
                        values.read(at + i * cell_bytes, lanes, 0) for i in range(0, block, lanes)
                    ]
                    top = values.result(reduced(values, values.merge(vectors), narrow), None).value
                    held.set(order.updated(held.get(), order.candidates(top, start + passed)))
            for i, (order, held) in enumerate(zip(orders, blocks, strict=True)):
                found = reduced(order, held.get()).index
                assert found is not None
                chosen = minimum(found.lane(0).to(INT), end - block)
                best = Held(order.nothing(narrow))
                with k.do_range(chosen, chosen + block, narrow) as at:
                    vector = _read(order, series, at, narrow)
                    assert vector.index is not None
                    best.set(order.updated(best.get(), order.without(vector, vector.index < start)))
                _store(order, pointers, number + sizes.results * i, reduced(order, best.get()))
