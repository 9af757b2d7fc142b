"""Crop and mask an input file, as the options `bbox`, `mask`, `mask_each` and `within` ask."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from math import isfinite
from typing import Any, NamedTuple

import numpy as np

from .. import dtypes
from ..arguments import Ints, is_sequence, whole_numbers
from ..boxes import Box
from ..formats.vectors import Vectors, is_vector, read_polygons, sister_names
from ..paths import Paths, Replacement, Replacements, path_list, replaced, replacements
from ..reporting import Note, bad_usage
from ..sources import views
from ..sources.source import Source
from ..storage.location import Location, local_file, note_names
from .bbox import DegreeBox
from .locating import full_turn
from .masks import Mask, MaskRule, hidden_by, outside, polygon_masks, raster_mask

BBox = Sequence[float] | str
MaskEach = Replacements
Values = float | Sequence[float]


class OutsideError(ValueError):
    """Raised if `bbox` does not overlap an input file.

    A job with several inputs catches it, and skips that file instead of failing.
    """


class Corner(NamedTuple):
    """The row and column of an input at which its crop to `bbox` begins."""

    row: int = 0
    col: int = 0
    # The width of the uncropped input. A crop of a global grid may run past this column, and then
    # continues at column 0.
    width: int = 0

    def counted(self, rows: Any, cols: Any) -> tuple[np.ndarray, np.ndarray]:
        """Convert row and column indices in the cropped input to indices in the uncropped input."""
        return rows + self.row, (cols + self.col) % self.width if self.col else cols

    def move(self, coords: np.ndarray, axes: Sequence[int], plane: Sequence[int]) -> None:
        """Convert the positions of maxima from the cropped input to the uncropped input, in place.

        `coords` has one array for each of `axes`, and `plane` holds the row axis and the column
        axis. The coordinate -1, which marks a window without valid cells, is left as it is.
        """
        along = dict(zip(axes, coords, strict=True))
        moved = self.counted(*(along.get(axis, 0) for axis in plane))
        for axis, places in zip(plane, moved, strict=True):
            if axis in along:
                np.copyto(along[axis], places, where=along[axis] >= 0)


class Seen(NamedTuple):
    """An input as a job reads it: cropped to `bbox`, and with its masked cells missing."""

    source: Source
    corner: Corner
    unmasked: Source | None  # the input cropped like `source` but not masked; None without masks


class Selection(NamedTuple):
    bbox: DegreeBox | None
    masks: Sequence[str]
    # The text replacements of `mask_each`, which turn an input file's path into its mask's path.
    each: tuple[Replacement, ...]
    # Which pixel values or bits of a mask raster hide a cell. The rule applies to the per-input
    # masks (`each`) if there are any, and otherwise to the masks that all inputs share (`masks`).
    rule: MaskRule
    # The files that outline the area of interest. A cell is masked unless it lies in a polygon or a
    # non-zero pixel of at least one of them.
    within: Sequence[str]
    # The polygons of the vector files in `masks` and `within`, by file name. They are cached here
    # so that each file is read only once for all inputs.
    polygons: dict[str, Vectors]

    @classmethod
    def of(
        cls,
        bbox: BBox | None = None,
        mask: Paths | None = None,
        mask_each: MaskEach | None = None,
        mask_values: Values | None = None,
        mask_bits: Ints | None = None,
        within: Paths | None = None,
    ) -> Selection:
        """Check a job's arguments, and make their selection."""
        with bad_usage():
            masks, inside = _paths(mask), _paths(within)
            bits = () if mask_bits is None else tuple(whole_numbers("mask_bits", mask_bits, 0))
            values = () if mask_values is None else _numbers("mask_values", mask_values)
            if (mask_bits is not None and not bits) or (mask_values is not None and not values):
                raise ValueError("`mask_values` and `mask_bits` need at least one number")
            each = replacements("mask_each", mask_each)
            if (values or bits) and not each and all(is_vector(Location.parse(m)) for m in masks):
                raise ValueError(
                    "`mask_values` and `mask_bits` need `mask_each` or a raster as `mask`"
                )
            box = None if bbox is None else _box(bbox)
            return cls(box, masks, each, MaskRule(values, bits), inside, {})

    @property
    def of_each_input(self) -> Selection:
        """Return only the options that give each input its own mask: `mask_each` and its rule."""
        return self._replace(
            bbox=None, masks=(), within=(), rule=self.rule if self.each else MaskRule()
        )

    @property
    def shared(self) -> Selection:
        """Return only the options that all inputs share: `bbox`, `within` and the common masks.

        They are applied once, after the inputs have been combined into one array.
        """
        return self._replace(each=(), rule=MaskRule() if self.each else self.rule)

    @contextmanager
    def applied(self, source: Source, path: str, note: Note) -> Iterator[Seen]:
        """Crop `source` to `bbox` and apply the masks, which stay open within this context.

        `path` is the file that `source` was opened from. `mask_each` derives a mask's path from it.
        """
        # Record the mask files as inputs, so that no output overwrites them. If `mask_each` gives
        # no mask path for this input, do not fail yet: an input outside `bbox` needs no mask.
        with suppress(ValueError):
            note_names([*self.masks, replaced("mask_each", path, self.each)])
        block = self.bbox and self.bbox.block_of(source.grid, note)
        if self.bbox and not block:
            raise OutsideError(f"`bbox` {self.bbox} touches no pixel of {source.name}")
        with ExitStack() as cleanup:
            unmasked = source if self.masks or self.each or self.within else None
            for name, rule, known in self._masks_of(path):
                for mask in _masks_in(name, rule, known, source, note, cleanup):
                    source = hidden_by(source, mask, cleanup)
            if inside := [
                mask
                for name in self.within
                for mask in _masks_in(name, MaskRule(), self.polygons, source, note, cleanup)
            ]:
                source = hidden_by(source, outside(inside), cleanup)
            if block:
                corner = Corner(block[0].start, block[1].start, source.description.plane_shape[1])
                yield Seen(_cropped(source, block), corner, unmasked and _cropped(unmasked, block))
            else:
                yield Seen(source, Corner(), unmasked)

    def _masks_of(self, path: str) -> Iterator[tuple[str, MaskRule, dict[str, Vectors]]]:
        yield from ((name, self.shared.rule, self.polygons) for name in self.masks)
        if self.each:
            own = replaced("mask_each", path, self.each)
            if any(self.rule) and is_vector(location := Location.parse(own)):
                raise ValueError(
                    f"the mask {location.name} has polygons, "
                    "so `mask_values` and `mask_bits` do not apply to it"
                )
            yield own, self.rule, {}


