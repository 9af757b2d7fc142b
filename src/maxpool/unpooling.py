"""Put pooled values back where they came from."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from . import dtypes, limits
from .arguments import Ints, checked_axes, whole_numbers


def max_unpool(
    values: Any, indices: Any, shape: Ints, *, axes: Ints | None = None, fill: float = 0
) -> np.ndarray:
    """An array of `shape` with each value at its index, and `fill` elsewhere.

    >>> max_unpool([[6, 5]], [[5, 6]], (2, 4)).tolist()
    [[0, 0, 0, 0], [0, 6, 5, 0]]

    `axes` are the pooled axes: by default all, and required above 2-D. Of equal indices the
    last wins. Index -1 writes nothing.
    """
    values = np.asarray(dtypes.as_numbers(values, "values"))
    indices = np.asarray(dtypes.as_numbers(indices, "indices"))
    sizes = whole_numbers("shape", shape, 0)
    if not sizes:
        raise ValueError("shape=() does not fit a pooled array, which has at least one axis")
    if axes is None and len(sizes) > 2:
        raise ValueError(
            f"axes is required for the {len(sizes)}-D shape {sizes}: name the pooled axes"
        )
    pooled = checked_axes(range(len(sizes)) if axes is None else axes, len(sizes))
    others = tuple(axis for axis in range(len(sizes)) if axis not in pooled)
    cells = prod(sizes[axis] for axis in pooled)
    _check_shapes(values.shape, indices.shape, sizes, others)
    _check_range(indices, cells)
    dtype = dtypes.result_dtype(values.dtype)
    limits.check_fits(sizes, dtype.itemsize, "check shape")

    order = others + pooled
    result = np.full([sizes[axis] for axis in order], dtypes.scalar_of(dtype, "fill", fill), dtype)
    if indices.size:
        planes = prod(sizes[axis] for axis in others)
        targets = indices.transpose(order).reshape(planes, -1).astype(np.int64, copy=False)
        written = targets >= 0
        targets = targets + np.arange(planes)[:, None] * cells
        # `put` writes in order, which makes the last of equal indices win.
        result.put(targets[written], values.transpose(order).reshape(planes, -1)[written])
    return np.ascontiguousarray(result.transpose(np.argsort(order)))


def _check_shapes(
    values: tuple[int, ...],
    indices: tuple[int, ...],
    shape: tuple[int, ...],
    others: tuple[int, ...],
) -> None:
    if values != indices:
        raise ValueError(f"values has shape {values} and indices {indices}; they must be equal")
    if len(values) != len(shape) or any(values[axis] != shape[axis] for axis in others):
        raise ValueError(
            f"shape={shape} does not fit values of shape {values}; "
            "they must have the same axes, and equal sizes on those not pooled"
        )


def _check_range(indices: np.ndarray, cells: int) -> None:
    if indices.size == 0:
        return
    if indices.dtype.kind not in "iu":
        raise TypeError(f"indices has type {indices.dtype}; give integers")
    for index in (int(indices.min()), int(indices.max())):
        if not -1 <= index < cells:
            raise ValueError(
                f"indices holds {index}; accepted are 0 to {cells - 1}, and -1 for none"
            )
