"""Open the input files of `composite` or `zones`, and stack the layers to take the maximum over."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from ...arguments import Ints, flag, is_sequence, whole_numbers
from ...labels.coordinates import Coordinate
from ...labels.description import ALPHA, NAME, NUMBER, Description
from ...labels.named_dates import checked_pattern, date_in_path
from ...labels.periods import Every
from ...paths import Replacement, Replacements, replaced, replacements
from ...reporting import Note, SharedNotes, bad_usage
from ...selection import mosaics
from ...selection.options import Corner, Selection
from ...sources import views
from ...sources.source import Source
from ..arguments import positive_numbers
from ..batches import Opener
from . import axes, checks
from .stack import Stack, stacked


class Choice(NamedTuple):
    """The user's arguments that say which layers to take the maximum over, and per which period."""

    # The names of the axes to take the maximum over. If there are none, default axes are chosen.
    over: tuple[str, ...]
    every: Every | None
    dates: str | None
    band: Sequence[int] | None
    by: tuple[int, ...]
    band_each: tuple[Replacement, ...]
    mosaic: bool
    # True for the `zones` command. By default it takes the maximum over time, or over the input
    # files if they have no time axis, but never over the bands.
    is_for_zones: bool = False

    @classmethod
    def of(
        cls,
        *,
        over: str | Sequence[str] | None = None,
        every: str | None = None,
        year_start: int | None = None,
        dates: str | None = None,
        band: Ints | None = None,
        by: Ints | None = None,
        band_each: Replacements | None = None,
        mosaic: bool = False,
    ) -> Choice:
        with bad_usage():
            return cls(
                (*_axis_names(over), *[axes.DATES] * bool(every)),
                Every.of(every, year_start),
                checked_pattern(dates),
                None if band is None else positive_numbers("band", band),
                _ranking(by),
                replacements("band_each", band_each),
                flag("mosaic", mosaic),
            )

    @property
    def named_bands(self) -> tuple[int, ...]:
        """Return the band numbers that the user gave in the arguments `band` and `by`.

        The result is empty if `band_each` appends bands from other files, since the numbers then
        refer to the combined bands and not to those of one file.
        """
        return () if self.band_each else (*(self.band or ()), *self.by)


def _axis_names(over: str | Sequence[str] | None) -> list[str]:
    names: Any = over.split(",") if isinstance(over, str) else over if is_sequence(over) else ()
    if over is not None and not (names and all(isinstance(n, str) and n.strip() for n in names)):
        raise ValueError(f"`over` must be the name of an axis, or several, not {over!r}")
    return [name.strip() for name in names]


def _ranking(by: Ints | None) -> tuple[int, ...]:
    numbers = () if by is None else tuple(whole_numbers("by", by, 1))
    if by is not None and not len(set(numbers)) == len(numbers) in (1, 2):
        raise ValueError(f"`by` takes one band, or two different ones, not {list(numbers)}")
    return numbers


class Joined(NamedTuple):
    stack: Stack
    stored: Description  # the first input's metadata, with its axes in the file's own order
    corner: Corner  # the row and column of the uncropped raster at which the `bbox` crop begins


def joined(
    paths: Sequence[str],
    opened: Opener,
    selection: Selection,
    choice: Choice,
    note: Note,
    cleanup: ExitStack,
    *,
    needs_dates: bool,
) -> Joined:
    """Open the input files, crop and mask them, and stack the layers that are to be reduced.

    `selection` gives the crop and the masks. The layers' dates are read if `needs_dates` is set, or
    if `choice` asks for one result per calendar period. `cleanup` closes the files.
    """
    each, seen = selection.of_each_input if paths[1:] else selection, []
    notes = cleanup.enter_context(SharedNotes(note, len(paths)))
    stored = [_with_companions(path, opened, choice, notes.about(path), cleanup) for path in paths]
    for whole, path in zip(stored, paths, strict=True):
        source = axes.with_plane_last(whole, choice.over)
        seen.append(cleanup.enter_context(each.applied(source, path, notes.about(path))))
    stack = _stack([one.source for one in seen], choice, note)
    if paths[1:]:
        seen = [cleanup.enter_context(selection.shared.applied(stack.source, paths[0], note))]
        stack = stack.as_seen(seen[0], note)
    if choice.every or needs_dates:
        stack = stack.with_dates(choice.dates, note)
    elif axes.TIME in choice.over:
        # A file without a time axis is taken as a single time step. It must then have a date in its
        # path, and `date_in_path` raises an error if it has none.
        for part in stack.parts:
            if not axes.time_names(part.source.description, part.source.name):
                date_in_path(part.source.name, choice.dates)
    stack = stack.by_period(choice.every) if choice.every else stack
    return Joined(stack, stored[0].description, seen[0].corner)


