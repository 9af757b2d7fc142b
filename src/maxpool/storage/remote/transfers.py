"""What the clients for web servers and for buckets share: errors, retries and threads."""

from __future__ import annotations

import os
import random
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple, TypeVar

STALL_SECONDS = 15  # A request is given up after this much silence.
RETRY_SECONDS = 25  # No request is started again this long after its first try.
RETRIES, FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 14, 0.1, 3.0
# The size of the thread pool for concurrent requests. A thread that needs only one request makes it
# itself, and does not count towards this limit.
IN_FLIGHT = 64
PIECE_BYTES = 8 << 20  # A whole file is downloaded and uploaded in pieces of this size.

UNTRUSTED = "the server's certificate is not trusted"
UNREACHABLE = "the server cannot be reached"
STALLED = "the server has stalled, and the request timed out"
DROPPED = "the connection is dropped, also when tried again"

_THREAD_NAME = "maxpool-request"

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class NoRangesError(OSError):
    """The server sends only whole objects."""


class PastTheEndError(OSError):
    """The range begins after the object's last byte."""


class TransientError(OSError):
    """The request may succeed if it is sent again."""


STATUS_ERRORS: dict[int, type[OSError]] = {
    401: PermissionError,
    403: PermissionError,
    404: FileNotFoundError,
    416: PastTheEndError,
}


class Version(NamedTuple):
    """The facts that distinguish an object from a later one with the same name."""

    size: int
    etag: str
    modified: int  # the modification time in seconds, or 0 if it is to be ignored


def retried(request: Callable[[], Answer]) -> Answer:
    """Call `request`, and call it again after growing pauses while it raises TransientError."""
    deadline = time.monotonic() + RETRY_SECONDS
    for attempt in range(RETRIES):
        try:
            return request()
        except TransientError:
            if time.monotonic() > deadline:
                raise
        pause = min(FIRST_PAUSE_SECONDS * 2**attempt, LONGEST_PAUSE_SECONDS)
        time.sleep(random.SystemRandom().uniform(pause / 2, pause))
    return request()


def together(request: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    """Call `request` for each of the `items`, with many calls in flight."""
    items = list(items)
    is_alone = len(items) < 2 or threading.current_thread().name.startswith(_THREAD_NAME)
    return list(map(request, items) if is_alone else _threads(os.getpid()).map(request, items))


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    """Return the request thread pool for the process id `process`. A fork needs a new pool."""
    return ThreadPoolExecutor(IN_FLIGHT, _THREAD_NAME)
