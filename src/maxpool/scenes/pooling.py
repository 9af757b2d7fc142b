"""Pool files: the maxima, where they came from, and a picture of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import execute
from ..arguments import Ints
from ..execute import Destination, Job, Run
from ..formats.registry import input_format, open_source
from ..geometry import Block
from ..reporting import Note, Progress, UsageError, ignore
from ..selection.options import BBox, Corner, MaskEach, Seen, Selection, Values
from ..sources.source import Result, Source, Write
from ..storage.location import Location
from . import batches
from .arguments import (
    Output,
    Paths,
    StrPath,
    holds_values,
    input_list,
    notes,
    positions_output,
    preview_output,
)
from .offsets import describe
from .planning import Axes, PoolOptions, Resolution
from .winners import pool_tile


class _Companions(NamedTuple):
    """What is written besides the values."""

    coords: Output | None
    offsets: Output | None
    preview: Output | None


def pool(
    inputs: Paths,
    output: StrPath | None = None,
    *,
    window: Ints | None = None,
    size: Ints | None = None,
    resolution: Resolution | None = None,
    stride: Ints | None = None,
    padding: Ints = 0,
    trim: bool = False,
    axes: Axes | None = None,
    min: bool = False,
    band: Ints | None = None,
    bbox: BBox | None = None,
    mask: Paths | None = None,
    mask_each: MaskEach | None = None,
    mask_values: Values | None = None,
    mask_bits: Ints | None = None,
    nodata: float | None = None,
    variable: str | None = None,
    skip_rows: int = 0,
    coords: StrPath | None = None,
    offsets: StrPath | None = None,
    preview: StrPath | None = None,
    into: StrPath | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    progress: Progress = ignore,
) -> None:
    """Keep the largest valid value of each window of a table, an array or a raster.

    Args:
        inputs: A path, or with `into` any number of them. The extension picks the format.
        output: Where to write. `"-"` prints a table.
        window: Its size: an int, or one for each pooled axis, rows first.
        size: Instead, the size of the result, which then covers the same extent.
        resolution: Instead, the result's pixel in the map's units, or its height and width.
        stride: The step between windows; by default the window.
        padding: Cells added at each edge. None of them wins.
        trim: Drop the partial windows at the edges.
        axes: What to pool, by number or name; by default the map's axes, or the last two.
        min: Keep the smallest value instead.
        band: The bands to pool, counted from 1; by default all.
        bbox: Work only on this box: west, south, east and north, in degrees.
        mask: A file or several, whose polygons or non-zero cells mark what to skip.
        mask_each: "OLD=NEW" gives each input a mask of its own: its path, with NEW for OLD.
        mask_values: Only these values are marks, in `mask_each` if given, else in `mask`.
        mask_bits: Likewise, only cells with any of these bits, counted from 0.
        nodata: A stored value to skip, in place of the declared one.
        variable: Which array to read, of a file that has several.
        skip_rows: How many lines of a table to ignore.
        coords: A file for the winners' positions in the input.
        offsets: A file for the winners' places in their windows, which `unpool` reads.
        preview: A PNG file for a picture of the result.
        into: Instead of `output`, a folder for one output for each input, of the same name.
        scheduler: The address of a Dask scheduler whose workers are to do the work.
    """
    paths = input_list(inputs)
    options = PoolOptions(window, size, resolution, stride, padding, trim, axes, band)
    options.check()
    selection = Selection.of(bbox, mask, mask_each, mask_values, mask_bits)
    others = _Companions(
        positions_output("--coords", coords),
        positions_output("--offsets", offsets),
        preview_output(preview),
    )
    if size is not None and offsets is not None:
        raise UsageError("the windows of --size differ in size, so they have no --offsets")
    if len(paths) > 1 and any(others):
        raise UsageError("--coords, --offsets and --preview name one file, so they take one input")

    @contextmanager
    def opened(path: str, note: Note) -> Iterator[Seen]:
        if scheduler is not None and input_format(Location.parse(path)).is_text:
            raise UsageError("with --scheduler the workers read the input, which cannot be a table")
        reading = open_source(
            path,
            note,
            nodata=nodata,
            variable=variable,
            skip_rows=skip_rows,
            bands=band,
            any_size=scheduler is not None,
            own_axes=axes is not None,
        )
        with reading as whole, selection.applied(whole, path, note) as seen:
            yield seen

    def pool_file(path: str, output: Output, run: Run) -> None:
        with opened(path, run.note) as (whole, corner, unmasked):
            source, plan = options.lay_over(whole, run.note)
            work = partial(_parts, source, corner, min, [bool(other) for other in others])
            job = Job(source, plan, work, 8 * (1 + len(plan.axes)) if others.coords else 0)
            values = Result(source, plan, minimum=min)
            again = unmasked and partial(_write_values, unmasked, options, min, run)
            execute.write(job, _destinations(values, output, others, again), run)

    @contextmanager
    def read(path: str, note: Note) -> Iterator[Source]:
        with opened(path, note) as seen:
            yield seen.source

    run = Run(overwrite, notes(quiet), progress, scheduler)
    batches.write_each(paths, output, into, holds_values, read, pool_file, run)


def _write_values(
    whole: Source, options: PoolOptions, minimum: bool, run: Run, write: Write
) -> None:
    source, plan = options.lay_over(whole, ignore)
    job = Job(source, plan, partial(_parts, source, Corner(), minimum, [False] * 3))
    execute.gather(
        job, lambda tile, parts: write(tile.target, parts[0]), run._replace(progress=ignore)
    )


def _destinations(
    values: Result,
    output: Output,
    others: _Companions,
    write_unmasked: Callable[[Write], None] | None,
) -> list[Destination]:
    source, plan, _, minimum = values
    found = []
    if others.coords:
        found.append(Destination(*others.coords, values._replace(is_coords=True)))
    if others.offsets:
        plane = source.map_axes or plan.axes
        is_planar = len(plane) == 2 and set(plan.axes) <= set(plane)
        if others.offsets.format.is_raster and not is_planar:
            raise UsageError("a GeoTIFF of --offsets is for rows and columns; write a .npy file")
        source, places = describe(source, plan, minimum, records=is_planar)
        found.append(Destination(*others.offsets, Result(places, plan)))
    if others.preview:
        from .preview.canvas import preview_format

        found.append(Destination(others.preview.location, preview_format(write_unmasked), values))
    return [Destination(*output, values._replace(source=source)), *found]


def _parts(
    source: Source,
    corner: Corner,
    minimum: bool,
    wanted: list[bool],  # of the `_Companions`
    x: np.ndarray,
    block: Block,
    **engine: Any,
) -> list[np.ndarray]:
    found = pool_tile(source, x, block, minimum, coords=wanted[0], offsets=wanted[1], **engine)
    if wanted[0] and any(corner):
        corner.move(found.coords, block.plan.axes, source.plane)
    parts = zip(wanted, (found.coords, found.offsets, found.values), strict=True)
    return [found.values, *(cells for is_wanted, cells in parts if is_wanted)]
