"""Each pixel's maximum over layers, and which layer it came from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from ..arguments import Ints, whole_numbers
from ..conventions import grid_mapping
from ..files.cf import without_limits
from ..files.layers import layer_names
from ..files.location import printable
from ..files.metadata import Band, CFMetadata, Metadata
from ..files.registry import open_source
from ..files.reporting import Note, Progress, ignore
from ..files.source import Result, Source
from ..files.views.bands import bands
from ..files.views.masks import masked
from ..files.views.stacks import check_alike, on_one_scale, stacked
from ..files.views.values import on_grid_of, physical
from . import execute
from .arguments import (
    Paths,
    StrPath,
    bad_usage,
    checked_output,
    notes,
    optional_path,
    path_list,
    positions_output,
)
from .execute import Destination, Run
from .folding import LAYER_TYPE, NO_LAYER, fold_job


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
    paths, note, mask_path = path_list(inputs), notes(quiet), optional_path(mask)
    values_output, which_output = (
        checked_output("OUTPUT", output),
        positions_output("--which", which),
    )
    with bad_usage():
        numbers = None if band is None else whole_numbers("band", band, 1)
    with ExitStack() as stack:

        def opened(path: str) -> Source:
            return stack.enter_context(
                open_source(path, note, nodata=nodata, variable=variable, bands=numbers)
            )

        if len(paths) == 1:
            whole = stack.enter_context(masked(opened(paths[0]), mask_path, note))
            layers, first, names = _of_one_file(whole, numbers, note)
        else:
            parts: list[Source] = []
            for path in paths:
                parts.append(bands(opened(path), numbers))
                check_alike(parts[-1], parts[0])
            layers, first = _of_files(parts, note)
            layers, names = stack.enter_context(masked(layers, mask_path, note)), paths
        result = Result.unchanged(_described(layers, first), min)
        destinations = [Destination(*values_output, result)]
        if which_output:
            tags = {f"LAYER_{number}": printable(name) for number, name in enumerate(names)}
            winners = on_grid_of(result.source, "layer", LAYER_TYPE, NO_LAYER, tags)
            destinations.append(Destination(*which_output, Result.unchanged(winners)))
        job = fold_job(layers, result, files=len(paths), which=bool(which_output))
        execute.write(job, destinations, Run(overwrite, note, progress))


def _of_one_file(
    source: Source, numbers: Sequence[int] | None, note: Note
) -> tuple[Source, Source, list[str]]:
    """Its layers, one that says what is true of them all, and their names."""
    layers = bands(source, numbers, keep_axis=True)
    if layers.scales_differ:
        note(f"the bands of {source.name} differ in scale, so physical values are written")
        layers = physical(layers)
    if layers.shape[0] == 1:
        note(f"{source.name} gives one layer only, so the composite is a copy of it")
    named = zip(layer_names(layers), layers.band_numbers, strict=True)
    names = [name or f"{source.name} band {number}" for name, number in named]
    first = bands(layers, layers.band_numbers[:1])
    if metadata := layers.metadata:
        band = _agreed_band(metadata.layers[0], metadata.layers)._replace(colour="undefined")
        first = first._replace(metadata=Metadata((band,), metadata.tags, metadata.palette))
    return layers, first, names


def _of_files(parts: list[Source], note: Note) -> tuple[Source, Source]:
    """Their stack, and a layer that says what is true of them all."""
    alike = on_one_scale(parts)
    if alike is not parts:
        note("the inputs differ in scale, so physical values are written")
    first = alike[0]
    if len(first.shape) > 2:
        note(f"each input has {first.shape[0]} bands, which are combined band by band")
    return stacked(alike), first._replace(metadata=_agreed_metadata(first, parts))


def _described(layers: Source, first: Source) -> Source:
    """The composite of `layers` along their first axis. `first` describes the other axes."""
    nodata = layers.nodata
    if nodata is None and layers.masked and layers.dtype.kind not in "biu":
        nodata = np.nan
    differ = layers.storage.masks_differ and len(first.shape) > 2
    return first._replace(
        dtype=layers.dtype,
        chunks=layers.chunks and layers.chunks[1:],
        sequential=layers.sequential,
        files=layers.files,
        nodata=nodata,
        masked=layers.masked and nodata is None,
        metadata=first.metadata and first.metadata.without_nodata_tags(),
        cf=first.cf and _of_no_layer(first.cf, first.dims[-2:]),
        storage=layers.storage._replace(has_mask=False, masks_differ=differ),
    )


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


def _of_no_layer(cf: CFMetadata, plane: Sequence[str]) -> CFMetadata:
    """Without the coordinates, such as a time, that are true of one layer only."""
    mappings = {grid_mapping.USUAL_NAME, *grid_mapping.names(cf.attrs)}
    coordinates = {
        name: coordinate
        for name, coordinate in cf.coordinates.items()
        if name in mappings or (coordinate.dims and set(coordinate.dims) <= set(plane))
    }
    return without_limits(cf)._replace(coordinates=coordinates)
