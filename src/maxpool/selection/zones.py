"""Read zones from a vector file or a raster of labels, and find the pixels of each zone.

For both kinds of file, the pixels are returned as runs of adjacent pixels in a row. Each run
carries the number of its zone, counted from 0.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..boxes import Box, Read, chunks_in, whole_box
from ..forking import library_call
from ..formats.vectors import is_vector, read_features, sister_names
from ..geometry import ceil_div
from ..labels.georeferencing import Grid
from ..reporting import Note
from ..sources import samples, views
from ..sources.source import Source
from ..storage.files import File
from ..storage.location import Location, local_file
from .masks import laid_on, open_mask
from .options import Corner
from .runs import Runs

if TYPE_CHECKING:
    from ..formats.vectors.features import Layer

# A label raster is scanned for its labels in blocks of about this many pixels a side.
_SCANNED_SIDE = 1024


# A function that finds the zones' pixels in a box, as horizontal runs. It returns the pixels that
# belong to each zone, and the pixels that each zone merely touches. The latter are a fallback, used
# only for a zone so small that no pixel belongs to it.
Pixels = Callable[[Box], tuple[Runs, Runs]]


class Zones(NamedTuple):
    name: str
    # Each zone's identifier in the output table: its feature's index in a vector file, or its value
    # in a label raster.
    numbers: np.ndarray
    # a column for each attribute, masked where a feature has no value
    attributes: dict[str, np.ndarray]
    pixels: Pixels
    files: Sequence[File]


def read_zones(
    name: str,
    whole: Source,
    source: Source,
    corner: Corner,
    all_touched: bool,
    note: Note,
    cleanup: ExitStack,
) -> Zones:
    """Read the zones (features or labelled areas) in the file `name`, for the grid of `source`.

    `whole` is the uncropped input, and `source` is its crop that begins at the row and column
    `corner`.
    """
    if not is_vector(location := Location.parse(name)):
        rows, cols = (range(at, at + n) for at, n in zip(corner, source.shape[-2:], strict=False))
        return _of_labels(name, whole, rows, cols, note, cleanup)
    subject = f"the zone file {location.name}"
    with local_file(name, note, sister_names(location)) as local:
        layers, attributes, files = read_features(local, subject, note)
    starts = np.cumsum([0, *(len(layer.shapes) for layer in layers)]).tolist()
    each = [
        _Layer(layer, at, source.grid, subject) for layer, at in zip(layers, starts, strict=False)
    ]
    pixels = partial(_pixels_of_features, each, all_touched)
    return Zones(subject, np.arange(starts[-1]), attributes, pixels, files)


class _Layer:
    """The features of one layer. Each may have several parts: polygons, lines and points."""

    def __init__(self, layer: Layer, first: int, grid: Grid, subject: str) -> None:
        from ..formats.vectors.polygons import check_layer, outlines
        from .rasterising import Rasteriser

        with library_call():
            parts, owners, self._are_lines = outlines(layer.shapes)
            if len(parts):
                check_layer(layer.crs, parts, subject)
        self._owners = owners + first
        self._rasteriser = Rasteriser(parts, layer.crs, grid, subject) if len(parts) else None

    def pixels(self, area: Box, all_touched: bool) -> tuple[Runs, Runs]:
        """Return the pixels of `area` whose centres lie in a feature, and those that one touches.

        Without `all_touched`, touched pixels are listed only for features that contain no pixel
        centre in `area`, such as points and very small polygons.
        """
        if not self._rasteriser:
            return Runs.joined([]), Runs.joined([])
        held = self._rasteriser.held(area)
        held = held.picked(~self._are_lines[held.numbers]) if self._are_lines.any() else held
        held = held._replace(numbers=self._owners[held.numbers])
        with_centres = held.numbers[:0] if all_touched else held.numbers

        def are_wanted(parts: np.ndarray) -> np.ndarray:
            return ~np.isin(self._owners[parts], with_centres)

        touched = self._rasteriser.touched(area, are_wanted, self._are_lines)
        return held, touched._replace(numbers=self._owners[touched.numbers])


def _pixels_of_features(
    layers: Sequence[_Layer], all_touched: bool, area: Box
) -> tuple[Runs, Runs]:
    pairs = [layer.pixels(area, all_touched) for layer in layers]
    held, touched = map(Runs.joined, zip(*pairs, strict=True))
    return (Runs.joined([held, touched]), Runs.joined([])) if all_touched else (held, touched)


def _of_labels(
    name: str, whole: Source, rows: range, cols: range, note: Note, cleanup: ExitStack
) -> Zones:
    labels = open_mask(name, note, cleanup)
    subject, array = f"the zone file {labels.name}", labels.description
    if array.layer_count > 1 or labels.dtype.kind == "c":
        raise ValueError(
            f"{subject} has {array.layer_count} bands of {labels.dtype}; give one band of labels"
        )
    labels = views.physical(labels) if array.is_scaled else labels
    labels = labels._replace(
        description=labels.description._replace(nodata=None, mask=""),
        read=partial(_read_labels, labels),
    )
    plane = views.bands(labels, None)
    sides = [side * ceil_div(_SCANNED_SIDE, side) for side in plane.chunks or (1, 1)]
    blocks = chunks_in(whole_box(plane.shape), sides, plane.shape)
    found = (np.unique(Runs.of_labels(plane.read(block), block).numbers) for block in blocks)
    if not len(values := np.unique(np.concatenate(list(found)))):
        raise ValueError(f"{subject} has no zones: all of its cells are 0 or missing")
    on_grid = views.bands(laid_on(labels, whole, subject, note, cleanup), None)
    read = views.cropped(on_grid, rows, cols).read
    is_whole = values.dtype.kind in "bf" and (abs(values) < 2**53).all() and not (values % 1).any()
    numbers = values.astype(np.int64) if is_whole else values
    return Zones(subject, numbers, {}, partial(_pixels_of_labels, read, values), labels.files)


def _read_labels(labels: Source, box: Box) -> np.ndarray:
    """Read a box of labels, with 0 for the missing cells."""
    x = labels.read(box)
    return np.where(samples.missing(x, labels.nodata), x.dtype.type(0), np.asarray(x))


def _pixels_of_labels(read: Read, values: np.ndarray, area: Box) -> tuple[Runs, Runs]:
    """Return the horizontal runs of equal labels in `area` of a label raster, by zone number.

    A zone's number is the index of its label in the sorted array `values`. The second result, the
    pixels that zones only touch, is always empty for a raster.
    """
    runs = Runs.of_labels(read(area), area)
    return runs._replace(numbers=values.searchsorted(runs.numbers)), Runs.joined([])
