"""What is true of a composite, and of the files that say where its values came from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...formats.cf import pooled_cf, without_limits
from ...formats.metadata import Band, CFMetadata, Coordinate, Metadata
from ...formats.registry import Format
from ...labels import dates, grid_mapping
from ...labels.attributes import text
from ...labels.axes import geographic_direction
from ...labels.dates import Dates
from ...labels.layers import fixed_lon_lat, layer_names, names_along
from ...reporting import Note, ignore
from ...sources.source import Result, Source
from ...sources.views.bands import bands
from ...sources.views.values import on_grid_of
from ...storage.location import printable
from .checks import is_same, units
from .steps import TIME, Choice, Steps

_BOUNDS_AXIS = "bnds"
_NONE = -1


def composite_of(parts: Sequence[Steps], layers: Source, choice: Choice) -> Source:
    """One step, with the cells of `layers`, and with only what all steps have in common."""
    first = parts[0]
    step, nodata = first.step, layers.nodata
    if nodata is None and layers.masked and layers.dtype.kind not in "biu":
        nodata = np.nan
    packing = layers.packing[: first.shown]
    differ = layers.storage.masks_differ and first.shown > 1
    return step._replace(
        dtype=layers.dtype,
        sequential=layers.sequential,
        files=layers.files,
        nodata=nodata,
        masked=layers.masked and nodata is None,
        packing=packing if len(set(packing)) > 1 else packing[:1],
        layer_shape=() if first.shown == 1 and len(step.shape) > 2 else None,
        metadata=step.metadata and _agreed_metadata(parts, choice).without_nodata_tags(),
        cf=step.cf and _agreed_cf(parts),
        storage=layers.storage._replace(has_mask=False, masks_differ=differ),
    )


def with_lon_lat(part: Steps, note: Note) -> Steps:
    """Arrays of longitude and latitude with a time axis, as WRF has, hold if they do not move."""
    whole, step = part.whole, part.step
    if not (whole.cf and step.cf and step.georeferencing and step.georeferencing.lon_lat):
        return part
    ways = {
        name: way
        for name, own in whole.cf.coordinates.items()
        if len(own.dims) > 2 and (way := geographic_direction(name, own.attrs))
    }
    if not ways:
        return part
    coordinates = {name: own for name, own in step.cf.coordinates.items() if name not in ways}
    if arrays := fixed_lon_lat(whole):
        for name, way in ways.items():
            unit = "degrees_east" if way == "x" else "degrees_north"
            attrs = {**whole.cf.coordinates[name].attrs, "units": unit}
            coordinates[name] = Coordinate.of(whole.map_dims, arrays[way == "y"], attrs)
    else:
        note(f"the longitudes and latitudes of {whole.name} move, so the composite has none")
        step = step._replace(georeferencing=step.georeferencing._replace(lon_lat=None))
    return part._replace(
        step=step._replace(cf=step.cf and step.cf._replace(coordinates=coordinates))
    )


def with_gaps(source: Source) -> Source:
    """For a result that may have missing cells, though its inputs have none."""
    if source.nodata is not None:
        return source
    is_integer = source.dtype.kind in "biu"
    return source._replace(masked=True) if is_integer else source._replace(nodata=np.nan)


def with_periods(step: Source, bounds: Dates, first: Steps, is_raster: bool) -> Source:
    """With a first axis of time, whose periods have these `bounds`. In a raster it is bands."""
    count, whole = len(bounds.ticks) - 1, first.whole
    own = dates.time_name(whole)
    axes = dates.layer_coordinates(whole)[own].dims if own else ()
    dim = own if own and own in axes else TIME
    if not step.dims:
        step = step._replace(dims=("band", "y", "x")[-len(step.shape) :], cf=None)
    cf = as_cf(step)
    values, attrs = bounds.as_cf()
    attrs = {"standard_name": TIME, "axis": "T", **attrs}
    attrs |= {} if is_raster else {"bounds": f"{dim}_bnds"}
    starts = Coordinate.of((dim,), values[:-1], attrs)
    ends = Coordinate.of((dim, _BOUNDS_AXIS), np.stack([values[:-1], values[1:]], axis=1), {})
    order = whole.cf.dims if whole.cf else ()
    dims = (dim, *(cf.dims or step.dims))
    cf = cf._replace(
        dims=tuple(sorted(dims, key=order.index)) if set(dims) <= set(order) else dims,
        coordinates={**cf.coordinates, dim: starts, f"{dim}_bnds": ends},
    )
    return step._replace(
        shape=(count, *step.shape),
        dims=(dim, *step.dims),
        map_axes=(len(step.shape) - 1, len(step.shape)),
        band_numbers=(),
        layer_shape=None,
        metadata=_repeated(step.metadata, dim, starts) if step.metadata and is_raster else None,
        cf=cf,
        microscopy=None,
        storage=step.storage._replace(masks_differ=step.storage.masks_differ or count > 1),
    )


def with_cell_method(source: Source, first: Steps, choice: Choice, minimum: bool) -> Source:
    """CF can name a dimension of the result, and otherwise only a standard name, such as time."""
    over_time = choice.over == TIME or (choice.over and choice.over == dates.time_name(first.whole))
    if source.cf is None or not (choice.every or over_time):
        return source
    method = "minimum" if minimum else "maximum"
    if choice.by:
        which = " and ".join(map(str, choice.by))
        score = f"the normalized difference of bands {which}" if choice.by[1:] else f"band {which}"
        method = f"point (comment: at the {method} of {score})"
    earlier, dim = text(source.cf.attrs, "cell_methods"), source.dims[0] if choice.every else TIME
    attrs = {**source.cf.attrs, "cell_methods": f"{earlier} {dim}: {method}".strip()}
    return source._replace(cf=source.cf._replace(attrs=attrs))


def as_cf(source: Source) -> CFMetadata:
    """What a NetCDF file of it would say, also of a raster."""
    cf = pooled_cf(Result.unchanged(source), ignore)
    return cf._replace(attrs={k: v for k, v in cf.attrs.items() if k != "coordinates"})


def which_of(
    grid: Source, count: int, names: Sequence[str], row: Format
) -> tuple[Source, np.ndarray]:
    """The file of --which, and its value for each step and then for none."""
    tags = {f"LAYER_{number}": printable(name) for number, name in enumerate(names)}
    numbers = np.array([*range(count), _NONE], np.int32)[:, None]
    return _positions(grid, "layer", numbers, _NONE, tags, row.is_raster), numbers


def when_of(grid: Source, times: Dates, row: Format) -> tuple[Source, np.ndarray]:
    """The same for --when, with a column for each band where their times differ."""
    if (times.ticks == times.ticks[:, :1]).all():
        times = times._replace(ticks=times.ticks[:, :1])
    is_cf = not {".nc", ".zarr"}.isdisjoint(row.suffixes)
    values, attrs = times.as_cf() if is_cf else (times.as_yyyymmdd(), {})
    none = np.nan if is_cf else _NONE
    values = np.concatenate([values, np.full_like(values[:1], none)])
    if is_cf and not grid.dims:
        grid = grid._replace(dims=("band", "y", "x")[-len(grid.shape) :])
    source = _positions(
        grid._replace(cf=as_cf(grid)) if is_cf else grid, "when", values, none, {}, row.is_raster
    )
    if is_cf and source.cf:
        attrs = {**source.cf.attrs, "long_name": "time of the winning layer", **attrs}
        source = source._replace(cf=source.cf._replace(attrs=attrs))
    return source, values


def _positions(
    grid: Source,
    variable: str,
    values: np.ndarray,
    none: float,
    tags: Mapping[str, str],
    is_raster: bool,
) -> Source:
    source = on_grid_of(grid, variable, values.dtype, none, tags)
    if not (is_raster and source.metadata and grid.cf):
        return source
    named = (Band(name) for name in layer_names(grid._replace(metadata=None)))
    return source._replace(metadata=source.metadata._replace(bands=tuple(named)))


def one_band(step: Source) -> Source:
    """The grid of `step` alone."""
    if len(step.shape) == 2:
        return step
    plane = bands(step._replace(band_numbers=()), [1])
    if plane.cf is None or step.cf is None:
        return plane
    own = step.cf.coordinates
    kept = {name: c for name, c in plane.cf.coordinates.items() if c.dims == own[name].dims}
    return plane._replace(cf=plane.cf._replace(coordinates=kept))


def _repeated(metadata: Metadata, dim: str, starts: Coordinate) -> Metadata:
    """The bands for each period, named by its date, and with the time tags that GDAL would give."""
    values = starts.load()
    names = names_along({dim: len(values)}, {dim: starts})
    is_one = len(values) == 1
    layers = tuple(
        band._replace(
            description=" ".join(filter(None, [name, band.description])),
            colour=band.colour if is_one else "undefined",
            tags={None: {**band.tags.get(None, {}), f"NETCDF_DIM_{dim}": f"{value:.0f}"}},
        )
        for name, value in zip(names, values, strict=True)
        for band in metadata.layers
    )
    about = {f"{dim}#{key}": item for key, item in starts.attrs.items()}
    tags = {**metadata.tags, None: {**metadata.tags.get(None, {}), **about}}
    return Metadata(layers, tags, metadata.palette if is_one else None)


def _agreed(mappings: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """What all of them say. A date, say, would be false of the composite."""
    first = mappings[0]
    return {key: item for key, item in first.items() if all(m.get(key) == item for m in mappings)}


def _uncontested(mappings: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """What the first says, unless another says otherwise."""
    first, *others = (
        {k: repr(np.asarray(v, object).tolist()) for k, v in m.items()} for m in mappings
    )
    contested = {key for other in others for key in other if other[key] != first.get(key)}
    return {key: item for key, item in mappings[0].items() if key not in contested}


def _agreed_band(band: Band, others: Sequence[Band]) -> Band:
    words = _agreed([{"description": b.description, "unit": b.unit} for b in others])
    tags = _agreed([b.tags.get(None, {}) for b in others])
    return Band(scale=band.scale, offset=band.offset, colour=band.colour, **words)._replace(
        tags={None: tags} if tags else {}
    )


def _agreed_metadata(parts: Sequence[Steps], choice: Choice) -> Metadata:
    first = parts[0].step.metadata
    assert first
    known = [(part, part.whole.metadata) for part in parts if part.whole.metadata]
    rows = [np.fromiter(own.layers, object)[part.table] for part, own in known]
    layers = list(map(_agreed_band, first.layers, np.concatenate(rows).T))
    if "band" in parts[0].folded or choice.is_flat:
        layers = [band._replace(colour="undefined") for band in layers]
    if len(parts) == 1:
        return Metadata(tuple(layers), first.tags, first.palette)
    tags = _agreed([own.tags.get(None, {}) for _, own in known])
    return Metadata(tuple(layers), {None: tags} if tags else {}, first.palette)


def _agreed_cf(parts: Sequence[Steps]) -> CFMetadata:
    """Without the coordinates, such as a time, that are true of some steps only."""
    step, known = parts[0].step, [part.step.cf for part in parts if part.step.cf]
    cf, plane = without_limits(known[0]), set(step.dims[-2:])
    mappings = {grid_mapping.USUAL_NAME, *grid_mapping.names(cf.attrs)}

    def is_true(name: str, own: Coordinate) -> bool:
        if name in mappings or (own.dims and set(own.dims) <= plane):
            return True
        others = (other.coordinates.get(name) for other in known[1:])
        return len(known) == len(parts) and all(c and is_same(own, c) for c in others)

    placing = {key: item for key, item in cf.attrs.items() if key == "grid_mapping"}
    attrs = _uncontested([cf.attrs, *(other.attrs for other in known[1:])]) | placing
    if len({unit for part in parts for unit in units(part.whole)[part.table.ravel()] if unit}) > 1:
        attrs.pop("units", None)
    return cf._replace(
        attrs=attrs,
        coordinates={name: own for name, own in cf.coordinates.items() if is_true(name, own)},
        group_attrs=_uncontested([other.group_attrs for other in known]),
    )
