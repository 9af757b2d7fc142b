"""Files on a disk. An output is written in a hidden folder beside its target, and then renamed."""

from __future__ import annotations

import errno
import os
import shutil
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..reporting import FileError, Note, exists_error
from .files import WHOLE, File, Request, Staged

_FOLDER_PREFIX = ".maxpool-partial-"
_MOST_LINKS = 40  # in a chain of symbolic links, as on Linux
_ENTRIES_AN_OUTPUT = 200  # the most of a folder that is searched for each output, on average

_searches_to_skip: dict[Path, int] = {}


@dataclass(frozen=True)
class LocalFile(File):
    path: str = ""

    @property
    def name(self) -> str:
        return self.path

    @property
    def file_name(self) -> str:
        return Path(self.path).name

    @property
    def resolved(self) -> str:
        return os.path.normcase(os.path.realpath(self.path))

    def child(self, relative: str) -> LocalFile:
        return LocalFile(os.path.join(self.path, relative))

    def sibling(self, relative: str) -> LocalFile:
        return LocalFile(os.path.join(os.path.dirname(self.path), relative))

    def open(self) -> Any:
        return open(self.path, "rb")

    def exists(self) -> bool:
        return os.path.isfile(self.path)

    def size(self) -> int:
        return os.path.getsize(self.path)

    def identities(self) -> Iterator[Hashable | None]:
        yield _inode(Path(self.path))
        yield from map(_inode, Path(os.path.realpath(self.path)).parents)

    def local_copy(self, cleanup: ExitStack, note: Note, companions: Iterable[str] = ()) -> File:
        return self

    def stage(self, request: Request) -> Staged:
        return _StagedOnDisk(self, request)

    def may_be_folder(self) -> bool:
        return os.path.isdir(self.path)

    def make_folder(self) -> None:
        os.makedirs(self.path, exist_ok=True)

    def folders(self) -> list[str]:
        return [entry.name for entry in Path(self.path).iterdir() if entry.is_dir()]

    def read_children(self, parts: Sequence[tuple[str, slice]]) -> Iterator[bytes | None]:
        return (_read(os.path.join(self.path, relative), part) for relative, part in parts)


