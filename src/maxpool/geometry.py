"""The integer arithmetic of pooling windows: their bounds, padding, output sizes and halos."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def row_major_steps(shape: Sequence[int]) -> tuple[int, ...]:
    """Return how far a flat, row-major index moves for one step along each axis."""
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


def window_count(size: Any, span: int, stride: int) -> Any:
    """Return how many whole windows of `span` cells, `stride` apart, fit in `size` cells.

    `size` is an int, or a run-time LLVM value when a kernel is being exported.
    """
    return (size - span) // stride + 1


class Axis(NamedTuple):
    """`length` evenly spaced windows along an axis of `size` cells.

    The first window starts at cell `-before`, in the padding.
    """

    size: int
    length: int
    window: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0

    @classmethod
    def padded(
        cls,
        size: int,
        window: int,
        stride: int,
        dilation: int,
        padding: tuple[int, int] | str,
        ceil_mode: bool,
    ) -> Axis:
        """Build the windows for an axis of `size` cells.

        `padding` is a (before, after) pair, "same" or "same_lower".
        """
        span = dilation * (window - 1) + 1
        if isinstance(padding, str):
            length = ceil_div(size, stride)
            total = max(0, (length - 1) * stride + span - size)
            before = total // 2 if padding == "same" else ceil_div(total, 2)
        else:
            before, after = padding
            length = window_count(size + before + after, span, stride)
            left_over = (size + before + after - span) % stride
            if ceil_mode and left_over and length * stride < before + size:
                length += 1
        return cls(size, max(length, 0), window, stride, dilation, before)

    @property
    def span(self) -> int:
        return self.dilation * (self.window - 1) + 1

    @property
    def after(self) -> int:
        """How far the last window reaches past the last cell; negative if it stops short."""
        return (self.length - 1) * self.stride + self.span - self.before - self.size

    @property
    def overhangs(self) -> bool:
        return self.before > 0 or self.after > 0

    @property
    def is_identity(self) -> bool:
        return self.window == self.stride == 1 and self.before == 0 and self.length == self.size

    @property
    def always_occupied(self) -> bool:
        """Whether every window is sure to contain an input cell, and not only padding."""
        steps_over = self.overhangs and self.window > 1 and self.dilation > self.size
        return not steps_over and self.occupied() == slice(0, self.length)

    @property
    def centre_offset(self) -> float:
        """Return the shift of the output grid's origin from the input's, in input cells.

        Each output cell is taken to be `stride` input cells wide, and centred on its window. For
        example, a window of 3 with stride 1 and no padding gives a shift of 1.
        """
        return (self.span - self.stride) / 2 - self.before

    def bounds(self, i: Any) -> tuple[Any, Any]:
        """Return the first and last cell of window `i` (an int or an array), padding excluded.

        For an empty window, first > last.
        """
        start = i * self.stride - self.before
        end = start + self.span - 1
        first = start + (start < 0) * ceil_div(-start, self.dilation) * self.dilation
        excess = end - self.size + 1
        return first, end - (excess > 0) * ceil_div(excess, self.dilation) * self.dilation

    def occupied(self) -> slice:
        """Return the slice of windows that overlap the axis. The others lie wholly in padding."""
        stop = min(self.length, ceil_div(self.before + self.size, self.stride))
        start = max(0, ceil_div(self.before - self.span + 1, self.stride))
        return slice(start, stop) if start < stop and self.size else slice(0, 0)

    def block(self, start: int, stop: int) -> tuple[slice, Axis]:
        """Return the input slice that windows `start:stop` need, and an `Axis` for that slice."""
        origin = start * self.stride - self.before
        low = min(max(origin, 0), self.size)
        high = min(max(origin + (stop - start - 1) * self.stride + self.span, low), self.size)
        part = self._replace(size=high - low, length=stop - start, before=max(low - origin, 0))
        return slice(low, high), part

    def tightened(self) -> Axis:
        """Return equivalent windows without the positions that are padding in every window.

        For example, a centred window of 101 over 3 cells shrinks to a window of 5. Every window
        must contain at least one input cell.
        """
        stride = self.stride if self.length > 1 else 1
        leading = max(0, ceil_div(self.before - (self.length - 1) * stride, self.dilation))
        reach = min(self.window, ceil_div(self.before + self.size, self.dilation))
        window = reach - leading
        before = self.before - leading * self.dilation
        # The shortened first window would start after cell 0, which an `Axis` cannot express, as
        # its leading padding `before` cannot be negative. So drop one position fewer.
        if before < 0:
            window, before = window + 1, before + self.dilation
        return Axis(
            self.size, self.length, window, stride, self.dilation if window > 1 else 1, before
        )


class AdaptiveAxis(NamedTuple):
    """The windows of adaptive pooling, which divide `whole_size` cells into `whole_length` outputs.

    An instance may describe only one block of that axis. It then leaves out the first `skipped`
    windows and holds the next `length`, which cover `size` cells.
    """

    size: int
    length: int
    whole_size: int
    whole_length: int
    skipped: int = 0

    @property
    def dilation(self) -> int:
        return 1

    @property
    def narrowest(self) -> int:
        """A lower bound on the windows' widths."""
        return ceil_div(self.whole_size, self.whole_length)

    @property
    def stride(self) -> int:
        """An upper bound on the distance between the starts of windows."""
        return self.narrowest

    @property
    def before(self) -> int:
        return 0

    @property
    def span(self) -> int:
        return self.window

    @property
    def window(self) -> int:
        """An upper bound on the windows' widths."""
        return min(self.narrowest + 1, self.size)

    @property
    def is_identity(self) -> bool:
        return self.whole_size == self.whole_length

    @property
    def always_occupied(self) -> bool:
        return self.size > 0

    def bounds(self, i: Any) -> tuple[Any, Any]:
        """Return the first and last cell of window `i` (an int or an array)."""
        n, m, whole_i = self.whole_size, self.whole_length, i + self.skipped
        origin = self.skipped * n // m
        return whole_i * n // m - origin, ceil_div((whole_i + 1) * n, m) - 1 - origin

    def occupied(self) -> slice:
        return slice(0, self.length if self.size else 0)

    def block(self, start: int, stop: int) -> tuple[slice, AdaptiveAxis]:
        low, high = self.bounds(start)[0], self.bounds(stop - 1)[1] + 1
        part = self._replace(size=high - low, length=stop - start, skipped=self.skipped + start)
        return slice(low, high), part

    def tightened(self) -> AdaptiveAxis:
        return self


