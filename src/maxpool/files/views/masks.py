"""Hide the cells of a source that another file marks, such as cloud or land."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np

from ...scenes.arguments import StrPath, open_input, path_list
from ...scenes.execute.tiling import common_chunks
from ..alignment import grid_axes, grid_difference, is_placed
from ..layers import layer_axes, layer_numbers
from ..reporting import FileError, Note
from ..source import Box, Source
from .bands import Layers, View


class _Masked(View):
    """`mask` has the given `axes` of `whole`, and is the same along the others."""

    def __init__(self, whole: Source, mask: Source, axes: Sequence[int]) -> None:
        super().__init__(whole)
        self._mask, self._axes = mask, axes
        self.files = (*whole.files, *mask.files)
        self.sequential = whole.sequential or mask.sequential
        theirs = dict(zip(axes, mask.chunks or (), strict=False))
        spread = tuple(theirs.get(axis, 1) for axis in range(len(whole.shape)))
        self.chunks = common_chunks([whole.chunks, spread])
        if whole.nodata is None and whole.dtype.kind not in "biu":
            self.nodata = np.nan
        elif whole.nodata is None:
            self.masked = True
            if len(axes) > 2:
                self.storage = whole.storage._replace(masks_differ=True)

    def read(self, box: Box) -> np.ndarray:
        x = self.whole.read(box)
        hidden = np.asarray(self._mask.read(tuple(box[axis] for axis in self._axes))) != 0
        if not hidden.any():
            return x
        hidden = hidden.transpose(np.argsort(self._axes))
        hidden = np.broadcast_to(np.expand_dims(hidden, layer_axes(x.ndim, self._axes)), x.shape)
        if self.masked:
            return np.ma.MaskedArray(x, hidden | np.ma.getmask(x))
        with np.errstate(over="ignore"):
            return np.where(hidden, np.array(self.nodata).astype(x.dtype), x)


@contextmanager
def masked(source: Source, path: StrPath | None, note: Note) -> Iterator[Source]:
    """`source` without the cells where the file at `path`, if one is given, is not zero.

    That file has one layer, or one for each of the source's.
    """
    if path is None:
        yield source
        return
    with ExitStack() as stack:
        try:
            mask = stack.enter_context(open_input(path_list(path)[0], note))
        except FileError as error:  # that flag is the input's
            advice = "choose as in NETCDF:FILE:NAME, or save in a file of its own, one"
            raise FileError(str(error).replace("choose with --variable", advice)) from None
        name = f"the mask {mask.name}"
        if difference := grid_difference(mask, source):
            raise ValueError(f"{name} is not on the grid of {source.name}: {difference}")
        if is_placed(mask) != is_placed(source):
            note(f"only one of {name} and {source.name} is georeferenced; they are matched by size")
        yield _Masked(source, *_fitted(mask, source))


def _fitted(mask: Source, source: Source) -> tuple[Source, Sequence[int]]:
    """The mask, and which axes of the source it has."""
    plane = grid_axes(source)
    if mask.shape == source.shape and grid_axes(mask) == plane:
        return mask, range(len(source.shape))
    count, others = len(layer_numbers(mask)), layer_axes(len(source.shape), plane)
    if count == 1:
        return Layers(mask), plane
    if others and count == source.shape[others[0]]:
        return Layers(mask), (others[0], *plane)
    raise ValueError(
        f"the mask {mask.name} has {count} bands; "
        f"give one band, or one for each layer of {source.name}"
    )
