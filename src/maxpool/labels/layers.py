"""The layers of a source, which are all its axes but rows and columns: their numbers and names."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from math import prod

import numpy as np

from .. import extras
from ..boxes import Box
from ..formats.metadata import Coordinate
from ..sources.source import Source
from .attributes import text


def layer_axes(ndim: int, plane: Sequence[int]) -> list[int]:
    return [axis for axis in range(ndim) if axis not in plane]


def layer_numbers(source: Source) -> Sequence[int]:
    """What `--band` calls each layer."""
    axes = layer_axes(len(source.shape), source.plane) if len(source.shape) > 2 else []
    return source.band_numbers or range(1, prod(source.shape[axis] for axis in axes) + 1)


def fixed_lon_lat(source: Source) -> tuple[np.ndarray, ...] | None:
    """The arrays of longitude and latitude; None if they move, like a nest that follows a storm."""
    assert source.georeferencing and source.georeferencing.lon_lat
    read, count = source.georeferencing.lon_lat, len(layer_numbers(source))
    first, others = read(), map(read, {count // 2, count - 1} - {0})
    return first if all(np.array_equal(first, own, equal_nan=True) for own in others) else None


def layer_names(source: Source) -> list[str | None]:
    """For each layer its date or other coordinates, else its description, else None."""
    if source.metadata is not None:
        return [band.description for band in source.metadata.layers]
    if source.cf is None or not source.dims or len(source.shape) < 3:
        return [None] * len(layer_numbers(source))
    axes = layer_axes(len(source.shape), source.plane)
    return names_along({source.dims[a]: source.shape[a] for a in axes}, source.cf.coordinates)


def names_along(
    sizes: Mapping[str, int], coordinates: Mapping[str, Coordinate]
) -> list[str | None]:
    """A name for every combination of places along the dimensions of these `sizes`."""
    parts = []
    for dim, size in sizes.items():
        names = [name for name, coordinate in coordinates.items() if coordinate.dims == (dim,)]
        spelled = [_spelled(n, coordinates[n]) for n in ([dim] if dim in names else names)]
        parts.append(list(map(" ".join, zip(*spelled, strict=True))) or [""] * size)
    return [" ".join(filter(None, words)) or None for words in itertools.product(*parts)]


def _spelled(name: str, coordinate: Coordinate) -> list[str]:
    values, units = coordinate.load(), text(coordinate.attrs, "units")
    if " since " in units and values.dtype.kind in "iuf" and np.isfinite(values).all():
        with suppress(ValueError, OverflowError):
            return _dates(values, units, text(coordinate.attrs, "calendar") or "standard")
    if values.dtype.kind in "iuf":
        return [f"{name}={value!s}" for value in values]
    return list(map(str, values))


def _dates(values: np.ndarray, units: str, calendar: str) -> list[str]:
    if units.startswith("nanoseconds"):  # xarray's finest, which cftime lacks
        values, units = values // 1000, units.replace("nano", "micro", 1)
    dates = extras.require("cftime", "naming time steps").num2date(values, units, calendar)
    texts = [date.isoformat() for date in dates]
    days = [text.removesuffix("T00:00:00") for text in texts]
    return texts if any("T" in day for day in days) else days


def as_layers(
    shape: Sequence[int], plane: Sequence[int], box: Box, cells: np.ndarray
) -> Iterator[tuple[Box, np.ndarray]]:
    """The `cells` in a box of an array of `shape`, as boxes of (layers, rows, columns)."""
    axes = layer_axes(len(shape), plane)
    area, cells = [box[axis] for axis in plane], cells.transpose(*axes, *plane)
    if not axes:
        yield (slice(0, 1), *area), cells[None]
        return
    corner, sizes = [box[axis].start for axis in axes], [shape[axis] for axis in axes]
    for at in np.ndindex(cells.shape[:-3]):
        first = int(np.ravel_multi_index(tuple(np.add(corner, (*at, 0))), sizes))
        yield (slice(first, first + cells.shape[-3]), *area), cells[at]
