"""Each pixel's maximum over layers, and which layer it came from."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from itertools import compress

import numpy as np

from ... import execute
from ...arguments import Ints, flag, whole_numbers
from ...execute import Destination, Run
from ...formats.registry import open_source
from ...labels.dates import PERIODS
from ...reporting import Note, Progress, ignore
from ...selection import mosaics
from ...selection.options import BBox, MaskEach, Seen, Selection, Values
from ...sources.source import Result, Source
from ...sources.views.crops import cropped
from ...sources.views.stacks import check_one_grid
from ..arguments import (
    Output,
    Paths,
    StrPath,
    bad_usage,
    checked_output,
    input_list,
    notes,
    positions_output,
)
from . import checks, describing
from .contests import ByScore, ByValue
from .job import fold_job
from .layers import Layers, dates_of, layers_of, on_one_scale, step_names
from .steps import Choice, Steps, steps_of, with_plane_beside, with_plane_last

_MOST_NAMES = 20_000  # in tags, which take GDAL and HDF5 time by their square


def composite(
    inputs: Paths,
    output: StrPath,
    *,
    over: str | None = None,
    every: str | None = None,
    by: Ints | None = None,
    mosaic: bool = False,
    which: StrPath | None = None,
    when: StrPath | None = None,
    min: bool = False,
    band: Ints | None = None,
    bbox: BBox | None = None,
    mask: Paths | None = None,
    mask_each: MaskEach | None = None,
    mask_values: Values | None = None,
    mask_bits: Ints | None = None,
    nodata: float | None = None,
    variable: str | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    progress: Progress = ignore,
) -> None:
    """Keep each pixel's largest physical value over layers on one grid.

    Args:
        inputs: Paths that are one layer each, or one path whose bands or time steps are the layers.
            Several inputs with several bands are combined band by band.
        output: Where to write. The extension picks the format.
        over: Fold only the axis of this name, along which the inputs are joined.
        every: "day", "month" or "year": fold over time, with a result for each such period.
        by: Take all bands from the layer in which this band is highest, or the normalized
            difference of these two.
        mosaic: Let the inputs lie whole pixels apart, and cover them all.
        which: A file for the winning layers, counted from 0: the first of ties, and -1 for none.
        when: A file for the winners' times: CF time in .nc and .zarr, elsewhere YYYYMMDD.
        min: Keep the smallest value instead.
        band: The bands to use of each input, counted from 1; by default all.
        bbox: Work only on this box: west, south, east and north, in degrees.
        mask: A file or several, whose polygons or non-zero cells mark what to skip. A raster has
            one band, or one for each layer.
        mask_each: "OLD=NEW" gives each input a mask of its own: its path, with NEW for OLD.
        mask_values: Only these values are marks, in `mask_each` if given, else in `mask`.
        mask_bits: Likewise, only cells with any of these bits, counted from 0.
        nodata: A stored value to skip, in place of the declared one.
        variable: Which array to read, of files that have several.
        scheduler: The address of a Dask scheduler whose workers are to do the work.
    """
    paths, note = input_list(inputs), notes(quiet)
    selection = Selection.of(bbox, mask, mask_each, mask_values, mask_bits)
    values_output = checked_output("OUTPUT", output)
    which_output, when_output = positions_output("--which", which), positions_output("--when", when)
    with bad_usage():
        choice, mosaic = _choice(over, every, band, by, len(paths)), flag("mosaic", mosaic)
    with ExitStack() as stack:
        opened = partial(
            open_source,
            nodata=nodata,
            variable=variable,
            bands=(*(choice.band or ()), *(choice.by or ())),
            any_size=bool(scheduler),
        )
        own = selection.own if paths[1:] else selection
        sources = []
        for path in paths:
            whole = with_plane_beside(stack.enter_context(opened(path, note)), choice)
            sources.append(stack.enter_context(own.applied(whole, path, note)).source)
        parts, footprints = _parts(sources, choice, mosaic, note)
        layers = layers_of(parts, footprints)
        if paths[1:]:
            seen = stack.enter_context(selection.shared.applied(layers.source, paths[0], note))
            parts, layers = _as_seen(parts, layers, seen, note)
        if every or when_output:
            layers = layers._replace(dates=dates_of(parts, "--every" if every else "--when", note))
        checks.note_what_is_folded(parts, choice, note)
        layers = layers.by_period(every) if every else layers
        outputs = values_output, which_output, when_output
        destinations, lookups = _destinations(parts, layers, choice, min, note, *outputs)
        first = parts[0]
        contest = (
            ByScore(layers.source, min, first.ranking, first.shown)
            if choice.by
            else ByValue(layers.source, min, bool(lookups))
        )
        job = fold_job(layers, destinations[0].result, contest, lookups)
        execute.write(job, destinations, Run(overwrite, note, progress, scheduler))


def _choice(
    over: str | None, every: str | None, band: Ints | None, by: Ints | None, inputs: int
) -> Choice:
    if over is not None and not (isinstance(over, str) and over):
        raise ValueError(f"over must be the name of an axis, not {over!r}")
    if every is not None and every not in PERIODS:
        raise ValueError(f"every must be one of {', '.join(PERIODS)}, not {every!r}")
    ranking = None if by is None else whole_numbers("by", by, 1)
    if ranking is not None and not len(set(ranking)) == len(ranking) in (1, 2):
        raise ValueError(f"--by takes one band, or two different ones, not {list(ranking)}")
    numbers = None if band is None else whole_numbers("band", band, 1)
    return Choice(over, every, numbers, ranking, inputs == 1 and not (over or every or ranking))


def _parts(
    sources: Sequence[Source], choice: Choice, mosaic: bool, note: Note
) -> tuple[list[Steps], np.ndarray | None]:
    """The steps of each input, on one grid and scale, and for a mosaic where each input lies."""
    sources, footprints = list(map(with_plane_last, sources)), None
    if mosaic and sources[1:]:
        sources, footprints = mosaics.on_one_grid(sources)
    parts = []
    for source in sources:
        parts.append(steps_of(source, choice))
        if footprints is None:
            check_one_grid(source, sources[0])
        checks.check_same_bands(parts[-1], parts[0], choice)
    parts[0] = describing.with_lon_lat(parts[0], note)
    return on_one_scale(parts, note), footprints


def _as_seen(
    parts: list[Steps], layers: Layers, seen: Seen, note: Note
) -> tuple[list[Steps], Layers]:
    """After the box and the masks that all inputs share have been applied to their `layers`."""
    (top, left, _), (height, width) = seen.corner, seen.source.grid_shape
    block = slice(top, top + height), slice(left, left + width)
    parts = [part._replace(step=cropped(part.step, block)) for part in parts]
    if layers.footprints is None:
        return parts, layers._replace(source=seen.source)
    places = mosaics.within_block(layers.footprints, block, layers.source.grid_shape[1])
    is_outside: np.ndarray = np.asarray((places[:, :2] >= places[:, 2:]).any(axis=1))
    if is_outside.all():
        raise ValueError("--bbox lies between the inputs, and holds a pixel of none of them")
    for part in compress(parts, is_outside.tolist()):
        note(f"--bbox holds the centre of no pixel of {part.whole.name}, so it is not read")
    return parts, layers._replace(source=seen.source, footprints=places)


def _destinations(
    parts: Sequence[Steps],
    layers: Layers,
    choice: Choice,
    minimum: bool,
    note: Note,
    values: Output,
    which: Output | None,
    when: Output | None,
) -> tuple[list[Destination], list[np.ndarray]]:
    """And for each but the first, what it holds for each winning step."""
    first, step = parts[0], describing.composite_of(parts, layers.source, choice)
    if len(first.ranking) == 2 or layers.has_gaps:
        step = describing.with_gaps(step)

    def in_full(source: Source, output: Output) -> Source:
        if layers.bounds is None:
            return source
        return describing.with_periods(source, layers.bounds, first, output.format.is_raster)

    result = describing.with_cell_method(in_full(step, values), first, choice, minimum)
    destinations, lookups = [Destination(*values, Result.unchanged(result, minimum))], []
    grid = describing.one_band(step) if choice.by else step
    axes = [*range(layers.bounds is not None), -2, -1] if choice.by else None
    if which:
        count, names = len(layers.order), []
        if count <= _MOST_NAMES:
            names = np.array(step_names(parts, choice), object)[layers.order].tolist()
        else:
            note(f"{which.location.name} does not name its {count:,} layers; --when gives dates")
        source, lookup = describing.which_of(in_full(grid, which), count, names, which.format)
        destinations.append(Destination(*which, Result.unchanged(source), axes=axes))
        lookups.append(lookup)
    if when and layers.dates:
        times = layers.dates._replace(ticks=layers.dates.ticks[:, first.ranking[:1] or slice(None)])
        source, lookup = describing.when_of(in_full(grid, when), times, when.format)
        destinations.append(Destination(*when, Result.unchanged(source), axes=axes))
        lookups.append(lookup)
    return destinations, lookups
