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

    def clamped(self, bounds: np.ndarray) -> Polygons:
        """The same inside `bounds`. What lay outside runs along their sides."""
        cut = self
        for side, limit in enumerate(bounds):
            along, (starts, steps) = cut.vertices[:, side % 2], cut._edges()
            at = np.flatnonzero((along < limit) != (along + steps[:, side % 2] < limit))
            shares = (limit - along[at]) / steps[at, side % 2]
            cut = cut._with(at, starts[at] + shares[:, None] * steps[at])
        return cut._replace(vertices=cut.vertices.clip(bounds[:2], bounds[2:]))

    def densified(self, longest: np.ndarray) -> Polygons:
        """With no edge that spans more than this in x or in y."""
        starts, steps = self._edges()
        added = (abs(steps) // longest).max(1).astype(np.int64)
        at = np.arange(len(added)).repeat(added)
        shares = (np.arange(len(at)) - (added.cumsum() - added - 1)[at]) / (added[at] + 1)
        return self._with(at, starts[at] + shares[:, None] * steps[at])

    def _edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Each vertex, and the step to the next of its ring."""
        steps = np.roll(self.vertices, -1, axis=0) - self.vertices
        steps[self.sizes.cumsum() - 1] = 0
        return self.vertices, steps

    def _with(self, after: np.ndarray, vertices: np.ndarray) -> Polygons:
        rings = np.searchsorted(self.sizes.cumsum(), after, "right")
        sizes = self.sizes + np.bincount(rings, minlength=len(self.sizes))
        return self._replace(vertices=np.insert(self.vertices, after + 1, vertices, 0), sizes=sizes)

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
