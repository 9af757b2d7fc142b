"""Each pixel's maximum over layers, and which layer it came from."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np

from ..arguments import Ints, whole_numbers
from ..conventions import grid_mapping
from ..files import samples
from ..files.cf import without_limits
from ..files.layers import layer_names
from ..files.metadata import Band, CFMetadata, Metadata
from ..files.reporting import Note, Progress
from ..files.source import Box, Source, box_shape
from ..files.views.bands import Layers, Physical, View, on_grid_of
from ..files.views.masks import masked
from ..files.views.stacks import open_stack
from ..geometry import Block
from .arguments import Paths, StrPath, bad_usage, ignore, notes, open_input, output_path, path_list
from .execute.writing import POSITION_FORMATS, VALUE_FORMATS, Target, unchanged, write_targets

_NO_LAYER = -1
_LAYER_TYPE = np.dtype(np.int32)


def composite(
    inputs: Paths,
    output: StrPath,
    *,
    which: StrPath | None = None,
    min: bool = False,
    band: Ints | None = None,
    mask: StrPath | None = None,
    nodata: float | None = None,
    variable: str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    progress: Progress = ignore,
) -> None:
    """Keep each pixel's largest physical value over layers on one grid.

    Args:
        inputs: Paths that are one layer each, or one path whose bands or time steps are the layers.
            Several inputs with several bands are combined band by band.
        output: Where to write. The extension picks the format.
        which: A file for the winning layers, counted from 0: the first of ties, and -1 for none.
        min: Keep the smallest value instead.
        band: The bands to use of each input, counted from 1; by default all.
        mask: A file on the same grid, whose non-zero cells are skipped. It has one band, or one
            for each layer.
        nodata: A stored value to skip, in place of the declared one.
        variable: Which array to read, of files that have several.
    """
    paths, note = path_list(inputs), notes(quiet)
    values_path = output_path("OUTPUT", output, VALUE_FORMATS)
    which_path = output_path("--which", which, POSITION_FORMATS)
    with bad_usage():
        numbers = None if band is None else whole_numbers("band", band, 1)
    reading = partial(open_input, nodata=nodata, variable=variable)

    @contextmanager
    def open_part(path: str, note: Note) -> Iterator[Layers]:
        with reading(path, note) as source:
            yield Layers(source, numbers)

    with ExitStack() as stack:
        if len(paths) == 1:
            whole = stack.enter_context(reading(paths[0], note))
            result, names = _of_bands(stack.enter_context(masked(whole, mask, note)), numbers, note)
        else:
            files = stack.enter_context(open_stack(paths, open_part, note))
            layers, names = stack.enter_context(masked(files, mask, note)), paths
            result = _Composite(layers, files.whole, _agreed_metadata(files.whole, files.parts))
            if files.unpacks:
                note("the inputs differ in scale, so physical values are written")
            if len(result.shape) > 2:
                note(f"each input has {result.shape[0]} bands, which are combined band by band")
        targets = [Target(values_path, unchanged(result)._replace(minimum=min))]
        if which_path:
            tags = {f"LAYER_{number}": name for number, name in enumerate(names)}
            winners = on_grid_of(result, "layer", _LAYER_TYPE, _NO_LAYER, tags)
            targets.append(Target(which_path, unchanged(winners)))

        def work(block: Block, **_: Any) -> Sequence[np.ndarray]:
            return result.fold(block.target, min)[: len(targets)]

        write_targets(
            targets,
            work,
            index_arrays=1 + result.depth * result.dtype.itemsize // 8,
            overwrite=overwrite,
            note=note,
            progress=progress,
        )


def _of_bands(
    source: Source, numbers: Sequence[int] | None, note: Note
) -> tuple[_Composite, list[str]]:
    """The composite of one file's layers, and their names."""
    layers: Source = Layers(source, numbers, keep_axis=True)
    if len(set(zip(layers.scales, layers.offsets, strict=True))) > 1:
        note(f"the bands of {source.name} differ in scale, so physical values are written")
        layers = Physical(layers)
    if layers.shape[0] == 1:
        note(f"{source.name} gives one layer only, so the composite is a copy of it")
    named = zip(layer_names(layers), layers.band_numbers, strict=True)
    names = [name or f"{source.name} band {number}" for name, number in named]
    first = Layers(layers, layers.band_numbers[:1])
    first.storage = first.storage._replace(masks_differ=False)
    metadata = first.metadata and layers.metadata
    if metadata:
        band = _agreed_band(metadata.layers[0], metadata.layers)._replace(colour="undefined")
        metadata = Metadata((band,), metadata.tags, metadata.palette)
    return _Composite(layers, first, metadata), names


