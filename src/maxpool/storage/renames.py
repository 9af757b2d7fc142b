"""Publish an output on a disk: it is written in a hidden folder beside its target, and renamed."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from pathlib import Path

from ..reporting import FileError, exists_error
from . import scope, scratch
from .files import File, Request, Staged
from .scratch import Scratch

_MOST_LINKS = 40  # in a chain of symbolic links, as on Linux


class Renaming(Staged):
    def __init__(self, file: File, request: Request) -> None:
        self.file, self.request = file, request
        self._target = target = Path(os.path.realpath(file.name))  # write through a link
        self._check_target()
        self.has_old = target.exists()
        leftovers = scope.current().leftovers  # so that a job with many outputs lists a folder once
        if target.parent not in leftovers:
            leftovers[target.parent] = scratch.sweep(target.parent)
        self._leftovers = leftovers[target.parent]
        self._scratch = Scratch(target, request.cleanup)
        self.path = self._scratch.new / target.name
        self._keeping: list[Scratch] = []  # the folders that hold old files during the swap
        self._withdrawn: list[tuple[Path, Path]] = []  # the moves that would reverse each step
        self._placed: list[tuple[Path, Path]] = []

    def _check_target(self) -> None:
        target, name, marks = self._target, self.request.name, self.request.store_metadata
        held = {entry.name for entry in target.glob("*")} if marks else set()
        if held and held.isdisjoint(marks):
            raise FileError(
                f"{name} is a folder of other files, not a Zarr store; it is not replaced"
            )
        if target.exists() and not (target.is_dir() if marks else target.is_file()):
            raise FileError(f"{name} exists and is not a {'folder' if marks else 'plain file'}")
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
        """Readers look for sidecars beside the name that they are given, so a link gets copies."""
        moves = []
        for sidecar in set(self.path.parent.iterdir()) - {self.path}:
            moves.append((sidecar, self._target.with_name(sidecar.name)))
            for link in link_chain(Path(self.file.name))[:-1]:
                beside_link = link.with_name(sidecar.name.replace(self._target.name, link.name, 1))
                copy = shutil.copy(sidecar, Scratch(beside_link, self.request.cleanup).new)
                moves.append((Path(copy), beside_link))
        return moves

    def send(self, aside: bool) -> None:
        """Some file systems report a full disk only when a file is synced."""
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
        if (
            self.request.overwrite and self.is_single and self._target.exists()
        ):  # it was not withdrawn
            self._replace()
            return
        rename = os.replace if self.request.overwrite else _rename_new
        try:
            for source, destination in (*self._sidecars, (self.path, self._target)):
                rename(source, destination)
                self._placed.append((destination, source))
        except FileExistsError:  # from a program that takes no claims
            raise exists_error(self.request.name) from None

    def _replace(self) -> None:
        """A second link to the old file allows a way back, where the file system has links."""
        with suppress(OSError):
            os.link(self._target, old := self._scratch.home / "old")
        os.replace(self.path, self._target)
        self.is_reversible = old.exists()
        self._placed.append((old, self._target))

    def unplace(self) -> None:
        if self._placed and self._placed[-1][1] == self._target:  # the new file must not be lost
            os.link(self._target, self.path)
        _move_all(self._placed)

    def restore(self) -> None:
        _move_all(self._withdrawn)
        self._let_go()

    def keep(self) -> str:
        if not self.path.exists():
            return self.request.name
        self._scratch.keep_for(self._target)
        for sidecar, staged in self._placed[: len(self._sidecars)]:
            with suppress(OSError):
                shutil.copy(sidecar, staged)
        return str(self.path)

    def finish(self) -> None:
        self._let_go()
        for home in self._leftovers:
            folder = self.file.sibling(str(home))
            if scratch.is_kept_for(home, self._target) and not self.request.is_input(folder):
                shutil.rmtree(home, ignore_errors=True)

    def _let_go(self) -> None:
        for folder in self._keeping:
            folder.let_go()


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
