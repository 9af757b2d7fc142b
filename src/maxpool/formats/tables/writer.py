"""Write an array as a table of text."""

from __future__ import annotations

from typing import BinaryIO

import numpy as np

_SEPARATORS = {".txt": " ", ".csv": ",", ".tsv": "\t"}


def write_table(values: np.ndarray, stream: BinaryIO, suffix: str = ".txt") -> None:
    """Write a plain or masked array of one or two axes, in the format that `suffix` names.

    Integers stay integers, floats take the shortest form that is exact in their own type, and
    masked cells are `nan`.
    """
    separator = _SEPARATORS[suffix.lower()]
    for row in np.atleast_2d(values):
        stream.write(f"{separator.join(_spelled(row))}\n".encode())


def _spelled(row: np.ndarray) -> list[str]:
    data = np.asarray(row)
    if data.dtype.kind == "b":
        data = data.astype(np.uint8)
    # Python's numbers print faster than NumPy's, but would give a float32 a float64's digits.
    cells = list(map(str, data.tolist() if data.dtype.char not in "efE" else data))
    for column in np.flatnonzero(getattr(row, "mask", False)):
        cells[column] = "nan"
    return cells
