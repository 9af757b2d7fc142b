"""Pool a DataArray by calendar period: turn a frequency such as "MS" into segment edges.

This module also builds the result's coordinates.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.groupers import TimeResampler

from ..engine.request import Request
from .cells import axis_number
from .coordinates import labels_without

# Only these attributes of a time axis stay true after resampling.
_TIME_ATTRIBUTES = "standard_name", "long_name", "axis"


def resolved(x: xr.DataArray, request: Request) -> tuple[Request, xr.Coordinates, dict[Any, Any]]:
    """Replace the dimension name in `request` by its index, and a frequency by segment edges.

    Return the new request, and the result's coordinates and attributes.
    """
    at = axis_number(x, request.axes)
    dim, edges = x.dims[at], request.window
    kept, kept_attrs = labels_without(x, (at,))
    if isinstance(edges, str):
        edges, labels = _periods(x, dim, edges)
        attrs = {key: x[dim].attrs[key] for key in _TIME_ATTRIBUTES if key in x[dim].attrs}
        kept.coords[dim] = xr.Variable(dim, labels, attrs)
    return request._replace(window=edges, axes=at), kept.coords, kept_attrs


def _periods(x: xr.DataArray, dim: Hashable, frequency: str) -> tuple[np.ndarray, pd.Index]:
    """Return the edges and labels of the periods that `resample` makes, empty ones included."""
    times = x.indexes.get(dim)
    if not isinstance(times, pd.DatetimeIndex | pd.TimedeltaIndex | xr.CFTimeIndex):
        raise ValueError(
            f"edges={frequency!r} needs times along the axis, and {dim!r} has none; "
            f"give axis= the time dimension among {x.dims}, or whole numbers as edges"
        )
    if times.hasnans:
        raise ValueError(f"edges={frequency!r} needs every time, and {dim!r} has missing ones")
    if not times.is_monotonic_increasing:
        raise ValueError(f"{dim!r} is not in increasing order; sort it with x.sortby({dim!r})")
    if times.empty:
        return np.zeros(1, np.int64), times
    try:
        groups = TimeResampler(frequency).factorize(x[dim])
    except (ValueError, ZeroDivisionError, IndexError) as error:
        # cftime raises ZeroDivisionError or IndexError for some bad frequencies.
        raise ValueError(
            f"edges={frequency!r} is not a frequency of these times, as 'D' or 'MS' are: {error}"
        ) from None
    labels = groups.full_index.rename(dim)
    return np.searchsorted(groups.codes.values, np.arange(len(labels) + 1)), labels
