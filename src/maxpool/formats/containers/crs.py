"""Find the attributes that state a variable's CRS and transform, wherever its file keeps them."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...labels import grid_attributes, grid_mapping
from ...labels.attributes import Attributes, numbers, text
from ...labels.description import Description
from .variables import Container, groups_above

_ZARR_PREFIXES = ("proj:", "spatial:")


def main_mapping(array: Description, container: Container, path: str) -> Attributes:
    """Return the attributes of the grid mapping that applies to the variable's axes.

    For a variable without a grid mapping, return its own attributes and the inherited Zarr ones.
    """
    users = grid_mapping.names(array.attrs)
    names = [posixpath.basename(found) for found in container.grid_mappings(path)]
    names.sort(key=lambda name: not set(users.get(name, ())) <= set(array.dims))
    if names:
        return array.coords[names[0]].attrs
    mapping = {**_inherited(container, path), **array.attrs}
    # If `spatial:shape` does not match this array, the georeferencing attributes were written for
    # another array, so drop those that describe its grid.
    if not set(numbers(mapping, "spatial:shape")) <= set(array.shape):
        return grid_attributes.without_grid(mapping)
    return mapping


def other_statements(container: Container, path: str) -> Iterator[Attributes]:
    """Yield the attributes in which to look for a variable's CRS if its grid mapping has none.

    The variable's own attributes come first, then those of its coordinates, and then those of each
    enclosing group up to the root.
    """
    yield container.variables[path].attrs
    yield from (container.variables[other].attrs for other in container.coordinates(path))
    yield from (container.groups.get(group, {}) for group in groups_above(path))


def _inherited(container: Container, path: str) -> dict[str, Any]:
    """Return the `proj:` and `spatial:` attributes that a Zarr array gets from its groups."""
    parent = posixpath.dirname(path)
    own = _zarr_attributes(container.groups.get(parent, {}))
    for group in groups_above(path):
        attrs = container.groups.get(group, {})
        levels = _levels(attrs)
        for asset in levels:
            if f"{path}/".startswith(posixpath.join(group, asset, "")):
                level = _of_level(_zarr_attributes(attrs), levels, asset)
                return level if group == parent else level | own
    return own


def _zarr_attributes(attrs: Attributes) -> dict[str, Any]:
    return {key: value for key, value in attrs.items() if key.startswith(_ZARR_PREFIXES)}


def _levels(group: Attributes) -> dict[str, Attributes]:
    pyramid = group.get("multiscales")
    layout = pyramid.get("layout") if isinstance(pyramid, dict) else None
    entries = layout if isinstance(layout, list) else ()
    return {text(e, "asset"): e for e in entries if isinstance(e, dict) and text(e, "asset")}


def _of_level(pyramid: Attributes, levels: dict[str, Attributes], asset: str) -> dict[str, Any]:
    """Return the Zarr georeferencing attributes of the pyramid level `asset`.

    The pyramid's own transform applies only to its first level. Other levels state one, or derive
    it by scaling.
    """
    entry, others = levels[asset], {name: e for name, e in levels.items() if name != asset}
    origin, change = text(entry, "derived_from"), entry.get("transform")
    change = change if isinstance(change, dict) else {}
    scales = numbers(change, "scale")[-2:]
    if asset == next(iter(levels)) and not origin and set(scales) <= {1}:
        return {**pyramid, **_zarr_attributes(entry)}
    attrs = grid_attributes.without_grid(pyramid)
    is_plain = len(scales) == 2 and not any(numbers(change, "translation"))
    is_plain &= origin in others and pyramid.get("spatial:registration") != "node"
    if is_plain and (transform := grid_mapping.zarr_transform(_of_level(pyramid, others, origin))):
        attrs["spatial:transform"] = np.multiply(transform, (*scales[::-1], 1) * 2).tolist()
    return attrs | _zarr_attributes(entry)
