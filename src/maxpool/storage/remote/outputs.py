"""Outputs in buckets, which have no rename.

A file is uploaded when it is complete. A Zarr store gets its chunks as they are made, under a
marker, and its metadata last: without that it does not open.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ...reporting import FileError, exists_error
from ...urls import Url
from . import stores

MARKER = ".maxpool-unfinished"
LEASE_SECONDS = 2  # a writer looks at the marker again after this long
_DELETED_AT_ONCE = 1000


class FileUpload:
    """`stale` are the endings of sidecars that would describe the new file wrongly."""

    is_final = True  # once it is published

    def __init__(self, url: Url, draft: Path, overwrite: bool, stale: Sequence[str]) -> None:
        self.url, self._draft, self._overwrite, self._stale = url, draft, overwrite, stale
        if not overwrite and stores.version_of(url):
            raise exists_error(url.name)

    def publish(self) -> None:
        """The old file leaves first and the new comes last: neither gets the other's sidecars."""
        if not self._overwrite and stores.version_of(self.url):
            raise exists_error(self.url.name)
        sidecars = set(self._draft.parent.iterdir()) - {self._draft}
        old = [self._beside(self._draft.name + ending) for ending in self._stale]
        old = [url for url, held in zip(old, stores.together(_exists, old), strict=True) if held]
        if (old or sidecars) and self._overwrite and _exists(self.url):
            stores.delete([self.url])
        stores.delete(old)
        for sidecar in sidecars:
            stores.put(self._beside(sidecar.name), sidecar)
        try:
            stores.put(self.url, self._draft, replace=self._overwrite)
        except FileExistsError:
            raise exists_error(self.url.name) from None

    def finish(self) -> None:
        """A file has no marker to remove, and no remains."""

    discard = finish

    def _beside(self, name: str) -> Url:
        return self.url.joined(f"../{name}")


def _exists(url: Url) -> bool:
    return stores.version_of(url) is not None


class StoreUpload:
    """Workers get a copy of it, and `put` with their own credentials.

    `roots` are the names of the metadata files that make a prefix a store.
    """

    is_final = False

    def __init__(self, url: Url, draft: Path, overwrite: bool, roots: Sequence[str]) -> None:
        self.url, self._draft, self._overwrite, self._roots = url, draft, overwrite, roots
        self._marker, self._token = url.joined(MARKER), os.urandom(16).hex().encode()
        self._has_begun, self._checked = False, -float("inf")
        self._found()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_checked": -float("inf")}  # a worker has another clock

    def _found(self) -> list[Url]:
        """The marker and the root metadata that are there, if the prefix may be written."""
        wanted = [self._marker, *map(self.url.joined, self._roots)]
        is_there = stores.together(_exists, wanted)
        if any(is_there) and not (is_there[0] or self._overwrite):
            raise exists_error(self.url.name)
        if not any(is_there) and next(stores.members(self.url), None):
            raise FileError(
                f"{self.url.name} holds other objects, not a Zarr store; it is not replaced"
            )
        return [url for url, held in zip(wanted, is_there, strict=True) if held]

    def begin(self) -> None:
        """Take the prefix, and empty it. An old store stops opening before it loses a chunk."""
        if self._has_begun:
            return
        found = self._found()
        stores.put(self._marker, self._token)
        self._has_begun = True
        if self._marker in found:
            time.sleep(LEASE_SECONDS)  # for the workers of that run to notice
        if found:
            stores.delete([url for url in found if url != self._marker])
            self._clear()

    def put(self, key: str, content: Any) -> None:
        if (now := time.monotonic()) > self._checked + LEASE_SECONDS:
            self._check_is_ours()
            self._checked = now
        stores.put(self.url.joined(key), content)

    def get(self, key: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return bytes(stores.get(self.url.joined(key))[0])
        return None

    def stop(self) -> None:
        """Make the workers give up."""
        with suppress(OSError):
            self._check_is_ours()
            stores.put(self._marker, self._token + b" has failed")

    def publish(self) -> None:
        """An array in a group opens by itself, so its metadata also follows its chunks."""
        self._check_is_ours()
        files = [file for file in self._draft.rglob("*") if file.is_file()]

        def turn(file: Path) -> tuple[int, int]:
            return (1, -len(file.parts)) if file.name in self._roots else (0, 0)

        def upload(file: Path) -> None:
            stores.put(self.url.joined(file.relative_to(self._draft).as_posix()), file)

        for each in sorted(set(map(turn, files))):
            stores.together(upload, [file for file in files if turn(file) == each])

    def finish(self) -> None:
        """All outputs of the run are there, so this one stays."""
        self._has_begun = False
        stores.delete([self._marker])

    def discard(self) -> None:
        """If this fails too, the marker stays and the next run clears the rest away."""
        with suppress(OSError):
            if self._has_begun and (self.get(MARKER) or b"").startswith(self._token):
                stores.delete(list(filter(_exists, map(self.url.joined, self._roots))))
                self._clear()
                stores.delete([self._marker])

    def _check_is_ours(self) -> None:
        if self.get(MARKER) != self._token:
            raise OSError("another run has begun to write it, or this one has been stopped")

    def _clear(self) -> None:
        """Metadata first, so that no inner array opens without its chunks."""
        self._delete(name for name in stores.members(self.url) if Path(name).name in self._roots)
        self._delete(name for name in stores.members(self.url) if name != MARKER)

    def _delete(self, names: Iterable[str]) -> None:
        urls = (self.url._replace(path=f"{self.url.path}/{name}") for name in names)
        while batch := list(islice(urls, _DELETED_AT_ONCE)):
            stores.delete(batch)
