"""The interface to a file or a folder, whether it is on a disk or behind a URL."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from ..reporting import Note

WHOLE = slice(0, None)  # all the bytes of a file
# Suffixes of the helper objects for an output in a bucket. `UNFINISHED` names the lock object that
# reserves the output's name. `ASIDE` names the prefix that holds the new output until it replaces
# the old one.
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
        """The canonical path or URL, which reveals when two names mean the same future file."""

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
        """Return whether this is an existing regular file, rather than a folder or a pipe."""

    @abstractmethod
    def size(self) -> int:
        """Return the number of bytes in the file."""

    @abstractmethod
    def identity(self) -> Hashable | None:
        """Return a key that is equal for all names of this file, or None if it does not exist."""

    @abstractmethod
    def is_same(self, other: File) -> bool:
        """Return whether `other` is this very file, given that their `identity()` keys are equal.

        Equal keys do not prove that for remote files, so this may send requests to their servers.
        """

    @abstractmethod
    def parents(self) -> Iterator[File]:
        """Yield the folders that hold this file, from the innermost."""

    @abstractmethod
    def local_copy(self, cleanup: ExitStack, note: Note, companions: Iterable[str] = ()) -> File:
        """Return a copy of this file on a local disk, or the file itself if it is already local.

        The copy is deleted when `cleanup` closes. `companions` names other files in the same
        folder, such as sidecars. Those that exist are downloaded next to the copy.
        """

    @abstractmethod
    def stage(self, request: Request) -> Staged:
        """Prepare to write an output at a temporary path, for later publication under this name.

        Raise an error if something that must not be overwritten already has this name.
        """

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
        """Return a context manager that, on exit, raises the error of any failed read of the file.

        Libraries that read through a Python file object may otherwise swallow that error.
        """
        return nullcontext()

    def check_unchanged(self) -> None:  # noqa: B027
        """Raise an error if a read of this file has failed, or the file has changed meanwhile.

        A job calls this after its last read, so that it publishes no result of inconsistent data.
        """

    def close(self) -> None:  # noqa: B027
        """Release what was cached for reading."""


def has_latency(files: Iterable[File]) -> bool:
    return any(file.has_latency for file in files)


def check_unchanged(files: Iterable[File]) -> None:
    for file in files:
        file.check_unchanged()


class Request(NamedTuple):
    """The arguments of `File.stage`, which prepares to write one output of a job."""

    name: str  # the output's name, as the user gave it
    overwrite: bool
    cleanup: ExitStack  # collects callbacks to run when the job ends, even if it has failed
    is_input: Callable[[File], object]  # tests whether a given file is one of the job's inputs
    # Returns the sidecar files (such as NAME.aux.xml) that an older output may have left. They are
    # deleted, since readers would apply them to the new output.
    stale: Callable[[], Sequence[File]]
    is_store: bool  # True for a Zarr store, and False for a file


class ChunkSink(NamedTuple):
    """Where the chunks of a Zarr store in a bucket are sent while the job runs."""

    folder: File  # the folder from which the chunks can be read back
    # `put(key, data)` uploads one chunk. It can be pickled and called on a Dask worker.
    put: Callable[[str, bytes], None]


class Staged(ABC):
    """An output that is written at the temporary `path`, and gets its final name once complete.

    `publishing.Outputs` calls the methods below to publish all outputs of a job together.
    """

    file: File
    request: Request
    path: Path
    has_old = False  # True if an older output or sidecar file exists and must be replaced
    # True if the output is one file without sidecars, so that it can replace an old one atomically.
    is_single = False
    # False once a failure can no longer be rolled back, because the old output has been destroyed.
    is_reversible = True

    @abstractmethod
    def claim(self) -> None:
        """Lock the output's name until the job ends, so that no other maxpool run writes to it.

        Also record whether an older output or its sidecar files exist and must be replaced.
        """

    def begin(self, aside: bool) -> ChunkSink:
        """Start writing a Zarr store to a bucket, and return where to upload its chunks.

        They go under the store's final name, or under a temporary name if `aside` is true.
        """
        raise NotImplementedError

    def stop(self) -> None:  # noqa: B027
        """Tell any Dask workers that are still uploading this output's chunks to stop."""

    @abstractmethod
    def send(self, aside: bool) -> None:
        """Upload the new output or flush it to disk, as far as that leaves the old output intact.

        If `aside` is true, the whole new output is stored under a temporary name.
        """

    @abstractmethod
    def withdraw(self) -> None:
        """Take away the existing output and its sidecar files, to make room for the new output."""

    @abstractmethod
    def place(self) -> None:
        """Publish the new output under its final name."""

    @abstractmethod
    def unplace(self) -> None:
        """Take the new output away from its final name again, undoing a full or partial `place`."""

    def restore(self) -> None:  # noqa: B027
        """Put the old output back after `withdraw` has taken it away.

        The new output must not be under the final name, so call `unplace` first.
        """

    @abstractmethod
    def keep(self) -> str:
        """Save the finished new output from cleanup, and return its current path or URL.

        This is called if replacing the old output has failed and cannot be rolled back.
        """

    @abstractmethod
    def finish(self) -> None:
        """Delete temporary and replaced files, once all of the job's outputs are published."""
