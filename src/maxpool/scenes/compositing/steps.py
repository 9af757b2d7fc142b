"""One input as a run of steps, which compete, each with the same bands, which do not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from ...formats.metadata import CFMetadata
from ...labels import dates
from ...labels.layers import layer_numbers
from ...sources.source import Source
from ...sources.views.bands import bands, upright

TIME = "time"


class Choice(NamedTuple):
    """What the caller has asked to fold."""

    over: str | None
    every: str | None
    band: Sequence[int] | None
    by: Sequence[int] | None
    is_flat: bool  # whether every layer of an input is a step

    @property
    def names_an_axis(self) -> bool:
        return bool(self.over or self.every)


class Steps(NamedTuple):
    whole: Source  # with its rows and columns last
    table: np.ndarray  # of its layers' indices: a row for each step, and a column for each band
    shown: int  # the columns of the output. Any others are read only to rank the steps.
    ranking: tuple[int, ...]  # the columns of --by
    folded: tuple[str, ...]  # the axes and coordinates that tell the steps apart
    step: Source  # describes the shown bands of one step


def with_plane_beside(source: Source, choice: Choice) -> Source:
    """Where the file does not say which are rows and columns, they are not what is to be folded."""
    if source.map_axes or not (choice.names_an_axis and source.cf and source.dims):
        return source
    folded = {choice.over}
    if choice.every or choice.over == TIME:
        times = (own for own in source.cf.coordinates.values() if len(own.dims) == 1)
        folded |= {own.dims[0] for own in times if dates.is_time(own)}
    others = [at for at, dim in enumerate(source.dims) if dim not in folded]
    if len(others) == len(source.dims):
        return source
    if len(others) < 2:
        raise ValueError(
            f"{source.name} has the axes ({', '.join(source.dims)}), and a composite needs rows "
            "and columns beside the folded one; for series, call maxpool.segment_max_pool"
        )
    return source._replace(map_axes=(others[-2], others[-1]))


def with_plane_last(source: Source) -> Source:
    """A line becomes one row."""
    ndim = len(source.shape)
    if ndim == 1:
        return bands(source)
    return source if source.map_axes == (ndim - 2, ndim - 1) else upright(source)


def steps_of(whole: Source, choice: Choice) -> Steps:
    indices, axes = np.arange(len(layer_numbers(whole))), whole.dims[:-2]
    if choice.is_flat:
        folded, grid = (*axes, *_varying(whole)), indices[:, None]
    elif not choice.names_an_axis:
        folded, grid = (), indices[None]
    else:
        folded = _folded(whole, choice)
        grid = _by_labels(whole, folded) if _lists(whole, folded) else _by_axes(whole, folded)
    rows, columns = _picked(whole, grid, choice.band)
    shown = len(columns)
    ranked = _columns(whole, grid, "--by", choice.by or ())
    columns += [column for column in dict.fromkeys(ranked) if column not in columns]
    table = grid[np.ix_(rows, columns)]
    if (table < 0).any():
        raise ValueError(
            f"the steps of {whole.name} along {' and '.join(folded)} do not all have the same "
            "bands; choose with --band"
        )
    numbers = np.asarray(layer_numbers(whole))[table[0, :shown]].tolist()
    step = bands(whole, numbers)
    has_axes = choice.names_an_axis or (whole.microscopy and choice.band is None)
    if choice.is_flat or (has_axes and axes and not _lists(whole, folded)):
        step = _without_axes(whole, step, folded, choice.band and columns[:shown])
    elif step.cf:
        step = step._replace(cf=_true_of_every_step(whole, step.cf, table[:, :shown], folded))
    return Steps(whole, table, shown, tuple(map(columns.index, ranked)), folded, step)


def labels(whole: Source) -> dict[str, np.ndarray]:
    """For bands that list fields, as in GRIB: each one's time, level and so on."""
    if whole.dims[:-2] != ("band",):
        return {}
    found = dates.layer_coordinates(whole).items()
    return {name: c.load() for name, c in found if c.dims and name != "band"}


def _varying(whole: Source) -> list[str]:
    return [name for name, values in labels(whole).items() if len(np.unique(values)) > 1]


def _lists(whole: Source, folded: Sequence[str]) -> bool:
    return "band" not in folded and not labels(whole).keys().isdisjoint(folded)


def _folded(whole: Source, choice: Choice) -> tuple[str, ...]:
    """An input that is one step has no axis among them."""
    axes, coordinates, over = whole.dims[:-2], dates.layer_coordinates(whole), choice.over

    def along(name: str) -> tuple[str, ...]:
        return (name,) if name in labels(whole) else (name, *coordinates[name].dims)

    folded: tuple[str, ...] = ()
    if choice.every or (over == TIME and over not in axes):
        if name := dates.time_name(whole):
            folded = along(name)
        elif TIME in axes or dates.date_in_name(whole.name):
            folded = (TIME,)
    if over in axes:
        folded += (over,)
    elif over in coordinates and (over != TIME or not folded):
        folded += along(over)
    elif over and not (folded and over == TIME) and not (over == "band" and whole.metadata):
        names = ", ".join(dict.fromkeys([*axes, *labels(whole)]))
        problem = f"has no axis {over}" + ", and no date in its name" * (over == TIME)
        problem = f"has {over} as its rows or columns" if over in whole.dims else problem
        has = f"--over may be one of: {names}" if names else "it has no other named axis"
        raise ValueError(f"{whole.name} {problem}; {has}")
    return tuple(dict.fromkeys(folded))


