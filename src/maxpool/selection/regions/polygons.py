"""The pixels whose centres lie in polygons."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ... import extras
from ...boxes import Box, Read, box_shape, whole_box
from ...forking import library_call
from ...formats.vectors.polygons import Layer, Polygons
from ...labels.georeferencing import Grid, Transform
from .centres import Centres
from .squares import Bounds, extent, held_pixels

_LATTICE = 9  # points along each side, by which a projection is judged
_MOST_WARP = 0.03  # how far it may stray from an affine one, as a share of the scene
_PIECES = 4096  # across the scene. An edge so short bends by under a thousandth of a pixel.
_PIXELS = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)


def polygon_marks(polygons: Polygons, source: Grid, what: str) -> Read:
    """Takes a box of the rows and columns of `source`.

    GDAL fills polygons that are in the grid's CRS, or can safely be brought there. Across 180°, a
    pole or a map's rim they would tear, so there the pixels' centres are taken to them instead.
    """
    centres = Centres(source, polygons.crs, what)
    if centres.transform is not None:
        return _Burner([polygons], centres.transform, source.shape, centres.turn)
    bounds = extent(centres, source.shape)
    if bounds is not None:
        wider = bounds + np.tile(bounds[2:] - bounds[:2], 2) * [-1, -1, 1, 1] / 64
        if _projects_safely(centres, source.shape, wider):
            near = _near([polygons], wider, centres.turn)
            return _Burner(
                [_in_pixels(each, centres, wider) for each in near],
                _PIXELS,
                source.shape,
                None,
            )
    if centres.turn:
        earth = np.array([-1, -1, 1, 1]) * centres.turn / 2
        bounds = earth if bounds is None else bounds.clip(earth[0], earth[2])
    near = [polygons] if bounds is None else _near([polygons], bounds, centres.turn)
    return partial(held_pixels, _Outlines(near), centres)


def _projects_safely(centres: Centres, shape: tuple[int, ...], bounds: Bounds) -> bool:
    """Whether pixels come back to themselves, and all within `bounds` is almost affine."""
    shares = np.indices((_LATTICE, _LATTICE)).reshape(2, -1) / (_LATTICE - 1)
    rows, cols = (shares * np.subtract(shape, 1)[:, None]).astype(np.int64)
    lattice = bounds[:2, None] + shares * (bounds[2:] - bounds[:2])[:, None]
    back, pixels = np.hsplit(centres.back(*np.hstack([centres(rows, cols), lattice])), 2)
    if min(shape) < _LATTICE or not np.isfinite(pixels).all():
        return False
    terms = np.vstack([shares, np.ones(len(rows))]).T
    warp = abs(terms @ np.linalg.lstsq(terms, pixels.T, rcond=None)[0] - pixels.T).max()
    return warp < _MOST_WARP * min(shape) and abs(back - 0.5 - [cols, rows]).max() < 1e-3


def _in_pixels(polygons: Polygons, centres: Centres, bounds: Bounds) -> Polygons:
    fine = polygons.clamped(bounds).densified((bounds[2:] - bounds[:2]) / _PIECES)
    return Polygons.of(Layer("", centres.back(*fine.vertices.T).T, fine.sizes, fine.owners, 0))


class _Burner:
    """Gives GDAL only the vertices near a tile, picked from those near a square around it."""

    def __init__(
        self, parts: list[Polygons], transform: Transform, shape: Sequence[int], turn: float | None
    ) -> None:
        extras.require("rasterio", "a mask of polygons")
        self._transform, self._side = transform, max(shape)
        self._all = _near(parts, self._bounds(whole_box(shape)), turn)
        self._squares: dict[tuple[int, int, int], list[Polygons]] = {}

    def __call__(self, area: Box) -> np.ndarray:
        from rasterio import Affine, features

        from ...formats.rasters import gdal

        (rows, cols), (height, width) = area, box_shape(area)
        step = 2 << (max(height, width) - 1).bit_length()
        near = _near(self._around(step, rows.start // step, cols.start // step), self._bounds(area))
        shapes = [{"type": "Polygon", "coordinates": p} for part in near for p in part.as_lists()]
        if not shapes:
            return np.zeros((height, width), bool)
        (a, b, _, d, e, _), (x, y) = self._transform, self._corners(area)[0]
        grid = {"height": height, "width": width, "transform": Affine(a, b, x, d, e, y)}
        # Into an array, rasterio would switch off the warnings of all threads for a moment.
        with (
            gdal.checked(),
            gdal.open_raster("tile", "w+", driver="MEM", count=1, dtype="uint8", **grid) as tile,
        ):
            features.rasterize(shapes, dst_path=tile, dtype="uint8")
            return tile.read(1).view(bool)

    def _around(self, step: int, row: int, col: int) -> list[Polygons]:
        """For a square of two steps, which holds any tile that begins in its first."""
        if 2 * step >= self._side:
            return self._all
        if (key := (step, row, col)) not in self._squares:
            square = tuple(slice(at * step, (at + 2) * step) for at in (row, col))
            outer = self._around(4 * step, row // 4, col // 4)
            self._squares[key] = _near(outer, self._bounds(square))
        return self._squares[key]

    def _corners(self, area: Box) -> np.ndarray:
        rows, cols = ((cells.start, cells.stop) for cells in area)
        corners = [(col, row, 1) for row in rows for col in cols]
        return corners @ np.reshape(self._transform, (2, 3)).T

    def _bounds(self, area: Box) -> Bounds:
        corners = self._corners(area)
        return np.concatenate([corners.min(0), corners.max(0)])


def _near(parts: list[Polygons], bounds: Bounds, turn: float | None = None) -> list[Polygons]:
    """All that matters within `bounds`. Longitudes come round again after a `turn`."""
    near = []
    for part in parts:
        shifts = [0.0]
        if turn:
            first = np.ceil((bounds[0] - part.bounds[2].max()) / turn)
            last = np.floor((bounds[2] - part.bounds[0].min()) / turn)
            shifts = list(np.arange(first, last + 1) * turn)
        near += [part.within(bounds - [shift, 0, shift, 0]).shifted(shift) for shift in shifts]
    return [part for part in near if len(part.sizes)]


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
