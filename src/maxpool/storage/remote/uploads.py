"""Publish outputs in cloud buckets, where a finished file cannot be renamed into place.

A lock object, the claim, reserves the output's name. A new output is uploaded straight to that
name, and so is a single file that one request can replace. Any other output that replaces an old
one is first uploaded under a temporary name, and then copied to its final name.
"""

from __future__ import annotations

import os
import posixpath
import tempfile
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from ...reporting import FileError, exists_error
from ...urls import Url
from .. import scratch
from ..files import ASIDE, STORE_METADATA, UNFINISHED, ChunkSink, File, Request, Staged
from . import buckets
from .claims import Claim, Permit
from .transfers import together

_BATCH = 1000  # Object names are handled this many at a time, which is S3's limit for one delete.
_LARGEST_COPY_BYTES = 5 << 30  # S3 copies no larger object with one request


class _Upload(Staged):
    """An output for a bucket. A file, or a store's metadata, is first written to a local folder."""

    def __init__(self, file: File, url: Url, request: Request, claim: Url) -> None:
        self.file, self.url, self.request = file, url, request
        temporary = Path(tempfile.gettempdir())
        # Delete the scratch folders of dead runs only at the very end. Until then, such a folder
        # proves that the run which left a lock object in the bucket is dead.
        request.cleanup.callback(scratch.sweep, temporary)
        folder = scratch.Scratch(temporary / "output", request.cleanup, private=True)
        self.path, self._claim = folder.new / url.file_name, Claim(claim, folder.home)
        self._asides = url.joined(f"../{url.file_name}{ASIDE}")  # the prefix for temporary outputs
        self._aside: Url | None = None  # the output's temporary URL, if it needs one
        self._is_kept = False

    def _take_claim(self, marks: Sequence[Url]) -> list[Url]:
        """Create the lock object that reserves the output's name, and check for an existing output.

        `marks` are the URLs at which an existing output would have objects. Return those that
        exist. An existing output raises an error, unless `overwrite` is set or a failed run left
        it.
        """
        self.request.cleanup.callback(self._claim.end)
        self.request.cleanup.callback(self._give_up)
        self._claim.take()
        found = {url: meta for url, meta in zip(marks, together(_head, marks), strict=True) if meta}
        self._claim.is_new = all(
            meta is not True and self._claim.is_leftover(meta) for meta in found.values()
        )
        if not (self._claim.is_new or self.request.overwrite):
            raise exists_error(self.url.name)
        return list(found)

    def stop(self) -> None:
        self._claim.stop_workers()

    def _give_up(self) -> None:
        """After a failure, delete what this run uploaded, and the lock object of the output's name.

        If deleting fails, the lock object stays, and tells the next run to delete what is left.
        """
        with suppress(OSError):
            if self._claim.is_held:
                self._claim.renew()
                with suppress(OSError):
                    if not self._is_kept:
                        self._discard()
                        # A lock object that was taken over from a failed run must stay. It tells
                        # the next run that the failed run's files still need deleting.
                        if not self._claim.is_inherited:
                            self._claim.release()
            if self._claim.is_held:
                self._claim.leave()

    @abstractmethod
    def _discard(self) -> None:
        """Remove what this run has written."""

    def _may_clear_asides(self) -> bool:
        """Return whether an earlier run may have left temporary outputs that are safe to delete."""
        folder = self.file.sibling(self._asides.file_name)
        return self._claim.is_inherited and not self.request.is_input(folder)

    def _delete(self, urls: Iterable[Url]) -> None:
        urls = iter(urls)
        while batch := list(islice(urls, _BATCH)):
            self._claim.check()
            buckets.delete(batch)

    def finish(self) -> None:
        """Delete the temporary outputs, and the lock object that reserved their names.

        If that fails, the next run does the rest.
        """
        self._is_kept, was_new = True, self._claim.is_new
        try:
            self._tidy()
            self._claim.release()
        except OSError:
            self._claim.is_new = False
            # The output is complete, so record that in its lock object. If that fails for a new
            # output, report the error, since a later run would take the output as unfinished and
            # replace it.
            with nullcontext() if was_new else suppress(OSError):
                self._claim.leave()

    @abstractmethod
    def _tidy(self) -> None:
        """Remove the temporary outputs of this run, and of earlier ones."""

    def keep(self) -> str:
        self._is_kept = True
        return str((self._aside or self.url).name)


