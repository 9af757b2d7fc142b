"""Run a job on a Dask cluster. Workers read, work and write; only tile numbers are sent."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ... import __version__
from ...files.nodata import CollisionError
from ...files.reporting import Progress
from ...geometry import Block
from . import scheduler
from .job import Job
from .tiling import Tiling


class _Task(NamedTuple):
    """All that a worker needs to know."""

    version: str
    job: Job
    tiling: Tiling
    write: Callable[[Block, Any], object] | None

    def __call__(self, numbers: range, check_files: Callable[[], None]) -> bytes:
        """The results, pickled, or else whether `write` gave True for any.

        A tile that is done twice does no harm.
        """
        if self.version != __version__:
            raise ImportError(f"it has maxpool {__version__}, and the client has {self.version}")
        results = []
        for tile in map(self.tiling.block, numbers):
            result = self.job.run_tile(tile)
            check_files()
            try:
                results.append((tile, self.write(tile, result) if self.write else result))
            except CollisionError as error:
                return pickle.dumps(error)
        return pickle.dumps(any(answer for _, answer in results) if self.write else results)


def run(
    client: Any,
    job: Job,
    tiling: Tiling,
    take: Callable[[Block, Any], object],
    progress: Progress,
    *,
    on_workers: bool = False,
    markers: Mapping[str, str] | None = None,
) -> bool:
    """Call `take` with each tile and its result, in any order: here, or else `on_workers`.

    Gives whether any call on a worker gave True.

    `markers` are files, each with the name of its output, without which no worker may write. They
    are removed at the end, so that stragglers give up.
    """
    files = job.source.files
    # The input and any mask. A mosaic has too many files to try them all.
    needed = {path: path for path in files[:1] + files[-1:] if os.path.exists(path)}
    answers: list[bool] = []

    def collect(pickled: bytes) -> None:
        results = pickle.loads(pickled)
        if isinstance(results, CollisionError):
            raise results
        answers.append(results is True)
        for tile, result in () if on_workers else results:
            take(tile, result)

    def stop() -> None:
        for path in markers or ():
            os.remove(path)

    task = _Task(__version__, job, tiling, take if on_workers else None)
    work = _portable(task, {**needed, **(markers or {})})
    scheduler.run(client, work, tiling.tiles, collect, progress, stop)
    return any(answers)


def _portable(task: _Task, needed: Mapping[str, str]) -> scheduler.Work:
    """`task` as a function that travels without maxpool.

    The scheduler unpickles each task, and need not have maxpool; a worker that lacks it can say so.
    """
    pickled = pickle.dumps(task)

    def check_files() -> None:
        """Zarr would read a missing store as its fill value, and write to a new one."""
        for path, name in needed.items():
            if not os.path.exists(path):
                raise OSError(f"it cannot see {name}; the workers must share the file system")

    def run_tiles(numbers: range) -> str | bytes:
        try:
            check_files()  # first, because unpickling may open them
            return pickle.loads(pickled)(numbers, check_files)
        except ImportError as error:
            return f"{error}; install the same maxpool[dask] on every worker"
        except Exception as error:
            return str(error) or type(error).__name__

    return run_tiles
