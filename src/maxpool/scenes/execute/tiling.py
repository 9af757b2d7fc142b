"""Cut a plan into tiles that suit the file, and work through them on several threads."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from math import gcd, prod
from typing import TypeVar

from ... import limits, settings
from ...files.reporting import Progress
from ...files.source import Source
from ...geometry import AnyAxis, Axis, Block, Plan, ceil_div

T = TypeVar("T")

# Input and output of one tile. Larger tiles fall out of the processor's cache between reading and
# pooling; smaller ones spend their time in Python.
_TILE_BYTES = 8 << 20
_MOST_THREADS = 8  # each holds tiles, and more would outrun any disk
_HALO_SHARE = 4  # a tile is this many times as long as its halo, so that little is read twice


def stream(
    source: Source,
    plan: Plan,
    work: Callable[..., T],
    take: Callable[[Block, T], None],
    progress: Progress,
    *,
    index_arrays: int = 0,
) -> None:
    """Call `work(block, **engine)` for each tile, and `take` with its result, in order.

    `work` runs on any thread, and passes `engine` on to its `Call`; `take` runs on this one.
    Tiles leave room for the `index_arrays` of int64 that `work` makes.
    """
    _check_size(source, plan)
    tile = tile_shape(source, plan, index_arrays)
    count = prod(map(ceil_div, plan.out_shape, tile))
    threads = 1 if source.sequential else min(most_threads(), count)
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


def most_threads() -> int:
    return min(settings.default_threads(), _MOST_THREADS)


def common_chunks(chunks: Iterable[tuple[int, ...] | None]) -> tuple[int, ...]:
    """For files that are read together: a box that is as large as any of their chunks."""
    return tuple(map(max, zip(*filter(None, chunks), strict=True)))


def _check_size(source: Source, plan: Plan) -> None:
    window = tuple(_cells(axis, 1) for axis in plan.every_axis)
    if prod(window) * source.dtype.itemsize > limits.memory_bytes():
        raise ValueError(f"one window of {source.name} is larger than this machine's memory")


def tile_shape(source: Source, plan: Plan, index_arrays: int) -> list[int]:
    """How many output cells a tile has along each axis."""
    axes = plan.every_axis
    chunks = source.chunks or (1,) * len(axes)
    out_bytes = source.dtype.itemsize + 8 * index_arrays

    def fits(tile: list[int], budget: int = _TILE_BYTES) -> bool:
        read = prod(map(_cells, axes, tile)) * source.dtype.itemsize
        return read + prod(tile) * out_bytes <= budget

    # A halo costs a whole chunk more, so where windows overlap a tile should have several.
    for count in range(_HALO_SHARE, 0, -1):
        runs = [c * count if _halo(axis) > 0 else c for axis, c in zip(axes, chunks, strict=True)]
        tile = list(map(_aligned_length, axes, runs))
        if fits(tile, _HALO_SHARE * _TILE_BYTES):
            break
    else:
        tile = list(map(_least_length, axes, chunks))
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


def _halo(axis: AnyAxis) -> int:
    """How many cells neighbouring windows share; negative if they leave a gap."""
    return _cells(axis, 1) - _step(axis)


def _least_length(axis: AnyAxis, chunk: int) -> int:
    """The fewest windows that use up a chunk, and outweigh their halo."""
    return min(ceil_div(max(chunk, _HALO_SHARE * _halo(axis)), _step(axis)), axis.length)


def _aligned_length(axis: AnyAxis, chunk: int) -> int:
    """Like `_least_length`, but such that tiles begin a whole number of chunks apart."""
    period = chunk // gcd(chunk, _step(axis))
    return min(ceil_div(_least_length(axis, chunk), period) * period, axis.length)


def _blocks(plan: Plan, tile: list[int], fortran: bool) -> Iterator[Block]:
    order = slice(None, None, -1 if fortran else 1)
    parts = [
        [slice(at, min(at + size, end)) for at in range(0, end, size)]
        for size, end in zip(tile, plan.out_shape, strict=True)
    ]
    return (plan.block(target[order]) for target in itertools.product(*parts[order]))
