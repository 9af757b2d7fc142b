"""Pool files: the maxima, where they came from, and a picture of them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..arguments import Ints
from ..files.location import Location
from ..files.registry import input_format, open_source
from ..files.reporting import Note, Progress, UsageError, ignore
from ..files.source import Result, Source
from ..files.views.masks import masked
from ..geometry import Block
from . import batches, execute
from .arguments import (
    Output,
    Paths,
    StrPath,
    holds_values,
    notes,
    optional_path,
    path_list,
    positions_output,
    preview_output,
)
from .execute import Destination, Job, Run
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
    mask: StrPath | None = None,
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
        mask: A file on the same grid, whose non-zero cells are skipped.
        nodata: A stored value to skip, in place of the declared one.
        variable: Which array to read, of a file that has several.
        skip_rows: How many lines of a table to ignore.
        coords: A file for the winners' positions in the input.
        offsets: A file for the winners' places in their windows, which `unpool` reads.
        preview: A PNG file for a picture of the result.
        into: Instead of `output`, a folder for one output for each input, of the same name.
        scheduler: The address of a Dask scheduler whose workers are to do the work.
    """
    paths = path_list(inputs)
    options = PoolOptions(window, size, resolution, stride, padding, trim, axes, band)
    options.check()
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
    def opened(path: str, note: Note) -> Iterator[Source]:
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
        with reading as whole, masked(whole, optional_path(mask), note) as shown:
            yield shown

    def pool_file(path: str, output: Output, run: Run) -> None:
        with opened(path, run.note) as whole:
            source, plan = options.lay_over(whole, run.note)
            work = partial(_parts, source, min, [bool(other) for other in others])
            job = Job(source, plan, work, 8 * (1 + len(plan.axes)) if others.coords else 0)
            values = Result(source, plan, minimum=min)
            execute.write(job, _destinations(values, output, others), run)

    run = Run(overwrite, notes(quiet), progress, scheduler)
    batches.write_each(paths, output, into, holds_values, opened, pool_file, run)


def _destinations(values: Result, output: Output, others: _Companions) -> list[Destination]:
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
        from .preview.canvas import PREVIEW

        found.append(Destination(others.preview.location, PREVIEW, values))
    return [Destination(*output, values._replace(source=source)), *found]


def _parts(
    source: Source,
    minimum: bool,
    wanted: list[bool],  # of the `_Companions`
    x: np.ndarray,
    block: Block,
    **engine: Any,
) -> list[np.ndarray]:
    found = pool_tile(source, x, block, minimum, coords=wanted[0], offsets=wanted[1], **engine)
    parts = zip(wanted, (found.coords, found.offsets, found.values), strict=True)
    return [found.values, *(cells for is_wanted, cells in parts if is_wanted)]