class FileUpload(_Upload):
    def __init__(self, file: File, url: Url, request: Request) -> None:
        super().__init__(file, url, request, url.joined(f"../{url.file_name}{UNFINISHED}"))
        self._placed: list[Url] = []
        if not request.overwrite and _head(url) and not _head(self._claim.url):
            raise exists_error(url.name)

    def claim(self) -> None:
        if not self._claim.is_held:
            self._old = self._take_claim([self.url])
            stale = [file for file in self.request.stale() if not self.request.is_input(file)]
            urls = [self.url.joined(f"../{file.file_name}") for file in stale]
            self._old += [
                url for url, meta in zip(urls, together(_head, urls), strict=True) if meta
            ]
            self.has_old = bool(self._old)
        # Sort the sidecars before the main file.
        self._files = sorted(self.path.parent.iterdir(), key=self.path.__eq__)
        self.is_single = len(self._files) == 1 and self._old in ([], [self.url])

    def _beside(self, url: Url) -> list[Url]:
        return [url.joined(f"../{file.name}") for file in self._files]

    def send(self, aside: bool) -> None:
        if aside:
            self._aside = self._asides.joined(self.path.name)
            for file, url in zip(self._files, self._beside(self._aside), strict=True):
                buckets.put_file(url, file, self._claim.check)
        self._claim.renew()

    def withdraw(self) -> None:
        """Delete the previous output, so that it is never seen beside the new output's sidecars.

        The main file is deleted first, and then its sidecar files.
        """
        self.is_reversible = False
        self._delete(self._old[:1])
        self._delete(self._old[1:])

    def place(self) -> None:
        self.is_reversible = not (self.has_old and self._aside)
        for file, url in zip(self._files, self._beside(self.url), strict=True):
            self._claim.check()
            if self._aside and file.stat().st_size <= _LARGEST_COPY_BYTES:
                self._placed.append(url)
                buckets.copy(self._aside.joined(f"../{file.name}"), url)
            else:
                self._put(file, url)

    def _put(self, file: Path, url: Url) -> None:
        try:
            buckets.put_file(url, file, self._claim.check, replace=self.has_old)
        except FileExistsError:
            # A program that ignores maxpool's lock objects has created the object in the meantime.
            raise exists_error(self.url.name) from None
        self._placed.append(url)

    def unplace(self) -> None:
        self._delete(self._placed[::-1])

    def _tidy(self) -> None:
        if self._aside or self._may_clear_asides():
            self._delete(self._beside(self._asides.joined(self.path.name)))

    def _discard(self) -> None:
        if self._aside:
            self._delete(self._beside(self._aside))


def _head(url: Url) -> Any:
    """Return an object's metadata, None if it is absent, or True if it exists but is forbidden.

    If the role may not list the bucket, S3 answers "access denied" for absent objects too. So after
    a denial, a random name beside `url` is tried. Only if that is reported as absent is the object
    taken to exist.
    """
    try:
        return buckets.head(url)
    except PermissionError:
        with suppress(PermissionError):
            return buckets.head(url._replace(path=url.path + os.urandom(8).hex())) is None
    return None


