"""Polygons as plain arrays, so that a million vertices are quick to load, thin out and pickle."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

LEAST_RING = 4  # a triangle, and its first vertex again


class Layer(NamedTuple):
    """What a reader finds: the fields of `Polygons`, and how many shapes are no polygons."""

    crs: str
    vertices: np.ndarray
    sizes: np.ndarray
    owners: np.ndarray
    others: int


class Polygons(NamedTuple):
    """Closed rings, one after another. A polygon's first ring is its shell, the rest its holes."""

    crs: str
    vertices: np.ndarray  # (count, 2)
    sizes: np.ndarray  # of each ring
    owners: np.ndarray  # the polygon of each ring
    bounds: np.ndarray  # (4, rings): least x and y, greatest x and y

    @classmethod
    def of(cls, layer: Layer) -> Polygons:
        crs, vertices, sizes, owners, _ = layer
        starts = sizes.cumsum() - sizes
        ends = [way.reduceat(vertices, starts).T for way in (np.minimum, np.maximum)]
        return cls(crs, vertices, sizes, owners, np.concatenate(ends))

    def within(self, bounds: np.ndarray) -> Polygons:
        """The same inside `bounds`, but without the rings and vertices that change nothing there.

        Unlike clipping, this moves no edge, and needs no valid polygon.
        """
        low, high = bounds[:2], bounds[2:]
        meets = (high >= self.bounds[:2].T).all(1) & (low <= self.bounds[2:].T).all(1)
        sizes, vertices = self.sizes[meets], self.vertices
        vertices = vertices if meets.all() else vertices[meets.repeat(self.sizes)]
        # Of a run of vertices that lie beyond the same sides, the two ends are enough.
        beyond = np.zeros(len(vertices), np.uint8)
        for along, least, most in zip(vertices.T, low, high, strict=True):
            beyond = 4 * beyond + (along < least) + 2 * (along > most).view(np.uint8)
        kept, starts = beyond == 0, sizes.cumsum() - sizes
        kept[1:-1] |= (beyond[1:-1] != beyond[:-2]) | (beyond[1:-1] != beyond[2:])
        for at in (starts, starts + 1, starts + 2, starts + sizes - 1):  # each stays a ring
            kept[at] = True
        sizes = np.add.reduceat(kept, starts, dtype=np.int64)
        return Polygons(self.crs, vertices[kept], sizes, self.owners[meets], self.bounds[:, meets])

    def shifted(self, x: float) -> Polygons:
        step = np.array([x, 0])
        bounds = self.bounds + np.tile(step, 2)[:, None]
        return self._replace(vertices=self.vertices + step, bounds=bounds)

    def as_lists(self) -> list[list[list[list[float]]]]:
        found: dict[int, list[Any]] = {}
        rings = np.split(self.vertices, self.sizes.cumsum()[:-1])
        for owner, ring in zip(self.owners.tolist(), rings, strict=True):
            found.setdefault(owner, []).append(ring.tolist())
        return list(found.values())
