"""Hidden folders for unfinished outputs, and the locks that tell a live run from a killed one.

The system releases a lock when its process ends. On a file system without locks, no folder is
taken to be abandoned, and runs do not wait for each other.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_PREFIX = ".maxpool-partial-"
_POLL_SECONDS = 0.05


class Scratch:
    """A hidden folder beside `target` that holds an empty folder `new`. `cleanup` removes it.

    The folder has the usual permissions, so that workers under other accounts can write to it. It
    is closed to the group or to others if they have no access to the old output.
    """

    def __init__(self, target: Path, cleanup: ExitStack, private: bool = False) -> None:
        old_mode = 0 if private else target.stat().st_mode if target.exists() else 0o777
        self.home = target.with_name(_PREFIX + os.urandom(8).hex())
        self.new, self.is_kept = self.home / "new", False
        self.home.mkdir(0o700 | sum(others for others in (0o070, 0o007) if old_mode & others))
        cleanup.callback(self._remove)
        cleanup.enter_context(_folder_lock(self.home, exclusive=True))
        self.new.mkdir()

    def keep_for(self, target: Path) -> None:
        """Keep this scratch folder after the process exits, so that its files can be recovered.

        It stays until a later run has successfully written the output file `target`.
        """
        self.is_kept = True
        with suppress(OSError):
            kept_marker(self.home, target).touch()

    def _remove(self) -> None:
        if not self.is_kept:
            shutil.rmtree(self.home, ignore_errors=True)


def kept_marker(home: Path, target: Path) -> Path:
    """Return the file that marks the scratch folder `home` as kept until `target` is published."""
    return home / f"kept-for-{_digest(target)}"


def _digest(target: Path) -> str:
    """Return a short hash of the name of `target`, for use in the names of helper files.

    The name itself, with a prefix added, could exceed the file system's limit on length.
    """
    return hashlib.sha256(os.fsencode(target.name.casefold())).hexdigest()[:16]


def sweep(parent: Path) -> list[Path]:
    """Remove the scratch folders that killed processes left in `parent`.

    Folders that are marked as kept for recovery are not removed, but returned. A process locks its
    scratch folder before it creates the subfolder `new`. So an unlocked folder that has this
    subfolder belongs to a dead process, and not to one that is just starting.
    """
    kept = []
    for home in parent.glob(f"{_PREFIX}*"):
        if os.path.isdir(home / "new") and is_running(home) is False:
            if any(home.glob("kept-for-*")):
                kept.append(home)
            else:
                shutil.rmtree(home, ignore_errors=True)
    return kept


def is_running(home: Path) -> bool | None:
    """Say whether the run that made a folder is alive. Return None if this machine cannot tell."""
    with _folder_lock(home, exclusive=False) as is_locked:
        return None if is_locked is None or not home.name.startswith(_PREFIX) else not is_locked


@contextmanager
def _folder_lock(home: Path, exclusive: bool) -> Iterator[bool | None]:
    """Try to lock a folder. Yield True if locked, False if busy, and None if locks do not work."""
    with ExitStack() as release:
        is_locked = None
        if sys.platform != "win32":
            import fcntl

            try:
                descriptor = os.open(home, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
                release.callback(os.close, descriptor)
                kind = fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH
                fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
                is_locked = True
            except OSError as error:
                is_locked = False if isinstance(error, BlockingIOError) else None
        yield is_locked


@contextmanager
def claimed(target: Path) -> Iterator[None]:
    """Wait until no other run is publishing `target`, and make the others wait."""
    path = target.with_name(f".maxpool-claim-{_digest(target)}")
    with ExitStack() as release:
        with suppress(OSError):
            while not _lock_file(path, release):
                time.sleep(_POLL_SECONDS)
        yield


def _lock_file(path: Path, release: ExitStack) -> bool:
    # Windows deletes a temporary file when its process ends, so the file itself is the lock.
    if sys.platform == "win32":
        with suppress(FileExistsError):
            release.callback(os.close, os.open(path, os.O_CREAT | os.O_EXCL | os.O_TEMPORARY))
            return True
        return False
    import fcntl

    file = release.enter_context(open(path, "ab"))  # noqa: SIM115
    with suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # Check that the file is still at its path, since its previous holder removes it.
        if os.path.samestat(os.fstat(file.fileno()), os.stat(path)):
            release.callback(path.unlink, missing_ok=True)
            return True
    release.close()
    return False
