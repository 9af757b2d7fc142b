"""The pixels whose centres lie in polygons."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ... import extras
from ..boxes import Box, box_shape
from ..formats.vectors.polygons import Polygons
from ..handles import library_call
from ..source import Read, Source
from .centres import Centres
from .squares import Bounds, extent, held_pixels


def polygon_marks(polygons: Polygons, source: Source, what: str) -> Read:
    """Takes a box of the rows and columns of `source`."""
    centres = Centres(source, polygons.crs, what)
    if centres.transform is not None:
        return partial(_burn, polygons, centres.transform, centres.turn)
    # Projecting the polygons instead would bend their edges, and tear them at a map's rim.
    bounds = extent(centres, source.grid_shape)
    if centres.turn:
        earth = np.array([-1, -1, 1, 1]) * centres.turn / 2
        bounds = earth if bounds is None else bounds.clip(earth[0], earth[2])
    near = [polygons] if bounds is None else _near(polygons, bounds, centres.turn)
    return partial(held_pixels, _Outlines(near), centres)


def _burn(
    polygons: Polygons, transform: tuple[float, ...], turn: float | None, area: Box
) -> np.ndarray:
    """Polygons in the grid's own CRS go straight to GDAL."""
    extras.require("rasterio", "a mask of polygons")
    from rasterio import Affine, features

    from ..formats.rasters import gdal

    shape, (rows, cols) = box_shape(area), ((cells.start, cells.stop) for cells in area)
    corners = [(col, row, 1) for row in rows for col in cols] @ np.reshape(transform, (2, 3)).T
    to_map = Affine(*transform[:2], corners[0, 0], *transform[3:5], corners[0, 1])
    near = _near(polygons, np.concatenate([corners.min(0), corners.max(0)]), turn)
    shapes = [{"type": "Polygon", "coordinates": each} for part in near for each in part.as_lists()]
    if not shapes:
        return np.zeros(shape, bool)
    with gdal.checked():
        return features.rasterize(shapes, shape, transform=to_map, dtype="uint8").view(bool)


def _near(polygons: Polygons, bounds: Bounds, turn: float | None) -> list[Polygons]:
    """All that matters within `bounds`. Longitudes come round again after a `turn`."""
    shifts = [0.0]
    if turn:
        first = np.ceil((bounds[0] - polygons.bounds[2].max()) / turn)
        last = np.floor((bounds[2] - polygons.bounds[0].min()) / turn)
        shifts = list(np.arange(first, last + 1) * turn)
    parts = (polygons.within(bounds - [shift, 0, shift, 0]).shifted(shift) for shift in shifts)
    return [part for part in parts if len(part.sizes)]


class _Outlines:
    """Polygons as a `Region`. GEOS builds its indexes as it goes, so threads take turns."""

    def __init__(self, parts: list[Polygons]) -> None:
        with library_call():
            shapely = extras.require("shapely", "a mask of polygons")
        self._parts, self._lock = parts, threading.Lock()
        rings, areas = [], []
        for part in parts:
            numbers = np.arange(len(part.sizes)).repeat(part.sizes)
            rings += list(own := shapely.linearrings(part.vertices, indices=numbers))
            owners = np.unique(part.owners, return_inverse=True)[1]
            areas += list(shapely.polygons(own, indices=owners))
        self._rings, self._areas = shapely.STRtree(rings), shapely.STRtree(areas)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return _Outlines, (self._parts,)

    def holds(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        held = np.zeros(x.shape, bool)
        bounds = [way.reduce(each, axis=1) for way in (np.fmin, np.fmax) for each in (x, y)]
        with self._candidates(self._areas, np.array(bounds)) as (shapely, rows, _, areas):
            pairs, points = shapely.intersects_xy(areas[:, None], x[rows], y[rows]).nonzero()
        held[rows[pairs], points] = True
        return held

    def may_cross(self, bounds: Bounds) -> np.ndarray:
        crossed = np.zeros(bounds.shape[1], bool)
        with self._candidates(self._rings, bounds) as (shapely, at, boxes, rings):
            crossed[at[shapely.intersects(rings, boxes)]] = True
        return crossed

    @contextmanager
    def _candidates(self, tree: Any, bounds: Bounds) -> Iterator[tuple[Any, ...]]:
        """Each pair of a rectangle and a shape whose bounds meet: a number, a box and the shape."""
        import shapely

        with library_call(), self._lock, np.errstate(invalid="ignore"):
            boxes = shapely.box(*bounds)
            at, found = tree.query(boxes)
            shapely.prepare(shapes := tree.geometries[found])
            yield shapely, at, boxes[at], shapes
