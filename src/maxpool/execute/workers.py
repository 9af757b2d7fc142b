"""Run batches of a task's tiles on a Dask worker, which unpickles the task only once."""

from __future__ import annotations

import gc
import os
import pickle
import threading
from collections.abc import Callable, Mapping
from functools import partial

from .. import __version__
from ..formats.nodata import CollisionError
from ..reporting import ignore
from ..storage.files import has_latency
from .tasks import Task
from .tiling import Batch, tile_bytes

# For a remote input, a worker's thread handles up to this many tiles and bytes at once, so that it
# does not wait for the server. A tile takes about four times its size in memory, as it is fetched,
# decoded, worked on and encoded.
_REMOTE_TILES, _REMOTE_BYTES = 3, 36 << 20
_MOST_CACHED_TASKS = 3

_cache_lock = threading.Lock()
_cached_tasks: dict[bytes, Task] = {}


def portable(task: Task, needed: Mapping[str, str]) -> Callable[[Batch | None], str | bytes]:
    """Return a function for Dask workers that runs a batch of `task`'s tiles.

    The function returns pickled results, or an error message. It fails unless every path in
    `needed` exists; the values of `needed` name those paths in messages. Called with None, it frees
    the task. It can be unpickled without maxpool, so the scheduler need not have maxpool, and a
    worker that lacks it can say so.
    """
    version, pickled = __version__, pickle.dumps(task)
    entry = pickle.dumps(partial(_run_batch, os.urandom(16)))

    def check_files() -> None:
        """Raise OSError if this worker cannot see the job's files.

        Zarr would otherwise read a missing store as its fill value, and write to a new one.
        """
        for path, name in needed.items():
            if not os.path.exists(path):
                raise OSError(f"it cannot see {name}; the workers must share the file system")

    def run_batch(batch: Batch | None) -> str | bytes:
        try:
            import maxpool

            if (installed := maxpool.__version__) != version:
                raise ImportError(f"it has maxpool {installed}, and the client has {version}")
            return pickle.loads(entry)(pickled, batch, check_files)
        except ImportError as error:
            return f"{error}; install the same maxpool[dask] on every worker"
        except Exception as error:
            return str(error) or type(error).__name__

    return run_batch


def _run_batch(
    key: bytes, pickled: bytes, batch: Batch | None, check_files: Callable[[], None]
) -> bytes:
    """Run one batch of tiles on a worker, and return its pickled results.

    Running a batch twice does no harm. The task stays cached under `key`, so its files stay open.
    """
    if batch is None:
        with _cache_lock:
            _cached_tasks.pop(key, None)
        gc.collect()  # Collecting closes the task's files and removes its temporary copies.
        return b""
    check_files()  # Check before unpickling, which may open the files.
    with _cache_lock:
        _cached_tasks[key] = task = _cached_tasks.pop(key, None) or pickle.loads(pickled)
        # Evict the oldest task, since a killed client never frees its own.
        if len(_cached_tasks) > _MOST_CACHED_TASKS:
            del _cached_tasks[next(iter(_cached_tasks))]
    results: list[object] = []
    try:
        task.run(lambda *pair: results.append(pair), ignore, batch, _threads(task), check_files)
    except CollisionError as error:
        # The output's nodata value cannot be used for these results. Return the error, so that the
        # Dask client restarts the job with a different nodata value.
        return pickle.dumps(error)
    return pickle.dumps(results)


def _threads(task: Task) -> int:
    fitting = _REMOTE_BYTES // tile_bytes(task.job, task.tiling)
    return min(max(fitting, 1), _REMOTE_TILES) if has_latency(task.job.source.files) else 1
