"""Pool very wide windows along a row in constant time per cell (van Herk, Gil and Werman).

The row is split into blocks a little shorter than the window, and cumulative maxima are computed
backwards and forwards in each block. A suffix of one block and a prefix of the next give the
maximum of any range that is one cell longer than a block. Two such ranges cover a window.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ....geometry import Axis
from ...llvm.vector import Number, Value, minimum
from ...order import Best, Held
from ..kernel import Kernel
from ..kernel.lines import Line, ScratchLine
from ..kernel.scans import Scan
from ..kernel.spans import ending_in_spans, passes_pay, thinned
from ..kernel.windows import Tile
from ..layout import Layout
from ..spec import Sizes, Spec
from ..strategy import Horizontal

# For windows of up to this many cells, `Quadrupling` is faster (benchmark "Long window").
_LONGEST_QUADRUPLED = 256
# The forward and backward cumulative maxima together cost as much as this many of `Quadrupling`'s
# passes over a row (benchmark "Long window").
_PASSES = 4


class Scanning(Horizontal):
    takes_places, whole_lines = False, True

    # This is the distance in elements between consecutive cells of a window (dilation × channels).
    # It is 0 if they are too far apart to share a vector.
    near: int

    @classmethod
    def offer(cls, spec: Spec, layout: Layout) -> Spec | None:
        axis = layout.columns.axis
        if not isinstance(axis, Axis) or axis.window < spec.lanes + 2:
            return None
        tap = axis.dilation * spec.channels
        return ending_in_spans(spec, layout, cls(tap if tap < spec.lanes else 0), 2)

    def pays(self, spec: Spec, layout: Layout) -> bool:
        axis = layout.columns.axis
        return axis.window > _LONGEST_QUADRUPLED and passes_pay(spec, axis, _PASSES)

    def scratch_lines(self, sizes: Sizes) -> Any:
        return 1 if self.near else 2

    def input_loads(self, spec: Spec) -> int | None:
        return None if spec.whole_pixels else 1

    def suits_input(self, spec: Spec, rows: int) -> bool:
        return rows == 1

    def prepare(self, kernel: Kernel, tile: Tile, line: Line) -> tuple[Line, Sequence[Number]]:
        k, spec, columns = kernel.k, kernel.spec, kernel.sizes.axes[-1]
        runs, lanes, tap = ScratchLine(kernel, 0), spec.lanes, columns.dilation * spec.channels
        # The row is split into blocks, each with its own cumulative maxima. A block spans `taps`
        # consecutive cells of a pooling window, rounded down to fill whole vectors. A suffix of one
        # block and a prefix of the next together cover `taps + 1` cells.
        taps = (columns.window - 2) // lanes * lanes
        block = taps * tap
        with k.do_range(0, tile.extent - block, block) as start:
            scan = self._scanner(kernel, tap, block, backwards=True)
            with k.do_range(0, block, lanes) as done:
                at = block - lanes - done
                runs.store(start + at, scan(line.load(start + at, lanes), at))
            scan = self._scanner(kernel, tap, block, backwards=False)
            with k.do_range(0, minimum(block, tile.extent - block - start), lanes) as at:
                cells = _load_within(kernel, line, start + block + at, tile.extent)
                parts = [runs.load(start + at, lanes), scan(cells, at)]
                runs.store(start + at, kernel.order.merge(parts, spec.across.in_order))
        return thinned(kernel, tile, runs, [0, (columns.window - 1 - taps) * columns.dilation])

    def _scanner(
        self, kernel: Kernel, tap: Value, block: Value, backwards: bool
    ) -> Callable[[Best, Value], Best]:
        """Return a function that emits a cumulative maximum over a block of `block` elements.

        Call it with each vector of the block in scan order, and with that vector's offset. `tap` is
        the distance in elements between consecutive cells of a window.
        """
        order, lanes, near = kernel.order, kernel.spec.lanes, self.near
        if not near:
            scanned, zero = ScratchLine(kernel, 1), kernel.k.value(0)
            read, written = (tap, zero) if backwards else (zero, tap)
            scanned.clear(block if backwards else 0, block + tap if backwards else tap)

            def through_memory(best: Best, at: Value) -> Best:
                best = order.merge([best, scanned.load(at + read, lanes)])
                scanned.store(at + written, best)
                return best

            return through_memory

        scan = Scan(order, lanes, near, backwards, kernel.spec.across.in_order)
        return lambda best, _: scan(best)


def _load_within(kernel: Kernel, line: Line, at: Value, extent: Value) -> Best:
    """Load a vector at offset `at` of the row `line`, without reading past offset `extent`.

    The lanes that would lie beyond `extent` hold arbitrary values.
    """
    lanes, inside = kernel.spec.lanes, minimum(at, extent - kernel.spec.lanes)
    best = Held(line.load(inside, lanes))
    with kernel.k.when(inside < at):
        slack = ScratchLine(kernel, 0, extent)
        slack.store(0, best.get())
        best.set(slack.load(at - inside, lanes))
    return best.get()
