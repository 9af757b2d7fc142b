"""Hide the cells of a source that another file covers, such as cloud or land."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import dtypes
from ..boxes import Box, Read, box_shape
from ..formats.registry import open_source
from ..labels.alignment import grid_difference
from ..labels.description import OFFSET, SCALE, Description, check_layers, unnamed_dims
from ..reporting import ChoiceError, FileError, Note
from ..sources import views
from ..sources.chunks import SharedChunks
from ..sources.samples import fill_value, missing, physical
from ..sources.source import Source, common_chunks

if TYPE_CHECKING:
    from ..formats.vectors import Vectors


class MaskRule(NamedTuple):
    """Says which values in a mask raster hide the input's pixels.

    A pixel is hidden if the mask there equals one of `values`, or has one of `bits` set. If both
    are empty, any non-zero value hides it, except the mask's own nodata. That nodata hides pixels
    only if it matches `values` or `bits`.
    """

    values: tuple[float, ...] = ()
    bits: tuple[int, ...] = ()

    def as_bools(self, mask: Source, note: Note) -> Source:
        """Return `mask` as bools, which are true for the cells to hide."""
        dtype, name = mask.dtype, f"the mask {mask.name} holds {mask.dtype}"
        if self.bits and dtype.kind not in "biu":
            raise ValueError(f"`mask_bits` needs whole numbers, and {name}; use `mask_values`")
        if self.bits and max(self.bits) >= 8 * dtype.itemsize:
            raise ValueError(f"{name}, which has no bit {max(self.bits)}; they count from 0")
        held = {value: _as_stored(dtype, value) for value in self.values}
        if lacking := ", ".join(str(value) for value, stored in held.items() if stored is None):
            if not self.bits and all(stored is None for stored in held.values()):
                raise ValueError(f"{name}, so no cell can be {lacking}; check `mask_values`")
            note(f"{name}, so no cell can be {lacking}")
        values = [stored for stored in held.values() if stored is not None]
        bits = np.array(sum({1 << bit for bit in self.bits}), np.uint64)
        bits = bits.astype(dtype if dtype.kind in "iu" else np.uint8)
        non_zero = partial(_read_non_zero, mask.description)
        read = partial(_read_chosen, values, bits) if any(self) else non_zero
        bools = mask.description.with_other_values("", bool, None, {})
        return mask._replace(description=bools, read=partial(read, mask.read))


def _as_stored(dtype: np.dtype, value: float) -> np.generic | None:
    try:
        return dtypes.checked_nodata(dtype, value)
    except ValueError:
        return None


def _read_non_zero(array: Description, read: Read, box: Box) -> np.ndarray:
    x = read(box)
    # The mask is stored with an offset, so test its physical values for zero. Rounding to stored
    # integers may have moved a zero by up to half the scale factor.
    if array.coord(OFFSET).values.any():
        step = abs(array.coord(SCALE).values).max() if x.dtype.kind in "iu" else 0
        return abs(physical(array, box, x)) > 0.501 * step
    if array.nodata in (None, 0) and x.dtype.kind in "biu" and not dtypes.is_masked(x):
        return x != 0
    return (np.asarray(x) != 0) & ~missing(x, array.nodata)


def _read_chosen(values: list[np.generic], bits: np.ndarray, read: Read, box: Box) -> np.ndarray:
    x = np.asarray(read(box))
    hidden = (x & bits) != 0 if bits else np.zeros(x.shape, bool)
    for value in values:
        hidden |= x == value if value == value else x != x
    return hidden


class Mask(NamedTuple):
    cells: Source  # bools, which are true for the cells that the mask covers
    axes: Sequence[int]  # the axes of the masked source that the mask's axes correspond to


def raster_mask(source: Source, name: str, rule: MaskRule, note: Note, cleanup: ExitStack) -> Mask:
    """Open the raster file `name` as a mask for `source`, aligned with its grid.

    The file has either one band for all of the source's bands and time steps, or one for each.
    """
    mask = rule.as_bools(open_mask(name, note, cleanup), note)
    return _fitted(laid_on(mask, source, f"the mask {mask.name}", note, cleanup), source)


def open_mask(name: str, note: Note, cleanup: ExitStack) -> Source:
    try:
        return cleanup.enter_context(open_source(name, note))
    except ChoiceError as error:
        # The option `variable` selects an array of the input and not of the mask, so the usual
        # advice does not apply.
        advice = "save the array in a file of its own, or give NETCDF:FILE:NAME with a NAME"
        raise FileError(f"{error.problem}; {advice} from {', '.join(error.choices)}") from None


def laid_on(mask: Source, source: Source, name: str, note: Note, cleanup: ExitStack) -> Source:
    """Return a mask or label raster on the grid of `source`, flipped or resampled if needed."""
    array, plane = source.description, mask.description.plane_dims
    is_map = mask.description.is_georeferenced
    # If the input's file stores its axes as (x, y), assume that a mask without georeferencing does
    # too, and transpose it.
    if not is_map and array.encoding.get("columns_first"):
        plane = tuple(dim for dim in mask.description.dims if dim in plane)[::-1]
    if len(array.plane) == 2:
        mask = views.same_way_up(views.with_plane_last(mask, plane), source.grid)
    if difference := grid_difference(mask.grid, source.grid):
        mismatch = f"{name} is not on the grid of {source.name}"
        if not (is_map and array.is_georeferenced):
            raise ValueError(
                f"{mismatch}: {difference}; it can be resampled only if both are georeferenced"
            )
        mask = _resampled(mask, source, name, cleanup)
        note(f"{mismatch} ({difference}), so it is sampled at each pixel's centre")
    elif is_map != array.is_georeferenced:
        note(f"only one of {name} and {source.name} is georeferenced; they are matched by size")
    return mask


def polygon_masks(source: Source, name: str, vectors: Vectors) -> list[Mask]:
    from .rasterising import Rasteriser

    array, masks = source.description, []
    for crs, polygons in vectors.layers:
        read = Rasteriser(polygons, crs, source.grid, f"the mask {name}").covered
        cells = Source(name, _bools(array.plane_shape), read, files=vectors.files)
        masks.append(Mask(cells, array.plane))
    return masks


def outside(masks: Sequence[Mask]) -> Mask:
    """Return a mask that covers the cells which none of the `masks` covers."""
    cells, axes = max(masks, key=lambda mask: len(mask.axes))
    parts = [(mask.cells.read, [axes.index(axis) for axis in mask.axes]) for mask in masks]
    files = tuple(file for mask in masks for file in mask.cells.files)
    sequential = any(mask.cells.sequential for mask in masks)
    read = partial(_read_outside, parts)
    return Mask(cells._replace(read=read, files=files, sequential=sequential), axes)


def _read_outside(parts: Sequence[tuple[Read, list[int]]], box: Box) -> np.ndarray:
    inside = np.zeros(box_shape(box), bool)
    for read, axes in parts:
        lacking = [axis for axis in range(len(box)) if axis not in axes]
        inside |= np.expand_dims(read(tuple(box[axis] for axis in axes)), lacking)
    return ~inside


def _bools(shape: tuple[int, ...]) -> Description:
    dims = unnamed_dims(len(shape))
    return Description(dims, shape, np.dtype(bool), map_dims=dims[-2:])


def _resampled(mask: Source, source: Source, name: str, cleanup: ExitStack) -> Source:
    """Return a view of the layers of `mask`, resampled to the rows and columns of `source`."""
    from .resampling import resampled_reads

    layers = views.bands(mask, None, keep_axis=True)
    read = partial(_read_layers, resampled_reads(layers, source.grid, name, cleanup))
    array = _bools((layers.shape[0], *source.description.plane_shape))
    return mask._replace(description=array._replace(dtype=mask.dtype), read=read, chunks=None)


def _read_layers(read: Callable[[int, Box], np.ndarray], box: Box) -> np.ndarray:
    layers = [read(layer, box[1:]) for layer in range(box[0].start, box[0].stop)]
    return np.stack(layers) if layers[1:] else layers[0][None]


def _fitted(mask: Source, source: Source) -> Mask:
    """Decide which axes of `source` the bands of `mask` run along, by counting those bands.

    The mask may have a single band, one for every 2-D layer of the source, or one for each position
    along the source's first axis other than rows and columns, such as time.
    """
    array, count = source.description, mask.description.layer_count
    if len(array.plane) < 2:
        return Mask(mask, array.plane)
    sizes = list(array.layer_sizes.items())
    for dims in map(dict, ([], sizes, sizes[:1])):
        if prod(dims.values()) == count:
            check_layers(count)
            layers = np.arange(count).reshape(tuple(dims.values()))
            axes = [*map(array.dims.index, dims), *array.plane]
            names = [f"axis/mask{axis}" for axis in axes[:-2]]
            return Mask(views.selected(mask, layers, names), axes)
    raise ValueError(
        f"the mask {mask.name} has {count} bands; "
        f"give one band, or one for each layer of {source.name}"
    )


def hidden_by(source: Source, hiding: Mask, cleanup: ExitStack) -> Source:
    """Return a view of `source` in which the cells that the mask covers are missing.

    The mask is read only once, however many layers it applies to.
    """
    mask, axes = hiding
    repeats = prod(source.shape) // prod(mask.shape)
    cached = cleanup.enter_context(
        closing(SharedChunks(mask.read, mask.shape, [1] * len(axes), repeats))
    )
    theirs = dict(zip(axes, mask.chunks or (), strict=False))
    spread = tuple(theirs.get(axis, 1) for axis in range(len(source.shape)))
    array = source.description.with_missing_cells()
    if array.mask and len(axes) > 2:
        array = array._replace(mask="each")
    return source._replace(
        description=array,
        read=partial(_read_hidden, source.read, array.dtype, array.nodata, axes, cached),
        chunks=common_chunks([source.chunks, spread]),
        sequential=source.sequential or mask.sequential,
        files=(*source.files, *mask.files),
    )


def _read_hidden(
    read: Read, dtype: np.dtype, nodata: Any, axes: Sequence[int], mask: SharedChunks, box: Box
) -> np.ndarray:
    shape, area = box_shape(box), tuple(box[axis] for axis in axes)
    hidden = mask(area, prod(shape) // prod(box_shape(area)))
    if not hidden.any():
        return read(box)
    fill = np.array(fill_value(dtype, nodata), dtype)
    # A tile that is wholly masked need not be read.
    x = np.full(shape, fill) if hidden.all() else read(box)
    others = [axis for axis in range(len(box)) if axis not in axes]
    hidden = np.broadcast_to(np.expand_dims(hidden.transpose(np.argsort(axes)), others), shape)
    if nodata is None or dtypes.is_masked(x):
        return np.ma.MaskedArray(x, hidden | np.ma.getmask(x))
    return np.where(hidden, fill, x)
