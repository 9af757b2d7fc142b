"""The local peaks of one band of one or more files, and where they are on the map."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .. import limits
from ..arguments import Ints, whole_number
from ..files.atomic import Outputs
from ..files.formats import points
from ..files.layers import layer_numbers
from ..files.location import Location
from ..files.registry import open_source
from ..files.reporting import Note, Progress, UsageError, failing_to, ignore
from ..files.samples import has_data
from ..files.source import Source, is_complex
from ..files.views.bands import bands
from ..files.views.masks import masked
from ..files.views.values import physical
from ..geometry import Block
from ..peaks.query import Query, checked_query
from ..peaks.ranking import Peaks, floor_of, joined, no_peaks, ranked, shortlisted
from ..peaks.search import search_block
from . import execute
from .arguments import Paths, StrPath, bad_usage, notes, optional_path, path_list, preview_output
from .batches import attempt_each, report
from .execute import Job, Run
from .peak_table import Listing, check_on_earth, listing, merged, with_one_value_type

if TYPE_CHECKING:
    from .preview.canvas import Canvas, Patch, Shrinking

_TOPS_BYTES = 12  # what `flats="tops"` holds for each cell, beside two copies of the band


def peaks(
    inputs: Paths,
    output: StrPath | None = None,
    *,
    top: int | Literal["all"] | None = 100,
    threshold: float | None = None,
    min_distance: Ints = 3,
    background: Ints | None = None,
    min_contrast: float | None = None,
    flats: str = "first",
    band: int | None = None,
    mask: StrPath | None = None,
    preview: StrPath | None = None,
    nodata: float | None = None,
    variable: str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    progress: Progress = ignore,
) -> np.ndarray:
    """List the local peaks of one band, strongest first, as `maxpool peaks` does.

    Returns a structured array with the fields `row`, `col` and `value`; then `x`, `y`, `lon` and
    `lat`, as far as the files are georeferenced; then `background` and `contrast` if asked for;
    and `file` if `inputs` is a list.

    Args:
        inputs: A path, or a list of them. A bad one among several costs only its own peaks: the
            others' are written, and then the error is raised.
        output: A .csv or .geojson file to write the list to as well.
        top: The most peaks to list, over all files; "all" or None for no limit.
        threshold: The least value to list, with the band's scale and offset applied.
        min_distance: A peak wins the window that reaches this far; an int, or (rows, columns).
        background: Rank by contrast with the ring of this radius, as `local_peaks` does.
        min_contrast: The least contrast to list.
        flats: Which of equal pixels are peaks: "first", "all" or "tops".
        band: The band to search, from 1. By default the first, with a note if there are more.
        mask: A file on the same grid, whose non-zero cells are skipped.
        preview: A .png file in which to draw the band, its listed peaks ringed and numbered.
        nodata: A stored value to skip, instead of the declared one.
        variable: Which array of a file that holds several.
    """
    paths, note = path_list(inputs), notes(quiet)
    location = None if output is None else Location.parse(path_list([output])[0])
    kind, picture = location and points.kind_of(location), preview_output(preview)
    if preview and len(paths) > 1:
        raise UsageError(f"--preview draws one input, and {len(paths)} were given")
    limit = None if top == "all" else top
    rules: dict[str, Any] = {"min_distance": min_distance, "threshold": threshold, "top": limit}
    rules |= {"flats": flats, "background": background, "min_contrast": min_contrast}
    with bad_usage():
        checked_query((1, 1), **rules)
        band = None if band is None else whole_number("band", band, 1)
    listings: list[Listing] = []
    mask_path = optional_path(mask)
    read = [*paths, *filter(None, [mask_path])]

    def search_file(path: str, run: Run) -> None:
        with _open_band(path, run.note, band, mask_path, nodata=nodata, variable=variable) as plane:
            read.extend(plane.files)
            if kind == "geojson":
                check_on_earth(plane)
            canvas = _canvas(plane) if picture else None
            found = _search(plane, checked_query(plane.shape, **rules), canvas, run)
            listed = listing(found, plane, None if isinstance(inputs, str | os.PathLike) else path)
        if unplaced := np.isnan(listed.columns.get("lon", ())).sum():
            run.note(f"{unplaced:,} peaks lie off the Earth, or where {plane.name} has no position")
        if picture and canvas:
            with failing_to("write", picture.location.name):
                canvas.save(
                    drafts[picture.location], (listed.columns["row"], listed.columns["col"])
                )
        listings.append(listed)

    with Outputs(read, overwrite) as outputs:
        named = filter(None, (location, picture and picture.location))
        drafts = {each: outputs.stage(each.name) for each in named if each.kind != "stream"}
        failures = attempt_each(paths, search_file, Run(overwrite, note, progress))
        outputs.protect(read)
        if not listings:
            report(failures, len(paths))
        table = merged(listings, limit)
        if location in drafts and kind:
            with failing_to("write", location.name), drafts[location].open("wb") as file:
                file.writelines(points.encoded(table, kind))
        elif kind:
            sys.stdout.buffer.writelines(points.encoded(table, kind))
    found = sum(each.peaks.found for each in listings)
    if found > len(table) and (threshold is not None or min_contrast is not None):
        note(f"listed {len(table):,} of the {found:,} peaks that passed; --top all lists them all")
    report(failures, len(paths))
    return with_one_value_type(table, listings)


@contextmanager
def _open_band(
    path: str, note: Note, band: int | None, mask: str | None, **options: Any
) -> Iterator[Source]:
    """As rows and columns of physical values."""
    with (
        open_source(path, note, bands=band, **options) as whole,
        masked(whole, mask, note) as shown,
    ):
        plane = bands(shown, [band or 1])
        if band is None and (count := len(layer_numbers(whole))) > 1:
            note(f"{whole.name} has {count} bands, and only the first is searched; see --band")
        yield physical(plane) if plane.is_scaled or is_complex(plane.dtype) else plane


def _canvas(plane: Source) -> Canvas:
    from .preview.canvas import Canvas

    return Canvas(1, plane.shape, plane.metadata and plane.metadata.palette)


class _Shortlist:
    """The strongest so far. Threads skip what is below its `floor`; a Dask worker's has none."""

    def __init__(self, plane: Source, query: Query) -> None:
        self.query, self.lists = query, [no_peaks(plane.dtype, query.has_rings)]
        self.floor: Any = None

    def add(self, found: Peaks) -> None:
        self.lists.append(found)
        if self.query.top is not None:
            self.lists = [shortlisted(joined(self.lists), self.query.top)]
            self.floor = floor_of(self.lists[0], self.query)


