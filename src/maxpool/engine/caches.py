"""The process-wide caches of prepared pooling calls and of compiled kernels."""

from __future__ import annotations

import pickle
from collections.abc import Hashable
from typing import Any


class BoundedCache(dict[Hashable, Any]):
    """A cache that drops all its entries when it is full.

    Unlike an LRU cache it does no bookkeeping, so a look-up is as fast as in a plain dict.
    """

    def __init__(self, most: int) -> None:
        self._most = most

    def keep(self, key: Hashable, value: Any) -> Any:
        if len(self) >= self._most:
            self.clear()
        self[key] = value
        return value


def exact_key(arguments: tuple[Any, ...]) -> bytes | None:
    """Pickle `arguments` into a cache key, or return None if they cannot be pickled.

    Unlike a tuple, a pickle can hold lists, and tells 2.0 from 2 and -0.0 from 0.0.
    """
    try:
        return pickle.dumps(arguments)
    except Exception:  # The argument checks will report the problem with a better message.
        return None


# Maps a pooling call's arguments to a ready-made function that runs the call. Validating the
# arguments and choosing a kernel take longer than pooling a small array, so they are done once.
PREPARED = BoundedCache(1024)

# Maps a kernel's key and target to its compiled code. Code is never freed, since another thread may
# be running it. After `MOST_CODE` kernels (about 70 MB), no more are compiled.
CODE: dict[Hashable, Any] = {}
MOST_CODE = 4096
