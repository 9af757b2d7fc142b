"""Stack the images of all inputs, such as their time steps, for a per-pixel maximum.

Each image in the stack is called a step. Their order matters, since the first one wins a tie.
"""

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
# A result with more than `_FREE_CELLS` cells is refused as mostly empty if it also has more than
# `_MOST_SPREAD` times as many cells as its inputs.
_FREE_CELLS, _MOST_SPREAD = 10**9, 100


class Stack(NamedTuple):
    """The images of all inputs, such as time steps, stacked for a per-pixel maximum.

    Each image is called a step. If several hold the maximum, the first of them wins.
    """

    # The stacked images. Its axes are the image (in the order of reading), any bands, rows and
    # columns.
    source: Source
    parts: Sequence[Steps]  # the inputs
    over: Sequence[str]  # the names of the axes that are reduced
    inputs: np.ndarray  # for each image in the stack: the index in `parts` of its input
    # For each image in the stack: the number of the storage chunk that holds it. Images in one
    # chunk are decoded together.
    chunks: np.ndarray
    # For each image in the stack: its position before the stack was sorted by time.
    order: np.ndarray
    # For a mosaic: each input's top, left, bottom and right in pixels of the common grid. Otherwise
    # None.
    footprints: np.ndarray | None
    dates: Dates | None = None  # the date of each image (rows) and band (columns)
    periods: Periods | None = None
    # For each image in `source`: its rank in time order. This is None if `source` is itself in time
    # order.
    reading: np.ndarray | None = None

    @property
    def edges(self) -> np.ndarray:
        """Return the index of the first image of each time period, followed by the image count.

        A stack that is not divided into periods counts as one period.
        """
        return self.periods.edges if self.periods else np.array([0, len(self.inputs)])

    @property
    def has_gaps(self) -> bool:
        """True if, in some time period, there is a pixel that none of the images covers."""
        if self.footprints is None:
            return not np.diff(self.edges).all()
        covering = {tuple(np.unique(self.inputs[a:b])) for a, b in pairwise(self.edges)}
        shape = self.source.shape[-2:]
        return any(mosaics.has_gaps(self.footprints[list(inputs)], shape) for inputs in covering)

    def check_not_mostly_empty(self) -> None:
        """Raise ValueError if the result is huge and has far more cells than the inputs together.

        That happens if the inputs lie far apart in space or time, so that most of the result is
        empty.
        """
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
        """Describe one image of the stack, without the bands that are read only for ranking."""
        array, first = operations.reduced(self.source.description, STEP), self.parts[0]
        if first.table.shape[1] > first.band_count:
            bands = np.arange(first.band_count).reshape(tuple(first.sizes.values()))
            array = operations.selected(array, bands, list(first.sizes))
        return array

    def with_dates(self, pattern: str | None, note: Note) -> Stack:
        """Return the stack with a date for each band of each image.

        `pattern` is a strptime pattern for finding a date in an input's path.
        """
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
        """Add the date of each image if it can be found, and otherwise return the stack unchanged.

        This is for the table of maxima, in which dates are optional.
        """
        if not self.dates:
            with optional_dates("maxima", pattern, note, are_expected=len(self.order) > 1):
                return self.with_dates(pattern, note)
        return self

    def by_period(self, every: Every) -> Stack:
        """Sort the stack's images by time, and group them into the periods that `every` defines.

        Images with equal times keep their order. The images of one storage chunk are still read
        together, so that it is decoded only once, even if their times interleave with another
        chunk's, as those of an ensemble's members do.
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
        """Replace the stack's cells by `seen`, which holds them after cropping and masking.

        For a mosaic, the inputs' positions are adjusted to the cropped grid.
        """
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
    """Stack the images of inputs that share a grid along a new first axis.

    If the images differ in scale or offset, they are converted to physical values to be comparable.
    """
    sizes, columns = parts[0].sizes, parts[0].table.shape[1]
    if columns > parts[0].band_count:
        # Some bands are read only to decide which image wins at each pixel, and are not written.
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
    """Label each image (step) of the input `part` by its date, coordinates, band or file name."""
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
