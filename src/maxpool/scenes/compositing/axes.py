"""Decide which axes a composite reduces, and split each input into steps along them.

A step is one position along the reduced axes, such as one day. The steps compete for each pixel.
Every step has the same bands, which are the positions along the axes that stay.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ...labels import dates
from ...labels.axes import geographic_direction
from ...labels.dating import is_named_time
from ...labels.description import NAME, Description, check_layers, is_internal
from ...labels.layers import band_indices
from ...sources import views
from ...sources.source import Source

INPUT, TIME = "input", "time"
DATES = "all/dates"  # `every` reduces this pseudo-axis: all the axes along which the date changes.


class Steps(NamedTuple):
    """One input of a composite, split into the steps, such as days, that compete for each pixel."""

    source: Source  # the whole input, transposed so that its last two axes are the rows and columns
    # This holds indices of the input's 2-D layers. It has a row for each of the scenes that are
    # compared, such as days, and a column for each band.
    table: np.ndarray
    sizes: dict[str, int]  # the names and sizes of the axes that the result keeps as bands
    # These columns of `table` hold the bands that decide which scene wins a pixel (the option
    # `by`). Any of those bands that are not also in the output are the last columns of `table`.
    ranking: tuple[int, ...]
    # These name the axes, such as time, along which the maximum is taken, and their coordinates.
    reduced: tuple[str, ...]
    # These are the names of the input's bands, including any that were not chosen. The list is
    # empty if a band has no name.
    names: list[str]

    @property
    def band_count(self) -> int:
        return prod(self.sizes.values())


def with_plane_last(source: Source, over: Sequence[str]) -> Source:
    """Return a view of `source` whose last two axes are the rows and columns.

    If the file does not say which axes those are, use the last two that are neither a time axis nor
    among the axes to reduce, `over`.
    """
    array = source.description
    if array.map_dims or not array.has_names:
        return views.with_plane_last(source)
    times = [c.dims[0] for c in array.coords.values() if len(c.dims) == 1 and dates.is_time(c)]
    others = [dim for dim in array.dims if dim not in (*over, *times) and not is_named_time(dim)]
    return views.with_plane_last(source, others[-2:])


def station_dim(array: Description) -> str | None:
    """Return the dimension of stations or mesh faces, if those take the place of a map."""
    if array.dims[-2] == "axis/row":
        return array.dims[-1]
    for dim in array.dims[-2:]:
        along = {name: c for name, c in array.coords.items() if c.dims == (dim,)}
        ways = {geographic_direction(name, c.attrs) for name, c in along.items()}
        has_names = any(not c.is_numeric or "cf_role" in c.attrs for c in along.values())
        if ways >= {"x", "y"} or has_names or dim.lower().rstrip("s") in ("station", "site"):
            return dim
    return None


def default_axes(sources: Sequence[Source], keeps_bands: bool) -> tuple[str, ...]:
    """Choose the axes along which a composite takes the maximum, if the user names none.

    `keeps_bands` says that an option such as `by` refers to the bands. A single input's band axis
    is then not chosen.
    """
    if sources[1:]:
        return (TIME,) if _times_differ(sources) else (INPUT,)
    array, file = sources[0].description, sources[0].name
    axes = [dim for dim, size in array.layer_sizes.items() if size > 1]
    if "microscopy" in array.encoding and (planes := [dim for dim in axes if dim.lower() == "z"]):
        return tuple(planes)
    labels = {name: values for name, values in band_labels(array).items() if len(set(values)) > 1}
    if not {*(labels or axes)}.isdisjoint(time_names(array, file)):
        return (TIME,)
    if any(len(set(values)) < len(values) for values in labels.values()):
        axes = list(labels)
    if keeps_bands or not axes[1:]:
        return () if keeps_bands else tuple(axes)
    raise ValueError(
        f"{file} has the axes {' and '.join(axes)} besides its rows and columns; "
        "name those to reduce in `over`"
    )


def time_names(array: Description, file: str) -> tuple[str, ...]:
    """Return the name of the time coordinate, followed by the names of the axes it varies along.

    If the array has no time coordinate, return the axes that have a name such as "time".
    """
    if name := dates.time_name(array, file):
        return _with_axes(array, name)
    return tuple(filter(is_named_time, array.layer_sizes))


def _with_axes(array: Description, name: str) -> tuple[str, ...]:
    """Return the coordinate name `name`, followed by the axes along which that coordinate varies.

    Return only `name` if it is itself an axis, or a label of each band, such as a GRIB level.
    """
    is_plain = name in band_labels(array) or name in array.dims
    return (name,) if is_plain else (name, *array.coords[name].dims)


def _times_differ(sources: Sequence[Source]) -> bool:
    """Return True if all inputs have times of their own, and not all have the same."""
    seen = set()
    for source in sources:
        array = source.description
        if not (names := time_names(array, source.name)):
            return False
        if (time := array.coords.get(names[0])) is None:
            seen.add(repr(array.sizes[names[0]]))
        else:
            check_layers(prod(time.shape))
            seen.add(repr(dates.comparable(time).ravel().tolist()))
    return len(seen) > 1


def band_labels(array: Description) -> dict[str, list]:
    """Return the coordinates that label each band, such as time and level in a GRIB file.

    The result is empty unless "band" is the array's only axis besides rows and columns.
    """
    if list(array.layer_sizes) != ["band"]:
        return {}
    coords = array.layer_coords.items()
    return {name: c.values.tolist() for name, c in coords if c.dims and name != "band"}


def steps_of(
    source: Source,
    over: Sequence[str],
    band: Sequence[int] | None,
    by: Sequence[int],
    first: Steps | None = None,
) -> Steps:
    """Split an input into steps, such as days, which are compared to find each pixel's maximum.

    There is one step for each position along the axes `over`. `band` numbers the bands to keep, and
    `by` those whose values decide which step wins. If the first input, `first`, has the same band
    names in another order, this input's bands are reordered to match.
    """
    array = source.description
    reduced = tuple(dict.fromkeys(name for axis in over for name in _resolved(source, axis)))
    table: Any
    if "band" not in reduced and not band_labels(array).keys().isdisjoint(reduced):
        table = _by_labels(array, reduced)
        sizes = {"band": table.shape[1]} if table.shape[1] > 1 else {}
    else:
        sizes = {dim: size for dim, size in array.layer_sizes.items() if dim not in reduced}
        table = _ByAxes(array.layer_sizes, sizes)
    names = _band_names(array, table, reduced)
    if first and names != first.names and sorted(names) == sorted(set(first.names)):
        table = _part(table, range(table.shape[0]), list(map(names.index, first.names)))
    elif first and names and len(set(names)) == len(names) == len(first.names):
        for at in _picked(source, table, band)[1]:
            if names[at] != first.names[at] and (
                names[at] in first.names or first.names[at] in names
            ):
                raise ValueError(
                    f"band {at + 1} is {names[at]} in {source.name} and {first.names[at]} in "
                    f"{first.source.name}, and they do not have the same bands to pair by name"
                )
    rows, columns = _picked(source, table, band)
    if band is not None and table.shape[1] > 1:
        sizes = {views.band_dim(array, list(sizes)): len(columns)} if columns[1:] else {}
    check_layers(len(columns))
    ranked = _columns(source, table.shape, by, "by")
    columns = [*columns, *(column for column in ranked if column not in columns)]
    table = _part(table, rows, columns)
    if (table < 0).any():
        raise ValueError(
            f"the steps of {source.name} along {' and '.join(reduced)} do not all have the same "
            "bands; choose with `band`"
        )
    return Steps(source, table, sizes, tuple(map(columns.index, ranked)), reduced, names)


def _part(table: Any, rows: Sequence[int], columns: Sequence[int]) -> np.ndarray:
    check_layers(len(rows) * len(columns))
    down = np.arange(len(rows)) if isinstance(rows, range) else np.array(rows)
    return table[down[:, None], np.array(columns)]


def _band_names(array: Description, table: Any, reduced: Sequence[str]) -> list[str]:
    """Return a name for each band, by which the bands of different inputs can be paired.

    A name joins the band's coordinates, such as its level, with its name in the file. Times and the
    `reduced` axes are left out. The list is empty unless every band gets a name.
    """
    coords = array.layer_coords
    keys = [key for key, c in coords.items() if c.dims and key != "band" and not dates.is_time(c)]
    keys = [key for key in keys if key not in reduced and set(coords[key].dims).isdisjoint(reduced)]
    # Use the bands' own names too, except in GRIB files (which have a "parameter"). A GRIB field's
    # name includes its time, so the same band would be named differently in each file.
    keys += [NAME] * ("parameter" not in keys)
    if array.coords.keys().isdisjoint(keys):
        return []
    if isinstance(table, _ByAxes):
        table = _part(table, [table.shape[0] - 1], range(table.shape[1]))
    columns = (array.per_layer(key, table.max(axis=0)).tolist() for key in keys)
    names = [" ".join(map(str, words)).strip() for words in zip(*columns, strict=True)]
    return names if all(names) else []


class _ByAxes:
    """A lazy table of the indices of an array's 2-D layers.

    It has a column for each position along the `kept` axes, and a row for each position along the
    other axes. It computes only the entries that are asked for, since a file may declare billions
    of layers.
    """

    def __init__(self, sizes: dict[str, int], kept: dict[str, int]) -> None:
        self._sizes = sizes
        self._moved = {dim: size for dim, size in sizes.items() if dim not in kept} | kept
        self.shape = prod(sizes.values()) // prod(kept.values()), prod(kept.values())

    def __getitem__(self, at: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        return views.renumbered(at[0] * self.shape[1] + at[1], self._moved, self._sizes)

    def places_of(self, layers: Sequence[int]) -> np.ndarray:
        """Return the row-major positions in this table of the entries that equal `layers`."""
        return views.renumbered(np.array(layers), self._sizes, self._moved)


def _resolved(source: Source, name: str) -> tuple[str, ...]:
    """Return the axes and coordinates of `source` that are reduced when the user asks for `name`.

    For example, "time" may stand for a coordinate "valid_time" and the axis along which it varies.
    """
    array, file = source.description, source.name
    # In a forecast, the date varies along two axes: start time and lead time. If one of them is
    # called "time", then `over="time"` reduces only that axis, and not both.
    is_an_axis = name == TIME and array.layer_sizes.get(TIME, 0) > 1
    if name in (TIME, DATES) and (times := time_names(array, file)):
        return (TIME,) if is_an_axis else times
    if name in array.layer_sizes or name in array.layer_coords:
        return _with_axes(array, name)
    is_one_step = name == "band" and not array.layer_sizes and array.has_names
    if name in (INPUT, TIME, DATES) or is_one_step:
        return ()
    problem = f"has {name} as its rows or columns" if name in array.dims else f"has no axis {name}"
    names = [dim for dim in (*array.layer_sizes, *band_labels(array)) if not is_internal(dim)]
    raise ValueError(f"{file} {problem}; `over` may be one of: {', '.join([*names, INPUT])}")


def _by_labels(array: Description, reduced: Sequence[str]) -> np.ndarray:
    """Arrange a flat list of bands, such as GRIB fields, in a table of band indices.

    The table has a row for each value of the `reduced` labels, such as time, and a column for each
    combination of the other labels. An absent field is -1. Fields whose labels are all equal, such
    as the members of an ensemble, get separate columns.
    """
    labels = band_labels(array)
    steps = list(zip(*(values for name, values in labels.items() if name in reduced), strict=True))
    kinds = [
        values
        for name, values in labels.items()
        # Skip a numeric label that is the same for all fields of one time step, such as a
        # forecast's lead time. It describes the time step, and does not identify a band.
        if name not in reduced
        and not (
            array.coords[name].is_numeric
            and len(set(zip(steps, values, strict=True))) == len(set(steps))
        )
    ]
    rows: dict[object, int] = {}
    columns: dict[object, int] = {}
    seen: Counter[object] = Counter()
    places = []
    for step, *kind in zip(steps, *kinds, strict=True):
        seen[step, tuple(kind)] += 1
        band = (*kind, seen[step, tuple(kind)])
        places.append((rows.setdefault(step, len(rows)), columns.setdefault(band, len(columns))))
    table = np.full((len(rows), len(columns)), -1)
    table[tuple(np.transpose(places))] = range(len(places))
    is_one_kind = len(set(zip(*kinds, strict=True))) < 2
    return np.arange(len(places))[:, None] if is_one_kind and (table < 0).any() else table


def _picked(
    source: Source, table: Any, numbers: Sequence[int] | None
) -> tuple[Sequence[int], Sequence[int]]:
    """Return the rows and columns of `table` that the user's band `numbers` select.

    `table` lists the input's 2-D layers, with a row for each scene to compare and a column for each
    band. Normally, number 2 means the second band of every scene. If a number exceeds the bands of
    a scene, or each scene has only one band, it means the second layer of the whole input.
    """
    height, width = shape = table.shape
    if numbers is None:
        return range(height), range(width)
    if height == 1 or (width > 1 and max(numbers) <= width):
        return range(height), _columns(source, shape, numbers, "band")
    layers = band_indices(source.description, numbers, source.name)
    if isinstance(table, _ByAxes):
        places = table.places_of(layers)
    else:
        places = np.argsort(table, axis=None)[(table < 0).sum() :][layers]
    rows, columns = (list(dict.fromkeys(at.tolist())) for at in np.divmod(places, width))
    if len(rows) * len(columns) != len(set(numbers)):
        raise ValueError(
            f"{source.name} has {height} steps to compare, each with {width} bands, and `band` "
            f"does not choose the same bands in every step; give numbers from 1 to {width} to "
            "choose those bands in all steps"
        )
    return (places.tolist() if width == 1 else rows), columns


def _columns(
    source: Source, shape: tuple[int, int], numbers: Sequence[int], argument: str
) -> list[int]:
    """Convert the user's band `numbers`, counted from 1, to column indices of a table of layers.

    The table's `shape` is (scenes to compare, bands in each). `argument` names the option in
    errors.
    """
    if shape[0] == 1:
        return band_indices(source.description, numbers, source.name, argument)
    if max(numbers, default=0) > shape[1]:
        raise ValueError(
            f"`{argument}={max(numbers)}` is not a band of {source.name}, "
            f"whose steps have only {shape[1]} each"
        )
    return [number - 1 for number in numbers]
