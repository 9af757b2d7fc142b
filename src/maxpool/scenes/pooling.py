"""Pool files: the maxima, where they came from, and a picture of them."""

from __future__ import annotations

import os
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import extras
from ..arguments import Ints
from ..files import registry as formats
from ..files.reporting import Note, Progress
from ..files.source import Result, Source
from ..files.views.masks import masked
from ..geometry import Block, Plan
from . import batches
from .arguments import Paths, StrPath, UsageError, ignore, notes, open_input, output_path, path_list
from .execute.writing import POSITION_FORMATS, VALUE_FORMATS, Target, write_targets
from .offsets import describe
from .planning import Axes, Resolution, Windows
from .winners import pool_block


class _Companions(NamedTuple):
    """The paths of what is written besides the values."""

    coords: str | None
    offsets: str | None
    preview: str | None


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
    windows = Windows(window, size, resolution, stride, padding, trim, axes, band)
    windows.check()
    others = _Companions(
        output_path("--coords", coords, POSITION_FORMATS),
        output_path("--offsets", offsets, POSITION_FORMATS),
        output_path("--preview", preview, formats.PNGS),
    )
    if size is not None and offsets is not None:
        raise UsageError("the windows of --size differ in size, so they have no --offsets")
    if len(paths) > 1 and any(others):
        raise UsageError("--coords, --offsets and --preview name one file, so they take one input")

    def pool_file(path: str, output: str, note: Note, progress: Progress) -> None:
        write, mask_path = write_targets, mask
        if scheduler is not None:
            _check_for_cluster(path, output, others)
            from .execute.cluster import write_on_cluster

            write = partial(write_on_cluster, scheduler)
            path, mask_path = _absolute(path), mask and _absolute(os.fsdecode(mask))
        reading = open_input(
            path,
            note,
            nodata=nodata,
            variable=variable,
            skip_rows=skip_rows,
            any_size=scheduler is not None,
            own_axes=axes is not None,
        )
        with ExitStack() as stack:
            whole = stack.enter_context(masked(stack.enter_context(reading), mask_path, note))
            source, plan = windows.lay_over(whole, note)
            targets = _targets(source, plan, output, others, min)
            index_arrays = 1 + len(plan.axes) if others.coords else 0
            write(
                targets,
                partial(_pool_tile, source, others, min),
                index_arrays=index_arrays,
                overwrite=overwrite,
                note=note,
                progress=progress,
            )

    batches.write_each(paths, output, into, VALUE_FORMATS, pool_file, notes(quiet), progress)


def _targets(
    source: Source, plan: Plan, output: str, others: _Companions, minimum: bool
) -> list[Target]:
    targets = []
    if others.coords:
        targets.append(Target(others.coords, Result(source, plan, is_coords=True)))
    if others.offsets:
        plane = source.map_axes or plan.axes
        is_planar = len(plane) == 2 and set(plan.axes) <= set(plane)
        if not is_planar and formats.suffix(others.offsets) in formats.GEOTIFFS:
            raise UsageError("a GeoTIFF of --offsets is for rows and columns; write a .npy file")
        source, places = describe(source, plan, minimum, records=is_planar)
        targets.append(Target(others.offsets, Result(places, plan)))
    if others.preview:
        extras.require("rasterio", "--preview")
        from .preview.canvas import preview_writer

        writer = partial(preview_writer, minimum=minimum)
        targets.append(Target(others.preview, Result(source, plan), writer))
    return [Target(output, Result(source, plan, minimum=minimum)), *targets]


def _pool_tile(
    source: Source, others: _Companions, minimum: bool, block: Block, **engine: Any
) -> list[np.ndarray]:
    wanted = {"coords": bool(others.coords), "offsets": bool(others.offsets)}
    found = pool_block(source, block, extreme="min" if minimum else "max", **wanted, **engine)
    parts = zip(others, (found.coords, found.offsets, found.values), strict=True)
    return [found.values, *(cells for path, cells in parts if path)]


def _check_for_cluster(path: str, output: str, others: _Companions) -> None:
    arrays = filter(None, (output, others.coords, others.offsets))
    if any(formats.suffix(name) != formats.ZARR for name in arrays):
        raise UsageError(
            "with --scheduler each worker writes its own chunks, "
            "so OUTPUT, --coords and --offsets must end in .zarr"
        )
    if others.preview or formats.suffix(path) in formats.TABLES:
        raise UsageError(
            "with --scheduler no data passes through this program, "
            "so it can neither read a table nor draw --preview"
        )


def _absolute(path: str) -> str:
    """Workers start in other folders."""
    return os.path.abspath(path) if os.path.exists(path) else path
