"""Write pyramids whose levels hold maxima, so that hot spots stay visible when zoomed out."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from .. import execute
from ..arguments import adaptive_plan, window_plan
from ..boxes import Box, within
from ..execute import Destination, Job, Pyramid, Run
from ..formats.options import Nodata, ReadOptions
from ..formats.registry import Format, open_source
from ..geometry import AnyAxis, Axis, Block, Plan, ceil_div
from ..labels.description import Description
from ..paths import Paths, StrPath
from ..reporting import Progress, ignore
from ..selection.options import BBox, Seen, Selection
from ..sources.source import LARGEST_INTERLEAVED_PIXEL, Source, common_chunks
from ..storage.scope import job_scope
from . import batches
from .arguments import Output, input_list, notes
from .halving import halved
from .winners import pool_tile

_SMALLEST_LEVEL = 256  # Levels are added until the longer side has at most this many pixels.


@job_scope()
def overviews(
    inputs: Paths,
    output: StrPath | None = None,
    *,
    bbox: BBox | None = None,
    nodata: Nodata = None,
    scale: float | None = None,
    offset: float | None = None,
    stored: bool = False,
    variable: str | None = None,
    into: StrPath | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    progress: Progress = ignore,
) -> None:
    """Write a lossless Cloud Optimized GeoTIFF or a Zarr pyramid, whose levels hold maxima.

    Args:
        inputs: A path, or with `into` any number of them.
        output: The .tif or .zarr to write.
        bbox: Work only on this box: west, south, east and north, in degrees.
        variable, nodata, scale, offset, stored: How to read a file; see `maxpool.scenes`.
        into: Instead of `output`, a folder for one GeoTIFF for each input, of the same stem.
        scheduler: The address of a Dask scheduler whose workers are to do the work.
    """
    selection = Selection.of(bbox)
    reading = ReadOptions.of(variable, nodata, scale, offset, stored)
    opener = partial(open_source, options=reading, any_size=bool(scheduler))

    def serves(row: Format) -> bool:
        return bool(row.create_pyramid) and (into is None or row.is_raster)

    run = Run(overwrite, notes(quiet), progress, scheduler)
    batches.write_each(input_list(inputs), output, into, serves, opener, selection, _write, run)


def _write(seen: Seen, output: Output, run: Run) -> None:
    source, name = seen.source, seen.source.name
    if len(source.shape) < 2:
        raise ValueError(f"{name} has shape {source.shape}; a raster has two or three axes")
    array = source.description._replace(map_dims=source.description.plane_dims)
    source = source._replace(description=array)
    levels = _levels(source)
    if not levels:
        run.note(f"{name} already fits {_SMALLEST_LEVEL} pixels, so it needs no smaller level")
    if output.format.is_raster:
        job = _job(source, levels)
        destination = Destination(*output, array, array.dims, pyramid=Pyramid(levels))
    else:
        job, destination = halved(source, output, len(levels))
    execute.write(job, [destination], run)


def _levels(source: Source) -> list[Plan]:
    """Plan each overview level as adaptive pooling of the full resolution.

    GDAL stretches every level over the whole extent, so the windows must cover it evenly.
    """
    axes = sorted(source.description.plane)
    levels, shape = [], [source.shape[axis] for axis in axes]
    while max(shape) > _SMALLEST_LEVEL:
        shape = [ceil_div(size, 2) for size in shape]
        levels.append(adaptive_plan(source.shape, shape, axes))
    return levels


def _job(source: Source, levels: Sequence[Plan]) -> Job:
    """Build a job that computes all overview levels while reading the input only once.

    A pooling window may span several input tiles. It is computed with the tile that holds its last
    cell.
    """
    plan = window_plan(source.shape, 1, axes=sorted(source.description.plane))
    if levels:
        windows = (Axis(a.size, a.size, a.span, before=a.span - 1) for a in levels[-1].windows)
        plan = plan._replace(windows=tuple(windows))
    # Prefer tiles that span all bands. A pixel-interleaved GeoTIFF stores all bands in each of its
    # blocks, so a block has to stay in memory until its last band has been written.
    layers = [1 if axis in plan.axes else size for axis, size in enumerate(source.shape)]
    is_interleaved = prod(layers) * source.dtype.itemsize <= LARGEST_INTERLEAVED_PIXEL
    chunks = common_chunks([source.chunks, tuple(layers)]) if is_interleaved else source.chunks
    return Job(source, plan, partial(_all_levels, source.description, levels), chunks=chunks)


def _all_levels(
    array: Description, levels: Sequence[Plan], x: np.ndarray, tile: Block, **engine: Any
) -> list[tuple[Box, np.ndarray]]:
    parts = [(tile.target, x[within(tile.target, tile.source)])]
    for plan in levels:
        target = tuple(map(_ending_in, plan.every_axis, tile.target))
        if any(side.start == side.stop for side in target):
            parts.append((target, x[:0]))
            continue
        block = plan.block(target)
        cells = x[within(block.source, tile.source)]
        parts.append((target, pool_tile(array, cells, block, **engine).values))
    return parts


def _ending_in(axis: AnyAxis, cells: slice) -> slice:
    """Return the range of window numbers along `axis` whose last input cell lies in `cells`."""
    first_from = partial(bisect_left, range(axis.length), key=lambda i: axis.bounds(i)[1])
    return slice(first_from(cells.start), first_from(cells.stop))
