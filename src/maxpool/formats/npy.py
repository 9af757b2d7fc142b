"""Read and write `.npy` and `.npz` files one rectangular region at a time.

Memory mapping is avoided, since the whole file would count as resident memory.
"""

from __future__ import annotations

import os
import shutil
import struct
import tempfile
import tokenize
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy_format

from ..boxes import Box, Gathering, box_shape
from ..geometry import row_major_steps
from ..handles import Handle
from ..labels.description import Description, unnamed_dims
from ..reporting import FileError, Note, check_temporary_room, failing_to
from ..sources.source import Source, contiguous_chunks, native_type
from ..storage import writeback
from ..storage.files import File
from ..storage.publishing import check_room
from .containers.variables import chosen, reading
from .interface import Opening, Write

_MOST_JOINED_BYTES = 32 << 20
# A zip member's header ends with the lengths of its name and its extra field.
_ZIP_HEADER = struct.Struct("<26x2H")


def open_npy(opening: Opening) -> Source:
    return _source(opening.location.name, opening.location.file.open)


def open_npz(opening: Opening) -> Source:
    name, stored = opening.location.name, opening.location.file
    suspicion = "it is damaged, or no .npz file"
    with reading(name, suspicion), stored.open() as file, zipfile.ZipFile(file) as archive:
        members = {m.filename[:-4]: m for m in archive.infolist() if m.filename.endswith(".npy")}
        member = members[chosen(name, opening.options.variable, list(members), [])]
        file.seek(member.header_offset)
        start = sum(_ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))) + file.tell()
    if member.compress_type == zipfile.ZIP_STORED:
        return _source(name, stored.open, start, member.file_size)
    handle = opening.cleanup.enter_context(
        closing(Handle(partial(_unpacked, stored, member), True))
    )
    with reading(name):
        return _source(name, handle.use, 0, member.file_size)


def _unpacked(stored: File, member: zipfile.ZipInfo) -> BinaryIO:
    """Unpack a compressed array into a temporary file, in which a reader can seek."""
    check_temporary_room(member.file_size)
    file = tempfile.TemporaryFile()  # noqa: SIM115 - its handle closes it
    with stored.open() as raw, zipfile.ZipFile(raw) as archive, archive.open(member) as packed:
        shutil.copyfileobj(packed, file, 1 << 20)
    return file


def _source(name: str, opened: Callable, start: int = 0, length: int | None = None) -> Source:
    """Open the .npy array that begins at `start` in the file that `opened()` returns.

    The array takes `length` bytes, or by default the rest of the file.
    """
    with failing_to("read", name), opened() as file:
        file.seek(start)
        shape, fortran, stored = _read_header(file, name)
        first = file.tell()
        held = (file.seek(0, os.SEEK_END) if length is None else start + length) - first
    dtype = native_type(stored, name)
    if held < (needed := prod(shape) * stored.itemsize):
        raise FileError(
            f"{name} is truncated: shape {shape} needs {needed:,} bytes, and it has {held:,}"
        )
    chunks = contiguous_chunks(len(shape), dtype)[:: -1 if fortran else 1]
    read = partial(_read, name, opened, first, shape, fortran, stored)
    encoding = {"fortran": True} if fortran else {}
    array = Description(unnamed_dims(len(shape)), shape, dtype, encoding=encoding)
    return Source(name, array, read, chunks, fortran)


def _read(
    name: str,
    opened: Callable,
    start: int,
    shape: tuple[int, ...],
    fortran: bool,
    stored: np.dtype,
    box: Box,
) -> np.ndarray:
    order = slice(None, None, -1 if fortran else 1)
    cells = np.empty(box_shape(box[order]), stored)
    with failing_to("read", name), opened() as file:
        read_box(file, start, shape[order], box[order], cells)
    return (cells.T if fortran else cells).astype(stored.newbyteorder("="), copy=False)


def read_box(file: Any, start: int, shape: tuple[int, ...], box: Box, cells: np.ndarray) -> None:
    """Fill `cells` from the row-major array of `shape` that lies in `file` from `start` on."""
    if hasattr(file, "ranges"):  # A remote file fetches all the contiguous pieces together.
        runs = list(_runs(cells, box, shape))
        contents = file.ranges([(start + at, start + at + len(run)) for at, run in runs])
        for (_, run), content in zip(runs, contents, strict=True):
            if len(content) < len(run):
                raise OSError("it is truncated")
            run[:] = content
        return
    for offset, run in _runs(cells, box, shape):
        file.seek(start + offset)
        if file.readinto(run) < len(run):
            raise OSError("it is truncated")


def write_box(file: Any, start: int, shape: tuple[int, ...], box: Box, cells: np.ndarray) -> None:
    """Write `cells` to `box` of the row-major array of `shape` that begins at `start` in `file`."""
    for offset, run in _runs(np.ascontiguousarray(cells), box, shape):
        file.seek(start + offset)
        file.write(run)


def _read_header(file: BinaryIO, path: str) -> tuple[tuple[int, ...], bool, np.dtype]:
    try:
        if npy_format.read_magic(file) == (1, 0):
            header = npy_format.read_array_header_1_0(file)
        else:
            header = npy_format.read_array_header_2_0(file)
        if min(header[0], default=0) < 0:
            raise ValueError(f"its shape is {header[0]}")
    except (ValueError, TypeError, SyntaxError, RecursionError, tokenize.TokenError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise FileError(f"{path} is not a valid .npy file: {cause}") from None
    return header


@contextmanager
def npy_writer(
    path: Path, array: Description, chunks: Sequence[int], note: Note
) -> Iterator[Write]:
    """Create a .npy file, and yield a function that writes a rectangular region of the array.

    The file has the same C or Fortran order as the input, so that each tile is written in a few
    long contiguous pieces.
    """
    fortran = bool(array.encoding.get("fortran"))
    order = slice(None, None, -1 if fortran else 1)
    # A narrow tile needs one small write for each row, which is slower than pooling it. So tiles
    # that lie side by side are collected, and written as full rows.
    stored, tile = array.shape[order], chunks[order]
    joins = prod(tile[:-1]) * stored[-1] * array.dtype.itemsize <= _MOST_JOINED_BYTES
    rows = Gathering(stored, (*[None] * len(tile[:-1]), stored[-1] if joins else None))
    check_room(path, prod(array.shape) * array.dtype.itemsize)
    with writeback.created(path) as file:
        header = {"descr": array.dtype.str, "fortran_order": fortran, "shape": array.shape}
        npy_format.write_array_header_1_0(file, header)
        start = file.tell()

        def write(box: Box, values: np.ndarray) -> None:
            for part, cells in rows.add(box[order], np.asarray(values.T if fortran else values)):
                write_box(file, start, stored, part, cells)

        yield write


def _runs(cells: np.ndarray, box: Box, shape: tuple[int, ...]) -> Iterator[tuple[int, memoryview]]:
    """Split `cells` into the pieces that are contiguous in the file, each with its offset."""
    cut = max((i for i, size in enumerate(shape) if cells.shape[i] != size), default=0)
    steps = [step * cells.itemsize for step in row_major_steps(shape)]
    corner = sum(part.start * step for part, step in zip(box, steps, strict=True))
    runs = cells.reshape(prod(cells.shape[:cut]), -1).view(np.uint8)
    for at, run in zip(np.ndindex(cells.shape[:cut]), runs, strict=True):
        yield corner + sum(i * step for i, step in zip(at, steps, strict=False)), run.data
