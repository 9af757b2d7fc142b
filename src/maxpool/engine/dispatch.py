"""Pool a NumPy array: choose compiled code or NumPy, and handle masks, `out` and empty windows."""

from __future__ import annotations

from functools import partial
from math import prod
from typing import Any

import numpy as np

from .. import dtypes, limits, settings
from ..maxima import whole_indices
from . import numpy as numpy_backend
from . import passes
from .bounds import window_bounds
from .caches import PREPARED
from .call import Call
from .passes import Job, Pooled
from .policy import Cost, Route

# A call with more segments than this is not cached, since the cache would keep its array of segment
# edges in memory.
_MOST_CACHED_SEGMENTS = 2048


def run(x: np.ndarray, call: Call, out: np.ndarray | None = None) -> Pooled:
    """Pool a plain or masked array of `call.plan.shape`. The results keep its memory order."""
    call = call.on(x, call.plan)
    job = prepare(x, call)
    return job(x, None) if out is None else run_into(out, job, x, call)


def prepare(x: np.ndarray, call: Call) -> Job:
    """Prepare a job that can be reused for any array with the class, dtype and layout of `x`."""
    return partial(_pool_masked, call) if dtypes.is_masked(x) else _cached(call)


def _cached(call: Call) -> Job:
    if (segments := call.plan.segments) and segments.length > _MOST_CACHED_SEGMENTS:
        return _prepare(call)
    key = call, settings.fingerprint()
    return PREPARED.get(key) or PREPARED.keep(key, _prepare(call))


def _prepare(call: Call) -> Job:
    plan, cells = call.plan, prod(call.plan.shape)
    call = call._replace(threads=call.threads or settings.default_threads())
    settings.backend()  # Reject a bad MAXPOOL_BACKEND even if there is nothing to pool.
    if prod(plan.out_shape) > cells or cells == 0 or 0 in call.strides:
        limits.check_fits(plan.out_shape, call.result_bytes, "check the padding or size")
    segments = plan.segments
    ready = segments.covered if segments else all(axis.always_occupied for axis in plan.windows)
    if cells == 0 or 0 in plan.out_shape or not ready:
        return partial(_pool_with_empty_windows, call)
    # Take the bound `__call__` method, which Python calls faster than it calls the object.
    job = Route(Cost.of(call), partial(_compiled, call), partial(_on_numpy, call)).__call__
    if segments and (empty := np.flatnonzero(segments.edges[1:] == segments.edges[:-1])).size:
        return partial(_pool_with_empty_segments, call, empty, job)
    return job


def _pool_with_empty_segments(call: Call, numbers: np.ndarray, job: Job, *arrays: Any) -> Pooled:
    """Run `job`, then fill in the empty segments, for which the back ends write garbage."""
    values, indices = job(*arrays)
    empty = (slice(None),) * call.plan.axes[0] + (numbers,)
    values[empty] = call.empty_value
    if indices is not None:
        indices[empty] = -1
    return values, indices


def _compiled(call: Call) -> Job | None:
    from .cpu import job

    return job.prepare(call)


def _on_numpy(call: Call, x: np.ndarray, _: object, mask: np.ndarray | None = None) -> Pooled:
    return numpy_backend.pool(x, call, mask)


def run_into(out: Any, job: Job, x: np.ndarray, call: Call) -> Pooled:
    """Run the prepared pooling function `job` on `x`, and put the pooled values in the array `out`.

    If `job` cannot write to `out` directly, its result is copied there.
    """
    _check_out(out, call)
    values, indices = job(x, out if type(out) in (np.ndarray, np.memmap) else None)
    if values is not out:
        out[...] = values
    if dtypes.is_masked(values) and not dtypes.is_masked(out):
        return np.ma.MaskedArray(out, np.ma.getmask(values)), indices
    return out, indices


def _check_out(out: Any, call: Call) -> None:
    shape, dtype = call.plan.out_shape, call.result_dtype
    error: type[Exception] = ValueError
    if not isinstance(out, np.ndarray):
        error, problem = TypeError, f"is a {type(out).__name__}"
    elif out.shape != shape or out.dtype != dtype:
        problem = f"has type {out.dtype} and shape {out.shape}"
    elif not out.flags.writeable:
        problem = "is read-only"
    else:
        return
    raise error(f"out {problem}; give a writable {dtype.name} array of shape {shape}")


def _pool_masked(call: Call, x: Any, _: object) -> Pooled:
    data, mask = np.asarray(x), x._mask if x._mask.ndim else None
    values, positions = _cached(call.on(data, call.plan, mask))(data, None, mask)
    return masked_like(x, values, _emptiness(call, values, positions, x)), positions


def masked_like(x: Any, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Make a masked array of `values` and `mask`, with the fill value of the masked array `x`."""
    result = np.ma.MaskedArray(values, mask)
    if x._fill_value is not None:  # Reading the public `fill_value` would set it as a side effect.
        with np.errstate(over="ignore"):  # NumPy's default fill value overflows float16.
            result.fill_value = x.fill_value
    return result


def _emptiness(call: Call, values: np.ndarray, positions: Any, x: np.ndarray) -> np.ndarray:
    """Return a boolean array that is True for each window whose cells are all masked or nodata."""
    # Compare values with the fill value as unsigned integers, since NumPy compares float16 slowly.
    bits, marker = f"u{values.itemsize}", np.array(call.each_extreme[-1].empty_value, values.dtype)
    empty = positions < 0 if call.positions == "indices" else values.view(bits) == marker.view(bits)
    # A window's true maximum may equal the fill value of empty windows. Pooling the mask finds the
    # windows that really are empty. That is done only if the fill value occurs, which is rare.
    if not (call.nodata_bits or call.positions == "indices") and empty.any():
        only_mask = call._replace(extreme="min", positions="")
        empty[...] = run(np.ma.getmaskarray(x), only_mask)[0]
    return empty


def _pool_with_empty_windows(call: Call, x: np.ndarray, _: object, mask: Any = None) -> Pooled:
    """Fill in the windows that lie wholly in the padding, and pool only the others."""
    if call.extreme == "minmax":
        each = [_pool_with_empty_windows(one, x, None, mask) for one in call.each_extreme]
        return passes.together(each)
    plan, nowhere = call.plan, -1 if call.positions == "indices" else 0
    values = np.full_like(x, call.empty_value, call.result_dtype, shape=plan.out_shape)
    positions = None
    if call.positions:
        positions = np.full_like(x, nowhere, call.position_dtype, shape=plan.out_shape)
    block = plan.block([axis.occupied() for axis in plan.every_axis]) if values.size else None
    if block is None or 0 in block.plan.out_shape:
        return values, positions
    part, mask, stepped_over = x[block.source], None if mask is None else mask[block.source], []
    inner = call.on(part, block.plan, mask)
    if all(axis.always_occupied for axis in block.plan.windows):
        values[block.target], found = _cached(inner)(part, None, mask)
    else:  # The dilation exceeds the axis's length, so each window holds one cell or none.
        values[block.target], found = numpy_backend.pool(part, inner, mask)
        for at, axis in zip(plan.axes, block.plan.windows, strict=True):
            first, last = window_bounds(axis)
            stepped_over.append((slice(None),) * at + (first > last,))
    if positions is not None and found is not None:
        positions[block.target] = whole_indices(found, block) if nowhere else found
    for where in stepped_over:
        values[block.target][where] = call.empty_value
        if positions is not None:
            positions[block.target][where] = nowhere
    return values, positions