def _with_companions(
    path: str, opened: Opener, choice: Choice, note: Note, cleanup: ExitStack
) -> Source:
    """Open an input, and append as further bands the files whose names are derived from its name.

    Each pair in `choice.band_each` replaces text in `path`, such as "B04" by "B08", to name one
    file.
    """
    source = cleanup.enter_context(opened(path, note))
    if not choice.band_each:
        return source
    sources = [source] + [
        cleanup.enter_context(opened(replaced("band_each", path, [change]), note))
        for change in choice.band_each
    ]
    names = [choice.band_each[0][0], *(new for _, new in choice.band_each)]
    pieces = [_as_bands(each, name, source) for each, name in zip(sources, names, strict=True)]
    for piece in pieces[1:]:
        checks.check_same_grid(piece, pieces[0])
        if piece.shape[1:] != pieces[0].shape[1:]:
            raise ValueError(f"{piece.name} and {source.name} do not have the same layers")
    whole = views.concatenated(pieces)
    array = whole.description.without_coords(ALPHA, NUMBER, "band")
    whole = whole._replace(description=array._replace(mask="each" if array.mask else ""))
    return views.transposed(whole, [*array.dims[1:-2], array.dims[0], *array.dims[-2:]])


def _as_bands(source: Source, name: str, first: Source) -> Source:
    """Return a view of `source` whose first axis is its bands, with its rows ordered as in `first`.

    If `source` has a single band without a name, the band is called `name`.
    """
    source = views.same_way_up(views.with_plane_last(source), first.grid_of(0))
    dims = source.description.dims
    if not source.description.has_names:
        source = views.bands(source, None, keep_axis=True)
    else:
        source = views.transposed(source, ["band", *(dim for dim in dims if dim != "band")])
    array = source.description
    if array.shape[0] == 1 and NAME not in array.coords:
        array = array.with_coords({NAME: Coordinate.of((), np.array(name.strip("_-. "), object))})
    return source._replace(description=array)


def _stack(sources: Sequence[Source], choice: Choice, note: Note) -> Stack:
    """Align the inputs on one raster grid, and stack the layers that the maximum is taken over.

    Those layers are the inputs' time steps, their bands or the files themselves, as `choice` says.
    """
    first, footprints = sources[0].grid_of(0), None
    sources = [views.same_way_up(each, first, only_if_equal=not choice.mosaic) for each in sources]
    if choice.mosaic and sources[1:]:
        sources, footprints = mosaics.on_one_grid(sources)
    if choice.is_for_zones:
        is_timed = any(axes.time_names(each.description, each.name) for each in sources)
        over = choice.over or (axes.TIME if is_timed else axes.INPUT,)
    else:
        over = choice.over or axes.default_axes(sources, bool(choice.by or choice.band_each))
    parts = [axes.steps_of(sources[0], over, choice.band, choice.by)]
    for source in sources[1:]:
        if footprints is None:
            checks.check_same_grid(source, sources[0], suggests_mosaic=not choice.is_for_zones)
        parts.append(axes.steps_of(source, over, choice.band, choice.by, parts[0]))
        checks.check_same_bands(parts[-1], parts[0], pairs_by_position=axes.INPUT in choice.over)
    checks.check_comparable(parts, choice.over)
    return stacked(parts, over, footprints, note)
