"""Validate and clip arrays of shapely polygons, and drop their vertices outside an area.

Real files hold rings that cross themselves or each other, which GDAL fills by the even-odd rule.
shapely's clipping does not keep that rule: `clip_by_rect` turns such a ring inside out, and
`make_valid` can change what it covers. So this module works directly on each ring's vertices.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyproj
import shapely
from shapely import GeometryType

_FEW_VERTICES = 64  # A polygon with at most this many vertices is not worth thinning.
_ALMOST = 1 - 1e-7  # Files round coordinates, so 90 degrees times this already counts as a pole.


def check_layer(crs: str | None, polygons: np.ndarray, subject: str) -> None:
    """Refuse polygons that cannot be located on the ground."""
    if not np.isfinite(shapely.length(polygons)).all():
        raise ValueError(f"{subject} has a vertex that is not a finite number")
    if not crs:
        raise ValueError(f"{subject} has no CRS; give it one, as with ogr2ogr -a_srs")
    try:
        parsed = pyproj.CRS(crs)
    except pyproj.exceptions.CRSError:
        raise ValueError(f"{subject} has an unknown CRS, {crs!r}") from None
    # GeoPackage calls a missing CRS "Undefined".
    if parsed.is_engineering or parsed.name.startswith("Undefined"):
        raise ValueError(f"{subject} has an unknown CRS, {parsed.name!r}")
    if not parsed.is_geographic or parsed.axis_info[0].unit_name.lower() != "degree":
        return
    bounds = shapely.bounds(polygons)
    x, y = abs(bounds).reshape(-1, 2).max(0)
    if x > 720 or y > 90.001:
        raise ValueError(
            f"{subject} is in degrees, longitude first, but its x reaches {x:.10g} and its y "
            f"{y:.10g}; give it its true CRS, as with ogr2ogr -a_srs"
        )
    wide = shapely.get_rings(polygons[bounds[:, 2] - bounds[:, 0] > 180])
    vertices, ring_numbers = shapely.get_coordinates(wide, return_index=True)
    spans = abs(np.diff(vertices[:, 0])) * (np.diff(ring_numbers) == 0)
    is_ambiguous = (spans > 180) & (spans < 359.999) & (abs(vertices[1:, 1]) < 90 * _ALMOST)
    # Accept one kind of edge that spans nearly 360 degrees of longitude: an outline of Antarctica
    # may be cut at the antimeridian, and closed by a single such edge along its southern side.
    is_single = np.bincount(ring_numbers[1:][is_ambiguous], minlength=len(wide)) == 1
    is_cut = (spans > 359.5) & (np.maximum(abs(vertices[1:, 0]), abs(vertices[:-1, 0])) == 180)
    is_tall = np.ptp(shapely.bounds(wide)[:, 1::2], axis=1) > 1
    is_ambiguous &= ~(is_cut & (is_single & is_tall)[ring_numbers[1:]])
    for start, end in (vertices[at : at + 2, 0] for at in np.flatnonzero(is_ambiguous)):
        raise ValueError(
            f"{subject} has an edge from longitude {start:g} to {end:g}, which may go either way "
            "round the Earth; to cross the antimeridian, cut the polygon at 180 degrees or count "
            "on past 180, and to go the long way, add a vertex in between"
        )


def polygon_parts(shapes: np.ndarray) -> tuple[np.ndarray, int]:
    """Split collections, and return their polygons and the number of other or empty shapes."""
    parts = _parts(shapes)[0]
    is_polygon = (shapely.get_type_id(parts) == GeometryType.POLYGON) & ~shapely.is_empty(parts)
    return parts[is_polygon], int((~is_polygon).sum())


def outlines(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split geometries into single polygons, and turn lines and points into polygons of no area.

    Return the polygons, the index in `shapes` that each came from, and a mask of those that were
    lines or points.
    """
    parts, owners = _parts(shapes)
    is_real = shapely.get_num_coordinates(parts) > 0
    parts, owners = parts[is_real], owners[is_real]
    are_lines = shapely.get_type_id(parts) != GeometryType.POLYGON
    if are_lines.any():
        vertices, lines = shapely.get_coordinates(parts[are_lines], return_index=True)
        forth, back = np.arange(len(lines)).repeat(2), np.arange(len(lines))[::-1].repeat(2)
        order = (both := np.r_[forth, back])[np.argsort(lines[both], kind="stable")]
        parts[are_lines] = shapely.polygons(
            shapely.linearrings(vertices[order], indices=lines[order])
        )
    return parts, owners, are_lines


