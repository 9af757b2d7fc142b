"""Group pooling in plain NumPy, for small calls. It gives the same results as the kernels."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .. import dtypes
from .grouping import Grouping, check_numbers
from .passes import Pooled

_BLOCK_CELLS = 1 << 16  # Blocks are small because each cell needs tens of bytes of temporaries.
_NO_ROW = np.iinfo(np.int64).max


def pool(grouping: Grouping, x: np.ndarray, groups: np.ndarray, mask: np.ndarray | None) -> Pooled:
    """Find each group's maximum or minimum in one pass, and its first occurrence in a second."""
    check_numbers(groups, grouping.size)
    call, shape = grouping.call, (grouping.planes, grouping.size, grouping.columns)
    values = np.full(shape, call.empty_value, call.result_dtype)
    best = _comparable(np.full(values.size, call.worst, call.result_dtype))
    extreme = np.minimum if call.extreme == "min" else np.maximum
    with np.errstate(invalid="ignore"):
        for targets, _, cells in _candidates(grouping, x, groups, mask):
            extreme.at(best, targets, _comparable(cells))
        indices = np.full(values.size, _NO_ROW)
        for targets, rows, cells in _candidates(grouping, x, groups, mask):
            numbers = _comparable(cells)
            is_best = (numbers == best[targets]) | (numbers != numbers)
            np.minimum.at(indices, targets[is_best], rows[is_best])
            wins = indices[targets] == rows
            values.reshape(-1)[targets[wins]] = cells[wins]
    indices[indices == _NO_ROW] = -1
    return values, indices.reshape(shape) if call.positions else None


def _candidates(
    grouping: Grouping, x: np.ndarray, groups: np.ndarray, mask: np.ndarray | None
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Go through `x` in pieces, and yield the cells that can be a group's maximum.

    Those are the cells that belong to a group and are neither masked nor nodata. Each piece gives
    three arrays: the flat output index of each cell's group, the cell's row in `x`, and its value.
    """
    call, columns = grouping.call, grouping.columns
    plane_starts = np.arange(grouping.planes)[:, None, None] * grouping.size
    for block in grouping.blocks(x, groups, mask, _BLOCK_CELLS, _BLOCK_CELLS):
        cells = block.cells.astype(call.result_dtype, copy=False)
        numbers = block.groups.astype(np.int64)[:, None]
        competes = np.broadcast_to(numbers >= 0, cells.shape)
        if block.mask is not None:
            competes = competes & ~block.mask
        if call.nodata_bits:
            competes = competes & dtypes.has_data(cells, call.nodata)
        targets = (plane_starts + numbers) * columns + np.arange(columns)
        rows = np.broadcast_to(np.arange(len(numbers))[:, None] + block.first, cells.shape)
        yield targets[competes], rows[competes], cells[competes]


def _comparable(cells: np.ndarray) -> np.ndarray:
    """Widen bfloat16, which NumPy itself cannot compare."""
    if not dtypes.is_bfloat16(cells.dtype):
        return cells
    return (cells.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
