"""Pool files, and write the maxima, their positions and a preview."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import execute
from ..arguments import Axes, Ints
from ..execute import Destination, Job, Run
from ..formats.interface import Write
from ..formats.options import Decimal, Nodata, ReadOptions
from ..formats.registry import input_format, open_source
from ..geometry import Block, Plan
from ..labels import operations
from ..labels.description import Description
from ..labels.layers import check_band_count, with_layer_names
from ..paths import Paths, StrPath
from ..reporting import Note, Progress, UsageError, ignore
from ..selection.options import BBox, Corner, MaskEach, Seen, Selection, Values
from ..sources.source import Source
from ..storage.location import Location
from ..storage.scope import job_scope
from . import batches
from .arguments import (
    Output,
    holds_values,
    input_list,
    notes,
    positions_output,
    preview_output,
)
from .offsets import described_pair
from .planning import PoolOptions, Resolution
from .winners import has_empty_windows, pool_tile


class _Wanted(NamedTuple):
    """The results that each tile has to return besides its values."""

    coords: bool = False
    offsets: bool = False
    preview: bool = False
    # True if the maxima's positions go to a raster file, which lists the row before the column.
    are_coords_a_raster: bool = False
    # True if the output file for `offsets` can record the pooling window in its metadata. Each
    # maximum's offset within its window is then counted row by row on the map, even if the input
    # file stores its columns first.
    are_offsets_recorded: bool = False


class _Companions(NamedTuple):
    """The outputs that are written besides the values."""

    coords: Output | None
    offsets: Output | None
    preview: Output | None

    @property
    def wanted(self) -> _Wanted:
        is_raster = bool(self.coords and self.coords.format.is_raster)
        is_recorded = bool(self.offsets and self.offsets.format.holds.nodata)
        return _Wanted(
            bool(self.coords), bool(self.offsets), bool(self.preview), is_raster, is_recorded
        )


@job_scope()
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
    within: Paths | None = None,
    nodata: Nodata = None,
    scale: float | None = None,
    offset: float | None = None,
    stored: bool = False,
    variable: str | None = None,
    skip_rows: int | None = None,
    skip_columns: int | None = None,
    decimal: Decimal | None = None,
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
        window: The window's size: an int, or one for each pooled axis, rows first.
        size: In place of `window`, the size of the result, which covers the input's whole extent.
        resolution: In place of `window`, the result's pixel size in map units: one length, or a
            height and a width.
        stride: The step between windows; by default the window.
        padding: Cells added at each edge. None of them wins.
        trim: Drop the partial windows at the edges.
        axes: What to pool, by number or name; by default the map's axes, or the last two.
        min: Keep the smallest value instead.
        band: The bands to pool, counted from 1; by default all.
        bbox: Work only on this box: west, south, east and north, in degrees.
        mask: A file or several, whose polygons or non-zero cells are skipped.
        mask_each: "OLD=NEW" gives each input a mask of its own: its path, with NEW for OLD.
        mask_values: Skip only the pixels where the mask has one of these values. This applies to
            `mask_each` if that is given, and otherwise to `mask`.
        mask_bits: Likewise, skip only the pixels with any of these bits set, counted from 0.
        within: A file or several. Work only inside their polygons or their non-zero cells.
        variable, nodata, scale, offset, stored: How to read a file; see `maxpool.scenes`.
        skip_rows, skip_columns: How many lines and columns of a table to ignore. With 0, the first
            row or column of numbers is data. By default, headers and keys are recognised.
        decimal: A table's decimal mark, where its cells do not show it.
        coords: A file for the winners' positions in the input.
        offsets: A file for the winners' positions within their windows, which `unpool` reads.
        preview: A PNG file for a picture of the result.
        into: Instead of `output`, a folder for one output for each input, of the same name.
        scheduler: The address of a Dask scheduler whose workers are to do the work.
    """
    paths = input_list(inputs)
    options = PoolOptions(window, size, resolution, stride, padding, trim, axes, band)
    options.check()
    of_tables = {"skip_rows": skip_rows, "skip_columns": skip_columns, "decimal": decimal}
    reading = ReadOptions.of(variable, nodata, scale, offset, stored, **of_tables)
    selection = Selection.of(bbox, mask, mask_each, mask_values, mask_bits, within)
    others = _Companions(
        positions_output("coords", coords),
        positions_output("offsets", offsets),
        preview_output(preview),
    )
    if size is not None and offsets is not None:
        raise UsageError("the windows of `size` differ in size, so they have no `offsets`")
    if len(paths) > 1 and any(others):
        raise UsageError("`coords`, `offsets` and `preview` name one file, so they take one input")

    def opener(path: str, note: Note) -> AbstractContextManager[Source]:
        if scheduler is not None and input_format(Location.parse(path)).is_text:
            raise UsageError("with `scheduler` the workers read the input, which cannot be a table")
        return open_source(path, note, reading, bands=band, any_size=scheduler is not None)

    def pool_file(seen: Seen, output: Output, run: Run) -> None:
        source, plan = options.lay_over(seen.source, run.note)
        work = partial(_parts, source.description, seen.corner, min, others.wanted)
        job = Job(source, plan, work, 8 * (1 + len(plan.axes)) if others.coords else 0)
        again = seen.unmasked and partial(_write_values, seen.unmasked, options, min, run)
        destinations = _destinations(source, plan, min, output, others, again)
        execute.write(execute.in_pieces(job), destinations, run)

    run = Run(overwrite, notes(quiet), progress, scheduler)
    batches.write_each(paths, output, into, holds_values, opener, selection, pool_file, run)


