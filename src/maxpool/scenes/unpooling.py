"""Put each maximum back into its own pixel of the source's grid."""

from __future__ import annotations

from contextlib import ExitStack
from functools import partial
from math import prod
from typing import Any

import numpy as np

from .. import execute
from ..arguments import Ints
from ..boxes import Box, box_shape
from ..execute import Destination, Job, Run
from ..formats.cf import pooled_cf
from ..formats.metadata import CFMetadata
from ..formats.registry import open_source
from ..geometry import Block
from ..labels import grid_attributes
from ..reporting import Note, Progress, ignore
from ..sources import samples
from ..sources.source import Result, Source, Storage
from .arguments import StrPath, checked_output, notes, path_list
from .offsets import retagged
from .pairing import Pair, matched


def unpool(
    values: StrPath,
    offsets: StrPath,
    output: StrPath,
    *,
    window: Ints | None = None,
    stride: Ints | None = None,
    padding: Ints | None = None,
    like: StrPath | None = None,
    nodata: float | None = None,
    variable: str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    progress: Progress = ignore,
) -> None:
    """Write the grid that was pooled, with each maximum in its own pixel and the rest missing.

    Args:
        values: The maxima, from `pool` or from an exported kernel.
        offsets: Their places in their windows. A GeoTIFF from `pool` records all else.
        output: Where to write. The extension picks the format.
        window: For offsets without that record, such as a `.npy` file, the window.
        stride: Likewise; by default the window.
        padding: Likewise; by default none.
        like: Likewise, a file on the grid that was pooled; by default all windows were whole.
        nodata: The stored value of a window without data, in place of the declared one.
        variable: Which array of `like` to read, if it has several.
    """
    note = notes(quiet)
    target = checked_output("OUTPUT", output)
    values_path, offsets_path = path_list([values, offsets])
    with ExitStack() as stack:
        maxima = stack.enter_context(open_source(values_path, note, nodata=nodata))
        places = stack.enter_context(open_source(offsets_path, note))
        model = None
        if like is not None:
            model = stack.enter_context(open_source(path_list(like)[0], note, variable=variable))
        pair = matched(maxima, places, model, window, stride, padding, note)
        if model is not None:
            pair = pair._replace(values=_described_like(model, pair.values, note))
        grid = _unpooled(pair, (*maxima.files, *places.files, *(model.files if model else ())))
        result = Result.unchanged(grid)
        index_bytes = 16 * (1 + len(grid.shape)) // prod(a.stride for a in pair.windows.values())
        job = Job(grid, result.plan, _as_read, index_bytes)
        execute.write(job, [Destination(*target, result)], Run(overwrite, note, progress))


def _as_read(x: np.ndarray, block: Block, **_: Any) -> list[np.ndarray]:
    return [x]


def _described_like(model: Source, values: Source, note: Note) -> Source:
    """A bare array of the model's type is taken to hold its samples, nodata and scale included."""
    if values.metadata or values.cf or values.dtype != model.dtype:
        return values
    taken = []
    if values.nodata is None and model.nodata is not None:
        values = values._replace(nodata=model.nodata)
        taken.append(f"nodata value, {model.nodata},")
    if model.scales_differ:
        note(f"the bands of {model.name} differ in scale, and the output has none")
    elif model.is_scaled:
        values = values._replace(packing=model.packing[:1])
        taken.append("scale")
    if taken:
        note(f"{values.name} is given the {' and the '.join(taken)} of {model.name}")
    return values


def _unpooled(pair: Pair, files: tuple[str, ...]) -> Source:
    values = retagged(pair.values, {})
    sizes = {at: axis.size for at, axis in pair.windows.items()}
    shape = tuple(sizes.get(at, size) for at, size in enumerate(values.shape))
    dtype, place = values.dtype, None if pair.georeferencing.is_empty else pair.georeferencing
    nodata = np.nan if values.nodata is None and dtype.kind not in "biu" else values.nodata
    # Nearly every cell is missing, so the type is kept if either of its ends is free to mark them.
    ends = (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)) if dtype.kind in "iu" else (255,)
    kept = values.storage
    grid = values._replace(
        shape=shape,
        read=partial(_read, pair, nodata),
        chunks=None,
        fortran=False,
        sequential=values.sequential or pair.offsets.sequential,
        files=files,
        nodata=nodata,
        masked=nodata is None,
        read_alpha=None,
        georeferencing=place,
        metadata=values.metadata and values.metadata._replace(bands=tuple(values.metadata.layers)),
        storage=Storage(kept.type_name, True, False, len(shape) > 2, ends, kept.zarr_format),
    )
    grid = _without_pooled_grid(grid, pair)
    if len(sizes) == 2:
        rows, cols = sizes
        names = tuple({rows: "y", cols: "x"}.get(at, "band") for at in range(len(shape)))
        is_unnamed_map = place and not grid.dims and len(shape) <= 3
        grid = grid._replace(map_axes=(rows, cols), dims=names if is_unnamed_map else grid.dims)
    return grid._replace(cf=_unpooled_cf(grid, grid.cf)) if grid.cf and grid.cf.dims else grid


def _without_pooled_grid(grid: Source, pair: Pair) -> Source:
    """The values' pixel size, and what else describes their grid, is false of the output."""
    named = {grid.dims[at]: axis for at, axis in pair.windows.items()} if grid.dims else {}
    return grid._replace(
        metadata=grid.metadata and grid.metadata.without_grid(),
        cf=grid.cf and grid.cf.regridded(grid_attributes.without_grid),
        microscopy=grid.microscopy and grid.microscopy.unpooled(named),
    )


def _unpooled_cf(grid: Source, pooled: CFMetadata) -> CFMetadata:
    """The layers' coordinates stay, and those of the grid are made from its georeferencing."""
    fresh = pooled_cf(Result.unchanged(grid._replace(cf=None)), ignore)
    kept = {
        name: coordinate
        for name, coordinate in pooled.coordinates.items()
        if coordinate.dims and set(grid.dims[-2:]).isdisjoint(coordinate.dims)
    }
    attrs = {key: item for key, item in pooled.attrs.items() if key != "grid_mapping"}
    attrs |= {key: item for key, item in fresh.attrs.items() if key == "grid_mapping"}
    return pooled._replace(attrs=attrs, coordinates={**fresh.coordinates, **kept})


def _read(pair: Pair, nodata: float | None, box: Box) -> np.ndarray:
    dtype = pair.values.dtype
    cells = np.full(box_shape(box), samples.fill_value(dtype, nodata), dtype)
    hidden = np.ones(cells.shape, bool)
    where, maxima = pair.located(box)
    cells[where], hidden[where] = maxima, False
    if (cells[where] != maxima).any():
        raise pair.mismatch("overlapping windows give one pixel two values")
    return np.ma.MaskedArray(cells, hidden) if nodata is None else cells
