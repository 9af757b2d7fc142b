"""Pool an xarray Dataset, a variable at a time."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable
from typing import Any

import xarray as xr

from .. import dtypes
from ..arguments import is_sequence
from ..engine.request import Request
from .cells import in_axis_numbers
from .coordinates import over_the_map, pooled_labels

# This `stacklevel` makes a warning point at the user's call. It skips this module,
# `adapters.xarray`, `routing` and the public function.
_CALLER = 5


def pool(x: xr.Dataset, request: Request, out: Any, pool_array: Callable[..., Any]) -> xr.Dataset:
    if request.positions or request.adaptive or request.segmented or request.extreme == "minmax":
        raise TypeError("x is a Dataset, which only max_pool and min_pool take; give a variable")
    if out is not None:
        raise ValueError("out must be None when x is a Dataset")
    dims = _pooled_dims(x, request)
    request = request._replace(axes=dims)
    # Cell bounds can be neither pooled nor interpolated, so they are dropped.
    along = [v for v in x.variables.values() if set(dims) & set(v.dims)]
    bounds = {about.get("bounds") for v in along for about in (v.attrs, v.encoding)} & {
        *x.variables
    }
    x = x.drop_vars(bounds)
    kept = [name for name, v in x.data_vars.items() if not set(dims) & set(v.dims)]
    pooled = [
        name for name, v in x.data_vars.items() if set(dims) <= set(v.dims) and _is_numeric(v)
    ]
    if not pooled:
        raise ValueError(f"no variable of x holds numbers along all of axes={dims!r}")
    if dropped := [*(name for name in x.data_vars if name not in (*kept, *pooled)), *bounds]:
        names = ", ".join(map(repr, dropped))
        warnings.warn(f"dropped {names}, which cannot be pooled along {dims}", stacklevel=_CALLER)

    model = max((x[name] for name in pooled), key=lambda variable: variable.ndim)
    plan = in_axis_numbers(model.dims, request).plan_for(model.shape)
    # Pass the unpooled variables as coordinates, since one of them may be a CF grid mapping whose
    # geotransform needs updating.
    coords, attrs = pooled_labels(model, plan, x.set_coords(kept).coords, x.attrs)
    result = coords.to_dataset().reset_coords(kept)
    for name in pooled:
        result[name] = pool_array(x[name].reset_coords(drop=True), request, None).variable
    for variable in result.variables.values():
        if variable.attrs.get("bounds") in bounds:
            del variable.attrs["bounds"]
    order = [name for name in x.data_vars if name in result]
    return result[[*order, *result.coords]].assign_attrs(attrs)


def _pooled_dims(x: xr.Dataset, request: Request) -> tuple[Hashable, ...]:
    """Return the names of the Dataset's dimensions to pool.

    If `request` names none, use those that would be pooled in the variable with the most
    dimensions.
    """
    if request.axes is None:
        if not x.data_vars:
            raise ValueError("x is a Dataset without variables")
        model = max(x.data_vars.values(), key=lambda variable: variable.ndim)
        plan = over_the_map(model, request).plan_for(model.shape)
        return tuple(model.dims[axis] for axis in plan.axes)
    dims = tuple(request.axes) if is_sequence(request.axes) else (request.axes,)
    if not all(dim in x.dims for dim in dims):
        raise ValueError(
            f"axes={request.axes!r} must name dimensions of x, which has {tuple(x.dims)}"
        )
    return dims


def _is_numeric(variable: xr.DataArray) -> bool:
    return variable.dtype.kind in "biu" or dtypes.is_float(variable.dtype)
