"""Pool a NumPy array by group: pick the back end, and handle masks and empty arrays."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from .. import dtypes, limits, settings
from ..arguments import window_plan
from . import dispatch, numpy_groups
from .caches import PREPARED
from .call import Call
from .grouping import Grouping, check_numbers
from .passes import Pooled
from .policy import Cost, Route

ADVICE = "number the groups from 0 without large gaps, as np.unique's return_inverse does"

# The NumPy back end's time for one input cell, in units of about 10 ns. It is used to decide
# whether compiling a kernel pays.
_WORK_PER_CELL = 4
# If `groups` has fewer elements than this, a second thread does not speed up finding its maximum.
_FEWEST_SHARED = 1 << 20


def run(x: np.ndarray, groups: np.ndarray, size: int | None, call: Call) -> Pooled:
    """Pool a plain or masked array by the labels `groups`, which span the axes `call.plan.axes`."""
    # Kernels check no bounds, so the shape must be checked here.
    if groups.shape != call.plan.pooled_shape:
        raise ValueError(f"groups has shape {groups.shape}, not {call.plan.pooled_shape}")
    size = count(groups, call.threads, call.openmp_library) if size is None else size
    if not dtypes.is_masked(x):
        return _run(x, groups, None, size, call)
    # Always compute indices, since only the index -1 tells an empty group from one whose result is
    # really the dtype's lowest or highest value.
    mask = np.ma.getmask(x) if np.ma.getmask(x).ndim else None
    values, indices = _run(np.asarray(x), groups, mask, size, call._replace(positions="indices"))
    assert indices is not None
    return dispatch.masked_like(x, values, indices < 0), indices if call.positions else None


def count(groups: np.ndarray, threads: int | None = None, openmp_library: str = "") -> int:
    """Return the largest group number plus one."""
    if groups.size < _FEWEST_SHARED or not groups.flags.c_contiguous:
        return max(int(groups.max()) + 1, 0) if groups.size else 0
    flat = groups.reshape(-1)
    plan = window_plan(flat.shape, _FEWEST_SHARED // 16, ceil_mode=True)
    search = Call(plan, flat.dtype, threads=threads, openmp_library=openmp_library)
    return count(dispatch.run(flat, search)[0], threads, openmp_library)


def _run(x: np.ndarray, groups: np.ndarray, mask: Any, size: int, call: Call) -> Pooled:
    call = call.on(x, call.plan, mask)
    key = Grouping, call, size, groups.dtype, settings.fingerprint()
    grouping, job = PREPARED.get(key) or PREPARED.keep(key, _prepare(call, size, groups.dtype))
    values, indices = job(x, groups, mask)
    return grouping.restored(values), None if indices is None else grouping.restored(indices)


def _prepare(call: Call, size: int, numbers: np.dtype) -> tuple[Grouping, Callable[..., Pooled]]:
    grouping = Grouping.of(call._replace(threads=call.threads or settings.default_threads()), size)
    shape, cells = (grouping.planes, size, grouping.columns), prod(call.plan.shape)
    limits.check_fits(shape, call.result_bytes, ADVICE)
    if cells == 0 or size == 0:
        return grouping, partial(_pool_nothing, grouping)
    kind = Grouping, call.dtype, call.extreme, call.positions, numbers, grouping.columns
    cost = Cost(kind, cells, cells * _WORK_PER_CELL, call.one_off)
    compile = partial(_compiled, grouping, numbers)
    return grouping, Route(cost, compile, partial(numpy_groups.pool, grouping))


def _compiled(grouping: Grouping, numbers: np.dtype) -> Callable[..., Pooled]:
    from .cpu import groups

    return groups.prepare(grouping, numbers)


def _pool_nothing(grouping: Grouping, x: np.ndarray, groups: np.ndarray, mask: Any) -> Pooled:
    check_numbers(groups, grouping.size)
    call, shape = grouping.call, (grouping.planes, grouping.size, grouping.columns)
    values = np.full(shape, call.empty_value, call.result_dtype)
    return values, np.full(shape, -1, np.int64) if call.positions else None
