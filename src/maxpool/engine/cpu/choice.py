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

_CACHE_WAY = 4096  # bytes; rows a multiple of this apart compete for one set of the first cache
_MOST_ALIGNED_ROWS = 8  # the most such rows that a set holds: "radar 4096², 8×8"
_FEWEST_TAPS = 256  # in an output row, for places to pay off: "ResNet stem NHWC, int8"
CACHED_BYTES = 8 << 20  # less is likely to be in a cache, where prefetches only cost: "grid 1000²"
# The processor follows longer rows well on its own: "VGG block 1". With more than three rows
# at once it does so sooner: "Sentinel-2 band".
_LONGEST_PREFETCHED = 32 << 10, 2 << 10

# Called with each strategy that is considered, and the verdict on it.
Trace = Callable[[type[Strategy], str], None]


def lanes_of(cells: CellType, target: Target) -> int:
    return target.vector_bytes * 8 // max(cells.lane_bits, cells.index_bits)


def folds_once(axis: AnyAxis) -> bool:
    """Whether some strategy takes this row axis at a cost that does not grow with the overlap."""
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
    return spec._replace(prefetched=_prefetched(spec, layout))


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
    if spec.whole_pixels:  # an iteration has a vector for each channel
        spec = spec._replace(rows=row_axes(rows, max(min(room, 2 * MOST_ROWS // spec.channels), 1)))
    pixels_used = columns.axis.block(0, columns.axis.length)[1].size
    filled = pixels_used * (1 if spec.whole_pixels else spec.channels)
    return spec._replace(row_lanes=power_of_two(min(spec.lanes, filled)))


def _chosen(spec: Spec, layout: Layout, trace: Trace) -> Spec:
    """Take the first horizontal strategy that applies and pays, then the first vertical one."""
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
    """Use narrow places instead of indices, where the type and the windows allow them."""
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
    """Rows further apart than this waste prefetches on their gaps. For ints, or kernel values."""
    return row * 5 // 4


def _prefetched(spec: Spec, layout: Layout) -> int:
    axis, step = layout.rows[-1].axis, layout.rows[-1].step
    row_bytes = layout.columns.axis.size * spec.channels * spec.cells.bits // 8
    if (
        spec.strides
        or not spec.vertical.prefetches
        or row_bytes * prod(d.axis.size for d in layout.rows) < CACHED_BYTES
    ):
        return 0
    if axis.size == 1:
        return 1
    if (
        axis.dilation > 1
        or axis.stride > axis.window
        or not 0 < step <= widest_dense_step(row_bytes)
    ):
        return 0  # much of what follows a row is never read
    rows = min(spec.rows[-1].unrolled, axis.stride)
    return rows if row_bytes <= _LONGEST_PREFETCHED[rows > 3] else 0
