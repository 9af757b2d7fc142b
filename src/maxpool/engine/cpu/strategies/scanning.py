"""Pool very wide windows along the row in constant time a cell (van Herk, Gil and Werman).

A run of taps that is as long as a block is the end of one block, scanned backwards, and the start
of the next, scanned forwards. Two such runs cover a window.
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

# Up to this many taps, `Quadrupling` is faster (benchmark "Long window").
_LONGEST_QUADRUPLED = 256
_PASSES = 4  # The two scans cost as much as this many passes over a line (benchmark "Long window").


class Scanning(Horizontal):
    takes_places, whole_lines = False, True

    near: int  # cells from one tap to the next if both fit in a vector, else 0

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
        # A block has this many taps, and a run has one more.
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
        """Return a function that computes a running maximum over a block.

        Call the function with each of the block's vectors in order, and with that vector's offset.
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
    """Load a vector at `at` without reading past `extent`. Lanes beyond `extent` are arbitrary."""
    lanes, inside = kernel.spec.lanes, minimum(at, extent - kernel.spec.lanes)
    best = Held(line.load(inside, lanes))
    with kernel.k.when(inside < at):
        slack = ScratchLine(kernel, 0, extent)
        slack.store(0, best.get())
        best.set(slack.load(at - inside, lanes))
    return best.get()
