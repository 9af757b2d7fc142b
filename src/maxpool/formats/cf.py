"""A result as CF describes it, for NetCDF and Zarr, whatever its source."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..boxes import Box
from ..geometry import Axis
from ..labels import grid_attributes, grid_mapping, grids, missing, packing
from ..labels.attributes import Attributes, numbers
from ..labels.axes import claimed_direction, geographic_direction, has_map_units
from ..labels.coordinates import pooled as pool_coordinate
from ..labels.georeferencing import Georeferencing
from ..reporting import Note
from ..sources.source import Result, Source, Write
from .metadata import CFMetadata, Coordinate

USUAL_VARIABLE = "band_data"  # rioxarray's name for a raster's cells


def pooled_cf(result: Result, note: Note) -> CFMetadata:
    """An array that has neither names nor a place gets no `variable` and no `dims`."""
    source = result.source
    cf = source.cf or raster_cf(source)
    attrs = {key: value for key, value in cf.attrs.items() if key not in packing.ATTRIBUTES}
    attrs |= _packing(source, cf, note) | _band_attributes(source)
    if numbers(attrs, "actual_range"):
        del attrs["actual_range"]
    cf = cf._replace(attrs=attrs, coordinates=pooled_coordinates(result, cf))
    cf = cf.regridded(partial(_pooled_attributes, result))
    attrs, coordinates = dict(cf.attrs), cf.coordinates
    if others := _auxiliary(coordinates, cf.dims):
        attrs["coordinates"] = others
    if bounds := [name for name, own in coordinates.items() if not set(own.dims) <= set(cf.dims)]:
        # So xarray takes them for no data, and still opens the file as one array.
        cf = cf._replace(group_attrs={**cf.group_attrs, "coordinates": " ".join(bounds)})
    return cf._replace(attrs=attrs, coordinates=coordinates)


def _auxiliary(coordinates: Mapping[str, Coordinate], dims: Sequence[str]) -> str:
    """What the attribute `coordinates` lists: neither the axes' own, nor their bounds."""
    listed = (n for n, c in coordinates.items() if n not in dims and set(c.dims) <= set(dims))
    return " ".join(listed)


def with_stated_map(result: Result, cf: CFMetadata) -> CFMetadata:
    """With all that was only implied of the map spelled out, as GDAL needs it."""
    source = result.source
    if source.georeferencing is None or source.map_axes is None or not cf.dims:
        return cf
    attrs, coordinates = dict(cf.attrs), dict(cf.coordinates)
    place = source.georeferencing.pooled(
        *(result.plan.every_axis[axis] for axis in source.map_axes)
    )
    for axis, way in zip(source.map_axes, "yx", strict=True):
        own = coordinates.get(dim := source.dims[axis])
        if own is not None and _is_map_axis(dim, coordinates, source.georeferencing):
            about, factor = grids.stated_axis(dim, own.attrs, way, place.crs)
            own = own if factor == 1 else own.then(partial(np.multiply, np.float64(factor)))
            coordinates[dim] = own._replace(attrs=about)
    if place.crs or place.transform:
        names = [name for name in grid_mapping.names(attrs) if name in coordinates]
        if len(names) < 2:
            attrs["grid_mapping"] = name = (*names, grid_mapping.USUAL_NAME)[0]
            given = coordinates[name].attrs if name in coordinates else {}
            stated = {**given, **grids.mapping_attributes(place)}
            coordinates[name] = Coordinate.of((), 0, stated)
            attrs["coordinates"] = _auxiliary(coordinates, cf.dims)
    return cf._replace(attrs=attrs, coordinates=coordinates)


def _is_map_axis(dim: str, coordinates: Mapping[str, Coordinate], place: Georeferencing) -> bool:
    """Whether the coordinate named `dim` is what places the cells, and does not just count them."""
    attrs = coordinates[dim].attrs
    if not (place.transform or place.centres) or not has_map_units(attrs):
        return False
    return bool(claimed_direction(dim, attrs)) or not any(
        own.dims == (dim,) and geographic_direction(name, own.attrs)
        for name, own in coordinates.items()
    )


def pooled_coordinates(result: Result, cf: CFMetadata) -> dict[str, Coordinate]:
    source, plan = result.source, result.plan
    windows = dict(zip(source.dims, plan.every_axis, strict=False))
    plane = source.map_dims
    transform = source.georeferencing.transform if source.georeferencing else None
    lone_steps = dict(zip(plane, (transform[4], transform[0]), strict=False)) if transform else {}
    pooled = {}
    for name, coordinate in cf.coordinates.items():
        changed = [
            dim for dim in coordinate.dims if dim in windows and not windows[dim].is_identity
        ]
        if changed and coordinate.load().dtype.kind not in "iufmM":
            continue  # text coordinates cannot be interpolated, so they are dropped
        if changed:
            along = [windows[dim] for dim in coordinate.dims]
            dims, attrs, _ = coordinate
            centring = partial(pool_coordinate, name, dims, attrs, windows, lone_steps.get(name))
            attrs = grid_attributes.of_pooled_coordinate(attrs, along)
            coordinate = coordinate.then(centring)._replace(attrs=attrs)
        pooled[name] = coordinate
    return pooled


