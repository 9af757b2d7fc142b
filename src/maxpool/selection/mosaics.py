"""Sources that lie whole pixels apart, each extended to the grid that covers them all."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from functools import partial

import numpy as np

from .. import extras
from ..boxes import Box, box_shape, overlap, within
from ..formats.cf import pooled_cf
from ..formats.metadata import CFMetadata, Coordinate
from ..geometry import Axis, Plan
from ..labels.alignment import place_difference
from ..reporting import ignore
from ..sources.samples import fill_value
from ..sources.source import Read, Result, Source


def on_one_grid(parts: Sequence[Source]) -> tuple[list[Source], np.ndarray]:
    """The `parts`, whose rows and columns are last; and each one's top, left, bottom, right."""
    corners = np.array([_corner(part, parts[0]) for part in parts])
    corners -= corners.min(axis=0)
    places = np.hstack([corners, corners + [part.grid_shape for part in parts]])
    shape = tuple(places[:, 2:].max(axis=0).tolist())
    if all(part.grid_shape == shape for part in parts):
        return list(parts), places
    areas = [(slice(top, low), slice(left, right)) for top, left, low, right in places.tolist()]
    views = [_extended(part, area, shape) for part, area in zip(parts, areas, strict=True)]
    return [_with_own_axes(views[0], parts, areas), *views[1:]], places


def within_block(places: np.ndarray, block: Box, width: int) -> np.ndarray:
    """Footprints on a `block` of their grid, which may run past its `width`, round the Earth."""
    rows, cols = block
    sizes, corner = box_shape(block) * 2, (rows.start, cols.start) * 2
    first, second = (np.clip(places - corner + [0, lap, 0, lap], 0, sizes) for lap in (0, width))
    in_first, in_second = (own[:, 1:2] < own[:, 3:] for own in (first, second))
    both = np.hstack([first[:, :2], second[:, 2:]])
    return np.where(in_second, np.where(in_first, both, second), first)


def has_gaps(places: np.ndarray, shape: Sequence[int]) -> bool:
    """Whether these footprints leave out any cell of a grid of this `shape`."""
    tops, lefts, bottoms, rights = places.T
    for row in np.unique([0, *bottoms[bottoms < shape[0]]]):
        across = np.flatnonzero((tops <= row) & (row < bottoms))
        across = across[np.argsort(lefts[across])]
        reached = np.maximum.accumulate([0, *rights[across]])
        if (reached < [*lefts[across], shape[1]]).any():
            return True
    return False


def _extended(part: Source, area: Box, shape: tuple[int, ...]) -> Source:
    """`part` in this `area` of a larger grid, whose other cells are missing.

    It is not called `masked` for them, since other parts may cover them: see `has_gaps`.
    """
    assert part.georeferencing
    sides = zip(part.grid_shape, shape, area, strict=True)
    windows = tuple(Axis(size, length, before=side.start) for size, length, side in sides)
    return part._replace(
        shape=(*part.shape[:-2], *shape),
        read=partial(_read, part.read, area, part.dtype, part.nodata),
        read_alpha=None,
        georeferencing=part.georeferencing.pooled(*windows),
        metadata=part.metadata and part.metadata.pooled(*windows),
        cf=part.cf and _extended_cf(Result(part, Plan(part.shape, part.plane, windows)), part.cf),
    )


def _extended_cf(padded: Result, cf: CFMetadata) -> CFMetadata:
    """Without coordinates that have a value for each pixel, which hold for this part alone."""
    plane, new = set(padded.source.map_dims), pooled_cf(padded, ignore)
    kept = {n: c for n, c in new.coordinates.items() if len(c.dims) < 2 or plane.isdisjoint(c.dims)}
    return new._replace(
        attrs={k: v for k, v in new.attrs.items() if k in cf.attrs}, coordinates=kept
    )


