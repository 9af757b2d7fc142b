"""Find the axes of a map, and the axes that a caller names."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from numbers import Integral
from typing import Any

from ..arguments import is_sequence
from . import units
from .attributes import Attributes, text

_GEOGRAPHIC_NAMES = {
    **dict.fromkeys(["lat", "latitude", "lats", "latitudes", "xlat", "nav_lat"], "y"),
    **dict.fromkeys(["lon", "long", "longitude", "lons", "longitudes", "xlong", "nav_lon"], "x"),
}
_DIMENSION_NAMES = {
    **_GEOGRAPHIC_NAMES,
    **dict.fromkeys(["south_north", "northing"], "y"),
    **dict.fromkeys(["west_east", "easting"], "x"),
}
_PROJECTED_NAMES = {
    "grid_latitude": "y",
    "grid_longitude": "x",
    **{f"projection_{way}{kind}_coordinate": way for way in "xy" for kind in ("", "_angular")},
}


def geographic_direction(name: Hashable, attrs: Attributes) -> str | None:
    """Return "y" if a coordinate is a latitude, "x" if it is a longitude, and otherwise None."""
    standard_name, unit = text(attrs, "standard_name").lower(), units.of(attrs)
    if standard_name in _PROJECTED_NAMES:
        return None
    if text(attrs, "units") and not (unit and unit.is_angle):
        return None
    named = _GEOGRAPHIC_NAMES.get(standard_name) or _GEOGRAPHIC_NAMES.get(str(name).lower())
    return (unit and unit.direction) or named


def claimed_direction(name: Hashable, attrs: Attributes) -> str | None:
    """Return "y" or "x" if a coordinate's name or attributes declare it a map axis, or None."""
    axis = text(attrs, "axis").lower()
    return (
        geographic_direction(name, attrs)
        or (_PROJECTED_NAMES | _GEOGRAPHIC_NAMES).get(text(attrs, "standard_name").lower())
        or (axis if axis in ("x", "y") else None)
        or (None if has_map_units(attrs) else _GEOGRAPHIC_NAMES.get(str(name).lower()))
    )


def has_map_units(attrs: Attributes) -> bool:
    """Return whether a coordinate is a length or an angle, or has no units at all."""
    return not text(attrs, "units") or units.of(attrs) is not None


def map_axes(
    dims: Sequence[Hashable], coordinates: Mapping[Any, Attributes], *, is_map: bool
) -> tuple[int | None, int | None]:
    """Return the indices of the north-south and east-west axes, with None for one not found.

    Axes are recognised by their coordinates. Dimension names alone, such as y and x, are used only
    if `is_map` says that the array is a map, since an ordinary picture has those names too.
    """
    ways = [claimed_direction(d, coordinates[d]) if d in coordinates else None for d in dims]
    named = [_DIMENSION_NAMES.get(name, name) for name in (str(dim).lower() for dim in dims)]

    def find(way: str) -> int | None:
        if way in ways:
            return ways.index(way)
        return named.index(way) if is_map and way in named and not ways[named.index(way)] else None

    return find("y"), find("x")


def in_array_order(
    dims: Sequence[Hashable], axes: Any, *, what: str = "x", **options: Any
) -> dict[str, Any]:
    """Replace the names in `axes` by sorted numbers, and reorder per-axis `options` to match."""
    names = list(axes) if is_sequence(axes) else [axes]
    if axes is None or all(isinstance(name, Integral) for name in names):
        return {"axes": axes, **options}
    if not all(name in dims for name in names) or len(set(names)) < len(names):
        is_named = dims and not any("/" in str(dim) for dim in dims)
        held = f"has {tuple(dims)}" if is_named else "has no names for its axes"
        raise ValueError(
            f"`axes={axes!r}` must name dimensions of {what}, each once; {what} {held}"
        )
    numbers = [dims.index(name) for name in names]
    order = sorted(range(len(numbers)), key=numbers.__getitem__)
    return {
        name: [value[i] for i in order]
        if is_sequence(value) and len(value) == len(order)
        else value
        for name, value in {"axes": numbers, **options}.items()
    }
