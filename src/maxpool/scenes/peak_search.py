"""Find the local peaks in one or more files, and locate them on the map."""

from __future__ import annotations

import os
from contextlib import ExitStack
from functools import partial
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .. import execute
from ..arguments import Axes, Ints
from ..execute import Job, Run
from ..formats import points
from ..formats.options import Decimal, Nodata, ReadOptions
from ..formats.registry import open_source
from ..geometry import Block, Plan
from ..labels.axes import in_array_order
from ..labels.description import LAT, LON
from ..labels.likeness import check_alike
from ..labels.named_dates import checked_pattern
from ..paths import Paths, StrPath, path_list
from ..peaks import findings
from ..peaks.findings import Findings, Tally
from ..peaks.query import Flats, Query, checked_query
from ..peaks.ranking import Peaks, no_peaks
from ..peaks.search import search_block
from ..reporting import Note, Progress, UsageError, bad_usage, failing_to, ignore
from ..selection.locating import goes_round
from ..selection.options import BBox, MaskEach, OutsideError, Selection, Values
from ..sources.samples import has_data
from ..sources.source import Source
from ..storage.location import Location
from ..storage.publishing import Outputs
from ..storage.scope import job_scope
from .arguments import input_list, is_list, notes, positive_numbers, preview_output
from .batches import attempt_each, report
from .peak_layers import Layers, axis_list, chosen_layers
from .peak_table import check_on_earth, layer_columns, listing, merged, with_one_value_type

if TYPE_CHECKING:
    from .preview.canvas import Canvas, Patch, Shrinking

# This many peaks are listed by default, unless a threshold or minimum contrast is given.
_TOP = 100
# Smoothing adds a high fixed cost to each tile. So with `smooth`, tiles are made at least two file
# chunks wide, provided that a chunk has at most this many cells.
_MOST_DOUBLED = 1 << 20
_ADVICE = "choose layers of one kind with `band` or `variable`"


