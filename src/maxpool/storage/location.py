"""Parse a name that the user gave into the file that it means."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import quote

from ..forking import library_call
from ..reporting import Note, UsageError, failing_to
from ..urls import GDAL_URL, Url, redacted, whole
from .disk import LocalFile
from .files import File
from .scope import note_inputs

STANDARD_STREAM = "-"
_HEAD_BYTES = 2056  # This is enough to hold HDF5's signature after a user block of 2048 bytes.
# This matches GDAL names such as GTIFF_DIR:2:a.tif. A single letter before a colon is a drive.
_GDAL_SYNTAX = re.compile(r"[\w+]{2,}:|/vsi")
_GDAL_FIELD = re.compile(r'"[^"]+"|(?:\b[A-Za-z]:)?[^":?]+')
_UNREAD_URL = re.compile(
    r"^(?!(file|gzip|tar|vrt|zip)(\+file)?:)[\w+]+://|/vsi(curl|adls|oss|swift|\w*hdfs)"
)
_PACKED = re.compile(r"(?<=.)\.gz$|(?<=\.zarr)\.zip$", re.IGNORECASE)
_GDAL_VARIABLE = re.compile('(?:NETCDF|HDF5|ZARR):"?(.+?)"?:/*([^:]+)', re.IGNORECASE)


class Location(NamedTuple):
    """The name of an input or an output, and the file that the name means."""

    name: str  # the name to show in messages
    file: File  # a local path is absolute, since workers start in other folders
    kind: Literal["file", "stream", "gdal"] = "file"  # only GDAL can open a "gdal" name
    variable: str | None = None  # the variable in a name such as NETCDF:file.nc:heat
    original: File | None = None  # the packed or remote file, if `file` is a temporary copy of it
    # If the name wraps a URL in GDAL's syntax, these are the texts before and after the URL, such
    # as "/vsizip/" before the URL of a zip file.
    around: tuple[str, str] = ("", "")

    @classmethod
    def parse(cls, name: str) -> Location:
        if name == STANDARD_STREAM:
            return cls(name, LocalFile(name), "stream")
        if not os.path.lexists(name := whole(name)):
            named = _GDAL_VARIABLE.fullmatch(name)
            if named and (os.path.exists(named[1]) or Url.parse(named[1])):
                return cls.parse(named[1])._replace(variable=named[2])
            if url := Url.parse(name):
                return cls(redacted(name), _remote_file(url))
            if (inner := GDAL_URL.search(name)) and (url := Url.parse(inner[0])):
                around = name[: inner.start()], name[inner.end() :]
                return cls(redacted(name), _remote_file(url), "gdal", around=around)
            if _GDAL_SYNTAX.match(name):
                if _UNREAD_URL.search(name):
                    raise UsageError(
                        f"{redacted(name)} is a kind of URL that is not read; download the file, "
                        "or give an http(s)://, s3://, gs:// or az:// URL"
                    )
                return cls(redacted(name), LocalFile(name), "gdal")
        return cls(name, LocalFile(str(Path(name).absolute())))

    @property
    def path(self) -> str:
        """The path of a location that is known to be local, such as a `local_copy`."""
        assert self.file.path, f"{self.name} is not on a disk; ask for its local copy first"
        return self.file.path

    @property
    def file_name(self) -> str:
        return (self.original or self.file).file_name

    @property
    def suffix(self) -> str:
        name = unpacked_name(self.file_name) if self.original else self.file_name
        return name if self.kind == "stream" else Path(name).suffix.lower()

    @property
    def files(self) -> tuple[File, ...]:
        """The files that are needed to read this location, as far as its name tells."""
        return () if self.kind == "stream" else (self.original or self.file,)

    @property
    def is_file(self) -> bool:
        """True if the location can be opened more than once. A pipe cannot."""
        return self.kind == "file" and self.file.exists()

    def choose(self, argument: str, kinds: Sequence[Sequence[str]]) -> int:
        """Choose a file format by this file's extension, and return the format's index in `kinds`.

        `kinds` has a list of extensions for each format. If none matches, raise a UsageError that
        names the option `argument`.
        """
        for number, suffixes in enumerate(kinds):
            if self.suffix in suffixes:
                return number
        choices = ", ".join(s for suffixes in kinds for s in suffixes if s != STANDARD_STREAM)
        raise UsageError(
            f"the extension of {argument} picks the format, and {self.name!r} has none of {choices}"
        )

    def head(self) -> bytes:
        """Return the first bytes, which tell a file's format, or none if they cannot be read."""
        if self.is_file:
            with suppress(OSError), self.file.open() as file:
                return file.read(_HEAD_BYTES)
        return b""

    def local_copy(
        self, cleanup: ExitStack, note: Note, companions: Iterable[str] = ()
    ) -> Location:
        """Return a location on a local disk, downloading the file if it is remote.

        The neighbouring files named in `companions` are downloaded too, if they exist. The copies
        last until `cleanup` closes.
        """
        with failing_to("read", self.name):
            copy = self.file.local_copy(cleanup, note, companions)
        return self if copy is self.file else self._replace(file=copy, original=self.file)

    def utf8_path(self, cleanup: ExitStack) -> str:
        """Return a path that GDAL can open. A name that is not UTF-8 gets a temporary symlink."""
        if self.kind != "file" or printable(self.path) == self.path:
            return self.path
        path, folder = Path(self.path), Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        for sibling in path.parent.iterdir():
            if sibling.name.startswith(path.stem) or printable(path.name) == path.name:
                (folder / _utf8_name(sibling)).symlink_to(sibling)
        return str(folder / _utf8_name(path))


