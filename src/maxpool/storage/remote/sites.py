"""One remote input, with the objects beside or inside it, held to the versions first seen.

Readers know its files by made-up paths that hold no secret, and that `os.path` can work on.
"""

from __future__ import annotations

import io
import os
import posixpath
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from ...reporting import FileError, check_temporary_room
from ...urls import Url
from . import stores
from .stores import Version

_PAGE_BYTES = 16 << 10  # the least that is fetched of a header
_MOST_PAGES = 1024  # that an object keeps
_SHORT_READ_BYTES = 64 << 10  # a longer read is of cells, and fetches just what it asks for
_MOST_AHEAD_BYTES = 2 << 20
_GAP_BYTES = 1 << 10  # ranges this close are fetched as one
REQUEST_BYTES = 4 << 20  # and split into requests of about this size
_FOLDERS_UP = "/_" * 8  # room for a VRT's sources to lie above its own folder

OPEN: weakref.WeakValueDictionary[str, Site] = weakref.WeakValueDictionary()  # by their `mark`


class Site:
    def __init__(self, url: Url, versions: Mapping[Url, Version] | None = None) -> None:
        self.url, self.versions = url, dict(versions or {})
        self.mark = f"maxpool-remote-{os.urandom(8).hex()}"
        self.path = f"/{self.mark}{_FOLDERS_UP}/{url.file_name or 'index'}"
        self.watched: list[Url] = []  # to be looked at again when the job ends
        self._watches_a_chunk = False
        self.failure: OSError | None = None
        self.interruption: BaseException | None = None  # any other error that GDAL has swallowed
        self._objects: dict[Url, Object | OSError] = {}
        self._absences: dict[type, tuple[Url, OSError]] = {}
        OPEN[self.mark] = self

    def close(self) -> None:
        OPEN.pop(self.mark, None)
        self._objects.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return Site, (self.url, self.versions)

    def url_of(self, path: str) -> Url:
        relative = posixpath.relpath(f"/{path[path.index(self.mark) :]}", self.path)
        return self.url if relative == "." else self.url.joined(relative)

    def object(self, url: Url) -> Object:
        """Raises FileNotFoundError or PermissionError as the server does, but asks only once."""
        if url not in self._objects:
            with self._request(url, FileNotFoundError, PermissionError):
                try:
                    self._objects[url] = Object(self, url)
                except (FileNotFoundError, PermissionError) as error:
                    self._objects[url] = type(error)(*error.args)
        if isinstance(found := self._objects[url], OSError):
            raise type(found)(*found.args)
        return found

    def find(self, url: Url) -> Object | None:
        """An object that need not exist, such as a sidecar."""
        try:
            return self.object(url)
        except (FileNotFoundError, PermissionError) as error:
            if url != self.url:
                self._absences.setdefault(type(error), (url, type(error)(*error.args)))
        # Buckets and signed URLs say 403 of all that is absent, but then they never say 404.
        if len(self._absences) > 1:
            denied, refusal = self._absences[PermissionError]
            with self._request(denied):
                raise refusal
        return None

    def has_asked(self, url: Url) -> bool:
        return url in self._objects

    def get(self, url: Url, span: Any = None, *, may_lack: bool = False) -> memoryview:
        """With `may_lack`, an object that was never seen may be absent: FileNotFoundError."""
        is_known = url in self.versions
        harmless = (FileNotFoundError, stores.NoRangesError) if may_lack else ()
        with self._request(url, *harmless):
            try:
                content, version = stores.get(url, span)
            except (FileNotFoundError, stores.PastTheEndError):
                if is_known:
                    raise _changed() from None
                raise
            if not self._watches_a_chunk and may_lack:
                self._watches_a_chunk = is_known = True
                self.watched.append(url)
            if span is not None or is_known:
                self.pin(url, version)
            return content

    def pin(self, url: Url, version: Version) -> None:
        if self.versions.setdefault(url, version) != version:
            raise _changed()

    def check(self, url: Url) -> None:
        with self._request(url):
            if stores.version_of(url) != self.versions[url]:
                raise _changed()

    @contextmanager
    def _request(self, url: Url, *harmless: type[OSError]) -> Iterator[None]:
        """After one lasting failure no other request is made, so that the job ends soon."""
        if self.failure:
            raise FileError(*self.failure.args)
        try:
            yield
        except OSError as error:
            if isinstance(error, (FileError, *harmless)):
                raise
            part = "" if url == self.url else f"{posixpath.relpath(url.path, self._folder(url))}: "
            self.failure = FileError(f"cannot read {self.url.name}: {part}{error}")
            raise FileError(*self.failure.args) from None

    def _folder(self, url: Url) -> str:
        return (self.url if self.url.holds(url) else self.url.joined("..")).path or "."

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Raise a failed request, which a library may have swallowed, or taken for damage."""
        try:
            yield
        except Exception as error:
            if not (self.failure or self.interruption):
                if self.mark in str(error) and len(error.args) == 1:
                    error.args = (self.plain(str(error)),)
                raise
        if self.interruption:
            raise self.interruption from None
        if self.failure:
            raise FileError(*self.failure.args) from None

    def plain(self, message: str) -> str:
        """With URLs for the made-up paths."""
        words = message.split(f"/{self.mark}{_FOLDERS_UP}/")
        starts = (word.rpartition("/vsi")[0] if "/vsi" in word else word for word in words[:-1])
        return f"{self.url.joined('..').name}".rstrip("/").join([*starts, f"/{words[-1]}"])


def _changed() -> OSError:
    return OSError("it has changed during the job; run the job again")


class Object:
    """Its first bytes are fetched at once. From a server without ranges, all of them are."""

    def __init__(self, site: Site, url: Url) -> None:
        self.site, self.url = site, url
        self._lock, self._pages = threading.Lock(), dict[int, bytes]()
        self._copy: BinaryIO | None = None
        try:
            head, version = stores.get(url, (0, _PAGE_BYTES))
            self._pages[0] = bytes(head)
        except (stores.NoRangesError, stores.PastTheEndError):  # the latter if it is empty
            self._copy = tempfile.TemporaryFile()  # noqa: SIM115 - closed with this object
            weakref.finalize(self, self._copy.close)
            version = stores.download(url, self._copy, check_temporary_room)
        site.pin(url, version)
        self.size = version.size

    @property
    def is_copied(self) -> bool:
        return self._copy is not None

    def read(self, start: int, stop: int) -> bytes:
        """A few bytes, by way of pages that every reader of the object shares."""
        if self._copy or stop - start > _SHORT_READ_BYTES:
            return bytes(self.ranges([(start, stop)])[0])
        numbers = range(start // _PAGE_BYTES, (min(stop, self.size) - 1) // _PAGE_BYTES + 1)
        with self._lock:
            if lacking := [number for number in numbers if number not in self._pages]:
                span = lacking[0] * _PAGE_BYTES, (lacking[-1] + 1) * _PAGE_BYTES
                content = self.site.get(self.url, span)
                for number, at in enumerate(range(0, len(content), _PAGE_BYTES), lacking[0]):
                    self._pages[number] = bytes(content[at : at + _PAGE_BYTES])
            joined = b"".join(self._pages[number] for number in numbers)
            while len(self._pages) > _MOST_PAGES:
                del self._pages[next(filter(None, self._pages))]  # the oldest, but page 0 stays
        return joined[start % _PAGE_BYTES :][: stop - start]

    def ranges(self, spans: Sequence[tuple[int, int]]) -> list[bytes | memoryview]:
        """Just these bytes. Neighbours share a request, and the requests go out together."""
        spans = [(start, min(stop, self.size)) for start, stop in spans]
        if self._copy:
            with self._lock:
                return [self._copied(self._copy, *span) for span in spans]
        found: dict[tuple[int, int], bytes | memoryview] = dict.fromkeys(spans, b"")
        joined = list(runs(sorted(span for span in found if span[0] < span[1])))
        for run, content in zip(joined, stores.together(self._fetch, joined), strict=True):
            first = run[0][0]
            found |= {(a, b): content[a - first : b - first] for a, b in run}
        return [found[span] for span in spans]

    def _fetch(self, run: list[tuple[int, int]]) -> bytes | memoryview:
        start, stop = run[0][0], max(stop for _, stop in run)
        if stop <= len(head := self._pages[0]):
            return head[start:stop]
        return self.site.get(self.url, (start, stop))

    @staticmethod
    def _copied(copy: BinaryIO, start: int, stop: int) -> bytes:
        copy.seek(start)
        return copy.read(max(stop - start, 0))

    def save(self, path: Path) -> None:
        check_temporary_room(self.size)
        starts = range(0, self.size, REQUEST_BYTES)
        with open(path, "wb") as file:
            for at in range(0, len(starts), 8):
                file.writelines(self.ranges([(n, n + REQUEST_BYTES) for n in starts[at : at + 8]]))


def runs(spans: Iterable[tuple[int, int]]) -> Iterator[list[tuple[int, int]]]:
    """Sorted ranges of bytes, grouped into requests."""
    run: list[tuple[int, int]] = []
    for start, stop in spans:
        if run and (start > run[-1][1] + _GAP_BYTES or stop > run[0][0] + REQUEST_BYTES):
            yield run
            run = []
        run.append((start, stop))
    if run:
        yield run


class RemoteFile(io.RawIOBase):
    """An object as a file. It reads ahead only when short reads have followed one another."""

    def __init__(self, found: Object, name: str) -> None:
        self.name, self.ranges, self._object = name, found.ranges, found
        self._at = self._streak = self._last_stop = 0
        self._ahead, self._ahead_start = b"", 0
        self.site, self.handle, self.has_run_out = found.site, 0, False  # for GDAL

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.has_run_out = False
        self._at = offset + (0, self._at, self._object.size)[whence]
        return self._at

    def tell(self) -> int:
        return self._at

    def read(self, size: int | None = -1) -> bytes:
        start, end = self._at, self._object.size
        stop = end if size is None or size < 0 else min(start + size, end)
        self.has_run_out = stop - start != size
        if stop <= start:
            return b""
        follows = 0 <= start - self._last_stop <= _GAP_BYTES
        self._streak = (self._streak if follows else 0) + stop - start
        content = b""
        if start >= self._ahead_start:
            content = self._ahead[start - self._ahead_start : stop - self._ahead_start]
        if (rest := start + len(content)) < stop:
            ahead = min(self._streak, _MOST_AHEAD_BYTES)
            if stop - start <= _SHORT_READ_BYTES < ahead:
                self._ahead, self._ahead_start = self._object.read(rest, rest + ahead), rest
                content += self._ahead[: stop - rest]
            else:
                content += self._object.read(rest, stop)
        self._at = self._last_stop = stop
        return content

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        content = self.read(len(view))
        view[: len(content)] = content
        return len(content)


def site_of(path: str) -> Site:
    """The site that has made up `path`."""
    for part in path.split("/"):
        with suppress(KeyError):
            return OPEN[part]
    raise FileNotFoundError(path)


def check_unchanged(paths: Iterable[str]) -> None:
    """A Zarr store that is being replaced lacks chunks, which would have read as empty ones."""
    found = list(dict.fromkeys(map(site_of, paths)))
    watched = [(site, url) for site in found for url in site.watched if url in site.versions]
    stores.together(lambda pair: Site.check(*pair), watched)
    for site in found:
        if site.failure:
            raise site.failure


def is_folder(path: str) -> bool:
    """Whether it may be one: no object, or a server's page that lists it."""
    found = None if path.lower().endswith(".zarr") else find(path)
    return found is None or found.read(0, 16).lower().startswith((b"<!doctype html", b"<html"))


def open_file(path: str) -> RemoteFile:
    site = site_of(path)
    return RemoteFile(site.object(site.url_of(path)), path)


def find(path: str) -> Object | None:
    site = site_of(path)
    return site.find(site.url_of(path))
