"""A name that the user gave, parsed once. Nothing else asks whether it is local or remote."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import quote

from .reporting import UsageError

STANDARD_STREAM = "-"
_HEAD_BYTES = 2056  # HDF5's signature may begin at 2048
_REMOTE = re.compile(r"[\w+]+://|/vsi")
_GDAL_SYNTAX = re.compile(r"\w\w+:")  # such as GTIFF_DIR:2:stack.tif; one letter is a drive
_PACKED = re.compile(r"(?<=.)\.gz$|(?<=\.zarr)\.zip$", re.IGNORECASE)
_NETCDF_VARIABLE = re.compile('NETCDF:"?(.+?)"?:([^:]+)')


class Location(NamedTuple):
    name: str  # for messages
    path: str  # absolute if local, since workers start in other folders
    kind: Literal["local", "stream", "remote", "gdal"]
    variable: str | None = None  # if the name holds one
    archive: str | None = None  # the packed file, if `path` is an unpacked copy of it

    @classmethod
    def parse(cls, name: str) -> Location:
        if name == STANDARD_STREAM:
            return cls(name, name, "stream")
        if not os.path.lexists(name):
            if (named := _NETCDF_VARIABLE.fullmatch(name)) and os.path.isfile(named[1]):
                return cls.parse(named[1])._replace(variable=named[2])
            if _REMOTE.match(name):
                return cls(name, name, "remote")
            if _GDAL_SYNTAX.match(name):
                return cls(name, name, "gdal")
        return cls(name, str(Path(name).absolute()), "local")

    @property
    def suffix(self) -> str:
        name = unpacked_name(self.name) if self.archive else self.name
        return name if self.kind == "stream" else Path(name).suffix.lower()

    @property
    def files(self) -> tuple[str, ...]:
        """What reading it needs on this machine, as far as the name tells."""
        return (self.archive or self.path,) if self.kind == "local" else ()

    @property
    def is_file(self) -> bool:
        """Whether it can be opened here, more than once. A pipe cannot."""
        return self.kind == "local" and os.path.isfile(self.path)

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
        return self.kind == "local" and os.path.exists(os.path.join(self.path, member))

    def head(self) -> bytes:
        """The first bytes of a file, which tell its format; none if they cannot be had."""
        if self.is_file:
            with suppress(OSError), open(self.path, "rb") as file:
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


def unpacked_name(name: str) -> str:
    """NAME for NAME.gz, and NAME.zarr for NAME.zarr.zip."""
    return _PACKED.sub("", name)


def printable(name: str) -> str:
    """`name` as text for a file or a header, with escapes for bytes that are not UTF-8."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _utf8_name(path: Path) -> str:
    return path.name if printable(path.name) == path.name else quote(os.fsencode(path.name))
