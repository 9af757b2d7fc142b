"""Run a job on this machine's threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod
from typing import Any

from .. import limits, settings
from ..geometry import Block
from ..pipeline import Pipeline
from ..reporting import Progress
from ..storage.location import is_remote
from .halos import Halos
from .job import Job
from .tiling import Tiling, tile_bytes

# The memory for tiles. Each thread needs room for about two: one decoded, and a copy.
_SHARED_BYTES, _BYTES_A_CORE = 192 << 20, 64 << 20
_REMOTE_THREADS = 32  # most of them wait for the server, and each also holds what it has fetched
_BATCH_BYTES = 48 << 20  # for the unfinished tiles of a fold over many files
_FOLDED_CELL_BYTES = 4  # beside the value: the winning layer, and a mask


def run(job: Job, tiling: Tiling, take: Callable[[Block, Any], object], progress: Progress) -> None:
    """Call `take` with each tile and its result, in order, on this thread."""
    count, fold = tiling.tiles, job.fold
    tasks = count * len(job.steps(tiling.block(0)))
    threads = 1 if job.source.sequential else min(_most_threads(job, tiling), tasks)
    engine = {"threads": 1 if threads > 1 else None, "one_off": tasks == 1}
    halos = Halos(job.source, tiling) if not fold and Halos.pay(job.source, tiling) else None
    unfinished: dict[int, Any] = {}

    def work(number: int, step: Block) -> Any:
        x = halos.read(tiling.position(number)) if halos else job.read(step)
        return job.work(x, step, **engine)

    def collect(number: int, tile: Block, at: int, steps: int, result: Any) -> None:
        if fold:
            result = fold.merge(unfinished.pop(number), result) if at else result
        if at < steps - 1:
            unfinished[number] = result
        else:
            take(tile, fold.finish(result) if fold else result)
        progress(1 / count / steps)

    with Pipeline(threads) as pipeline:
        for number, tile, at, steps in _in_order(job, tiling):
            then = partial(collect, number, tile, at, len(steps))
            pipeline.submit(partial(work, number, steps[at]), then)


def _most_threads(job: Job, tiling: Tiling) -> int:
    cores = settings.default_threads()
    budget = min(_SHARED_BYTES + cores * _BYTES_A_CORE, limits.memory_bytes() // 4)
    tiles = budget // tile_bytes(job, tiling)
    threads = min(max(tiles // 2, 1), cores)
    if is_remote(job.source.files):
        return max(threads, min(tiles // 4, _REMOTE_THREADS))
    return threads


def _in_order(job: Job, tiling: Tiling) -> Iterator[tuple[int, Block, int, Sequence[Block]]]:
    """Each tile's steps. Over many files, a batch of tiles takes each step while they are open."""
    size = 1
    if job.fold and job.fold.has_many_files:
        cell_bytes = job.source.dtype.itemsize + _FOLDED_CELL_BYTES
        size = max(_BATCH_BYTES // (prod(tiling.shape) * cell_bytes), 1)
    for first in range(0, tiling.tiles, size):
        tiles = {n: tiling.block(n) for n in range(first, min(first + size, tiling.tiles))}
        steps = {number: job.steps(tile) for number, tile in tiles.items()}
        for at in range(max(map(len, steps.values()))):
            for number, tile in tiles.items():
                if at < len(steps[number]):
                    yield number, tile, at, steps[number]