def _write_values(
    whole: Source, options: PoolOptions, minimum: bool, run: Run, write: Write
) -> None:
    """Pool the input `whole` without applying the user's masks, and pass the tiles to `write`.

    A preview uses these values to draw the masked areas in grey.
    """
    source, plan = options.lay_over(whole, ignore)
    job = Job(source, plan, partial(_parts, source.description, Corner(), minimum, _Wanted()))
    execute.gather(
        job, lambda tile, parts: write(tile.target, parts[0]), run._replace(progress=ignore)
    )


def _destinations(
    source: Source,
    plan: Plan,
    minimum: bool,
    output: Output,
    others: _Companions,
    write_unmasked: Callable[[Write], None] | None,
) -> list[Destination]:
    array, pooled_dims = source.description, [source.description.dims[at] for at in plan.axes]
    if not array.map_dims and len(pooled_dims) == 2 and (len(array.dims) <= 3 or array.has_names):
        array = array._replace(map_dims=tuple(pooled_dims))
    values = operations.pooled_by(array, plan)
    if has_empty_windows(plan) and values.dtype.kind in "biu":
        values = values.with_missing_cells()
    dims, result = values.dims, []
    if others.coords:
        result.append(
            Destination(*others.coords, _coords(values, pooled_dims, others.coords), dims)
        )
    if others.preview:
        from .preview.canvas import preview_format

        drawing = preview_format(write_unmasked, minimum)
        # Pass the raw values to the preview, which applies the file's scale and offset itself.
        drawn = values._replace(as_stored=True)
        preview = Destination(others.preview.location, drawing, drawn, dims, minimum)
    if others.offsets:
        is_planar = bool(array.map_dims) and set(pooled_dims) <= set(array.map_dims)
        if others.offsets.format.is_raster and not is_planar:
            raise UsageError("a GeoTIFF of `offsets` is for rows and columns; write a .npy file")
        values, offsets = described_pair(source._replace(description=array), values, plan, minimum)
        if not (output.format.holds.nodata or output.format.is_text):
            # A .npy file cannot record a scale or an offset. Write the raw values, without applying
            # either, since `unpool` must restore them exactly.
            values = values._replace(as_stored=True)
        result.append(Destination(*others.offsets, offsets, dims))
    result += [preview] if others.preview else []
    return [Destination(*output, values, dims, minimum), *result]


def _coords(values: Description, pooled_dims: list[str], output: Output) -> Description:
    """Describe the `coords` output, which holds the position in the input of each maximum.

    It has the axes of the pooled `values`, and an extra first axis with one entry for each pooled
    axis, such as row and column. In a raster format the extra axis comes last, so that the row and
    the column for each input band become adjacent bands.
    """
    is_raster, count = output.format.is_raster, len(pooled_dims)
    array = values.with_other_values("", np.int32 if is_raster else np.int64, -1, {})
    array = array._replace(
        name="position",
        global_attrs={} if is_raster else values.global_attrs,
        encoding={key: item for key, item in array.encoding.items() if key != "microscopy"},
    )
    # In a Zarr output, the positions are a single array at the store's root. So drop the name and
    # the coordinates, which would make the writer create a group for xarray.
    if output.format.is_chunked:
        array = Description(
            array.dims, array.shape, array.dtype, encoding=array.encoding, nodata=-1
        )
    if not is_raster:
        return array._replace(dims=("axis", *array.dims), shape=(count, *array.shape))
    check_band_count(array.layer_count * count)
    words = dict(zip(array.map_dims, ("row", "column"), strict=False))
    names = [
        f"band {n} {words.get(dim, 'layer')}"
        for n in array.layer_numbers
        for dim in _rows_first(pooled_dims, array)
    ]
    array = array.without_coords(*array.layer_coords)
    array = array._replace(dims=(*array.dims, "axis"), shape=(*array.shape, count))
    return with_layer_names(array, names)


def _rows_first(dims: Sequence[str], array: Description) -> list[str]:
    """Sort pooled dimensions into a raster's order: layer axes, then rows, then columns."""
    return sorted(dims, key=lambda dim: array.map_dims.index(dim) if dim in array.map_dims else -1)


def _parts(
    array: Description,
    corner: Corner,
    minimum: bool,
    wanted: _Wanted,
    x: np.ndarray,
    block: Block,
    **engine: Any,
) -> list[np.ndarray]:
    plan = block.plan
    values, coords, offsets = pool_tile(
        array, x, block, minimum, coords=wanted.coords, offsets=wanted.offsets, **engine
    )
    dims = [array.dims[axis] for axis in plan.axes]
    order = list(map(dims.index, _rows_first(dims, array)))
    if wanted.coords and any(corner):
        corner.move(coords, plan.axes, array.plane)
    # Reorder the positions if the file's axes are not in the order (bands, rows, columns).
    if order != sorted(order):
        coords = coords[order] if wanted.are_coords_a_raster else coords
        if wanted.are_offsets_recorded and set(dims) == set(array.map_dims):
            width, height = (axis.span for axis in plan.windows)
            offsets = (offsets % height * width + offsets // height).astype(offsets.dtype)
    parts = zip(wanted, (coords, offsets, values), strict=False)
    return [values, *(cells for is_wanted, cells in parts if is_wanted)]
