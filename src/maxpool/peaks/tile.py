"""One tile of an array: which of its cells are peaks, and what lies around them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from .. import dtypes, limits
from ..arguments import window_plan
from ..engine import dispatch, moments
from ..engine.call import Call, Positions
from ..geometry import Block, row_major_steps
from ..maxima import whole_indices
from . import rings
from .query import Query, radii

Box = tuple[slice, ...]
Coords = tuple[np.ndarray, ...]  # within a tile's target

_EXACT_IN_FLOAT64 = 1 << 53
_LOW_BITS = 0x7FF  # the bits of a 64-bit integer that a float64 may lose
_MOST_GROWTH = 3  # of a tile by padding; beyond it, pooling every window takes less memory
_SPARE_CELLS = 16  # kernels read whole vectors
_BLOCKS_PER_PEAK = 16  # in noise, about one block's winner in three is a peak


def within(box: Sequence[slice], outer: Sequence[slice]) -> Box:
    """`box`, counted from the corner of `outer`."""
    pairs = zip(box, outer, strict=True)
    return tuple(slice(part.start - whole.start, part.stop - whole.start) for part, whole in pairs)


class Tile:
    """`x` holds `block.source`: the target and its halo. `nodata` is of its type, or None."""

    def __init__(
        self, x: np.ndarray, block: Block, query: Query, nodata: Any, **engine: Any
    ) -> None:
        self._x, self._block, self._query = x, block, query
        self._nodata, self._engine = nodata, engine
        self._inside = within(block.target, block.source)
        self.values = np.asarray(x)[self._inside]

        # The padded copy is swept along the first searched axis, and read along the last.
        first, *others = query.window.axes
        batch = [axis for axis in range(x.ndim) if axis not in query.window.axes]
        self._order = [first, *batch, *others]
        self._distances = self._ordered(radii(query.window))
        self._radii = self._ordered(radii(query.reach))
        sides = zip(self._ordered(self.values.shape), self._radii, strict=True)
        self._shape = tuple(side + 2 * radius for side, radius in sides)

    def _ordered(self, for_each_axis: Sequence[Any]) -> tuple[Any, ...]:
        """In the order of the padded copy's axes."""
        return tuple(for_each_axis[axis] for axis in self._order)

    def valid(self) -> np.ndarray:
        return self._valid(self._x[self._inside])

    def _valid(self, x: Any) -> np.ndarray:
        valid = dtypes.has_data(np.asarray(x), np.nan if self._nodata is None else self._nodata)
        return valid & ~x.mask if dtypes.is_masked(x) else valid

    def highest(self) -> np.ndarray:
        """Which cells equal their window's maximum."""
        (maxima, _), _ = self._pooled(positions="")
        return self.valid() & (self.values == np.asarray(maxima))

    def winners(self) -> Coords:
        """The cells that win their window, found by pooling every window."""
        (_, winners), block = self._pooled(positions="indices")
        # Subtract each cell's own index, in place, which leaves zero where it won.
        own = within(block.target, block.source)
        steps = row_major_steps(block.plan.pooled_shape)
        for axis, step in zip(block.plan.axes, steps, strict=True):
            np.moveaxis(winners, axis, -1)[...] -= np.arange(own[axis].start, own[axis].stop) * step
        return marked(winners == 0)

    def winners_among(self, coords: Coords) -> Coords:
        """Which of a few cells win their window, found by looking at each window."""
        distances, taps = radii(self._query.window), self._query.window.taps
        steps = np.indices([2 * distance + 1 for distance in distances]).reshape(-1, taps)
        near, inside = [], np.True_
        terms = zip(coords, self._inside, distances, steps, self._x.shape, strict=True)
        for at, part, distance, step, size in terms:
            line = at[:, None] + (step + part.start - distance)
            near.append(line.clip(0, size - 1))
            inside = inside & (line == near[-1])
        windows = self._x[tuple(near)]
        valid, values, centre = inside & self._valid(windows), np.asarray(windows), taps // 2
        beats = values > values[:, centre, None]
        beats[:, :centre] |= values[:, :centre] == values[:, centre, None]
        wins = valid[:, centre] & ~(beats & valid).any(1)
        return tuple(at[wins] for at in coords)

    def winners_across_seam(self) -> Coords:
        """The cells that win their window, where a circle's ends meet in it.

        The first of equal cells in such a window need not have the lowest index. So all cells are
        ranked, by value and then by index, and the ranks are pooled.
        """
        block = self._query.with_halo(self._query.window, self._block.target)
        x, shape = self._x[within(block.source, self._block.source)], self._query.window.shape
        lines = np.ix_(*(np.arange(part.start, part.stop) for part in block.source))
        indices = np.ravel_multi_index(lines, shape, mode="wrap")
        values = np.asarray(x, np.float64 if dtypes.is_float(x.dtype) else None)
        ranks = np.empty(x.shape, np.int64)
        ranks.put(np.lexsort((-indices.ravel(), values.ravel())), np.arange(x.size))
        ranks[~self._valid(x)] = -1
        maxima, _ = dispatch.run(ranks, Call.of(ranks, block.plan, **self._engine))
        return marked((maxima == ranks[within(block.target, block.source)]) & self.valid())

    def _pooled(self, positions: Positions) -> tuple[Any, Block]:
        block = self._query.with_halo(self._query.window, self._block.target)
        x = self._x[within(block.source, self._block.source)]
        nodata = np.nan if self._nodata is None else self._nodata
        call = Call.of(x, block.plan, positions=positions, nodata=nodata, **self._engine)
        return dispatch.run(x, call), block

    def winners_compiled(self, least: Any) -> Coords:
        """A faster `winners`, which may leave out those below `least` or outside the query's top.

        A peak also wins any block of side `min_distance + 1` that holds it, so only the winners
        of such blocks are checked.
        """
        from ..engine.cpu.winners import winners

        if prod(self._shape) > _MOST_GROWTH * self._x.size or self._padded.dtype.kind == "c":
            return self.winners()
        padded = self._padded
        box = tuple(slice(r, size - r) for r, size in zip(self._radii, padded.shape, strict=True))
        sides = [distance + 1 for distance in self._distances]
        plan = window_plan(padded[box].shape, sides, ceil_mode=True, axes=range(padded.ndim))
        call = Call.of(padded[box], plan, positions="indices", nodata=np.nan, **self._engine)
        maxima, best = dispatch.run(padded[box], call)
        assert best is not None
        top = self._query.top if self._query.can_prune else None
        for limit in _limits(maxima, padded.dtype.type(least), top):
            indices = whole_indices(best[maxima >= limit], Block(box, box, plan, padded.shape))
            indices = indices.compress(winners(padded, indices, self._distances))
            if top and len(indices) >= top:
                break
        coords = _unravelled(indices, padded.shape)
        return tuple(coords[at] - self._radii[at] for at in np.argsort(self._order))

    def rings(self, coords: Coords, compiled: bool) -> tuple[np.ndarray, np.ndarray]:
        """The mean of each cell's ring, and the cell's contrast with it."""
        assert self._query.ring is not None
        inner, outer = map(self._ordered, self._query.ring)
        padded, around = self._padded, moments.around
        if compiled and padded.dtype.kind != "c":
            from ..engine.cpu.moments import around
        terms = zip(self._ordered(coords), self._radii, row_major_steps(padded.shape), strict=True)
        indices = np.asarray(sum((at + radius) * step for at, radius, step in terms))
        order = np.argsort(indices)
        indices, figures = indices[order], np.empty((2, len(indices)))
        rows, radius = padded.reshape(len(padded), -1), outer[0]
        width = rows.shape[1]
        first, stop = int(indices[0]) // width - radius, int(indices[-1]) // width + radius + 1
        origin = self._block.target[self._order[0]].start - self._radii[0] + first
        sweeps = rings.sweeps(padded.shape, inner, outer, origin)
        sums = around(rows[first:stop], indices - first * width, sweeps)
        figures[0, order], figures[1, order] = rings.mean_and_contrast(padded.take(indices), sums)
        return figures[0], figures[1]

    @cached_property
    def _padded(self) -> np.ndarray:
        """The cells as floats, with NaN for missing ones and for a full margin past every edge."""
        x = np.asarray(self._x)
        narrow = x.itemsize <= (4 if dtypes.is_float(x.dtype) else 2)
        padded, cells = self._copied(np.float32 if narrow else np.float64)
        wide = x.dtype.kind in "iu" and x.itemsize == 8
        # Integers that no float holds exactly are split over the two parts of a complex number.
        if wide and (abs(cells) >= _EXACT_IN_FLOAT64).any():
            padded, cells = self._copied(np.complex128)
            low = x & x.dtype.type(_LOW_BITS)
            np.copyto(cells, (x - low) + 1j * low, where=cells == cells)
        return padded

    def _copied(self, dtype: type[np.generic]) -> tuple[np.ndarray, np.ndarray]:
        """A padded copy, and the view of it that matches `x`."""
        x, shape = np.asarray(self._x), self._shape
        pairs = zip(self._block.target, radii(self._query.reach), strict=True)
        outer = [slice(part.start - radius, part.stop + radius) for part, radius in pairs]
        limits.check_fits(shape, np.dtype(dtype).itemsize, "give a smaller background")
        memory = np.empty(prod(shape) + _SPARE_CELLS, dtype)
        padded, memory[prod(shape) :] = memory[: prod(shape)].reshape(shape), np.nan
        view, held = padded.transpose(np.argsort(self._order)), within(self._block.source, outer)
        for axis, part in enumerate(held):
            lines = view.swapaxes(0, axis)
            lines[: part.start] = lines[part.stop :] = np.nan
        cells = view[held]
        cells[...] = x
        if self._nodata is not None and self._nodata == self._nodata:
            np.copyto(cells, np.nan, where=x == self._nodata)
        if dtypes.is_masked(self._x):
            np.copyto(cells, np.nan, where=self._x.mask)  # type: ignore[attr-defined]
        return padded, cells


def _limits(maxima: np.ndarray, least: Any, top: int | None) -> list[Any]:
    """The lower limits to try in turn: one that should leave `top` peaks, and then `least`."""
    sample = maxima.ravel()[::_BLOCKS_PER_PEAK]
    sample = sample[sample > least]
    return [np.partition(sample, -top)[-top], least] if top and len(sample) > top else [least]


def marked(mask: np.ndarray) -> Coords:
    """`np.nonzero`, several times faster."""
    return _unravelled(np.flatnonzero(mask), mask.shape)


def _unravelled(indices: np.ndarray, shape: tuple[int, ...]) -> Coords:
    coords = []
    for step in row_major_steps(shape)[:-1]:
        coords.append(indices // step)
        indices = indices - coords[-1] * step
    return (*coords, indices)