@job_scope()
def peaks(
    inputs: Paths,
    output: StrPath | None = None,
    *,
    top: int | Literal["all", "auto"] | None = "auto",
    threshold: float | None = None,
    min_distance: Ints = 3,
    background: Ints | None = None,
    guard: Ints | None = None,
    min_contrast: float | None = None,
    smooth: Ints = 1,
    flats: Flats = "tops",
    axes: Axes | None = None,
    band: Ints | Literal["all"] | None = None,
    bbox: BBox | None = None,
    mask: Paths | None = None,
    mask_each: MaskEach | None = None,
    mask_values: Values | None = None,
    mask_bits: Ints | None = None,
    within: Paths | None = None,
    dates: str | None = None,
    preview: StrPath | None = None,
    nodata: Nodata = None,
    scale: float | None = None,
    offset: float | None = None,
    stored: bool = False,
    variable: str | None = None,
    skip_rows: int | None = None,
    skip_columns: int | None = None,
    decimal: Decimal | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    progress: Progress = ignore,
) -> np.ndarray:
    """List the local peaks of files, strongest first, as `maxpool peaks` does.

    Returns a structured array with the fields `row`, `col` and `value`; then `x`, `y`, `lon` and
    `lat`, as far as the files are georeferenced; then `background` and `contrast` if asked for;
    then `file` if `inputs` is a list; with several layers `band`, and `time` if they are dated;
    and last `smoothed` with `smooth`. With `axes`, a field for each further axis comes first.

    Args:
        inputs: A path, or a list of them. If one of several inputs is bad, the peaks of the
            others are written, and then the error is raised.
        output: A .csv, .geojson or .gpkg file to write the list to as well.
        top: The most peaks to list, over all files; "all" or None for no limit. By default it
            is 100, but with `threshold` or `min_contrast` there is no limit.
        threshold: The least value to list, with the band's scale and offset applied.
        min_distance: A peak is the highest pixel within this distance; an int, or (rows, columns).
        background: Rank by contrast with the ring of this radius, as `local_peaks` does.
        guard: The ring begins beyond this radius; by default beyond `min_distance`.
        min_contrast: The least contrast to list.
        smooth: Search the mean of the square of this odd side around each pixel.
        flats: Which of equal pixels are peaks: "tops", "first" or "all".
        axes: The axes to search along, by name or number; by default the rows and columns.
        band: The layers to search, each alone: numbers from 1, or "all". By default they are all
            the layers of a variable, or the first band of a raster.
        bbox, mask, mask_each, mask_values, mask_bits, within: As in `pool`.
        dates: As in `composite`.
        preview: A .png file for a picture of the band, with a numbered ring around each peak.
        variable, nodata, scale, offset, stored: How to read a file; see `maxpool.scenes`.
        skip_rows, skip_columns, decimal: How to read a table, as in `pool`.
        scheduler: The address of a Dask scheduler whose workers are to do the work.
    """
    paths, note = input_list(inputs), notes(quiet)
    location = None if output is None else Location.parse(path_list([output])[0])
    kind, picture = location and points.kind_of(location), preview_output(preview)
    if preview and len(paths) > 1:
        raise UsageError(f"`preview` draws one input, and {len(paths)} were given")
    has_threshold = threshold is not None or min_contrast is not None
    words = {"all": None, "auto": None if has_threshold else _TOP}
    limit: Any = words.get(top, top) if isinstance(top, str) else top
    sizes: dict[str, Any] = {"min_distance": min_distance, "smooth": smooth}
    sizes |= {"background": background, "guard": guard}
    rules: dict[str, Any] = {"threshold": threshold, "min_contrast": min_contrast, "flats": flats}
    with bad_usage():
        ones = (1,) * (2 if axes is None else len(axis_list(axes)))
        request = checked_query(ones, axes=range(len(ones)), top=limit, **sizes, **rules)
        numbers, pattern = _band_numbers(band), checked_pattern(dates)
    of_tables = {"skip_rows": skip_rows, "skip_columns": skip_columns, "decimal": decimal}
    reading = ReadOptions.of(variable, nodata, scale, offset, stored, **of_tables)
    limit = request.top
    # Ask for one peak more than the limit, so that the user can be told if the limit has left out
    # peaks that pass the threshold.
    rules["top"] = limit + 1 if has_threshold and limit is not None else limit
    selection = Selection.of(bbox, mask, mask_each, mask_values, mask_bits, within)
    listings: list[points.Columns] = []
    # The metadata and searched layers of each file. They are compared at the end, because peaks
    # from different files can be ranked together only if they measure the same quantity.
    compared: list[Any] = []
    names = (*paths, *selection.masks, *selection.within)
    read = [file for name in names for file in Location.parse(name).files]

    def search_file(path: str, run: Run) -> None:
        named = numbers if isinstance(numbers, list) else ()
        with ExitStack() as stack:
            opening = open_source(path, run.note, reading, bands=named, any_size=bool(scheduler))
            whole = stack.enter_context(opening)
            read.extend(whole.files)
            layers = chosen_layers(whole, numbers, axes, run.note)
            whole = layers.source
            ranked = whole.description.without_coords(LON, LAT), layers.table.ravel()
            check_alike([ranked], _ADVICE)
            if kind in points.KINDS_ON_THE_MAP:
                check_on_earth(whole)
            is_several = numbers == "all" or len(layers.table) > 1
            about = layer_columns(layers, pattern, run.note) if is_several else {}
            if pattern and not is_several:
                run.note('`dates` is not used for a single band; add `band="all"` to list dates')
            if not isinstance(inputs, str | os.PathLike) or is_list(inputs):
                about["file"] = np.full(len(layers.table), path)
            try:
                seen = stack.enter_context(selection.applied(whole, path, run.note))
            except OutsideError:
                # This file lies outside the requested area. Add an empty list of peaks for it, so
                # that the output table still has the columns that the file would give it.
                nothing = no_peaks(layers.cells_of(whole).dtype, request)
                places = [nothing.indices] * (layers.table.ndim + 2)
                listings.append(listing(nothing, layers, places, about))
                raise
            cells = layers.cells_of(seen.source)
            read.extend(cells.files)
            canvas = _canvas(cells) if picture and not layers.further else None
            by_axis = in_array_order(cells.description.dims, layers.axes, **sizes)
            query = _query(cells, by_axis | rules, run.note)
            found = _search(cells, query, canvas, run)
            *at, rows, cols = np.unravel_index(found.indices, cells.shape)
            listed = listing(found, layers, (*at, *seen.corner.counted(rows, cols)), about)
            if picture:
                canvas = canvas or _drawn(layers, seen.source, run)
                unmasked = seen.unmasked and _drawn(layers, seen.unmasked, run)
                with failing_to("write", picture.location.name):
                    canvas.save(drafts[picture.location], (rows[:limit], cols[:limit]), unmasked)
        if unplaced := np.isnan(listed.get("lon", ())).sum():
            run.note(f"{unplaced:,} peaks lie off the Earth, or where {whole.name} has no position")
        elif "x" in listed and "lon" not in listed and whole.description.georeferencing.crs:
            run.note(f"the CRS of {whole.name} is not on the Earth, so there is no lon or lat")
        listings.append(listed)
        compared.append(ranked)

    with Outputs(read, overwrite) as outputs:
        draft = location and points.stage(location, outputs)
        drafts = {picture.location: _staged_preview(picture.location, outputs)} if picture else {}
        failures = attempt_each(paths, search_file, Run(overwrite, note, progress, scheduler))
        outputs.protect(read)
        if len(failures) == len(paths):
            report(failures, len(paths))
        if compared[1:]:
            check_alike(compared, "search these inputs separately")
        table = merged(listings, limit)
        if location:
            points.write(table, location, draft, "peaks")
    if has_threshold and sum(len(each["row"]) for each in listings) > len(table):
        note(f"the list is cut off by `top={len(table)}`; leave `top` out to list every peak found")
    report(failures, len(paths))
    return with_one_value_type(table, listings)


