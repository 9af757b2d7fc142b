"""Find the maximum of each zone, such as a county or a field, and where and when it happened."""

from __future__ import annotations

from contextlib import ExitStack
from functools import partial

import numpy as np

from ... import execute, limits
from ...arguments import Ints, flag
from ...execute import Run
from ...formats import points
from ...formats.options import Nodata, ReadOptions
from ...formats.registry import open_source
from ...labels.description import SCALE
from ...labels.periods import Period
from ...paths import Paths, Replacements, StrPath, path_list
from ...reporting import Progress, bad_usage, ignore
from ...selection.options import BBox, MaskEach, Selection, Values
from ...selection.zones import read_zones
from ...sources import views
from ...sources.source import Source, is_complex
from ...storage.location import Location
from ...storage.publishing import Outputs
from ...storage.scope import job_scope
from ..arguments import input_list, notes, positive_numbers
from ..compositing.inputs import Choice, joined
from ..peak_table import check_on_earth
from .job import ZoneWinners, zones_job
from .table import Layout, as_structured, columns_of, shown_values

_BYTES_A_ROW = 400


@job_scope()
def zones(
    inputs: Paths,
    output: StrPath | None = None,
    *,
    zones: StrPath,
    every: Period | None = None,
    year_start: int | None = None,
    dates: str | None = None,
    min: bool = False,
    all_touched: bool = False,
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
) -> np.ndarray:
    """Return each zone's largest physical value, where it is and when, as a structured array.

    The fields are `zone`, the features' attributes, `period`, `band`, `value`, `row`, `col`, `x`,
    `y`, `lon`, `lat`, `time` and `count`, as far as they apply. A zone without a valid cell has a
    `count` of 0, a `row` and `col` of -1, an empty `time`, and NaN for the other numbers.

    Args:
        inputs: One path or several. They have to lie on one grid, and are joined along time.
        output: Also write the table to a .csv, .geojson or .gpkg file, or with "-" print it.
        zones: A vector file, whose features may overlap, or a raster of labels other than 0.
        every: "day", "month", "season" or "year": give a row for each such period.
        min: Find the smallest value instead.
        all_touched: Give each feature every pixel that it touches. By default it has the pixels
            whose centres it holds, and those that it touches only if it holds no centre.
        band: The bands or levels to give a row each, counted from 1; by default all.
        year_start, dates, band_each, bbox, mask, mask_each, mask_values, mask_bits, within,
            scheduler: As in `composite`.
        variable, nodata, scale, offset, stored: How to read a file; see `maxpool.scenes`.
    """
    paths, note = input_list(inputs), notes(quiet)
    location = None if output is None else Location.parse(path_list([output])[0])
    kind = location and points.kind_of(location)
    reading = ReadOptions.of(variable, nodata, scale, offset, stored)
    selection = Selection.of(bbox, mask, mask_each, mask_values, mask_bits, within)
    with bad_usage():
        (zone_file,) = path_list([zones])
        minimum, all_touched = flag("min", min), flag("all_touched", all_touched)
        numbers = None if band is None else sorted(set(positive_numbers("band", band)))
    choice = Choice.of(
        every=every, year_start=year_start, dates=dates, band=numbers, band_each=band_each
    )._replace(is_for_zones=True)
    opened = partial(
        open_source, options=reading, bands=choice.named_bands, any_size=bool(scheduler)
    )
    with ExitStack() as cleanup:
        stack, first, corner = joined(
            paths, opened, selection, choice, note, cleanup, needs_dates=False
        )
        stack = stack.with_dates_if_known(choice.dates, note)
        source = _comparable(stack.source)
        if kind in points.KINDS_ON_THE_MAP:
            check_on_earth(source)
        whole = views.with_plane_last(source._replace(description=first, chunks=None))
        areas = read_zones(zone_file, whole, source, corner, all_touched, note, cleanup)
        layout = Layout.of(stack, corner, numbers)
        shape = len(areas.numbers), len(stack.edges) - 1, len(layout.bands)
        limits.check_fits(shape, _BYTES_A_ROW, "give fewer zones, periods or bands")

        outputs = cleanup.enter_context(Outputs([*source.files, *areas.files], overwrite))
        draft = location and points.stage(location, outputs)
        winners = ZoneWinners(*shape[:2], source, minimum)
        job = zones_job(source, areas.pixels, shape[0], layout.ranks, stack.edges, minimum)
        execute.gather(job, winners.take, Run(overwrite, note, progress, scheduler))
        if not winners.meets_any:
            where = " within `bbox`" if selection.bbox else ""
            raise ValueError(f"no zone of {areas.name} touches {source.name}{where}; check its CRS")
        best = winners.of_zones()
        best = best._replace(values=shown_values(best.values, source, stack.source, reading.stored))
        columns = columns_of(areas, best, layout, ignores_case=kind == "gpkg")
        if location:
            points.write(columns, location, draft, "zones")
    return as_structured(columns)


def _comparable(source: Source) -> Source:
    """Return `source` in a form whose largest cell is also the largest physical value.

    That is `source` itself if its scale factors are positive and its cells are real. Otherwise it
    is a wrapper that applies scale and offset, and takes the magnitudes of complex cells.
    """
    is_in_order = (source.description.coord(SCALE).values > 0).all() and not is_complex(
        source.dtype
    )
    return source if is_in_order else views.physical(source)
