"""The local peaks of some bands of one or more files, and where they are on the map."""

from __future__ import annotations

import os
import sys
from contextlib import ExitStack
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .. import execute, limits
from ..arguments import Ints, whole_numbers
from ..execute import Job, Run
from ..formats import points
from ..formats.options import Decimal, Nodata, ReadOptions
from ..formats.registry import open_source
from ..geometry import Block, Plan
from ..labels.named_dates import checked_pattern
from ..paths import Paths, StrPath, path_list
from ..peaks.query import Query, checked_query
from ..peaks.ranking import Peaks, floor_of, joined, no_peaks, ranked, shortlisted
from ..peaks.search import search_block
from ..reporting import Note, Progress, UsageError, bad_usage, failing_to, ignore
from ..selection.locating import goes_round
from ..selection.options import BBox, MaskEach, OutsideError, Selection, Values
from ..sources.samples import has_data
from ..sources.source import Source
from ..sources.views import as_listed, bands
from ..storage.location import Location
from ..storage.publishing import Outputs
from ..storage.scope import job_scope
from .arguments import (
    input_list,
    is_list,
    notes,
    preview_output,
)
from .batches import attempt_each, report
from .peak_table import Listing, check_on_earth, layer_columns, listing, merged, with_one_value_type

if TYPE_CHECKING:
    from .preview.canvas import Canvas, Patch, Shrinking

_TOPS_BYTES = 12  # what `flats="tops"` holds for each cell, beside two copies of the band