def _pooled_attributes(result: Result, attrs: Attributes) -> Attributes:
    """The source's own transform comes before one in `attrs`, which may be stale."""
    source, attrs = result.source, grid_attributes.without_shape(attrs)
    rows, cols = (Axis(1, 1), *(result.plan.every_axis[at] for at in source.grid_axes))[-2:]
    place = source.georeferencing
    if place is None or not (place.transform or place.centres):
        return grid_attributes.pooled(attrs, rows, cols)
    if rows.is_identity and cols.is_identity and "GeoTransform" not in attrs:
        return attrs
    return grid_attributes.restated(attrs, place.pooled(rows, cols), (rows.length, cols.length))


def _packing(source: Source, cf: CFMetadata, note: Note) -> dict[str, Any]:
    scales, offsets = zip(*source.packing, strict=True)
    if source.scales_differ:
        note("the bands' scales and offsets differ; they are kept as attributes that CF ignores")
        return {"scales": list(scales), "offsets": list(offsets)}
    own = {key: cf.attrs[key] for key in packing.ATTRIBUTES if key in cf.attrs}
    own = {key: value for key, value in own.items() if not isinstance(value, str)}
    if packing.scale_and_offset(own) == (scales[0], offsets[0]):
        return own  # their type is that of the unpacked values
    return {"scale_factor": scales[0], "add_offset": offsets[0]} if source.is_scaled else {}


def without_limits(cf: CFMetadata) -> CFMetadata:
    """For other values than the stored ones."""
    stale = (*missing.LIMITS, *missing.OTHER_FLAGS, *packing.ATTRIBUTES)
    return cf._replace(attrs={k: v for k, v in cf.attrs.items() if k not in stale})


def raster_cf(source: Source) -> CFMetadata:
    """For a raster, with the coordinates that rioxarray would give it."""
    metadata, dims = source.metadata, source.dims
    tags = metadata.tags.get(None, {}) if metadata else {}
    group_attrs = {key: item for key, item in tags.items() if key.isidentifier()}
    cf = CFMetadata("", dims, {}, {}, group_attrs)
    if source.map_axes is None or not dims:
        return cf
    if dims[0] == "band":
        numbers = source.band_numbers or range(1, source.shape[0] + 1)
        cf = cf._replace(coordinates={"band": Coordinate.of(("band",), list(numbers), {})})
    cf = with_map(cf, source)
    variable = metadata.layers[0].tags.get(None, {}).get("NETCDF_VARNAME", "") if metadata else ""
    is_free = variable.isidentifier() and variable not in (*dims, *cf.coordinates)
    return cf._replace(variable=variable if is_free else USUAL_VARIABLE)


def with_map(cf: CFMetadata, source: Source) -> CFMetadata:
    """With a grid mapping and coordinates that say what the source's georeferencing does."""
    place, name = source.georeferencing, grid_mapping.USUAL_NAME
    if place is None or place.is_empty:
        return cf
    found = {name: Coordinate.of((), 0, grids.mapping_attributes(place))}
    for dim, axis in zip(source.map_dims, grids.axes_of(place, *source.grid_shape), strict=False):
        found[dim] = Coordinate.of((dim,), axis.centres, axis.attrs)
    attrs = {**cf.attrs, "grid_mapping": name}
    return cf._replace(attrs=attrs, coordinates={**cf.coordinates, **found})


def _band_attributes(source: Source) -> dict[str, Any]:
    bands = source.metadata.layers if source.metadata else []
    texts = {
        "units": [band.unit or "" for band in bands],
        "long_name": [band.description or "" for band in bands],
    }
    return {key: own[0] if len(set(own)) == 1 else own for key, own in texts.items() if any(own)}


class FileOrder(NamedTuple):
    """The axes of a result in the order in which its source's file has them."""

    axes: tuple[int, ...]
    pooled: list[int] | None  # for coordinates, the same of the entries along their first axis

    @classmethod
    def of(cls, result: Result) -> FileOrder:
        source, plan = result.source, result.plan
        dims = source.cf.dims if source.cf else ()
        axes = tuple(map(source.dims.index, dims)) or tuple(range(len(plan.shape)))
        if not result.is_coords:
            return cls(axes, None)
        pooled = [plan.axes.index(axis) for axis in axes if axis in plan.axes]
        return cls((0, *(axis + 1 for axis in axes)), pooled)

    def sorted(self, per_axis: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(per_axis[axis] for axis in self.axes)

    def writing(self, write: Write) -> Write:
        """`write`, which takes boxes in this order, for boxes in the result's."""
        return partial(self._write, write)

    def _write(self, write: Write, box: Box, values: np.ndarray) -> None:
        values = np.asarray(values) if self.pooled is None else values[self.pooled]
        write(self.sorted(box), values.transpose(self.axes))
