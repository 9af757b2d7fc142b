"""NumPy's `.npz` archives. A compressed array is unpacked into a temporary file, to seek in it."""

from __future__ import annotations

import os
import shutil
import struct
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from ..atomic import check_room
from ..handles import Handle
from .containers.variables import chosen, reading
from .npy import NpySource

_LOCAL_HEADER = struct.Struct("<26x2H")  # it ends in the lengths of a name and of an extra field


class NpzSource(NpySource):
    def __init__(self, path: str, variable: str | None) -> None:
        with reading(path, "it is damaged, or no .npz file"), zipfile.ZipFile(path) as archive:
            members = {
                member.filename.removesuffix(".npy"): member
                for member in archive.infolist()
                if member.filename.endswith(".npy")
            }
            member = members[chosen(path, variable, list(members), [])]
        self._unpacked, start = None, 0
        if member.compress_type == zipfile.ZIP_STORED:
            with reading(path), open(path, "rb") as file:
                file.seek(member.header_offset)
                start = sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))) + file.tell()
        else:
            self._unpacked = Handle(partial(_unpacked, os.path.abspath(path), member))
        super().__init__(path, start, member.file_size)

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        opened = super()._opened() if self._unpacked is None else self._unpacked.use()
        with reading(self.name), opened as file:
            yield file

    def close(self) -> None:
        if self._unpacked is not None:
            self._unpacked.close()


def _unpacked(path: str, member: zipfile.ZipInfo) -> BinaryIO:
    check_room(Path(tempfile.gettempdir(), "unpacked"), member.file_size)
    file = tempfile.TemporaryFile()  # noqa: SIM115 - its handle closes it
    with zipfile.ZipFile(path) as archive, archive.open(member) as packed:
        shutil.copyfileobj(packed, file, 1 << 20)
    return file
