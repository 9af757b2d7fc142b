"""The steps of all inputs as one source, in the order in which they compete."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...labels import dates
from ...labels.dates import Dates
from ...labels.layers import layer_names, layer_numbers, names_along
from ...reporting import Note
from ...selection import mosaics
from ...sources.source import Source
from ...sources.views.arranged import arranged, chunk_numbers
from ...sources.views.stacks import joined
from ...sources.views.values import physical
from .steps import Choice, Steps


class Layers(NamedTuple):
    source: Source  # steps, then any axes of bands, then rows and columns
    inputs: np.ndarray  # for each step, the number of its input
    chunks: np.ndarray  # for each step, a number that it shares with those decoded with it
    order: np.ndarray  # for each step, its place among them as they were given
    footprints: np.ndarray | None  # of each input of a mosaic: its top, left, bottom and right
    dates: Dates | None = None  # a row for each step, and a column for each band
    bounds: Dates | None = None  # of the periods

    @property
    def edges(self) -> np.ndarray:
        """The step at which each period begins, and the end. Without periods all are in one."""
        if self.dates is None or self.bounds is None:
            return np.array([0, len(self.inputs)])
        return np.searchsorted(self.dates.ticks[:, 0], self.bounds.ticks)

    @property
    def has_gaps(self) -> bool:
        """Whether in some period no step covers some pixel."""
        if self.footprints is None:
            return not np.diff(self.edges).all()
        periods = {tuple(np.unique(self.inputs[a:b])) for a, b in pairwise(self.edges)}
        shape = self.source.grid_shape
        return any(mosaics.has_gaps(self.footprints[list(own)], shape) for own in periods)

    def by_period(self, period: str) -> Layers:
        """In the order of time. Steps of one time stay in the order given."""
        assert self.dates
        order = np.argsort(self.dates.ticks[:, 0], kind="stable")
        source, shape = self.source, self.source.shape[:-2]
        if (np.diff(order) < 0).any():
            source = arranged(source, np.arange(np.prod(shape)).reshape(shape)[order])
        ordered = self.dates._replace(ticks=self.dates.ticks[order])
        bounds = ordered.period_bounds(period)
        inputs, chunks = self.inputs[order], self.chunks[order]
        return Layers(source, inputs, chunks, order, self.footprints, ordered, bounds)


def on_one_scale(parts: list[Steps], note: Note) -> list[Steps]:
    """The same, unless a band's scale differs between steps: then their physical values."""
    rows = {
        tuple(part.whole.packing[index * part.whole.scales_differ] for index in row)
        for part in parts
        for row in part.table[: None if part.whole.scales_differ else 1]
    }
    if len(rows) == 1:
        return parts
    which = "the inputs" if parts[1:] else f"the bands of {parts[0].whole.name}"
    note(f"{which} differ in scale, so physical values are written")
    return [part._replace(whole=physical(part.whole), step=physical(part.step)) for part in parts]


def layers_of(parts: Sequence[Steps], footprints: np.ndarray | None) -> Layers:
    first = parts[0]
    columns = first.table.shape[1]
    shape = first.step.shape[:-2] if columns == first.shown else (columns,)
    views = [arranged(part.whole, part.table.reshape(-1, *shape)) for part in parts]
    inputs = np.repeat(np.arange(len(parts)), [len(part.table) for part in parts])
    chunks = np.concatenate([chunk_numbers(part.whole, part.table[:, 0]) for part in parts])
    order = np.arange(len(inputs))
    return Layers(joined(views), inputs, chunks * len(parts) + inputs, order, footprints)


def dates_of(parts: Sequence[Steps], flag: str, note: Note) -> Dates:
    """For every step and band. The `flag` needs them."""
    found, named = [], {}
    for part in parts:
        name = part.whole.name
        if own := dates.layer_dates(part.whole):
            found.append(own._replace(ticks=own.ticks[part.table]))
        elif day := dates.date_in_name(name):
            found.append(dates.on_day(day, part.table.shape))
            named[name] = day
        else:
            raise ValueError(
                f"{flag} needs dates, and {name} has no CF or GRIB time, nor a date in its name "
                "such as 20240630, 2024-06-30 or A2024182"
            )
    together = dates.in_one_calendar([part.whole.name for part in parts], found)
    if named:
        name, day = next(iter(named.items()))
        more = f"; {len(named)} inputs are dated so" if len(named) > 1 else ""
        note(f"{name} has no time of its own, so it is dated {day} by its name{more}")
    return together


def step_names(parts: Sequence[Steps], choice: Choice) -> list[str]:
    """For each step as given: its date, its other coordinates or its description, or its file."""
    if not (choice.is_flat or choice.names_an_axis):
        return [part.whole.name for part in parts]
    return [name for part in parts for name in _names(part, choice, len(parts) > 1)]


def _names(part: Steps, choice: Choice, is_one_of_many: bool) -> list[str]:
    whole, indices = part.whole, part.table[:, 0]
    coordinates = {n: c for n, c in dates.layer_coordinates(whole).items() if n in part.folded}
    is_dated = any(map(dates.is_time, coordinates.values()))
    if choice.is_flat or (whole.metadata and "band" in part.folded):
        names = layer_names(whole)
    else:  # a scalar is spelled as an axis of one
        sizes = dict(zip(whole.dims, whole.shape[:-2], strict=False))
        for name in [name for name, own in coordinates.items() if not own.dims]:
            sizes[name], coordinates[name] = (
                1,
                coordinates[name].then(np.ravel)._replace(dims=(name,)),
            )
        names = names_along(sizes, coordinates) if whole.dims else [None] * whole.shape[0]
    if len(indices) == 1 and not choice.is_flat and not names[indices[0]]:
        return [whole.name]
    prefix, numbers = f"{whole.name} " * (is_one_of_many and not is_dated), layer_numbers(whole)
    has_axis = not choice.is_flat and choice.over in whole.dims and choice.over != "band"

    def counted(index: int) -> str:
        if not has_axis:
            return f"{whole.name} band {numbers[index]}"
        places = dict(zip(whole.dims, np.unravel_index(index, whole.shape[:-2]), strict=False))
        return f"{whole.name} {choice.over} {places[str(choice.over)]}"

    return [f"{prefix}{names[index]}" if names[index] else counted(index) for index in indices]
