"""Run a task on a Dask cluster. Workers read, compute and write batches of tiles themselves."""

from __future__ import annotations

import asyncio
import os
import pickle
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from typing import Any

import distributed

from ..geometry import ceil_div
from ..pipeline import Pipeline
from ..reporting import FileError, Progress
from ..storage.publishing import StoreDraft
from .tasks import Take, Task
from .tiling import batches
from .workers import portable

_CONNECT_SECONDS = 5
_FIRST_WORKER_SECONDS = 10
# How long a running job waits for new workers after it has lost all of them. This is long enough
# for a cluster to replace its workers.
_NEXT_WORKER_SECONDS = 60
_STOP_SECONDS = 10
_POLL_SECONDS = 0.5
# At most this many tiles go into one Dask task, where possible. That is enough work to outweigh the
# scheduler's overhead for a task, and little to redo if a worker dies.
_TILES_A_BATCH = 16
# This many batches are queued for each thread, so the scheduler's load does not grow with the file.
_BATCHES_A_THREAD = 4


class ClusterError(FileError):
    """A failure of the cluster, whose message is ready for the user."""


def connect(address: str) -> Any:
    """Return a Dask client, which the caller has to close."""
    try:
        # A client would wait for ever on a port that accepts and never answers, so probe the
        # address first. The probe needs its own thread, because the caller's may already run an
        # event loop, as in a notebook.
        with ThreadPoolExecutor(1) as thread:
            question = asyncio.wait_for(_what_answers(address), 2 * _CONNECT_SECONDS)
            kind = thread.submit(asyncio.run, question).result()
        if kind != "Scheduler":
            raise OSError(f"a {kind} answers there")
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except Exception as error:
        raise ClusterError(
            f"cannot reach a Dask scheduler at {address!r} ({str(error) or 'no answer'}); "
            "give the address that `dask scheduler` prints, such as tcp://host:8786"
        ) from error


async def _what_answers(address: str) -> str:
    security = distributed.Security().get_connection_args("client")
    async with distributed.rpc(address, timeout=_CONNECT_SECONDS, connection_args=security) as peer:
        return (await peer.identity())["type"]


def run(client: Any, draft: StoreDraft | None, task: Task, take: Take, progress: Progress) -> None:
    """Run `task` on the Dask cluster, and pass each tile's result to `take`, in any order.

    `draft` is the unfinished output store that the workers write to, or None if there is none.
    """
    files, count = task.job.source.files, task.tiling.tiles
    # Each worker will check that it can see the files in `needed`. Only the first and the last file
    # (the input and any mask) are listed, because a mosaic has too many to check them all.
    needed = {f.path: f.path for f in files[:1] + files[-1:] if f.path and os.path.exists(f.path)}
    # After a failure the unfinished output is deleted, and a late write by a worker would create it
    # again. So workers write only while a marker file exists, and `stop` removes that file.
    stop: Callable[[], None] = draft.stop if draft else lambda: None
    marker = draft.path / ".running" if draft and not draft.begin else None
    if marker:
        marker.touch()
        needed[str(marker)], stop = f"the output {marker.parent.name}", marker.unlink
    work = portable(task, needed)

    def collect(outcome: str | bytes) -> None:
        if isinstance(outcome, str):
            raise ClusterError(f"a worker failed: {outcome}")
        if isinstance(results := pickle.loads(outcome), Exception):
            raise results
        for tile, result in results:
            take(tile, result)
        progress(len(results) / count)

    try:
        with _ClusterPipeline(client, stop) as pipeline:
            no_tiles = (range(0),) * len(task.tiling.shape)
            for worker, problem in client.run(work, no_tiles, on_error="ignore").items():
                if isinstance(problem, str):
                    raise ClusterError(f"the worker at {worker} is not ready: {problem}")
            size = min(ceil_div(count, pipeline.room), _TILES_A_BATCH)
            for batch in batches(task.job, task.tiling, size):
                pipeline.submit(partial(work, batch), collect)
    except distributed.KilledWorker as error:
        raise ClusterError("one task has killed several workers; give each more memory") from error
    except ClusterError:
        raise
    except (CancelledError, OSError, RuntimeError) as error:
        cause = str(error) or "no answer"
        raise ClusterError(f"lost the connection to the Dask scheduler ({cause})") from error
    finally:
        with suppress(Exception):
            client.run(work, None, on_error="ignore", callback_timeout=_STOP_SECONDS)
    if marker:
        marker.unlink()


class _ClusterPipeline(Pipeline):
    """A bounded queue of tasks on a Dask cluster, whose results are handled as they finish.

    The queue's length follows the number of worker threads in the cluster.
    """

    def __init__(self, client: Any, stop: Callable[[], None]) -> None:
        super().__init__(executor=client.get_executor(pure=False))
        self._client, self._stop = client, stop
        self._count_threads(_FIRST_WORKER_SECONDS)

    def _next(self) -> Future[Any]:
        while True:
            if time.monotonic() > self._counted_at + _POLL_SECONDS:
                self._count_threads(_NEXT_WORKER_SECONDS)
            if done := wait(self._pending, _POLL_SECONDS, FIRST_COMPLETED).done:
                return done.pop()

    def _count_threads(self, patience: float) -> None:
        """Size the queue to the cluster's threads, waiting up to `patience` seconds for workers."""
        deadline = time.monotonic() + patience
        while not (threads := sum(self._client.nthreads().values())):
            if any(future.done() for future in self._pending):
                # Stop waiting for workers: a finished task may hold the error that killed them.
                return
            if time.monotonic() > deadline:
                raise ClusterError(
                    f"the Dask scheduler has had no workers for {patience} seconds; "
                    f"start some with `dask worker {self._client.scheduler.address}`"
                )
            time.sleep(_POLL_SECONDS)
        self.room, self._counted_at = _BATCHES_A_THREAD * threads, time.monotonic()

    def _close(self) -> None:
        # Dask cannot interrupt a running batch, so tell the batches to stop themselves.
        if self._pending:
            with suppress(OSError):
                self._stop()
            wait(self._pending, _STOP_SECONDS)
