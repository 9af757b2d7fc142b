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
    """One input, split into steps."""

    source: Source  # a view of the whole input, with its rows and columns last
    table: np.ndarray  # the indices of its layers: a row for each step, a column for each band
    sizes: dict[str, int]  # the names and sizes of the axes that the result keeps as bands
    # The columns of `table` that `by` names. Bands that are read only for `by` come last.
    ranking: tuple[int, ...]
    reduced: tuple[str, ...]  # the names of the axes and coordinates that tell its steps apart
    names: list[str]  # the names of all of a step's bands; empty unless every band has one

    @property
    def band_count(self) -> int:
        return prod(self.sizes.values())


def with_plane_last(source: Source, over: Sequence[str]) -> Source:
    """Move the rows and columns to the end.

    If there is no map, the last two axes that are neither time nor in `over` take their place.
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
    """Choose the axes that a composite reduces when the user gives no `over`.

    With `keeps_bands`, a single input's bands are not reduced, since another option needs them.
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
    """Return the names of the time coordinate and of its axes, or of an axis that is named time."""
    if name := dates.time_name(array, file):
        return _with_axes(array, name)
    return tuple(filter(is_named_time, array.layer_sizes))


def _with_axes(array: Description, name: str) -> tuple[str, ...]:
    """Return `name` and its coordinate's axes, or only `name` for an axis or a band label."""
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
    """Return each band's time, level and so on, if the bands are a list of fields as in GRIB."""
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
    """Split an input into the steps along `over` and the bands of each step.

    If `first` has the same band names in another order, the bands are reordered to match it.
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
    """Name the bands of a step by their own names, and by their coordinates other than time."""
    coords = array.layer_coords
    keys = [key for key, c in coords.items() if c.dims and key != "band" and not dates.is_time(c)]
    keys = [key for key in keys if key not in reduced and set(coords[key].dims).isdisjoint(reduced)]
    keys += [NAME] * ("parameter" not in keys)  # Skip a GRIB field's name, which includes its time.
    if array.coords.keys().isdisjoint(keys):
        return []
    if isinstance(table, _ByAxes):
        table = _part(table, [table.shape[0] - 1], range(table.shape[1]))
    columns = (array.per_layer(key, table.max(axis=0)).tolist() for key in keys)
    names = [" ".join(map(str, words)).strip() for words in zip(*columns, strict=True)]
    return names if all(names) else []


class _ByAxes:
    """A lazy table of layer indices, with a row for each step and a column for each `kept` band.

    It computes only the entries that are asked for, since a file may declare billions of layers.
    """

    def __init__(self, sizes: dict[str, int], kept: dict[str, int]) -> None:
        self._sizes = sizes
        self._moved = {dim: size for dim, size in sizes.items() if dim not in kept} | kept
        self.shape = prod(sizes.values()) // prod(kept.values()), prod(kept.values())

    def __getitem__(self, at: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        return views.renumbered(at[0] * self.shape[1] + at[1], self._moved, self._sizes)

    def places_of(self, layers: Sequence[int]) -> np.ndarray:
        """Return where these layers are in the flattened table."""
        return views.renumbered(np.array(layers), self._sizes, self._moved)


def _resolved(source: Source, name: str) -> tuple[str, ...]:
    """Return the axes and coordinates of one input that a name in `over` stands for."""
    array, file = source.description, source.name
    # Forecasts are dated by start time plus lead time. There, "time" means the axis of start
    # times alone, and not every axis along which the date changes.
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
    """Lay out a list of fields as steps and bands, with -1 where a step lacks a band.

    Fields with equal labels, such as the members of an ensemble, become separate bands.
    """
    labels = band_labels(array)
    steps = list(zip(*(values for name, values in labels.items() if name in reduced), strict=True))
    kinds = [
        values
        for name, values in labels.items()
        # A number that is fixed by the step, such as a forecast's lead time, does not tell bands
        # apart.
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
    """Return the rows (steps) and columns (bands) of `table` that the band `numbers` choose.

    Normally, number 2 means the second band of each step. If a number is too large for that, or if
    a step has only one band, the numbers count all the layers of the input.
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
            f"`band` has to choose the same bands in every step of {source.name}; "
            f"1 to {width} are the bands of each"
        )
    return (places.tolist() if width == 1 else rows), columns


def _columns(
    source: Source, shape: tuple[int, int], numbers: Sequence[int], argument: str
) -> list[int]:
    """Convert band `numbers` to columns of a table of steps that has this `shape`."""
    if shape[0] == 1:
        return band_indices(source.description, numbers, source.name, argument)
    if max(numbers, default=0) > shape[1]:
        raise ValueError(
            f"`{argument}={max(numbers)}` is not a band of {source.name}, "
            f"whose steps have only {shape[1]} each"
        )
    return [number - 1 for number in numbers]
