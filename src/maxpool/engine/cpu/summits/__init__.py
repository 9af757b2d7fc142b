"""The compiled search for local peaks. This module builds the kernel's tables and runs it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ....geometry import ceil_div, row_major_steps
from ...llvm.vector import Type
from ..runtime.launch import Launch, Work, address
from . import flood, kernel
from .frame import HALO, LABEL, MARGIN, VECTOR_BYTES, Seed, Table

# The kernel works on a padded copy of the input. It is not used if padding would multiply the size
# by more than this, because an ordinary maximum filter then needs less memory.
_MOST_GROWTH = 4
# A padded copy of up to this many cells is always allowed, however much of it is padding.
_SMALL_COPY = 1 << 20
_MOST_SORTED = 2048  # The kernel sorts lists of up to this many peaks. NumPy is faster on more.
_CELLS_PER_THREAD = 1 << 16
# The kernel scans at most this many rows together, because the hardware prefetcher cannot follow
# more at once.
_TALLEST_BAND = 16

Sizes = tuple[int, ...]


class Shape(NamedTuple):
    """The region of an array that is searched for peaks, and the size of the search window.

    If the input is a tile of a larger array, it includes a halo. Halo cells count as neighbours of
    the searched cells, but are never reported as peaks.
    """

    source: Sizes  # the input's shape
    start: Sizes  # where the searched cells begin in the input
    target: Sizes  # the shape of the searched region; the peaks' flat indices refer to this shape
    axes: Sizes  # the searched axes
    distances: Sizes  # how far the window reaches along each searched axis
    # The unsearched axes along which peaks are ranked separately. With a time axis here, each time
    # step gets its own list of peaks.
    per: Sizes
    follows_flats: bool

    @property
    def batch(self) -> Sizes:
        """Return the batch axes (those not searched), in the order of the kernel's loops."""
        others = (axis for axis in range(len(self.source)) if axis not in self.axes + self.per)
        return (*self.per, *others)

    @property
    def margins(self) -> Sizes:
        """Return how many cells of padding the kernel needs on each side of each searched axis.

        That is the window's radius, but normally at least 1. The extra cell lets the flood fill of
        a plateau look at every neighbour, and it separates each row from the next.
        """
        last = self.axes[-1]
        pairs = zip(self.axes, self.distances, strict=True)
        return tuple(max(d, int(self.source[axis] > 1 or axis == last)) for axis, d in pairs)

    @property
    def padded(self) -> Sizes:
        pairs = zip(self.axes, self.margins, strict=True)
        return tuple(self.target[axis] + 2 * margin for axis, margin in pairs)

    @property
    def suits_kernel(self) -> bool:
        cells, held = prod(self.padded), prod(self.source[axis] for axis in self.axes)
        return cells <= max(_MOST_GROWTH * held, _SMALL_COPY) and cells < 1 << 30


def can_read(x: np.ndarray, axes: Sizes) -> bool:
    """Return whether the kernel can read `x` directly, without a conversion to floats first."""
    is_exact = x.dtype.char in "fd" or (x.dtype.kind in "biu" and x.itemsize <= 4)
    is_dense = x.strides[axes[-1]] == x.itemsize or x.shape[axes[-1]] == 1
    return type(x) is np.ndarray and x.dtype.isnative and is_exact and is_dense


def _sums(terms: Sequence[np.ndarray]) -> np.ndarray:
    """Return the outer sum of the 1-D arrays in `terms`, flattened in row-major order."""
    total = np.zeros(1, np.int64)
    for term in terms:
        total = np.add.outer(total, term).ravel()
    return total


def _later_cells(radii: Sequence[int], steps: Sequence[int]) -> np.ndarray:
    """Return the flat offsets from a box's centre to the cells that follow it in row-major order.

    The box has the given `radii`, and `steps` are the array's strides. The offsets are sorted by
    Euclidean distance, so the first is 0, for the centre itself.
    """
    spans = [np.arange(-radius, radius + 1) for radius in radii]
    distances = _sums([span * step for span, step in zip(spans, steps, strict=True)])
    later = distances >= 0
    return distances[later][np.argsort(_sums([span**2 for span in spans])[later], kind="stable")]


