"""The interface to a file or a folder, whether it is on a disk or behind a URL."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from ..reporting import Note

WHOLE = slice(0, None)  # all the bytes of a file
# In a bucket, the first suffix names the claim (a lock) on an output, and the second its temporary
# copy.
UNFINISHED, ASIDE = ".maxpool-unfinished", ".maxpool-new"
# A folder that holds one of these files is a Zarr store. Only format 3 has the first.
ZARR_NODE_FILES = ("zarr.json", ".zarray", ".zgroup")
STORE_METADATA = (*ZARR_NODE_FILES, ".zmetadata")


class File(ABC):
    """A path or URL that may hold a file or a folder. It can be pickled, and compares by name."""

    path: str | None = None  # for libraries that open a file by name; None if it is not on a disk
    has_latency = False  # True if each read waits for a server, so reads should run concurrently

    @property
    @abstractmethod
    def name(self) -> str:
        """The path or the URL. A URL prints without its password and query."""

    @property
    @abstractmethod
    def file_name(self) -> str:
        """The last part of the name."""

    @property
    @abstractmethod
    def resolved(self) -> str:
        """The canonical form of the name, by which outputs are compared before they exist."""

    @abstractmethod
    def child(self, relative: str) -> File:
        """Return the file at a `relative` path inside this folder."""

    @abstractmethod
    def sibling(self, relative: str) -> File:
        """Return the file at a `relative` path inside the folder that holds this one."""

    @abstractmethod
    def open(self) -> Any:
        """Open the file for seekable binary reading, or raise an OSError that says why not."""

    @abstractmethod
    def exists(self) -> bool:
        """Return True for a file that can be opened more than once. A folder or a pipe cannot."""

    @abstractmethod
    def size(self) -> int:
        """Return the number of bytes in the file."""

    @abstractmethod
    def identity(self) -> Hashable | None:
        """Return a key that is equal for all names of this file, or None if it does not exist."""

    @abstractmethod
    def is_same(self, other: File) -> bool:
        """Return whether `other`, which has the same identity, is this file. May ask a server."""

    @abstractmethod
    def parents(self) -> Iterator[File]:
        """Yield the folders that hold this file, from the innermost."""

    @abstractmethod
    def local_copy(self, cleanup: ExitStack, note: Note, companions: Iterable[str] = ()) -> File:
        """Return this file on a disk, where it stays until `cleanup`.

        Those siblings named in `companions` that exist are beside it. A local file is not copied.
        """

    @abstractmethod
    def stage(self, request: Request) -> Staged:
        """Prepare to write an output here, or raise if it would wrongly replace something."""

    @abstractmethod
    def may_be_folder(self) -> bool:
        """Return False if this is known not to be a folder. A server cannot always tell."""

    @abstractmethod
    def folders(self) -> list[str] | None:
        """Return the names of the folders in this folder, or None if it cannot be listed."""

    @abstractmethod
    def read_children(self, parts: Sequence[tuple[str, slice]]) -> Iterable[Any]:
        """Return the bytes of each (relative path, slice), or None where there is no such file."""

    def existing(self, files: Sequence[File]) -> list[File]:
        """Return those of `files` that exist. Remote ones are checked concurrently."""
        return [file for file in files if file.exists()]

    def make_folder(self) -> None:  # noqa: B027
        """Make this folder and those above it. A bucket needs none."""

    def is_downloaded(self) -> bool:
        """Return True if the whole file was downloaded because its server lacks range requests."""
        return False

    def checked(self) -> AbstractContextManager[object]:
        """Return a context that raises a failed read, even if a library has swallowed the error."""
        return nullcontext()

    def check_unchanged(self) -> None:  # noqa: B027
        """Raise at the end of a job if a read has failed, or the file was seen to be replaced."""

    def close(self) -> None:  # noqa: B027
        """Release what was cached for reading."""


def has_latency(files: Iterable[File]) -> bool:
    return any(file.has_latency for file in files)


def check_unchanged(files: Iterable[File]) -> None:
    for file in files:
        file.check_unchanged()


class Request(NamedTuple):
    """What a job asks for when it stages an output."""

    name: str  # the output's name, as the user gave it
    overwrite: bool
    cleanup: ExitStack  # runs when the job ends, whether or not it has succeeded
    is_input: Callable[[File], object]  # tests whether the job reads a file
    # lists old sidecars that would describe the new output wrongly
    stale: Callable[[], Sequence[File]]
    is_store: bool  # True for a Zarr store, and False for a file


class ChunkSink(NamedTuple):
    """Where the chunks of a Zarr store in a bucket are sent while the job runs."""

    folder: File  # the folder from which the chunks can be read back
    put: Callable[[str, bytes], None]  # writes bytes under a key, and works on a Dask worker too


class Staged(ABC):
    """An output that is written at the temporary `path`, and then published by `Outputs`."""

    file: File
    request: Request
    path: Path
    has_old = False  # True if this output replaces an old output or sidecar
    is_single = False  # True if one atomic step replaces the old output by the new
    is_reversible = True  # False once the old output cannot be brought back

    @abstractmethod
    def claim(self) -> None:
        """Lock the output's name against other runs until the job ends, and find any old output."""

    def begin(self, aside: bool) -> ChunkSink:
        """Start a Zarr store in a bucket, under its own name or, if `aside`, a temporary one."""
        raise NotImplementedError

    def stop(self) -> None:  # noqa: B027
        """Tell the workers that write this output's chunks to stop."""

    @abstractmethod
    def send(self, aside: bool) -> None:
        """Upload or sync the new output as far as is possible without harming the old one.

        With `aside`, the new output is then complete under a temporary name.
        """

    @abstractmethod
    def withdraw(self) -> None:
        """Remove the old output and its sidecars."""

    @abstractmethod
    def place(self) -> None:
        """Make the new output appear."""

    @abstractmethod
    def unplace(self) -> None:
        """Reverse as much of `place` as has been done."""

    def restore(self) -> None:  # noqa: B027
        """Reverse `withdraw`, once no new output is in place."""

    @abstractmethod
    def keep(self) -> str:
        """After a failed swap, keep the complete new output where it is, and return its name."""

    @abstractmethod
    def finish(self) -> None:
        """Tidy up after all outputs of the job have appeared."""
