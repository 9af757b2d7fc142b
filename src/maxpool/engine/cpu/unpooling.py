"""The kernels of `max_unpool`, which scatter pooled values back to their indices.

Each thread writes only its own range of the result, so the last of several equal indices always
wins. The input is split into chunks (`stretch` values each), and a first kernel finds the lowest
and highest index in every chunk. The second kernel can then skip the chunks that have no index in
its range.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ... import settings
from ...geometry import ceil_div
from ..llvm.vector import INT, Builder, Module, Type, Value, Variable, maximum, minimum, select
from .runtime import signature
from .runtime.launch import Launch, Work, address, host

# The input is split into chunks of at least 2048 values. Their number is limited to 4096, because a
# thread scans the list of all chunks for each slice of the result that it writes.
_SHORTEST_STRETCH, _MOST_STRETCHES = 2048, 4096
# Each thread writes one slice of the result at a time. That slice is this many times as long as the
# span of indices in an average input chunk, so that few chunks reach into two slices and are read
# twice.
_BAND_RANGES = 8
# An allocation of this size or more comes from the operating system already zeroed, so the kernel
# need not fill it with zeros.
_FRESH_BYTES = 32 << 20
_UNSIGNED = Type("u", 64)


class _Spec(NamedTuple):
    cell: Type
    fill_lanes: int  # how many cells one vector store fills with the fill value; 0 to skip filling
    has_channels: bool


class _Sizes(NamedTuple):
    count: Any  # the total number of input values
    # The input is split into chunks of this many values. The lowest and highest index of each chunk
    # are recorded, so that a thread can skip the chunks that write nothing in its part of the
    # result.
    stretch: Any
    plane_values: Any
    plane_cells: Any  # the number of cells in one plane of the result
    channels: Any
    fill: Any  # the bit pattern of the fill value


def prepare(
    shape: tuple[int, int, int], cells: int, fill: Any
) -> Callable[[np.ndarray, np.ndarray], np.ndarray | None]:
    """Return a compiled function `f(values, indices)` that scatters values to their indices.

    It is equivalent to `unpooling._with_numpy`, but needs contiguous arrays and int64 indices.
    `shape` is the input's (planes, values, channels), and `cells` is the size of one unpooled
    plane.
    """
    target, threads = host(), settings.default_threads()
    (planes, pooled, channels), cell_bytes = shape, fill.itemsize
    count, bits = planes * pooled * channels, int.from_bytes(fill.tobytes(), sys.byteorder)
    stretch = max(ceil_div(count, _MOST_STRETCHES), _SHORTEST_STRETCH)
    sizes = _Sizes(count, stretch, pooled * channels, cells * channels, channels, bits)
    table, firsts = np.array(sizes, np.uint64), np.arange(0, count, stretch)
    ends = np.stack([firsts, np.minimum(firsts + stretch, count) - 1], axis=1)
    plane_starts = ends // sizes.plane_values * sizes.plane_cells
    survey = Work("index ranges", partial(_define_ranges, lanes=2 * target.vector_bytes // 8),
                  table, len(firsts), traffic=8 * count)  # fmt: skip
    find_ranges = Launch(survey, threads)
    units = planes * sizes.plane_cells
    fills = bits != 0 or units * cell_bytes < _FRESH_BYTES
    spec = _Spec(Type("i", 8 * cell_bytes), target.vector_bytes * fills // cell_bytes, channels > 1)
    traffic = (units + count) * cell_bytes + 8 * count
    scatter = Work(("unpool", spec), partial(_define_scatter, spec=spec), table, units, traffic)

    def unpool(values: np.ndarray, indices: np.ndarray) -> np.ndarray | None:
        ranges = np.empty((len(firsts), 2), np.int64)
        find_ranges.run(0, address(ranges), address(indices))
        if ranges[:, 1].view(np.uint64).max() > cells:
            return None
        ranges = np.where(ranges[:, 1:], ranges * channels + plane_starts, 0)
        band = _BAND_RANGES * int((ranges[:, 1] - ranges[:, 0]).mean()) + 1
        result = (np.empty if fills else np.zeros)((planes, cells, channels), fill.dtype)
        launch = Launch(scatter._replace(block=band), threads)
        launch.run(address(values), address(result), address(indices), address(ranges))
        return result

    return unpool


def _arguments(k: Builder) -> tuple[signature.Pointers, _Sizes, Value, Value]:
    pointers, first, stop = signature.arguments(k)
    return pointers, _Sizes(*signature.fields(pointers.sizes, len(_Sizes._fields))), first, stop


def _define_ranges(module: Module, name: str, lanes: int) -> None:
    """Emit a kernel that finds the lowest index, and the highest plus one, in each input chunk.

    The comparisons are unsigned, so an index of -1 (no maximum) affects neither result.
    """
    with module.function(name, signature.PARAMETERS) as k:
        pointers, sizes, first, stop = _arguments(k)
        with k.do_range(first, stop) as number:
            start = number * sizes.stretch
            end = minimum(start + sizes.stretch, sizes.count)
            middle = end - (end - start) % lanes
            low, high = (Variable(k.constant(_UNSIGNED.times(lanes), n)) for n in (-1, 0))
            for begin, until, step in ((start, middle, lanes), (middle, end, 1)):
                with k.range(begin, until, step) as at:
                    indices = (pointers.positions + at * 8).load(_UNSIGNED.times(step))
                    indices = indices if step > 1 else indices.shuffle([0] * lanes)
                    low.set(minimum(low.get(), indices))
                    high.set(maximum(high.get(), indices + 1))
            for i, (extreme, held) in enumerate([(minimum, low.get()), (maximum, high.get())]):
                found = extreme(*map(held.lane, range(lanes)))
                (pointers.values + (2 * number + i) * 8).store(found)


def _define_scatter(module: Module, name: str, spec: _Spec) -> None:
    """Emit the kernel that writes one range of the unpooled result.

    It sets the range to the fill value, and then stores each input value whose index lies in it.
    """
    with module.function(name, signature.PARAMETERS) as k:
        pointers, sizes, first, stop = _arguments(k)
        cell, count = spec.cell, stop - first
        band = pointers.values + first * cell.bytes
        if spec.fill_lanes:
            fill, middle = sizes.fill.to(cell), count - count % spec.fill_lanes
            for low, high, cells in (
                (0, middle, fill.splat(spec.fill_lanes)),
                (middle, count, fill),
            ):
                with k.range(low, high, cells.type.lanes or 1) as at:
                    (band + at * cell.bytes).store(cells)

        def scatter(start: Value, end: Value, plane_start: Value) -> None:
            # This call writes only cells `first:stop` of the result. With `skipped` subtracted from
            # an index, one unsigned comparison with `room` rejects both -1 and any index outside
            # those cells.
            skipped = maximum(first - plane_start, 0)
            room = maximum(stop - plane_start - skipped, 0)
            cells = pointers.values + (plane_start + skipped) * cell.bytes
            channel = Variable(start % sizes.channels)
            with k.do_range(start, end) as at:
                place = (pointers.positions + at * 8).load(INT)
                if spec.has_channels:
                    place, following = place * sizes.channels + channel.get(), channel.get() + 1
                    channel.set(select(following < sizes.channels, following, 0))
                place -= skipped
                with k.when(place.compare("ult", room)):
                    value = (pointers.source + at * cell.bytes).load(cell)
                    (cells + place * cell.bytes).store(value)

        with k.do_range(0, sizes.count, sizes.stretch) as start:
            low, high = signature.fields(pointers.beside + start // sizes.stretch * 16, 2)
            end, each = minimum(start + sizes.stretch, sizes.count), sizes.plane_values
            with (
                k.when((low < stop) & (high > first)),
                k.do_range(start // each, (end - 1) // each + 1) as plane,
            ):
                part = maximum(start, plane * each), minimum(end, (plane + 1) * each)
                scatter(*part, plane * sizes.plane_cells)
