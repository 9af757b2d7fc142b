"""Pick a kernel's strategies from the shape of the problem."""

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
_MOST_ALIGNED_ROWS = 8  # One L1 cache set holds this many rows (benchmark "radar 4096², 8×8").
# Narrow in-window positions pay off only if an output row reads this many taps (benchmark "ResNet
# stem NHWC, int8").
_FEWEST_TAPS = 256
# A smaller input is probably cached, so prefetching only costs time (benchmark "grid 1000²").
CACHED_BYTES = 8 << 20
# Rows longer than this many bytes are left to the hardware prefetcher (benchmark "VGG block 1").
# The second limit applies when over three rows are read at once (benchmark "Sentinel-2 band").
_LONGEST_PREFETCHED = 32 << 10, 2 << 10
# The hardware prefetcher loses track of many rows that are this long (benchmark "19 classes").
_FAR_APART = 64 << 10

# A callback that receives each strategy that is considered, and why it was chosen or not.
Trace = Callable[[type[Strategy], str], None]


def lanes_of(cells: CellType, target: Target) -> int:
    return target.vector_bytes * 8 // max(cells.lane_bits, cells.index_bits)


def folds_once(axis: AnyAxis) -> bool:
    """Return whether some strategy pools this row axis at a cost independent of window overlap."""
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
    # Reversed channels (BGR seen as RGB) are pooled in memory order, and swapped at the store.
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
    # Each iteration loads a vector for every channel, so fewer rows fit in registers.
    if spec.whole_pixels:
        spec = spec._replace(rows=row_axes(rows, max(min(room, 2 * MOST_ROWS // spec.channels), 1)))
    pixels_used = columns.axis.block(0, columns.axis.length)[1].size
    filled = pixels_used * (1 if spec.whole_pixels else spec.channels)
    return spec._replace(row_lanes=power_of_two(min(spec.lanes, filled)))


def _chosen(spec: Spec, layout: Layout, trace: Trace) -> Spec:
    """Add to `spec` the first horizontal, then the first vertical, strategy that is worthwhile."""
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
    """Switch from 32-bit indices to 8- or 16-bit positions within the window, if those fit.

    Return the new cell type and the positions' bit fields, or the old cell type and no fields.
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
    """Return the largest row stride at which prefetching pays, for rows of length `row`.

    Beyond it, prefetches are wasted on the gaps between rows. `row` may be an int or a kernel
    value.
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
        return spec  # Much of the memory after a row is never read, so do not prefetch it.
    rows = min(spec.rows[-1].unrolled, axis.stride)
    return spec._replace(prefetched=rows if row_bytes <= _LONGEST_PREFETCHED[rows > 3] else 0)
