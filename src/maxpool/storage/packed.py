"""Unpack a compressed input, `NAME.gz` or `NAME.zarr.zip`, to a temporary copy."""

from __future__ import annotations

import gzip
import os
import tempfile
import zipfile
import zlib
from contextlib import ExitStack
from pathlib import Path

from ..reporting import check_temporary_room, failing_to, temporary_room
from .disk import LocalFile
from .location import Location, unpacked_name

_PIECE_BYTES = 1 << 20


def is_packed(location: Location) -> bool:
    """Return whether a file is named as .gz or .zarr.zip and really is compressed.

    A browser may have unpacked a download, and left its name as it was.
    """
    is_named = unpacked_name(name := location.file.file_name) != name and location.is_file
    return is_named and location.head().startswith((b"\x1f\x8b", b"PK"))


def unpacked(location: Location, cleanup: ExitStack) -> Location:
    """Decompress a local .gz or .zarr.zip file, and return the location of the temporary copy.

    Closing `cleanup` deletes the copy. For any other file, `location` itself is returned.
    """
    if not is_packed(location):
        return location
    path = Path(location.path)
    with failing_to("unpack", location.name):
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="maxpool-")))
        copy, room = folder / unpacked_name(path.name), temporary_room()
        try:
            if path.suffix.lower() == ".gz":
                _gunzip(path, copy, room)
            else:
                copy = _unzip(path, copy, room)
        except (EOFError, RuntimeError, zlib.error, zipfile.BadZipFile) as error:
            raise OSError(str(error)) from None
    return location._replace(file=LocalFile(str(copy)), original=location.original or location.file)


def _gunzip(path: Path, copy: Path, room: int) -> None:
    with gzip.open(path) as packed, copy.open("wb") as file:
        while piece := packed.read(_PIECE_BYTES):
            check_temporary_room(file.tell() + len(piece), room)
            file.write(piece)
    start = f"{copy.stem}."
    # Link the sidecars, such as a world file or a header, next to the unpacked copy.
    for name in os.listdir(path.parent):
        if name.startswith(start) and name not in (copy.name, path.name):
            (copy.parent / name).symlink_to(path.parent / name)


def _unzip(path: Path, copy: Path, room: int) -> Path:
    """Unzip a Zarr store, and return its path: the archive's root, or its only folder."""
    with zipfile.ZipFile(path) as archive:
        check_temporary_room(sum(member.file_size for member in archive.infolist()), room)
        # `extractall` writes no member outside the folder, and none beyond its declared size.
        archive.extractall(copy)
    held = [entry for entry in copy.glob("*") if entry.name != "__MACOSX"]
    return held[0] if len(held) == 1 and held[0].is_dir() else copy
