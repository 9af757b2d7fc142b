"""Find the longitudes and latitudes of a variable's cells, and the axes that they lie along."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from itertools import combinations

from ...labels.attributes import NotUnderstood, text
from ...labels.axes import geographic_direction
from .variables import Container, Variable, groups_above

# Satellite products keep positions in such a group, next to the data's group.
_GEOLOCATION_GROUP = re.compile("navigation.*|geolocation.*", re.IGNORECASE)
_USUAL_NAME = re.compile("x?l(at|on)", re.IGNORECASE)


def attached(container: Container, path: str) -> Container:
    """Return `container` with the variable at `path` linked to its longitude and latitude arrays.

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
    """Yield lists of arrays that may be the variable's longitudes and latitudes, nearest first.

    Each comes with a flag that is True if the variable itself names those arrays.
    """
    yield True, container.named_by(path)
    for group in groups_above(path):
        beside = [
            name
            for name in container.groups
            if posixpath.dirname(name) == group
            and _GEOLOCATION_GROUP.match(posixpath.basename(name))
        ]
        for groups in ([group], beside):
            yield False, [p for p in container.variables if posixpath.dirname(p) in groups]


def _axes(variable: Variable, other: Variable, is_named: bool) -> dict[int, int]:
    """Map each axis of `other` to an axis of `variable`, by name or else by length.

    The result is empty if they do not match. An axis of length 1 that `variable` lacks is left out.
    """
    sizes = variable.sizes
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
    """Choose the likeliest of several latitude (or longitude) arrays, or None if there is none.

    In order of importance, prefer a 1-D array named after its dimension, an array with more
    dimensions, one with a `standard_name`, one with a usual name such as `lat`, and a shorter name.
    """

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
