"""Join the steps of all inputs into one source, in the order in which they compete."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress, pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from ...labels import dates, dating, operations
from ...labels.coordinates import Coordinate
from ...labels.dates import Dates
from ...labels.description import NAME, Description, is_internal
from ...labels.layers import spelled
from ...labels.periods import Every, Periods
from ...reporting import Note
from ...selection import mosaics
from ...selection.options import Seen
from ...sources import views
from ...sources.source import Source
from ..arguments import optional_dates
from .axes import Steps

STEP = "axis/step"
# A result of more than `_FREE_CELLS` may be at most `_MOST_SPREAD` times as large as its inputs.
_FREE_CELLS, _MOST_SPREAD = 10**9, 100


class Stack(NamedTuple):
    """The time steps of all inputs, joined into one source. The first of tied steps wins."""

    source: Source  # has the axes (steps in reading order, any bands, rows, columns)
    parts: Sequence[Steps]  # the inputs
    over: Sequence[str]  # the names of the axes that are reduced
    inputs: np.ndarray  # for each step, the number of its input
    chunks: np.ndarray  # each step's chunk number; steps with equal numbers are decoded together
    order: np.ndarray  # each step's original position, before sorting by time
    footprints: np.ndarray | None  # for each input of a mosaic: its top, left, bottom and right
    dates: Dates | None = None  # a row for each step, and a column for each band
    periods: Periods | None = None
    # the step at each position of `source`, or None if the steps are read in the order of time
    reading: np.ndarray | None = None

    @property
    def edges(self) -> np.ndarray:
        """Return the step at which each period begins, and then the number of steps.

        A stack without periods counts as one period.
        """
        return self.periods.edges if self.periods else np.array([0, len(self.inputs)])

    @property
    def has_gaps(self) -> bool:
        """True if some pixel is covered by no step in some period."""
        if self.footprints is None:
            return not np.diff(self.edges).all()
        covering = {tuple(np.unique(self.inputs[a:b])) for a, b in pairwise(self.edges)}
        shape = self.source.shape[-2:]
        return any(mosaics.has_gaps(self.footprints[list(inputs)], shape) for inputs in covering)

    def check_not_mostly_empty(self) -> None:
        """Refuse a result whose empty space or periods would take far longer than its inputs."""
        shape, periods = self.source.shape, len(self.edges) - 1
        read = len(self.inputs) * prod(shape[-2:])
        if self.footprints is not None:
            sides = (self.footprints[:, 2:] - self.footprints[:, :2]).clip(0)
            read = sides.prod(axis=1, dtype=float)[self.inputs].sum()
        bands, written = self.parts[0].band_count, periods * prod(shape[-2:])
        if written * bands > max(_FREE_CELLS, _MOST_SPREAD * read * bands):
            size = f"{shape[-2]:,} x {shape[-1]:,} pixels" + f" in {periods:,} periods" * (
                periods > 1
            )
            raise ValueError(
                f"the inputs lie so far apart that the result, of {size}, would be almost empty; "
                f"for results of over {_FREE_CELLS:,} cells, the limit is {_MOST_SPREAD} times the "
                "cells of the inputs, so combine only inputs that are near each other"
            )

    @property
    def step(self) -> Description:
        """Return the description of a single step, with only the bands that the result has."""
        array, first = operations.reduced(self.source.description, STEP), self.parts[0]
        if first.table.shape[1] > first.band_count:
            bands = np.arange(first.band_count).reshape(tuple(first.sizes.values()))
            array = operations.selected(array, bands, list(first.sizes))
        return array

    def with_dates(self, pattern: str | None, note: Note) -> Stack:
        """Date every step and band. `pattern` is a strptime pattern for the inputs' paths."""
        sources = [part.source for part in self.parts]
        each = [
            dating.dates_of(part.source.description, part.source.name, pattern, part.table)
            for part in self.parts
        ]
        undated = [at for at, s in enumerate(sources) if not dates.time_name(s.description, s.name)]
        if undated and not pattern:
            name, day = sources[undated[0]].name, each[undated[0]].as_text()[0]
            more = f"; {len(undated)} inputs are dated in this way" if undated[1:] else ""
            note(f"{name} has no time of its own, so it is dated {day} by its name{more}")
        return self._replace(dates=dates.in_one_calendar([s.name for s in sources], each))

    def with_dates_if_known(self, pattern: str | None, note: Note) -> Stack:
        """Date the steps for a table of maxima, which can do without times."""
        if not self.dates:
            with optional_dates("maxima", pattern, note, are_expected=len(self.order) > 1):
                return self.with_dates(pattern, note)
        return self

    def by_period(self, every: Every) -> Stack:
        """Sort the steps by time. Steps of the same time stay in the order given.

        The times of several chunks may interleave, as those of an ensemble's members do. The steps
        of a chunk are still read together, so that it is decoded once.
        """
        assert self.dates
        periods = every.periods(self.dates.taken((slice(None), 0)))
        order = periods.order
        _, firsts, chunks = np.unique(self.chunks[order], return_index=True, return_inverse=True)
        reading = np.argsort(firsts[chunks], kind="stable")
        source, array = self.source, self.source.description
        if (np.diff(order[reading]) < 0).any():
            layers = np.arange(array.layer_count).reshape(array.shape[:-2])
            source = views.selected(source, layers[order[reading]], array.dims[:-2])
        return self._replace(
            source=source,
            inputs=self.inputs[order],
            chunks=self.chunks[order],
            order=order,
            dates=periods.stamps(self.dates.taken(order)),
            periods=periods,
            reading=reading if (np.diff(reading) < 0).any() else None,
        )

    def as_seen(self, seen: Seen, note: Note) -> Stack:
        """Return the stack after the box and the shared masks have been applied to it."""
        if self.footprints is None:
            return self._replace(source=seen.source)
        (top, left, _), (height, width) = seen.corner, seen.source.shape[-2:]
        block = slice(top, top + height), slice(left, left + width)
        places = mosaics.within_block(self.footprints, block, self.source.shape[-1])
        is_outside = np.asarray((places[:, :2] >= places[:, 2:]).any(axis=1))
        if is_outside.all():
            raise ValueError("`bbox` lies between the inputs, and holds a pixel of none of them")
        for part in compress(self.parts, is_outside.tolist()):
            note(f"`bbox` takes no pixel of {part.source.name}, so it is not read")
        return self._replace(source=seen.source, footprints=places)


def stacked(
    parts: Sequence[Steps], over: Sequence[str], footprints: np.ndarray | None, note: Note
) -> Stack:
    """Join inputs on one grid into a stack. If their scales differ, use physical values."""
    sizes, columns = parts[0].sizes, parts[0].table.shape[1]
    if columns > parts[0].band_count:  # The extra bands are read only to score the steps.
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


def step_names(part: Steps, is_one_of_many: bool) -> list[str]:
    """Name each step of an input by its date, its other coordinates, its band or its file."""
    array, file, layers = part.source.description, part.source.name, part.table[:, 0]
    labels = {name: c for name, c in array.layer_coords.items() if name in part.reduced}
    if NAME in array.coords and set(array.coords[NAME].dims) & set(part.reduced):
        labels[NAME] = array.coords[NAME]
    columns = [
        spelled(name, Coordinate.of((STEP,), array.per_layer(c, layers), c.attrs))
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