def _remote_file(url: Url) -> File:
    """Return the remote file for `url`.

    A bucket URL with a user or a query is refused, since those would be ignored. The one exception
    is an Azure signature.
    """
    fields = {field.partition("=")[0].lower() for field in url.query.split("&")}
    is_signature = url.scheme == "az" and "sig" in fields and not fields & {"snapshot", "versionid"}
    if url.is_bucket and (url.user or (url.query and not is_signature)):
        part = "a user before its bucket" if url.user else "a query, such as ?versionId="
        raise UsageError(
            f"{url.name} has {part}, which is not honoured in {url.scheme}:// URLs; "
            "leave it out, or give a signed https:// URL"
        )
    with library_call():  # Import late, so that a local job loads none of the remote modules.
        from .remote.files import RemoteFile
    return RemoteFile.at(url)


@contextmanager
def local_file(name: str, note: Note, companions: Sequence[str] = ()) -> Iterator[Location]:
    """Yield `name` as a local file. A URL is downloaded, along with its `companions`."""
    with ExitStack() as cleanup:
        cleanup.callback((location := Location.parse(name)).file.close)
        note_inputs([*location.files, *map(location.file.sibling, companions)])
        yield location.local_copy(cleanup, note, companions)


def files_within(file: File) -> list[File]:
    """Return the local files that a name in GDAL's syntax, such as NETCDF:"a.nc":v, leads to."""
    if not (file.path and _GDAL_SYNTAX.match(file.path)):
        return []
    fields = (field.strip('"') for field in _GDAL_FIELD.findall(file.path.removeprefix("vrt://")))
    return [LocalFile(path) for path in fields if os.path.isfile(path) or path.endswith(".zarr")]


def note_names(names: Iterable[str]) -> None:
    """Record input files, so that no output can overwrite them even if the job never opens them.

    An invalid name is ignored here, and raises its error only if the job opens it.
    """
    for name in names:
        with suppress(UsageError):
            note_inputs(Location.parse(name).files)


def unpacked_name(name: str) -> str:
    """Return NAME for NAME.gz, and NAME.zarr for NAME.zarr.zip."""
    return _PACKED.sub("", name)


def printable(name: str) -> str:
    """Return `name` as text for a file or a header, with escapes for bytes that are not UTF-8."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _utf8_name(path: Path) -> str:
    return path.name if printable(path.name) == path.name else quote(os.fsencode(path.name))
