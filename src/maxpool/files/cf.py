"""A result as CF describes it, for NetCDF and Zarr, whatever its source."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..conventions import grid_mapping, grids, missing, packing
from ..conventions.attributes import numbers
from ..conventions.axes import geographic_direction
from ..conventions.coordinates import centred
from ..conventions.georeferencing import Georeferencing
from ..geometry import AnyAxis
from .boxes import Box
from .metadata import CFMetadata, Coordinate
from .reporting import Note
from .source import Result, Source, Write

USUAL_VARIABLE = "band_data"  # rioxarray's name for a raster's cells


def pooled_cf(result: Result, note: Note) -> CFMetadata:
    """An array that has neither names nor a place gets no `variable` and no `dims`."""
    source = result.source
    cf = source.cf or _of_raster(source)
    coordinates = pooled_coordinates(result, cf)
    attrs = {key: value for key, value in cf.attrs.items() if key not in packing.ATTRIBUTES}
    attrs |= _packing(source, cf, note)
    if numbers(attrs, "actual_range"):
        del attrs["actual_range"]
    if source.map_axes:
        windows = [result.plan.every_axis[axis] for axis in source.map_axes]
        attrs = grid_mapping.moved(attrs, *windows)
    if others := [name for name in coordinates if name not in cf.dims]:
        attrs["coordinates"] = " ".join(others)
    return cf._replace(attrs=attrs, coordinates=coordinates)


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
        if (own := coordinates.get(dim := source.dims[axis])) is not None:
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
            attrs["coordinates"] = " ".join(n for n in coordinates if n not in cf.dims)
    return cf._replace(attrs=attrs, coordinates=coordinates)


def pooled_coordinates(result: Result, cf: CFMetadata) -> dict[str, Coordinate]:
    source, plan = result.source, result.plan
    windows = dict(zip(source.dims, plan.every_axis, strict=False))
    plane = source.map_dims
    transform = source.georeferencing.transform if source.georeferencing else None
    lone_steps = dict(zip(plane, (transform[4], transform[0]), strict=False)) if transform else {}
    pooled = {}
    for name, coordinate in cf.coordinates.items():
        changed = [dim for dim in coordinate.dims if not windows[dim].is_identity]
        if changed and coordinate.load().dtype.kind not in "iufmM":
            continue  # text coordinates cannot be interpolated, so they are dropped
        wraps = geographic_direction(name, coordinate.attrs) == "x"
        for dim in changed:
            at, step = coordinate.dims.index(dim), lone_steps.get(name)
            centring = partial(centred, at=at, axis=windows[dim], wraps=wraps, lone_step=step)
            coordinate = coordinate.then(centring)
        if plane and not coordinate.dims:
            rows, cols = (windows[dim] for dim in plane)
            coordinate = coordinate._replace(attrs=_moved(coordinate, transform, rows, cols))
        pooled[name] = coordinate
    return pooled


def _moved(mapping: Coordinate, transform: Any, rows: AnyAxis, cols: AnyAxis) -> dict[str, Any]:
    """A stored transform may be stale, and is after the rows were turned over."""
    attrs = dict(mapping.attrs)
    if "GeoTransform" in attrs:
        del attrs["GeoTransform"]
        attrs |= grid_mapping.attributes(Georeferencing(transform=transform))
    return grid_mapping.moved(attrs, rows, cols)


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
    stale = (*missing.LIMITS, *packing.ATTRIBUTES)
    return cf._replace(attrs={k: v for k, v in cf.attrs.items() if k not in stale})


def _of_raster(source: Source) -> CFMetadata:
    """With the coordinates that rioxarray would give it."""
    place, metadata, dims = source.georeferencing, source.metadata, source.dims
    tags = metadata.tags.get(None, {}) if metadata else {}
    group_attrs = {key: item for key, item in tags.items() if key.isidentifier()}
    if source.map_axes is None or not dims:
        return CFMetadata("", dims, {}, {}, group_attrs)
    attrs: dict[str, Any] = {}
    coordinates: dict[str, Coordinate] = {}
    rows, cols = source.map_axes
    if place is not None and not place.is_empty:
        attrs["grid_mapping"] = name = grid_mapping.USUAL_NAME
        coordinates[name] = Coordinate.of((), 0, grids.mapping_attributes(place))
        axes = grids.axes_of(place, source.shape[rows], source.shape[cols])
        for dim, axis in zip((dims[rows], dims[cols]), axes, strict=False):
            coordinates[dim] = Coordinate.of((dim,), axis.centres, axis.attrs)
    if dims[0] == "band":
        numbers = source.band_numbers or range(1, source.shape[0] + 1)
        coordinates["band"] = Coordinate.of(("band",), list(numbers), {})
    bands = metadata.layers if metadata else []
    for key, texts in (
        ("units", [band.unit or "" for band in bands]),
        ("long_name", [band.description or "" for band in bands]),
    ):
        if any(texts):
            attrs[key] = texts[0] if len(set(texts)) == 1 else texts
    variable = bands[0].tags.get(None, {}).get("NETCDF_VARNAME", "") if bands else ""
    is_free = variable.isidentifier() and variable not in (*dims, *coordinates)
    return CFMetadata(
        variable if is_free else USUAL_VARIABLE, dims, attrs, coordinates, group_attrs
    )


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
