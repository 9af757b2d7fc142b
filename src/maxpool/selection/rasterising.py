"""Find the pixels that polygons hold or touch, on any grid.

Polygons in another CRS are first converted to columns and rows, in blocks small enough for the
conversion to be almost affine. No such block exists at a pole, at the rim of a map or on a swath,
so there each pixel's centre is converted to the polygons' CRS instead, and tested by itself.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import shapely

from ..boxes import Box, box_shape, chunks_in, overlap, whole_box
from ..forking import library_call
from ..formats.vectors.polygons import Polygons, clipped
from ..labels.georeferencing import Grid, Transform
from .locating import pixel_centres
from .quadtree import bounds_of
from .runs import Runs
from .scanlines import scanned

# The grid is split recursively into 4 × 4 square blocks, down to this side length in pixels.
_SMALLEST_SIDE = 256
# A square of pixels is subdivided if the large polygons near it have more vertices than this.
_MOST_VERTICES = 8192
_LATTICE = 17  # Each side of a block of pixels is sampled at this many points.
# Polygons are converted to pixel coordinates only if an affine fit to that conversion errs by at
# most this fraction of the shorter side of the block of pixels.
_MOST_WARP = 0.03
# Under this transform, pixel centres have whole-number coordinates.
_PIXELS = (1, 0, -0.5, 0, 1, -0.5)


class _Block(NamedTuple):
    """The side length of a square of pixels, and the polygons that may overlap that square."""

    side: int
    polygons: Polygons
    # maps columns and rows to the polygons' coordinates; None if not affine
    transform: Transform | None


class Rasteriser:
    """Finds the pixels of a grid that each polygon covers.

    They are returned as horizontal runs of pixels, each labelled with the index of its polygon.
    """

    def __init__(self, polygons: np.ndarray, crs: str, grid: Grid, subject: str) -> None:
        self._centres = centres = pixel_centres(grid, crs, subject)
        self._shape, side = grid.shape, _SMALLEST_SIDE
        self._blocks: dict[tuple[int, ...], _Block] = {}
        while side < max(grid.shape):
            side *= 4
        # Longitudes are wrapped to within 180° of the middle pixel, so that they do not jump by
        # 360° inside a scene that crosses the antimeridian.
        self._middle = np.nan_to_num(centres(*np.array(grid.shape) // 2)[0])
        with library_call():
            shapes = Polygons.of(polygons)
            shapes = shapes.past_the_poles(centres.turn / 4) if centres.turn else shapes
            everything = _Block(side, shapes, centres.transform)
            self._whole = self._narrowed(everything, whole_box(grid.shape), centres.turn)

    def covered(self, area: Box) -> np.ndarray:
        """Return an array for `area` that is True where any polygon holds the pixel's centre."""
        return self.held(area).covered(area)

    def held(self, area: Box) -> Runs:
        """Return, for each polygon, the pixels of `area` whose centres lie inside it."""
        parts = []
        with library_call():
            for (_, polygons, transform), box in self._parts(self._whole, area):
                if transform:
                    runs = scanned(polygons.shapes, transform, box)
                    parts.append(runs._replace(numbers=polygons.numbers[runs.numbers]))
                else:
                    parts += _holding(
                        polygons, self._centres(*np.ogrid[box], near=self._middle), box
                    )
        return Runs.joined(parts)

    def touched(
        self, area: Box, are_wanted: Callable[[np.ndarray], np.ndarray], are_lines: np.ndarray
    ) -> Runs:
        """Return the pixels of `area` that the outlines of polygons pass through.

        `are_wanted` takes the indices of the polygons near `area`, and returns which of them to
        trace.
        """
        parts = []
        with library_call():
            for (_, near, transform), box in self._parts(self._whole, area):
                if not len((polygons := near.picked(are_wanted(near.numbers))).shapes):
                    continue
                if transform:
                    runs = scanned(polygons.shapes, transform, box, are_lines[polygons.numbers])
                else:
                    runs = _touching(polygons.shapes, self._footprints(box), box)
                parts.append(runs._replace(numbers=polygons.numbers[runs.numbers]))
        return Runs.joined(parts)

    def _parts(self, block: _Block, area: Box) -> Iterator[tuple[_Block, Box]]:
        """Split the pixels of `area` recursively, and yield each part with the polygons near it.

        Splitting stops at the smallest block size, or once a part has an affine transform and few
        enough vertices. Parts with no polygon near them are skipped.
        """
        near = block.polygons
        if block.transform:
            near = near.meeting(_extent(_corners(block.transform, area)))
        if not len(near.shapes):
            return
        is_simple = block.side <= 16 * max(box_shape(area)) and near.detail <= _MOST_VERTICES
        if block.side == _SMALLEST_SIDE or (block.transform and is_simple):
            yield block._replace(polygons=near), area
            return
        side = block.side // 4
        for box in chunks_in(area, (side, side), self._shape):
            if (key := (side, box[0].start, box[1].start)) not in self._blocks:
                self._blocks[key] = self._narrowed(block._replace(side=side), box)
            yield from self._parts(self._blocks[key], overlap(box, area))

    def _narrowed(self, block: _Block, box: Box, turn: float | None = None) -> _Block:
        """Return `block` with only the polygons that affect the pixels in `box`.

        If the mapping from pixels to the polygons' CRS is almost affine there, the polygons are
        also converted to pixel coordinates. `turn` is a full circle of longitude, such as 360.
        """
        centres = self._centres
        if block.transform:
            bounds = _extent(_corners(block.transform, box))
        elif centres.is_smooth:
            rows, cols = (np.linspace(cells.start - 1, cells.stop, _LATTICE) for cells in box)
            bounds = bounds_of(lattice := centres(rows[:, None], cols, near=self._middle))
        else:
            bounds = _extent(self._centres_around(box))
        if np.isnan(bounds).any():  # part of the box is off the Earth
            if not turn:
                return block
            earth = np.add([self._middle, 0], [[-turn / 2], [turn / 2]]).ravel()
            return block._replace(polygons=block.polygons.thinned(earth, turn))
        polygons = block.polygons.thinned(bounds, turn)
        if not block.transform and centres.is_even and len(polygons.shapes):
            pixels = np.array(np.meshgrid(cols, rows))
            if (converted := self._in_pixels(polygons.shapes, pixels, lattice)) is not None:
                return _Block(block.side, Polygons.of(converted, polygons.numbers), _PIXELS)
        return block._replace(polygons=polygons)

    def _in_pixels(
        self, polygons: np.ndarray, pixels: np.ndarray, ground: np.ndarray
    ) -> np.ndarray | None:
        """Convert polygons to columns and rows, given sample `pixels` and their coordinates.

        An affine fit gives a first estimate, which is corrected until converting it back gives the
        vertices again. That avoids the inverse projection, which GCPs lack, and which can fail for
        points far outside the scene.
        """
        pixels, ground = pixels.reshape(2, -1).T, ground.reshape(2, -1).T
        fit = np.linalg.lstsq(ground - ground.mean(0), pixels - pixels.mean(0), rcond=None)[0]

        def estimate(xy: np.ndarray) -> np.ndarray:
            return (xy - ground.mean(0)) @ fit + pixels.mean(0)

        warp, sides = abs(estimate(ground) - pixels).max(), np.ptp(pixels, axis=0)
        if warp > _MOST_WARP * sides.min():
            return None
        frame = np.r_[pixels.min(0) - 2 * warp, pixels.max(0) + 2 * warp]
        # A straight edge becomes a curve in pixel coordinates. So cut the edges into pieces so
        # short that each strays from that curve by at most about a ten-thousandth of a pixel.
        dense = clipped(shapely.transform(polygons, estimate), frame, np.sqrt(sides.max()) / 32)
        vertices = wanted = shapely.get_coordinates(dense)
        for _ in range(20):
            errors = wanted - estimate(self._centres(*vertices.T[::-1], near=self._middle).T)
            vertices = vertices + errors
            if (abs(errors) < 2e-4).all():
                # The tolerance is 2e-4 pixels, since GDAL solves a satellite's RPC model only to
                # 1e-4.
                return shapely.set_coordinates(dense, vertices)
        return None

    def _centres_around(self, box: Box) -> np.ndarray:
        """Return the pixel centres of `box` and of a one-pixel border, in the polygons' CRS.

        Where the border lies outside the grid, its centres are extrapolated.
        """
        inner = overlap([slice(s.start - 1, s.stop + 1) for s in box], whole_box(self._shape))
        lacking = [(a.start == 0, a.stop == size) for a, size in zip(box, self._shape, strict=True)]
        centres = self._centres(*np.ogrid[inner], near=self._middle)
        return np.pad(centres, np.array([(0, 0), *lacking], int), "reflect", reflect_type="odd")

    def _footprints(self, box: Box) -> np.ndarray:
        """Return the corners of each pixel. A corner is the mean of the four centres around it."""
        around = np.lib.stride_tricks.sliding_window_view(self._centres_around(box), (3, 3), (1, 2))
        steps = around - (centres := around[..., 1:2, 1:2])
        if turn := self._centres.turn:
            steps[0] -= turn * np.round(steps[0] / turn)
        starts = (0, 0), (0, 1), (1, 1), (1, 0)
        means = [steps[..., row : row + 2, col : col + 2].mean((3, 4)) for row, col in starts]
        return (centres[..., 0] + np.stack(means, -1)).reshape(2, -1, 4).transpose(1, 2, 0)


