"""Publish an output on a disk: it is written in a hidden folder beside its target, and renamed."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from pathlib import Path

from ..reporting import FileError, exists_error
from . import scope, scratch
from .files import STORE_METADATA, File, Request, Staged
from .scratch import Scratch

_MOST_LINKS = 40  # At most this many symbolic links are followed, as on Linux.


class Renaming(Staged):
    """An output on a disk, which is published by renaming its temporary copy."""

    def __init__(self, file: File, request: Request) -> None:
        self.file, self.request = file, request
        # If the name is a symbolic link, replace the file that it points to.
        self._target = target = Path(os.path.realpath(file.name))
        self._check_target()
        self.has_old = target.exists()
        # Clean up the temporary folders that earlier runs left beside the output. The result is
        # cached for the job, so that a folder with many outputs is listed only once.
        leftovers = scope.current().leftovers
        if target.parent not in leftovers:
            leftovers[target.parent] = scratch.sweep(target.parent)
        self._leftovers = leftovers[target.parent]
        self._scratch = Scratch(target, request.cleanup)
        self.path = self._scratch.new / target.name
        # The temporary folders that hold the old files until the new ones are in place.
        self._keeping: list[Scratch] = []
        # The (from, to) renames that would roll back publishing: the first list brings back the old
        # files that were moved aside, and the second takes away the new files.
        self._withdrawn: list[tuple[Path, Path]] = []
        self._placed: list[tuple[Path, Path]] = []

    def _check_target(self) -> None:
        target, name, is_store = self._target, self.request.name, self.request.is_store
        held = {entry.name for entry in target.glob("*")} if is_store else set()
        if held and held.isdisjoint(STORE_METADATA):
            raise FileError(
                f"{name} is a folder of other files, not a Zarr store; it is not replaced"
            )
        if target.exists() and not (target.is_dir() if is_store else target.is_file()):
            raise FileError(f"{name} exists and is not a {'folder' if is_store else 'plain file'}")
        if target.exists() and not self.request.overwrite:
            raise exists_error(name)

    def claim(self) -> None:
        self.request.cleanup.enter_context(scratch.claimed(self._target))
        self._check_target()
        present = (file for file in self.request.stale() if os.path.lexists(file.name))
        self._old = [Path(file.name) for file in present if not self.request.is_input(file)]
        self._sidecars = self._sidecar_moves()
        self.is_single = self.path.is_file() and not (self._old or self._sidecars)
        if self._target.exists():
            shutil.copymode(self._target, self.path)
            self._old.insert(0, self._target)
        self.has_old = bool(self._old)

    def _sidecar_moves(self) -> list[tuple[Path, Path]]:
        """List the (from, to) moves that publish the sidecars.

        If the output's name is a symbolic link, the link gets copies too, since readers look beside
        the name that they are given.
        """
        moves = []
        for sidecar in set(self.path.parent.iterdir()) - {self.path}:
            moves.append((sidecar, self._target.with_name(sidecar.name)))
            for link in link_chain(Path(self.file.name))[:-1]:
                beside_link = link.with_name(sidecar.name.replace(self._target.name, link.name, 1))
                copy = shutil.copy(sidecar, Scratch(beside_link, self.request.cleanup).new)
                moves.append((Path(copy), beside_link))
        return moves

    def send(self, aside: bool) -> None:
        """Flush the new file to disk before the old one is touched.

        Some file systems report a full disk only at this point.
        """
        if self.path.is_file():
            with open(self.path, "r+b") as file:
                os.fsync(file.fileno())

    def withdraw(self) -> None:
        for old in filter(os.path.lexists, self._old):
            self._keeping.append(folder := Scratch(old, self.request.cleanup))
            folder.keep_for(self._target)
            os.replace(old, folder.new / old.name)
            self._withdrawn.append((folder.new / old.name, old))

    def place(self) -> None:
        # If no sidecars are involved, the old file has not been moved aside, and one atomic rename
        # replaces it.
        if self.request.overwrite and self.is_single and self._target.exists():
            self._replace()
            return
        rename = os.replace if self.request.overwrite else _rename_new
        try:
            for source, destination in (*self._sidecars, (self.path, self._target)):
                rename(source, destination)
                self._placed.append((destination, source))
        except FileExistsError:
            # Another program, which ignores maxpool's lock on this name, has created the file.
            raise exists_error(self.request.name) from None

    def _replace(self) -> None:
        """Replace the old file atomically, keeping a hard link to it so that this can be undone."""
        with suppress(OSError):
            os.link(self._target, old := self._scratch.home / "old")
        os.replace(self.path, self._target)
        self.is_reversible = old.exists()
        self._placed.append((old, self._target))

    def unplace(self) -> None:
        # If the old file is about to be renamed back over the new one, first hard-link the new one
        # to its temporary path, so that it is not lost.
        if self._placed and self._placed[-1][1] == self._target:
            os.link(self._target, self.path)
        _move_all(self._placed)

    def restore(self) -> None:
        _move_all(self._withdrawn)
        self._release_old_files()

    def keep(self) -> str:
        if not self.path.exists():
            return self.request.name
        self._scratch.keep_for(self._target)
        for sidecar, staged in self._placed[: len(self._sidecars)]:
            with suppress(OSError):
                shutil.copy(sidecar, staged)
        return str(self.path)

    def finish(self) -> None:
        self._release_old_files()
        for home in self._leftovers:
            is_superseded = os.path.exists(scratch.kept_marker(home, self._target))
            if is_superseded and not self.request.is_input(self.file.sibling(str(home))):
                shutil.rmtree(home, ignore_errors=True)

    def _release_old_files(self) -> None:
        for folder in self._keeping:
            folder.is_kept = False


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    while moves:
        os.replace(*moves[-1])
        moves.pop()


def link_chain(path: Path) -> list[Path]:
    """Return `path`, and each name that its symbolic links lead to. The last is the file's own."""
    names = [path]
    while os.path.islink(names[-1]) and len(names) <= _MOST_LINKS:
        names.append(names[-1].parent / os.readlink(names[-1]))
    return names


def _rename_new(source: Path, target: Path) -> None:
    """Rename, or fail if `target` is taken, in one step that no other process can split."""
    if source.is_dir():
        # Renaming a folder fails if the target is a folder with anything in it.
        os.rename(source, target)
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