def _cropped(source: Source, block: Box) -> Source:
    """Crop `source` to the (rows, columns) slices `block`.

    On a global grid, the columns may run past the right edge and continue at the left edge.
    """
    array, turn = source.description, None
    rows, cols = (range(side.start, side.stop) for side in block)
    if cols.stop > (width := array.plane_shape[1]):
        turn = full_turn(array.georeferencing.crs)
        first = array.georeferencing.xy(np.array([0]), np.array([cols.start]))
        # The crop crosses the grid's edge. If it starts at 180° or beyond, shift it west by 360°,
        # so that its longitudes run from -10 to 10, say, and not from 350 to 370.
        if first and turn and first[0][0] >= turn / 2:
            cols = range(cols.start - width, cols.stop - width)
    return views.cropped(source, rows, cols, turn)


def _masks_in(
    name: str, rule: MaskRule, known: dict[str, Vectors], on: Source, note: Note, cleanup: ExitStack
) -> list[Mask]:
    """Open the mask file `name` on the grid of `on`. Polygons are cached in `known`."""
    if not is_vector(location := Location.parse(name)):
        return [raster_mask(on, name, rule, note, cleanup)]
    if name not in known:
        with local_file(name, note, sister_names(location)) as local:
            known[name] = read_polygons(local, note)
    return polygon_masks(on, location.name, known[name])


def _paths(given: Paths | None) -> list[str]:
    paths = [given] if isinstance(given, str | os.PathLike) else list(given or ())
    return list(dict.fromkeys(path_list(paths))) if paths else []


def _numbers(name: str, given: Any) -> tuple[float, ...]:
    many: Iterable[Any] = given if is_sequence(given) or isinstance(given, set) else [given]
    return tuple(dtypes.real_number(name, number) for number in many)


def _box(given: BBox) -> DegreeBox:
    advice = f"`bbox` is {given}; give west,south,east,north in degrees"
    try:
        box = DegreeBox(
            *map(float, given.replace("−", "-").split(",") if isinstance(given, str) else given)
        )
    except (ValueError, TypeError):
        raise ValueError(advice) from None
    if not all(map(isfinite, box)) or max(abs(box.west), abs(box.east)) > 360:
        raise ValueError(f"{advice}, not in the units of a map")
    if not -90 <= box.south <= box.north <= 90:
        raise ValueError(f"{advice}, with -90 <= south <= north <= 90")
    return box
