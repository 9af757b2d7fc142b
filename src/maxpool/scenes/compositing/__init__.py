"""Find each pixel's maximum over layers, and the layer that it came from."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from ... import execute
from ...arguments import Ints, whole_numbers
from ...execute import Run
from ...formats.options import Nodata, ReadOptions
from ...formats.registry import open_source
from ...labels.periods import Period
from ...paths import Paths, Replacements, StrPath
from ...reporting import Progress, bad_usage, ignore
from ...selection.options import BBox, MaskEach, Selection, Values
from ...storage.scope import job_scope
from ..arguments import checked_output, input_list, notes, positions_output
from .inputs import Choice, joined
from .job import composite_job
from .outputs import Files, outputs_of
from .reducers import ByScore, ByValue


@job_scope()
def composite(
    inputs: Paths,
    output: StrPath,
    *,
    over: str | Sequence[str] | None = None,
    every: Period | None = None,
    year_start: int | None = None,
    dates: str | None = None,
    by: Ints | None = None,
    mosaic: bool = False,
    which: StrPath | None = None,
    when: StrPath | None = None,
    count: StrPath | None = None,
    min_count: int = 1,
    min: bool = False,
    band: Ints | None = None,
    band_each: Replacements | None = None,
    bbox: BBox | None = None,
    mask: Paths | None = None,
    mask_each: MaskEach | None = None,
    mask_values: Values | None = None,
    mask_bits: Ints | None = None,
    within: Paths | None = None,
    nodata: Nodata = None,
    scale: float | None = None,
    offset: float | None = None,
    stored: bool = False,
    variable: str | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    progress: Progress = ignore,
) -> None:
    """Keep each pixel's largest physical value over time, over other axes, or across files.

    Args:
        inputs: One path or several. They have to lie on one grid, or have the same stations.
        output: Where to write. The extension picks the format. For stations, a .csv file has a
            row for each station and period.
        over: The name of the axis to reduce, or several names. "input" means across the files.
            By default it is time, a microscope's z, the only axis, or else "input".
        every: "day", "month", "season" or "year": reduce time, with a result for each such period.
            The seasons are December to February, March to May, and so on.
        year_start: With `every="year"`, the month in which a year begins, from 1 to 12.
        dates: For inputs without times of their own, how to read the date from each path. It is
            a pattern of `strptime`'s codes, such as "tmax_%Y-%m".
        by: Take all bands from the layer in which this band is highest, or the normalized
            difference of these two.
        mosaic: Combine scenes that cover different areas of the same pixel grid.
        which: A file for the winning layers, counted from 0: the first of ties, and -1 for none.
        when: A file for the winners' times: CF time in .nc and .zarr, elsewhere YYYYMMDD, or
            YYYYMMDDhhmmss if two layers share a date.
        count: A file for the number of valid layers that competed for each result.
        min_count: A result is missing where fewer layers than this competed.
        min: Keep the smallest value instead.
        band: The bands to use of each input, counted from 1; by default all.
        band_each: "OLD=NEW", or several such. Each adds to every input the bands of the file that
            has its path with NEW for OLD.
        bbox: Work only on this box: west, south, east and north, in degrees.
        mask: A file or several, whose polygons or non-zero cells are skipped. A raster has one
            band, or one for each layer.
        mask_each: "OLD=NEW" gives each input a mask of its own: its path, with NEW for OLD.
            Several replacements apply in turn.
        mask_values: Skip only the pixels where the mask has one of these values. This applies to
            `mask_each` if that is given, and otherwise to `mask`.
        mask_bits: Likewise, skip only the pixels with any of these bits set, counted from 0.
        within: A file or several. Work only inside their polygons or their non-zero cells.
        variable, nodata, scale, offset, stored: How to read a file; see `maxpool.scenes`.
        scheduler: The address of a Dask scheduler whose workers are to do the work.
    """
    paths, note = input_list(inputs), notes(quiet)
    reading = ReadOptions.of(variable, nodata, scale, offset, stored)
    selection = Selection.of(bbox, mask, mask_each, mask_values, mask_bits, within)
    files = Files(
        checked_output("output", output),
        positions_output("which", which),
        positions_output("when", when),
        positions_output("count", count),
    )
    choice = Choice.of(
        over=over,
        every=every,
        year_start=year_start,
        dates=dates,
        band=band,
        by=by,
        band_each=band_each,
        mosaic=mosaic,
    )
    with bad_usage():
        (least,) = whole_numbers("min_count", [min_count], 0)
    opened = partial(
        open_source, options=reading, bands=choice.named_bands, any_size=bool(scheduler)
    )
    with ExitStack() as cleanup:
        stack, whole, _ = joined(
            paths, opened, selection, choice, note, cleanup, needs_dates=bool(when)
        )
        stack.check_not_mostly_empty()
        if len(stack.order) == 1:
            note(f"{stack.source.name} gives one layer only, so the composite is a copy of it")
        result, destinations, lookups = outputs_of(stack, whole, files, choice, min, least, note)
        first, counts = stack.parts[0], bool(count) or least > 1
        reducer = (
            ByScore.of(stack.source, min, counts, first.ranking, first.band_count)
            if choice.by
            else ByValue(stack.source, min, counts, bool(lookups) or stack.reading is not None)
        )
        job = composite_job(stack, result, reducer, lookups, bool(count), least)
        execute.write(job, destinations, Run(overwrite, note, progress, scheduler))
