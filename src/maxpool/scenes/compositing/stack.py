"""Join the steps of all inputs into one source, in the order in which they compete."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from ...labels import dates, operations
from ...labels.coordinates import Coordinate
from ...labels.dates import Dates
from ...labels.description import NAME, Description, is_internal
from ...labels.layers import spelled
from ...reporting import Note
from ...selection import mosaics
from ...selection.options import Seen
from ...sources import views
from ...sources.source import Source
from .axes import Steps

STEP = "axis/step"


class Stack(NamedTuple):
    source: Source  # the steps, then any axes of bands, then the rows and columns
    parts: Sequence[Steps]  # the inputs
    over: Sequence[str]  # the names of what is reduced
    inputs: np.ndarray  # for each step, the number of its input
    chunks: np.ndarray  # for each step, a number that it shares with those decoded with it
    order: np.ndarray  # for each step, its place among the steps as they were given
    footprints: np.ndarray | None  # for each input of a mosaic: its top, left, bottom and right
    dates: Dates | None = None  # a row for each step, and a column for each band
    periods: Dates | None = None  # the start of each period, and the end of the last

    @property
    def edges(self) -> np.ndarray:
        """The step at which each period begins, and the end. Without periods, all are in one."""
        if self.dates is None or self.periods is None:
            return np.array([0, len(self.inputs)])
        return np.searchsorted(self.dates.ticks[:, 0], self.periods.ticks)

    @property
    def has_gaps(self) -> bool:
        """True if some pixel is covered by no step in some period."""
        if self.footprints is None:
            return not np.diff(self.edges).all()
        covering = {tuple(np.unique(self.inputs[a:b])) for a, b in pairwise(self.edges)}
        shape = self.source.shape[-2:]
        return any(mosaics.has_gaps(self.footprints[list(inputs)], shape) for inputs in covering)

    @property
    def step(self) -> Description:
        """What is true of every step, with only the bands of the result."""
        array, first = operations.reduced(self.source.description, STEP), self.parts[0]
        if first.table.shape[1] > first.band_count:
            bands = np.arange(first.band_count).reshape(tuple(first.sizes.values()))
            array = operations.selected(array, bands, list(first.sizes))
        return array

    def by_period(self, period: str) -> Stack:
        """Sort the steps by time. Steps of the same time stay in the order given."""
        assert self.dates
        order = np.argsort(self.dates.ticks[:, 0], kind="stable")
        source, array = self.source, self.source.description
        if (np.diff(order) < 0).any():
            layers = np.arange(array.layer_count).reshape(array.shape[:-2])
            source = views.selected(source, layers[order], array.dims[:-2])
        in_order = self.dates._replace(ticks=self.dates.ticks[order])
        return self._replace(
            source=source,
            inputs=self.inputs[order],
            chunks=self.chunks[order],
            order=order,
            dates=in_order,
            periods=in_order.period_bounds(period),
        )

    def as_seen(self, seen: Seen, note: Note) -> Stack:
        """Take over the stack's source, once the box and the shared masks are applied to it."""
        if self.footprints is None:
            return self._replace(source=seen.source)
        (top, left, _), (height, width) = seen.corner, seen.source.shape[-2:]
        block = slice(top, top + height), slice(left, left + width)
        places = mosaics.within_block(self.footprints, block, self.source.shape[-1])
        is_outside = np.asarray((places[:, :2] >= places[:, 2:]).any(axis=1))
        if is_outside.all():
            raise ValueError("`bbox` lies between the inputs, and holds a pixel of none of them")
        for part in compress(self.parts, is_outside.tolist()):
            note(f"`bbox` holds the centre of no pixel of {part.source.name}, so it is not read")
        return self._replace(source=seen.source, footprints=places)


def stacked(
    parts: Sequence[Steps], over: Sequence[str], footprints: np.ndarray | None, note: Note
) -> Stack:
    """Join inputs on one grid. If a band's scale differs between steps, the values are physical."""
    sizes, columns = parts[0].sizes, parts[0].table.shape[1]
    if columns > parts[0].band_count:  # further bands are read only to rank the steps
        sizes = {next(iter(sizes), "axis/band"): columns}
    pieces = [
        views.selected(part.source, part.table.reshape(-1, *sizes.values()), (STEP, *sizes))
        for part in parts
    ]
    source = views.concatenated(pieces)
    if source.description.scales_differ([STEP]):
        which = "the inputs" if parts[1:] else f"the bands of {source.name}"
        note(f"{which} differ in scale, so physical values are written")
        source = views.concatenated(list(map(views.physical, pieces)))
    inputs = np.repeat(np.arange(len(parts)), [len(part.table) for part in parts])
    chunks = np.concatenate([views.chunk_numbers(part.source, part.table[:, 0]) for part in parts])
    order = np.arange(len(inputs))
    return Stack(source, parts, over, inputs, chunks * len(parts) + inputs, order, footprints)


def dates_of(parts: Sequence[Steps], argument: str, note: Note) -> Dates:
    """Return the date of every step and band, which this `argument` needs."""
    each, by_name = [], {}
    for part in parts:
        name = part.source.name
        if times := dates.layer_dates(part.source.description, name):
            each.append(times._replace(ticks=times.ticks[part.table]))
        elif day := dates.date_in_name(name):
            each.append(dates.on_day(day, part.table.shape))
            by_name[name] = day
        else:
            raise ValueError(
                f"`{argument}` needs dates, and {name} has no CF or GRIB time, nor a date in its "
                "name such as 20240630, 2024-06-30 or A2024182"
            )
    together = dates.in_one_calendar([part.source.name for part in parts], each)
    if by_name:
        name, day = next(iter(by_name.items()))
        more = f"; {len(by_name)} inputs are dated so" if len(by_name) > 1 else ""
        note(f"{name} has no time of its own, so it is dated {day} by its name{more}")
    return together


def step_names(part: Steps, is_one_of_many: bool) -> list[str]:
    """Name each step of an input by its date, its other coordinates, its band or its file."""
    array, file, layers = part.source.description, part.source.name, part.table[:, 0]
    labels = {name: c for name, c in array.layer_coords.items() if name in part.reduced}
    if NAME in array.coords and set(array.coords[NAME].dims) & set(part.reduced):
        labels[NAME] = array.coords[NAME]
    columns = [
        spelled(name, Coordinate.of((STEP,), array.per_layer(c)[layers], c.attrs))
        for name, c in labels.items()
    ]
    is_dated = any(map(dates.is_time, labels.values()))
    prefix, numbers = f"{file} " * (is_one_of_many and not is_dated), array.layer_numbers
    axes = [dim for dim in array.layer_sizes if dim in part.reduced]

    def name(step: int, layer: int) -> str:
        if words := " ".join(column[step] for column in columns if column[step]):
            return prefix + words
        if len(axes) == 1 and axes != ["band"] and not is_internal(axes[0]):
            place = np.unravel_index(layer, array.shape[:-2])[array.dims.index(axes[0])]
            return f"{file} {axes[0]} {place}"
        return f"{file} band {numbers[layer]}" if axes or len(layers) > 1 else file

    return [name(step, layer) for step, layer in enumerate(layers.tolist())]
