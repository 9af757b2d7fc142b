"""The backward pass of max pooling: add each window's gradient to the cell that held its maximum.

Each input cell is summed by one thread, in window order, so the result is deterministic. The
`scatter` kernel adds one gradient at a time at its argmax position. The `gather` kernel is for
channels-last data: it visits each input pixel and collects from the windows that contain it, a
vector of channels at a time.
"""

from __future__ import annotations

from functools import partial
from math import prod

import numpy as np

from .... import dtypes
from ....geometry import Axis, Plan, ceil_div
from ...call import Call
from ...llvm.vector import Type
from ..runtime.launch import Launch, Work, host
from . import gather, scatter
from .sums import Sums

_PER_THREAD = 128 << 10  # Use one more thread for every this many bytes of the result.
# The most cells that a window may have if each argmax is stored as an offset within its window. The
# kernels use that offset as an index into a lookup table, or hold it in 16 bits.
_MOST_TAPS = 1 << 16


def prepare(call: Call, channels: int) -> Launch | None:
    """Prepare a kernel that computes the input's gradient from the output's, or return None.

    None means that no kernel supports the call. All arrays must be contiguous, with `channels`
    interleaved values for each pixel. The pooled axes must be the last axes of `call.plan`.
    """
    target, plan, dtype = host(), call.plan, call.dtype
    if dtype == np.float16 and not target.traits.native_half:
        return None
    occupied = all(axis.always_occupied for axis in plan.windows)
    if call.positions == "offsets" and (plan.taps > _MOST_TAPS or not occupied):
        return None
    images = prod(plan.shape) // (prod(plan.pooled_shape) * channels)
    written, most_threads = prod(plan.shape) * dtype.itemsize, call.threads or 1
    count = min(most_threads, ceil_div(written, _PER_THREAD))
    sums = Sums(
        stored=Type("u", dtype.itemsize * 8),
        bfloat16=dtypes.is_bfloat16(dtype),
        position=Type("u", call.position_dtype.itemsize * 8),
        overlapping=_overlaps(plan),
    )
    how = gather.offer(plan, sums, channels) if occupied else None
    how = how or scatter.offer(plan, sums, channels, ceil_div(count, images))
    define = partial(how.define, sums, *how.variant)
    work = Work((how.define, sums, how.variant), define, how.sizes, images * how.units, written)
    return Launch(work, most_threads, call.openmp_library)


def _overlaps(plan: Plan) -> bool:
    """Return whether a cell may lie in two windows."""
    return any(
        axis.length > 1 and (not isinstance(axis, Axis) or axis.span > axis.stride)
        for axis in plan.windows
    )
