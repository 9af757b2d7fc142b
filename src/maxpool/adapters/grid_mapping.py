"""Keep rioxarray's georeferencing true. It lives in attributes, so rioxarray is not needed."""

from __future__ import annotations

import json
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from ..geometry import Axis, Plan

# How the dimension that runs along a row, and the one that runs down a column, are recognised.
_X_NAMES = ("x", "lon", "longitude", "projection_x_coordinate")
_Y_NAMES = ("y", "lat", "latitude", "projection_y_coordinate")
# GDAL's order of a transform's six numbers, as places in the affine matrix's first two rows.
_GDAL_ORDER = [2, 0, 1, 5, 3, 4]


def spatial_dims(x: xr.DataArray) -> tuple[Hashable, ...]:
    """The dimensions of the map's rows and columns: by name or CF attribute, else the last two."""

    def find(names: tuple[str, ...]) -> Hashable | None:
        for dim in x.dims:
            attrs = x.coords[dim].attrs if dim in x.coords else {}
            clues = (dim, attrs.get("axis"), attrs.get("standard_name"))
            if any(str(clue).lower() in names for clue in clues):
                return dim
        return None

    found = find(_Y_NAMES), find(_X_NAMES)
    return found if any(found) else (None, None, *x.dims)[-2:]


def geotransform(attrs: Mapping[Any, Any]) -> np.ndarray | None:
    """The affine matrix's first two rows, if `attrs` holds a well-formed GeoTransform."""
    text = attrs.get("GeoTransform", "")
    try:
        numbers = np.array(text.split() if isinstance(text, str) else text, float).reshape(6)
    except (TypeError, ValueError):
        return None
    return numbers[np.argsort(_GDAL_ORDER)].reshape(2, 3)


def geotransform_text(matrix: Any) -> str:
    return " ".join(map(str, np.ravel(matrix)[_GDAL_ORDER].tolist()))


def cell_steps(x: xr.DataArray) -> dict[Hashable, float]:
    """How far each spatial coordinate moves from one cell to the next, by the transform."""
    rows, columns = spatial_dims(x)
    for coordinate in x.coords.variables.values():
        if (matrix := geotransform(coordinate.attrs)) is not None:
            return {columns: matrix[0, 0], rows: matrix[1, 1]}
    return {}


def moved_attributes(attrs: Mapping[Any, Any], x: xr.DataArray, plan: Plan) -> dict[Any, Any]:
    """A copy of `attrs` whose transform, GCPs and RPCs describe `x` pooled by `plan`."""
    windows: dict[Hashable, Any] = dict(zip(x.dims, plan.every_axis, strict=True))
    rows, columns = (windows.get(dim, Axis(1, 1)) for dim in spatial_dims(x))
    moved = dict(attrs)
    if rows.is_identity and columns.is_identity:
        return moved
    to_source = np.array(
        [
            [columns.stride, 0, columns.centre_offset],
            [0, rows.stride, rows.centre_offset],
            [0, 0, 1],
        ]
    )
    if (matrix := geotransform(attrs)) is not None:
        moved["GeoTransform"] = geotransform_text(matrix @ to_source)
    else:
        moved.pop("GeoTransform", None)  # a malformed one cannot be kept true
    if isinstance(old := attrs.get("transform"), tuple | list | np.ndarray) and len(old) in (6, 9):
        numbers = (np.reshape(old, (-1, 3)) @ to_source).ravel()
        moved["transform"] = tuple(numbers.tolist())
    for name, move in (("gcps", _move_gcps), ("rpcs", _move_rpcs)):
        try:
            record = json.loads(attrs[name])
            move(record, rows, columns)
        except (KeyError, TypeError, ValueError):
            continue  # absent, or somebody else's attribute of the same name
        moved[name] = json.dumps(record)
    return moved


def _move_gcps(collection: dict[str, Any], rows: Axis, columns: Axis) -> None:
    for feature in collection["features"]:
        point = feature["properties"]
        for key, axis in (("row", rows), ("col", columns)):
            point[key] = (point[key] - axis.centre_offset) / axis.stride


def _move_rpcs(model: dict[str, Any], rows: Axis, columns: Axis) -> None:
    for key, axis in (("line", rows), ("samp", columns)):
        # RPCs count from the centre of the first cell, not from its corner.
        model[f"{key}_off"] = (model[f"{key}_off"] + 0.5 - axis.centre_offset) / axis.stride - 0.5
        model[f"{key}_scale"] /= axis.stride