def _search(plane: Source, query: Query, canvas: Canvas | None, run: Run) -> Peaks:
    shortlist, tile, are_valid = _Shortlist(plane, query), None, list[bool]()
    if query.flats == "tops":
        advice, tile = "--flats tops needs the whole band in memory", plane.shape
        limits.check_fits(plane.shape, 2 * plane.dtype.itemsize + _TOPS_BYTES, advice)

    def take(_: Block, result: tuple[Peaks, Patch | None, bool]) -> None:
        are_valid.append(result[2])
        shortlist.add(result[0])
        if canvas and result[1]:
            canvas.add(result[1])

    work = partial(_search_tile, plane, shortlist, canvas.shrinking if canvas else None)
    execute.gather(Job(plane, query.reach, work, tile=tile), take, run)
    if not any(are_valid):
        run.note(f"{plane.name} has no valid cell to search")
    return ranked(joined(shortlist.lists), query.top)


def _search_tile(
    plane: Source,
    shortlist: _Shortlist,
    shrinking: Shrinking | None,
    x: np.ndarray,
    block: Block,
    **engine: Any,
) -> tuple[Peaks, Patch | None, bool]:
    query, floor = shortlist.query, shortlist.floor
    found = search_block(x, block, query, nodata=plane.nodata, floor=floor, **engine)
    # Halos are drawn twice, which changes no maximum.
    patch = shrinking(plane, (slice(0, 1), *block.source), x[None]) if shrinking else None
    return found, patch, has_data(x, plane.nodata)
