"""Which axes are which: those of a map, and those that a caller names."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping, Sequence
from numbers import Integral
from typing import Any

from ..arguments import is_sequence
from .attributes import Attributes, text

# CF allows degrees_north, degree_north, degrees_N, degree_N, degreesN and degreeN.
_DEGREES = {"y": re.compile("degrees?[_ ]?n(orth)?"), "x": re.compile("degrees?[_ ]?e(ast)?")}
_GEOGRAPHIC_NAMES = {"lat": "y", "latitude": "y", "lon": "x", "longitude": "x"}
_PROJECTED_NAMES = {
    "grid_latitude": "y",
    "grid_longitude": "x",
    **{f"projection_{way}{kind}_coordinate": way for way in "xy" for kind in ("", "_angular")},
}


def geographic_direction(name: Hashable, attrs: Attributes) -> str | None:
    """Of a latitude "y", of a longitude "x". Its name counts where nothing else is said."""
    units, standard_name = text(attrs, "units").lower(), text(attrs, "standard_name").lower()
    if standard_name in _PROJECTED_NAMES:
        return None
    for way, spelling in _DEGREES.items():
        if spelling.fullmatch(units):
            return way
    if units and not units.startswith("deg"):
        return None
    return _GEOGRAPHIC_NAMES.get(standard_name) or _GEOGRAPHIC_NAMES.get(str(name).lower())


def direction(name: Hashable, attrs: Attributes) -> str | None:
    """Of a coordinate that runs north and south "y", of one that runs east and west "x"."""
    axis = text(attrs, "axis").lower()
    return (
        geographic_direction(name, attrs)
        or _PROJECTED_NAMES.get(text(attrs, "standard_name").lower())
        or (axis if axis in _DEGREES else None)
    )


def map_axes(
    dims: Sequence[Hashable], coordinates: Mapping[Any, Attributes], *, is_map: bool
) -> tuple[int | None, int | None]:
    """The north-south and the east-west axis, by the attributes of each dimension's coordinate.

    A picture has dimensions named y and x too, so names suffice only in what `is_map`.
    """
    ways = [direction(dim, coordinates[dim]) if dim in coordinates else None for dim in dims]
    named = [_GEOGRAPHIC_NAMES.get(name, name) for name in (str(dim).lower() for dim in dims)]

    def find(way: str) -> int | None:
        if way in ways:
            return ways.index(way)
        return named.index(way) if is_map and way in named and not ways[named.index(way)] else None

    return find("y"), find("x")


def in_array_order(
    dims: Sequence[Hashable], axes: Any, *, what: str = "x", **options: Any
) -> dict[str, Any]:
    """`axes` with numbers for names, in increasing order, and per-axis `options` sorted alike."""
    names = list(axes) if is_sequence(axes) else [axes]
    if axes is None or all(isinstance(name, Integral) for name in names):
        return {"axes": axes, **options}
    if not all(name in dims for name in names) or len(set(names)) < len(names):
        held = f"has {tuple(dims)}" if dims else "has no names for its axes"
        raise ValueError(f"axes={axes!r} must name dimensions of {what}, each once; {what} {held}")
    numbers = [dims.index(name) for name in names]
    order = sorted(range(len(numbers)), key=numbers.__getitem__)
    return {
        name: [value[i] for i in order]
        if is_sequence(value) and len(value) == len(order)
        else value
        for name, value in {"axes": numbers, **options}.items()
    }
