"""Find the longitudes and latitudes of a variable's cells, and the axes that they lie along."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ...boxes import Box
from ...labels import units
from ...labels.attributes import NotUnderstood, text
from ...labels.axes import geographic_direction
from .variables import Container, Variable, read_coordinate

_GEOLOCATION_GROUP = re.compile("navigation.*|geolocation.*", re.IGNORECASE)  # beside the data's
_USUAL_NAME = re.compile("x?l(at|on)", re.IGNORECASE)


class Swath(NamedTuple):
    """Reads the longitudes and latitudes of a layer's cells, in degrees, as rows and columns."""

    file: str
    arrays: dict[str, Variable]  # the longitudes, then the latitudes, by name
    sizes: dict[str, int]  # of the data's dimensions
    plane: tuple[str, ...]
    turned: str | None  # a dimension that is seen the other way round

    def __call__(self, layer: int = 0, area: Box = ()) -> tuple[np.ndarray, ...]:
        layers = {dim: size for dim, size in self.sizes.items() if dim not in self.plane}
        places = np.unravel_index(layer, tuple(layers.values())) if layers else ()
        sides = {dim: slice(0, size) for dim, size in self.sizes.items()}
        sides |= {dim: slice(int(at), int(at) + 1) for dim, at in zip(layers, places, strict=True)}
        sides |= dict(zip(self.plane, area, strict=False))
        if self.turned:
            side, size = sides[self.turned], self.sizes[self.turned]
            sides[self.turned] = slice(size - side.stop, size - side.start)
        return tuple(self._read(name, array, sides) for name, array in self.arrays.items())

    def _read(self, name: str, array: Variable, sides: dict[str, slice]) -> np.ndarray:
        x = read_coordinate(self.file, name, array, tuple(sides[dim] for dim in array.dims))
        x = np.flip(x, array.dims.index(self.turned)) if self.turned in array.dims else x
        x = np.moveaxis(x, [array.dims.index(dim) for dim in self.plane], (-2, -1))
        x, size = x.reshape(x.shape[-2:]), units.in_degrees(array.attrs)
        return x if size == 1 else x * np.float64(size)


def attached(container: Container, path: str) -> Container:
    """With `lon_lat` set for the variable at `path`, and the same dimensions for all three.

    Raises `NotUnderstood` if there are such arrays, but none that clearly belong to the variable.
    """
    variable, seen = container.variables[path], []
    if _direction(container, path):
        return container
    for is_named, paths in _candidates(container, path):
        found = {
            p: way
            for p in paths
            if (way := _direction(container, p)) and container.variables[p].shape
        }
        axes = {p: _axes(variable, container.variables[p], is_named) for p in found}
        pair = [_best(container, [p for p in found if found[p] == way and axes[p]]) for way in "xy"]
        if pair[0] and pair[1]:
            return _with_pair(container, path, {p: axes[p] for p in (pair[0], pair[1])})
        seen += [p for p in found if len(set(found.values())) == 2]
    if seen:
        raise NotUnderstood(f"{', '.join(dict.fromkeys(seen))}, which do not match its cells")
    return container


def _direction(container: Container, path: str) -> str | None:
    return geographic_direction(posixpath.basename(path), container.variables[path].attrs)


def _candidates(container: Container, path: str) -> Iterator[tuple[bool, list[str]]]:
    """The arrays that the variable names, then those in each group from its own up to the root."""
    yield True, container.named_by(path)
    group = posixpath.dirname(path)
    while True:
        beside = [
            name
            for name in container.groups
            if posixpath.dirname(name) == group
            and _GEOLOCATION_GROUP.match(posixpath.basename(name))
        ]
        for groups in ([group], beside):
            yield False, [p for p in container.variables if posixpath.dirname(p) in groups]
        if not group:
            return
        group = posixpath.dirname(group)


def _axes(variable: Variable, other: Variable, is_named: bool) -> dict[int, int]:
    """For each axis of `other`, that of `variable`: by name, else by length. Empty if unclear.

    An axis of one cell that `variable` lacks is left out.
    """
    sizes = dict(zip(variable.dims, variable.shape, strict=False))
    if sizes and other.dims:
        own = {at: dim for at, dim in enumerate(other.dims) if dim in sizes or other.shape[at] > 1}
        if all(sizes.get(dim) == other.shape[at] for at, dim in own.items()):
            return {at: variable.dims.index(dim) for at, dim in own.items()}
        if not is_named:
            return {}
    own_sizes = {
        at: n for at, n in enumerate(other.shape) if n > 1 or other.shape == variable.shape
    }
    lengths = tuple(own_sizes.values())
    if all(variable.shape.count(n) == lengths.count(n) == 1 for n in lengths):
        return {at: variable.shape.index(n) for at, n in own_sizes.items()}
    ways = [
        axes
        for axes in combinations(range(len(variable.shape)), len(lengths))
        if tuple(variable.shape[axis] for axis in axes) == lengths
    ]
    return dict(zip(own_sizes, ways[0], strict=True)) if len(ways) == 1 else {}


def _best(container: Container, paths: list[str]) -> str | None:
    """An axis comes first, then more dimensions, a standard name, and the plainest name."""

    def rank(path: str) -> tuple[int, ...]:
        name, found = posixpath.basename(path), container.variables[path]
        is_standard = bool(text(found.attrs, "standard_name"))
        is_axis = found.dims == (name,)
        return is_axis, len(found.shape), is_standard, bool(_USUAL_NAME.match(name)), -len(name)

    ranked = sorted(paths, key=rank, reverse=True)
    if ranked[1:] and rank(ranked[0]) == rank(ranked[1]):
        raise NotUnderstood(f"both {ranked[0]} and {ranked[1]}, and does not say which to use")
    return ranked[0] if ranked else None


def _with_pair(container: Container, path: str, pair: dict[str, dict[int, int]]) -> Container:
    variable = container.variables[path]
    dims = variable.dims
    if not dims:
        are_distinct = len(set(variable.shape)) == len(variable.shape)
        names = {at: f"dim_{n if are_distinct else at}" for at, n in enumerate(variable.shape)}
        for other, axes in pair.items():
            names |= (
                dict.fromkeys(axes.values(), posixpath.basename(other)) if len(axes) == 1 else {}
            )
        dims = tuple(names.values())
    changed = {
        other: container.variables[other].along({at: dims[axis] for at, axis in axes.items()})
        for other, axes in pair.items()
    }
    changed[path] = variable._replace(dims=dims, lon_lat=tuple(pair))
    return container._replace(variables={**container.variables, **changed})
