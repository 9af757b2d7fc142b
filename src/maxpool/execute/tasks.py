"""The loop that reads, computes and writes a job's tiles.

A local run loops over all the tiles. With Dask, each worker loops over its own batch of them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

from .. import limits, settings
from ..formats.interface import Write
from ..geometry import Block
from ..pipeline import Pipeline
from ..reporting import Progress
from ..sources.samples import has_data
from ..storage.files import has_latency
from .halos import Halos
from .job import Job
from .tiling import Batch, Tiling, tile_bytes

# The memory budget for the tiles in progress is `_SHARED_BYTES`, plus `_BYTES_A_CORE` for each
# core. Each thread needs room for about two tiles: a decoded one, and a copy of it.
_SHARED_BYTES, _BYTES_A_CORE = 192 << 20, 64 << 20
# Remote files get more threads than there are cores, since most of them wait for the server.
_DOWNLOAD_THREADS, _UPLOAD_THREADS = 32, 8
# A reduction over many files works on several tiles at once, so that it opens each file less often.
# The running maxima of those tiles may take at most this many bytes.
_UNFINISHED_BYTES = 48 << 20
# While a tile is reduced over many files, each cell needs this many bytes besides its value: for
# the index of the layer that holds the maximum so far, and for a missing-data flag.
_REDUCED_CELL_BYTES = 4

Take = Callable[[Block, Any], object]  # receives a tile and its result


class Writer(NamedTuple):
    """Writes tiles to one output file, or to one level of a pyramid.

    A tile's result is a list with one array for each of the job's writers.
    """

    write: Write
    is_chunked: bool  # whether the output has independent chunks, which threads may write at once
    has_latency: bool
    nodata: float | None  # the value that marks missing cells in the arrays passed to `write`


class Task(NamedTuple):
    """A job that is ready to run: it is cut into tiles, and its outputs are open."""

    job: Job
    tiling: Tiling
    writers: Sequence[Writer] = ()

    def run(
        self,
        take: Take,
        progress: Progress,
        batch: Batch | None = None,
        worker_threads: int | None = None,
        check: Callable[[], None] = lambda: None,
    ) -> None:
        """Compute all tiles or a `batch` of them, and call `take(tile, result)` for each.

        `take` is called in tile order, on this thread. If the task writes outputs, `take` gets a
        bool in place of the result: whether the first output has received any non-missing cell so
        far. `check` is called before each tile is stored, and may raise to stop the run.
        """
        job, tiling, reduction = self.job, self.tiling._replace(batch=batch), self.job.reduction
        calls = self.tiling.tiles * len(job.steps(self.tiling.block(0)))
        threads = 1 if job.source.sequential else min(worker_threads or self._threads(), calls)
        engine = {"threads": 1 if threads > 1 or worker_threads else None, "one_off": calls == 1}
        shares_halos = not reduction and Halos.are_worth_sharing(job.source, tiling)
        halos = Halos(job.source, tiling) if shares_halos else None
        unfinished: dict[int, Any] = {}
        any_valid = False

        def work(number: int, step: Block) -> Any:
            x = halos.read(tiling.position(number)) if halos else job.read(step)
            return job.work(x, step, **engine)

        def collect(number: int, tile: Block, at: int, steps: int, result: Any) -> None:
            if reduction and at:
                result = reduction.merge(unfinished.pop(number), result)
            if at < steps - 1:
                unfinished[number] = result
            else:
                check()
                result = reduction.finish(result) if reduction else result
                take(tile, store(tile, result) if self.writers else result)
            progress(1 / tiling.tiles / steps)

        def store(tile: Block, parts: Sequence[Any]) -> bool:
            nonlocal any_valid
            for writer, part in zip(self.writers, parts, strict=True):
                box, cells = part if isinstance(part, tuple) else (tile.target, part)
                if not cells.size:
                    continue
                if writer is self.writers[0] and not any_valid:
                    any_valid = has_data(cells, writer.nodata)
                if writer.is_chunked:
                    storing.submit(partial(writer.write, box, cells))
                else:
                    writer.write(box, cells)
            return any_valid

        uploads = _UPLOAD_THREADS if any(writer.has_latency for writer in self.writers) else None
        with Pipeline(worker_threads or uploads) as storing, Pipeline(threads) as computing:
            for number, tile, at, steps in self._steps(tiling):
                then = partial(collect, number, tile, at, len(steps))
                computing.submit(partial(work, number, steps[at]), then)

    def _threads(self) -> int:
        """Return how many tiles to compute at once, given this machine's cores and memory."""
        cores = settings.default_threads()
        budget = min(_SHARED_BYTES + cores * _BYTES_A_CORE, limits.memory_bytes() // 4)
        tiles = budget // tile_bytes(self.job, self.tiling)
        threads = min(max(tiles // 2, 1), cores)
        # Use more threads for a remote file, since they mostly wait. Allow each one the memory of
        # four tiles instead of two, since it also holds the downloaded bytes.
        if has_latency(self.job.source.files):
            return max(threads, min(tiles // 4, _DOWNLOAD_THREADS))
        return threads

    def _steps(self, tiling: Tiling) -> Iterator[tuple[int, Block, int, Sequence[Block]]]:
        """Yield (tile number, tile, step index, the tile's steps) in the order of computation.

        A step is one read of the input for a tile. A reduction, such as a maximum over time, may
        need many. If it has more files than can stay open, several tiles do their first step, then
        their second, and so on, so that each file is opened once for all of those tiles.
        """
        job, numbers, size = self.job, range(tiling.tiles), 1
        if job.reduction and job.reduction.has_many_files:
            cell_bytes = job.source.dtype.itemsize + _REDUCED_CELL_BYTES
            size = max(_UNFINISHED_BYTES // (prod(tiling.shape) * cell_bytes), 1)
        for first in range(0, len(numbers), size):
            tiles = {number: tiling.block(number) for number in numbers[first : first + size]}
            steps = {number: job.steps(tile) for number, tile in tiles.items()}
            for at in range(max(map(len, steps.values()))):
                for number, tile in tiles.items():
                    if at < len(steps[number]):
                        yield number, tile, at, steps[number]
