"""Remember the files that a job reads, so that none of its outputs replaces one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from .files import File


class Scope:
    """The state of one job: its input files, and the temporary folders left by failed runs."""

    def __init__(self) -> None:
        # This maps each output folder to the temporary folders that earlier, failed runs left in it
        # and marked to be kept. It is cached so that a job lists each folder only once.
        self.leftovers: dict[Path, list[Path]] = {}
        self._known: set[File] = set()
        # These two dicts find the inputs that an output would overwrite, even under another path.
        # `_inputs` maps a file's identity (`File.identity`) to {input: input}. `_folders` maps the
        # identity of each folder above an input to {folder: input}.
        self._inputs: dict[Hashable, dict[File, File]] = defaultdict(dict)
        self._folders: dict[Hashable, dict[File, File]] = defaultdict(dict)

    def add_inputs(self, files: Iterable[File]) -> None:
        for file in files:
            if file not in self._known:
                self._known.add(file)
                self._inputs[file.identity()][file] = file
                for folder in file.parents():
                    self._folders[folder.identity()][folder] = file

    def input_at(self, output: File) -> File | None:
        """Find an input that is `output` under any name, lies inside it, or holds it."""
        pairs = [
            (output, self._folders),
            *((at, self._inputs) for at in (output, *output.parents())),
        ]
        for place, index in pairs:
            identity = place.identity()
            for other, file in index.get(identity, {}).items() if identity is not None else ():
                if place.is_same(other):
                    return file
        return None


_current: ContextVar[Scope | None] = ContextVar("scope", default=None)
_running: set[Scope] = set()
# Clients register functions here that close their connections when the last job ends.
when_idle: list[Callable[[], None]] = []


def current() -> Scope:
    """Return the scope of the job on this thread, or outside a job an empty one."""
    return _current.get() or Scope()


def note_inputs(files: Iterable[File]) -> None:
    """Record files that the running job reads, so that it can refuse to overwrite them."""
    if scope := _current.get():
        scope.add_inputs(files)


@contextmanager
def job_scope() -> Iterator[None]:
    """Keep a separate record of the input files for the job that runs in this block.

    When the last running job ends, the network connections that were kept open are closed.
    """
    token = _current.set(scope := Scope())
    _running.add(scope)
    try:
        yield
    finally:
        _current.reset(token)
        _running.remove(scope)
        for close in () if _running else when_idle:
            close()
