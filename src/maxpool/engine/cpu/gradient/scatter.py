"""The CPU kernel for the backward pass of max pooling that works for any memory layout.

Each window adds its output gradient to the input gradient at its argmax position. The input
gradient is zeroed a little at a time, just ahead of the additions, so that it is still in cache.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np

from ....geometry import Plan, row_major_steps
from ...bounds import window_bounds
from ...llvm.vector import INT, Builder, Module, Type, Value, Variable, maximum, minimum, select
from ..runtime import signature
from .sums import Offer, Sums, fields

# The result is zeroed this many bytes ahead of the cell being updated, so that the zeros are still
# in the L1 cache when gradients are added to them.
_CLEARED_AHEAD = 16 << 10

# The kernel loads this many argmax positions at once. Most virtual machines disable speculative
# store bypass, so a load has to wait until the addresses of earlier stores are known. Loading one
# position at a time would then stall on the store for the previous position.
_GROUP = 8


def offer(plan: Plan, sums: Sums, channels: int, threads_an_image: int) -> Offer:
    # Each image is split into at most one horizontal strip per thread. More strips would waste
    # work, because a window that straddles two strips is processed twice.
    strips, axes = min(threads_an_image, plan.windows[0].size), plan.windows
    windows = prod(axis.length for axis in axes)
    head = [
        (prod(plan.pooled_shape), windows, channels, strips),
        (axes[-1].length, axes[-1].stride, plan.taps, 0),
        *_strips(plan, strips),
    ]
    tables = _offset_tables(plan) if sums.by_offsets else ()
    sizes = np.concatenate([np.ravel(head), *tables], dtype=np.int64)
    return Offer(_define, (channels == 1, strips > 1), sizes, strips)


def _strips(plan: Plan, count: int) -> Iterator[tuple[int, int, int, int]]:
    """Split an image into `count` horizontal strips, and yield four flat indices for each.

    They are the start and stop of the strip's input pixels, and the start and stop of the windows
    that overlap it.
    """
    axis, *others = plan.windows
    row_pixels, row_windows = prod(a.size for a in others), prod(a.length for a in others)
    first, last = window_bounds(axis)
    for strip in range(count):
        low, high = strip * axis.size // count, (strip + 1) * axis.size // count
        reaching = np.flatnonzero((last >= low) & (first < high))
        start, stop = (reaching[0], reaching[-1] + 1) if reaching.size else (0, 0)
        yield low * row_pixels, high * row_pixels, start * row_windows, stop * row_windows


def _offset_tables(plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    """Return two lookup tables that convert an offset within a window to a flat input index.

    The first maps each offset to a flat index relative to the window's first cell. The second
    holds, for each output row, the flat index at which its first window starts.
    """

    def grid(coordinates: Sequence[np.ndarray]) -> np.ndarray:
        terms = map(np.multiply, coordinates, row_major_steps(plan.pooled_shape))
        return reduce(np.add.outer, terms).ravel()

    taps = [np.arange(axis.window) * axis.dilation for axis in plan.windows]
    starts = [np.arange(axis.length) * axis.stride - axis.before for axis in plan.windows]
    return grid(taps), grid([*starts[:-1], starts[-1][:1]])


def _define(sums: Sums, planar: bool, cut: bool, module: Module, name: str) -> None:
    with module.function(name, signature.PARAMETERS) as k:
        _Scatter(k, sums, planar, cut).write()


class _Strip(NamedTuple):
    origin: Value  # the flat index of the strip's first pixel, counted over the whole batch
    low: Value  # the flat index of the strip's first pixel within its own image
    pixels: Value
    image_window: Value  # the flat index of the image's first output pixel, counted over the batch
    first_window: Value  # the index, within the image, of the first window that overlaps the strip
    stop_window: Value


class _Run(NamedTuple):
    """A range of output gradients that are contiguous in memory.

    With one channel, they belong to consecutive windows. Otherwise they are one window's channels.
    """

    strip: _Strip
    start: Value
    length: Value
    base: Value  # added to each argmax position to make it a pixel index relative to the strip


class _Scatter:
    """Emits the kernel that adds each window's gradient to the input cell that was its maximum.

    Each iteration of the kernel's parallel loop handles one horizontal strip of an image.
    """

    def __init__(self, k: Builder, sums: Sums, planar: bool, cut: bool) -> None:
        self.k, self.sums, self.stored = k, sums, sums.stored
        self.planar, self.cut, self.summing = planar, cut, cut or sums.overlapping
        at, self.first, self.stop = signature.arguments(k)
        self.sizes, self.gradients, self.result, self.positions, *_ = at
        self.pixels, self.windows, channels, self.strips = fields(self.sizes, 0)
        self.row_windows, self.stride, taps, _ = fields(self.sizes, 1)
        self.taps, self.last_tap = self.sizes + (self.strips + 2) * (4 * INT.bytes), taps - 1
        self.rows = self.taps + taps * INT.bytes
        self.channels = k.value(1) if planar else channels
        self.pixel_bytes = k.value(self.stored.bytes) if planar else channels * self.stored.bytes
        self.ahead = _CLEARED_AHEAD // self.pixel_bytes + 1
        self.cleared = Variable(self.strip(self.first).origin)
        last = self.strip(self.stop - 1)
        self.end = last.origin + last.pixels

    def strip(self, unit: Value) -> _Strip:
        image = unit // self.strips
        low, high, first, stop = fields(self.sizes, unit % self.strips + 2)
        return _Strip(image * self.pixels + low, low, high - low, image * self.windows, first, stop)

    def write(self) -> None:
        with self.k.do_range(self.first, self.stop) as unit:
            strip = self.strip(unit)
            window = Variable(strip.first_window)
            with self.k.repeat() as go_on_if:
                go_on_if(window.get() < strip.stop_window)
                window.set(self.add_windows(strip, window.get()))
        self.clear_up_to(self.end)

    def add_windows(self, strip: _Strip, first: Value) -> Value:
        """Emit code that scatters the gradients of the windows from index `first` on.

        It stops at the end of the strip. If positions are offsets within the window, it also stops
        at the end of the output row. Return the index of the first window that is left to do.
        """
        stop, base, step = strip.stop_window, 0 - strip.low, self.k.value(0)
        if self.sums.by_offsets:
            row, step = first // self.row_windows, self.stride
            base += (self.rows + row * INT.bytes).load(INT) + first % self.row_windows * step
            stop = minimum(stop, (row + 1) * self.row_windows)
        start = strip.image_window + first
        if self.planar:
            self.add_run(_Run(strip, start, stop - first, base))
        else:
            with self.k.do_range(0, stop - first) as i:
                cell = (start + i) * self.channels
                self.add_run(_Run(strip, cell, self.channels, base + i * step))
        return stop

    def add_run(self, run: _Run) -> None:
        done = Variable(self.k.value(0))
        with self.k.repeat() as go_on_if:
            self.add_groups(run, done)
            stop = minimum(done.get() + _GROUP, run.length)
            self.add_singly(run, done.get(), stop)
            done.set(stop)
            go_on_if(stop < run.length)

    def winners(self, run: _Run, at: Value, lanes: int = 0) -> Value:
        """Load the argmax position of element `at` in `run`, a contiguous range of gradients.

        The position is returned as a pixel index, counted from the start of the horizontal strip of
        the image that is being processed. If `lanes` is given, return a vector of that many
        consecutive positions.
        """
        position = self.sums.position
        here = self.positions + (run.start + at) * position.bytes
        given = here.load(position.times(lanes)).to(INT.times(lanes))
        if not self.sums.by_offsets:
            return given + run.base
        found = self.look_up(given)
        if self.planar and lanes:
            found += self.k.constant(found.type, range(lanes)) * self.stride
        return found + (run.base + at * self.stride if self.planar else run.base)

    def look_up(self, offsets: Value) -> Value:
        if not offsets.type.lanes:
            return (self.taps + minimum(offsets, self.last_tap) * INT.bytes).load(INT)
        found = offsets
        for i in range(offsets.type.lanes):
            entry = self.look_up(offsets.lane(i))
            found = self.k.emit(found.type, f"insertelement {found}, {entry}, i32 {i}")
        return found

    def add_groups(self, run: _Run, done: Variable) -> None:
        """Emit a loop that scatters `_GROUP` gradients at a time, and advances `done`.

        The loop stops at a group that would add to a part of the result that is not zeroed yet. It
        is the hot loop, so its variables must stay in registers.
        """
        strip, last = run.strip, run.length - _GROUP
        ready = minimum(maximum(self.cleared.get() - strip.origin, 0), strip.pixels)
        given = self.gradients + run.start * self.stored.bytes
        origin = self.cell(strip.origin, self.k.value(0))
        with self.k.repeat() as go_on_if:
            at = done.get()
            go_on_if(at <= last)
            pixels = self.winners(run, at, _GROUP)
            gradients = (given + at * self.stored.bytes).load(self.stored.times(_GROUP))
            # If a maximum lies in another thread's strip, add zero to this strip's first pixel
            # instead. A branch to skip it would often be mispredicted.
            if self.cut:
                own = pixels.compare("ult", strip.pixels)
                pixels, gradients = select(own, pixels, 0), select(own, gradients, 0)
            go_on_if(pixels.compare("uge", ready).view(Type("u", _GROUP)).equals(0))
            self.add_group(
                origin if self.planar else origin + at * self.stored.bytes, pixels, gradients
            )
            done.set(at + _GROUP)

    def add_group(self, base: Value, pixels: Value, gradients: Value) -> None:
        offsets = pixels * self.pixel_bytes
        step = 0 if self.planar else self.stored.bytes
        cells = [base + offsets.lane(i) + i * step for i in range(_GROUP)]
        parts = [gradients.lane(i) for i in range(_GROUP)]
        # Neighbouring windows can have their maximum in the same cell, so each addition must be
        # stored before the next one loads.
        if self.summing and self.planar:
            for cell, part in zip(cells, parts, strict=True):
                self.add(cell, part)
            return
        # The destination addresses are all different, since each is in another channel. So all the
        # old sums can be loaded before any new sum is stored.
        if self.summing:
            parts = [self.plus(cell, part) for cell, part in zip(cells, parts, strict=True)]
        for cell, part in zip(cells, parts, strict=True):
            cell.store(part)

    def add_singly(self, run: _Run, first: Value, stop: Value) -> None:
        strip, start = run.strip, run.start
        with self.k.range(first, stop) as at:
            index = self.winners(run, at)
            # Skip an index of -1 (no maximum), and pixels that lie outside this strip.
            with self.k.when(index.compare("ult", strip.pixels)):
                pixel = strip.origin + index
                with self.k.when(pixel >= self.cleared.get()):
                    self.clear_up_to(minimum(pixel + self.ahead, self.end))
                gradient = (self.gradients + (start + at) * self.stored.bytes).load(self.stored)
                self.add(self.cell(pixel, at), gradient)

    def cell(self, pixel: Value, at: Value) -> Value:
        number = pixel if self.planar else pixel * self.channels + at
        return self.result + number * self.stored.bytes

    def add(self, cell: Value, gradient: Value) -> None:
        cell.store(self.plus(cell, gradient))

    def plus(self, cell: Value, gradient: Value) -> Value:
        return self.sums.add(cell.load(self.stored), gradient)

    def clear_up_to(self, pixel: Value) -> None:
        k, start, size = self.k, self.cleared.get(), self.pixel_bytes
        zero, volatile = k.constant(Type("i", 8), 0), k.constant(Type("i", 1), 0)
        where, count = self.result + start * size, (pixel - start) * size
        k.intrinsic("llvm.memset.p0.i64", None, where, zero, count, volatile)
        self.cleared.set(pixel)
