"""Compute a pooled DataArray's coordinates and attributes, by the same rules as for files."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from ..arguments import is_sequence, window_plan
from ..engine.request import Request
from ..geometry import Plan
from ..labels import coordinates, grid_mapping, operations, packing
from ..labels.axes import geographic_direction, map_axes
from ..labels.coordinates import Coordinate
from ..labels.description import Description
from .cells import missing_cells


def pooled_labels(
    x: xr.DataArray, plan: Plan, coords: xr.Coordinates, attrs: Mapping[Any, Any]
) -> tuple[xr.Coordinates, dict[Any, Any]]:
    """Return the coordinates and attributes of the result of pooling `x` by `plan`."""
    pooled_dims = [x.dims[axis] for axis in plan.axes]
    result = coords.to_dataset().drop_dims(pooled_dims, errors="ignore").copy(deep=False)
    changing: dict[Any, Coordinate] = {}
    for name, variable in coords.variables.items():
        # A scalar coordinate may be a grid mapping, whose attributes need updating.
        if not variable.dims:
            changing[name] = Coordinate.of((), 0, variable.attrs)
        elif name not in result.variables and (coordinate := _interpolable(name, variable)):
            changing[name] = coordinate
    dims: Any = x.dims
    array = Description(dims, x.shape, x.dtype, "", changing, attrs, map_dims=_plane(x, attrs))
    mappings = (
        grid_mapping.georeferencing(variable.attrs) for variable in coords.variables.values()
    )
    transform = next((place.transform for place in mappings if place.transform), None)
    pooled = operations.pooled(array, dict(zip(pooled_dims, plan.windows, strict=True)), transform)
    for name, new in pooled.coords.items():
        if new.dims:
            result.coords[name] = xr.Variable(new.dims, new.values, dict(new.attrs))
        else:
            result.variables[name].attrs = new.attrs
    return result.coords, dict(pooled.attrs)


def over_the_map(x: xr.DataArray, request: Request) -> Request:
    """If `request` names no axes, make it pool the two spatial (y and x) dimensions of `x`.

    `request` is returned unchanged if they cannot be identified.
    """
    if request.axes is not None or (is_sequence(request.window) and len(request.window) != 2):
        return request
    curved = (
        coordinate.dims
        for name, coordinate in x.coords.variables.items()
        if coordinate.ndim == 2 and geographic_direction(name, coordinate.attrs)
    )
    for dims in (_named_plane(x, x.attrs), *curved):
        if len(axes := [at for at, dim in enumerate(x.dims) if dim in dims]) == 2:
            return request._replace(axes=tuple(axes))
    return request


def labels_without(x: xr.DataArray, axes: tuple[int, ...]) -> tuple[xr.Dataset, dict[Any, Any]]:
    """Return the coordinates and attributes that stay valid after pooling by segment or by group.

    Those that depend on the pooled `axes` are dropped, since the result has no regular grid there.
    """
    even_windows = window_plan(x.shape, 2, axes=axes)

    def still_true(attrs: Mapping[Any, Any]) -> dict[Any, Any]:
        """Return `attrs` without those that pooling invalidates, such as a geotransform.

        To find them, compute the attributes for an ordinary window of 2, and see which ones change.
        """
        moved = pooled_labels(x, even_windows, xr.Coordinates(), attrs)[1]
        return {key: item for key, item in attrs.items() if key in moved and moved[key] is item}

    dims = [x.dims[axis] for axis in axes]
    kept = x.coords.to_dataset().drop_dims(dims, errors="ignore").copy(deep=False)
    for variable in kept.variables.values():
        variable.attrs = still_true(variable.attrs)
    return kept, still_true(x.attrs)


def _plane(x: xr.DataArray, attrs: Mapping[Any, Any]) -> tuple[Any, ...]:
    """Return the names of the y and x dimensions, or the last two if neither is identified."""
    dims = _named_plane(x, attrs)
    return x.dims[-2:] if dims == (None, None) else dims


def _named_plane(x: xr.DataArray, attrs: Mapping[Any, Any]) -> tuple[Any, ...]:
    """Identify the y and x dimensions by attribute or by name. One that is not found is None."""
    named: Any = attrs.get("spatial:dimensions")
    if is_sequence(named) and len(named) == 2:
        return tuple(named)
    axes = map_axes(x.dims, {n: c.attrs for n, c in x.coords.variables.items()}, is_map=True)
    return tuple(None if axis is None else x.dims[axis] for axis in axes)


def _interpolable(name: Hashable, variable: xr.Variable) -> Coordinate | None:
    """Wrap a variable of numbers or times as a `Coordinate`, or return None if it holds text."""
    data, attrs = variable.data, variable.attrs
    if isinstance(variable, xr.IndexVariable) and getattr(variable.to_index(), "tz", None):
        # Use pandas' array, since NumPy's times would lose the time zone.
        data = variable.to_index().array
    elif isinstance(data, np.ndarray) and data.dtype == object and data.size:
        # Both cftime's and Python's dates have this method.
        if not hasattr(data.flat[0], "timetuple"):
            return None
    elif data.dtype.kind not in "iufmM":
        return None
    elif isinstance(data.dtype, np.dtype) and data.dtype.kind in "iuf":
        if packing.is_packed(variable.encoding) and data.dtype.kind == "f":
            if data.ndim > 1:
                data = missing_cells(variable, data.dtype).unified(data, None)
            attrs = coordinates.decoded_attributes(attrs)
        data, attrs = coordinates.decoded(name, data, attrs), coordinates.decoded_attributes(attrs)
    dims: Any = variable.dims
    return Coordinate(dims, variable.shape, lambda _: data, attrs)
