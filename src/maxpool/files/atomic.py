"""Outputs that appear whole or not at all.

Each is written in a hidden folder beside its place, and renamed when all of them are complete.
"""

from __future__ import annotations

import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from .reporting import FileError, failing_to

_FOLDER_PREFIX = ".maxpool-partial-"


class _Staged(NamedTuple):
    draft: Path
    place: Path
    stale: list[Path]


class Outputs:
    """The outputs of one run. Leaving the `with` block normally publishes them all."""

    def __init__(self, inputs: Iterable[str | Path], overwrite: bool) -> None:
        self._inputs = list(map(Path, inputs))
        self._overwrite = overwrite
        self._staged: list[_Staged] = []
        self._cleanup = ExitStack()

    def stage(self, path: str | Path, *, folder: bool = False, stale: Iterable[Path] = ()) -> Path:
        """Where to write what will become `path`, a file or else a `folder`.

        Whatever is left beside the returned path is published with it, as sidecars. The `stale`
        sidecars, which would describe the new output wrongly, are removed.
        """
        with failing_to("write", path):
            place = Path(os.path.realpath(path))  # write through a link, as `open` would
            self._check(path, place, folder)
            _remove_abandoned(place.parent)
            home = Path(tempfile.mkdtemp(prefix=_FOLDER_PREFIX, dir=place.parent))
            self._cleanup.callback(shutil.rmtree, home, ignore_errors=True)
            self._cleanup.enter_context(_claimed(home))
            (home / "new").mkdir()
            draft = home / "new" / place.name
            self._staged.append(_Staged(draft, place, [p for p in stale if not self._is_input(p)]))
            return draft

    def __enter__(self) -> Outputs:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        with self._cleanup:
            if error_type is None:
                for staged in self._staged:
                    with failing_to("write", staged.place):
                        _flush(staged.draft)
                with _uninterrupted():
                    for staged in self._staged:
                        with failing_to("write", staged.place):
                            _publish(staged)

    def _is_input(self, path: Path) -> bool:
        return any(_within(path, other) or _within(other, path) for other in self._inputs)

    def _check(self, name: str | Path, place: Path, folder: bool) -> None:
        if self._is_input(place):
            raise FileError(f"{name} is the input, or a part of it; give the output another name")
        if any(
            s.place in (place, *place.parents) or place in s.place.parents for s in self._staged
        ):
            raise FileError(f"{name} is named for two outputs; give each its own name")
        if place.exists():
            if not (place.is_dir() if folder else place.is_file()):
                raise FileError(
                    f"{name} exists and is not a {'folder' if folder else 'plain file'}"
                )
            if not self._overwrite:
                raise FileError(f"{name} exists; pass --overwrite to replace it")


def check_room(path: Path, needed: int) -> None:
    """Refuse at once a file that would only fill the disk."""
    if needed > (free := shutil.disk_usage(path.parent).free):
        raise OSError(f"it needs {needed:,} bytes, and the disk has space for {free:,}")


def _within(path: Path, other: Path) -> bool:
    """Whether `path` is `other`, under any name, or lies inside it."""
    real = Path(os.path.realpath(path))
    for candidate in (real, *real.parents):
        with suppress(OSError):
            if candidate.samefile(other):
                return True
    return False


def _flush(draft: Path) -> None:
    """Some file systems report a full disk only now."""
    if draft.is_file():
        with open(draft, "r+b") as file:
            os.fsync(file.fileno())


def _publish(staged: _Staged) -> None:
    draft, place = staged.draft, staged.place
    sidecars = [path for path in draft.parent.iterdir() if path != draft]
    stale = [path for path in staged.stale if os.path.lexists(path)]
    moves = [(path, place.parent / path.name) for path in (*sidecars, draft)]
    if place.exists():
        shutil.copymode(place, draft)
    if sidecars or stale or place.is_dir():
        # One rename cannot do it. The old output leaves first and the new one comes last, so
        # neither is ever seen with the other's sidecars.
        old = filter(os.path.lexists, dict.fromkeys([place, *stale]))
        moves[:0] = [(path, draft.parent.with_name(f"old{i}")) for i, path in enumerate(old)]
    with ExitStack() as undo:
        for source, target in moves:
            os.replace(source, target)
            undo.callback(os.replace, target, source)
        undo.pop_all()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ignore Ctrl-C during the last few renames: the work is done."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                restore.callback(signal.signal, number, signal.signal(number, signal.SIG_IGN))
        yield


@contextmanager
def _claimed(home: Path) -> Iterator[bool]:
    """Lock a staging folder, and say whether that worked. The lock ends with the process."""
    with ExitStack() as release:
        locked = False
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                descriptor = os.open(home, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
                release.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                locked = True
        yield locked


def _remove_abandoned(parent: Path) -> None:
    """Clear away what killed runs left. A live run locks its folder before it makes `new`."""
    for home in parent.glob(f"{_FOLDER_PREFIX}*"):
        if os.path.isdir(home / "new"):
            with _claimed(home) as abandoned:
                if abandoned:
                    shutil.rmtree(home, ignore_errors=True)
