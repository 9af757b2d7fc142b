"""Run a job on a Dask cluster. Workers read, work and write; only tile numbers are sent."""

from __future__ import annotations

import gc
import os
import pickle
import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from .. import __version__
from ..formats.nodata import CollisionError
from ..geometry import Block
from ..pipeline import Pipeline
from ..reporting import Progress
from ..storage.location import is_remote
from . import scheduler
from .job import Job
from .tiling import Tiling, tile_bytes

# A worker's thread has several tiles under way, so that it does not wait for the server. Each
# takes about four times its size, as it is fetched, decoded, worked on and encoded.
_REMOTE_TILES, _REMOTE_BYTES = 3, 36 << 20
_MOST_HELD = 3  # jobs on one worker

_holding = threading.Lock()
_tasks: dict[bytes, _Task] = {}


class _Task(NamedTuple):
    """All that a worker needs to know."""

    version: str
    job: Job
    tiling: Tiling
    write: Callable[[Block, Any], object] | None

    @property
    def _tiles_at_once(self) -> int:
        fitting = _REMOTE_BYTES // tile_bytes(self.job, self.tiling)
        return min(max(fitting, 1), _REMOTE_TILES) if is_remote(self.job.source.files) else 1

    def __call__(self, numbers: range, check_files: Callable[[], None]) -> bytes:
        """The results, pickled, or else whether `write` gave True for any.

        A tile that is done twice does no harm.
        """
        if self.version != __version__:
            raise ImportError(f"it has maxpool {__version__}, and the client has {self.version}")
        results: list[tuple[Block, Any]] = []

        def do(tile: Block) -> tuple[Block, Any]:
            result = self.job.run_tile(tile)
            check_files()
            return tile, self.write(tile, result) if self.write else result

        try:
            with Pipeline(self._tiles_at_once) as pipeline:
                for tile in map(self.tiling.block, numbers):
                    pipeline.submit(partial(do, tile), results.append)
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
    needed: Mapping[str, str] | None = None,
    stop: Callable[[], None] = lambda: None,
) -> bool:
    """Call `take` with each tile and its result, in any order: here, or else `on_workers`.

    Gives whether any call on a worker gave True.

    No worker may write without the `needed` files, which come with their outputs' names. After a
    failure `stop` is called, to make those that are still at work give up.
    """
    files = job.source.files
    # The input and any mask. A mosaic has too many files to try them all.
    inputs = {path: path for path in files[:1] + files[-1:] if os.path.exists(path)}
    answers: list[bool] = []

    def collect(pickled: bytes) -> None:
        results = pickle.loads(pickled)
        if isinstance(results, CollisionError):
            raise results
        answers.append(results is True)
        for tile, result in () if on_workers else results:
            take(tile, result)

    task = _Task(__version__, job, tiling, take if on_workers else None)
    work = _portable(task, {**inputs, **(needed or {})})
    scheduler.run(client, work, tiling.tiles, collect, progress, stop)
    return any(answers)


def _held(key: bytes, pickled: bytes | None) -> Any:
    """On a worker: the task, kept with its open files and copies until `pickled` is None."""
    with _holding:
        task = _tasks.pop(key, None)
        if pickled is None:
            del task
            gc.collect()
            return b""
        _tasks[key] = task = task or pickle.loads(pickled)
        while len(_tasks) > _MOST_HELD:  # a killed command never says that it has ended
            del _tasks[next(iter(_tasks))]
        return task


def _portable(task: _Task, needed: Mapping[str, str]) -> scheduler.Work:
    """`task` as a function that travels without maxpool.

    The scheduler unpickles each task, and need not have maxpool; a worker that lacks it can say so.
    """
    pickled, held_by = pickle.dumps(task), pickle.dumps(partial(_held, os.urandom(16)))

    def check_files() -> None:
        """Zarr would read a missing store as its fill value, and write to a new one."""
        for path, name in needed.items():
            if not os.path.exists(path):
                raise OSError(f"it cannot see {name}; the workers must share the file system")

    def run_tiles(numbers: range | None) -> str | bytes:
        try:
            if numbers is None:
                return pickle.loads(held_by)(None)
            check_files()  # first, because unpickling may open them
            return pickle.loads(held_by)(pickled)(numbers, check_files)
        except ImportError as error:
            return f"{error}; install the same maxpool[dask] on every worker"
        except Exception as error:
            return str(error) or type(error).__name__

    return run_tiles
