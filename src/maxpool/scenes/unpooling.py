"""Reverse the pooling of a file: write each maximum to the pixel that it came from."""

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
from ..formats.options import Nodata, ReadOptions
from ..formats.registry import open_source
from ..geometry import Block, Plan
from ..labels import grid_attributes, grid_mapping, operations
from ..labels.coordinates import Coordinate
from ..labels.description import OFFSET, SCALE, SPACING
from ..paths import StrPath, path_list
from ..reporting import Note, Progress, ignore
from ..sources import samples
from ..sources.source import Source
from ..storage.files import File
from ..storage.scope import job_scope
from .arguments import checked_output, notes
from .offsets import retagged
from .pairing import Pair, inverse, matched


@job_scope()
def unpool(
    values: StrPath,
    offsets: StrPath,
    output: StrPath,
    *,
    window: Ints | None = None,
    stride: Ints | None = None,
    padding: Ints | None = None,
    like: StrPath | None = None,
    nodata: Nodata = None,
    scale: float | None = None,
    offset: float | None = None,
    stored: bool = False,
    variable: str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    progress: Progress = ignore,
) -> None:
    """Write the grid that was pooled, with each maximum in its own pixel and the rest missing.

    Args:
        values: The maxima, from `pool` or from an exported kernel.
        offsets: The maxima's positions within their windows. A GeoTIFF from `pool` also records
            the window, stride, padding and grid, so the next four arguments are not needed.
        output: Where to write. The extension picks the format.
        window: The window that was used, for offsets that do not record it, such as a `.npy` file.
        stride: The stride that was used; by default the window.
        padding: The padding that was used; by default none.
        like: A file on the original grid. Without it, all windows are taken to be whole.
        nodata, scale, offset, stored: How to read `values`; see `maxpool.scenes`.
        variable: Which array of `like` to read, if it has several.
    """
    note = notes(quiet)
    reading = ReadOptions.of(None, nodata, scale, offset, stored)
    target = checked_output("output", output)
    values_path, offsets_path = path_list([values, offsets])
    with ExitStack() as stack:
        maxima = stack.enter_context(open_source(values_path, note, reading))
        places = stack.enter_context(open_source(offsets_path, note))
        model = None
        if like is not None:
            model = stack.enter_context(
                open_source(path_list(like)[0], note, ReadOptions(variable))
            )
        pair = matched(maxima, places, model, window, stride, padding, note)
        if model is not None:
            pair = pair._replace(values=_described_like(model, pair.values, reading, note))
        grid = _unpooled(pair, (*maxima.files, *places.files, *(model.files if model else ())))
        index_bytes = 16 * (1 + len(grid.shape)) // prod(a.stride for a in pair.windows.values())
        job = Job(grid, Plan(grid.shape, (), ()), _as_read, index_bytes)
        destination = Destination(*target, grid.description, grid.description.dims)
        execute.write(job, [destination], Run(overwrite, note, progress))


def _as_read(x: np.ndarray, block: Block, **_: Any) -> list[np.ndarray]:
    return [x]


def _described_like(model: Source, values: Source, reading: ReadOptions, note: Note) -> Source:
    """Copy the nodata value and scale of `model` to `values`, if that is a bare array like a .npy.

    Nothing is copied if the two differ in dtype.
    """
    array, known, taken = values.description, model.description, []
    if array.has_names or array.name or array.dtype != known.dtype:
        return values
    if not reading.replaces_nodata and known.nodata is not None and known.nodata == known.nodata:
        array = array._replace(nodata=known.nodata)
        taken.append(f"nodata value, {known.nodata},")
    sizes = array.layer_sizes if known.scales_differ() else {}
    if known.scales_differ() and array.layer_count != known.layer_count:
        raise ValueError(
            f"the {known.layer_count} bands of {model.name} differ in scale, "
            f"and {values.name} has {array.layer_count}"
        )
    if known.is_scaled and SCALE not in array.coords:
        for name in (SCALE, OFFSET):
            factors = known.per_layer(name)[: prod(sizes.values())].reshape(tuple(sizes.values()))
            array = array.with_coords({name: Coordinate.of(tuple(sizes), factors)})
        taken.append("scale")
    if taken:
        note(f"{values.name} is given the {' and the '.join(taken)} of {model.name}")
    return values._replace(description=array)


def _unpooled(pair: Pair, files: tuple[File, ...]) -> Source:
    """Return a lazy array on the grid from before pooling, with each maximum back in its pixel.

    All other pixels are missing. `pair` holds the maxima and their offsets within the windows.
    """
    array = retagged(pair.values.description, {})
    windows = {array.dims[at]: axis for at, axis in pair.windows.items()}
    mappings = grid_mapping.USUAL_NAME, *grid_mapping.names(array.attrs)
    coords = {}
    for name, coordinate in array.coords.items():
        if windows.keys().isdisjoint(coordinate.dims) and name not in mappings:
            coords[name] = coordinate
        elif name.startswith(SPACING):
            spacing = coordinate.respaced(inverse(windows[coordinate.dims[0]]))
            coords |= {name: spacing} if spacing else {}
    dtype = array.dtype
    # If the output needs a nodata value, try the dtype's lowest and highest values first. Widening
    # the dtype to gain a spare value would enlarge a file whose cells are nearly all missing.
    ends = (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)) if dtype.kind in "iu" else (255,)
    array = array._replace(
        shape=tuple(windows[dim].size if dim in windows else n for dim, n in array.sizes.items()),
        coords=coords,
        attrs={
            k: v
            for k, v in grid_attributes.without_grid(array.attrs).items()
            if k != "grid_mapping"
        },
        global_attrs=grid_attributes.without_grid(array.global_attrs),
        encoding={**array.encoding, "compressed": True, "fortran": False, "north_up": False},
        map_dims=tuple(windows) if len(windows) == 2 else array.map_dims,
        georeferencing=pair.georeferencing,
        mask="each" if array.nodata is None and dtype.kind in "biu" else "",
        spare_nodata=ends,
    ).with_missing_cells()
    if not pair.georeferencing.is_empty and len(array.dims) <= 3:
        array = operations.with_named_dims(array)
    is_sequential = pair.values.sequential or pair.offsets.sequential
    read = partial(_read, pair, array.nodata)
    return Source(pair.values.name, array, read, sequential=is_sequential, files=files)


def _read(pair: Pair, nodata: float | None, box: Box) -> np.ndarray:
    dtype = pair.values.dtype
    cells = np.full(box_shape(box), samples.fill_value(dtype, nodata), dtype)
    hidden = np.ones(cells.shape, bool)
    where, maxima = pair.located(box)
    cells[where], hidden[where] = maxima, False
    if (cells[where] != maxima).any():
        raise pair.mismatch("overlapping windows give one pixel two values")
    return np.ma.MaskedArray(cells, hidden) if nodata is None else cells
