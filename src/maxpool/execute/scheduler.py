"""Talk to a Dask scheduler: reach it, keep its workers fed, and turn failures into one message."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import distributed

from ..geometry import ceil_div
from ..reporting import FileError, Progress

_CONNECT_SECONDS = 5
_FIRST_WORKER_SECONDS = 10
_NEXT_WORKER_SECONDS = 60  # long enough to replace workers that have all died
_STOP_SECONDS = 10
_POLL_SECONDS = 0.5
# A task outweighs its cost to the scheduler, yet little is done twice when a worker dies.
_MOST_TILES_A_TASK = 16
_TASKS_A_THREAD = 4  # in flight at once, so the scheduler's load does not grow with the file

# Does some tiles, and returns what went wrong, or results. None says that the job has ended.
Work = Callable[[range | None], str | bytes]
Collect = Callable[[bytes], None]


class ClusterError(FileError):
    """A failure of the cluster, whose message is ready for the user."""


@contextmanager
def connected(address: str) -> Iterator[Any]:
    logging.disable(logging.CRITICAL)  # Dask and Tornado log a traceback for each lost connection
    try:
        with _client(address) as client:
            yield client
    finally:
        logging.disable(logging.NOTSET)


def _client(address: str) -> Any:
    try:
        # A Client would wait for ever on a port that accepts and never answers.
        kind = asyncio.run(asyncio.wait_for(_what_answers(address), 2 * _CONNECT_SECONDS))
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


def run(
    client: Any,
    work: Work,
    count: int,
    collect: Collect,
    progress: Progress,
    stop: Callable[[], None],
) -> None:
    """Do `count` tiles on the workers. After a failure, `stop` makes stragglers give up."""
    pending: dict[Any, range] = {}
    with client.as_current():
        try:
            _feed(client, work, count, collect, progress, pending)
        except distributed.KilledWorker as error:
            raise ClusterError(
                "one task has killed several workers; give each more memory"
            ) from error
        except ClusterError:
            raise
        except (CancelledError, OSError, RuntimeError) as error:
            raise ClusterError(f"lost the connection to the Dask scheduler ({error})") from error
        finally:
            with suppress(Exception):
                if pending:  # a task still writing would bring a removed output back
                    stop()
                    distributed.wait(list(pending), _STOP_SECONDS)
                client.run(work, None, on_error="ignore", callback_timeout=_STOP_SECONDS)


def _feed(
    client: Any,
    work: Work,
    count: int,
    collect: Collect,
    progress: Progress,
    pending: dict[Any, range],
) -> None:
    room = _TASKS_A_THREAD * _threads(client, _FIRST_WORKER_SECONDS)
    for worker, problem in client.run(work, range(0), on_error="ignore").items():
        if isinstance(problem, str):
            raise ClusterError(f"the worker at {worker} is not ready: {problem}")
    size = min(ceil_div(count, room), _MOST_TILES_A_TASK)
    batches = (range(at, min(at + size, count)) for at in range(0, count, size))
    while True:
        for tiles in islice(batches, max(0, room - len(pending))):
            pending[client.submit(work, tiles, pure=False)] = tiles
        if not pending:
            return
        with suppress(distributed.TimeoutError):
            distributed.wait(list(pending), _POLL_SECONDS, "FIRST_COMPLETED")
        for future in [future for future in pending if future.done()]:
            if isinstance(outcome := future.result(), str):
                raise ClusterError(f"a worker failed: {outcome}")
            collect(outcome)
            progress(len(pending.pop(future)) / count)
        room = _TASKS_A_THREAD * _threads(client, _NEXT_WORKER_SECONDS, pending)


def _threads(client: Any, patience: float, pending: Iterable[Any] = ()) -> int:
    """How many threads the cluster has, once it has any.

    It gives 0 as soon as a `pending` task ends, since its error may say why the workers are gone.
    """
    deadline = time.monotonic() + patience
    while not (threads := sum(client.nthreads().values())):
        if any(future.done() for future in pending):
            break
        if time.monotonic() > deadline:
            raise ClusterError(
                f"the Dask scheduler has had no workers for {patience} seconds; "
                f"start some with `dask worker {client.scheduler.address}`"
            )
        time.sleep(_POLL_SECONDS)
    return threads
