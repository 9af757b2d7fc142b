"""Say what maxpool sees in a file, without reading any of its cells."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ..formats.options import Nodata, ReadOptions
from ..formats.registry import open_source
from ..labels import dates as cf_dates
from ..labels import dating
from ..labels.alignment import crs_name, spelled
from ..labels.coordinates import Coordinate
from ..labels.description import (
    BOUNDS,
    LON,
    NAME,
    OFFSET,
    SCALE,
    SPACING,
    UNITS,
    Description,
    is_internal,
)
from ..labels.layers import layer_names
from ..labels.named_dates import NoDateError, checked_pattern
from ..paths import StrPath, path_list
from ..reporting import ChoiceError, Progress, bad_usage, ignore
from ..sources.source import Source
from ..storage.location import printable
from ..storage.scope import job_scope
from .arguments import notes

_MOST_BANDS, _LAST_BANDS = 200, 3  # a longer list of bands shows only its two ends


@job_scope()
def info(
    input: StrPath,
    *,
    variable: str | None = None,
    nodata: Nodata = None,
    scale: float | None = None,
    offset: float | None = None,
    stored: bool = False,
    dates: str | None = None,
    quiet: bool = False,
    progress: Progress = ignore,
) -> str:
    """Describe each array of a file as text: its axes, units, packing, dates, position and bands.

    Args:
        input: A path or a URL.
        variable: Describe only this array, of a file that has several.
        nodata, scale, offset, stored: How to read the file; see `maxpool.scenes`.
        dates: As in `composite`.
    """
    path, note = path_list([input])[0], notes(quiet)
    reading = ReadOptions.of(variable, nodata, scale, offset, stored)
    with bad_usage():
        pattern = checked_pattern(dates)

    def described(name: str | None) -> str:
        with open_source(path, note, reading._replace(variable=name), any_size=True) as source:
            facts = [("array", name or source.description.name), *_facts(source, pattern)]
        return "".join(f"{key + ':':<9} {printable(text)}\n" for key, text in facts if text)

    def described_or_refused(name: str) -> str:
        try:
            return described(name)
        except (OSError, ValueError) as error:
            # Show the error in place of this array's summary, so that the file's other arrays are
            # still described.
            return f"{'array:':<10}{printable(name)}\n{'refused:':<10}{error}\n"

    try:
        text = described(variable)
    except ChoiceError as error:
        if variable is not None:
            raise
        text = "\n".join(map(described_or_refused, error.choices))
    progress(1.0)
    return text


def _facts(source: Source, pattern: str | None) -> Iterator[tuple[str, str]]:
    array = source.description
    roles = dict(zip(array.plane_dims[::-1], (" (columns)", " (rows)"), strict=False))
    axes = (
        f"{'' if is_internal(dim) else dim + ' '}{size}{roles.get(dim, '')}"
        for dim, size in array.sizes.items()
    )
    yield "axes", ", ".join(axes)
    yield "type", array.dtype.name
    yield "units", _distinct(array, UNITS) or "none"
    packing = f"scale {_distinct(array, SCALE)}; offset {_distinct(array, OFFSET)}"
    yield "packing", packing if array.is_scaled else "none"
    doubtful = {**array.doubts.packing, **array.doubts.flags}
    yield "in doubt", ", ".join(f"{key} = {value}" for key, value in doubtful.items())
    markers = [str(array.nodata)] * (array.nodata is not None) + ["a mask"] * bool(array.mask)
    yield "nodata", " and ".join(markers) or "none"
    yield "dates", _dates(source, pattern)
    yield "position", "; ".join(_position(array)) or "none"
    yield "chunks", spelled(tuple(map(min, source.chunks or source.shape, source.shape)))
    yield from _bands(array)


def _distinct(array: Description, name: str) -> str:
    values = dict.fromkeys(array.coord(name).values.ravel().tolist())
    return ", ".join(str(value) for value in values if value != "")


def _dates(source: Source, pattern: str | None) -> str:
    array = source.description
    try:
        if name := cf_dates.time_name(array, source.name):
            dates = cf_dates.decoded(array.coords[name], name)
        else:
            dates = dating.dates_of(array, source.name, pattern)
    except ValueError as error:
        return "none" if isinstance(error, NoDateError) else f"none, because {error}"
    ends = cf_dates.Dates(np.sort(dates.ticks, None)[[0, -1]], dates.calendar).as_text()
    span = " to ".join(dict.fromkeys(ends))
    if not name:
        return f"{span}, from its path"
    return f"{span}, in the {dates.calendar} calendar" + ", with bounds" * (BOUNDS in array.coords)


def _position(array: Description) -> Iterator[str]:
    place = array.georeferencing
    if place.crs:
        yield crs_name(place.crs)
    if place.transform:
        width, _, left, _, height, top = place.transform
        yield f"pixels of {width:.10g} by {height:.10g} from the corner ({left:.10g}, {top:.10g})"
    ways = {
        "unevenly spaced axes": place.centres,
        f"{len(place.gcps)} ground control points": place.gcps,
        "RPCs": place.rpcs,
        "a longitude and latitude for each pixel": LON in array.coords,
    }
    yield from (way for way, is_used in ways.items() if is_used)
    for dim in array.dims:
        if (spacing := array.coords.get(SPACING + dim)) and spacing.attrs["units"]:
            yield f"{dim} in steps of {spacing.attrs['step']} {spacing.attrs['units']}"


def _bands(array: Description) -> Iterator[tuple[str, str]]:
    """Yield a label such as "band 1", and a description, for each band of `array`.

    The description has the band's place and name, and its unit, scale or offset if these differ
    among bands.
    """
    columns: list[Sequence[str]] = [*_places(array), layer_names(array)]
    for name, word in ((UNITS, "in"), (SCALE, "scale"), (OFFSET, "offset")):
        if len(set(values := array.per_layer(name).tolist())) > 1:
            columns.append([f"{word} {value}" if value != "" else "" for value in values])
    numbers, count = array.layer_numbers, array.layer_count
    for at in range(count):
        if count <= _MOST_BANDS or not _LAST_BANDS <= at < count - _LAST_BANDS:
            yield f"band {numbers[at]}", ", ".join(filter(None, (c[at] for c in columns)))


def _places(array: Description) -> Iterator[list[str]]:
    """Say where each band lies on the axes that have no labels, as in "z 2 of 3".

    Yield one list for each such axis, with a text for every band. Yield nothing if the bands lie
    along one axis, since a band's number is then its place.
    """
    sizes = {dim: size for dim, size in array.layer_sizes.items() if size > 1}
    if len(sizes) < 2:
        return
    labelled = {dim for c in (array.coord(NAME), *array.layer_coords.values()) for dim in c.dims}
    for dim, size in sizes.items():
        if dim not in labelled and not is_internal(dim):
            places = np.array([f"{dim} {at + 1} of {size}" for at in range(size)], object)
            yield array.per_layer(Coordinate.of((dim,), places)).tolist()
