"""The coordinates of a pooled DataArray: each taken at the centre of the whole window."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from ..geometry import Axis
from ..labels import coordinates, grid_attributes, packing
from .cells import missing_cells
from .grid_mapping import Grid


def pooled_coordinates(coords: xr.Coordinates, grid: Grid) -> xr.Coordinates:
    windows, steps = grid.windows, grid.cell_steps(coords)
    kept = coords.to_dataset().drop_dims(list(windows), errors="ignore").copy(deep=False)
    for variable in kept.variables.values():
        if not variable.dims:  # such as a grid mapping
            variable.attrs = grid.moved(variable.attrs)
    for name, coordinate in coords.variables.items():
        if name not in kept.variables and (data := _numbers_or_times(coordinate)) is not None:
            along = [windows.get(dim, Axis(1, 1)) for dim in coordinate.dims]
            attrs = grid_attributes.of_pooled_coordinate(coordinate.attrs, along)
            if isinstance(data.dtype, np.dtype) and data.dtype.kind in "iuf":
                data, attrs = _decoded(name, coordinate), coordinates.decoded_attributes(attrs)
            data = coordinates.pooled(name, coordinate.dims, attrs, windows, steps.get(name), data)
            kept.coords[name] = xr.Variable(coordinate.dims, data, attrs)
    return kept.coords


def _decoded(name: Hashable, coordinate: xr.Variable) -> Any:
    data, attrs = coordinate.data, coordinate.attrs
    if packing.is_packed(coordinate.encoding) and data.dtype.kind == "f":
        if data.ndim > 1:
            data = missing_cells(coordinate, data.dtype).unified(data, None)
        attrs = coordinates.decoded_attributes(attrs)
    return coordinates.decoded(name, data, attrs)


def _numbers_or_times(coordinate: xr.Variable) -> Any:
    """The coordinate's data; None for text and the like, which cannot be interpolated."""
    if isinstance(coordinate, xr.IndexVariable) and getattr(coordinate.to_index(), "tz", None):
        return coordinate.to_index().array  # NumPy's times would lose the zone
    data = coordinate.data
    if isinstance(data, np.ndarray) and data.dtype == object and data.size:
        return data if hasattr(data.flat[0], "timetuple") else None  # cftime's dates, or Python's
    return data if data.dtype.kind in "iufmM" else None