class _Composite(View):
    """Of `layers`, along their first axis. `first` is one of them, and describes the other axes."""

    def __init__(self, layers: Source, first: Source, metadata: Metadata | None) -> None:
        super().__init__(first)
        self._layers = layers
        for name in ("dtype", "nodata", "masked", "files", "sequential"):
            setattr(self, name, getattr(layers, name))
        chunks = layers.chunks or (1,) * len(layers.shape)
        self.depth, self.chunks = chunks[0], chunks[1:]  # how many layers are read at once
        differ = layers.storage.masks_differ and len(self.shape) > 2
        self.storage = layers.storage._replace(has_mask=False, masks_differ=differ)
        if self.nodata is None and self.masked and self.dtype.kind not in "biu":
            self.nodata = np.nan
        self.masked &= self.nodata is None
        self.metadata = metadata and metadata.without_nodata_tags()
        self.labels = first.labels and _of_no_layer(first.labels, self.dims[-2:])

    def fold(self, box: Box, minimum: bool) -> tuple[np.ndarray, np.ndarray]:
        """The winning samples in a box, and the numbers of their layers."""
        fill = samples.fill_value(self.dtype, self.nodata, minimum)
        best = np.full(box_shape(box), fill, self.dtype)
        which = np.zeros(best.shape, np.min_scalar_type(self._layers.shape[0]))
        empty = np.ones(best.shape, bool)
        beats = np.less if minimum else np.greater
        for number, x in enumerate(self._read_layers(box)):
            with np.errstate(invalid="ignore"):
                wins = beats(self._ranks(box, x), self._ranks(box, best)) | empty
            wins &= ~samples.missing(x, self._layers.nodata)
            _copy_where(wins, np.asarray(x), best)
            np.maximum(which, wins * which.dtype.type(number), out=which)
            empty &= ~wins
        return np.ma.MaskedArray(best, empty), np.where(empty, _NO_LAYER, which.astype(_LAYER_TYPE))

    def _read_layers(self, box: Box) -> Iterator[np.ndarray]:
        count = self._layers.shape[0]
        for first in range(0, count, self.depth):
            yield from self._layers.read((slice(first, min(first + self.depth, count)), *box))

    def _ranks(self, box: Box, x: np.ndarray) -> np.ndarray:
        """Numbers in the order of the physical values. The stored ones are exact, and quick."""
        if x.dtype.kind == "c" or min(self.scales) < 0:
            return samples.physical(self, box, x)
        return np.asarray(x)


def _copy_where(wanted: np.ndarray, source: np.ndarray, target: np.ndarray) -> None:
    """`np.copyto` branches on every cell, which on noise takes longer than reading the layer."""
    if target.dtype.kind == "c":
        np.copyto(target, source, where=wanted)
    else:
        bits = target.view(f"u{target.itemsize}")
        bits ^= (bits ^ source.view(bits.dtype)) * wanted


def _agreed(mappings: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """What all of them say. A date, say, would be false of the composite."""
    first = mappings[0]
    return {key: item for key, item in first.items() if all(m.get(key) == item for m in mappings)}


def _agreed_band(band: Band, others: Sequence[Band]) -> Band:
    words = _agreed([{"description": b.description, "unit": b.unit} for b in others])
    tags = _agreed([b.tags.get(None, {}) for b in others])
    return Band(scale=band.scale, offset=band.offset, colour=band.colour, **words)._replace(
        tags={None: tags} if tags else {}
    )


def _agreed_metadata(first: Source, parts: Sequence[Source]) -> Metadata | None:
    if first.metadata is None:
        return None
    known = [part.metadata for part in parts if part.metadata]
    bands = map(_agreed_band, first.metadata.layers, zip(*(m.layers for m in known), strict=True))
    tags = _agreed([metadata.tags.get(None, {}) for metadata in known])
    return Metadata(tuple(bands), {None: tags} if tags else {}, first.metadata.palette)


def _of_no_layer(labels: CFMetadata, plane: Sequence[str]) -> CFMetadata:
    """Without the coordinates, such as a time, that are true of one layer only."""
    mappings = {grid_mapping.USUAL_NAME, *grid_mapping.names(labels.attrs)}
    coordinates = {
        name: coordinate
        for name, coordinate in labels.coordinates.items()
        if name in mappings or (coordinate.dims and set(coordinate.dims) <= set(plane))
    }
    return without_limits(labels)._replace(coordinates=coordinates)
