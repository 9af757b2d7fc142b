"""The coordinates of a result: each is taken at the centre of its whole window."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..geometry import AnyAxis, Axis


def footprint(axis: AnyAxis) -> tuple[float, float]:
    """Where the first output cell begins, and how long each is, in input cells."""
    if isinstance(axis, Axis):
        return axis.centre_offset, axis.stride
    return 0, axis.size / axis.length


def centred(
    data: Any, at: int, axis: AnyAxis, *, wraps: bool = False, lone_step: float | None = None
) -> Any:
    """`data` interpolated along its axis `at`, and extrapolated for windows that overhang.

    Longitudes `wraps`. A single cell has no neighbour to measure a step by, and takes `lone_step`.
    """
    start, length = footprint(axis)
    centres = start + (np.arange(axis.length) + 0.5) * length - 0.5
    if axis.size == 0:
        return np.full((*data.shape[:at], axis.length, *data.shape[at + 1 :]), np.nan)
    cells = centres.clip(0, axis.size - 1).astype(np.int64)

    def take(cells: np.ndarray) -> Any:
        return data[(slice(None),) * at + (cells,) if at else cells]

    if (cells == centres).all():
        return take(cells)
    dtype = data.dtype
    if dtype.kind in "iuf":
        data = data.astype(np.float64)
    elif isinstance(dtype, np.dtype) and dtype.kind in "mM":  # room for half a second
        data = data.astype(np.promote_types(dtype, f"{dtype.kind}8[us]"))

    upper = np.minimum(cells + 1, axis.size - 1)
    step = take(upper) - take(np.maximum(upper - 1, 0))
    if axis.size == 1 and lone_step and dtype.kind in "iuf":
        step = step + lone_step
    if wraps and dtype.kind in "iuf":  # the short way across the antimeridian
        step = step - 360 * np.round(step / 360)
    halves = 2 * (centres - cells).reshape(-1, *[1] * (data.ndim - at - 1))
    if isinstance(axis, Axis):  # a centre is on a cell or between two, so times can stay exact
        halves = halves.astype(np.int64)
    result = take(cells) + step * halves / 2
    return result.astype(dtype) if dtype.kind == "f" else result
