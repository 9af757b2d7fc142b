"""Compute the coordinates of a pooled array, by interpolating at the centre of each window.

A window that overhangs the array's edge is centred as if none of it were cut off.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from ..geometry import AnyAxis, Axis
from . import poles, units
from .attributes import Attributes
from .axes import geographic_direction


def pooled(
    name: Hashable,
    dims: Sequence[Hashable],
    attrs: Attributes,
    windows: Mapping[Any, AnyAxis],
    lone_step: float | None,
    read_partner: Callable[[], Any] | None,
    data: Any,
) -> Any:
    """Interpolate a coordinate's `data` at the centres of the `windows`.

    A centre next to a missing value is missing too. A window that overhangs a pole is given the
    pole's latitude. `lone_step` is the cell size to use along an axis of one cell. `read_partner`
    returns, in degrees, the latitudes that belong to 2-D longitudes, or the reverse.
    """
    way, given, unit = geographic_direction(name, attrs), data, units.in_degrees(attrs)
    period, centres = 360 / abs(unit) if way == "x" else None, {}
    for at, dim in enumerate(dims):
        if dim in windows:
            data = centred(data, at, windows[dim], period=period, lone_step=lone_step)
            centres[at] = _centres(windows[dim])
    is_between = (not np.isin(c, np.arange(given.shape[at])).all() for at, c in centres.items())
    if way and read_partner and given.size and any(is_between):
        data = poles.corrected(way, data, given, unit, read_partner, centres)
    if way == "y" and data.dtype.kind == "f" and given.size:
        pole = 90 / abs(unit)
        # An axis that is merely named like a latitude may hold other numbers.
        is_latitude = data.ndim > 1 or (abs(given) <= pole * 1.0001).all()
        return np.where(is_latitude, data.clip(-pole, pole), data)
    return data


def footprint(axis: AnyAxis) -> tuple[float, float]:
    """Return the start of the first output cell along `axis`, and the width of each output cell.

    Both are measured in input cells, and the start is counted from the input's leading edge.
    """
    if isinstance(axis, Axis):
        return axis.centre_offset, axis.stride
    return 0, axis.size / axis.length


def _centres(axis: AnyAxis) -> np.ndarray:
    """Return the centre of each window, counted in input cells from the first cell's centre."""
    start, length = footprint(axis)
    return start + (np.arange(axis.length) + 0.5) * length - 0.5


def centred(
    data: Any,
    at: int,
    axis: AnyAxis,
    *,
    period: float | None = None,
    lone_step: float | None = None,
) -> Any:
    """Interpolate `data` at the window centres along axis `at`, extrapolating past its ends."""
    centres = _centres(axis)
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
    elif isinstance(dtype, np.dtype) and dtype.kind in "mM":
        # Use microseconds, since a window's centre may fall on half a second.
        data = data.astype(np.promote_types(dtype, f"{dtype.kind}8[us]"))

    upper = np.minimum(cells + 1, axis.size - 1)
    step = take(upper) - take(np.maximum(upper - 1, 0))
    if axis.size == 1 and lone_step and dtype.kind in "iuf":
        step = step + lone_step
    if period and dtype.kind in "iuf":  # Longitudes take the short way across the antimeridian.
        step = step - period * np.round(step / period)
    halves = 2 * (centres - cells).reshape(-1, *[1] * (data.ndim - at - 1))
    # If all windows have the same size, each centre lies on a cell or halfway between two, so
    # `halves` holds whole numbers. Casting it to integers keeps datetime coordinates exact.
    if isinstance(axis, Axis):
        halves = halves.astype(np.int64)
    result = take(cells) + step * halves / 2
    return result.astype(dtype) if dtype.kind == "f" else result
