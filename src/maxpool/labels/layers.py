"""Number, name and georeference an array's layers: its 2-D slices, such as bands or dates."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ..boxes import Box
from . import dates
from .coordinates import Coordinate
from .description import LAT, LON, NAME, Description, X, Y, is_internal
from .georeferencing import Georeferencing

MOST_BANDS = 65_535  # TIFF stores the number of bands in 16 bits.


def check_band_count(count: int) -> None:
    """Raise ValueError if a raster has too many bands. A small file can declare any number."""
    if count > MOST_BANDS:
        raise ValueError(f"a raster cannot have {count:,} bands; the limit is {MOST_BANDS:,}")


def band_indices(
    array: Description, numbers: Sequence[int], file: str, argument: str = "band"
) -> list[int]:
    """Convert the band numbers that the user gave in `argument` to layer indices from 0."""
    known = array.layer_numbers
    places = known if isinstance(known, range) else {n: at for at, n in [*enumerate(known)][::-1]}
    index = places.index if isinstance(places, range) else places.__getitem__
    for number in numbers:
        if number not in places:
            choice = f"bands {known[0]} to {known[-1]}" if known[1:] else f"band {known[0]}"
            raise ValueError(f"`{argument}={number}` is not a band of data; {file} has {choice}")
    return [index(number) for number in numbers]


def layer_names(array: Description) -> list[str]:
    """Name each layer by its date or its other coordinates, and by its band's name."""
    names, parts = array.coord(NAME), []
    for dim, size in array.layer_sizes.items():
        along = [n for n, c in array.layer_coords.items() if c.dims == (dim,)]
        is_named = dim in names.dims and any(names.values.flat)
        chosen = [] if is_named else [dim] if dim in along else along
        words = [spelled(name, array.coords[name]) for name in chosen]
        parts.append(list(map(" ".join, zip(*words, strict=True))) or [""] * size)
    pairs = zip(itertools.product(*parts), array.per_layer(names).tolist(), strict=True)
    return [" ".join(filter(None, [*words, name])) for words, name in pairs]


def with_layer_names(array: Description, names: Sequence[str]) -> Description:
    """Replace the coordinates that label the layers by one name for each layer."""
    sizes = array.layer_sizes
    labels = [name for name, coordinate in array.layer_coords.items() if coordinate.dims]
    named = Coordinate.of(tuple(sizes), np.array(names, object).reshape(tuple(sizes.values())))
    return array.without_coords(*labels).with_coords({NAME: named})


def spelled(name: str, coordinate: Coordinate) -> list[str]:
    """Return each value of a coordinate as text, such as "2024-06-30" or "level=500"."""
    if dates.is_time(coordinate):
        with suppress(ValueError):
            return dates.decoded(coordinate, name).as_text()
    values = coordinate.values.ravel()
    prefix = f"{name}=" if values.dtype.kind in "iuf" and not is_internal(name) else ""
    return [f"{prefix}{value!s}" for value in values]


def layer_position(array: Description, layer: int | None, file: str) -> Georeferencing:
    """Return the georeferencing of one layer (a 2-D slice, such as a band or a time step).

    With `layer=None` it must hold for all layers. Reading its coordinate arrays then raises
    ValueError if they differ between layers.
    """
    readers: Any = {
        field: partial(_positions, array, names, layer, file)
        for field, names in (("lon_lat", (LON, LAT)), ("xy_arrays", (X, Y)))
        if names[0] in array.coords
    }
    return array.georeferencing._replace(**readers)


def _positions(
    array: Description, names: Sequence[str], layer: int | None, file: str
) -> tuple[np.ndarray, ...]:
    indices, result = array.layer_indices(layer or 0), []
    for coordinate in map(array.coords.__getitem__, names):
        places = {dim: at for dim, at in indices.items() if dim in coordinate.dims}
        if layer is None and coordinate.fixed_position(list(places)) is None:
            raise ValueError(
                f"a box or a mask cannot be placed on {file}, whose arrays of longitude and "
                "latitude differ from layer to layer"
            )
        plane = dict(zip(array.plane_dims, array.plane_shape, strict=True))
        result.append(coordinate.take(places, ()).broadcast(plane).values)
    return tuple(result)


def as_bands(array: Description, box: Box, cells: np.ndarray) -> Iterator[tuple[Box, np.ndarray]]:
    """Yield the `cells` of an N-D `box` as (bands, rows, columns) pieces, each with its box."""
    plane = array.plane
    axes = [axis for axis in range(len(box)) if axis not in plane]
    area, cells = [box[axis] for axis in plane], cells.transpose(*axes, *plane)
    if not axes:
        yield (slice(0, 1), *area), cells[None]
        return
    corner, sizes = [box[axis].start for axis in axes], [array.shape[axis] for axis in axes]
    for at in np.ndindex(cells.shape[:-3]):
        first = int(np.ravel_multi_index(tuple(np.add(corner, (*at, 0))), sizes))
        yield (slice(first, first + cells.shape[-3]), *area), cells[at]
