"""Work on several threads, whose results are taken in the order in which it was given."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from . import settings


class Pipeline:
    """At most two tasks for each thread are under way, so memory does not grow with the job."""

    def __init__(self, threads: int | None = None) -> None:
        self._threads = threads or settings.default_threads()
        self._executor = ThreadPoolExecutor(self._threads)
        self._pending: deque[tuple[Future[Any], Callable[[Any], object] | None]] = deque()

    def submit(self, work: Callable[[], Any], take: Callable[[Any], object] | None = None) -> None:
        """Call `work` on any thread, and later `take` with its result on this one."""
        self._pending.append((self._executor.submit(work), take))
        self._drain(2 * self._threads)

    def _drain(self, left: int) -> None:
        while len(self._pending) > left:
            future, take = self._pending.popleft()
            result = future.result()
            if take is not None:
                take(result)

    def __enter__(self) -> Pipeline:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        try:
            if error_type is None:
                self._drain(0)
        finally:
            self._executor.shutdown(cancel_futures=True)  # and wait: files are about to be closed
