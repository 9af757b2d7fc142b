"""Hide the cells of a source that another file marks, such as cloud or land."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from math import prod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .. import dtypes
from ..boxes import Box, box_shape
from ..formats.registry import open_source
from ..labels.alignment import grid_difference
from ..labels.layers import layer_axes, layer_numbers
from ..reporting import FileError, Note
from ..sources.chunks import SharedChunks
from ..sources.samples import fill_value
from ..sources.source import Read, Source, common_chunks
from ..sources.views.bands import bands

if TYPE_CHECKING:
    from ..formats.vectors import Vectors


class Marks(NamedTuple):
    """Which cells of a raster are marks: those of these values or bits, by default all but 0."""

    values: tuple[float, ...] = ()
    bits: tuple[int, ...] = ()

    def of(self, mask: Source, note: Note) -> Source:
        """`mask` as bools."""
        dtype, name = mask.dtype, f"the mask {mask.name} holds {mask.dtype}"
        if self.bits and dtype.kind not in "biu":
            raise ValueError(f"--mask-bits needs whole numbers, and {name}; use --mask-values")
        if self.bits and max(self.bits) >= 8 * dtype.itemsize:
            raise ValueError(f"{name}, which has no bit {max(self.bits)}; they count from 0")
        held = {value: _as_stored(dtype, value) for value in self.values}
        if lacking := ", ".join(str(value) for value, stored in held.items() if stored is None):
            if not self.bits and all(stored is None for stored in held.values()):
                raise ValueError(f"{name}, so no cell can be {lacking}; check --mask-values")
            note(f"{name}, so no cell can be {lacking}")
        values = [stored for stored in held.values() if stored is not None]
        bits = np.array(sum({1 << bit for bit in self.bits}), np.uint64)
        bits = bits.astype(dtype if dtype.kind in "iu" else np.uint8)
        read = partial(_read_chosen, values, bits) if any(self) else _read_non_zero
        return mask._replace(read=partial(read, mask.read), dtype=np.dtype(bool))


def _as_stored(dtype: np.dtype, value: float) -> np.generic | None:
    try:
        return dtypes.checked_nodata(dtype, value)
    except ValueError:
        return None


def _read_non_zero(read: Read, box: Box) -> np.ndarray:
    return np.asarray(read(box)) != 0


def _read_chosen(values: list[np.generic], bits: np.ndarray, read: Read, box: Box) -> np.ndarray:
    x = np.asarray(read(box))
    marks = (x & bits) != 0 if bits else np.zeros(x.shape, bool)
    for value in values:
        marks |= x == value if value == value else x != x
    return marks


def under_raster(source: Source, name: str, marks: Marks, note: Note, cleanup: ExitStack) -> Source:
    """The file `name` has one layer, or one for each of the source's."""
    try:
        mask = marks.of(cleanup.enter_context(open_source(name, note)), note)
    except FileError as error:  # --variable applies to the input, not the mask
        advice = "choose as in NETCDF:FILE:NAME, or save in a file of its own, one"
        raise FileError(str(error).replace("choose with --variable", advice)) from None
    name = f"the mask {mask.name}"
    if difference := grid_difference(mask, source):
        mismatch = f"{name} is not on the grid of {source.name}"
        if not (mask.is_georeferenced and source.is_georeferenced):
            raise ValueError(f"{mismatch}: {difference}, and only maps can be resampled")
        mask = _resampled(mask, source, cleanup)
        note(f"{mismatch} ({difference}), so it is sampled at each pixel's centre")
    elif mask.is_georeferenced != source.is_georeferenced:
        note(f"only one of {name} and {source.name} is georeferenced; they are matched by size")
    return _hidden_by(source, *_fitted(mask, source), cleanup)


