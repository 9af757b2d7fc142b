"""Segments of a DataArray: their edges from a calendar's periods, and the result's coordinates."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.groupers import TimeResampler

from ..arguments import one_axis, window_plan
from ..engine.request import Request
from .coordinates import pooled_labels

_TIME_ATTRIBUTES = "standard_name", "long_name", "axis"  # others, such as bounds, are now untrue


def resolved(x: xr.DataArray, request: Request) -> tuple[Request, xr.Coordinates, dict[Any, Any]]:
    """`request` with numbers for its axis and edges, and the result's coords and attrs."""
    if isinstance(request.axes, str) and request.axes not in x.dims:
        raise ValueError(f"axis={request.axes!r} must name a dimension of x, which has {x.dims}")
    is_name = isinstance(request.axes, str)
    at = x.dims.index(request.axes) if is_name else one_axis(request.axes, x.shape)
    dim, edges = x.dims[at], request.window
    even_windows = window_plan(x.shape, 2, axes=at)

    def still_true(attrs: Mapping[Any, Any]) -> dict[Any, Any]:
        """Whatever even windows would change, such as a transform, cannot describe uneven ones."""
        moved = pooled_labels(x, even_windows, xr.Coordinates(), attrs)[1]
        return {key: item for key, item in attrs.items() if key in moved and moved[key] is item}

    kept = x.coords.to_dataset().drop_dims([dim], errors="ignore").copy(deep=False)
    for variable in kept.variables.values():
        variable.attrs = still_true(variable.attrs)
    if isinstance(edges, str):
        edges, labels = _periods(x, dim, edges)
        attrs = {key: x[dim].attrs[key] for key in _TIME_ATTRIBUTES if key in x[dim].attrs}
        kept.coords[dim] = xr.Variable(dim, labels, attrs)
    return request._replace(window=edges, axes=at), kept.coords, still_true(x.attrs)


def _periods(x: xr.DataArray, dim: Hashable, frequency: str) -> tuple[np.ndarray, pd.Index]:
    """The edges and labels of `resample`'s periods, empty ones included."""
    times = x.indexes.get(dim)
    if not isinstance(times, pd.DatetimeIndex | pd.TimedeltaIndex | xr.CFTimeIndex):
        raise ValueError(
            f"edges={frequency!r} needs times along the axis, and {dim!r} has none; "
            f"give axis= the time dimension among {x.dims}, or whole numbers as edges"
        )
    if times.hasnans:
        raise ValueError(f"edges={frequency!r} needs every time, and {dim!r} has missing ones")
    if not times.is_monotonic_increasing:
        raise ValueError(f"the times along {dim!r} fall; sort them first, with x.sortby({dim!r})")
    if times.empty:
        return np.zeros(1, np.int64), times
    try:
        groups = TimeResampler(frequency).factorize(x[dim])
    except (ValueError, ZeroDivisionError, IndexError) as error:  # the last two with cftime
        raise ValueError(
            f"edges={frequency!r} is not a frequency of these times, as 'D' or 'MS' are: {error}"
        ) from None
    labels = groups.full_index.rename(dim)
    return np.searchsorted(groups.codes.values, np.arange(len(labels) + 1)), labels