@job_scope()
def peaks(
    inputs: Paths,
    output: StrPath | None = None,
    *,
    top: int | Literal["all"] | None = 100,
    threshold: float | None = None,
    min_distance: Ints = 3,
    background: Ints | None = None,
    guard: Ints | None = None,
    min_contrast: float | None = None,
    flats: str = "first",
    band: Ints | Literal["all"] | None = None,
    bbox: BBox | None = None,
    mask: Paths | None = None,
    mask_each: MaskEach | None = None,
    mask_values: Values | None = None,
    mask_bits: Ints | None = None,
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
    """List the local peaks of a band or several, strongest first, as `maxpool peaks` does.

    Returns a structured array with the fields `row`, `col` and `value`; then `x`, `y`, `lon` and
    `lat`, as far as the files are georeferenced; then `background` and `contrast` if asked for;
    then `file` if `inputs` is a list; and with several bands `band`, and `time` if they are dated.

    Args:
        inputs: A path, or a list of them. A bad one among several costs only its own peaks: the
            others' are written, and then the error is raised.
        output: A .csv or .geojson file to write the list to as well.
        top: The most peaks to list, over all files; "all" or None for no limit.
        threshold: The least value to list, with the band's scale and offset applied.
        min_distance: A peak wins the window that reaches this far; an int, or (rows, columns).
        background: Rank by contrast with the ring of this radius, as `local_peaks` does.
        guard: The ring begins beyond this radius; by default beyond `min_distance`.
        min_contrast: The least contrast to list.
        flats: Which of equal pixels are peaks: "first", "all" or "tops".
        band: The bands to search, each alone: numbers from 1, or "all". By default the first.
        bbox, mask, mask_each, mask_values, mask_bits: As in `pool`.
        dates: As in `composite`.
        preview: A .png file in which to draw the band, its listed peaks ringed and numbered.
        variable, nodata, scale, offset, stored: How to read a file; see `maxpool.scenes`.
        skip_rows, skip_columns, decimal: How to read a table, as in `pool`.
        scheduler: The address of a Dask scheduler whose workers are to do the work.
    """
    paths, note = input_list(inputs), notes(quiet)
    location = None if output is None else Location.parse(path_list([output])[0])
    kind, picture = location and points.kind_of(location), preview_output(preview)
    if preview and len(paths) > 1:
        raise UsageError(f"`preview` draws one input, and {len(paths)} were given")
    limit = None if top == "all" else top
    rules: dict[str, Any] = {"min_distance": min_distance, "threshold": threshold, "top": limit}
    rules |= {"flats": flats, "background": background, "guard": guard}
    rules |= {"min_contrast": min_contrast}
    with bad_usage():
        checked_query((1, 1), **rules)
        numbers, pattern = _band_numbers(band), checked_pattern(dates)
    of_tables = {"skip_rows": skip_rows, "skip_columns": skip_columns, "decimal": decimal}
    reading = ReadOptions.of(variable, nodata, scale, offset, stored, **of_tables)
    selection = Selection.of(bbox, mask, mask_each, mask_values, mask_bits)
    listings: list[Listing] = []
    read = [file for name in (*paths, *selection.masks) for file in Location.parse(name).files]
    names_bands = numbers is None or len(numbers) > 1

    def search_file(path: str, run: Run) -> None:
        named = () if band is None else numbers or ()
        with ExitStack() as stack:
            opening = open_source(path, run.note, reading, bands=named, any_size=bool(scheduler))
            whole = stack.enter_context(opening)
            read.extend(whole.files)
            if band is None and (count := whole.description.layer_count) > 1:
                run.note(
                    f"{whole.name} has {count} bands, and only the first is searched; see `band`"
                )
            if kind == "geojson":
                check_on_earth(whole)
            layers = _searched(whole, numbers)
            about = layer_columns(whole, layers, pattern, run.note) if names_bands else {}
            if not isinstance(inputs, str | os.PathLike) or is_list(inputs):
                about["file"] = np.full(layers.shape[0], path)
            try:
                seen = stack.enter_context(selection.applied(whole, path, run.note))
            except OutsideError:  # it still gives the list its columns
                nothing = no_peaks(layers.dtype, background is not None)
                listings.append(listing(nothing, layers, [nothing.indices] * 3, about))
                raise
            block = _searched(seen.source, numbers)
            read.extend(block.files)
            canvas = _canvas(block) if picture else None
            found = _search(block, rules, canvas, run)
            at, *spots = np.unravel_index(found.indices, block.shape)
            listed = listing(found, layers, (at, *seen.corner.counted(*spots)), about)
            if picture and canvas:
                unmasked = seen.unmasked and _drawn(_searched(seen.unmasked, numbers), run)
                with failing_to("write", picture.location.name):
                    canvas.save(drafts[picture.location], spots, unmasked)
        if unplaced := np.isnan(listed.columns.get("lon", ())).sum():
            run.note(f"{unplaced:,} peaks lie off the Earth, or where {whole.name} has no position")
        elif "x" in listed.columns and "lon" not in listed.columns and _has_crs(whole):
            run.note(f"the CRS of {whole.name} is not on the Earth, so there is no lon or lat")
        listings.append(listed)

    with Outputs(read, overwrite) as outputs:
        named = filter(None, (location, picture and picture.location))
        drafts = {each: outputs.stage(each.name) for each in named if each.kind != "stream"}
        failures = attempt_each(paths, search_file, Run(overwrite, note, progress, scheduler))
        outputs.protect(read)
        if len(failures) == len(paths):
            report(failures, len(paths))
        table = merged(listings, limit)
        if location in drafts and kind:
            with failing_to("write", location.name), drafts[location].open("wb") as file:
                file.writelines(points.encoded(table, kind))
        elif kind:
            sys.stdout.buffer.writelines(points.encoded(table, kind))
    found = sum(each.peaks.found for each in listings)
    if found > len(table) and (threshold is not None or min_contrast is not None):
        note(
            f"listed {len(table):,} of the {found:,} peaks that passed; `top='all'` lists them all"
        )
    report(failures, len(paths))
    return with_one_value_type(table, listings)


def _has_crs(source: Source) -> bool:
    return bool(source.description.georeferencing.crs)


def _band_numbers(band: Ints | str | None) -> list[int] | None:
    """None for all. They are sorted, so that of equal peaks the lower band's comes first."""
    if isinstance(band, str) and band == "all":
        return None
    if not (numbers := whole_numbers("band", 1 if band is None else band, 1)):
        raise ValueError("band is empty")
    return sorted(set(numbers))


def _searched(source: Source, numbers: list[int] | None) -> Source:
    """As layers, rows and columns of physical values."""
    return as_listed(bands(source, numbers, keep_axis=True))


def _canvas(layers: Source) -> Canvas:
    from .preview.canvas import Canvas

    return Canvas(1, layers.description)


def _drawn(layers: Source, run: Run) -> Canvas:
    canvas = _canvas(layers)
    job = Job(layers, Plan(layers.shape, (), ()), partial(_patch, layers, canvas.shrinking))
    execute.gather(job, lambda _, patch: canvas.add(patch), run._replace(progress=ignore))
    return canvas


def _patch(layers: Source, shrinking: Shrinking, x: np.ndarray, block: Block, **_: Any) -> Patch:
    """The maximum of all layers. Halos are drawn twice, which changes nothing."""
    box, cells = shrinking(layers.description, block.source, x)
    return (slice(0, 1), *box[1:]), np.fmax.reduce(cells, keepdims=True)


class _Shortlist:
    """The strongest so far. Threads skip what is below its `floor`; a Dask worker's has none."""

    def __init__(self, layers: Source, query: Query) -> None:
        self.query, self.lists = query, [no_peaks(layers.dtype, query.has_rings)]
        self.floor: Any = None

    def add(self, found: Peaks) -> None:
        self.lists.append(found)
        if self.query.top is not None:
            self.lists = [shortlisted(joined(self.lists), self.query.top)]
            self.floor = floor_of(self.lists[0], self.query)


def _query(layers: Source, rules: dict[str, Any], note: Note) -> Query:
    rules = rules | {"axes": (1, 2)}
    if goes_round(layers.grid_of(0)):
        try:
            query = checked_query(layers.shape, **rules, wrap=2)
        except ValueError:  # the rules are sound, so the circle is too short for them
            note(f"{layers.name} goes round the Earth in too few columns to search across its edge")
        else:
            note(f"{layers.name} goes round the Earth, so its columns wrap around")
            return query
    return checked_query(layers.shape, **rules)


def _search(layers: Source, rules: dict[str, Any], canvas: Canvas | None, run: Run) -> Peaks:
    parts, tile = [layers], None
    if rules["flats"] == "tops":
        parts = [
            bands(layers, [number], keep_axis=True) for number in layers.description.layer_numbers
        ]
        advice, tile = "`flats='tops'` needs the whole band in memory", parts[0].shape
        limits.check_fits(layers.shape[1:], 2 * layers.dtype.itemsize + _TOPS_BYTES, advice)
    query = _query(parts[0], rules, run.note)
    shortlist, are_valid = _Shortlist(layers, query), list[bool]()

    def take(first: int, _: Block, result: tuple[Peaks, Patch | None, bool]) -> None:
        found, patch, is_valid = result
        are_valid.append(is_valid)
        shortlist.add(found._replace(indices=found.indices + first))
        if canvas and patch:
            canvas.add(patch)

    each = run._replace(progress=lambda share: run.progress(share / len(parts)))
    for number, part in enumerate(parts):
        work = partial(_search_tile, part, shortlist, canvas.shrinking if canvas else None)
        job = Job(part, query.reach, work, tile=tile)
        execute.gather(job, partial(take, number * prod(part.shape)), each)
    if not any(are_valid):
        run.note(f"{layers.name} has no valid cell to search")
    return ranked(joined(shortlist.lists), query.top)


def _search_tile(
    layers: Source,
    shortlist: _Shortlist,
    shrinking: Shrinking | None,
    x: np.ndarray,
    block: Block,
    **engine: Any,
) -> tuple[Peaks, Patch | None, bool]:
    query, is_valid = shortlist.query, has_data(x, layers.nodata)
    if not is_valid:  # such as a tile inland
        return no_peaks(layers.dtype, query.has_rings), None, False
    options = {"nodata": layers.nodata, "floor": shortlist.floor, "read": layers.read, **engine}
    found = search_block(x, block, query, **options)
    return found, shrinking and _patch(layers, shrinking, x, block), True
