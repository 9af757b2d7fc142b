"""The gradient of pooling: add each window's share to the cell that won it.

Each cell is summed by one thread, in the order of the windows, so the sums never vary.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from ... import dtypes, settings
from ...geometry import Plan, ceil_div
from ..numpy import window_bounds
from . import compiler, kernel, targets, threads
from .vector import INT, Builder, Module, Type, Value, Variable, maximum, minimum, select

# All in bytes of the result.
_PER_BAND = 128 << 10
_CLEARED_AHEAD = 16 << 10  # still in the first-level cache when its sums arrive

# Indices are read this many at a time. Where loads may not overtake stores, as in most virtual
# machines, reading them one by one makes each wait for the last one's address.
_GROUP = 8

_WORD = Type("u", 32)


Scatter = Callable[[int, int, int], None]


class _Strip(NamedTuple):
    origin: Value  # its first pixel, counted over all images
    low: Value  # the same pixel's index
    pixels: Value
    first_window: Value
    stop_window: Value


def _fields(table: Value, row: Value | int) -> list[Value]:
    return [(table + (row * 4 + i) * INT.bytes).load(INT) for i in range(4)]


def _lane(vector: Value, number: int) -> Value:
    return vector.k.emit(vector.type.times(0), f"extractelement {vector}, i32 {number}")


def _sum(k: Builder, kind: str, a: Value, b: Value) -> Value:
    """Add two floats given as bits, rounding to their own type as PyTorch does at each step."""
    if kind == "bf":
        wide = _sum(k, "f", a.to(_WORD) << 16, b.to(_WORD) << 16)
        rounded = (wide + 0x7FFF + (wide >> 16 & 1)) >> 16
        return select((wide & 0x7FFFFFFF) > 0x7F800000, 0x7FC0, rounded).to(a.type)
    name = {16: "half", 32: "float", 64: "double"}[a.type.bits]
    x, y = (k.emit(a.type, f"bitcast {bits} to {name}").name for bits in (a, b))
    total = k.emit(a.type, f"fadd {name} {x}, {y}").name
    return k.emit(a.type, f"bitcast {name} {total} to {a.type}")


class _Body:
    """The kernel. A unit of work is a strip of an image, and a pixel is a cell of each channel."""

    def __init__(self, k: Builder, kind: str, bits: int, planar: bool) -> None:
        self.k, self.kind, self.stored, self.planar = k, kind, Type("u", bits), planar
        self.sizes, self.shares, self.result, self.indices, _, self.first, self.stop = k.arguments
        self.pixels, self.windows, channels, self.strips = _fields(self.sizes, 0)
        self.channels = k.value(1) if planar else channels
        self.ahead = _CLEARED_AHEAD // (self.channels * self.stored.bytes) + 1
        self.cleared = Variable(self.strip(self.first).origin)
        last = self.strip(self.stop - 1)
        self.end = last.origin + last.pixels

    def strip(self, unit: Value) -> _Strip:
        image = unit // self.strips
        low, high, first, stop = _fields(self.sizes, unit % self.strips + 1)
        before = image * self.windows
        return _Strip(image * self.pixels + low, low, high - low, before + first, before + stop)

    def write(self) -> None:
        with self.k.loop(self.first, self.stop) as unit:
            strip = self.strip(unit)
            if self.planar:
                self.add_run(strip, strip.first_window, strip.stop_window - strip.first_window)
            else:
                with self.k.range(strip.first_window, strip.stop_window) as window:
                    self.add_run(strip, window * self.channels, self.channels)
        self.clear_up_to(self.end)

    def add_run(self, strip: _Strip, start: Value, length: Value) -> None:
        """Add consecutive shares: a plane's windows, or one window's channels."""
        k, grouped = self.k, length & -_GROUP
        with k.range(0, grouped, _GROUP) as at:
            group = (self.indices + (start + at) * INT.bytes).load(INT.times(_GROUP)) - strip.low
            ready = minimum(maximum(self.cleared.get() - strip.origin, 0), strip.pixels)
            unready = group.compare("uge", ready).view(Type("u", _GROUP))
            with k.when(unready > 0):
                self.add_singly(strip, start, at, at + _GROUP)
            with k.when(unready.equals(0)):
                address = self.shares + (start + at) * self.stored.bytes
                shares = address.load(self.stored.times(_GROUP))
                for i in range(_GROUP):
                    self.add(strip.origin + _lane(group, i), at + i, _lane(shares, i))
        self.add_singly(strip, start, grouped, length)

    def add_singly(self, strip: _Strip, start: Value, first: Value, stop: Value) -> None:
        with self.k.range(first, stop) as at:
            index = (self.indices + (start + at) * INT.bytes).load(INT) - strip.low
            with self.k.when(index.compare("ult", strip.pixels)):  # not -1, nor another strip's
                pixel = strip.origin + index
                with self.k.when(pixel >= self.cleared.get()):
                    self.clear_up_to(minimum(pixel + self.ahead, self.end))
                share = (self.shares + (start + at) * self.stored.bytes).load(self.stored)
                self.add(pixel, at, share)

    def add(self, pixel: Value, at: Value, share: Value) -> None:
        number = pixel if self.planar else pixel * self.channels + at
        cell = self.result + number * self.stored.bytes
        cell.store(_sum(self.k, self.kind, cell.load(self.stored), share))

    def clear_up_to(self, pixel: Value) -> None:
        k, start, size = self.k, self.cleared.get(), self.channels * self.stored.bytes
        zero, volatile = k.constant(Type("i", 8), 0), k.constant(Type("i", 1), 0)
        where, count = self.result + start * size, (pixel - start) * size
        k.intrinsic("llvm.memset.p0.i64", None, where, zero, count, volatile)
        self.cleared.set(pixel)


def _define(kind: str, bits: int, planar: bool, module: Module, name: str) -> None:
    with module.function(name, kernel.PARAMETERS) as k:
        _Body(k, kind, bits, planar).write()


def _strips(plan: Plan, count: int) -> Iterator[tuple[int, int, int, int]]:
    """Cut an image across its first axis: each strip's pixels, and the windows that reach them."""
    axis, *others = plan.windows
    row_pixels, row_windows = prod(a.size for a in others), prod(a.length for a in others)
    first, last = window_bounds(axis)
    for strip in range(count):
        low, high = strip * axis.size // count, (strip + 1) * axis.size // count
        reaching = np.flatnonzero((last >= low) & (first < high))
        start, stop = (reaching[0], reaching[-1] + 1) if reaching.size else (0, 0)
        yield low * row_pixels, high * row_pixels, start * row_windows, stop * row_windows


