"""Read the objects of one remote input, and fail if any of them changes during the job."""

from __future__ import annotations

import io
import os
import posixpath
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from typing import Any, BinaryIO

from ... import extras
from ...forking import library_call
from ...reporting import FileError, check_temporary_room, temporary_room
from ...urls import Url
from ..files import WHOLE
from .transfers import NoRangesError, PastTheEndError, Version, together

REQUEST_BYTES = 4 << 20  # Adjacent byte ranges are merged into one request, up to about this size.
_GAP_BYTES = 1 << 10  # Ranges that are this close share a request.
_PAGE_BYTES = 16 << 10  # A header is fetched and cached in pages of this size.
_MOST_PAGES = 1024
# A read longer than this is probably of pixel data rather than of a header, so it is not cached.
_SHORT_READ_BYTES = 64 << 10
_MOST_AHEAD_BYTES = 2 << 20
_CHANGED = "it has changed during the job; run the job again"

Span = tuple[int, int]


@cache
def client(scheme: str) -> Any:
    """Return the module that makes requests for a URL scheme: `web` for HTTP, else `buckets`.

    Both modules define the functions `get`, `download`, `version_of` and `folders`.
    """
    module, package = ("web", "certifi") if "http" in scheme else ("buckets", "obstore")
    with library_call():
        extras.require(package, f"a URL that begins with {scheme}://")
        return import_module(f"{__package__}.{module}")


class Session:
    """Caches and version-checks the remote objects that belong to the input at `url`.

    They include its sidecar files and Zarr chunks. Pickling keeps only each object's version (size,
    ETag and time), so that a worker process fails if an object has changed since the main process
    first read it.
    """

    def __init__(self, url: Url, versions: Mapping[Url, Version] | None = None) -> None:
        self.url, self.versions = url, dict(versions or {})
        self.objects: dict[Url, Object | OSError] = {}
        self._failure = ""  # the message of the first fatal error, which later requests repeat
        # When the job ends, these objects are checked for having been replaced meanwhile. They are
        # a Zarr store's metadata files and one of its chunks.
        self._watched: list[Url] = []
        self._watches_a_chunk = False
        # For each of the HTTP statuses 403 and 404, this holds the first URL that answered with it,
        # keyed by exception type.
        self._absences: dict[type, Url] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Session, (self.url, self.versions)

    def object(self, url: Url) -> Object:
        """Return the object at `url`, asking the server only once.

        Raises FileNotFoundError or PermissionError if the server refuses it.
        """
        if url not in self.objects:
            with self._request(url, FileNotFoundError, PermissionError):
                try:
                    self.objects[url] = Object(self, url)
                    if url.joined("..") == self.url:
                        self._watched.append(url)
                except (FileNotFoundError, PermissionError) as error:
                    self.objects[url] = type(error)(*error.args)
        if isinstance(answer := self.objects[url], OSError):
            raise type(answer)(*answer.args)
        return answer

    def exists(self, url: Url) -> bool:
        try:
            return bool(self.object(url))
        except (FileNotFoundError, PermissionError) as error:
            if url != self.url:
                self._absences.setdefault(type(error), url)
        # Some servers answer 403 instead of 404 for a missing object, so a 403 normally counts as
        # "not found". But if this server has also answered 404, its 403 really meant "access
        # denied", so raise that error.
        if len(self._absences) > 1:
            with self._request(refused := self._absences[PermissionError]):
                self.object(refused)
        return False

    def get(self, url: Url, part: slice, *harmless: type[OSError]) -> Any:
        """Fetch the byte range `part` of the remote object at `url`.

        A failure normally makes all later requests of this session fail too. Errors of the
        `harmless` types are raised without that effect.
        """
        with self._request(url, *harmless):
            try:
                content, version = client(url.scheme).get(url, part)
            except (FileNotFoundError, PastTheEndError):
                if url in self.versions:
                    raise OSError(_CHANGED) from None
                raise
            if is_watched := bool(harmless) and not self._watches_a_chunk:
                self._watches_a_chunk = True
                self._watched.append(url)
            if part != WHOLE or url in self.versions or is_watched:
                self.pin(url, version)
            return content

    def get_chunk(self, url: Url, part: slice) -> Any:
        """Fetch a slice of an object without caching it. Return None if it was never written."""
        if url not in self.objects:
            try:
                return self.get(url, part, FileNotFoundError, NoRangesError)
            except FileNotFoundError:
                return None
            except NoRangesError:
                pass
        whole = self.object(url)
        return whole.read(*part.indices(whole.size)[:2])

    def pin(self, url: Url, version: Version) -> None:
        """Record the version of an object, or raise OSError if another version was seen before."""
        if self.versions.setdefault(url, version) != version:
            raise OSError(_CHANGED)

    def check_unchanged(self) -> None:
        """Raise if a watched object has changed since it was read.

        A Zarr store that is being replaced lacks chunks, which would have been read as empty ones.
        """

        def check(url: Url) -> None:
            with self._request(url):
                if client(url.scheme).version_of(url) != self.versions[url]:
                    raise OSError(_CHANGED)

        self.raise_failure()
        together(check, self.versions.keys() & self._watched)

    def raise_failure(self) -> None:
        if self._failure:
            raise FileError(self._failure) from None

    @contextmanager
    def _request(self, url: Url, *harmless: type[OSError]) -> Iterator[None]:
        """Wrap a request, and remember its failure unless it is `harmless`.

        After one such failure, every later request fails at once so that the job ends soon.
        """
        self.raise_failure()
        try:
            yield
        except OSError as error:
            if isinstance(error, (FileError, *harmless)):
                raise
            folder = self.url if self.url.holds(url) else self.url.joined("..")
            part = "" if url == self.url else f"{posixpath.relpath(url.path, folder.path or '.')}: "
            self._failure = f"cannot read {self.url.name}: {part}{error}"
            self.raise_failure()


