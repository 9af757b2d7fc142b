"""A name that the user gave, parsed once. Nothing else asks whether it is local or remote."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

from ..reporting import UsageError
from ..urls import Url, redacted, whole

STANDARD_STREAM = "-"
_HEAD_BYTES = 2056  # HDF5's signature may begin at 2048
_REMOTE = re.compile(r"[\w+]+://|/vsi")
_GDAL_SYNTAX = re.compile(r"\w\w+:")  # such as GTIFF_DIR:2:stack.tif; one letter is a drive
_PACKED = re.compile(r"(?<=.)\.gz$|(?<=\.zarr)\.zip$", re.IGNORECASE)
_NETCDF_VARIABLE = re.compile('NETCDF:"?(.+?)"?:([^:]+)')
_OVER_NETWORK = re.compile(r"(https?|ftp|s3|gs|az|oss)://|/vsi(curl|s3|gs|az|adls|oss|swift)")
REMOTE_MARK = re.compile("maxpool-remote-[0-9a-f]{16}")  # in the paths that `remote` makes up


class Location(NamedTuple):
    name: str  # for messages
    path: str  # absolute if local, since workers start in other folders
    # "remote" is a URL as it was given, and "object" one that `remote.inputs` has made a path for.
    kind: Literal["local", "stream", "remote", "object", "gdal"]
    variable: str | None = None  # if the name holds one
    archive: str | None = None  # the packed file or the URL, if `path` is a temporary copy of it

    @classmethod
    def parse(cls, name: str) -> Location:
        if name == STANDARD_STREAM:
            return cls(name, name, "stream")
        if not os.path.lexists(name := whole(name)):
            named = _NETCDF_VARIABLE.fullmatch(name)
            if named and (os.path.isfile(named[1]) or Url.parse(named[1])):
                return cls.parse(named[1])._replace(variable=named[2])
            if _REMOTE.match(name):
                return cls(redacted(name), name, "remote")
            if _GDAL_SYNTAX.match(name):
                return cls(redacted(name), name, "gdal")
        return cls(name, str(Path(name).absolute()), "local")

    @property
    def url(self) -> Url | None:
        """If it is one that the `cloud` extra reads, and has not been copied."""
        return Url.parse(self.name) if self.kind in ("remote", "object") else None

    @property
    def file_name(self) -> str:
        return url.file_name if (url := Url.parse(self.name)) else Path(self.name).name

    @property
    def suffix(self) -> str:
        name = unpacked_name(self.file_name) if self.archive else self.file_name
        return name if self.kind == "stream" else Path(name).suffix.lower()

    @property
    def files(self) -> tuple[str, ...]:
        """What reading it needs, as far as the name tells."""
        if self.kind == "local":
            return (self.archive or self.path,)
        return () if self.kind == "stream" else (self.name,)

    @property
    def is_file(self) -> bool:
        """Whether it can be opened here, more than once. A pipe cannot."""
        return self.kind in ("local", "object") and is_file(self.path)

    def choose(self, argument: str, kinds: Sequence[Sequence[str]]) -> int:
        """Which of these `kinds` of output, each a list of suffixes, the `argument` names."""
        for number, suffixes in enumerate(kinds):
            if self.suffix in suffixes:
                return number
        choices = ", ".join(s for suffixes in kinds for s in suffixes if s != STANDARD_STREAM)
        raise UsageError(
            f"the extension of {argument} picks the format, and {self.name!r} has none of {choices}"
        )

    def holds(self, member: str) -> bool:
        """Whether it is a folder with a `member` of this name."""
        if self.kind == "object":
            return _sites().is_folder(self.path) and is_file(f"{self.path}/{member}")
        return self.kind == "local" and os.path.exists(os.path.join(self.path, member))

    def head(self) -> bytes:
        """The first bytes of a file, which tell its format; none if they cannot be had."""
        if self.is_file:
            with suppress(OSError), open_file(self.path) as file:
                return file.read(_HEAD_BYTES)
        return b""

    def utf8_path(self, cleanup: ExitStack) -> str:
        """A path for GDAL, which takes only UTF-8: if need be, a link beside links to sidecars."""
        if self.kind != "local" or printable(self.path) == self.path:
            return self.path
        path, folder = Path(self.path), Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        for sibling in path.parent.iterdir():
            if sibling.name.startswith(path.stem) or printable(path.name) == path.name:
                (folder / _utf8_name(sibling)).symlink_to(sibling)
        return str(folder / _utf8_name(path))


def open_file(path: str) -> Any:
    """A binary file for reading, at a location's path or one beside it."""
    return _sites().open_file(path) if REMOTE_MARK.search(path) else open(path, "rb")


def is_file(path: str) -> bool:
    return bool(_sites().find(path)) if REMOTE_MARK.search(path) else os.path.isfile(path)


def file_size(path: str) -> int:
    with open_file(path) as file:
        return file.seek(0, os.SEEK_END)


def is_remote(files: Sequence[str]) -> bool:
    """Whether any of a source's `files` comes over a network."""
    return any(map(_OVER_NETWORK.search, files))


def check_unchanged(files: Sequence[str]) -> None:
    """At the end of a job, that none of a source's remote `files` has failed or been replaced."""
    if paths := list(filter(REMOTE_MARK.search, files)):
        _sites().check_unchanged(paths)


def _sites() -> Any:
    return import_module(f"{__package__}.remote.sites")


def unpacked_name(name: str) -> str:
    """NAME for NAME.gz, and NAME.zarr for NAME.zarr.zip."""
    return _PACKED.sub("", name)


def printable(name: str) -> str:
    """`name` as text for a file or a header, with escapes for bytes that are not UTF-8."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _utf8_name(path: Path) -> str:
    return path.name if printable(path.name) == path.name else quote(os.fsencode(path.name))
