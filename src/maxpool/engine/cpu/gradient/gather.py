"""The gradient kernel for channels-last data, which loops over the input pixels.

Each input cell sums the output gradients of the windows in which it was the maximum.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from math import prod

import numpy as np

from ....geometry import AnyAxis, Axis, Plan, row_major_steps
from ...bounds import window_bounds
from ...llvm.vector import INT, Builder, Module, Value, Variable, select
from ..choice import CACHED_BYTES
from ..kernel.lines import CACHE_LINE
from ..runtime import signature
from .sums import Offer, Sums, fields

# This limit applies if each argmax is stored as a flat index into the input. This kernel spends a
# few vector operations on every window that contains a pixel. So for windows of more cells than
# this, adding each gradient at its argmax (the `scatter` kernel) is faster (channels-last
# benchmarks "ResNet stem", "YOLO SPPF").
_MOST_TAPS = 9
# This limit applies if each argmax is stored as an offset within its window. When an input pixel
# lies in more windows than this, adding each gradient at its argmax (the `scatter` kernel) is
# faster than this kernel (channels-last benchmark "YOLO SPPF").
_MOST_WINDOWS = 25
# The vector widths: the kernel handles 32 channels at once, or 8 if the array has fewer than 32. 32
# is faster, since the loop over a pixel's windows then runs once for more channels.
_LANES = (32, 8)


def offer(plan: Plan, sums: Sums, channels: int) -> Offer | None:
    """Return the gradient kernel that loops over input pixels, set up for the windows of `plan`.

    Return None if the `scatter` kernel, which loops over the windows, should be used instead. Every
    window must contain at least one input cell.
    """
    axes: Sequence[AnyAxis] = plan.windows
    if sums.by_offsets:
        quick = plan.taps <= _MOST_WINDOWS * prod(max(a.stride, a.window // a.length) for a in axes)
    else:
        quick = plan.taps <= _MOST_TAPS and prod(plan.pooled_shape) < 2**31
    if not quick or channels < _LANES[-1] or any(axis.dilation > 1 for axis in axes):
        return None
    axes = [*[Axis(1, 1)] * (3 - len(axes)), *axes]
    steps = row_major_steps([axis.window if sums.by_offsets else axis.size for axis in axes])
    head = [[*(axis.size for axis in axes), channels], [*(axis.length for axis in axes), 0]]
    cells = [_cells(axis, step, sums) for axis, step in zip(axes, steps, strict=True)]
    lanes = next(lanes for lanes in _LANES if lanes <= channels)
    sizes = np.concatenate([head, *cells], dtype=np.int64)
    is_large = prod(plan.shape) * sums.stored.bytes >= CACHED_BYTES
    streams = is_large and channels % _LANES[0] == 0
    return Offer(_define, (len(plan.axes), lanes, streams), sizes, axes[0].size * axes[1].size)


def _cells(axis: AnyAxis, step: int, sums: Sums) -> np.ndarray:
    """Build a lookup table with a row `(start, stop, a, b)` for each input cell along `axis`.

    The windows numbered `start:stop` contain the cell. The kernel uses `a` and `b` to test whether
    the cell was the maximum of window `i`: it was if `a - i * b`, summed over all the axes, equals
    the argmax that the forward pass stored for that window.
    """
    (first, last), cells = window_bounds(axis), np.arange(axis.size)
    before, stride = (axis.before, axis.stride) if sums.by_offsets else (0, 0)
    over = np.searchsorted(last, cells), np.searchsorted(first, cells, "right")
    return np.stack([*over, (cells + before) * step, np.full_like(cells, stride * step)], 1)


def _define(sums: Sums, rank: int, lanes: int, streams: bool, module: Module, name: str) -> None:
    """Emit the gathering gradient kernel. Each iteration does one row of input pixels."""
    cells, positions = sums.stored.times(lanes), sums.position.times(lanes)
    compared = cells if sums.by_offsets else cells.of("u", 32)
    with module.function(name, signature.PARAMETERS) as k:
        at, first, stop = signature.arguments(k)
        store = partial(_stream, k) if streams else Value.store
        depth, height, width, channels = fields(at.sizes, 0)
        lengths = fields(at.sizes, 1)[3 - rank : 3]
        with k.do_range(first, stop) as row:
            image, d, h = row // (depth * height), row // height % depth, row % height
            deep, down = fields(at.sizes, d + 2), fields(at.sizes, depth + h + 2)
            with k.do_range(0, width) as w:
                axes = [deep, down, fields(at.sizes, depth + height + w + 2)][-rank:]
                with k.cover(channels, lanes) as channel:
                    total = Variable(k.constant(cells, 0))
                    with _windows_over(k, image, axes, lengths) as (window, own):
                        cell = window * channels + channel
                        winner = (at.positions + cell * positions.bytes).load(positions)
                        gradient = (at.source + cell * cells.bytes).load(cells)
                        won = select(winner.to(compared).equals(own), gradient, 0)
                        total.set(sums.add(total.get(), won) if sums.overlapping else won)
                    cell = (row * width + w) * channels + channel
                    result = at.values + cell * cells.bytes
                    store(result, total.get())
        if streams:
            # Without a fence, other threads might not see non-temporal stores yet.
            k.do("fence seq_cst")


def _stream(k: Builder, address: Value, vector: Value) -> None:
    """Store whole cache lines without first reading them from memory."""
    is_aligned = (address.view(INT) & CACHE_LINE - 1).equals(0)
    with k.when(is_aligned):
        k.do(f"store {vector}, {address}, align {CACHE_LINE}, !nontemporal !{{i32 1}}")
    with k.when(~is_aligned):
        address.store(vector)


@contextmanager
def _windows_over(
    k: Builder, image: Value, axes: list[list[Value]], lengths: list[Value]
) -> Iterator[tuple[Value, Value]]:
    """Emit a loop over the windows that contain one input pixel.

    Yield the window's flat index in the output, and the argmax position that the window would have
    if this pixel were its maximum.
    """
    window, position = image, k.value(0)
    with ExitStack() as loops:
        for (start, stop, place, shift), length in zip(axes, lengths, strict=True):
            i = loops.enter_context(k.range(start, stop))
            window, position = window * length + i, position + place - i * shift
        yield window, position
