"""Find the pixels whose centres lie inside polygons.

GDAL fills the polygons. Those in another CRS are first converted to columns and rows, in blocks
small enough for the conversion to be almost affine. No such block exists at a pole, at the rim of a
map or on a swath, so the centres there are tested as separate points.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import shapely
from rasterio import Affine, features

from ..boxes import Box, assembled, box_shape, chunks_in, overlap, whole_box
from ..forking import library_call
from ..formats.rasters import gdal
from ..formats.vectors.polygons import clipped, thinned
from ..labels.georeferencing import Grid, Transform
from .locating import pixel_centres
from .quadtree import bounds_of

_SMALLEST_SIDE = 256  # larger blocks are cut into 4 × 4 when that helps
_MOST_VERTICES = 4096  # a block with more is cut, so that a tile gives GDAL only those near it
_LATTICE = 17  # a block is judged by this many samples along each side
_MOST_WARP = 0.03  # how far a block may be from affine, as a share of its shorter side
_PIXELS = (1, 0, -0.5, 0, 1, -0.5)  # the transform under which centres have whole numbers


class _Block(NamedTuple):
    """The polygons that matter for a square of pixels."""

    side: int
    polygons: np.ndarray
    transform: Transform | None  # from columns and rows to the polygons' coordinates, if affine


class Rasteriser:
    """Takes a box of the rows and columns of `grid`, and returns True inside any of `polygons`."""

    def __init__(self, polygons: np.ndarray, crs: str, grid: Grid, subject: str) -> None:
        self._centres = centres = pixel_centres(grid, crs, subject)
        self._shape, side = grid.shape, _SMALLEST_SIDE
        self._blocks: dict[tuple[int, ...], _Block] = {}
        while side < max(grid.shape):
            side *= 4
        # Longitudes are counted around the middle pixel's, so that few scenes contain a jump.
        self._middle = np.nan_to_num(centres(*np.array(grid.shape) // 2)[0])
        with library_call():
            everything = _Block(side, polygons, centres.transform)
            self._whole = self._narrowed(everything, whole_box(grid.shape), centres.turn)

    def __call__(self, area: Box) -> np.ndarray:
        with library_call():
            return self._fill(self._whole, area)

    def _fill(self, block: _Block, area: Box) -> np.ndarray:
        if not len(block.polygons):
            return np.zeros(box_shape(area), bool)
        is_simple = shapely.get_num_coordinates(block.polygons).sum() <= _MOST_VERTICES
        if block.transform and (is_simple or block.side == _SMALLEST_SIDE):
            return _burn(block.polygons, block.transform, area)
        if block.side == _SMALLEST_SIDE:
            return _contain(block.polygons, self._centres(*np.ogrid[area], near=self._middle))
        side, parts = block.side // 4, []
        for box in chunks_in(area, (side, side), self._shape):
            if (key := (side, box[0].start, box[1].start)) not in self._blocks:
                self._blocks[key] = self._narrowed(block._replace(side=side), box)
            parts.append((part := overlap(box, area), self._fill(self._blocks[key], part)))
        return assembled(area, parts)

    def _narrowed(self, block: _Block, box: Box, turn: float | None = None) -> _Block:
        """Keep what matters for `box`, and convert it to columns and rows if that is safe."""
        centres = self._centres
        if block.transform:
            corners = _corners(block.transform, box)
            return block._replace(polygons=thinned(block.polygons, _extent(corners), turn))
        if centres.takes_fractions:
            rows, cols = (np.linspace(cells.start - 1, cells.stop, _LATTICE) for cells in box)
        else:
            rows, cols = (np.linspace(c.start, c.stop - 1, _LATTICE, dtype=int) for c in box)
        if centres.is_smooth:
            bounds = bounds_of(lattice := centres(rows[:, None], cols, near=self._middle))
        else:
            bounds = _extent(centres(*np.ogrid[box], near=self._middle))
        if np.isnan(bounds).any():  # part of the box is off the Earth
            if not turn:
                return block
            earth = np.add([self._middle, 0], [[-turn / 2], [turn / 2]]).ravel()
            return block._replace(polygons=thinned(block.polygons, earth, turn))
        polygons = thinned(block.polygons, bounds, turn)
        if centres.is_smooth and shapely.contains_properly(polygons, shapely.box(*bounds)).any():
            return _Block(block.side, np.array([shapely.box(-1, -1, *self._shape[::-1])]), _PIXELS)
        if centres.takes_fractions and len(polygons):
            pixels = np.array(np.meshgrid(cols, rows))
            if (converted := self._in_pixels(polygons, pixels, lattice)) is not None:
                return _Block(block.side, converted, _PIXELS)
        return block._replace(polygons=polygons)

    def _in_pixels(
        self, polygons: np.ndarray, pixels: np.ndarray, ground: np.ndarray
    ) -> np.ndarray | None:
        """Convert polygons to columns and rows, given a lattice of `pixels` and their `ground`.

        An affine fit gives a first estimate, which is corrected until the pixels lead back to the
        vertices. That needs no inverse projection, which GCPs lack and which fails far from a map.
        """
        pixels, ground = pixels.reshape(2, -1).T, ground.reshape(2, -1).T
        fit = np.linalg.lstsq(ground - ground.mean(0), pixels - pixels.mean(0), rcond=None)[0]

        def estimate(xy: np.ndarray) -> np.ndarray:
            return (xy - ground.mean(0)) @ fit + pixels.mean(0)

        warp, sides = abs(estimate(ground) - pixels).max(), np.ptp(pixels, axis=0)
        if warp > _MOST_WARP * sides.min():
            return None
        frame = np.r_[pixels.min(0) - 2 * warp, pixels.max(0) + 2 * warp]
        # An edge of this length bends by at most about a ten-thousandth of a pixel.
        dense = clipped(shapely.transform(polygons, estimate), frame, np.sqrt(sides.max()) / 32)
        vertices = wanted = shapely.get_coordinates(dense)
        for _ in range(20):
            errors = wanted - estimate(self._centres(*vertices.T[::-1], near=self._middle).T)
            vertices = vertices + errors
            if (abs(errors) < 2e-4).all():  # RPCs are solved only to 1e-4 of a pixel
                return shapely.set_coordinates(dense, vertices)
        return None


def _burn(polygons: np.ndarray, transform: Transform, area: Box) -> np.ndarray:
    (a, b, _, d, e, _), (x, y) = transform, _corners(transform, area)[:, 0]
    height, width = box_shape(area)
    grid = {"height": height, "width": width, "transform": Affine(a, b, x, d, e, y)}
    rings = ([shapely.get_coordinates(r).tolist() for r in shapely.get_rings(p)] for p in polygons)
    shapes = [{"type": "Polygon", "coordinates": coordinates} for coordinates in rings]
    # To fill an array instead, rasterio would switch off the warnings of all threads for a moment.
    with (
        gdal.checked(),
        gdal.open_raster("tile", "w+", driver="MEM", count=1, dtype="uint8", **grid) as tile,
    ):
        features.rasterize(shapes, dst_path=tile, dtype="uint8")
        return tile.read(1).view(bool)


def _contain(polygons: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Say which points lie inside an odd number of the rings of any polygon, as GDAL decides."""
    (x, y), inside = points, np.zeros(points.shape[1:], bool)
    for polygon in thinned(polygons, _extent(points)):
        odd = np.zeros_like(inside)
        for ring in shapely.polygons(shapely.get_rings(polygon)):
            min_x, min_y, max_x, max_y = ring.bounds
            near = (x >= min_x) & (x <= max_x) & (y >= min_y) & (y <= max_y)
            odd[near] ^= shapely.intersects_xy(ring, x[near], y[near])
        inside |= odd
    return inside


def _corners(transform: Transform, box: Box) -> np.ndarray:
    rows, cols = ((cells.start, cells.stop) for cells in box)
    return np.reshape(transform, (2, 3)) @ np.transpose([(c, r, 1) for r in rows for c in cols])


def _extent(points: np.ndarray) -> np.ndarray:
    """Return min x, min y, max x and max y of the points that are not NaN."""
    return np.concatenate([pick.reduce(points.reshape(2, -1), 1) for pick in (np.fmin, np.fmax)])
