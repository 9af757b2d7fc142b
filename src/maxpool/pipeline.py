"""Submit calls to an executor, with a limit on how many are pending at once."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any

from . import settings


class Pipeline:
    """Runs calls on threads or on another executor, and hands their results back in order.

    At most `room` calls are under way, so memory does not grow with the job.
    """

    def __init__(self, threads: int | None = None, executor: Executor | None = None) -> None:
        threads = threads or settings.default_threads()
        self.room = 2 * threads
        self._executor = executor or ThreadPoolExecutor(threads)
        self._pending: dict[Future[Any], Callable[[Any], object] | None] = {}

    def submit(self, work: Callable[[], Any], take: Callable[[Any], object] | None = None) -> None:
        """Run `work` on the executor, and later pass its result to `take` on this thread."""
        self._pending[self._executor.submit(work)] = take
        while len(self._pending) > self.room:
            self._take_next()

    def _take_next(self) -> None:
        future = self._next()
        result = future.result()
        if take := self._pending[future]:
            take(result)
        del self._pending[future]

    def _next(self) -> Future[Any]:
        """Return the pending future to wait for next, which by default is the oldest."""
        return next(iter(self._pending))

    def _close(self) -> None:
        # Wait for running calls, since the files that they use are about to be closed.
        self._executor.shutdown(cancel_futures=True)

    def __enter__(self) -> Pipeline:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        try:
            while self._pending and error_type is None:
                self._take_next()
        finally:
            self._close()
