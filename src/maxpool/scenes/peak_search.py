"""The local peaks of one band of one or more files, and where they are on the map."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from .. import extras, limits
from ..arguments import Ints, whole_number
from ..conventions.georeferencing import Georeferencing
from ..files import registry as formats
from ..files.atomic import Outputs
from ..files.formats import points
from ..files.layers import layer_numbers
from ..files.reporting import Note, Progress, failing_to
from ..files.source import Source, is_complex
from ..files.views.bands import Layers, Physical
from ..files.views.masks import masked
from ..geometry import Block
from ..peaks.query import Query, checked_query
from ..peaks.ranking import Peaks, joined, no_peaks, ranked, shortlisted
from ..peaks.search import search_block
from .arguments import (
    Paths,
    StrPath,
    UsageError,
    bad_usage,
    ignore,
    notes,
    open_input,
    output_path,
    path_list,
)
from .batches import attempt_each, report
from .execute.tiling import stream

if TYPE_CHECKING:
    from .preview.canvas import Canvas

_COLUMNS = ("row", "col", "value", "x", "y", "lon", "lat", "background", "contrast", "file")
_TOPS_BYTES = 12  # what `flats="tops"` holds for each cell, beside two copies of the band

Columns = dict[str, np.ndarray]


class _Listing(NamedTuple):
    peaks: Peaks
    columns: Columns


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
    output = output_path("OUTPUT", output, (*points.CSVS, *points.GEOJSONS))
    preview = output_path("--preview", preview, formats.PNGS)
    if preview and len(paths) > 1:
        raise UsageError(f"--preview draws one input, and {len(paths)} were given")
    limit = None if top == "all" else top
    rules: dict[str, Any] = {"min_distance": min_distance, "threshold": threshold, "top": limit}
    rules |= {"flats": flats, "background": background, "min_contrast": min_contrast}
    with bad_usage():
        checked_query((1, 1), **rules)
        band = None if band is None else whole_number("band", band, 1)
    listings: list[_Listing] = []
    read: list[str | Path] = [*paths, *([] if mask is None else path_list([mask]))]

    def search_file(path: str, note: Note, progress: Progress) -> None:
        with _open_band(path, note, band, mask, nodata=nodata, variable=variable) as plane:
            read.extend(plane.files)
            if output and formats.suffix(output) in points.GEOJSONS:
                _check_on_earth(plane)
            canvas = _canvas(plane) if preview else None
            found = _search(plane, checked_query(plane.shape, **rules), canvas, progress)
            columns = _columns(found, plane)
        if preview and canvas:
            with failing_to("write", preview):
                canvas.save(drafts[preview], (columns["row"], columns["col"]))
        if not isinstance(inputs, str | os.PathLike):
            columns["file"] = np.full(len(found.values), path)
        listings.append(_Listing(found, columns))

    with Outputs(read, overwrite) as outputs:
        named = [path for path in (output, preview) if path not in (None, formats.STANDARD_STREAM)]
        drafts = {path: outputs.stage(path) for path in named if path}
        failures = attempt_each(paths, search_file, note, progress)
        outputs.protect(read)
        if not listings:
            report(failures, len(paths))
        table, found = _merged(listings, limit)
        if output == formats.STANDARD_STREAM:
            sys.stdout.buffer.writelines(points.encoded(table, output))
        elif output:
            with failing_to("write", output), drafts[output].open("wb") as file:
                file.writelines(points.encoded(table, output))
    if found > len(table) and (threshold is not None or min_contrast is not None):
        note(f"listed {len(table):,} of the {found:,} peaks that passed; --top all lists them all")
    report(failures, len(paths))
    return table


@contextmanager
def _open_band(
    path: str, note: Note, band: int | None, mask: StrPath | None, **options: Any
) -> Iterator[Source]:
    """As rows and columns of physical values."""
    with open_input(path, note, **options) as whole, masked(whole, mask, note) as shown:
        plane = Layers(shown, [band or 1])
        if band is None and (count := len(layer_numbers(whole))) > 1:
            note(f"{whole.name} has {count} bands, and only the first is searched; see --band")
        yield Physical(plane) if plane.is_scaled or is_complex(plane.dtype) else plane


def _check_on_earth(plane: Source) -> None:
    nowhere = np.empty(0, np.int64)
    if "lon" not in _located(plane.placement, nowhere, nowhere):
        raise ValueError(
            f"GeoJSON needs longitudes and latitudes, and {plane.name} is not georeferenced "
            "on the Earth; write a .csv file"
        )


def _located(place: Georeferencing | None, rows: np.ndarray, cols: np.ndarray) -> Columns:
    if place is None:
        return {}
    extras.require("rasterio", "placing peaks on the map")
    from ..files.formats.rasters.locating import locate

    return locate(place, rows, cols)


def _canvas(plane: Source) -> Canvas:
    extras.require("rasterio", "--preview")
    from .preview.canvas import Canvas

    return Canvas(1, plane.shape, plane.metadata and plane.metadata.palette)


def _search(plane: Source, query: Query, canvas: Canvas | None, progress: Progress) -> Peaks:
    lists = [no_peaks(plane.dtype, query.has_rings)]

    def work(block: Block, **engine: Any) -> Peaks:
        x = plane.read(block.source)
        if canvas is not None:  # halos are painted twice, which changes no maximum
            canvas.paint(plane, (slice(0, 1), *block.source), x[None])
        return search_block(x, block, query, nodata=plane.nodata, **engine)

    def take(_: Block, found: Peaks) -> None:
        lists.append(found)
        if query.top is not None:
            lists[:] = [shortlisted(joined(lists), query.top)]

    if query.flats == "tops":
        advice = "--flats tops needs the whole band in memory"
        limits.check_fits(plane.shape, 2 * plane.dtype.itemsize + _TOPS_BYTES, advice)
        lists.append(work(query.whole, threads=None, one_off=True))
    else:
        stream(plane, query.reach, work, take, progress)
    return ranked(joined(lists), query.top)


def _columns(found: Peaks, plane: Source) -> Columns:
    rows, cols = np.divmod(found.indices, plane.shape[1])
    values = found.values.astype(np.uint8) if found.values.dtype == bool else found.values
    columns = {"row": rows, "col": cols, "value": values} | _located(plane.placement, rows, cols)
    if found.background is not None and found.contrast is not None:
        columns |= {"background": found.background, "contrast": found.contrast}
    return columns


def _merged(listings: list[_Listing], top: int | None) -> tuple[np.ndarray, int]:
    """One table, in which the earlier file wins a tie; and how many peaks there were in all."""
    every = joined(listing.peaks for listing in listings)
    order = ranked(every._replace(indices=np.arange(len(every.values))), top).indices
    columns = {
        name: np.concatenate(
            [held.get(name, np.full(len(held["row"]), np.nan)) for _, held in listings]
        )
        for name in _COLUMNS
        if any(name in held for _, held in listings)
    }
    table = np.empty(len(order), [(name, column.dtype) for name, column in columns.items()])
    for name, column in columns.items():
        table[name] = column[order]
    return table, every.found