def _with_own_axes(view: Source, parts: Sequence[Source], areas: Sequence[Box]) -> Source:
    """With the parts' own coordinates, from which extrapolated ones stray by their rounding."""
    if view.cf is None:
        return view
    coordinates = dict(view.cf.coordinates)
    for at, dim in enumerate(view.map_dims):
        if (axis := coordinates.get(dim)) is None:
            continue
        values = np.array(axis.load())
        for part, area in zip(parts, areas, strict=True):
            own = part.cf and part.cf.coordinates.get(dim)
            if own and own.attrs.get("units") == axis.attrs.get("units"):
                values[area[at]] = own.load()
        coordinates[dim] = Coordinate.of(axis.dims, values, axis.attrs)
    return view._replace(cf=view.cf._replace(coordinates=coordinates))


def _corner(part: Source, first: Source) -> tuple[int, int]:
    """The row and column of the grid of `first` at which `part` begins."""
    for source in (first, part):
        if not (source.georeferencing and source.georeferencing.transform):
            raise ValueError(
                f"--mosaic needs inputs on an even map grid, and {source.name} is on none; "
                f"if it has a place, put it on one with: gdalwarp {source.name} ALIGNED.tif"
            )
    own, grid = part.georeferencing, first.georeferencing
    assert own and own.transform and grid and grid.transform
    terms = np.reshape(grid.transform, (2, 3))
    shift = np.linalg.lstsq(terms[:, :2], np.take(own.transform, [2, 5]) - terms[:, 2], None)[0]
    col, row = (int(at) for at in np.rint(shift))
    nearest = grid.pooled(Axis(1, 1, before=-row), Axis(1, 1, before=-col))
    if difference := place_difference(own, nearest, part.grid_shape):
        raise ValueError(
            f"{part.name} is not on the grid of {first.name}: {difference}; "
            f"align it with: {_aligning(part, first)}"
        )
    return row, col


def _read(read: Read, area: Box, dtype: np.dtype, nodata: float | None, box: Box) -> np.ndarray:
    inside = overlap(box[-2:], area)
    x = read((*box[:-2], *within(inside, area))) if min(box_shape(inside)) > 0 else None
    if x is not None and inside == box[-2:]:
        return x
    with np.errstate(over="ignore"):
        cells = np.full(box_shape(box), np.array(fill_value(dtype, nodata)).astype(dtype))
    if (nodata is None and dtype.kind in "biu") or np.ma.isMaskedArray(x):
        cells = np.ma.MaskedArray(cells, np.ones(cells.shape, bool))
    if x is not None:
        rows, cols = within(inside, box[-2:])
        cells[..., rows, cols] = x
    return cells


def _aligning(part: Source, first: Source) -> str:
    """The command that resamples `part` to the grid of `first`, over its own extent."""
    own, grid = part.georeferencing, first.georeferencing
    assert own and grid and grid.transform
    width, shear, left, tilt, height, top = grid.transform
    rows, cols = part.grid_shape
    outline = np.meshgrid(np.linspace(-0.5, rows - 0.5, 21), np.linspace(-0.5, cols - 0.5, 21))
    centres = own.xy(*map(np.ravel, outline))
    assert centres
    xs, ys = centres
    words = ["gdalwarp"]
    if own.crs and grid.crs and own.crs != grid.crs:
        pyproj = extras.require("pyproj", "comparing two grids")
        xs, ys = pyproj.Transformer.from_crs(own.crs, grid.crs, always_xy=True).transform(xs, ys)
        words += ["-t_srs", pyproj.CRS(grid.crs).to_string()]
    if shear or tilt or not np.isfinite([xs, ys]).all():
        return f"{shlex.join(words)} -tr SIZE SIZE -tap INPUT ALIGNED.tif, for every input"
    ends = []
    for along, origin, step in ((xs, left, abs(width)), (ys, top, abs(height))):
        cells = np.round((along - origin) / step, 6)
        ends.append(origin + step * np.array([np.floor(cells.min()), np.ceil(cells.max())]))
    words += ["-tr", *(f"{abs(size):.15g}" for size in (width, height))]
    words += ["-te", *(f"{end:.15g}" for end in np.transpose(ends).ravel())]
    return shlex.join([*words, part.name, "ALIGNED.tif"])
