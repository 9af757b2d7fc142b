"""Prepare and cache a filter for its arguments, and run it into the requested output."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import settings
from ..engine.caches import PREPARED, exact_key
from ..engine.call import Extreme
from . import arguments, filtering
from .arguments import Window
from .borders import Reach
from .filtering import Filter, Job


def run(
    extreme: Extreme, input: Any, output: Any, cval: Any, check: Callable[..., Window], *given: Any
) -> np.ndarray:
    """Run a maximum or minimum filter, and cache its preparation for later calls.

    `check(ndim, *given)` validates the window's arguments, and returns the `Window`.
    """
    x = arguments.checked_input(input)
    out = arguments.checked_output(output, x)
    dtype = None if out is None else out.dtype
    exact = exact_key((extreme, cval, given, None if out is None else out.dtype.str))
    key = exact, check, x.shape, x.strides, x.dtype, settings.fingerprint()
    if (job := PREPARED.get(key)) is None:
        job = _prepare(extreme, x, check(x.ndim, *given), cval, dtype)
        if exact is not None:
            PREPARED.keep(key, job)
    if out is None:
        return job(x, None)
    fits = out.dtype == x.dtype and x.dtype.isnative and out.flags.c_contiguous
    result = job(x, out if fits and not np.may_share_memory(x, out) else None)
    if result is not out:
        _cast_into(out, result)
    return out


def _prepare(extreme: Extreme, x: np.ndarray, window: Window, cval: Any, wanted: Any) -> Job:
    """Prepare the job that filters arrays like `x`. `wanted` is the output's dtype, or None."""
    reaches, footprint = window
    if reaches:
        fill = arguments.cval_in(arguments.number_type("input", x.dtype), cval)
    if reaches and wanted is not None:
        whole = arguments.number_type("output", wanted).kind in "iu"
        if whole and not np.can_cast(x.dtype, wanted) and footprint is None and len(reaches) > 1:
            # SciPy filters one axis at a time, and casts to the output dtype after the first axis.
            # A value that overflows in that cast changes the later maxima, so cast at the same
            # point.
            first, *rest = reaches.items()
            job = _prepare(extreme, x, Window(dict([first])), cval, None)

            def in_two_steps(x: np.ndarray, _: Any) -> np.ndarray:
                cast = _cast_into(np.empty_like(x, wanted), job(x, None))
                return _prepare(extreme, cast, Window(dict(rest)), cval, None)(cast, None)

            return in_two_steps
    if not x.size or not any(reach.halo for reach in reaches.values()):
        return lambda x, _: x.astype(x.dtype.newbyteorder("="))
    every_axis = [reaches.get(axis) or Reach() for axis in range(x.ndim)]
    return filtering.prepare(x, Filter(extreme, every_axis, footprint, fill))


def _cast_into(out: np.ndarray, result: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        out[...] = result
    return out