def _holding(polygons: Polygons, centres: np.ndarray, box: Box) -> Iterator[Runs]:
    """Yield, for each polygon, the horizontal runs of pixels in `box` whose centres lie inside it.

    `centres` are in the polygons' coordinates, and are tested by the even-odd rule.
    """
    (x, y), polygons = centres, polygons.thinned(_extent(centres))
    for polygon, number in zip(polygons.shapes, polygons.numbers, strict=True):
        odd = np.zeros(x.shape, bool)
        for ring in shapely.polygons(shapely.get_rings(polygon)):
            min_x, min_y, max_x, max_y = ring.bounds
            near = (x >= min_x) & (x <= max_x) & (y >= min_y) & (y <= max_y)
            odd[near] ^= shapely.intersects_xy(ring, x[near], y[near])
        runs = Runs.of_labels(odd, box)
        yield runs._replace(numbers=np.full(len(runs.rows), number))


def _touching(polygons: np.ndarray, footprints: np.ndarray, box: Box) -> Runs:
    known = np.flatnonzero(np.isfinite(footprints).all((1, 2)))
    rings, owners = shapely.get_rings(polygons, return_index=True)
    tree = shapely.STRtree(shapely.polygons(footprints[known]))
    ring_numbers, pixels = tree.query(rings, "intersects")
    rows, cols = np.divmod(known[pixels], box_shape(box)[1])
    cols += box[1].start
    return Runs(owners[ring_numbers], rows + box[0].start, cols, cols + 1)


def _corners(transform: Transform, box: Box) -> np.ndarray:
    rows, cols = ((cells.start, cells.stop) for cells in box)
    return np.reshape(transform, (2, 3)) @ np.transpose([(c, r, 1) for r in rows for c in cols])


def _extent(points: np.ndarray) -> np.ndarray:
    """Return min x, min y, max x and max y of the points that are not NaN."""
    return np.concatenate([pick.reduce(points.reshape(2, -1), 1) for pick in (np.fmin, np.fmax)])
