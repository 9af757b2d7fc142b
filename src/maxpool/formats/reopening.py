"""Sources that a worker opens for itself, since it cannot see temporary copies and paths."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from operator import attrgetter
from typing import Any

from ..sources.source import Source

Opener = Callable[[], AbstractContextManager[Source]]
Guard = Callable[[], AbstractContextManager[object]]


def reopening(source: Source, again: Opener, guard: Guard = ExitStack) -> Source:
    """`source`, read within `guard`. In a pickle it has only the way to open it `again`."""
    shared, place = _Reopening(again, source, guard), source.georeferencing
    if place and place.lon_lat:
        place = place._replace(lon_lat=partial(shared.call, "georeferencing.lon_lat"))
    return source._replace(
        read=partial(shared.call, "read"),
        read_alpha=source.read_alpha and partial(shared.call, "read_alpha"),
        georeferencing=place,
    )


class _Reopening:
    def __init__(
        self, again: Opener, source: Source | None = None, guard: Guard = ExitStack
    ) -> None:
        self._again, self._source, self._guard = again, source, guard
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Reopening, (self._again,)

    def call(self, function: str, *arguments: Any, **options: Any) -> Any:
        with self._lock:
            if self._source is None:
                weakref.finalize(self, (cleanup := ExitStack()).close)
                self._source = cleanup.enter_context(self._again())
        with self._guard():
            return attrgetter(function)(self._source)(*arguments, **options)
