"""Check the chunks behind a virtual dataset, which the HDF5 library would unpack without limit."""

from __future__ import annotations

from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import h5py
import numpy as np

from ...boxes import Box, Read, box_shape, overlap, whole_box, within
from ...handles import Handle
from .chunks import check_chunks, listed_filters
from .links import search_paths

_MOST_NESTED = 8


class _Mapping(NamedTuple):
    place: Box  # the box that the source fills in the virtual dataset
    file: str
    path: str
    cells: Box | None  # the box that is taken from the source, or None for all of it
    # True if the mapping copies a full rectangle of the source to a full rectangle of the virtual
    # dataset, and False if either selection skips cells, as a strided one does.
    is_solid: bool


@dataclass
class CheckedRead:
    """Reads boxes of a virtual dataset with `read`, once their sources have been checked."""

    handle: Handle
    path: str
    read: Read
    mappings: list[_Mapping] | None = None

    def __call__(self, box: Box) -> np.ndarray:
        with self.handle.use() as file:
            if self.mappings is None:
                self.mappings = _mappings(file[self.path])
            _check(file[self.path], self.mappings, box, 0)
        return self.read(box)


def _mappings(dataset: Any) -> list[_Mapping]:
    mappings = []
    for place, file, path, cells in dataset.virtual_sources():
        boxes = [_bounds(space) for space in (place, cells)]
        is_solid = all(
            box is None or space.get_select_npoints() == np.prod(box_shape(box))
            for space, box in zip((place, cells), boxes, strict=True)
        )
        mappings.append(
            _Mapping(boxes[0] or whole_box(dataset.shape), file, path, boxes[1], is_solid)
        )
    return mappings


def _bounds(space: Any) -> Box | None:
    """Return the box around a selection, or None if it selects all cells or is unlimited."""
    if space.get_select_type() != h5py.h5s.SEL_HYPERSLABS:
        return None
    if space.is_regular_hyperslab() and h5py.h5s.UNLIMITED in sum(
        space.get_regular_hyperslab(), ()
    ):
        return None
    return tuple(slice(low, high + 1) for low, high in zip(*space.get_select_bounds(), strict=True))


def _check(virtual: Any, mappings: list[_Mapping], box: Box, depth: int) -> None:
    if depth > _MOST_NESTED:
        raise OSError(f"its virtual datasets nest past the limit of {_MOST_NESTED}")
    for mapping in mappings:
        if min(box_shape(wanted := overlap(box, mapping.place)), default=1) <= 0:
            continue
        with ExitStack() as cleanup:
            if not isinstance(source := _source(virtual, mapping, cleanup), h5py.Dataset):
                continue  # HDF5 reads an absent source as the fill value.
            cells = _source_cells(mapping, mapping.cells or whole_box(source.shape), wanted)
            if source.is_virtual:
                _check(source, _mappings(source), cells, depth + 1)
            elif listed_filters(source):
                check_chunks(source, cells)


def _source(virtual: Any, mapping: _Mapping, cleanup: ExitStack) -> Any:
    """Open the dataset that a mapping refers to, looking where HDF5 does, or return None."""
    if mapping.file == ".":
        return virtual.file.get(mapping.path)
    for name in search_paths(mapping.file, virtual.file.filename):
        with suppress(OSError):
            return cleanup.enter_context(h5py.File(name, "r")).get(mapping.path)
    return None


def _source_cells(mapping: _Mapping, cells: Box, wanted: Box) -> Box:
    """Return the region of a source dataset that supplies the box `wanted` of a virtual dataset.

    `cells` is the whole region that `mapping` takes from the source. All of it is returned if the
    mapping skips or reshapes cells, since the exact region is then not a simple offset of `wanted`.
    """
    sizes, places = box_shape(mapping.place), within(wanted, mapping.place)
    long_sizes = [size for size in sizes if size > 1]
    if not mapping.is_solid or long_sizes != [size for size in box_shape(cells) if size > 1]:
        return cells
    parts = (part for part, size in zip(places, sizes, strict=True) if size > 1)
    narrowed = []
    for side in cells:
        part = next(parts) if side.stop - side.start > 1 else slice(0, 1)
        narrowed.append(slice(side.start + part.start, side.start + part.stop))
    return tuple(narrowed)
