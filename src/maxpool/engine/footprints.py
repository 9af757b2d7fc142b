"""Maximum and minimum filters with a footprint of any shape, computed on the flattened array."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import prod

import numpy as np

from .. import settings
from ..geometry import Plan, row_major_steps
from .call import Call, Extreme
from .policy import Cost, Route
from .runs import Merge, loads, passes_for

MERGES = {"min": np.minimum, "max": np.maximum}

# The NumPy back end works on this many bytes at a time, to stay in cache.
_CACHED_BYTES = 128 << 10
# NumPy reads this many consecutive cells in the time that it takes to gather one cell by index. The
# estimate that decides whether to compile a kernel counts gathered cells, so the number of
# consecutive reads is divided by this.
_LOADS_PER_WORK = 32


def prepare(
    shape: tuple[int, ...],
    dtype: np.dtype,
    footprint: np.ndarray,
    extreme: Extreme,
    centre: tuple[int, ...],
) -> Callable[[np.ndarray, np.ndarray], None]:
    """Return a function `f(x, out)` that filters with `footprint` wherever it fits inside `x`.

    Both arrays must be contiguous, distinct, and of this shape and dtype. Each maximum is written
    to the cell under the footprint's `centre`. The other cells of `out` may be overwritten.
    """
    steps = row_major_steps(shape)
    start, last = (int(np.dot(cell, steps)) for cell in (centre, np.subtract(footprint.shape, 1)))
    count, passes = prod(shape) - last, passes_for(footprint, steps)
    call = Call(Plan(shape, (), ()), dtype, extreme=extreme, threads=settings.default_threads())
    cost = Cost(("footprint", dtype, extreme), count, count * loads(passes) // _LOADS_PER_WORK)
    with_numpy = partial(_with_numpy, MERGES[extreme], passes)
    route = Route(cost, partial(_compiled, call, passes, count), with_numpy)
    return lambda x, out: route(x.reshape(-1), out.reshape(-1)[start : start + count])


def _compiled(call: Call, passes: list[Merge], count: int) -> Callable[..., None]:
    from .cpu import footprints

    return footprints.prepare(call, passes, count)


def _with_numpy(merge: np.ufunc, passes: list[Merge], x: np.ndarray, out: np.ndarray) -> None:
    most = max(_CACHED_BYTES // x.itemsize, 4 * passes[0].extra)
    with np.errstate(invalid="ignore"):
        for start in range(0, out.size, most):
            count, cells, line = min(most, out.size - start), x[start:], x
            for taps, extra in passes:
                parts = [(line if in_line else cells)[at:][: count + extra] for in_line, at in taps]
                line = merge(parts[0], parts[-1])
                for part in parts[1:-1]:
                    merge(line, part, out=line)
            out[start : start + count] = line
