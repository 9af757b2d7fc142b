"""Cut a plan into tiles that suit the file, and work through them on several threads."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from math import gcd, prod
from typing import TypeVar

from .. import limits, settings
from ..geometry import AnyAxis, Axis, Block, Plan, ceil_div
from .reporting import Progress
from .source import Source

T = TypeVar("T")

# Input and output of one tile. Larger tiles fall out of the processor's cache between reading and
# pooling; smaller ones spend their time in Python.
_TILE_BYTES = 8 << 20
# A header that claims more is taken to be corrupt: the whole Earth at 30 m has 0.9e12 pixels.
_MOST_CELLS = 10**12 - 1
_HALO_SHARE = 4  # a tile is this many times as long as its halo, so that little is read twice


def stream(
    source: Source,
    plan: Plan,
    work: Callable[..., T],
    take: Callable[[Block, T], None],
    progress: Progress,
    *,
    positions: bool = False,
) -> None:
    """Call `work(block, **engine)` for each tile, and `take` with its result, in order.

    `work` runs on any thread, and passes `engine` on to `dispatch.pool`; `take` runs on this one.
    `positions` says that `work` holds coordinates, for which tiles leave room.
    """
    _check_size(source, plan)
    tile = tile_shape(source, plan, positions)
    count = prod(map(ceil_div, plan.out_shape, tile))
    threads = 1 if source.sequential else min(settings.default_threads(), count)
    engine = {"threads": 1 if threads > 1 else None, "one_off": count == 1}
    pending: deque[tuple[Block, Future[T]]] = deque()

    def take_oldest() -> None:
        block, future = pending.popleft()
        take(block, future.result())
        progress(1 / count)

    executor = ThreadPoolExecutor(threads)
    try:
        for block in _blocks(plan, tile, source.fortran):
            pending.append((block, executor.submit(work, block, **engine)))
            if len(pending) > 2 * threads:
                take_oldest()
        while pending:
            take_oldest()
    finally:
        executor.shutdown(cancel_futures=True)  # and wait: the source is about to be closed


def check_cells(what: str, shape: tuple[int, ...]) -> None:
    if prod(shape) > _MOST_CELLS:
        raise ValueError(
            f"{what} {' x '.join(map(str, shape))} cells, "
            f"and a file must have fewer than {_MOST_CELLS + 1:,}"
        )


def _check_size(source: Source, plan: Plan) -> None:
    window = tuple(_cells(axis, 1) for axis in plan.every_axis)
    if prod(window) * source.dtype.itemsize > limits.memory_bytes():
        raise ValueError(f"one window of {source.name} is larger than this machine's memory")


def tile_shape(source: Source, plan: Plan, positions: bool) -> list[int]:
    """How many output cells a tile has along each axis."""
    axes = plan.every_axis
    chunks = source.chunks or (1,) * len(axes)
    out_bytes = source.dtype.itemsize + positions * 8 * (1 + len(plan.axes))

    def fits(tile: list[int]) -> bool:
        read = prod(map(_cells, axes, tile)) * source.dtype.itemsize
        return read + prod(tile) * out_bytes <= _TILE_BYTES

    units = list(map(_aligned_length, axes, chunks))
    if not fits(units):
        units = list(map(_least_length, axes, chunks))
    tile = list(units)
    # Grow along the contiguous axis first, so that a tile is a few long reads.
    for i in range(len(axes)) if source.fortran else reversed(range(len(axes))):
        while tile[i] < axes[i].length:
            larger = [*tile[:i], min(2 * tile[i], axes[i].length), *tile[i + 1 :]]
            if not fits(larger):
                return tile
            tile = larger
    return tile


def _cells(axis: AnyAxis, length: int) -> int:
    """The most cells that `length` neighbouring windows need."""
    span = axis.span if isinstance(axis, Axis) else axis.window
    return min((length - 1) * _step(axis) + span, axis.size)


def _step(axis: AnyAxis) -> int:
    return axis.stride if isinstance(axis, Axis) else axis.narrowest


def _least_length(axis: AnyAxis, chunk: int) -> int:
    """The fewest windows that use up a chunk, and outweigh their halo."""
    halo = _cells(axis, 1) - _step(axis)
    return min(ceil_div(max(chunk, _HALO_SHARE * halo), _step(axis)), axis.length)


def _aligned_length(axis: AnyAxis, chunk: int) -> int:
    """Like `_least_length`, but such that tiles begin a whole number of chunks apart."""
    period = chunk // gcd(chunk, _step(axis))
    return min(ceil_div(_least_length(axis, chunk), period) * period, axis.length)


def _blocks(plan: Plan, tile: list[int], fortran: bool) -> Iterator[Block]:
    order = slice(None, None, -1 if fortran else 1)
    lengths, tile = plan.out_shape[order], tile[order]
    for corner in itertools.product(*map(range, itertools.repeat(0), lengths, tile)):
        parts = zip(corner, tile, lengths, strict=True)
        yield plan.block([slice(at, min(at + size, end)) for at, size, end in parts][order])
