"""Compute the bounds, offsets and indices of all the windows of an axis at once, with NumPy."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ..dtypes import offset_dtype
from ..geometry import AdaptiveAxis, AnyAxis, Plan
from .offsets import Taps, taps_of, to_indices, to_offsets


def _reach(axis: AnyAxis) -> int:
    """Return an upper bound on the integers that arise in computing the axis's window bounds."""
    if isinstance(axis, AdaptiveAxis):
        return axis.whole_size * (axis.whole_length + 1)
    return abs(axis.before) + axis.size + axis.span + axis.dilation + axis.stride * axis.length


def _integers(*axes: AnyAxis, taps: int = 1) -> Any:
    """Return the dtype for window arithmetic: int64, or `object` if int64 could overflow."""
    return np.int64 if max(taps, *map(_reach, axes)) < 1 << 61 else object


def window_bounds(axis: AnyAxis) -> tuple[np.ndarray, np.ndarray]:
    """Return arrays of every window's first and last cell. An empty window has first > last."""
    first, last = axis.bounds(np.arange(axis.length, dtype=_integers(axis)))
    return np.minimum(first, axis.size).astype(np.int64), np.maximum(last, -1).astype(np.int64)


def _widened(positions: np.ndarray, plan: Plan) -> tuple[np.ndarray, list[Taps]]:
    dtype = _integers(*plan.windows, taps=plan.taps)
    return positions.astype(dtype, copy=False), taps_of(plan, partial(np.arange, dtype=dtype))


def offsets_of(indices: np.ndarray, plan: Plan) -> np.ndarray:
    offsets = np.empty_like(indices, offset_dtype(plan.taps))
    offsets[...] = to_offsets(*_widened(indices, plan))
    return offsets


def indices_of(offsets: np.ndarray, plan: Plan) -> np.ndarray:
    """Convert offsets within windows to flat indices into the pooled axes.

    If every cell of a window was skipped as missing, its offset is 0 and is converted like any
    other. The caller must recognise such a window by its pooled value.
    """
    indices = np.empty_like(offsets, np.int64)
    indices[...] = to_indices(*_widened(offsets, plan))
    return indices
