"""Update an array's metadata (its `Description`) when it is indexed, cropped, joined or pooled.

The module `sources.views` applies the same operations to the array's values. Each function here
keeps the metadata that is still true of the result, updates what it can, and drops the rest.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from functools import partial
from typing import Any

import numpy as np

from ..geometry import AnyAxis, Axis, Plan
from . import centring, grid_attributes, grid_mapping, missing, units
from .attributes import agreed
from .axes import geographic_direction
from .coordinates import Coordinate
from .dates import are_equal
from .description import (
    ALPHA,
    BOUNDS_DIM,
    DEFAULTS,
    NUMBER,
    OFFSET,
    SCALE,
    SPACING,
    STORAGE_KEYS,
    UNITS,
    Description,
    is_internal,
)
from .georeferencing import Transform
from .unit_spellings import canonical


def _is_spacing(name: object) -> bool:
    return str(name).startswith(SPACING)


def transposed(array: Description, dims: Sequence[str]) -> Description:
    """Put the dimensions in the order of `dims`. Any that `dims` omits must have length 1."""
    for dim in set(array.dims) - set(dims):
        array = reduced(array, dim)
    sizes = array.sizes
    return array._replace(dims=tuple(dims), shape=tuple(sizes.get(dim, 1) for dim in dims))


def with_named_dims(array: Description) -> Description:
    """Call unnamed row and column axes "y" and "x", for a file format that needs axis names."""
    names = dict(zip(array.plane_dims[::-1], "xy", strict=False))
    names |= dict.fromkeys(array.layer_sizes, "band") if len(array.layer_sizes) == 1 else {}

    def named(dims: Sequence[str]) -> tuple[str, ...]:
        return tuple(names.get(dim, dim) for dim in dims)

    # A 1-D array is given an extra axis "axis/row" to make it one row. It is no map, so its axes
    # are not called y and x.
    if array.has_names or "axis/row" in array.dims:
        return array
    coords = {name: c._replace(dims=named(c.dims)) for name, c in array.coords.items()}
    return array._replace(dims=named(array.dims), map_dims=named(array.plane_dims), coords=coords)


def selected(array: Description, layers: np.ndarray, dims: Sequence[str]) -> Description:
    """Return the array's metadata after selecting the 2-D slices with the indices `layers`.

    `dims` names the axes of the index array `layers`. The result has those axes, then rows and
    columns.
    """
    sizes, places = array.layer_sizes, array.layer_indices(layers)
    coords = {NUMBER: Coordinate.of(dims, layers + 1)}
    for name, coordinate in array.coords.items():
        taken = {dim: places[dim] for dim in coordinate.dims if dim in places}
        used = [
            axis
            for axis, dim in enumerate(dims)
            if dim in taken or any(np.diff(at, axis=axis).any() for at in taken.values())
        ] or [*range(len(dims))][:1]
        index: Any = tuple(slice(None) if axis in used else 0 for axis in range(len(dims)))
        taken, new_dims = {d: at[index] for d, at in taken.items()}, [dims[axis] for axis in used]
        is_unchanged = list(taken) == new_dims and all(
            at.size == sizes[dim] and np.array_equal(at, np.arange(at.size))
            for dim, at in taken.items()
        )
        if is_unchanged or not taken:
            coords[name] = coordinate
        elif not _is_spacing(name):
            # A coordinate that records the spacing between layers is left out, since the selected
            # layers need not be evenly spaced.
            coords[name] = coordinate.take(taken, new_dims)
    return array._replace(
        dims=(*dims, *array.plane_dims),
        shape=(*layers.shape, *array.plane_shape),
        coords=coords,
        map_dims=array.plane_dims,
    )


def cropped(array: Description, rows: range, cols: range, turn: float | None = None) -> Description:
    """Describe a crop to these rows and columns. A range with a step of -1 flips the array.

    On a global grid the columns may wrap around past either end. `turn` is then 360° in the unit of
    the CRS.
    """
    picks = dict(zip(array.plane_dims, (rows, cols), strict=True))
    windows = {
        dim: Axis(array.sizes[dim], len(cells), stride=cells.step, before=-cells.start)
        for dim, cells in picks.items()
    }
    result = pooled(array, windows)
    coords = dict(result.coords)
    for name, coordinate in array.coords.items():
        dims = [dim for dim in coordinate.dims if dim in picks and not windows[dim].is_identity]
        if not dims or _is_spacing(name):
            continue
        is_longitude = geographic_direction(name, coordinate.attrs) == "x"
        for dim in dims:
            at = np.array(picks[dim])
            if coordinate.dims == (dim,) and (is_longitude or name == dim):
                period = 360 / abs(units.in_degrees(coordinate.attrs)) if is_longitude else None
                coordinate = coordinate.mapped(partial(_continued, at, period), at.shape)
            else:
                coordinate = coordinate.take({dim: at % array.sizes[dim]}, [dim])
        coords[name] = coordinate._replace(attrs=coords.get(name, coordinate).attrs)
    place = result.georeferencing
    if centres := array.georeferencing.centres:
        place = place._replace(
            centres=(centres[0][rows], _continued(np.array(cols), turn, centres[1]))
        )
    return result._replace(coords=coords, georeferencing=place)


def _continued(at: np.ndarray, period: float | None, values: np.ndarray) -> np.ndarray:
    """Return the coordinates `values[at]`, extrapolating for indices beyond either end of `values`.

    If `period` is given, such as 360 for longitudes, the values repeat shifted by that period.
    """
    laps = at // len(values)
    if not laps.any():
        return values[at]
    span = float(values[-1]) - float(values[0])
    lap = np.copysign(period, span) if period else span * len(values) / (len(values) - 1)
    dtype = values.dtype if values.dtype.kind == "f" else float
    return (values.take(at, mode="wrap") + laps * lap).astype(dtype)


def pooled(
    array: Description, windows: Mapping[Any, AnyAxis], transform: Transform | None = None
) -> Description:
    """Return the array's shape, coordinates and georeferencing as they are after pooling.

    `windows` maps the name of each pooled dimension to its windows. An output cell's coordinate is
    its window's centre. An axis of one cell has no spacing to measure, so its cell size is taken
    from the affine `transform`, or by default from the array's own transform.
    """
    changed = {dim: axis for dim, axis in windows.items() if not axis.is_identity}
    sizes, plane = array.sizes, (None, None, *array.plane_dims)[-2:]
    rows, cols = (changed.get(dim) or Axis(n := sizes.get(dim or "", 1), n) for dim in plane)
    old = array.georeferencing
    place = old.pooled(rows, cols)
    if old.centres:
        ys, xs = map(centring.centred, old.centres, (0, 0), (rows, cols))
        place = place._replace(centres=(ys, xs))
    lone_steps = dict(zip(plane, (transform or old.transform or (None,) * 5)[4::-4], strict=True))

    def moved(attrs: Mapping[Any, Any]) -> dict[Any, Any]:
        attrs = grid_attributes.without_shape(attrs) if changed else attrs
        return grid_attributes.pooled(
            attrs, rows, cols, place if old.transform or old.centres else None
        )

    coords = {}
    for name, coordinate in array.coords.items():
        dims = [dim for dim in coordinate.dims if dim in changed]
        new: Coordinate | None = coordinate
        # A scalar coordinate may be a CF grid mapping variable. Its attributes then hold the
        # geotransform, which pooling changes.
        if not coordinate.dims and not is_internal(name):
            new = coordinate._replace(attrs=moved(coordinate.attrs))
        elif dims and _is_spacing(name):
            new = coordinate.respaced(changed[dims[0]])
        elif dims and name != ALPHA and (name in (*DEFAULTS, NUMBER) or not coordinate.is_numeric):
            new = coordinate.collapsed(dims)
        elif dims:
            new = coordinate.pooled(name, changed, lone_steps.get(name), _partner(array, name))
        if new is not None and not (dims and BOUNDS_DIM in new.dims):
            coords[name] = new
    return array._replace(
        shape=tuple(changed[dim].length if dim in changed else n for dim, n in sizes.items()),
        coords=coords,
        attrs=moved(array.attrs),
        global_attrs=moved(array.global_attrs),
        georeferencing=place,
    )


def _partner(array: Description, name: str) -> Coordinate | None:
    """Return the latitudes that belong to the 2-D longitudes `name`, or the reverse.

    A staggered grid has several pairs, such as ULAT and ULONG, so the most similar name is chosen.
    """
    own = array.coords[name]
    if len(own.dims) < 2 or not (way := geographic_direction(name, own.attrs)):
        return None
    similarities = {
        other: SequenceMatcher(None, str(name), str(other)).ratio()
        for other, coordinate in array.coords.items()
        if coordinate.is_numeric
        and coordinate.sizes == own.sizes
        and geographic_direction(other, coordinate.attrs) not in (None, way)
    }
    return array.coords[max(similarities, key=similarities.__getitem__)] if similarities else None


def pooled_by(array: Description, plan: Plan) -> Description:
    return pooled(array, dict(zip((array.dims[at] for at in plan.axes), plan.windows, strict=True)))


def concatenated(arrays: Sequence[Description]) -> Description:
    """Describe arrays on one grid joined along their first dimension, keeping shared metadata.

    The result has their common dtype. If their nodata values differ, it marks missing cells by NaN,
    or for integers by a mask.
    """
    first, dtype = arrays[0], np.result_type(*{array.dtype for array in arrays})
    doubted = next((array.doubts for array in arrays if array.doubts.needs), None)
    if doubted and any(repr(array.doubts.packing) != repr(doubted.packing) for array in arrays):
        raise doubted.refusal()
    markers = [missing.nodata_as(array.nodata, array.dtype, dtype) for array in arrays]
    masks: set[str] = {array.mask for array in arrays}
    nodata = markers[0]
    if len(set(map(repr, markers))) > 1:
        nodata, masks = (None, {"each"}) if dtype.kind in "biu" else (np.nan, set())
    declared = {n for a in arrays for n in (a.nodata, *a.spare_nodata) if n is not None}
    coords = {name: _joined(name, arrays) for name in dict.fromkeys([*first.coords, *DEFAULTS])}
    storage = {k: v for a in arrays[::-1] for k, v in a.encoding.items() if k in STORAGE_KEYS}
    return first._replace(
        shape=(sum(array.shape[0] for array in arrays), *first.shape[1:]),
        dtype=dtype,
        coords={name: joined for name, joined in coords.items() if joined is not None},
        attrs=agreed([array.attrs for array in arrays if array.attrs or array is first])
        | {key: value for key, value in first.attrs.items() if key == "grid_mapping"},
        global_attrs=agreed([array.global_attrs for array in arrays]),
        encoding=agreed([array.encoding for array in arrays]) | storage,
        nodata=nodata,
        mask="each" if "each" in masks else "shared" if "shared" in masks else "",
        spare_nodata=tuple(sorted(map(int, declared))) if dtype.kind in "iu" else (),
    )


def _joined(name: str, arrays: Sequence[Description]) -> Coordinate | None:
    """Concatenate the coordinate `name` of `arrays`, or return None if it cannot be joined."""
    first, dim = arrays[0].coord(name), arrays[0].dims[0]
    is_mapping = name in (*grid_mapping.USUAL_NAMES, *grid_mapping.names(arrays[0].attrs))
    if is_mapping or (dim not in first.dims and set(first.dims) & set(arrays[0].plane_dims)):
        return first  # The arrays share one grid, so the first's coordinate serves for all.
    if not (any if name in DEFAULTS else all)(name in array.coords for array in arrays):
        return None
    parts = [array.coord(name) for array in arrays]
    if all(dim not in part.dims and are_equal(part, first) for part in parts):
        return first
    others = {d: size for part in parts for d, size in part.sizes.items() if d != dim}
    if _is_spacing(name) or len({str(part.attrs.get("units")) for part in parts}) > 1:
        return None
    pairs = zip(parts, arrays, strict=True)
    return Coordinate.joined([part.broadcast({dim: a.shape[0], **others}) for part, a in pairs])


def reduced(array: Description, dim: str) -> Description:
    """Return the array's metadata without the dimension `dim`.

    A coordinate that has this dimension is kept only if its values do not vary along it.
    """
    coords = {}
    for name, coordinate in array.coords.items():
        new: Coordinate | None = coordinate
        if name == UNITS and dim in coordinate.dims:
            coordinate = coordinate.mapped(_in_one_spelling)
        if dim in coordinate.dims:
            is_position = geographic_direction(name, coordinate.attrs) and coordinate.dims[2:]
            new = coordinate.fixed_position([dim]) if is_position else coordinate.collapsed([dim])
        if new is not None:
            coords[name] = new
    sizes = {other: size for other, size in array.sizes.items() if other != dim}
    return array._replace(
        dims=tuple(sizes),
        shape=tuple(sizes.values()),
        coords=coords,
        map_dims=() if dim in array.map_dims else array.map_dims,
    )


def _in_one_spelling(spellings: np.ndarray) -> np.ndarray:
    first: dict[object, str] = {None: ""}
    same = [
        first.setdefault(canonical(spelling), spelling) for spelling in spellings.ravel().tolist()
    ]
    return np.array(same, object).reshape(spellings.shape)


def unpacked(array: Description) -> Description:
    """Describe the physical values of an array: float64, with NaN for its missing cells."""
    if array.doubts.needs:
        raise array.doubts.refusal()
    return array.without_coords(SCALE, OFFSET, ALPHA)._replace(
        dtype=np.dtype(float),
        attrs=missing.without_limits(array.attrs),
        nodata=None,
        mask="",
        spare_nodata=(),
        as_stored=False,
    )
