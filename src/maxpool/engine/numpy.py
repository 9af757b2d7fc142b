"""The NumPy back end: for calls too small to repay a compile, and machines that forbid a JIT."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..dtypes import BFLOAT16_BITS, has_data
from ..geometry import Plan, SegmentAxis
from . import passes
from .bounds import offsets_of, window_bounds
from .call import Call
from .memory import memory_order, packed
from .passes import Pooled

_GATHERED_CELLS = 1 << 20  # Gather at most this many cells at once, to bound memory use.


def pool(x: np.ndarray, call: Call, mask: np.ndarray | None = None) -> Pooled:
    """Pool a non-empty array. Windows that hold no cell are left for the caller to fill."""
    if call.extreme == "minmax":
        return passes.together([pool(x, each, mask) for each in call.each_extreme])
    if x.dtype == BFLOAT16_BITS:
        widened = (x.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
        values, indices = pool(widened, call.on(widened, call.plan), mask)
        return (values.view(np.uint32) >> 16).astype(np.uint16).view(x.dtype), indices
    order, x = memory_order(x.shape, x.strides), np.asarray(x, call.result_dtype)
    valid = None if mask is None else ~mask
    if call.nodata_bits:
        valid = has_data(x, call.nodata) & (True if valid is None else valid)
    with np.errstate(invalid="ignore"):
        values, indices = _pool_all(x, call) if valid is None else _pool_valid(x, valid, call)
    if indices is not None and call.positions == "offsets":
        indices = offsets_of(indices, call.plan)
    return packed(values, order), None if indices is None else packed(indices, order)


def _pool_all(x: np.ndarray, call: Call) -> Pooled:
    if segments := call.plan.segments:
        return _pool_segments(x, call, segments)
    return passes.run(x, passes.split(call.plan, 1), partial(_pool_axis, call))


def _pool_valid(x: np.ndarray, valid: np.ndarray, call: Call) -> Pooled:
    values, indices = _pool_all(np.where(valid, x, call.worst), call)
    occupied, first_valid = _pool_all(valid, call._replace(dtype=valid.dtype, extreme="max"))
    if indices is not None and first_valid is not None:
        # Skipped cells were replaced by `call.worst` (such as -inf), so one may have won a tie with
        # real cells of that value. Report the first valid cell instead.
        np.copyto(indices, first_valid, where=values == call.worst)
        indices[~occupied] = -1
    values[~occupied] = call.empty_value
    return values, indices


def _pool_axis(call: Call, x: np.ndarray, plan: Plan) -> Pooled:
    (at,), (axis,) = plan.axes, plan.windows
    first, last = window_bounds(axis)
    dilation = min(axis.dilation, axis.size)
    taps = max(int((last - first).max()) // dilation + 1, 1)
    reach = np.arange(taps)[:, None] * dilation
    lines = np.ascontiguousarray(x).reshape(-1, axis.size, int(np.prod(x.shape[at + 1 :])))
    values = np.empty((len(lines), axis.length, lines.shape[2]), x.dtype)
    indices = np.empty(values.shape, np.int64) if call.positions else None
    batch = max(_GATHERED_CELLS * axis.size // (x.size * taps), 1)
    for start in range(0, axis.length, batch):
        part = slice(start, start + batch)
        # Where a window is shorter than the longest, repeat its last cell. That changes neither its
        # maximum nor its argmax.
        cells = lines.take(np.minimum(first[part] + reach, last[part]), axis=1, mode="clip")
        if indices is None:
            reduce = cells.min if call.extreme == "min" else cells.max
            reduce(axis=1, out=values[:, part], initial=call.worst)
        else:
            tap = cells.argmin(axis=1) if call.extreme == "min" else cells.argmax(axis=1)
            values[:, part] = passes.pick(cells, tap[:, None], 1)[:, 0]
            indices[:, part] = np.minimum(first[part, None] + tap * dilation, axis.size - 1)
    shape = plan.out_shape
    return values.reshape(shape), None if indices is None else indices.reshape(shape)


def _pool_segments(x: np.ndarray, call: Call, segments: SegmentAxis) -> Pooled:
    (at,), edges = call.plan.axes, segments.edges
    widths = np.diff(edges)
    starts, widths, occupied = edges[:-1][widths > 0] - edges[0], widths[widths > 0], widths > 0
    cells = np.moveaxis(x, at, -1)[..., edges[0] : edges[-1]]
    values = (np.minimum if call.extreme == "min" else np.maximum).reduceat(cells, starts, -1)
    # An empty segment gets a neighbour's result as a placeholder, which the caller overwrites.
    source = np.maximum(occupied.cumsum() - 1, 0)
    if not call.positions:
        return np.moveaxis(values, -1, at).take(source, at), None
    wins = (cells == values.repeat(widths, -1)) | (cells != cells)
    numbers = np.arange(segments.covered, dtype=np.min_scalar_type(segments.covered))
    firsts = np.minimum.reduceat(np.where(wins, numbers, numbers[-1]), starts, -1)
    indices = np.moveaxis(firsts, -1, at).take(source, at).astype(np.int64) + edges[0]
    return np.take_along_axis(x, indices, at), indices
