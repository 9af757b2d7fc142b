"""The two caches: prepared calls, and compiled code."""

from __future__ import annotations

import pickle
from collections.abc import Hashable
from typing import Any


class BoundedCache(dict[Hashable, Any]):
    """A dict that is cleared when full. Unlike an LRU cache, it adds nothing to a look-up."""

    def __init__(self, most: int) -> None:
        self._most = most

    def keep(self, key: Hashable, value: Any) -> Any:
        if len(self) >= self._most:
            self.clear()
        self[key] = value
        return value


def exact_key(arguments: tuple[Any, ...]) -> bytes | None:
    """A cache key. Unlike a tuple, a pickle holds lists, and tells 2.0 from 2 and -0.0 from 0.0."""
    try:
        return pickle.dumps(arguments)
    except Exception:  # the argument checks will give a better message
        return None


# From a call's arguments to what runs it. Checking and planning cost more than a small call.
PREPARED = BoundedCache(1024)

# From a kernel's key and target to its code. Another thread may be running any of it, so none
# is ever freed: past the bound, about 70 MB, no more is compiled.
CODE: dict[Hashable, Any] = {}
MOST_CODE = 4096