def _parts(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    owners = np.arange(len(shapes))
    while (has_parts := shapely.get_type_id(shapes) >= GeometryType.MULTIPOINT).any():
        parts, indices = shapely.get_parts(shapes[has_parts], return_index=True)
        shapes = np.concatenate([shapes[~has_parts], parts])
        owners = np.concatenate([owners[~has_parts], owners[has_parts][indices]])
    return shapes, owners


class Polygons(NamedTuple):
    """Polygons with their numbers in the file, which stay the same when some are dropped."""

    shapes: np.ndarray
    numbers: np.ndarray
    sizes: np.ndarray  # the number of vertices of each polygon
    extents: np.ndarray  # the polygons' bounds, as four rows: min x, min y, max x and max y

    @classmethod
    def of(cls, shapes: np.ndarray, numbers: np.ndarray | None = None) -> Polygons:
        numbers = np.arange(len(shapes)) if numbers is None else numbers
        extents, has_holes = shapely.bounds(shapes), shapely.get_num_interior_rings(shapes) > 0
        # In a faulty polygon, a hole may stick out of the outer ring.
        extents[has_holes] = shapely.bounds(shapely.boundary(shapes[has_holes]))
        return cls(shapes, numbers, shapely.get_num_coordinates(shapes), extents.T.copy())

    @classmethod
    def joined(cls, parts: Sequence[Polygons]) -> Polygons:
        return cls(*(np.concatenate(column, -1) for column in zip(*parts, strict=True)))

    @property
    def detail(self) -> int:
        """The total number of vertices in those polygons that have more than `_FEW_VERTICES`."""
        return self.sizes.sum(where=self.sizes > _FEW_VERTICES)

    def picked(self, are_kept: np.ndarray) -> Polygons:
        kept = np.flatnonzero(are_kept)
        return Polygons(*(column.take(kept, -1) for column in self))

    def meeting(self, bounds: np.ndarray) -> Polygons:
        return self.picked(_meet(self.extents, bounds))

    def thinned(self, bounds: np.ndarray, turn: float | None = None) -> Polygons:
        """Drop the polygons, rings and vertices that change nothing inside `bounds`.

        If x is a longitude, `turn` is a full circle, such as 360, after which the polygons repeat.
        """
        if turn:
            first = np.ceil((bounds[0] - self.extents[2].max()) / turn)
            last = np.floor((bounds[2] - self.extents[0].min()) / turn)
            shifts = np.arange(first, max(first, last) + 1) * turn
            return self.joined([self.thinned(bounds - [x, 0, x, 0])._shifted(x) for x in shifts])
        near = self.meeting(bounds)
        if not near.detail:
            return near
        small, large = (near.picked((near.sizes > _FEW_VERTICES) == way) for way in (False, True))
        rings, owners = shapely.get_rings(large.shapes, return_index=True)
        meets = _meet(shapely.bounds(rings).T, bounds)
        vertices, ring_numbers = shapely.get_coordinates(rings[meets], return_index=True)
        # Where consecutive vertices all lie outside `bounds` on the same side (all to its left,
        # say), keep only the first and the last. That changes nothing inside `bounds`.
        sides = np.hstack([vertices < bounds[:2], vertices > bounds[2:]]).view(np.uint32)[:, 0]
        kept = sides == 0
        kept[1:-1] |= (sides[1:-1] != sides[:-2]) | (sides[1:-1] != sides[2:])
        starts = np.searchsorted(ring_numbers, np.arange(meets.sum()))
        # Keep each ring's first three vertices and its last, so that it stays a closed ring.
        kept[np.add.outer(starts, [-1, 0, 1, 2])] = True
        rings = shapely.linearrings(vertices[kept], indices=ring_numbers[kept])
        owners, indices = np.unique(owners[meets], return_inverse=True)
        thin = self.of(shapely.polygons(rings, indices=indices), large.numbers[owners])
        return self.joined([small, thin])

    def past_the_poles(self, pole: float) -> Polygons:
        """Add rectangles that extend the polygons that touch a pole past the latitude `pole`.

        After pooling, the centres of a grid's first or last row can lie past 90 degrees. The
        rectangles make such pixels count as inside the polygon.
        """
        polar = self.picked(abs(self.extents[1::2]).max(0) >= pole * _ALMOST)
        vertices, owners = shapely.get_coordinates(polar.shapes, return_index=True)
        x, y = vertices.T
        is_level = (abs(np.diff(y)) < pole * (1 - _ALMOST)) & (np.diff(owners) == 0)
        at = np.flatnonzero(is_level & (abs(y[1:]) >= pole * _ALMOST) & (np.diff(x) != 0))
        boxes = shapely.box(x[at], y[at] * _ALMOST, x[at + 1], y[at] * 3)
        return self.joined([self, self.of(boxes, polar.numbers[owners[at]])])

    def _shifted(self, x: float) -> Polygons:
        if not x:
            return self
        return self.of(shapely.transform(self.shapes, partial(np.add, [x, 0])), self.numbers)


def _meet(extents: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    min_x, min_y, max_x, max_y = extents
    return (min_x <= bounds[2]) & (min_y <= bounds[3]) & (max_x >= bounds[0]) & (max_y >= bounds[1])


def clipped(polygons: np.ndarray, bounds: np.ndarray, longest_edge: float) -> np.ndarray:
    """Move what lies outside `bounds` onto their sides, and split the edges that are too long."""
    rings, owners = shapely.get_rings(polygons, return_index=True)
    vertices, ring_numbers = shapely.get_coordinates(rings, return_index=True)
    for axis, limit in zip((0, 1, 0, 1), bounds, strict=True):
        edges = np.flatnonzero(np.diff(vertices[:, axis] < limit) & (np.diff(ring_numbers) == 0))
        starts, steps = vertices[edges], vertices[edges + 1] - vertices[edges]
        crossings = starts + steps * (limit - starts[:, [axis]]) / steps[:, [axis]]
        vertices = np.insert(vertices, edges + 1, crossings, axis=0)
        ring_numbers = np.insert(ring_numbers, edges + 1, ring_numbers[edges])
    vertices = vertices.clip(bounds[:2], bounds[2:])
    # Split long edges by hand, since `shapely.segmentize` fails on a ring that has shrunk to a
    # point.
    lengths = np.hypot(*np.diff(vertices, axis=0).T) * (np.diff(ring_numbers) == 0)
    places = np.r_[0, (lengths // longest_edge + 1).cumsum()].astype(np.int64)
    dense = (np.interp(np.arange(places[-1] + 1), places, along) for along in vertices.T)
    ring_numbers = ring_numbers.repeat(np.diff(places, append=places[-1] + 1))
    return shapely.polygons(shapely.linearrings(*dense, indices=ring_numbers), indices=owners)
