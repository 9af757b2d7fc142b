"""Check that the inputs of a composite belong together."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...labels import dates
from ...labels.alignment import grid_difference
from ...labels.attributes import text
from ...labels.coordinates import Coordinate
from ...labels.description import UNITS, Description, is_internal
from ...reporting import Note
from ...sources.source import Source
from .axes import Steps

_MOST_LISTED = 5


def check_same_grid(source: Source, first: Source) -> None:
    difference = grid_difference(source.grid_of(0), first.grid_of(0))
    if source.description.is_georeferenced != first.description.is_georeferenced:
        difference = difference or "only one of them is georeferenced"
    for name, ours in _station_labels(source.description).items():
        if not dates.are_equal(ours, first.description.coords.get(name, ours)):
            difference = difference or f"its {name} differs"
    if difference:
        raise ValueError(f"{source.name} is not on the grid of {first.name}: {difference}")


def _station_labels(array: Description) -> dict[str, Coordinate]:
    """Return the coordinates of stations or mesh faces, which take the place of a map."""
    is_line = is_internal(array.dims[-2])
    return {n: c for n, c in array.coords.items() if is_line and c.dims == array.dims[-1:]}


def check_same_bands(part: Steps, first: Steps, pairs_by_position: bool) -> None:
    """With `pairs_by_position`, the bands of two inputs may differ in their coordinates."""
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
    """Return a coordinate's value for each band, unless it changes from step to step."""
    array = part.source.description
    values = array.per_layer(name)[part.table[:, : part.band_count]]
    return Coordinate.of(("step", "band"), values, array.coords[name].attrs).collapsed(["step"])


def note_what_is_compared(parts: Sequence[Steps], note: Note) -> None:
    first = parts[0]
    if len(parts) == len(first.table) == 1:
        note(f"{first.source.name} gives one layer only, so the composite is a copy of it")
    arrays = [part.source.description for part in parts]
    for name, level in arrays[0].layer_coords.items():
        is_level = name == "level" or "positive" in level.attrs or text(level.attrs, "axis") == "Z"
        others = (array.coords.get(name, level) for array in arrays)
        if (
            is_level
            and name not in first.reduced
            and not all(dates.are_equal(level, c) for c in others)
        ):
            note(f"the inputs differ in {name} too, which is reduced with the rest")
    for what, of_layers in (("unit", _units), ("parameter", _parameters)):
        columns = [of_layers(p.source.description)[p.table[:, : p.band_count]] for p in parts]
        kinds = max(([*filter(None, dict.fromkeys(c))] for c in np.concatenate(columns).T), key=len)
        if len(kinds) > 1:
            listed = ", ".join(kinds[:_MOST_LISTED]) + ", ..." * (len(kinds) > _MOST_LISTED)
            note(
                f"the layers differ in {what} ({listed}), and are compared as bare numbers; "
                "choose like ones with `band`, or reduce one axis with `over`"
            )


def _units(array: Description) -> np.ndarray:
    return array.per_layer(UNITS).astype(object)


def _parameters(array: Description) -> np.ndarray:
    if "parameter" in array.layer_coords and not array.coords["parameter"].is_numeric:
        return array.per_layer("parameter").astype(object)
    return np.full(array.layer_count, text(array.attrs, "standard_name"), object)
