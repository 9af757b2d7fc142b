"""Scan polygons row by row, for the pixels that they hold or touch.

The results are those of GDAL's rasteriser, which the tests compare with. That rasteriser is not
used, because it draws one label in each pixel, so zones could not overlap. Also, rasterio takes
longer to pass 200,000 small polygons to GDAL than the rest of such a job takes.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import shapely

from ..boxes import Box, box_shape
from ..labels.georeferencing import Transform
from .runs import Runs, counted_on

_ROUNDING = 1e-7  # An edge that reaches at most this fraction into a pixel does not touch it.


class _Edges(NamedTuple):
    """Polygon edges, each running down from (x0, y0) to (x1, y1), in pixel coordinates."""

    polygons: np.ndarray
    is_outer: np.ndarray  # False for the edge of a hole
    x0: np.ndarray
    y0: np.ndarray
    x1: np.ndarray
    y1: np.ndarray

    def x_at(self, edges: np.ndarray, y: np.ndarray) -> np.ndarray:
        width, height = (self.x1 - self.x0)[edges], (self.y1 - self.y0)[edges]
        return (y - self.y0[edges]) * width / height + self.x0[edges]


def scanned(
    polygons: np.ndarray, transform: Transform, area: Box, are_lines: np.ndarray | None = None
) -> Runs:
    """Return the pixels of `area` whose centres lie inside each polygon, as runs along the rows.

    `Runs.numbers` gives the index in `polygons` of each run's polygon.

    With `are_lines`, return the pixels that the outlines touch instead. `are_lines` is True for
    each shape that stands for a line or a point. If such a shape lies exactly between two pixels,
    it touches the one with the higher index. A true polygon's outline there touches neither.
    """
    a, b, c, d, e, f = transform
    # If the raster's rows run from south to north, flip them for the scan. A pixel centre that lies
    # exactly on an edge then gets the same result for either order of rows.
    if a * e > b * d:
        turned = slice(-area[0].stop, -area[0].start), area[1]
        runs = scanned(polygons, (a, -b, c, d, -e, f), turned, are_lines)
        return runs._replace(rows=-1 - runs.rows)
    edges = _edges(polygons, transform)
    if are_lines is None:
        return _held(edges, area)
    nudge = 3 * _ROUNDING * are_lines[edges.polygons]
    return _touched(_Edges(*edges[:2], *(ends + nudge for ends in edges[2:])), area)


def _edges(polygons: np.ndarray, transform: Transform) -> _Edges:
    has_holes = shapely.get_num_interior_rings(polygons).any()
    rings, owners = polygons, np.arange(len(polygons))
    if has_holes:
        rings, owners = shapely.get_rings(polygons, return_index=True)
    vertices, ring_numbers = shapely.get_coordinates(rings, return_index=True)
    (a, b, c, d, e, f), (x, y) = transform, vertices.T
    if b or d:
        x, y = np.linalg.solve([[a, b], [d, e]], [x - c, y - f])
    else:  # Use the same arithmetic as GDAL, so that the rounding is the same.
        x, y = -c / a + x * (1 / a), -f / e + y * (1 / e)
    first = np.flatnonzero(ring_numbers[1:] == ring_numbers[:-1])
    rises, ring_numbers = y[first] > y[first + 1], ring_numbers[first]
    upper, lower = first + rises, first + ~rises
    is_outer = np.diff(owners, prepend=-1) > 0
    ends = x[upper], y[upper], x[lower], y[lower]
    return _Edges(owners[ring_numbers], is_outer[ring_numbers], *ends)


def _held(edges: _Edges, area: Box) -> Runs:
    """Return the runs of pixels whose centres lie inside the polygons, by the even-odd rule."""
    (height, width), (top, left) = box_shape(area), (side.start for side in area)
    first, stop = (_limited(np.ceil(y - 0.5), area[0]) for y in (edges.y0, edges.y1))
    crossing, rows = np.arange(len(first)).repeat(stop - first), counted_on(first, stop - first)
    cols = _limited(np.floor(edges.x_at(crossing, rows + 0.5) + 0.5), area[1])
    lines = edges.polygons[crossing] * height + rows - top
    keys = np.sort(lines * (width + 1) + cols - left)
    lines, starts = np.divmod(keys[::2], width + 1)
    polygons, rows = np.divmod(lines, height)
    inside = Runs(polygons, rows + top, starts + left, starts + left + keys[1::2] - keys[::2])

    # A pixel also counts as inside a polygon if its centre lies exactly on a horizontal edge of the
    # polygon's outer ring.
    level = np.flatnonzero(edges.y0 == edges.y1)
    level = level[edges.is_outer[level] & (edges.y0[level] % 1 == 0.5)]
    ends = np.sort(
        _limited(np.floor(np.array([edges.x0[level], edges.x1[level]]) + 0.5), area[1]), 0
    )
    on_edges = Runs(edges.polygons[level], np.floor(edges.y0[level]).astype(np.int64), *ends)
    return Runs.joined([inside, on_edges]).within(area)


def _touched(edges: _Edges, area: Box) -> Runs:
    first, stop = _touched_cells(edges.y0, edges.y1, area[0])
    counts = np.maximum(stop - first, 0)
    crossing, rows = np.arange(len(first)).repeat(counts), counted_on(first, counts)
    with np.errstate(divide="ignore", invalid="ignore"):
        upper = np.where(rows > edges.y0[crossing], edges.x_at(crossing, rows), edges.x0[crossing])
        is_cut = rows + 1 < edges.y1[crossing]
        lower = np.where(is_cut, edges.x_at(crossing, rows + 1), edges.x1[crossing])
    starts, stops = _touched_cells(np.minimum(upper, lower), np.maximum(upper, lower), area[1])
    return Runs(edges.polygons[crossing], rows, starts, stops).picked(starts < stops)


def _touched_cells(low: np.ndarray, high: np.ndarray, cells: slice) -> tuple[np.ndarray, ...]:
    return _limited(np.floor(low + _ROUNDING), cells), _limited(np.ceil(high - _ROUNDING), cells)


def _limited(places: np.ndarray, cells: slice) -> np.ndarray:
    return places.clip(cells.start, cells.stop).astype(np.int64)
