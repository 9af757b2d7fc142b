"""What raster a result becomes: its rows and columns, bands and place."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import Any

from ... import dtypes
from ...arguments import is_sequence
from ...labels.attributes import Attributes, text
from ...labels.georeferencing import Georeferencing
from ...labels.grid_attributes import without_shape
from ...labels.layers import layer_axes, names_along
from ...sources.source import Result, Source, storable
from .. import ome
from ..cf import pooled_coordinates
from ..metadata import RGB, Band, CFMetadata, Metadata
from .geotiff import Profile


def plane_of(result: Result) -> tuple[int, ...]:
    """The axes of a result that are a raster's rows and columns. The others hold its bands."""
    source, plan = result.source, result.plan
    if source.map_axes is not None:
        return source.map_axes
    if len(plan.axes) == 2 and (len(plan.shape) <= 3 or source.dims):
        return plan.axes
    raise ValueError(
        f"a raster has two pooled axes and at most one of bands, but the result has shape "
        f"{plan.out_shape} and pooled axes {plan.axes}; write a .npy file"
    )


def is_photo(result: Result) -> bool:
    return len(result.plan.shape) == 3 and plane_of(result) == (0, 1) and not result.source.dims


def profile_of(result: Result) -> Profile:
    source, plan, plane = result.source, result.plan, plane_of(result)
    windows = [plan.every_axis[axis] for axis in plane]
    shape = tuple(axis.length for axis in windows)
    count = prod(plan.out_shape) // prod(shape)
    place = (source.georeferencing or Georeferencing()).pooled(*windows)
    compressed = source.storage.compressed
    has_own_bands = count == prod(plan.shape) // prod(axis.size for axis in windows)
    if result.is_coords:
        numbers = source.band_numbers if has_own_bands else ()
        names = [_position_name(result, axis) for axis in position_order(result)]
        bands = [Band(f"band {n} {name}") for n in numbers or range(1, count + 1) for name in names]
        return Profile(shape, "int32", Metadata(tuple(bands)), place, -1, False, compressed)
    stored_type = source.storage.type_name or storable(source.dtype).name
    band = Band(scale=source.packing[0].scale, offset=source.packing[0].offset)
    if source.metadata is not None:
        metadata = source.metadata
        if not has_own_bands:
            alpha = [Band(colour="alpha")] if metadata.alpha else []
            band = band._replace(unit=metadata.layers[0].unit)
            metadata = Metadata((*[band] * count, *alpha), metadata.tags)
    elif source.cf is not None and source.cf.dims:
        metadata = _from_cf(result, source.cf, plane, band)
    elif is_photo(result) and count == len(RGB):
        metadata = Metadata(tuple(band._replace(colour=colour) for colour in RGB))
    else:
        metadata = Metadata((band,) * count)
    metadata = _with_pixel_size(metadata, source, plane).pooled(*windows)
    nodata, has_mask = source.nodata, source.storage.has_mask
    if nodata is not None and dtypes.is_float(source.dtype):
        nodata = float(dtypes.scalar_of(source.dtype, "nodata", nodata))
    return Profile(shape, stored_type, metadata, place, nodata, has_mask, compressed)


def _with_pixel_size(metadata: Metadata, source: Source, plane: Sequence[int]) -> Metadata:
    """That of a microscope image, in TIFF's own tags."""
    if source.microscopy is None:
        return metadata
    y, x = (source.microscopy.scale(source.dims[axis]) for axis in plane)
    if not (counts := ome.tiff_resolution(x, y)):
        return metadata
    tags = {f"TIFFTAG_{way}RESOLUTION": repr(n) for way, n in zip("XY", counts, strict=True)}
    own = {**metadata.tags.get(None, {}), **tags, "TIFFTAG_RESOLUTIONUNIT": "3 (pixels/cm)"}
    return metadata._replace(tags={**metadata.tags, None: own})


def _from_cf(result: Result, cf: CFMetadata, plane: Sequence[int], band: Band) -> Metadata:
    """Like `band`, one for each layer. The attributes become the tags that GDAL makes of them."""
    source, shape, cf = result.source, result.plan.out_shape, cf.regridded(without_shape)
    sizes = {source.dims[axis]: shape[axis] for axis in layer_axes(len(shape), plane)}
    along = {n: c for n, c in cf.coordinates.items() if set(c.dims) <= sizes.keys()}
    coordinates = pooled_coordinates(result, cf._replace(coordinates=along))
    own = _tags(cf.attrs) | ({"NETCDF_VARNAME": cf.variable} if cf.variable else {})
    tags = _tags(cf.group_attrs, "NC_GLOBAL#") | _tags(cf.attrs, f"{cf.variable}#")
    steps = []
    for dim, size in sizes.items():
        known = coordinates.get(dim)
        tags |= _tags(known.attrs, f"{dim}#") if known else {}
        steps.append(
            [(f"NETCDF_DIM_{dim}", str(v)) for v in (known.load() if known else range(size))]
        )
    band = band._replace(unit=text(cf.attrs, "units") or None)
    bands = (
        band._replace(description=name, tags={None: own | dict(step)})
        for name, step in zip(names_along(sizes, coordinates), product(*steps), strict=True)
    )
    return Metadata(tuple(bands), {None: tags})


def _tags(attrs: Attributes, prefix: str = "") -> dict[str, str]:
    def spelled(value: Any) -> str:
        return f"{{{','.join(map(str, value))}}}" if is_sequence(value) else str(value)

    return {f"{prefix}{key}": spelled(value) for key, value in attrs.items()}


def position_order(result: Result) -> list[int]:
    """The pooled axes, with rows and columns last."""
    plane, axes = plane_of(result), result.plan.axes
    return [axis for axis in axes if axis not in plane] + [axis for axis in plane if axis in axes]


def _position_name(result: Result, axis: int) -> str:
    rows, cols = plane_of(result)
    names = dict(enumerate(result.source.dims)) | {rows: "row", cols: "column"}
    return names.get(axis, f"axis {axis}")
