"""The coordinates of a pooled DataArray: each taken at the centre of the whole window."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from ..geometry import Axis, Plan
from .grid_mapping import cell_steps, moved_attributes


def pooled_coordinates(x: xr.DataArray, plan: Plan) -> xr.Coordinates:
    windows: dict[Hashable, Any] = dict(zip(x.dims, plan.every_axis, strict=True))
    pooled = [x.dims[axis] for axis in plan.axes]
    kept = x.coords.to_dataset().drop_dims(pooled, errors="ignore").copy()
    for variable in kept.variables.values():
        variable.attrs = moved_attributes(variable.attrs, x, plan)
    steps = cell_steps(x)
    for name, coordinate in x.coords.variables.items():
        if name not in kept.variables and (data := _numbers_or_times(coordinate)) is not None:
            for at, dim in enumerate(coordinate.dims):
                if dim in pooled:
                    data = _centred(data, at, windows[dim], _wraps(coordinate), steps.get(name))
            kept.coords[name] = xr.Variable(coordinate.dims, data, dict(coordinate.attrs))
    return kept.coords


def _numbers_or_times(coordinate: xr.Variable) -> Any:
    """The coordinate's data if there are values between its values, else None."""
    if isinstance(coordinate, xr.IndexVariable) and getattr(coordinate.to_index(), "tz", None):
        return coordinate.to_index().array  # NumPy's times would lose the zone
    data = coordinate.data
    if isinstance(data, np.ndarray) and data.dtype == object and data.size:
        return data if hasattr(data.flat[0], "timetuple") else None  # cftime's dates, or Python's
    return data if data.dtype.kind in "iufmM" else None


def _wraps(coordinate: xr.Variable) -> bool:
    attrs = coordinate.attrs
    return attrs.get("units") == "degrees_east" or attrs.get("standard_name") == "longitude"


def _centred(data: Any, at: int, axis: Axis, wraps: bool, lone_step: float | None) -> Any:
    """`data` interpolated along its axis `at`, and extrapolated for windows that overhang.

    A single cell has no neighbour to measure a step by, so it takes `lone_step` if there is one.
    """
    centres = axis.centre_offset + (np.arange(axis.length) + 0.5) * axis.stride - 0.5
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
    # A centre is on a cell or halfway between two, so whole numbers keep times exact.
    halves = (2 * (centres - cells)).astype(np.int64).reshape(-1, *[1] * (data.ndim - at - 1))
    result = take(cells) + step * halves / 2
    return result.astype(dtype) if dtype.kind == "f" else result