class StoreUpload(_Upload):
    """A Zarr store in a bucket.

    Chunks are uploaded as they are made, and the metadata last, so that an unfinished store does
    not open.
    """

    def __init__(self, file: File, url: Url, request: Request) -> None:
        super().__init__(file, url, request, url.joined(UNFINISHED))
        self._roots = [url.joined(name) for name in STORE_METADATA]
        # This becomes true once this run may have changed objects at the Zarr store's final URL,
        # and not just at a temporary one.
        self._is_dirty = False
        # Check whether any object exists under the store's URL. A listing alone cannot tell, since
        # it also includes empty placeholders for folders.
        if any(map(_head, self._members(url))):
            is_claimed, *roots = together(_head, [self._claim.url, *self._roots])
            if not (is_claimed or any(roots)):
                raise FileError(
                    f"{url.name} holds other objects, not a Zarr store; it is not replaced"
                )
            if not (is_claimed or request.overwrite):
                raise exists_error(url.name)

    def claim(self) -> None:
        if not self._claim.is_held:
            self._old = self._take_claim(self._roots)
            self.has_old = bool(self._old)

    def begin(self, aside: bool) -> ChunkSink:
        folder = self.file
        if aside:
            # Each run uploads under a temporary prefix of its own. If an earlier run failed after
            # deleting the old store, its temporary store may be the only copy of the data.
            inner = f"{self._claim.run[-8:]}/{self.path.name}"
            self._aside = self._asides.joined(inner)
            folder = folder.sibling(f"{self._asides.file_name}/{inner}")
        else:
            self._clear_remains()
        return ChunkSink(folder, partial(_put_chunk, self._claim, self._aside or self.url))

    def _clear_remains(self) -> None:
        if self._claim.is_inherited and not self._is_dirty:
            self._clear(self.url)
        self._is_dirty = True

    def send(self, aside: bool) -> None:
        self._upload(lambda name: self._aside or name not in STORE_METADATA)
        self._claim.renew()

    def _upload(self, is_wanted: Callable[[str], object]) -> None:
        files = (file for file in self.path.rglob("*") if file.is_file() and is_wanted(file.name))

        def upload(name: str) -> None:
            url = (self._aside or self.url).joined(name)
            buckets.put_file(url, self.path / name, self._claim.check)

        self._metadata_last(upload, (file.relative_to(self.path).as_posix() for file in files))

    def _metadata_last(self, write: Callable[[str], None], names: Iterable[str]) -> None:
        """Call `write` for all `names`: chunks first, then metadata from the deepest level up.

        An inner array can be opened by itself, so even its metadata must follow its chunks.
        """
        names, metadata = iter(names), list[str]()
        while batch := list(islice(names, _BATCH)):
            metadata += (late := [n for n in batch if posixpath.basename(n) in STORE_METADATA])
            together(write, set(batch).difference(late))
        for _, level in groupby(sorted(metadata, key=_depth, reverse=True), _depth):
            together(write, level)

    def withdraw(self) -> None:
        self.is_reversible, self._is_dirty = False, True
        self._delete(self._old)
        self._clear(self.url)

    def place(self) -> None:
        if not (aside := self._aside):
            self._upload(STORE_METADATA.__contains__)
            return

        def copy(name: str) -> None:
            self._claim.check()
            buckets.copy(aside.joined(name), self.url.joined(name))

        self._clear_remains()
        self._metadata_last(copy, buckets.members(aside))

    def unplace(self) -> None:
        if self._is_dirty:
            self._delete(self._roots)

    def _tidy(self) -> None:
        if prefix := self._asides if self._may_clear_asides() else self._aside:
            self._clear(prefix)

    def _discard(self) -> None:
        for url in filter(None, [self._aside, self.url if self._is_dirty else None]):
            self._clear(url)

    def _members(self, url: Url) -> Iterable[Url]:
        return (url._replace(path=f"{url.path}/{name}") for name in buckets.members(url))

    def _clear(self, url: Url) -> None:
        """Delete a store, metadata first, so that no inner array opens without its chunks."""
        self._delete(each for each in self._members(url) if each.file_name in STORE_METADATA)
        self._delete(each for each in self._members(url) if each != self._claim.url)


def _put_chunk(permit: Permit, store: Url, key: str, content: bytes) -> None:
    permit.check()
    buckets.put(store.joined(key), content)


def _depth(name: str) -> int:
    return name.count("/")
