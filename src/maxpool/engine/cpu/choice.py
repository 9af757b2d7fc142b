"""Choose the algorithms (strategies) of a pooling kernel from the array's layout and windows."""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate
from math import prod
from typing import Any

from ...geometry import AnyAxis, Axis
from ..cell_type import CellType
from ..llvm.targets import Target
from . import strategies
from .layout import Layout
from .spec import MOST_ROWS, Field, Spec, Strides, Transfer, power_of_two, row_axes
from .strategy import Horizontal, Strategy, Vertical

_CACHE_WAY = 4096  # Rows a multiple of this many bytes apart compete for one L1 cache set.
# One L1 cache set has this many ways, so at most this many rows that map to the same set are read
# together (benchmark "radar 4096², 8×8").
_MOST_ALIGNED_ROWS = 8
# An argmax can be tracked as 8- or 16-bit coordinates within its window, or as a 32-bit index. The
# narrow form is faster only if the windows of one output row hold at least this many cells in
# total. This was measured with the benchmark case "ResNet stem NHWC, int8".
_FEWEST_TAPS = 256
# An input of fewer bytes than this is probably in the CPU cache already, so prefetching it would
# only cost time (benchmark "grid 1000²").
CACHED_BYTES = 8 << 20
# The longest row, in bytes, that the kernel prefetches itself. Longer rows are left to the hardware
# prefetcher. The first limit applies to up to three rows read at once (benchmark case "VGG block
# 1"), and the second to more rows (benchmark case "Sentinel-2 band").
_LONGEST_PREFETCHED = 32 << 10, 2 << 10
# If a window spans many rows that are each longer than this many bytes, the hardware prefetcher
# cannot follow them all. The kernel then issues its own prefetches along each row. This was
# measured with the benchmark case "19 classes".
_FAR_APART = 64 << 10

# A callback that receives each strategy that is considered, and why it was chosen or not.
Trace = Callable[[type[Strategy], str], None]


def lanes_of(cells: CellType, target: Target) -> int:
    return target.vector_bytes * 8 // max(cells.lane_bits, cells.index_bits)


def folds_once(axis: AnyAxis) -> bool:
    """Return whether any vertical strategy has a constant cost per input row along `axis`.

    Such a strategy does not reread a row for every overlapping window that contains it.
    """
    return any(issubclass(one, Vertical) and one.folds_once(axis) for one in strategies.REGISTRY)


def choose(
    cells: CellType,
    layout: Layout,
    target: Target,
    transfer: Transfer = Transfer(),  # noqa: B008
    trace: Trace = lambda *_: None,
) -> Spec:
    plain = transfer.carried_bits == 0 and transfer.scale == 1
    narrow, places = _with_places(cells, layout) if plain else (cells, ())
    spec = _chosen(_draft(narrow, layout, target, transfer)._replace(places=places), layout, trace)
    if places and not (spec.vertical.takes_places and spec.horizontal.takes_places):
        spec = _chosen(_draft(cells, layout, target, transfer), layout, trace)
    return _with_prefetches(spec, layout)