def under_polygons(source: Source, name: str, vectors: Vectors, cleanup: ExitStack) -> Source:
    from .regions.polygons import polygon_marks

    for layer in vectors.layers:
        read = polygon_marks(layer, source, f"the mask {name}")
        mask = Source(name, source.grid_shape, np.dtype(bool), read, files=vectors.files)
        source = _hidden_by(source, mask, source.grid_axes, cleanup)
    return source


def _resampled(mask: Source, source: Source, cleanup: ExitStack) -> Source:
    """The layers of `mask`, on the rows and columns of `source`."""
    from .regions.rasters import sampled_marks

    reads = sampled_marks([bands(mask, [n]) for n in layer_numbers(mask)], source, cleanup)
    layers = tuple(mask.shape[axis] for axis in layer_axes(len(mask.shape), mask.plane))
    return Source(
        mask.name,
        (*layers, *source.grid_shape),
        mask.dtype,
        partial(_read_layers, reads, np.arange(len(reads)).reshape(layers)),
        sequential=mask.sequential,
        files=mask.files,
        map_axes=(len(layers), len(layers) + 1),
    )


def _read_layers(reads: list[Read], numbers: np.ndarray, box: Box) -> np.ndarray:
    layers = [reads[number](box[-2:]) for number in numbers[box[:-2]].flat]
    return (np.stack(layers) if layers[1:] else layers[0]).reshape(box_shape(box))


def _fitted(mask: Source, source: Source) -> tuple[Source, Sequence[int]]:
    """The mask, and which axes of the source it has."""
    plane = source.grid_axes
    if mask.shape == source.shape and mask.grid_axes == plane:
        return mask, range(len(source.shape))
    count, others = len(layer_numbers(mask)), layer_axes(len(source.shape), plane)
    if count == 1:
        return bands(mask), plane
    if others and count == source.shape[others[0]]:
        return bands(mask), (others[0], *plane)
    raise ValueError(
        f"the mask {mask.name} has {count} bands; "
        f"give one band, or one for each layer of {source.name}"
    )


def _hidden_by(whole: Source, mask: Source, axes: Sequence[int], cleanup: ExitStack) -> Source:
    """`mask` has the given `axes` of `whole`, and is made only once for all of the others."""
    repeats = prod(whole.shape) // prod(mask.shape)
    marks = SharedChunks(mask.read, mask.shape, [1] * len(axes), repeats)
    theirs = dict(zip(axes, mask.chunks or (), strict=False))
    spread = tuple(theirs.get(axis, 1) for axis in range(len(whole.shape)))
    view = whole._replace(
        chunks=common_chunks([whole.chunks, spread]),
        sequential=whole.sequential or mask.sequential,
        files=(*whole.files, *mask.files),
    )
    if whole.nodata is None and whole.dtype.kind not in "biu":
        view = view._replace(nodata=np.nan)
    elif whole.nodata is None:
        differ = whole.storage.masks_differ or len(axes) > 2
        view = view._replace(masked=True, storage=whole.storage._replace(masks_differ=differ))
    read = partial(_read_hidden, view, axes, cleanup.enter_context(closing(marks)))
    return view._replace(read=read)


def _read_hidden(whole: Source, axes: Sequence[int], marks: SharedChunks, box: Box) -> np.ndarray:
    shape, area = box_shape(box), tuple(box[axis] for axis in axes)
    hidden = marks(area, prod(shape) // prod(box_shape(area)))
    if not hidden.any():
        return whole.read(box)
    with np.errstate(over="ignore"):
        fill = np.array(fill_value(whole.dtype, whole.nodata)).astype(whole.dtype)
    x = np.full(shape, fill) if hidden.all() else whole.read(box)  # such as a tile inland
    hidden = hidden.transpose(np.argsort(axes))
    hidden = np.broadcast_to(np.expand_dims(hidden, layer_axes(x.ndim, axes)), shape)
    if whole.masked:
        return np.ma.MaskedArray(x, hidden | np.ma.getmask(x))
    return np.where(hidden, fill, x)
