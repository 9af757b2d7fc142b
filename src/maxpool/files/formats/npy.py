"""NumPy's `.npy` files, a box at a time. Mapping them would count whole files as resident."""

from __future__ import annotations

import os
import tokenize
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy_format

from ...geometry import row_major_steps
from ..atomic import check_room
from ..reporting import FileError, Note, failing_to
from ..source import Box, Result, Source, Write, box_shape, contiguous_chunks


class NpySource(Source):
    """An array that takes up the file at `path`, or `length` bytes of it from `start`."""

    def __init__(self, path: str, start: int = 0, length: int | None = None) -> None:
        self.name = path
        with self._opened() as file:
            file.seek(start)
            shape, self.fortran, self._stored = _read_header(file, path)
            self._start = file.tell()
            held = (os.path.getsize(path) if length is None else start + length) - self._start
        super().__init__(path, shape, self._stored)
        if held < (needed := prod(shape) * self._stored.itemsize):
            raise FileError(
                f"{path} is truncated: shape {shape} needs {needed:,} bytes, and it has {held:,}"
            )
        self.files = (path,)
        self.chunks = contiguous_chunks(self)

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        with failing_to("read", self.name), open(self.name, "rb") as file:
            yield file

    def read(self, box: Box) -> np.ndarray:
        order = slice(None, None, -1 if self.fortran else 1)
        cells = np.empty(box_shape(box[order]), self._stored)
        with self._opened() as file:
            read_box(file, self._start, self.shape[order], box[order], cells)
        return (cells.T if self.fortran else cells).astype(self.dtype, copy=False)


def read_box(file: Any, start: int, shape: tuple[int, ...], box: Box, cells: np.ndarray) -> None:
    """Fill `cells` from the row-major array of `shape` that lies in `file` from `start` on."""
    for offset, run in _runs(cells, box, shape):
        file.seek(start + offset)
        if file.readinto(run) < len(run):
            raise OSError("it is truncated")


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
def npy_writer(path: Path, result: Result, note: Note) -> Iterator[Write]:
    """The result keeps its source's memory order, so that a tile is a few long writes."""
    layers, shape = result.source.layer_shape, result.shape
    fortran = result.source.fortran and layers is None
    if layers is not None and result.plan.axes == result.source.plane:
        shape = (*shape[: result.is_coords], *layers, *shape[-2:])
    order = slice(None, None, -1 if fortran else 1)
    check_room(path, prod(result.shape) * result.dtype.itemsize)
    with open(path, "wb") as file:
        header = {"descr": result.dtype.str, "fortran_order": fortran, "shape": shape}
        npy_format.write_array_header_1_0(file, header)
        start = file.tell()

        def write(box: Box, values: np.ndarray) -> None:
            cells = np.ascontiguousarray(values.T if fortran else values)
            for offset, run in _runs(cells, box[order], result.shape[order]):
                file.seek(start + offset)
                file.write(run)

        yield write


def _runs(cells: np.ndarray, box: Box, shape: tuple[int, ...]) -> Iterator[tuple[int, memoryview]]:
    """The bytes of `cells`, in the pieces that are contiguous in the file, with their offsets."""
    cut = max((i for i, size in enumerate(shape) if cells.shape[i] != size), default=0)
    steps = [step * cells.itemsize for step in row_major_steps(shape)]
    corner = sum(part.start * step for part, step in zip(box, steps, strict=True))
    runs = cells.reshape(prod(cells.shape[:cut]), -1).view(np.uint8)
    for at, run in zip(np.ndindex(cells.shape[:cut]), runs, strict=True):
        yield corner + sum(i * step for i, step in zip(at, steps, strict=False)), run.data