def _draft(cells: CellType, layout: Layout, target: Target, transfer: Transfer) -> Spec:
    rows, columns, channels, drift = layout
    order = [dim.precedence for dim in rows if dim.axis.window > 1]
    room = MOST_ROWS if rows[-1].step % _CACHE_WAY else _MOST_ALIGNED_ROWS
    side_bytes = transfer.side_bytes(cells)
    # If the channels are reversed in memory (BGR viewed as RGB), the kernel pools them in memory
    # order, and reverses them only when it stores the result.
    reverses = channels.step < 0 and not (channels.weight or side_bytes)
    channel_step = -channels.step if reverses else channels.step
    spec = Spec(
        cells, (), row_axes(rows, room), order == sorted(order, reverse=True), channels.axis.size,
        uneven=not isinstance(columns.axis, Axis), drifts=bool(drift),
        lanes=lanes_of(cells, target), row_lanes=0, traits=target.traits, transfer=transfer,
        strides=Strides.of(columns.step, channel_step, cells.bits // 8, layout),
        side_strides=Strides.of(columns.side_step, channels.side_step, side_bytes, layout),
        reversed_by=reverses * channel_step * (channels.axis.size - 1),
        vertical=Vertical(), horizontal=Horizontal(),
    )  # fmt: skip
    # If pixels have several channels and a row is not contiguous, each loop iteration loads one
    # vector per channel from every row. So unroll fewer rows, to avoid running out of registers.
    if spec.whole_pixels:
        spec = spec._replace(rows=row_axes(rows, max(min(room, 2 * MOST_ROWS // spec.channels), 1)))
    pixels_used = columns.axis.block(0, columns.axis.length)[1].size
    filled = pixels_used * (1 if spec.whole_pixels else spec.channels)
    return spec._replace(row_lanes=power_of_two(min(spec.lanes, filled)))


def _chosen(spec: Spec, layout: Layout, trace: Trace) -> Spec:
    """Return `spec` with two algorithms filled in: one to pool along rows, and one across rows.

    For each direction, this takes the first algorithm in `strategies.REGISTRY` that supports the
    array's layout and estimates that it will be fast.
    """
    for kind, field in ((Horizontal, "horizontal"), (Vertical, "vertical")):
        for strategy in (one for one in strategies.REGISTRY if issubclass(one, kind)):
            offer = strategy.offer(spec, layout)
            if offer and getattr(offer, field).pays(offer, layout):
                trace(strategy, "chosen")
                spec = offer
                break
            trace(strategy, "would not pay" if offer else "cannot do it")
    return spec


def _with_places(cells: CellType, layout: Layout) -> tuple[CellType, tuple[Field, ...]]:
    """Try to track each argmax as 8- or 16-bit window coordinates, in place of a 32-bit index.

    The coordinates along all axes are packed into one integer, so that more of them fit a vector.
    Return `cells` with that narrower index type, and the bit field of each axis's coordinate. If
    32-bit indices have to stay, return `cells` unchanged and an empty tuple.
    """
    dims = (*layout.rows, layout.columns)
    spans = [dim.axis.span for dim in dims if isinstance(dim.axis, Axis)]
    if cells.kind not in "iu" or cells.index_bits != 32 or len(spans) < len(dims) or layout.drift:
        return cells, ()
    if layout.columns.axis.length * layout.channels.axis.size * prod(spans) < _FEWEST_TAPS:
        return cells, ()
    widths = [(span - 1).bit_length() for span in spans]
    order = sorted(range(len(dims)), key=lambda i: dims[i].precedence)
    shifts = dict(zip(order, accumulate((widths[i] for i in order), initial=0), strict=False))
    places = tuple(Field(shifts[i], bits) for i, bits in enumerate(widths))
    for narrow in (
        cells._replace(index_bits=bits, packed=False) for bits in (8, 16) if bits >= cells.bits
    ):
        if 1 << sum(widths) <= narrow.no_index:
            return narrow, places
    return cells, ()


def widest_dense_step(row: Any) -> Any:
    """Return the largest row stride at which it still pays to prefetch the memory after a row.

    `row` is the row's length in the stride's unit, as a Python int or an LLVM IR value. With a
    larger stride, prefetches are wasted on the gaps between rows.
    """
    return row * 5 // 4


def _with_prefetches(spec: Spec, layout: Layout) -> Spec:
    axis, step = layout.rows[-1].axis, layout.rows[-1].step
    row_bytes = layout.columns.axis.size * spec.channels * spec.cells.bits // 8
    if (
        spec.strides
        or not spec.vertical.prefetches
        or row_bytes * prod(d.axis.size for d in layout.rows) < CACHED_BYTES
    ):
        return spec
    if axis.size == 1:
        return spec._replace(prefetched=1)
    if spec.rows[-1].looped and layout.columns.axis.is_identity and row_bytes > _FAR_APART:
        return spec._replace(prefetches_along=True)
    if (
        axis.dilation > 1
        or axis.stride > axis.window
        or not 0 < step <= widest_dense_step(row_bytes)
    ):
        # The kernel would never read much of the memory that follows a row, so prefetching that
        # memory would be wasted.
        return spec
    rows = min(spec.rows[-1].unrolled, axis.stride)
    return spec._replace(prefetched=rows if row_bytes <= _LONGEST_PREFETCHED[rows > 3] else 0)
