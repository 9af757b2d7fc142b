"""Hide the cells of a source that another file marks, such as cloud or land."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from math import prod

import numpy as np

from ..alignment import grid_difference
from ..boxes import Box, box_shape
from ..chunks import SharedChunks
from ..layers import layer_axes, layer_numbers
from ..registry import open_source
from ..reporting import FileError, Note
from ..source import Read, Source, common_chunks
from .bands import bands


@contextmanager
def masked(source: Source, name: str | None, note: Note) -> Iterator[Source]:
    """`source` without the cells where the file `name`, if one is given, is not zero.

    That file has one layer, or one for each of the source's.
    """
    if name is None:
        yield source
        return
    with ExitStack() as stack:
        try:
            mask = stack.enter_context(open_source(name, note))
        except FileError as error:  # --variable applies to the input, not the mask
            advice = "choose as in NETCDF:FILE:NAME, or save in a file of its own, one"
            raise FileError(str(error).replace("choose with --variable", advice)) from None
        name = f"the mask {mask.name}"
        if difference := grid_difference(mask, source):
            raise ValueError(f"{name} is not on the grid of {source.name}: {difference}")
        if mask.is_georeferenced != source.is_georeferenced:
            note(f"only one of {name} and {source.name} is georeferenced; they are matched by size")
        mask, axes = _fitted(mask, source)
        repeats = prod(source.shape) // prod(mask.shape)
        marks = SharedChunks(partial(_read_marks, mask.read), mask.shape, [1] * len(axes), repeats)
        yield _hidden_by(source, mask, axes, stack.enter_context(closing(marks)))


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


def _read_marks(read: Read, box: Box) -> np.ndarray:
    return np.asarray(read(box)) != 0


def _hidden_by(whole: Source, mask: Source, axes: Sequence[int], marks: SharedChunks) -> Source:
    """`mask` has the given `axes` of `whole`, and is the same along the others."""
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
    return view._replace(read=partial(_read_hidden, view, axes, marks))


def _read_hidden(whole: Source, axes: Sequence[int], marks: SharedChunks, box: Box) -> np.ndarray:
    x, area = whole.read(box), tuple(box[axis] for axis in axes)
    hidden = marks(area, x.size // prod(box_shape(area)))
    if not hidden.any():
        return x
    hidden = hidden.transpose(np.argsort(axes))
    hidden = np.broadcast_to(np.expand_dims(hidden, layer_axes(x.ndim, axes)), x.shape)
    if whole.masked:
        return np.ma.MaskedArray(x, hidden | np.ma.getmask(x))
    with np.errstate(over="ignore"):
        return np.where(hidden, np.array(whole.nodata).astype(x.dtype), x)
