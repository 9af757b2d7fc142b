"""Pool along a row one window at a time, for windows that are far apart or differ in size.

Each window is first reduced to a few partial maxima, which are stored in a row buffer. A second
stage, `across.finish`, then reduces those to one maximum per window, for several windows at once.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from ....geometry import Axis, SegmentAxis, ceil_div
from ...llvm.vector import Number, Value, minimum
from ...order import Best, Held
from ..kernel import Kernel
from ..kernel.across import MOST_HALVED, MOST_SHIFTS
from ..kernel.lines import Line, ScratchLine
from ..kernel.positions import moved
from ..kernel.shuffles import joined
from ..kernel.windows import Tile, table_bounds
from ..layout import Layout
from ..spec import Across, Sizes, Spec, power_of_two
from ..strategy import Horizontal

# The loop over a wide window is unrolled this many times. The number was tuned on the benchmark
# "global 7×7", which pools whole 7×7 images.
_LOADS_PER_ITERATION = 4
# At most this many narrow pooling windows are loaded side by side into one SIMD vector. The number
# was tuned on the benchmark "Sentinel-2 band 5490², 6×6".
_MOST_ABREAST = 4


class Condensing(Horizontal):
    lanes: int  # how many elements one vector load reads
    taps: int  # how many of a pooling window's pixels fit in one SIMD load
    dilation: int
    keep: int  # how many partial maxima are stored for each window and channel
    # The width in pixels of the widest window. It is 0 if the windows are so wide that the kernel
    # reads each in a loop, instead of with unrolled loads.
    span: int
    # True if each load reads cells with higher argmax indices than the load before it. The earlier
    # load then wins a tie, with no comparison of indices.
    in_order: bool

    @classmethod
    def offer(cls, spec: Spec, layout: Layout) -> Spec | None:
        axis, unit = layout.columns.axis, layout.columns.axis.dilation * spec.channels
        if isinstance(axis, SegmentAxis):
            return None
        narrowest = axis.window if isinstance(axis, Axis) else axis.narrowest
        if unit == 1:
            taps = power_of_two(min(spec.lanes, narrowest))
        # With channels or dilation, several pixels in one vector must be combined by shuffles. That
        # pays off only for a wide window, so a narrow window is loaded one pixel at a time.
        else:
            fitting = max(spec.lanes - spec.channels, 0) // unit + 1
            taps = min(fitting, narrowest) if narrowest > MOST_SHIFTS else 1
        lanes = power_of_two(min(spec.lanes, 2 * ((taps - 1) * unit + spec.channels) - 1))
        keep = min(lanes, MOST_HALVED) if unit == 1 else 1
        span = axis.span if axis.window <= MOST_SHIFTS * taps else 0
        horizontal = cls(lanes, taps, axis.dilation, keep, span, spec.rises_along(layout))
        return spec.ending_in(horizontal, Across((0,), keep, halving=keep > 1, placed=True), layout)

    def scratch_lines(self, sizes: Sizes) -> Any:
        return 1

    def line_cells(self, pixels: Any) -> Any:
        return pixels * self.keep

    def input_loads(self, spec: Spec) -> int | None:
        if spec.channels > 1 or (self.dilation > 1 and self.taps > 1):
            # A vector load may run past the end of the input row. Returning None makes the kernel
            # copy the row to a scratch buffer, where that is safe.
            return None
        return ceil_div(self.span, self.taps * self.dilation) or _LOADS_PER_ITERATION

    def suits_input(self, spec: Spec, rows: int) -> bool:
        return rows == 1 or self.lanes == spec.lanes

    def prepare(self, kernel: Kernel, tile: Tile, line: Line) -> tuple[Line, Sequence[Number]]:
        k, spec, columns = kernel.k, kernel.spec, kernel.sizes.axes[-1]
        channels, spare = spec.channels, ScratchLine(kernel, 0)

        def window_at(pixel: Value) -> tuple[Value, Number]:
            if spec.uneven:
                first, last = table_bounds(columns, tile.first + pixel)
                return first * channels - tile.origin, last + 1 - first
            span = self.span or (columns.window - 1) * columns.dilation + 1
            return pixel * (columns.stride * channels), span

        # If one window fills only part of a SIMD vector, load `abreast` windows side by side into
        # it.
        abreast = min(spec.lanes // self.lanes, spec.across.lanes, _MOST_ABREAST)
        abreast = abreast if channels == 1 and self.span and self.keep == self.lanes else 1
        with k.cover(tile.pixels, abreast) as pixel:
            windows = [window_at(pixel + i) for i in range(abreast)]
            # One vector load may extend past a pixel's last channel into the next pixel. That is
            # safe, because a row with several channels is read from a scratch buffer and not from
            # the input.
            several = channels > self.lanes
            with k.do_range(0, channels, self.lanes) if several else nullcontext(0) as channel:
                best = self._reduce(kernel, line, [(at + channel, span) for at, span in windows])
                spare.store(pixel * (self.keep * channels) + channel, self._shrink(kernel, best))
        return spare, [0]

    def _shrink(self, kernel: Kernel, best: Best) -> Best:
        """Reduce a window's partial maxima, the lanes of `best`, to `self.keep` for each channel.

        Each round takes the elementwise maximum of the vector's two halves.
        """
        taps, channels = self.taps, kernel.spec.channels
        while taps > self.keep:
            moves, taps = taps // 2 * self.dilation * channels, ceil_div(taps, 2)
            lanes = power_of_two(2 * ((taps - 1) * self.dilation + 1) * channels - 1)
            later = [lane if lane < best.lanes else None for lane in range(moves, moves + lanes)]
            best = kernel.order.merge([best.shuffle(range(lanes)), best.shuffle(later)])
        return best

    def _reduce(self, kernel: Kernel, line: Line, windows: list[tuple[Value, Number]]) -> Best:
        """Return the elementwise maximum of the vectors that cover a window of the row `line`.

        Each item of `windows` is (offset of the first element, width in pixels). The results for
        several windows lie side by side in the returned vector.
        """
        k, order, channels = kernel.k, kernel.order, kernel.spec.channels
        step = self.taps * self.dilation
        pixels = step - self.dilation + 1  # how many pixels one load spans
        places = [lane // channels if self.taps > 1 else 0 for lane in range(self.lanes)]
        start, span = windows[0]

        def load(shift: Number) -> Best:
            parts = []
            # A window's last load overlaps the one before it, to stay inside the window.
            for first, length in windows:
                at = 0 if isinstance(shift, int) and shift == 0 else minimum(shift, length - pixels)
                parts.append(line.load(first + at * channels, self.lanes))
            return moved(kernel, joined(parts), at, places * len(parts))

        if self.span:
            line.prefetch(start, self.span * channels * len(windows))
            shifts = range(0, self.span - pixels + step, step)
            return order.merge([load(shift) for shift in shifts], self.in_order)
        so_far = Held(order.nothing(self.lanes))
        with k.do_range(0, span - pixels + step, step * _LOADS_PER_ITERATION) as shift:
            line.prefetch(start + shift * channels, self.lanes * _LOADS_PER_ITERATION)
            loads = [load(shift + i * step) for i in range(_LOADS_PER_ITERATION)]
            so_far.set(order.merge([order.merge(loads, self.in_order), so_far.get()]))
        return so_far.get()