def _band_numbers(band: Ints | str | None) -> list[int] | str | None:
    """Check the argument `band`, and sort its band numbers.

    Of two equal peaks, the one in the band with the lower number is then listed first.
    """
    if band is None or (isinstance(band, str) and band == "all"):
        return band
    return sorted(set(positive_numbers("band", band)))


def _staged_preview(location: Location, outputs: Outputs) -> Path:
    from .preview.canvas import stage

    return stage(location, outputs)


def _canvas(layers: Source) -> Canvas:
    from .preview.canvas import Canvas

    return Canvas(1, layers.description)


def _drawn(chosen: Layers, source: Source, run: Run) -> Canvas:
    layers = chosen.flat_cells_of(source)
    canvas = _canvas(layers)
    job = Job(layers, Plan(layers.shape, (), ()), partial(_patch, layers, canvas.shrinking))
    execute.gather(job, lambda _, patch: canvas.add(patch), run._replace(progress=ignore))
    return canvas


def _patch(layers: Source, shrinking: Shrinking, x: np.ndarray, block: Block, **_: Any) -> Patch:
    """Downsample the tile `x` for the preview image, and take the maximum over all its layers.

    Return the region of the image that the tile covers, and the pixels for that region.
    """
    box, cells = shrinking(layers.description, block.source, x)
    return (slice(0, 1), *box[1:]), np.fmax.reduce(cells, keepdims=True)


def _query(cells: Source, rules: dict[str, Any], note: Note) -> Query:
    columns = len(cells.shape) - 1
    if columns in rules["axes"] and goes_round(cells.grid_of(0)):
        try:
            query = checked_query(cells.shape, **rules, wrap=columns)
        except ValueError:
            # All the arguments but `wrap` were checked earlier, so this error means that the raster
            # has too few columns for the search to wrap around in longitude.
            note(f"{cells.name} goes round the Earth in too few columns to search across its edge")
        else:
            note(f"{cells.name} goes round the Earth, so its columns wrap around")
            return query
    return checked_query(cells.shape, **rules)


def _search(cells: Source, query: Query, canvas: Canvas | None, run: Run) -> Peaks:
    tally, validity = Tally(query), set[bool]()

    def take(_: Block, result: tuple[Findings, Patch | None, bool]) -> None:
        found, patch, is_valid = result
        validity.add(is_valid)
        tally.add(found)
        if canvas and patch:
            canvas.add(patch)

    work = partial(_search_tile, cells, tally, canvas.shrinking if canvas else None)
    chunks = cells.chunks
    if chunks and query.square and prod(chunks) <= _MOST_DOUBLED:
        chunks = (*chunks[:-1], 2 * chunks[-1])
    execute.gather(Job(cells, query.reach, work, chunks=chunks), take, run)
    if not any(validity):
        run.note(f"{cells.name} has no valid cell to search")
    return findings.result(tally.findings(), cells.dtype, query)


def _search_tile(
    cells: Source,
    tally: Tally,
    shrinking: Shrinking | None,
    x: np.ndarray,
    block: Block,
    **engine: Any,
) -> tuple[Findings, Patch | None, bool]:
    """Search the tile `x` for peaks.

    Return its peaks, its part of the preview image, and whether it has any valid cells.

    `tally` collects the peaks of all tiles. Cells below `tally.floor` are skipped, since enough
    higher peaks are known already. A Dask worker's copy of `tally` is never updated, so nothing is
    skipped there.
    """
    # Skip a tile with no valid cell, such as a land tile in a map of sea temperatures.
    if not has_data(x, cells.nodata):
        return findings.of_box(block.target, tally.query), None, False
    options = {"nodata": cells.nodata, "floor": tally.floor, "read": cells.read, **engine}
    found = search_block(x, block, tally.query, **options)
    return found, shrinking and _patch(cells, shrinking, x, block), True
