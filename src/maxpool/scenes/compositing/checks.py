"""Check that the inputs of a composite belong together."""

from __future__ import annotations

from collections.abc import Sequence

from ...labels import dates, likeness
from ...labels.alignment import grid_difference
from ...labels.coordinates import Coordinate
from ...labels.description import Description, is_internal
from ...sources.source import Source
from .axes import Steps, station_dim


def check_same_grid(source: Source, first: Source, suggests_mosaic: bool = False) -> None:
    difference = grid_difference(source.grid_of(0), first.grid_of(0))
    if source.description.is_georeferenced != first.description.is_georeferenced:
        difference = difference or "only one of them is georeferenced"
    for name, ours in _station_labels(source.description).items():
        if not dates.are_equal(ours, first.description.coords.get(name, ours)):
            difference = difference or f"its {name} differs"
    if len({each.description.encoding.get("orientation") for each in (source, first)}) > 1:
        difference = difference or "EXIF turns the two photos in different ways"
    if difference:
        is_elsewhere = difference.startswith(("its size", "its origin"))
        if suggests_mosaic and is_elsewhere and first.description.georeferencing.transform:
            difference += "; give `mosaic=True` if the scenes cover different areas of one grid"
        raise ValueError(f"{source.name} is not on the grid of {first.name}: {difference}")


def _station_labels(array: Description) -> dict[str, Coordinate]:
    """Return the coordinates along the axis of stations or mesh faces, if the array has one."""
    dim = station_dim(array)
    return {name: c for name, c in array.coords.items() if c.dims == (dim,)}


def check_same_bands(part: Steps, first: Steps, pairs_by_position: bool) -> None:
    """Raise ValueError unless the input `part` has the same bands as the first input.

    With `pairs_by_position`, the bands are paired in order, so their coordinates, such as pressure
    levels, may differ between the two inputs.
    """
    name, other = part.source.name, first.source.name
    ours, theirs = _long_axes(part), _long_axes(first)
    if (ours[1:] and theirs[1:] and ours != theirs) or part.band_count != first.band_count:
        raise ValueError(
            f"a step of {name} has {_spelled(ours)}, and a step of {other} has {_spelled(theirs)}; "
            "choose with `band`, or name more axes in `over`"
        )
    arrays = part.source.description, first.source.description
    for key, coordinate in arrays[0].layer_coords.items():
        is_kept = {key, *coordinate.dims}.isdisjoint(part.reduced) and key != "band"
        if first.band_count > 1 and coordinate.dims and is_kept and key in arrays[1].layer_coords:
            one, another = _of_bands(part, key), _of_bands(first, key)
            if not pairs_by_position and one and another and not dates.are_equal(one, another):
                raise ValueError(
                    f"{name} differs from {other} in {key}, so their layers do not pair; "
                    f"name {key} in `over`, or pair them by position with `over='input'`"
                )


def _long_axes(part: Steps) -> list[tuple[str, int]]:
    return [(dim, size) for dim, size in part.sizes.items() if size > 1]


def _spelled(axes: Sequence[tuple[str, int]]) -> str:
    words = (f"{n} bands" if d == "band" or is_internal(d) else f"{n} along {d}" for d, n in axes)
    return " and ".join(words) or "1 band"


def _of_bands(part: Steps, name: str) -> Coordinate | None:
    """Return the coordinate `name` of the input `part`, with one value for each band.

    Return None if a band's value differs between the scenes that are compared, such as days.
    """
    array = part.source.description
    values = array.per_layer(name, part.table[:, : part.band_count])
    return Coordinate.of(("step", "band"), values, array.coords[name].attrs).collapsed(["step"])


def check_comparable(parts: Sequence[Steps], over: Sequence[str]) -> None:
    """Raise ValueError if the layers to be compared differ in unit, quantity, height or palette.

    `parts` has one entry for each input. `over` holds the axes that the user asked to reduce, along
    which the quantity may differ.
    """
    groups = [(part.source.description, part.table) for part in parts]
    advice = "choose layers of one kind with `band`, or name other axes in `over`"
    likeness.check_alike(groups, advice, over)
    likeness.check_same_level(groups, parts[0].reduced)
    palettes = {part.source.description.encoding.get("palette"): part.source.name for part in parts}
    if len(palettes) > 1:
        one, other = list(palettes.values())[:2]
        raise ValueError(
            f"{one} and {other} have different palettes, so their values mean different things"
        )
