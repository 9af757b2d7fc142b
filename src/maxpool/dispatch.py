"""A plan and an array in; the back end chosen; values and indices out."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import dtypes, limits
from .arguments import whole_number
from .backends import numpy as numpy_backend
from .backends.passes import Pooled
from .backends.skipping import pool_valid
from .geometry import Plan
from .maxima import whole_indices


def pool(
    x: np.ndarray,
    plan: Plan,
    *,
    positions: bool = False,
    nodata: Any = None,
    out: np.ndarray | None = None,
    threads: int | None = None,
    one_off: bool = False,
) -> Pooled:
    """Pool a plain or masked array of `plan.shape`.

    The results keep the memory order of `x`. `one_off` says that the process will end without
    another call like this one, so that a compile has to repay itself at once.
    """
    dtype = dtypes.result_dtype(x.dtype)
    nodata = dtypes.checked_nodata(dtype, nodata)
    if threads is not None:
        whole_number("threads", threads, 1)
    limits.check_fits(plan.out_shape, dtype.itemsize + 8 * positions, "check padding and size")
    x = x.astype(dtype, copy=False)
    if dtypes.is_masked(x):
        data, valid = np.ma.getdata(x), ~np.ma.getmaskarray(x)
        if nodata is not None:
            valid &= dtypes.has_data(data, nodata)
        values, indices, empty = pool_valid(
            data, valid, nodata, lambda a: pool(a, plan, positions=positions)
        )
        return np.ma.MaskedArray(values, empty), indices
    values = np.full(plan.out_shape, dtypes.empty_value(dtype, nodata), dtype)
    indices = np.full(plan.out_shape, -1, np.int64) if positions else None
    block = plan.block([a.occupied() for a in plan.every_axis]) if values.size and x.size else None
    if block and 0 not in block.plan.out_shape:
        v, i = numpy_backend.pool(x[block.source], block.plan, positions, nodata)
        values[block.target] = v
        if indices is not None and i is not None:
            indices[block.target] = whole_indices(i, block)
        for at, axis in zip(plan.axes, plan.windows, strict=True):
            first, last = numpy_backend.window_bounds(axis)
            where = (slice(None),) * at + (first > last,)
            values[where] = dtypes.empty_value(dtype, nodata)
            if indices is not None:
                indices[where] = -1
    if out is not None:
        out[...] = values
        values = out
    return values, indices
