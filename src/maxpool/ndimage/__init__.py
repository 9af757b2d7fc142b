"""The maximum and minimum functions of `scipy.ndimage`, with its signatures, results and errors.

The filters differ in that NaN wins, 64-bit integers stay exact, and 16-bit floats work. The
measurements of labelled regions differ in that the first of equal values wins.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ..arguments import Ints
from .arguments import line, warn_if_both, window
from .measurements import extrema, maximum, maximum_position, minimum, minimum_position
from .running import run

__all__ = [
    "extrema",
    "maximum",
    "maximum_filter",
    "maximum_filter1d",
    "maximum_position",
    "minimum",
    "minimum_filter",
    "minimum_filter1d",
    "minimum_position",
]

Mode = Literal[
    "reflect", "mirror", "nearest", "wrap", "constant", "grid-mirror", "grid-wrap", "grid-constant"
]


def maximum_filter(
    input: Any,
    size: Ints | None = None,
    footprint: Any = None,
    output: Any = None,
    mode: Mode | Sequence[Mode] = "reflect",
    cval: float = 0.0,
    origin: Ints = 0,
    *,
    axes: Ints | None = None,
) -> np.ndarray:
    """Return the largest value in a window around each cell.

    >>> maximum_filter([[1, 0, 0], [0, 0, 2]], footprint=[[1, 1, 0]]).tolist()
    [[1, 1, 0], [0, 0, 2]]

    Args:
        input: An array of numbers.
        size: The sides of a solid window, as an int or one for each of `axes`.
        footprint: In place of `size`, an array that is true at the window's cells.
        output: An array to write into, which may be `input`, or the type of a new one.
        mode: How `abc` goes on past its edges: "reflect" (`ba|abc|cb`), "mirror" (`cb|abc|ba`),
            "nearest" (`aa|abc|cc`), "wrap" (`bc|abc|ab`) or "constant". A solid window takes
            one for each of `axes` too.
        cval: What lies past the edges in the mode "constant".
        origin: How far to move the window towards lower indices, as an int or one for each axis.
        axes: The axes to filter along; by default all.
    """
    warn_if_both(size, footprint)
    return run("max", input, output, cval, window, size, footprint, mode, origin, axes)


def minimum_filter(
    input: Any,
    size: Ints | None = None,
    footprint: Any = None,
    output: Any = None,
    mode: Mode | Sequence[Mode] = "reflect",
    cval: float = 0.0,
    origin: Ints = 0,
    *,
    axes: Ints | None = None,
) -> np.ndarray:
    """Return the smallest value around each cell. The arguments are those of `maximum_filter`.

    >>> minimum_filter([[4, 5, 6], [7, 8, 9]], 2).tolist()
    [[4, 4, 5], [4, 4, 5]]
    """
    warn_if_both(size, footprint)
    return run("min", input, output, cval, window, size, footprint, mode, origin, axes)


def maximum_filter1d(
    input: Any,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: Mode = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> np.ndarray:
    """Return the largest value around each cell along one axis. See `maximum_filter`.

    >>> maximum_filter1d([5, 1, 2, 1, 0], 3, mode="wrap").tolist()
    [5, 5, 2, 2, 5]
    """
    return run("max", input, output, cval, line, size, axis, mode, origin)


def minimum_filter1d(
    input: Any,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: Mode = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> np.ndarray:
    """Return the smallest value around each cell along one axis. See `maximum_filter`.

    >>> minimum_filter1d([5, 4, 3, 6, 7], 3, mode="constant", cval=1).tolist()
    [1, 3, 3, 3, 1]
    """
    return run("min", input, output, cval, line, size, axis, mode, origin)
