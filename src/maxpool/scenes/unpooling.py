"""Put each maximum back into its own pixel of the source's grid."""

from __future__ import annotations

from contextlib import ExitStack
from math import prod
from typing import Any

import numpy as np

from ..arguments import Ints
from ..files import registry as formats
from ..files import samples
from ..files.cf import pooled_labels
from ..files.metadata import CFMetadata
from ..files.reporting import Note, Progress
from ..files.source import Box, Source, Storage, box_shape
from ..files.views.bands import View
from ..geometry import Block
from .arguments import StrPath, ignore, notes, open_input, output_path, path_list
from .execute.tiling import stream
from .execute.writing import VALUE_FORMATS, Target, unchanged, write_targets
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
    path = output_path("OUTPUT", output, VALUE_FORMATS)
    values_path, offsets_path = path_list([values, offsets])
    with ExitStack() as stack:
        maxima = stack.enter_context(open_input(values_path, note, nodata=nodata))
        places = stack.enter_context(open_input(offsets_path, note))
        model = None
        if like is not None:
            model = stack.enter_context(open_input(path_list(like)[0], note, variable=variable))
        pair = matched(maxima, places, model, window, stride, padding, note)
        if model is not None:
            pair = pair._replace(values=_meaning_of(model, pair.values, note))
        grid = _Unpooled(pair, (*maxima.files, *places.files, *(model.files if model else ())))
        grid.mark_missing_cells(path, note)

        def work(block: Block, **_: Any) -> list[np.ndarray]:
            return [grid.read(block.target)]

        windows_a_cell = 1 / prod(axis.stride for axis in pair.windows.values())
        write_targets(
            [Target(path, unchanged(grid))],
            work,
            index_arrays=int(windows_a_cell * 2 * (1 + len(grid.shape))),
            overwrite=overwrite,
            note=note,
            progress=progress,
        )


def _meaning_of(model: Source, values: Source, note: Note) -> Source:
    """A bare array of the model's type is taken to hold its samples, nodata and scale included."""
    if values.metadata or values.labels or values.dtype != model.dtype:
        return values
    view, taken = View(values), []
    if values.nodata is None and model.nodata is not None:
        view.nodata = model.nodata
        taken.append(f"nodata value, {model.nodata},")
    if model.is_scaled and len(set(zip(model.scales, model.offsets, strict=True))) == 1:
        view.scales, view.offsets = model.scales[:1], model.offsets[:1]
        taken.append("scale")
    elif model.is_scaled:
        note(f"the bands of {model.name} differ in scale, and the output has none")
    if taken:
        note(f"{values.name} is given the {' and the '.join(taken)} of {model.name}")
    return view


class _Unpooled(View):
    def __init__(self, pair: Pair, files: tuple[Any, ...]) -> None:
        values = pair.values
        super().__init__(retagged(values, {}))
        self._pair, self.files = pair, files
        sizes = {at: axis.size for at, axis in pair.windows.items()}
        self.shape = tuple(sizes.get(at, size) for at, size in enumerate(values.shape))
        self.chunks, self.fortran = None, False
        self.sequential = values.sequential or pair.offsets.sequential
        self.storage = Storage(
            values.storage.type_name, True, zarr_format=values.storage.zarr_format
        )
        self.placement = None if pair.placement.is_empty else pair.placement
        if self.metadata:
            self.metadata = self.metadata._replace(bands=tuple(self.metadata.layers))
        if len(sizes) == 2:
            rows, cols = self.map_axes = tuple(sizes)  # type: ignore[assignment]
            if self.placement and not self.dims and len(self.shape) <= 3:
                names = {rows: "y", cols: "x"}
                self.dims = tuple(names.get(at, "band") for at in range(len(self.shape)))
        if self.labels and self.labels.dims:
            self.labels = self._labels(self.labels)

    def _labels(self, pooled: CFMetadata) -> CFMetadata:
        """Those of the layers stay, and those of the grid are made from its placement."""
        self.labels = None
        grid, changed = pooled_labels(unchanged(self), ignore), set(self.dims[-2:])
        kept = {
            name: coordinate
            for name, coordinate in pooled.coordinates.items()
            if coordinate.dims and changed.isdisjoint(coordinate.dims)
        }
        attrs = {key: item for key, item in pooled.attrs.items() if key != "grid_mapping"}
        attrs |= {key: item for key, item in grid.attrs.items() if key == "grid_mapping"}
        return pooled._replace(attrs=attrs, coordinates={**grid.coordinates, **kept})

    def mark_missing_cells(self, output: str, note: Note) -> None:
        """Choose how the output tells the cells between the maxima from data."""
        self.masked = False
        if self.nodata is not None:
            return
        kind = formats.suffix(output)
        has_mask = kind in (*formats.GEOTIFFS, *formats.PNGS) and len(self.shape) == 2
        if self.dtype.kind not in "biu":
            self.nodata = np.nan
        elif has_mask or kind in (*formats.TABLES, ".npy"):
            self.masked = True
        elif (spare := _unused_value(self._pair.values)) is not None:
            self.nodata = spare
        elif self.dtype.itemsize < 8:
            kind = "i" if self.dtype.kind == "i" else "u"
            self.dtype = np.dtype(f"{kind}{2 * self.dtype.itemsize}")
            self.nodata = int(np.iinfo(self.dtype).max)
            self.storage = self.storage._replace(type_name=None)
            note(f"the maxima leave no value free for nodata, so they are written as {self.dtype}")
        else:
            raise ValueError(f"{self.name} leaves no value free for nodata; give --nodata")

    def read(self, box: Box) -> np.ndarray:
        cells = np.full(box_shape(box), samples.fill_value(self.dtype, self.nodata), self.dtype)
        hidden = np.ones(cells.shape, bool)
        where, maxima = self._pair.located(box)
        cells[where], hidden[where] = maxima, False
        if (cells[where] != maxima).any():
            raise self._pair.mismatch("overlapping windows give one pixel two values")
        return np.ma.MaskedArray(cells, hidden) if self.masked else cells


def _unused_value(source: Source) -> int | None:
    """The lowest or else the highest integer of its type, if no cell with data holds it."""
    if source.dtype.kind == "b":
        return None
    limits = np.iinfo(source.dtype)
    free = {int(limits.min), int(limits.max)}

    def work(block: Block, **_: Any) -> set[int]:
        x = source.read(block.source)
        held = np.asarray(x)[~samples.missing(x, None)]
        return {int(held.min()), int(held.max())} if held.size else set()

    plan = unchanged(source).plan
    stream(source, plan, work, lambda _, ends: free.difference_update(ends), ignore)
    return min(free, default=None)
