"""The coordinates of a pooled DataArray: each taken at the centre of the whole window."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from ..conventions.axes import geographic_direction
from ..conventions.coordinates import centred
from .grid_mapping import Grid


def pooled_coordinates(coords: xr.Coordinates, grid: Grid) -> xr.Coordinates:
    windows, steps = grid.windows, grid.cell_steps(coords)
    kept = coords.to_dataset().drop_dims(list(windows), errors="ignore").copy(deep=False)
    for variable in kept.variables.values():
        variable.attrs = grid.moved(variable.attrs)
    for name, coordinate in coords.variables.items():
        if name not in kept.variables and (data := _numbers_or_times(coordinate)) is not None:
            wraps = geographic_direction(name, coordinate.attrs) == "x"
            for at, dim in enumerate(coordinate.dims):
                if dim in windows:
                    data = centred(data, at, windows[dim], wraps=wraps, lone_step=steps.get(name))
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