class SegmentAxis:
    """Windows of varying width along one axis: window `i` is the slice `edges[i]:edges[i + 1]`.

    A window may be empty. `edges` is a contiguous int64 array that never decreases, with values
    from 0 to `size`.
    """

    dilation, before, narrowest = 1, 0, 0
    is_identity = always_occupied = False

    def __init__(self, size: int, edges: Any) -> None:
        self.size, self.edges, self.length = size, edges, len(edges) - 1
        self.covered = int(edges[-1] - edges[0])  # how many cells lie in some segment
        # Segments vary in width, so `window`, `stride` and `span` are set to their mean width. That
        # is good only for choosing a kernel, and is no upper bound.
        self.window = self.stride = self.span = ceil_div(self.covered, self.length or 1) or 1

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SegmentAxis) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[int, bytes]:
        return self.size, self.edges.tobytes()

    def bounds(self, i: Any) -> tuple[Any, Any]:
        """Return the first and last cell of segment `i`. For an empty segment, first > last."""
        return self.edges[i], self.edges[i + 1] - 1

    def occupied(self) -> slice:
        return slice(0, self.length if self.covered else 0)

    def block(self, start: int, stop: int) -> tuple[slice, SegmentAxis]:
        edges = self.edges[start : stop + 1]
        low, high = int(edges[0]), int(edges[-1])
        return slice(low, high), SegmentAxis(high - low, edges - low if low else edges)

    def tightened(self) -> SegmentAxis:
        return self


AnyAxis = Axis | AdaptiveAxis | SegmentAxis


def adaptive_axis(size: int, length: int) -> AnyAxis:
    """Return the `length` windows of adaptive pooling over `size` cells.

    If they all have the same width and spacing, the result is a plain `Axis`.
    """
    if 0 < length <= size and size % length <= 1:
        stride, extra = divmod(size, length)
        return Axis(size, length, stride + extra, stride)
    return AdaptiveAxis(size, length, size, length)


class Plan(NamedTuple):
    """The window geometry for pooling an array of `shape`.

    `axes` are the pooled axes in increasing order, and `windows[i]` describes the windows along
    `axes[i]`.
    """

    shape: tuple[int, ...]
    axes: tuple[int, ...]
    windows: tuple[AnyAxis, ...]

    @property
    def segments(self) -> SegmentAxis | None:
        """Return the axis whose windows are given by a list of edges, or None if none is."""
        return next((axis for axis in self.windows if isinstance(axis, SegmentAxis)), None)

    @property
    def pooled_shape(self) -> tuple[int, ...]:
        """Return the input's sizes along the pooled axes, which flat argmax indices refer to."""
        return tuple(axis.size for axis in self.windows)

    @property
    def taps(self) -> int:
        """Return the number of cells in one window, padding included: 9 for a 3x3 window."""
        return prod(axis.window for axis in self.windows)

    @property
    def every_axis(self) -> tuple[AnyAxis, ...]:
        """Return the windows along every axis. An axis that is not pooled gets one-cell windows."""
        pooled = dict(zip(self.axes, self.windows, strict=True))
        return tuple(pooled.get(i) or Axis(size, size) for i, size in enumerate(self.shape))

    @property
    def out_shape(self) -> tuple[int, ...]:
        shape = list(self.shape)
        for i, axis in zip(self.axes, self.windows, strict=True):
            shape[i] = axis.length
        return tuple(shape)

    def block(self, target: Sequence[slice]) -> Block:
        """Return the input region and the plan that produce the output region `target`."""
        parts = [a.block(s.start, s.stop) for a, s in zip(self.every_axis, target, strict=True)]
        shape = tuple(axis.size for _, axis in parts)
        plan = Plan(shape, self.axes, tuple(parts[i][1] for i in self.axes))
        return Block(tuple(cells for cells, _ in parts), tuple(target), plan, self.pooled_shape)


class Block(NamedTuple):
    """A part of a larger job: pooling `x[source]` by `plan` gives `result[target]`."""

    source: tuple[slice, ...]
    target: tuple[slice, ...]
    plan: Plan
    whole_pooled_shape: tuple[int, ...]

    @property
    def origin(self) -> tuple[int, ...]:
        """Where the block's input begins along each pooled axis."""
        return tuple(self.source[axis].start for axis in self.plan.axes)
