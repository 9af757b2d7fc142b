"""Each pixel's maximum over layers, and which layer it came from."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from ... import execute
from ...arguments import Ints, flag, is_sequence, whole_numbers
from ...execute import Run
from ...formats.registry import open_source
from ...labels.named_dates import checked_pattern, date_in_path
from ...labels.periods import Every
from ...paths import Paths, StrPath
from ...reporting import Note, Progress, bad_usage, ignore
from ...selection import mosaics
from ...selection.options import BBox, MaskEach, Selection, Values
from ...sources import views
from ...sources.source import Source
from ..arguments import (
    checked_output,
    input_list,
    notes,
    positions_output,
)
from . import axes, checks, outputs
from .job import composite_job
from .reducers import ByScore, ByValue
from .stack import Stack, dates_of, stacked


def composite(
    inputs: Paths,
    output: StrPath,
    *,
    over: str | Sequence[str] | None = None,
    every: str | None = None,
    year_start: int | None = None,
    dates: str | None = None,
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
    """Keep each pixel's largest physical value over time, over other axes, or across files.

    Args:
        inputs: One path or several. They have to lie on one grid, or have the same stations.
        output: Where to write. The extension picks the format.
        over: The name of the axis to reduce, or several names. "input" means across the files.
            By default it is time, a microscope's z, the only axis, or else "input".
        every: "day", "month", "season" or "year": reduce time, with a result for each such period.
            The seasons are December to February, March to May, and so on.
        year_start: With `every="year"`, the month in which a year begins, from 1 to 12.
        dates: For inputs without times of their own, where the date stands in each path. It is
            a pattern of `strptime`'s codes, such as "tmax_%Y-%m".
        by: Take all bands from the layer in which this band is highest, or the normalized
            difference of these two.
        mosaic: Combine scenes that cover different areas of the same pixel grid.
        which: A file for the winning layers, counted from 0: the first of ties, and -1 for none.
        when: A file for the winners' times: CF time in .nc and .zarr, elsewhere YYYYMMDD, or
            YYYYMMDDhhmmss if two layers share a date.
        min: Keep the smallest value instead.
        band: The bands to use of each input, counted from 1; by default all.
        bbox: Work only on this box: west, south, east and north, in degrees.
        mask: A file or several, whose polygons or non-zero cells are skipped. A raster has one
            band, or one for each layer.
        mask_each: "OLD=NEW" gives each input a mask of its own: its path, with NEW for OLD.
        mask_values: Skip only the pixels where the mask has one of these values. This applies to
            `mask_each` if that is given, and otherwise to `mask`.
        mask_bits: Likewise, skip only the pixels with any of these bits set, counted from 0.
        nodata: A stored value to skip, in place of the declared one.
        variable: Which array to read, of files that have several.
        scheduler: The address of a Dask scheduler whose workers are to do the work.
    """
    paths, note = input_list(inputs), notes(quiet)
    selection = Selection.of(bbox, mask, mask_each, mask_values, mask_bits)
    values_output = checked_output("output", output)
    which_output, when_output = positions_output("which", which), positions_output("when", when)
    with bad_usage():
        period, pattern = Every.of(every, year_start), checked_pattern(dates)
        names, ranking = _axis_names(over, every), _ranking(by)
        bands = None if band is None else whole_numbers("band", band, 1)
        mosaic = flag("mosaic", mosaic)
    opened = partial(
        open_source,
        nodata=nodata,
        variable=variable,
        bands=(*(bands or ()), *ranking),
        any_size=bool(scheduler),
    )
    with ExitStack() as cleanup:
        stored = [cleanup.enter_context(opened(path, note)) for path in paths]
        each = selection.of_each_input if paths[1:] else selection
        sources = [
            cleanup.enter_context(each.applied(axes.with_plane_last(whole, names), path, note))[0]
            for whole, path in zip(stored, paths, strict=True)
        ]
        stack = _stack(sources, names, bands, ranking, mosaic, note)
        if paths[1:]:
            seen = cleanup.enter_context(selection.shared.applied(stack.source, paths[0], note))
            stack = stack.as_seen(seen, note)
        if every or when_output:
            stack = stack._replace(dates=dates_of(stack.parts, pattern, note))
        elif axes.TIME in names:  # an input without an axis of time has to be one dated step
            for part in stack.parts:
                if not axes.time_names(part.source.description, part.source.name):
                    date_in_path(part.source.name, pattern)
        stack = stack.by_period(period) if period else stack

        result = values = outputs.result_of(stack, note)
        if every or axes.TIME in stack.over:
            values = outputs.with_cell_method(
                result, result.dims[0] if every else "time", ranking, min
            )
        grid = outputs.without_bands(result, bool(every)) if ranking else result
        positions = []
        if which_output:
            positions.append((which_output, *outputs.which_of(stack, grid, which_output, note)))
        if when_output:
            positions.append((when_output, *outputs.when_of(stack, grid, when_output)))
        place = partial(outputs.destination, dims=result.dims, stored=stored[0].description)
        destinations = [place(values_output, values, minimum=min)] + [
            place(target, outputs.with_names_only(array, target), minimum=False)
            for target, array, _ in positions
        ]
        first, lookups = stack.parts[0], [lookup for *_, lookup in positions]
        reducer = (
            ByScore.of(stack.source, min, first.ranking, first.band_count)
            if ranking
            else ByValue(stack.source, min, bool(lookups))
        )
        job = composite_job(stack, result, reducer, lookups)
        execute.write(job, destinations, Run(overwrite, note, progress, scheduler))


def _axis_names(over: str | Sequence[str] | None, every: str | None) -> tuple[str, ...]:
    names: Any = over.split(",") if isinstance(over, str) else over if is_sequence(over) else ()
    if over is not None and not (names and all(isinstance(n, str) and n.strip() for n in names)):
        raise ValueError(f"`over` must be the name of an axis, or several, not {over!r}")
    return (*(name.strip() for name in names), *[axes.TIME] * bool(every))


def _ranking(by: Ints | None) -> tuple[int, ...]:
    numbers = () if by is None else tuple(whole_numbers("by", by, 1))
    if by is not None and not len(set(numbers)) == len(numbers) in (1, 2):
        raise ValueError(f"`by` takes one band, or two different ones, not {list(numbers)}")
    return numbers


def _stack(
    sources: Sequence[Source],
    over: Sequence[str],
    band: Sequence[int] | None,
    by: Sequence[int],
    mosaic: bool,
    note: Note,
) -> Stack:
    """Put the inputs on one grid, split them into steps, and join those."""
    first, footprints = sources[0].grid_of(0), None
    sources = [views.same_way_up(source, first, only_if_equal=not mosaic) for source in sources]
    if mosaic and sources[1:]:
        sources, footprints = mosaics.on_one_grid(sources)
    names = over or axes.default_axes(sources, keeps_bands=bool(by))
    parts = [axes.steps_of(sources[0], names, band, by)]
    parts += [axes.steps_of(source, names, band, by, parts[0]) for source in sources[1:]]
    for part in parts[1:]:
        if footprints is None:
            checks.check_same_grid(part.source, sources[0])
        checks.check_same_bands(part, parts[0], pairs_by_position=axes.INPUT in over)
    checks.check_comparable(parts, over)
    if len(parts) == len(parts[0].table) == 1:
        note(f"{sources[0].name} gives one layer only, so the composite is a copy of it")
    return stacked(parts, names, footprints, note)