class Object:
    """A remote object. It is read by ranges, or downloaded whole if its server sends no ranges."""

    def __init__(self, session: Session, url: Url) -> None:
        self._get = partial(session.get, url)
        self._lock, self._pages = threading.Lock(), dict[int, bytes]()
        self.download: BinaryIO | None = None
        try:
            head, version = client(url.scheme).get(url, slice(0, _PAGE_BYTES))
            self._pages[0], self.size = bytes(head), version.size
        except (NoRangesError, PastTheEndError):  # An empty object has no first byte to request.
            self.download = tempfile.TemporaryFile()  # noqa: SIM115 - closed with this object
            weakref.finalize(self, self.download.close)
            check_size = partial(check_temporary_room, room=temporary_room())
            version = client(url.scheme).download(url, self.download, check_size)
            self.size = self.download.tell()
        session.pin(url, version)

    def read(self, start: int, stop: int) -> bytes:
        """Read the bytes `start:stop` of the object.

        Short reads go through a cache of fixed-size pages, which all readers of the object share.
        """
        if self.download or stop - start > _SHORT_READ_BYTES:
            return bytes(self.ranges([(start, stop)])[0])
        numbers = range(start // _PAGE_BYTES, (min(stop, self.size) - 1) // _PAGE_BYTES + 1)
        with self._lock:
            if lacking := [number for number in numbers if number not in self._pages]:
                content = self._get(
                    slice(lacking[0] * _PAGE_BYTES, (lacking[-1] + 1) * _PAGE_BYTES)
                )
                for number, at in enumerate(range(0, len(content), _PAGE_BYTES), lacking[0]):
                    self._pages[number] = bytes(content[at : at + _PAGE_BYTES])
            joined = b"".join(self._pages[number] for number in numbers)
            while len(self._pages) > _MOST_PAGES:
                # Evict the oldest page, but always keep page 0.
                del self._pages[next(filter(None, self._pages))]
        return joined[start % _PAGE_BYTES :][: stop - start]

    def ranges(self, spans: Sequence[Span]) -> list[Any]:
        """Read exactly these ranges, with all their requests in flight together."""
        return fetch_joined(self._fetch, [("", slice(a, min(b, self.size))) for a, b in spans])

    def _fetch(self, _: str, part: slice) -> Any:
        if self.download:
            with self._lock:
                self.download.seek(part.start)
                return self.download.read(part.stop - part.start)
        return head[part] if part.stop <= len(head := self._pages[0]) else self._get(part)


def fetch_joined(fetch: Callable[[str, slice], Any], parts: Sequence[tuple[str, slice]]) -> list:
    """Return the bytes of each (object key, byte range) in `parts`, read by `fetch(key, slice)`.

    Ranges that lie close together in the same object are fetched in one request.
    """
    wanted = [(key, part.start, part.stop) for key, part in parts]
    open_ended = [[part] for part in dict.fromkeys(wanted) if part[2] is None]
    bounded = sorted({part for part in wanted if part[2] is not None and part[1] < part[2]})

    def request(run: list[Any]) -> dict[Any, Any]:
        key, first, _ = run[0]
        content = fetch(key, slice(first, max(stop for *_, stop in run)))
        if content is None or len(run) == 1:
            return dict.fromkeys(run, content)
        return {part: memoryview(content)[part[1] - first : part[2] - first] for part in run}

    replies = together(request, [*open_ended, *_runs(bounded)])
    contents = {part: content for reply in replies for part, content in reply.items()}
    return [contents.get(part, b"") for part in wanted]


def _runs(parts: Iterable[tuple[str, int, int]]) -> list[list[Any]]:
    """Group sorted (object key, start, stop) byte ranges, so that one request serves each group."""
    runs: list[list[Any]] = []
    for key, start, stop in parts:
        run = runs[-1] if runs and runs[-1][0][0] == key else None
        if run and start <= run[-1][2] + _GAP_BYTES and stop <= run[0][1] + REQUEST_BYTES:
            run.append((key, start, stop))
        else:
            runs.append([(key, start, stop)])
    return runs


class Reader(io.RawIOBase):
    """An object as an open file. It reads ahead only after many short reads in a row."""

    def __init__(self, source: Object, name: str) -> None:
        self.name, self.ranges, self._object = name, source.ranges, source
        self._at = self._streak = self._last_stop = 0
        self._ahead, self._ahead_start = b"", 0
        # True if the last read ran into the end of the file. GDAL asks for this, as with C's
        # `feof`.
        self.has_run_out = False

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
