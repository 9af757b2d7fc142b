"""Publish outputs in buckets, which have no rename.

A file is uploaded when it is complete. A Zarr store gets its chunks as they are made, while a
marker says that it is unfinished. Its metadata comes last, because it does not open without that.
"""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import compress, islice
from pathlib import Path
from typing import Any

from ...reporting import FileError, exists_error
from ...urls import Url
from ..disk import folder_beside, remove_abandoned
from ..files import File, Request, Staged
from . import buckets
from .transfers import together

MARKER = ".maxpool-unfinished"
LEASE_SECONDS = 2  # a writer looks at the marker again after this long
_DELETED_AT_ONCE = 1000


class _Upload(Staged):
    """The output, or a store's metadata, is first written in a temporary folder."""

    def __init__(self, file: File, url: Url, request: Request) -> None:
        self.file, self.url, self.request = file, url, request
        remove_abandoned(temporary := Path(tempfile.gettempdir()))
        self.path = folder_beside(temporary / "output", request.cleanup, True) / url.file_name


class FileUpload(_Upload):
    turn = 2  # It comes after the stores, because it cannot be taken back.

    def __init__(self, file: File, url: Url, request: Request) -> None:
        super().__init__(file, url, request)
        self._check_is_free()

    def _check_is_free(self) -> None:
        if not self.request.overwrite and _exists(self.url):
            raise exists_error(self.url.name)

    def send(self) -> None:
        """The old file leaves first and the new comes last: neither gets the other's sidecars."""
        self._check_is_free()
        sidecars = set(self.path.parent.iterdir()) - {self.path}
        stale = _existing([self.url.joined(f"../{file.file_name}") for file in self.request.stale])
        if (stale or sidecars) and self.request.overwrite and _exists(self.url):
            buckets.delete([self.url])
        buckets.delete(stale)
        for sidecar in sidecars:
            buckets.put(self.url.joined(f"../{sidecar.name}"), sidecar)
        try:
            buckets.put(self.url, self.path, replace=self.request.overwrite)
        except FileExistsError:
            raise exists_error(self.url.name) from None


def _existing(urls: Sequence[Url]) -> list[Url]:
    return list(compress(urls, together(_exists, urls)))


def _exists(url: Url) -> bool:
    return buckets.version_of(url) is not None


class StoreUpload(_Upload):
    """Workers get a copy of this object, and `put` chunks with their own credentials."""

    turn = 1

    def __init__(self, file: File, url: Url, request: Request) -> None:
        super().__init__(file, url, request)
        self._roots = request.store_metadata
        self._marker, self._token = url.joined(MARKER), os.urandom(16).hex().encode()
        self._has_begun, self._checked = False, -float("inf")
        self._found()
        request.cleanup.callback(self._discard)

    def __getstate__(self) -> dict[str, Any]:
        """A worker has another clock, and leaves the cleaning up to the command."""
        return {**vars(self), "_checked": -float("inf"), "request": None}

    def _found(self) -> list[Url]:
        """Return the marker and root metadata that exist, or raise if the prefix is not ours."""
        found = _existing([self._marker, *map(self.url.joined, self._roots)])
        if found and not (self._marker in found or self.request.overwrite):
            raise exists_error(self.url.name)
        if not found and next(buckets.members(self.url), None):
            raise FileError(
                f"{self.url.name} holds other objects, not a Zarr store; it is not replaced"
            )
        return found

    def begin(self) -> None:
        """Take the prefix, and empty it. An old store stops opening before it loses a chunk."""
        if self._has_begun:
            return
        found = self._found()
        buckets.put(self._marker, self._token)
        self._has_begun = True
        if self._marker in found:
            time.sleep(LEASE_SECONDS)  # so that the workers of the other run notice
        if found:
            buckets.delete([url for url in found if url != self._marker])
            self._clear()

    def put(self, key: str, content: Any) -> None:
        if (now := time.monotonic()) > self._checked + LEASE_SECONDS:
            self._check_is_ours()
            self._checked = now
        buckets.put(self.url.joined(key), content)

    def _read_marker(self) -> bytes:
        with suppress(FileNotFoundError):
            return bytes(buckets.get(self._marker)[0])
        return b""

    def stop(self) -> None:
        """Make the workers give up."""
        with suppress(OSError):
            self._check_is_ours()
            buckets.put(self._marker, self._token + b" has failed")

    def send(self) -> None:
        """An array in a group opens by itself, so its metadata also follows its chunks."""
        self._check_is_ours()
        files = [file for file in self.path.rglob("*") if file.is_file()]

        def depth(file: Path) -> tuple[int, int]:
            return (1, -len(file.parts)) if file.name in self._roots else (0, 0)

        def upload(file: Path) -> None:
            buckets.put(self.url.joined(file.relative_to(self.path).as_posix()), file)

        for each in sorted(set(map(depth, files))):
            together(upload, [file for file in files if depth(file) == each])

    def finish(self) -> None:
        """All outputs of the run are there, so this one stays."""
        self._has_begun = False
        buckets.delete([self._marker])

    def _discard(self) -> None:
        """If this fails too, the marker stays and the next run clears the rest away."""
        with suppress(OSError):
            if self._has_begun and self._read_marker().startswith(self._token):
                buckets.delete(_existing([*map(self.url.joined, self._roots)]))
                self._clear()
                buckets.delete([self._marker])

    def _check_is_ours(self) -> None:
        if self._read_marker() != self._token:
            raise OSError("another run has begun to write it, or this one has been stopped")

    def _clear(self) -> None:
        """Delete the metadata first, so that no inner array opens without its chunks."""
        self._delete(name for name in buckets.members(self.url) if Path(name).name in self._roots)
        self._delete(name for name in buckets.members(self.url) if name != MARKER)

    def _delete(self, names: Iterable[str]) -> None:
        urls = (self.url._replace(path=f"{self.url.path}/{name}") for name in names)
        while batch := list(islice(urls, _DELETED_AT_ONCE)):
            buckets.delete(batch)