@lru_cache(32)
def _lists(shape: Shape, strides: Sizes) -> dict[str, np.ndarray]:
    """Return the lookup arrays that depend only on shape and strides, by field name in `Table`."""
    steps, row_axes = row_major_steps(shape.target), shape.axes[:-1]
    layers = [np.arange(shape.target[axis]) for axis in shape.batch]
    rows, is_held, is_searched = [], [], []
    for axis, margin in zip(row_axes, shape.margins, strict=False):
        along = np.arange(-margin, shape.target[axis] + margin)
        rows.append(along)
        is_searched.append((along >= 0) & (along < shape.target[axis]))
        is_held.append(
            (along >= -shape.start[axis]) & (along < shape.source[axis] - shape.start[axis])
        )

    def weighted(places: list[np.ndarray], axes: Sizes, weights: Sequence[int]) -> np.ndarray:
        return _sums([at * weights[axis] for at, axis in zip(places, axes, strict=True)])

    roles = weighted(rows, row_axes, steps)
    roles[_sums(is_searched) < len(row_axes)] = HALO
    roles[_sums(is_held) < len(row_axes)] = MARGIN
    row_steps = row_major_steps(shape.padded[:-1]) if row_axes else ()
    touching = _later_cells([min(margin, 1) for margin in shape.margins[:-1]], row_steps)
    tops = np.flatnonzero(roles >= 0)
    height = min(shape.distances[-2] + 1, _TALLEST_BAND) if row_axes else 1
    # Group the searched rows by 2-D slice, one slice for each row of `runs`. The kernel scans up to
    # `height` rows together, and those must not cross from one slice to the next.
    runs = tops.reshape(-1, shape.target[row_axes[-1]] if row_axes else 1)
    tops = runs[:, ::height]
    bands = np.stack([tops, np.minimum(tops + height, runs[:, -1:] + 1)], -1).reshape(-1, 2)
    corner = sum(shape.start[axis] * strides[axis] for axis in row_axes)
    return {
        "layer_sources": weighted(layers, shape.batch, strides),
        "layer_indices": weighted(layers, shape.batch, steps),
        "row_sources": weighted(rows, row_axes, strides) + corner,
        "row_roles": roles,
        "window_rows": _later_cells(shape.distances[:-1], row_steps),
        "bands": bands,
        "touching_rows": np.concatenate([-touching[1:], touching]),
    }


