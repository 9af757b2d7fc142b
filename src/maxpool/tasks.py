"""Three small max-pooling functions on matrices, as they are set in programming exercises.

They implement the commands `maxpool sum`, `maxpool grid` and `maxpool argmax`.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from .arguments import Ints, is_sequence, whole_number, window_plan
from .dtypes import EXACT_IN_FLOAT64, check_on_host
from .engine import dispatch
from .engine.call import Call
from .maxima import unravel

_SUM_BOUND = 1000


class AssumptionError(ValueError):
    """The input of `pooled_sum` breaks one of its rules, such as that `k` divides both sides."""


def pooled_sum(matrix: Sequence[Sequence[int]] | np.ndarray, k: int) -> int | None:
    """Return the sum of the maxima of the non-overlapping k×k windows.

    >>> pooled_sum([[1, 1, 2, 4], [5, 6, 7, 8], [3, 2, 1, 0], [1, 2, 3, 4]], 2)
    21

    None if `k` is below 1 or does not divide both sides, if the matrix is empty or ragged, or if
    a value is not a whole number strictly between -1000 and 1000.
    """
    k = whole_number("k", k)
    check_on_host(matrix, "matrix")
    if not is_sequence(matrix):
        raise TypeError(f"matrix must be a list of rows, not {type(matrix).__name__}")
    try:
        values = exact_array(matrix)
    except (TypeError, ValueError):
        return None
    try:
        return sum_of_maxima(values, k)
    except AssumptionError:
        return None


def max_pool_with_argmax(grid: list[list[int]], k: int, stride: int) -> list[list[list[int]]]:
    """Return `[max, row, col]` for each k×k window, as Python numbers. Ties go to the first.

    >>> max_pool_with_argmax([[1, 3, 2, 0], [4, 6, 5, 1]], 2, 2)
    [[[6, 1, 1], [5, 1, 2]]]

    There is no padding, so the result is `[]` if `k` exceeds either side. Integers stay exact;
    those that no 64-bit type holds raise ValueError.
    """
    k, stride = whole_number("k", k, least=1), whole_number("stride", stride, least=1)
    check_on_host(grid, "grid")
    return list(map(triples, *located_maxima(exact_array(grid), k, stride)))


def sum_of_maxima(matrix: np.ndarray, k: int, one_off: bool = False) -> int:
    """Return the sum of the maxima of the non-overlapping k×k windows.

    For invalid input, this raises `AssumptionError` with the reason, while `pooled_sum` returns
    None.
    """
    if k < 1:
        raise AssumptionError(f"the window size {k} is below 1")
    if not matrix.size:
        raise AssumptionError("the matrix is empty")
    rows, columns = matrix.shape
    if rows % k or columns % k:
        raise AssumptionError(
            f"the window size {k} does not divide both sides of the {rows}x{columns} matrix"
        )
    allowed = (matrix > -_SUM_BOUND) & (matrix < _SUM_BOUND)
    if matrix.dtype.kind == "f":
        allowed &= matrix == np.floor(matrix)
    if not allowed.all():
        row, column = np.argwhere(~allowed)[0]
        raise AssumptionError(
            f"{matrix[row, column]} in row {row + 1}, column {column + 1} (counted from 1) "
            f"is not a whole number strictly between -{_SUM_BOUND} and {_SUM_BOUND}"
        )
    maxima, _ = dispatch.run(matrix, Call.of(matrix, window_plan(matrix.shape, k), one_off=one_off))
    return int(maxima.sum(dtype=np.int64))


def grid_maxima(grid: np.ndarray, window: int, one_off: bool = False) -> np.ndarray:
    """Return the maxima of the non-overlapping windows. Between 0.0 and -0.0, the first wins."""
    call = Call.of(grid, window_plan(grid.shape, window), one_off=one_off)
    maxima, _ = dispatch.run(grid, call)
    # 0.0 and -0.0 compare equal, and only pooling with indices is sure to return the first of them.
    if not maxima.all() and np.signbit(grid[grid == 0]).any():
        maxima, _ = dispatch.run(grid, call._replace(positions="indices"))
    return maxima


def located_maxima(
    grid: np.ndarray, window: Ints, stride: Ints | None, one_off: bool = False
) -> tuple[np.ndarray, ...]:
    """Return each window's maximum, row and column as three arrays, empty if no window fits."""
    plan = window_plan(grid.shape, window, stride, axes=(0, 1))
    if 0 in plan.out_shape:
        return (grid[:0],) * 3
    values, indices = dispatch.run(grid, Call.of(grid, plan, positions="indices", one_off=one_off))
    return values, *unravel(indices, grid.shape)


def triples(values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> list[list[int]]:
    """Zip one row of maxima and their positions into `[max, row, col]` lists."""
    return list(map(list, zip(values.tolist(), rows.tolist(), columns.tolist(), strict=True)))


def exact_array(grid: Any) -> np.ndarray:
    """Convert rows of numbers to an array. Unlike `np.array`, this never rounds an integer."""
    if type(grid) is np.ndarray and grid.ndim == 2 and grid.dtype.char in "bhilqBHILQefd":
        return grid
    rows = _rectangle(grid.tolist() if isinstance(grid, np.ndarray) else grid)
    shape = (len(rows), len(rows[0]) if len(rows) else 0)
    cells = list(chain.from_iterable(rows))
    types = set(map(type, cells))
    if not types <= {int, float}:
        cells = [_plain_number(cell) for cell in cells]
        types = set(map(type, cells))
    integers = cells if float not in types else [cell for cell in cells if type(cell) is int]
    low, high = min(integers, default=0), max(integers, default=0)
    if float in types:
        dtype, least, most = "float64", -EXACT_IN_FLOAT64, EXACT_IN_FLOAT64
    else:
        dtype = "uint64" if low >= 0 and high >= 1 << 63 else "int64"
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    if low < least or high > most:
        row, column = divmod(cells.index(low if low < least else high), shape[1])
        raise ValueError(
            f"the integer in cell [{row}][{column}] cannot be kept exact: "
            "no 64-bit type holds it and the other cells"
        )
    return np.array(cells, dtype).reshape(shape)


def _rectangle(rows: Any) -> Sequence[Sequence[Any]]:
    if not is_sequence(rows) or not all(map(is_sequence, rows)):
        raise TypeError("grid must be a list of rows, each a list of numbers")
    for i, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise ValueError(
                f"the grid is ragged: row [{i}] has length {len(row)}, "
                f"but row [0] has length {len(rows[0])}"
            )
    return rows


def _plain_number(cell: Any) -> int | float:
    if isinstance(cell, int | np.integer | np.bool_):
        return int(cell)
    if isinstance(cell, float | np.floating):
        return float(cell)
    raise TypeError(f"grid must hold ints or floats, not {type(cell).__name__}")
