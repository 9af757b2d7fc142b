"""Pool thousands of tiny images or short signals, several at once, using vector shuffles.

The image's shape and all its windows are compile-time constants, so padding and adaptive windows
cost nothing at run time.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from math import gcd, prod
from typing import Any

from ....geometry import Axis, SegmentAxis, ceil_div, row_major_steps
from ...llvm.vector import Value, minimum
from ...order import Best
from ..kernel import Kernel
from ..kernel.lines import AHEAD, CACHE_LINE
from ..kernel.shuffles import picked
from ..kernel.windows import Tile
from ..layout import Dim, Layout, follows
from ..spec import AxisSizes, Spec
from ..strategy import Vertical

# One loop iteration loads at most this many input vectors (benchmark "Small planes").
_MOST_VECTORS = 32
# One loop iteration has at most this many shuffles, which bounds compile time (benchmark "Small
# planes").
_MOST_SHUFFLES = 160
# The other strategies have a fixed overhead for each output row, which costs as much as this many
# shuffles (benchmark "Short signals").
_SHUFFLES_A_ROW = 32
# This strategy compiles a separate kernel for each shape, which is worthwhile only if the kernel's
# main loop runs at least this many times.
_FEWEST_ITERATIONS = 64

# A `Step` is the shuffle pattern that pools one axis. `step[v][k][lane]` says where to read the
# `k`-th cell of the window for that lane of output vector `v`, as a pair (input vector, lane).
Step = list[list[list[tuple[int, int]]]]


class Packing(Vertical):
    takes_places, prefetches, whole_rows = False, False, True

    # One loop iteration pools a small batch of images. These are the axes of that batch, and the
    # first of them runs over the images.
    dims: tuple[Dim, ...]

    @classmethod
    def offer(cls, spec: Spec, layout: Layout) -> Spec | None:
        first, axis = layout.rows[0], layout.rows[0].axis
        inner = [*layout.rows[1:], layout.columns, layout.channels]
        rest = [dim for dim in inner if (dim.axis.size, dim.axis.length) != (1, 1)]
        if spec.strides or spec.reversed_by or spec.drifts or spec.transfer.side_bytes(spec.cells):
            return None
        if not isinstance(axis, Axis) or axis.overhangs or not rest:
            return None
        if any(isinstance(dim.axis, SegmentAxis) for dim in rest):
            return None
        if not all(map(follows, [first, *rest], rest)) or rest[-1].step != spec.cells.bits // 8:
            return None
        outputs = prod(dim.axis.length for dim in rest)
        for planes in (spec.lanes // gcd(spec.lanes, outputs), ceil_div(spec.lanes, outputs)):
            packing = cls((first._replace(axis=axis.block(0, planes)[1]), *rest))
            if planes > axis.length or not packing._fits(spec.lanes):
                continue
            if (
                packing._shuffles(spec.lanes) * (2 if spec.cells.index_bits else 1)
                <= _MOST_SHUFFLES
            ):
                return spec._replace(vertical=packing)
        return None

    def pays(self, spec: Spec, layout: Layout) -> bool:
        iterations = layout.rows[0].axis.length // self.dims[0].axis.length
        rows = prod(dim.axis.length for dim in layout.rows) // iterations
        is_narrow = layout.columns.axis.length * spec.channels < 2 * spec.lanes
        cheap = self._shuffles(spec.lanes) <= _SHUFFLES_A_ROW * rows
        return iterations >= _FEWEST_ITERATIONS and is_narrow and cheap

    def block_rows(self, axis: AxisSizes) -> Any:
        # Hand out work to threads in large blocks of rows. One loop iteration pools several images,
        # and if its rows are split between two threads, both threads compute the whole iteration.
        return _MOST_VECTORS

    def fold(self, kernel: Kernel, tile: Tile, first: Value, stop: Value) -> None:
        k, axis, planes = kernel.k, kernel.sizes.axes[0], self.dims[0].axis.length
        rows = kernel.sizes.rows // axis.length  # output rows in each plane
        with k.do_range(first // rows, (stop - 1) // rows + 1, planes) as wanted:
            # The last iteration overlaps the one before it, to stay inside the array.
            plane = minimum(wanted, axis.length - planes)
            parts = self._load(kernel, kernel.pointers.source + plane * (axis.stride * axis.step))
            for number, step in enumerate(self._steps(kernel.spec.lanes)):
                taps = [[picked(parts, lanes) for lanes in vector] for vector in step]
                parts = [kernel.order.merge(vector, in_order=number == 0) for vector in taps]
            self._store(kernel, list(map(kernel.order.separated, parts)), plane)

    def _fits(self, lanes: int) -> bool:
        most = prod(max(dim.axis.size, dim.axis.length) for dim in self.dims)
        taps = sum(dim.axis.window for dim in self.dims)
        cells = prod(dim.axis.size for dim in self.dims)
        return lanes <= cells <= most <= _MOST_VECTORS * lanes and taps <= _MOST_SHUFFLES

    def _shuffles(self, lanes: int) -> int:
        taps = (tap for step in self._steps(lanes) for vector in step for tap in vector)
        return sum(len({part for part, _ in tap}) for tap in taps)

    def _steps(self, lanes: int) -> Iterator[Step]:
        """Yield the shuffle pattern that pools each axis in turn."""
        shape = [dim.axis.size for dim in self.dims]
        for at, (axis, *_) in enumerate(self.dims):
            if axis.is_identity:
                continue
            steps, starts = row_major_steps(shape), _starts(prod(shape), lanes)
            shape[at], windows = axis.length, []
            for output in product(*map(range, shape)):
                first, last = axis.bounds(output[at])
                line = sum(i * step for i, step in zip(output, steps, strict=True))
                line -= output[at] * steps[at]
                # A window that is cut short repeats its last cell, so all have the same length.
                taps = (min(first + i * axis.dilation, last) for i in range(axis.window))
                cells = (line + tap * steps[at] for tap in taps)
                windows.append([(cell // lanes, cell - starts[cell // lanes]) for cell in cells])
            windows += windows[-1:] * (lanes - len(windows))
            vectors = (windows[at : at + lanes] for at in _starts(len(windows), lanes))
            yield [[list(tap) for tap in zip(*vector, strict=True)] for vector in vectors]

    def _load(self, kernel: Kernel, source: Value) -> list[Best]:
        order, lanes, parts = kernel.order, kernel.spec.lanes, []
        numbers = _sums([[i * dim.weight for i in range(dim.axis.size)] for dim in self.dims])
        for at in _starts(len(numbers), lanes):
            if at * order.stored.bytes % CACHE_LINE < lanes * order.stored.bytes:
                (source + (at * order.stored.bytes + AHEAD)).prefetch()
            raw = (source + at * order.stored.bytes).load(order.stored.times(lanes))
            index = (
                kernel.k.constant(order.index.times(lanes), numbers[at:][:lanes])
                if order.index
                else 0
            )
            parts.append(order.candidates(raw, index))
        return parts

    def _store(self, kernel: Kernel, parts: list[Best], plane: Value) -> None:
        spec, pointers, (axis, _, weight, _) = kernel.spec, kernel.pointers, self.dims[0]
        corners = _sums(
            [[(i * a.stride - a.before) * w for i in range(a.length)] for a, _, w, _ in self.dims]
        )
        for at, best in zip(_starts(len(corners), spec.lanes), parts, strict=True):
            index = best.index
            if index is not None and spec.cells.offset_bits:
                index -= kernel.k.constant(index.type, corners[at:][: spec.lanes])
                index = (index + kernel.sizes.lead) // spec.transfer.scale
            elif index is not None and weight:
                index += plane * (axis.stride * weight)
            results = kernel.order.result(best, index, spec.transfer.interim_bits)
            for output, part in zip((pointers.values, pointers.positions), results, strict=True):
                if part is not None:
                    cell = plane * (len(corners) // axis.length) + at
                    (output + cell * part.type.bytes).store(part)


def _starts(cells: int, lanes: int) -> list[int]:
    """Return the offsets of vectors that cover `cells` cells. The last may overlap another."""
    return [max(min(at, cells - lanes), 0) for at in range(0, cells, lanes)]


def _sums(lines: list[list[int]]) -> list[int]:
    return [sum(terms) for terms in product(*lines)]
