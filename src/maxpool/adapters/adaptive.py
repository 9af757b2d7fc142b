"""Adaptive pooling of a Dask array.

Each chunk is pooled alone, and partial results are merged where a window spans several chunks.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from .. import dtypes, limits
from ..engine import dispatch
from ..engine.call import Call
from ..engine.passes import Pooled
from ..geometry import AnyAxis, Axis, Block, Plan, ceil_div
from .pieces import pool_block


class _Share(NamedTuple):
    """Some output windows that one chunk contributes to, along one axis.

    They are either consecutive windows that lie wholly in the chunk, or the chunk's part of one
    window that crosses its edge.
    """

    source: slice
    cut: slice  # the input cells that these windows cover, counted from the start of the chunk
    target: slice
    axis: AnyAxis
    # True if the window began in an earlier chunk, whose partial maximum must be merged with this
    # one.
    is_begun: bool


def run(x: Any, call: Call) -> Pooled:
    plan = call.plan
    if not x.size:
        return dispatch.run(dtypes.as_numbers(x.compute()), call)
    limits.check_fits(plan.out_shape, call.result_bytes, "check the size")
    meta = np.empty((0,) * x.ndim, object)
    boxes = x.map_blocks(partial(_pool_chunk, call), chunks=(1,) * x.ndim, meta=meta)
    parts = [part for box in boxes.compute().flat for part in box]

    empty: Any = np.ma.empty if any(dtypes.is_masked(part[2]) for part in parts) else np.empty
    values = empty(plan.out_shape, call.result_dtype)
    indices = np.empty(plan.out_shape, np.int64) if call.positions else None
    for target, is_begun, *pooled in parts:
        if is_begun:
            held = values[target], None if indices is None else indices[target]
            pooled = list(_merged(call, held, (pooled[0], pooled[1])))
        values[target] = pooled[0]
        if indices is not None:
            indices[target] = pooled[1]
    return values, indices


def _shares(axis: AnyAxis, low: int, high: int) -> Iterator[_Share]:
    """Yield the windows and parts of windows that lie in the chunk of cells `low:high`."""

    def share(source: slice, start: int, part: AnyAxis, is_begun: bool = False) -> _Share:
        cut = slice(source.start - low, source.stop - low)
        return _Share(source, cut, slice(start, start + part.length), part, is_begun)

    if low == high:
        return
    touching = low * axis.length // axis.size, ceil_div(high * axis.length, axis.size)
    start, stop = ceil_div(low * axis.length, axis.size), high * axis.length // axis.size
    if start < stop:
        source, whole_windows = axis.block(start, stop)
        yield share(source, start, whole_windows)
    for number in {*range(touching[0], start), *range(stop, touching[1])}:
        first, last = axis.bounds(number)
        source = slice(max(first, low), min(last + 1, high))
        size = source.stop - source.start
        yield share(source, number, Axis(size, 1, size, size), first < low)


def _pool_chunk(call: Call, chunk: Any, block_info: Any = None) -> np.ndarray:
    """Pool one chunk of a Dask array, and return the maxima of the windows that overlap it.

    The list of results is wrapped in an object array of one element, since Dask's `map_blocks`
    expects an array.
    """
    cells, plan, parts = dtypes.as_numbers(chunk), call.plan, []
    ends = zip(plan.every_axis, block_info[0]["array-location"], strict=True)
    for along in product(*(_shares(axis, int(low), int(high)) for axis, (low, high) in ends)):
        source, cut, target, axes, is_begun = zip(*along, strict=True)
        own = Plan(cells[cut].shape, plan.axes, tuple(axes[at] for at in plan.axes))
        block = Block(source, target, own, plan.pooled_shape)
        parts.append((target, any(is_begun), *pool_block(cells[cut], call, block)))
    box = np.empty((1,) * cells.ndim, object)
    box[(0,) * cells.ndim] = parts
    return box


def _merged(call: Call, a: Pooled, b: Pooled) -> Pooled:
    """Merge two partial maxima of the same windows, by pooling them as pairs.

    That keeps the usual rules: NaN wins, and the lower index wins a tie.
    """
    stack = np.ma.stack if dtypes.is_masked(a[0]) else np.stack
    values, indices = stack([a[0], b[0]]), None
    if a[1] is not None and b[1] is not None:
        indices = np.stack([a[1], b[1]])
        rising = indices.argsort(axis=0)  # Sort by index, since the first of equal values wins.
        values, indices = (np.take_along_axis(one, rising, 0) for one in (values, indices))
    pairs = Plan(values.shape, (0,), (Axis(2, 1, 2, 2),))
    winners, which = dispatch.run(values, call.on(values, pairs))
    if indices is None or which is None:
        return winners[0], None
    return winners[0], np.take_along_axis(indices, which, 0)[0]
