"""A NaN-padded float copy of a tile, for smoothing and for the background around each peak."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .. import dtypes, limits
from ..boxes import Box, box_shape, within
from ..engine import means, moments
from ..geometry import Block, row_major_steps
from . import rings
from .query import Query, radii
from .rings import Sizes

# one index array for each axis, relative to the tile without its halo
Coords = tuple[np.ndarray, ...]

_LOW_BITS = 0x7FF  # the bits of a 64-bit integer that a float64 may lose
# A mask that keeps a float64's sign, its exponent and the top 26 bits of its significand.
_HIGH_HALF = np.int64(-1 << 27)


def float_type(dtype: np.dtype) -> type[np.floating]:
    return np.float32 if dtype.itemsize <= (4 if dtypes.is_float(dtype) else 2) else np.float64


def fits_floats(x: np.ndarray) -> bool:
    """Return whether `float_type` holds every cell exactly."""
    if x.dtype.kind not in "iu" or x.itemsize < 8:
        return True
    data = np.asarray(x)
    return max(-int(data.min()), int(data.max())) < dtypes.EXACT_IN_FLOAT64


def copy_with_nan(x: np.ndarray, nodata: Any, cells: np.ndarray) -> np.ndarray:
    """Copy `x` into the float array `cells`, with NaN for its missing cells."""
    data = np.asarray(x)
    if cells.dtype.kind == "c":
        low = data & data.dtype.type(_LOW_BITS)
        cells[...] = (data - low) + 1j * low
    else:
        cells[...] = data
    if nodata is not None and nodata == nodata and (is_nodata := data == nodata).any():
        np.copyto(cells, np.nan, where=is_nodata)
    if dtypes.is_masked(x):
        np.copyto(cells, np.nan, where=x.mask)  # type: ignore[attr-defined]
    return cells


class Padded:
    """A float copy of a tile and its halo, with NaN for missing cells and beyond the array's edges.

    If the tile has 64-bit integers that no float holds exactly, the copy is complex, and each
    integer is the sum of a real and an imaginary part.
    """

    def __init__(self, x: np.ndarray, block: Block, query: Query, nodata: Any, compiled: bool):
        self._query, self._target, self._compiled = query, block.target, compiled
        self._is_wide = x.itemsize == 8
        self._has_exact_sums = x.dtype.kind in "biu" and x.itemsize <= 2
        # The copy has the first searched axis outermost, since background sums run down that axis.
        # It has the last searched axis innermost, for vector loads.
        self._order = [query.axes[0], *query.batch, *query.axes[1:]]
        self._halves = radii(query.square) if query.square else [0] * x.ndim
        self._margins = np.maximum(radii(query.reach), np.add(radii(query.near), self._halves))
        self._box = _grown(block.target, self._margins.tolist())
        shape = self._ordered(box_shape(self._box))
        dtype = np.dtype(float_type(x.dtype) if fits_floats(x) else np.complex128)
        limits.check_fits(shape, dtype.itemsize, "give a smaller background or smooth")
        self._cells = means.empty_with_room(shape, dtype)
        # the same copy, with its axes in the order of `x`
        self._view = self._cells.transpose(np.argsort(self._order))
        held = within(block.source, self._box)
        for axis, part in enumerate(held):
            lines = self._view.swapaxes(0, axis)
            lines[: part.start] = lines[part.stop :] = np.nan
        copy_with_nan(x, nodata, self._view[held])

    def _ordered(self, for_each_axis: Sequence[Any]) -> tuple[Any, ...]:
        """Reorder one item per axis of the array into the order of the copy's axes."""
        return tuple(for_each_axis[axis] for axis in self._order)

    def rings(self, coords: Coords, smoothed: np.ndarray | None) -> tuple[np.ndarray, ...]:
        """Measure the background in a ring of cells around each peak at `coords`.

        Return the rings' means, the peaks' heights above those means, and the rings' standard
        deviations. If `smoothed` is given, its values are used as the peaks' values in place of the
        cells at `coords`.
        """
        assert self._query.ring is not None
        inner, outer = map(self._ordered, self._query.ring)
        cells = self._cells
        places = self._ordered(list(map(np.add, coords, self._margins)))
        indices = np.asarray(sum(map(np.multiply, places, row_major_steps(cells.shape))))
        order = np.argsort(indices)
        indices, figures = indices[order], np.empty((3, len(indices)))
        width, radius = cells[0].size, outer[0]
        first, stop = int(indices[0]) // width - radius, int(indices[-1]) // width + radius + 1
        sums = self._ring_sums(slice(first, stop), indices - first * width, inner, outer)
        if self._has_exact_sums:
            sums = rings.centred(sums)
        heights = cells.take(indices) if smoothed is None else smoothed[order]
        figures[:, order] = rings.figures(heights, sums)
        return tuple(figures)

    def _ring_sums(
        self, rows: slice, centres: np.ndarray, inner: Sizes, outer: Sizes
    ) -> moments.Moments:
        """Return the count, sum and sum of squares of the background ring around each peak.

        `centres` are the peaks' flat indices within these `rows` of the padded tile. `inner` and
        `outer` are the ring's radii.
        """
        cells, around = self._cells.reshape(len(self._cells), -1)[rows], moments.around
        if self._compiled and cells.dtype.kind != "c":
            from ..engine.cpu import exact_sums
            from ..engine.cpu.moments import around

            is_exact = len(cells) * (2 * outer[-1] + 1) <= exact_sums.MOST_RING_CELLS
            if self._has_exact_sums and is_exact and len(self._query.axes) == 2:
                return exact_sums.rings(
                    cells, centres, (inner[0], inner[-1]), (outer[0], outer[-1])
                )
        origin = self._box[self._order[0]].start + rows.start
        return around(cells, centres, rings.sweeps(self._cells.shape, inner, outer, origin))

    def largest_in_squares(self, coords: Coords) -> Coords:
        """Return the coordinates of the largest unsmoothed cell in each peak's smoothing window.

        `coords` are the windows' centres. Missing cells are skipped, and the first of equal cells
        wins.
        """
        sides = [2 * half + 1 for half in self._halves]
        corners = tuple(map(np.add, coords, self._margins - self._halves))
        squares = sliding_window_view(self._view, sides)[corners].reshape(-1, prod(sides))
        firsts = (squares == np.fmax.reduce(squares, 1, keepdims=True)).argmax(1)
        terms = zip(coords, np.unravel_index(firsts, sides), self._halves, strict=True)
        return tuple(at + step - half for at, step, half in terms)

    def means(self, box: Box) -> np.ndarray:
        """Return the smoothed cells of the region `box`: the moving average that `smooth` asks for.

        `box` may run past the ends of a periodic axis, such as longitude.
        """
        corner = [part.start for part in box]
        for axis in self._query.wrap:
            # On a periodic axis of length n, the indices i and i + n are the same cell, and must
            # get exactly the same mean. So split the region where the axis wraps around, which
            # makes the order of summation, and hence the rounding, the same for both.
            start, stop, size = box[axis].start, box[axis].stop, self._query.shape[axis]
            corner[axis] %= size
            if (end := start + size - corner[axis]) < stop:
                runs = slice(start, end), slice(end, stop)
                halves = [self.means((*box[:axis], run, *box[axis + 1 :])) for run in runs]
                return np.concatenate(halves, axis)
        cells = self._cells[self._ordered(within(_grown(box, self._halves), self._box))]
        sides, origin = (
            self._ordered([2 * half + 1 for half in self._halves]),
            self._ordered(corner),
        )
        if self._is_wide:
            # Split each float64 into the high and low bits of its significand, and sum the two
            # parts separately. Such sums are seldom rounded, so a flat area stays exactly flat.
            cells = cells.real + cells.imag if cells.dtype.kind == "c" else cells
            high, low = (
                means.empty_with_room(cells.shape, cells.dtype),
                means.empty_with_room(cells.shape, cells.dtype),
            )
            np.bitwise_and(cells.view(np.int64), _HIGH_HALF, out=high.view(np.int64))
            np.subtract(cells, high, out=low)
            low[np.isinf(cells)] = 0
            result = self._box_means(high, sides, origin)
            result += self._box_means(low, sides, origin)
        else:
            result = self._box_means(cells, sides, origin)
        return result.transpose(np.argsort(self._order))

    def _box_means(
        self, cells: np.ndarray, sides: Sequence[int], origin: Sequence[int]
    ) -> np.ndarray:
        """Return the moving average of `cells` over windows of shape `sides`.

        The axes of `cells` must be in the order `self._order`.
        """
        if not self._compiled or len(self._query.axes) > 2:
            return means.box_means(cells, sides, origin)
        from ..engine.cpu import exact_sums
        from ..engine.cpu import means as kernel

        def box_means(
            planes: np.ndarray, sides: Sequence[int], origin: Sequence[int]
        ) -> np.ndarray:
            if self._has_exact_sums and exact_sums.suits_means(planes.shape, sides):
                return exact_sums.box_means(planes, sides)
            return kernel.box_means(planes, sides, origin)

        shape = [size - side + 1 for size, side in zip(cells.shape, sides, strict=True)]
        if len(self._query.axes) == 2:
            planes = cells.reshape(len(cells), -1, cells.shape[-1]).swapaxes(0, 1)
            result = box_means(planes, (1, sides[0], sides[-1]), (0, origin[0], origin[-1]))
            return result.swapaxes(0, 1).reshape(shape)
        lines = cells.reshape(1, len(cells), -1)
        if lines.shape[2] > 1:
            return box_means(lines, (1, sides[0], 1), (0, origin[0], 0)).reshape(shape)
        return box_means(lines.swapaxes(1, 2), (1, 1, sides[0]), (0, 0, origin[0])).reshape(shape)


def _grown(box: Box, margins: Sequence[int]) -> Box:
    pairs = zip(box, margins, strict=True)
    return tuple(slice(part.start - margin, part.stop + margin) for part, margin in pairs)
