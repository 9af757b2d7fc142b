"""Make an open input picklable, by having each worker process open the file again.

A worker cannot use what the main process has opened. It may not see that process's temporary copies
of files, and the virtual paths by which GDAL reads remote files are valid only in that process.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Any

from ..boxes import Box
from ..sources.source import Source

Opener = Callable[[], AbstractContextManager[Source]]


def reopening(source: Source, again: Opener) -> Source:
    """Wrap `source` so that an unpickled copy reopens the file by calling `again`."""
    shared, array = _Reopening(again, source), source.description
    coords = {
        name: coordinate._replace(read=partial(shared.read, name))
        for name, coordinate in array.coords.items()
        if not coordinate.is_in_memory
    }
    return source._replace(read=partial(shared.read, None), description=array.with_coords(coords))


class _Reopening:
    def __init__(self, again: Opener, source: Source | None = None) -> None:
        self._again, self._source = again, source
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Reopening, (self._again,)

    def read(self, coordinate: str | None, box: Box) -> Any:
        with self._lock:
            if self._source is None:
                weakref.finalize(self, (cleanup := ExitStack()).close)
                self._source = cleanup.enter_context(self._again())
        source = self._source
        return (source.description.coords[coordinate] if coordinate else source).read(box)
