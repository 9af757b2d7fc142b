"""A file behind a URL."""

from __future__ import annotations

import posixpath
import tempfile
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path, PurePosixPath
from typing import Any

from ...reporting import Note, check_temporary_room
from ...urls import Url
from ..disk import LocalFile
from ..files import STORE_METADATA, File, Request, Staged
from .objects import REQUEST_BYTES, Reader, Session, client, fetch_joined
from .transfers import Version, together

# A download makes this many requests at once, and holds their replies in memory.
_REQUESTS_A_BATCH = 8


@dataclass(frozen=True)
class RemoteFile(File):
    """A file behind a URL.

    Its `session` records the version of each object that is read, and raises an error if one
    changes during the job. The files returned by `sibling` and `child` share that session.
    """

    url: Url
    session: Session = field(compare=False, repr=False)
    has_latency = True

    @classmethod
    def at(cls, url: Url) -> RemoteFile:
        return cls(url, Session(url))

    @property
    def name(self) -> str:
        return self.url.name

    @property
    def file_name(self) -> str:
        return self.url.file_name

    @property
    def resolved(self) -> str:
        return str(self.url.resolved.name)

    def child(self, relative: str) -> RemoteFile:
        return RemoteFile(self.url.joined(relative), self.session)

    def sibling(self, relative: str) -> RemoteFile:
        return self.child(f"../{relative}")

    def open(self) -> Reader:
        return Reader(self.session.object(self.url), str(self.name))

    def exists(self) -> bool:
        return self.session.exists(self.url)

    def existing(self, files: Sequence[File]) -> list[File]:
        return list(compress(files, together(lambda file: file.exists(), files)))

    def size(self) -> int:
        return self.session.object(self.url).size

    def identity(self) -> Hashable:
        """Return a key that is equal for all URLs of this file: its name, without host or folder.

        Different files can share the key, so `is_same` must confirm a match.
        """
        return self.url.resolved.file_name

    def is_same(self, other: File) -> bool:
        """Return whether `other` is the same remote object as this one.

        If the URLs have different schemes, such as s3 and https, the objects' sizes, ETags and
        modification times are compared instead of the URLs.
        """
        assert isinstance(other, RemoteFile)
        urls = self.url.resolved, other.url.resolved
        if urls[0].scheme == urls[1].scheme:
            return urls[0] == urls[1]
        names = STORE_METADATA if Path(self.file_name).suffix.lower() in ("", ".zarr") else ["."]

        def versions(url: Url) -> list[Version | None]:
            return together(_visible_version, map(url.joined, names))

        return any(own := versions(self.url)) and all(map(_agree, own, versions(other.url)))

    def parents(self) -> Iterator[File]:
        path = posixpath.normpath(f"/{self.url.path}")
        for folder in PurePosixPath(path).parents:
            yield RemoteFile(self.url._replace(path=str(folder).strip("/")), self.session)

    def local_copy(self, cleanup: ExitStack, note: Note, companions: Iterable[str] = ()) -> File:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="maxpool-")))
        self._save(copy := folder / (Path(self.file_name).name or "index"))
        names = {Path(name).name for name in companions} - {self.file_name, "", ".."}
        for companion in self.existing([self.sibling(name) for name in names]):
            companion._save(folder / companion.file_name)  # type: ignore[attr-defined]
        if not self.is_downloaded():
            note(f"{self.name} is downloaded whole, because such a file is not read by byte ranges")
        return LocalFile(str(copy))

    def _save(self, path: Path) -> None:
        source = self.session.object(self.url)
        check_temporary_room(source.size)
        spans = [(start, start + REQUEST_BYTES) for start in range(0, source.size, REQUEST_BYTES)]
        with open(path, "wb") as file:
            for at in range(0, len(spans), _REQUESTS_A_BATCH):
                file.writelines(source.ranges(spans[at : at + _REQUESTS_A_BATCH]))

    def is_downloaded(self) -> bool:
        return bool(self.session.object(self.url).download and self.size())

    def stage(self, request: Request) -> Staged:
        client(self.url.scheme)  # This raises a helpful error if obstore is missing.
        from .uploads import FileUpload, StoreUpload

        return (StoreUpload if request.is_store else FileUpload)(self, self.url, request)

    def may_be_folder(self) -> bool:
        """Return whether the URL could name a folder rather than a file.

        It could if it ends in .zarr, names no object, or gives HTML, which may be a folder listing.
        """
        if self.file_name.lower().endswith(".zarr") or not self.exists():
            return True
        return self.open().read(16).lower().startswith((b"<!doctype html", b"<html"))

    def folders(self) -> list[str] | None:
        return client(self.url.scheme).folders(self.url)

    def read_children(self, parts: Sequence[tuple[str, slice]]) -> list[Any]:
        return fetch_joined(lambda key, at: self.session.get_chunk(self.url.joined(key), at), parts)

    @contextmanager
    def checked(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            self.session.raise_failure()
            raise
        self.session.raise_failure()

    def check_unchanged(self) -> None:
        if self.url == self.session.url:
            self.session.check_unchanged()

    def close(self) -> None:
        self.session.objects.clear()


def _visible_version(url: Url) -> Version | None:
    with suppress(PermissionError):
        return client(url.scheme).version_of(url)
    return None


def _agree(one: Version | None, other: Version | None) -> bool:
    """Return whether two versions match in every field that both servers state."""
    if not (one and other):
        return one is other
    return one.size == other.size and all(
        a == b for a, b in zip(one, other, strict=True) if a and b
    )
