"""Combine scenes that cover different areas of the same pixel grid."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..boxes import Box, Read, box_shape, overlap, within
from ..geometry import Axis
from ..labels import operations
from ..labels.alignment import place_difference
from ..labels.coordinates import Coordinate
from ..labels.description import Description
from ..sources.samples import all_missing
from ..sources.source import Source

_ADVICE = "resample it with gdalwarp, giving -r max and a nodata value with -dstnodata"


def on_one_grid(parts: Sequence[Source]) -> tuple[list[Source], np.ndarray]:
    """Extend sources whose rows and columns are last to the grid that covers them all.

    Also return the footprint of each on that grid: its top, left, bottom and right.
    """
    corners = np.array([_corner(part, parts[0]) for part in parts])
    corners -= corners.min(axis=0)
    places = np.hstack([corners, corners + [part.shape[-2:] for part in parts]])
    shape = tuple(places[:, 2:].max(axis=0).tolist())
    if all(part.shape[-2:] == shape for part in parts):
        return list(parts), places
    areas = [(slice(top, low), slice(left, right)) for top, left, low, right in places.tolist()]
    first, *others = (_extended(part, area, shape) for part, area in zip(parts, areas, strict=True))
    exact = _with_exact_axes(first.description, [part.description for part in parts], areas)
    return [first._replace(description=exact), *others], places


def within_block(places: np.ndarray, block: Box, width: int) -> np.ndarray:
    """Clip the scenes' bounding boxes `places` to the crop `block`, and make them relative to it.

    Each row of `places` is (top, left, bottom, right). On a global grid that is `width` columns
    wide, the crop may run past the right edge and continue at the left.
    """
    rows, cols = block
    sizes, corner = box_shape(block) * 2, (rows.start, cols.start) * 2
    first, second = (np.clip(places - corner + [0, lap, 0, lap], 0, sizes) for lap in (0, width))
    in_first, in_second = (own[:, 1:2] < own[:, 3:] for own in (first, second))
    both = np.hstack([first[:, :2], second[:, 2:]])
    return np.where(in_second, np.where(in_first, both, second), first)


def has_gaps(places: np.ndarray, shape: Sequence[int]) -> bool:
    """Return True if these footprints leave out any cell of a grid of this `shape`."""
    tops, lefts, bottoms, rights = places.T
    for row in np.unique([0, *bottoms[bottoms < shape[0]]]):
        across = np.flatnonzero((tops <= row) & (row < bottoms))
        across = across[np.argsort(lefts[across])]
        reached = np.maximum.accumulate([0, *rights[across]])
        if (reached < [*lefts[across], shape[1]]).any():
            return True
    return False


def _extended(part: Source, area: Box, shape: tuple[int, ...]) -> Source:
    """Place the scene `part` in this `area` of a mosaic's grid, with missing cells around it.

    The result's metadata does not declare that it has missing cells, since the mosaic's other
    scenes may fill them.
    """
    array, plane = part.description, part.description.map_dims
    sides = zip(plane, array.plane_shape, shape, area, strict=True)
    windows = {dim: Axis(size, length, before=side.start) for dim, size, length, side in sides}
    of_pixels = [n for n, c in array.coords.items() if c.dims[1:] and set(c.dims) & set(plane)]
    extended = operations.pooled(array.without_coords(*of_pixels), windows)
    return part._replace(description=extended, read=partial(_read, part.read, area, extended))


def _with_exact_axes(
    array: Description, parts: Sequence[Description], areas: Sequence[Box]
) -> Description:
    """Give the mosaic `array` the exact x and y coordinates of the scenes (`parts`) in it.

    Its own coordinates were extrapolated from the first scene, and so have rounding errors.
    """
    for at, dim in enumerate(array.map_dims):
        if axis := array.coords.get(dim):
            values = np.array(axis.values)
            for part, area in zip(parts, areas, strict=True):
                exact = part.coords.get(dim)
                if exact and exact.attrs.get("units") == axis.attrs.get("units"):
                    values[area[at]] = exact.values
            array = array.with_coords({dim: Coordinate.of(axis.dims, values, axis.attrs)})
    return array


def _corner(part: Source, first: Source) -> tuple[int, int]:
    """Return the row and column of the grid of `first` at which `part` begins."""
    place, grid = (source.description.georeferencing for source in (part, first))
    if not (place.transform and grid.transform):
        name = part.name if grid.transform else first.name
        raise ValueError(f"`mosaic` needs an even map grid, which {name} lacks; {_ADVICE}")
    terms = np.reshape(grid.transform, (2, 3))
    shift = np.linalg.lstsq(terms[:, :2], np.take(place.transform, [2, 5]) - terms[:, 2], None)[0]
    col, row = (int(at) for at in np.rint(shift))
    nearest = grid.pooled(Axis(1, 1, before=-row), Axis(1, 1, before=-col))
    if difference := place_difference(place, nearest, part.shape[-2:]):
        raise ValueError(f"{part.name} is not on the grid of {first.name}: {difference}; {_ADVICE}")
    return row, col


def _read(read: Read, area: Box, array: Description, box: Box) -> np.ndarray:
    inside = overlap(box[-2:], area)
    x = read((*box[:-2], *within(inside, area))) if min(box_shape(inside)) > 0 else None
    if x is not None and inside == box[-2:]:
        return x
    cells = all_missing(box_shape(box), array)
    if np.ma.isMaskedArray(x):
        cells = np.ma.MaskedArray(cells, np.ones(cells.shape, bool))
    if x is not None:
        rows, cols = within(inside, box[-2:])
        cells[..., rows, cols] = x
    return cells