def prepare(plan: Plan, channels: int, dtype: np.dtype, most_threads: int) -> Scatter:
    """A function of the addresses of the shares, the indices and the result.

    All three are dense, with `channels` interleaved, and the pooled axes come last in the plan.
    """
    target = targets.runnable(settings.cpu())
    has_halves = "+f16c" in target.features or target.triple.startswith(("aarch64", "arm64"))
    if dtype == np.float16 and not has_halves:
        raise compiler.UnavailableError("this processor cannot convert float16")
    variant = "bf" if dtypes.is_bfloat16(dtype) else "f", dtype.itemsize * 8, channels == 1
    address = compiler.address_of(("scatter", variant), target, partial(_define, *variant))
    alone = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(kernel.PARAMETERS))(address)

    pixels, windows = prod(plan.pooled_shape), prod(axis.length for axis in plan.windows)
    images = prod(plan.shape) // (pixels * channels)
    bands = ceil_div(prod(plan.shape) * dtype.itemsize, _PER_BAND)
    count = min(most_threads, threads.MOST_THREADS, bands)
    # Windows that cross a cut are read twice, so cut only to give each thread something.
    strips = min(ceil_div(count, images), plan.windows[0].size)
    sizes = np.array([(pixels, windows, channels, strips), *_strips(plan, strips)], np.int64)
    table, units = sizes.ctypes.data_as(ctypes.c_void_p), images * strips  # it keeps `sizes` alive

    def run(shares: int, indices: int, result: int) -> None:
        addresses = table.value or 0, shares, result, indices, 0
        if count == 1:
            alone(*addresses, 0, units)
        else:
            threads.crew(target).run(
                address, *addresses, 0, 0, units, ceil_div(units, bands), count
            )

    return run
