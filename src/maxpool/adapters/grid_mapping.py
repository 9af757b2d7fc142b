"""Keep rioxarray's georeferencing true. It lives in attributes, so rioxarray is not needed."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import xarray as xr

from ..arguments import is_sequence
from ..geometry import AnyAxis, Axis, Plan
from ..labels import grid_attributes, grid_mapping
from ..labels.axes import map_axes


class Grid(NamedTuple):
    """How an array's dimensions are pooled, and which of them are a map's rows and columns."""

    windows: dict[Hashable, AnyAxis]
    plane: tuple[Hashable, ...]
    sizes: Mapping[Hashable, int]

    @classmethod
    def of(cls, x: xr.DataArray, plan: Plan) -> Grid:
        """The map's dimensions are found by CF attribute or by name, else they are the last two."""
        attrs = {name: coordinate.attrs for name, coordinate in x.coords.variables.items()}
        found = map_axes(x.dims, attrs, is_map=True)
        plane = tuple(None if axis is None else x.dims[axis] for axis in found)
        windows = {x.dims[i]: axis for i, axis in zip(plan.axes, plan.windows, strict=True)}
        last_two = (None, None, *x.dims)[-2:]
        return cls(windows, last_two if found == (None, None) else plane, x.sizes)

    def moved(self, attrs: Mapping[Any, Any]) -> dict[Any, Any]:
        """A copy of `attrs` in which whatever describes the grid is updated or dropped."""
        if all(axis.is_identity for axis in self.windows.values()):
            return dict(attrs)
        named: Any = attrs.get("spatial:dimensions")
        plane = named if is_sequence(named) and len(named) == 2 else self.plane
        windows = (self.windows.get(d, Axis(n := self.sizes.get(d, 1), n)) for d in plane)
        return grid_attributes.pooled(grid_attributes.without_shape(attrs), *windows)

    def cell_steps(self, coords: xr.Coordinates) -> dict[Hashable, float]:
        """How far each spatial coordinate moves from one cell to the next, by the transform."""
        for coordinate in coords.variables.values():
            if transform := grid_mapping.georeferencing(coordinate.attrs).transform:
                return dict(zip(self.plane, (transform[4], transform[0]), strict=True))
        return {}