def _inode(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = os.stat(path)
        return status.st_dev, status.st_ino
    return None


def _read(path: str, part: slice) -> bytes | None:
    with suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:
        if part == WHOLE:
            return file.read()
        start, stop, _ = part.indices(file.seek(0, os.SEEK_END))
        file.seek(start)
        return file.read(stop - start)
    return None


class _StagedOnDisk(Staged):
    def __init__(self, file: LocalFile, request: Request) -> None:
        self.file, self.request = file, request
        self._target = target = Path(os.path.realpath(file.path))  # write through a link
        name, is_store = request.name, bool(request.store_metadata)
        held = {entry.name for entry in target.glob("*")} if is_store else set()
        if held and held.isdisjoint(request.store_metadata):
            raise FileError(
                f"{name} is a folder of other files, not a Zarr store; it is not replaced"
            )
        if target.exists() and not (target.is_dir() if is_store else target.is_file()):
            raise FileError(f"{name} exists and is not a {'folder' if is_store else 'plain file'}")
        if target.exists() and not request.overwrite:
            raise exists_error(name)
        remove_abandoned(target.parent)
        self.path = folder_beside(target, request.cleanup) / target.name

    def send(self) -> None:
        """Some file systems report a full disk only when a file is synced."""
        if self.path.is_file():
            with open(self.path, "r+b") as file:
                os.fsync(file.fileno())

    def commit(self, undo: ExitStack, is_input: Callable[[File], object]) -> None:
        target, (name, overwrite, cleanup, *_) = self._target, self.request
        if target.exists():
            if not overwrite:
                raise exists_error(name)
            shutil.copymode(target, self.path)
        present = (file for file in self.request.stale if os.path.lexists(file.name))
        stale = [Path(file.name) for file in present if not is_input(file)]
        sidecars = self._sidecar_moves()
        if overwrite and not (sidecars or stale or self.path.is_dir()):
            os.replace(self.path, target)
            return
        # One rename is not enough. The old output leaves first and the new one arrives last, so
        # that neither is ever seen with the other's sidecars.
        for old in [target, *stale] if overwrite else stale:
            if os.path.lexists(old):
                _move(old, folder_beside(old, cleanup) / old.name, os.replace, undo)
        try:
            for source, destination in (*sidecars, (self.path, target)):
                _move(source, destination, os.replace if overwrite else _rename_new, undo)
        except OSError as error:
            if error.errno in (errno.EEXIST, errno.ENOTEMPTY) and not overwrite:
                raise exists_error(name) from None  # another run has just written it
            raise

    def _sidecar_moves(self) -> list[tuple[Path, Path]]:
        """Readers look for sidecars beside the name that they are given, so a link gets copies."""
        moves = []
        for sidecar in set(self.path.parent.iterdir()) - {self.path}:
            moves.append((sidecar, self._target.with_name(sidecar.name)))
            for link in link_chain(Path(self.file.name))[:-1]:
                beside_link = link.with_name(sidecar.name.replace(self._target.name, link.name, 1))
                copy = shutil.copy(sidecar, folder_beside(beside_link, self.request.cleanup))
                moves.append((Path(copy), beside_link))
        return moves


def link_chain(path: Path) -> list[Path]:
    """Return `path`, and each name that its symbolic links lead to. The last is the file's own."""
    names = [path]
    while os.path.islink(names[-1]) and len(names) <= _MOST_LINKS:
        names.append(names[-1].parent / os.readlink(names[-1]))
    return names


def folder_beside(target: Path, cleanup: ExitStack, private: bool = False) -> Path:
    """Make an empty folder on the file system of `target`, which lasts until `cleanup`.

    It has the permissions of any new folder, for the sake of workers under other accounts. But
    it stays closed to those who cannot read the old output.
    """
    old_mode = 0 if private else target.stat().st_mode if target.exists() else 0o777
    mode = 0o700 | sum(others for others in (0o070, 0o007) if old_mode & others)
    home = target.with_name(_FOLDER_PREFIX + os.urandom(6).hex())
    home.mkdir(mode)
    cleanup.callback(shutil.rmtree, home, ignore_errors=True)
    cleanup.enter_context(_locked(home))
    (home / "new").mkdir()
    return home / "new"


def remove_abandoned(parent: Path) -> None:
    """Remove the folders that killed runs left. A live run locks its own before it makes `new`.

    A large folder is not searched for every output, or filling it would take quadratic time.
    """
    if skips := _searches_to_skip.pop(parent, 0):
        _searches_to_skip[parent] = skips - 1
        return
    names: list[str] = []
    with suppress(OSError):
        names = os.listdir(parent)
    if len(names) >= _ENTRIES_AN_OUTPUT:
        _searches_to_skip[parent] = len(names) // _ENTRIES_AN_OUTPUT
    for home in (parent / name for name in names if name.startswith(_FOLDER_PREFIX)):
        if os.path.isdir(home / "new"):
            with _locked(home) as is_abandoned:
                if is_abandoned:
                    shutil.rmtree(home, ignore_errors=True)


@contextmanager
def _locked(home: Path) -> Iterator[bool]:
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


def _move(
    source: Path, target: Path, rename: Callable[[Path, Path], None], undo: ExitStack
) -> None:
    moved = os.lstat(source)
    rename(source, target)

    @undo.callback
    def move_back() -> None:
        """Reverse the move, unless another run has since used either name."""
        with suppress(OSError):
            if os.path.samestat(moved, os.lstat(target)) and not os.path.lexists(source):
                os.replace(target, source)


def _rename_new(source: Path, target: Path) -> None:
    """Rename, or fail if `target` is taken, in one step that no other process can split."""
    if source.is_dir():
        os.rename(source, target)  # which replaces no folder that has anything in it
        return
    try:
        os.link(source, target)
    except FileExistsError:
        raise
    except OSError:  # FAT and some network drives have no hard links
        target.touch(exist_ok=False)
        os.replace(source, target)
    else:
        source.unlink()