class Search:
    """A compiled peak search for arrays with the dtype, shape and strides of `x`.

    `x` must pass `can_read`, and its halo must be no wider than `shape.margins`.

    `seeds` are the coordinates of cells at the tile's edge, where a plateau (an area of equal
    cells) may continue into another tile. The search lists no peak for those plateaus, and
    describes them in `seed_reports` instead.

    `has_room` promises that one vector before and after `x` is readable. Floats with a full halo
    are then searched in place, without a padded copy.
    """

    def __init__(
        self,
        x: np.ndarray,
        shape: Shape,
        *,
        nodata: Any,
        least: Any,
        top: int | None,
        layer_cells: int,
        threads: int,
        seeds: Sequence[np.ndarray] = (),
        has_room: bool = False,
    ) -> None:
        stored = Type(x.dtype.kind.replace("b", "u"), 8 * x.itemsize)
        cell = Type("f", 32 if x.itemsize <= (4 if stored.kind == "f" else 2) else 64)
        self._lists = _lists(shape, x.strides) | self._seed_lists(shape, seeds)
        layers = len(self._lists["layer_sources"])
        if shape.per:
            units = prod(shape.target[axis] for axis in shape.per)
        else:
            units = max(min(threads, layers, x.size // _CELLS_PER_THREAD), 1)
        layers_per_unit = ceil_div(layers, units)
        # Two peaks are always more than `distance` cells apart, so a box with sides of `distance +
        # 1` cells holds at most one. The number of such boxes gives the size of the output buffer.
        pairs = zip(shape.axes, shape.distances, strict=True)
        capacity = layers_per_unit * prod(ceil_div(shape.target[a], d + 1) for a, d in pairs)
        capacity = min(capacity, top or capacity)
        self.is_sorted = capacity <= _MOST_SORTED and (bool(shape.per) or units == 1)
        self._output_shape = units, capacity + 1

        last, margin, width = shape.axes[-1], shape.margins[-1], shape.padded[-1]
        rows, cells = prod(shape.padded[:-1]), prod(shape.padded)
        is_padded = has_room and nodata != nodata and stored == cell and x.flags.c_contiguous
        is_padded = is_padded and x.shape[-len(shape.axes) :] == shape.padded
        is_padded = is_padded and shape.axes[0] == len(shape.batch)
        labelled = rows * (width + VECTOR_BYTES) * shape.follows_flats
        parts = [0 if is_padded else cells * cell.bytes, labelled * LABEL.bytes]
        # The flood fill's stack needs at most one entry for every two cells, since the horizontal
        # runs of a plateau are at least one cell apart.
        parts += [2 * rows, rows * cell.bytes, (labelled // 2 + 1) * flood.RUN_BYTES]
        parts += [2 * (width * cell.bytes + VECTOR_BYTES), capacity * cell.bytes]
        # Leave gaps between the scratch arrays, since vector accesses may overrun either end.
        spaced = ((size // VECTOR_BYTES + 3) * VECTOR_BYTES for size in [0, *parts])
        *places, scratch_bytes = accumulate(spaced)
        table = Table(
            layers=layers,
            layers_per_unit=layers_per_unit,
            layer_cells=layer_cells,
            rows=rows,
            width=width,
            is_padded=is_padded,
            source_start=margin - shape.start[last],
            source_width=shape.source[last],
            start=margin,
            stop=width - margin,
            column_step=row_major_steps(shape.target)[last],
            distance=shape.distances[-1],
            window_row_count=len(self._lists["window_rows"]) - 1,
            band_count=len(self._lists["bands"]),
            touching_row_count=len(self._lists["touching_rows"]) * shape.follows_flats,
            capacity=capacity,
            sorts=self.is_sorted,
            least=np.float64(least).view(np.int64),
            nodata=np.float64(np.nan if nodata is None else nodata).view(np.int64),
            **dict(zip(Table._fields[-len(places) :], places, strict=True)),
            **{name: address(entries) for name, entries in self._lists.items()},
        )
        key, define = (kernel.define, stored), partial(kernel.define, stored=stored, cell=cell)
        traffic = x.size * cell.bytes
        work = Work(key, define, np.array(table, np.int64), units, traffic, scratch_bytes)
        self._launch = Launch(work, threads)

    def _seed_lists(self, shape: Shape, seeds: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        layer_count = prod(shape.target[axis] for axis in shape.batch)
        table = np.zeros((len(seeds[0]) if seeds else 0, len(Seed._fields)), np.int64)
        layers = np.zeros(len(table), np.int64)
        if seeds:
            for axis in shape.batch:
                layers = layers * shape.target[axis] + seeds[axis]
            inside = [seeds[a] + m for a, m in zip(shape.axes, shape.margins, strict=True)]
            places = np.ravel_multi_index(inside, shape.padded)
            table[:, 0], table[:, 1] = np.divmod(places, shape.padded[-1])
        self._seed_order = np.argsort(layers, kind="stable")
        starts = np.searchsorted(layers[self._seed_order], np.arange(layer_count + 1))
        return {"seeds": table[self._seed_order], "seed_starts": starts}

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Return the flat indices of the peaks in `x`, with all the lists of peaks concatenated.

        If `is_sorted` is true, each list has its highest peak first.
        """
        output = np.empty(self._output_shape, np.int64)
        self._launch.run(address(x), 0, address(output))
        if len(output) == 1:
            return output[0, 1 : 1 + output[0, 0]].copy()
        counts = output[:, :1]
        most = int(counts.max())
        return output[:, 1 : 1 + most][np.arange(most) < counts]

    def seed_reports(self) -> tuple[np.ndarray, Seed]:
        """Describe the plateaus (areas of equal cells) that may continue into neighbouring tiles.

        The seeds are the cells at the tile's edge that were passed to the constructor. Return an
        array with each seed's plateau number, and a `Seed` record of arrays with one entry for each
        plateau. The numbers count from 1. A seed gets 0 if its plateau is not a peak.
        """
        table = self._lists["seeds"]
        reports = Seed(*table.T)
        has_flat = reports.size > 0
        numbers = np.empty(len(table), np.int64)
        numbers[self._seed_order] = (has_flat.cumsum() * has_flat)[reports.label - 1]
        return numbers, Seed(*table[has_flat].T)
