"""A block of a source's rows and columns, in its true place on the ground."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...boxes import Box, assembled, box_shape
from ...formats.metadata import CFMetadata, Coordinate
from ...geometry import Axis
from ...labels import grid_attributes, units
from ...labels.axes import geographic_direction
from ...labels.georeferencing import Georeferencing, LonLat
from ...selection.regions.centres import full_turn
from ..source import Read, Source


def cropped(whole: Source, block: Box) -> Source:
    """Columns that go round the Earth may run on past the last, to the first again."""
    plane, sizes, place = whole.plane, whole.grid_shape, whole.georeferencing
    if box_shape(block) == sizes:
        return whole
    assert place is not None
    shape = list(whole.shape)
    shape[plane[0]], shape[plane[1]] = box_shape(block)
    picks = [np.arange(cells.start, cells.stop) for cells in block]
    if block[1].stop > sizes[1] and _is_counted_from_zero(place, block[1].start):
        picks[1] -= sizes[1]  # so that the longitudes run from -10 to 10, not from 350 to 370
    windows = [Axis(n, len(at), before=-int(at[0])) for n, at in zip(sizes, picks, strict=True)]
    moved = place.pooled(*windows)._replace(
        centres=place.centres and _centres(place, picks),
        lon_lat=place.lon_lat and partial(_lon_lat, place.lon_lat, picks),
    )
    along = dict(zip(whole.map_dims, picks, strict=False))
    alpha = whole.read_alpha
    return whole._replace(
        shape=tuple(shape),
        read=partial(_read, whole.read, plane, block, sizes[1]),
        read_alpha=alpha and partial(_read, alpha, (0, 1), block, sizes[1]),
        chunks=whole.chunks and tuple(map(min, whole.chunks, shape)),
        georeferencing=moved,
        metadata=whole.metadata and whole.metadata.pooled(*windows),
        cf=whole.cf and _cropped_cf(whole.cf, along, moved, windows),
    )


def _read(read: Read, plane: Sequence[int], block: Box, width: int, box: Box) -> np.ndarray:
    rows, cols = plane

    def part(start: int, stop: int) -> tuple[Box, np.ndarray]:
        target, source = list(box), list(box)
        first = (block[1].start + start) % width
        target[cols], source[cols] = slice(start, stop), slice(first, first + stop - start)
        source[rows] = slice(box[rows].start + block[0].start, box[rows].stop + block[0].start)
        return tuple(target), read(tuple(source))

    start, stop, seam = box[cols].start, box[cols].stop, width - block[1].start
    runs = [(start, seam), (seam, stop)] if start < seam < stop else [(start, stop)]
    return assembled(box, (part(*run) for run in runs))


def _is_counted_from_zero(place: Georeferencing, col: int) -> bool:
    xy = place.xy(np.array([0]), np.array([col]))
    return bool(xy is not None and (turn := full_turn(place.crs)) and xy[0][0] >= turn / 2)


def _taken(at: np.ndarray, axis: int, values: np.ndarray) -> np.ndarray:
    return values.take(at, axis, mode="wrap")


def _continued(at: np.ndarray, values: np.ndarray, turn: float | None = None) -> np.ndarray:
    """The coordinates of a map axis, which keep rising or falling past its ends."""
    laps = at // len(values)
    if not laps.any():
        return values[at]
    span = float(values[-1]) - float(values[0])
    turn = np.copysign(turn, span) if turn else span * len(values) / (len(values) - 1)
    kept = values.dtype if values.dtype.kind == "f" else float
    return (_taken(at, 0, values) + laps * turn).astype(kept)


def _centres(place: Georeferencing, picks: list[np.ndarray]) -> Any:
    assert place.centres is not None
    ys, xs = place.centres
    return ys[picks[0]], _continued(picks[1], xs, full_turn(place.crs))


def _lon_lat(load: LonLat, picks: list[np.ndarray], layer: int = 0) -> tuple[np.ndarray, ...]:
    return tuple(_taken(picks[1], 1, cells[picks[0]]) for cells in load(layer))


def _cropped_cf(
    cf: CFMetadata, along: dict[str, np.ndarray], place: Georeferencing, windows: list[Axis]
) -> CFMetadata:
    by_dim = dict(zip(along, windows, strict=False))

    def cut(name: str, own: Coordinate) -> Coordinate:
        dims = [dim for dim in own.dims if dim in along]
        is_longitude = geographic_direction(name, own.attrs) == "x"
        for dim in dims:
            if own.dims == (dim,) and (is_longitude or name == dim):
                turn = 360 / abs(units.in_degrees(own.attrs)) if is_longitude else None
                own = own.then(partial(_continued, along[dim], turn=turn))
            else:
                own = own.then(partial(_taken, along[dim], own.dims.index(dim)))
        attrs = grid_attributes.of_pooled_coordinate(own.attrs, [by_dim[dim] for dim in dims])
        return own._replace(attrs=attrs)

    cf = cf._replace(coordinates={name: cut(name, own) for name, own in cf.coordinates.items()})
    shape = windows[0].length, windows[1].length
    return cf.regridded(partial(grid_attributes.restated, place=place, shape=shape))
