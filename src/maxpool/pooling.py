"""The public pooling functions."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from . import dispatch
from .adapters import adapter_for
from .arguments import Ints, Padding, adaptive_plan, window_plan
from .dtypes import as_numbers
from .geometry import Plan
from .maxima import Maxima

Axes = int | str | Sequence[Hashable]


def max_pool(
    x: Any,
    window: Ints,
    stride: Ints | None = None,
    *,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    axes: Axes | None = None,
    nodata: float | None = None,
    out: np.ndarray | None = None,
    threads: int | None = None,
) -> Any:
    """The largest value of each window, in the type of `x`.

    >>> max_pool([[1, 3, 2, 0], [4, 6, 5, 1]], 2).tolist()
    [[6, 5]]

    Args:
        x: An array of numbers: NumPy (plain or masked), Dask, xarray, or nested lists.
        window: The window's size, as an int or one for each pooled axis.
        stride: The distance between windows; by default `window`.
        padding: Cells added at the edges, which never win: an int, an int or a (before, after)
            pair for each pooled axis, or "valid", "same" or "same_lower".
        dilation: The distance between a window's cells.
        ceil_mode: Keep the partial windows at the far edges.
        axes: The axes to pool, in increasing order; by default the last `len(window)`, or the
            last two for an int `window`.
        nodata: Skip cells of this value, and NaN. Without it NaN wins.
        out: An array of the result's shape and type to write into.
        threads: The most threads to use; by default `MAXPOOL_NUM_THREADS`, else every core.
    """
    if type(x) is not np.ndarray:
        if adapter := adapter_for(x):
            return adapter(
                x, window, stride, padding=padding, dilation=dilation, ceil_mode=ceil_mode,
                axes=axes, nodata=nodata, out=out, threads=threads, positions=False,
            )  # fmt: skip
        x = as_numbers(x)
    plan = _plan(window_plan, x.shape, window, stride, padding, dilation, ceil_mode, axes)
    return dispatch.pool(x, plan, nodata=nodata, out=out, threads=threads)[0]


def argmax_pool(
    x: Any,
    window: Ints,
    stride: Ints | None = None,
    *,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    axes: Axes | None = None,
    nodata: float | None = None,
    threads: int | None = None,
) -> Maxima:
    """The largest value of each window, and where it is. The arguments are `max_pool`'s.

    >>> found = argmax_pool([[1, 3, 2, 0], [4, 6, 5, 1]], 2)
    >>> found.indices.tolist(), [c.tolist() for c in found.coords]
    ([[5, 6]], [[[1, 1]], [[1, 2]]])

    Of equal values the first in row-major order wins. An empty window has index -1.
    """
    if type(x) is not np.ndarray:
        if adapter := adapter_for(x):
            return adapter(
                x, window, stride, padding=padding, dilation=dilation, ceil_mode=ceil_mode,
                axes=axes, nodata=nodata, out=None, threads=threads, positions=True,
            )  # fmt: skip
        x = as_numbers(x)
    plan = _plan(window_plan, x.shape, window, stride, padding, dilation, ceil_mode, axes)
    return _maxima(x, plan, nodata, threads)


def adaptive_max_pool(
    x: Any,
    size: Ints,
    *,
    axes: Ints | None = None,
    nodata: float | None = None,
    threads: int | None = None,
) -> np.ndarray:
    """Pool to a given `size`: cell i of m covers [floor(i·n/m), ceil((i+1)·n/m)) of n.

    >>> adaptive_max_pool([1, 5, 2, 4, 3], 2).tolist()
    [5, 4]

    `size` picks axes as `max_pool`'s `window` does; the other arguments are the same.
    """
    x = as_numbers(x)
    plan = _plan(adaptive_plan, x.shape, size, axes)
    return dispatch.pool(x, plan, nodata=nodata, threads=threads)[0]


def adaptive_argmax_pool(
    x: Any,
    size: Ints,
    *,
    axes: Ints | None = None,
    nodata: float | None = None,
    threads: int | None = None,
) -> Maxima:
    """`adaptive_max_pool` with each maximum's position.

    >>> adaptive_argmax_pool([1, 5, 2, 4, 3], 2).indices.tolist()
    [1, 3]
    """
    x = as_numbers(x)
    return _maxima(x, _plan(adaptive_plan, x.shape, size, axes), nodata, threads)


def _maxima(x: np.ndarray, plan: Plan, nodata: float | None, threads: int | None) -> Maxima:
    values, indices = dispatch.pool(x, plan, positions=True, nodata=nodata, threads=threads)
    return Maxima(values, indices, plan.pooled_shape)


def _plan(make: Callable[..., Plan], *arguments: Any) -> Plan:
    """`make(*arguments)`, remembered, because checking them costs more than a small call."""
    try:
        plan, first_seen = _remembered_plan(make, *arguments)
    except TypeError:  # a list cannot be a key; a real TypeError is raised again
        return make(*arguments)
    # (2.0, 2) and (2, 2) are one key, but only one of them is a window.
    for i, types in first_seen:
        if _types(arguments[i]) != types:
            return make(*arguments)
    return plan


@lru_cache(maxsize=512, typed=True)
def _remembered_plan(make: Callable[..., Plan], *arguments: Any) -> tuple[Plan, list[Any]]:
    tuples = [(i, _types(a)) for i, a in enumerate(arguments) if i and isinstance(a, tuple)]
    return make(*arguments), tuples


def _types(items: tuple[Any, ...]) -> list[Any]:
    return [_types(item) if type(item) is tuple else type(item) for item in items]