def _by_axes(whole: Source, folded: Sequence[str]) -> np.ndarray:
    sizes = whole.shape[:-2]
    moved = [at for at, dim in enumerate(whole.dims[:-2]) if dim in folded]
    indices = np.moveaxis(np.arange(prod(sizes)).reshape(sizes), moved, range(len(moved)))
    return indices.reshape(prod(sizes[at] for at in moved), -1)


def _by_labels(whole: Source, folded: Sequence[str]) -> np.ndarray:
    """With -1 where a step lacks a band. Fields of equal labels, as of an ensemble, are bands."""
    known = {name: values.tolist() for name, values in labels(whole).items()}
    steps = list(zip(*(values for name, values in known.items() if name in folded), strict=True))
    kinds = [values for name, values in known.items() if name not in folded]
    rows: dict[object, int] = {}
    columns: dict[object, int] = {}
    seen: Counter[object] = Counter()
    places = []
    for step, *kind in zip(steps, *kinds, strict=True):
        seen[step, tuple(kind)] += 1
        band = (*kind, seen[step, tuple(kind)])
        places.append((rows.setdefault(step, len(rows)), columns.setdefault(band, len(columns))))
    grid = np.full((len(rows), len(columns)), -1)
    grid[tuple(np.transpose(places))] = range(len(places))
    is_one_kind = len(set(zip(*kinds, strict=True))) < 2
    return np.arange(len(places))[:, None] if is_one_kind and (grid < 0).any() else grid


def _picked(
    whole: Source, grid: np.ndarray, numbers: Sequence[int] | None
) -> tuple[list[int], list[int]]:
    """Rows and columns. Numbers beyond the bands of a step count all the layers of the input."""
    height, width = grid.shape
    if numbers is None:
        return list(range(height)), list(range(width))
    if height == 1 or (width > 1 and max(numbers) <= width):
        return list(range(height)), _columns(whole, grid, "--band", numbers)
    places = np.argsort(grid, axis=None)[(grid < 0).sum() :][_indices(whole, "--band", numbers)]
    rows, columns = (list(dict.fromkeys(at.tolist())) for at in np.divmod(places, width))
    if len(rows) * len(columns) != len(set(numbers)):
        raise ValueError(
            f"--band has to choose the same bands in every step of {whole.name}; "
            f"1 to {width} are the bands of each"
        )
    return (places.tolist() if width == 1 else rows), columns


def _columns(whole: Source, grid: np.ndarray, flag: str, numbers: Sequence[int]) -> list[int]:
    if len(grid) == 1:
        return _indices(whole, flag, numbers)
    if max(numbers, default=0) > grid.shape[1]:
        raise ValueError(
            f"{flag} {max(numbers)} is not a band of a step of {whole.name}, "
            f"which has {grid.shape[1]}"
        )
    return [number - 1 for number in numbers]


def _indices(whole: Source, flag: str, numbers: Sequence[int]) -> list[int]:
    known = layer_numbers(whole)
    index = {number: at for at, number in enumerate(known)}
    for number in numbers:
        if number not in index:
            choice = f"bands {known[0]} to {known[-1]}" if known[1:] else f"band {known[0]}"
            raise ValueError(f"{flag} {number} is not a band of data; {whole.name} has {choice}")
    return [index[number] for number in numbers]


def _without_axes(
    whole: Source, flat: Source, folded: Sequence[str], columns: Sequence[int] | None
) -> Source:
    """A step with the other axes of `whole`, or its `columns` of them. `flat` has it as bands."""
    kept = [at for at, dim in enumerate(whole.dims) if dim not in folded]
    if not whole.dims:
        return flat
    dims, cf = tuple(whole.dims[at] for at in kept), whole.cf
    if cf:
        own = cf.coordinates.items()
        true = {n: c for n, c in own if n not in folded and set(c.dims) <= set(dims)}
        cf = cf._replace(dims=tuple(dim for dim in cf.dims if dim in dims), coordinates=true)
    step = flat._replace(
        shape=tuple(whole.shape[at] for at in kept),
        chunks=None,
        dims=dims,
        map_axes=(len(dims) - 2, len(dims) - 1),
        band_numbers=whole.band_numbers if dims == whole.dims else (),
        cf=cf,
        microscopy=whole.microscopy,
    )
    if columns and len(layer_numbers(step)) > 1:
        picks = [layer_numbers(step)[column] for column in columns]
        picked = bands(step._replace(metadata=None, packing=flat.packing[:1]), picks)
        step = picked._replace(metadata=flat.metadata, packing=flat.packing)
    return step


def _true_of_every_step(
    whole: Source, cf: CFMetadata, table: np.ndarray, folded: Sequence[str]
) -> CFMetadata:
    varying = {name for name, own in labels(whole).items() if (own[table] != own[table[0]]).any()}
    own = cf.coordinates.items()
    return cf._replace(coordinates={n: c for n, c in own if n not in (*folded, *varying)})
