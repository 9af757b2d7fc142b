"""A file on a disk."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..reporting import Note
from .files import WHOLE, File, Request, Staged
from .renames import Renaming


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

    def identity(self) -> Hashable | None:
        with suppress(OSError):
            status = os.stat(self.path)
            return status.st_dev, status.st_ino
        return None

    def is_same(self, other: File) -> bool:
        return self.identity() == other.identity()

    def parents(self) -> Iterator[File]:
        return (LocalFile(str(folder)) for folder in Path(os.path.realpath(self.path)).parents)

    def local_copy(self, cleanup: ExitStack, note: Note, companions: Iterable[str] = ()) -> File:
        return self

    def stage(self, request: Request) -> Staged:
        return Renaming(self, request)

    def may_be_folder(self) -> bool:
        return os.path.isdir(self.path)

    def make_folder(self) -> None:
        os.makedirs(self.path, exist_ok=True)

    def folders(self) -> list[str]:
        return [entry.name for entry in Path(self.path).iterdir() if entry.is_dir()]

    def read_children(self, parts: Sequence[tuple[str, slice]]) -> Iterator[bytes | None]:
        return (_read(os.path.join(self.path, relative), part) for relative, part in parts)


def _read(path: str, part: slice) -> bytes | None:
    with suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:
        if part == WHOLE:
            return file.read()
        start, stop, _ = part.indices(file.seek(0, os.SEEK_END))
        file.seek(start)
        return file.read(stop - start)
    return None
