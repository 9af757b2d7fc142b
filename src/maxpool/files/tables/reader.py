"""From a file to an array."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable

import numpy as np


def read_table(
    path: str | os.PathLike[str], *, skip_rows: int = 0, note: Callable[[str], None]
) -> np.ndarray:
    """The 2-D numbers in a file, or on standard input for `-`. So far only clean tables."""
    comma = str(path).lower().endswith(".csv")
    source = sys.stdin if path == "-" else path
    values = np.loadtxt(source, delimiter="," if comma else None, skiprows=skip_rows, ndmin=2)
    return values.astype(np.int64) if (values % 1 == 0).all() else values
