"""Put pooled values back where they came from."""

from __future__ import annotations

from functools import partial
from math import prod
from typing import Any

import numpy as np

from . import dtypes, limits, settings
from .arguments import Ints, checked_axes, whole_numbers
from .engine.caches import PREPARED
from .engine.policy import Cost, Route, too_few_to_scatter


def max_unpool(
    values: Any, indices: Any, shape: Ints, *, axes: Ints | None = None, fill: float = 0
) -> np.ndarray:
    """Return an array of `shape` with each value at its index, and `fill` elsewhere.

    >>> max_unpool([[6, 5]], [[5, 6]], (2, 4)).tolist()
    [[0, 0, 0, 0], [0, 6, 5, 0]]

    `axes` are the pooled axes, by default all. They are required above 2-D, and where only one
    axis of two may have been pooled. Of equal indices the last wins. Index -1 writes nothing.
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
    if indices.dtype != np.int64:
        _check_range(indices, cells)
    if axes is None and len(sizes) == 2:
        _check_both_axes_were_pooled(indices, sizes)
    dtype = dtypes.result_dtype(values.dtype)
    limits.check_fits(sizes, dtype.itemsize, "check shape")
    background = dtypes.scalar_of(dtype, "fill", fill)
    if not indices.size or not cells:
        _check_range(indices, cells)
        return np.full(sizes, background, dtype)

    # The unpooling code takes arrays of shape (planes, pooled cells, channels), where the axes
    # after the last pooled axis are the channels. So data is reordered only if an axis that was not
    # pooled lies between two that were; that axis joins the planes.
    channels = tuple(range(pooled[-1] + 1, len(sizes)))
    planes = others[: len(others) - len(channels)]
    order = planes + pooled + channels
    seen = prod(sizes[axis] for axis in planes), -1, prod(sizes[axis] for axis in channels)
    result = _unpool(
        np.ascontiguousarray(values.transpose(order), dtype).reshape(seen),
        np.ascontiguousarray(indices.transpose(order), np.int64).reshape(seen),
        cells, background,
    )  # fmt: skip
    if result is None:
        _check_range(indices, cells)
    result = result.reshape([sizes[axis] for axis in order])
    return np.ascontiguousarray(result.transpose([*map(order.index, range(len(order)))]))


def _unpool(values: np.ndarray, indices: np.ndarray, cells: int, fill: Any) -> Any:
    if too_few_to_scatter(values.size):
        return _with_numpy(cells, fill, values, indices)
    key = "unpool", values.shape, cells, fill.dtype, fill.tobytes(), settings.fingerprint()
    if (route := PREPARED.get(key)) is None:
        cost = Cost(("unpool", fill.itemsize), values.size, values.size)
        compile = partial(_compiled, values.shape, cells, fill)
        route = PREPARED.keep(key, Route(cost, compile, partial(_with_numpy, cells, fill)))
    return route(values, indices)


def _compiled(*arguments: Any) -> Any:
    from .engine.cpu import unpooling

    return unpooling.prepare(*arguments)


def _with_numpy(cells: int, fill: Any, values: np.ndarray, indices: np.ndarray) -> Any:
    """Unpool (planes, values, channels) arrays with NumPy. Return None if an index is invalid."""
    if indices.min() < -1 or indices.max() >= cells:
        return None
    planes, _, channels = values.shape
    result = np.full((planes, cells, channels), fill, fill.dtype)
    targets = indices
    if planes * channels > 1:
        starts = np.arange(planes)[:, None, None] * (cells * channels) + np.arange(channels)
        targets = indices * channels + starts
    written = indices >= 0
    # `put` writes in order, which makes the last of equal indices win.
    result.put(targets[written], values[written])
    return result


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


def _check_both_axes_were_pooled(indices: np.ndarray, shape: tuple[int, ...]) -> None:
    """Raise ValueError if 2-D `indices` might come from pooling only one of the two axes.

    The user must then pass `axes`. That is the case if one axis is as long in `indices` as in the
    unpooled `shape`, and every index is less than the length of the other axis.
    """
    kept = [axis for axis in (0, 1) if 1 < shape[axis] == indices.shape[axis]]
    largest = int(indices.max()) if kept and indices.size else -1
    if alone := [f"`axes={1 - axis}`" for axis in kept if 0 <= largest < shape[1 - axis]]:
        raise ValueError(
            f"values of shape {indices.shape} may have been pooled along only one axis of "
            f"{shape}; pass {' or '.join(alone)} if so, or `axes=(0, 1)` if both were pooled"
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
