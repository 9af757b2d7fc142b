"""The public pooling functions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from .arguments import Axes, Ints, Padding, flag
from .engine.request import Request
from .hints import gives_maxima, gives_numpy_maxima, gives_numpy_values, gives_values
from .maxima import Maxima
from .routing import pool, pool_segments

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray
    from typing_extensions import Unpack

    from .engine.call import Positions
    from .hints import Cell, Options


@gives_values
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
    """Return the largest value of each window, in the type of `x`.

    >>> max_pool([[1, 3, 2, 0], [4, 6, 5, 1]], 2).tolist()
    [[6, 5]]

    Args:
        x: An array of numbers: NumPy (plain or masked), Dask, xarray, pandas, PyTorch, CuPy, or
            nested lists.
        window: The window's size, as an int or one for each pooled axis.
        stride: The distance between windows; by default `window`.
        padding: Cells added at the edges, which never win: an int, an int or a (before, after)
            pair for each pooled axis, or "valid", "same" or "same_lower".
        dilation: The distance between a window's cells.
        ceil_mode: Keep the partial windows at the far edges.
        axes: The axes to pool, in increasing order; by default the last `len(window)`, or the
            last two for an int `window`. A DataArray's default pair is its map's, if it has one.
        nodata: Skip cells of this value, and NaN. Without it NaN wins, except in xarray's and
            pandas' arrays, where it means that a value is missing.
        out: An array of the result's shape and type to write into.
        threads: The most threads to use; by default `MAXPOOL_NUM_THREADS`, else every core.
    """
    request = "max", "", window, stride, padding, dilation, ceil_mode, axes, nodata, threads
    return pool(x, request, out)


@gives_values
def min_pool(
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
    """Return the smallest value of each window. The arguments are `max_pool`'s; NaN still wins.

    >>> min_pool([[1, 3, 2, 0], [4, 6, 5, 1]], 2).tolist()
    [[1, 0]]
    """
    request = "min", "", window, stride, padding, dilation, ceil_mode, axes, nodata, threads
    return pool(x, request, out)


@gives_maxima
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
    compact: bool = False,
) -> Maxima:
    """Return the largest value of each window, and where it is. The arguments are `max_pool`'s.

    >>> found = argmax_pool([[1, 3, 2, 0], [4, 6, 5, 1]], 2)
    >>> found.indices.tolist(), [c.tolist() for c in found.coords]
    ([[5, 6]], [[[1, 1]], [[1, 2]]])

    Of equal values the first in row-major order wins. An empty window has index -1. With
    `compact`, only the narrow `offsets` are written, and the other forms follow on demand.
    """
    positions: Positions = "offsets" if flag("compact", compact) else "indices"
    request = "max", positions, window, stride, padding, dilation, ceil_mode, axes, nodata, threads
    return pool(x, request)


@gives_maxima
def argmin_pool(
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
    compact: bool = False,
) -> Maxima:
    """Return the smallest value of each window, and where it is. See `argmax_pool`.

    >>> argmin_pool([[1, 3, 2, 0], [4, 6, 5, 1]], 2, compact=True).offsets.tolist()
    [[0, 1]]
    """
    positions: Positions = "offsets" if flag("compact", compact) else "indices"
    request = "min", positions, window, stride, padding, dilation, ceil_mode, axes, nodata, threads
    return pool(x, request)


@overload
def minmax_pool(
    x: NDArray[Cell],
    window: Ints,
    stride: Ints | None = None,
    *,
    positions: Literal[False] = False,
    **options: Unpack[Options],
) -> tuple[NDArray[Cell], NDArray[Cell]]: ...
@overload
def minmax_pool(
    x: NDArray[Cell],
    window: Ints,
    stride: Ints | None = None,
    *,
    positions: Literal[True],
    **options: Unpack[Options],
) -> tuple[Maxima[NDArray[Cell]], Maxima[NDArray[Cell]]]: ...
@overload
def minmax_pool(
    x: Any,
    window: Ints,
    stride: Ints | None = None,
    *,
    positions: Literal[True],
    **options: Unpack[Options],
) -> tuple[Maxima, Maxima]: ...
@overload
def minmax_pool(
    x: Any,
    window: Ints,
    stride: Ints | None = None,
    *,
    positions: bool = False,
    **options: Unpack[Options],
) -> tuple[Any, Any]: ...
def minmax_pool(
    x: Any,
    window: Ints,
    stride: Ints | None = None,
    *,
    positions: bool = False,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    axes: Axes | None = None,
    nodata: float | None = None,
    threads: int | None = None,
) -> tuple[Any, Any]:
    """Return each window's smallest and largest value, reading the input from memory only once.

    >>> [part.tolist() for part in minmax_pool([1, 5, 2, 4, 3, 0], 3)]
    [[1, 0], [5, 4]]

    With `positions` they are `Maxima`. The other arguments are `max_pool`'s.
    """
    kind: Positions = "indices" if flag("positions", positions) else ""
    request = "minmax", kind, window, stride, padding, dilation, ceil_mode, axes, nodata, threads
    return pool(x, request)


@gives_numpy_values
def adaptive_max_pool(
    x: Any,
    size: Ints,
    *,
    axes: Axes | None = None,
    nodata: float | None = None,
    threads: int | None = None,
) -> np.ndarray:
    """Pool to the output `size`. Output i of m covers inputs floor(i·n/m) up to ceil((i+1)·n/m).

    >>> adaptive_max_pool([1, 5, 2, 4, 3], 2).tolist()
    [5, 4]

    `size` picks axes as `max_pool`'s `window` does; the other arguments are the same.
    """
    return pool(x, Request.adaptively("max", "", size, axes, nodata, threads))


@gives_numpy_values
def adaptive_min_pool(
    x: Any,
    size: Ints,
    *,
    axes: Axes | None = None,
    nodata: float | None = None,
    threads: int | None = None,
) -> np.ndarray:
    """Pool to the output `size`, keeping the smallest values. See `adaptive_max_pool`.

    >>> adaptive_min_pool([1, 5, 2, 4, 3], 2).tolist()
    [1, 2]
    """
    return pool(x, Request.adaptively("min", "", size, axes, nodata, threads))


@gives_numpy_maxima
def adaptive_argmax_pool(
    x: Any,
    size: Ints,
    *,
    axes: Axes | None = None,
    nodata: float | None = None,
    threads: int | None = None,
) -> Maxima:
    """Return the maxima of `adaptive_max_pool`, and where each one is.

    >>> adaptive_argmax_pool([1, 5, 2, 4, 3], 2).indices.tolist()
    [1, 3]
    """
    return pool(x, Request.adaptively("max", "indices", size, axes, nodata, threads))


@gives_numpy_maxima
def adaptive_argmin_pool(
    x: Any,
    size: Ints,
    *,
    axes: Axes | None = None,
    nodata: float | None = None,
    threads: int | None = None,
) -> Maxima:
    """Return the minima of `adaptive_min_pool`, and where each one is.

    >>> adaptive_argmin_pool([1, 5, 2, 4, 3], 2).indices.tolist()
    [0, 2]
    """
    return pool(x, Request.adaptively("min", "indices", size, axes, nodata, threads))


@gives_values
def segment_max_pool(
    x: Any,
    edges: ArrayLike | str,
    *,
    axis: int | str = 0,
    nodata: float | None = None,
    threads: int | None = None,
) -> Any:
    """Return the largest value of each segment `edges[i]:edges[i + 1]` along `axis`.

    >>> segment_max_pool([1, 5, 2, 4, 3], [0, 2, 2, 5], nodata=-9).tolist()
    [5, -9, 4]

    `edges` must never decrease, and must lie between 0 and the axis's length. For a DataArray,
    `axis` may be a name, and `edges` a frequency that `resample` takes, such as "MS". The other
    arguments are `max_pool`'s.
    """
    return pool_segments(x, "max", "", edges, axis, nodata, threads)


@gives_values
def segment_min_pool(
    x: Any,
    edges: ArrayLike | str,
    *,
    axis: int | str = 0,
    nodata: float | None = None,
    threads: int | None = None,
) -> Any:
    """Return the smallest value of each segment. The arguments are `segment_max_pool`'s.

    >>> segment_min_pool([1, 5, 2, 4, 3], [0, 2, 5]).tolist()
    [1, 2]
    """
    return pool_segments(x, "min", "", edges, axis, nodata, threads)


@gives_maxima
def segment_argmax_pool(
    x: Any,
    edges: ArrayLike | str,
    *,
    axis: int | str = 0,
    nodata: float | None = None,
    threads: int | None = None,
) -> Maxima:
    """Return each segment's largest value and its index along `axis`, or -1 if it is empty.

    >>> segment_argmax_pool([1, 5, 2, 4, 3], [0, 2, 2, 5]).indices.tolist()
    [1, -1, 3]

    For a DataArray, the result's `labels` hold the winners' dates.
    """
    return pool_segments(x, "max", "indices", edges, axis, nodata, threads)


@gives_maxima
def segment_argmin_pool(
    x: Any,
    edges: ArrayLike | str,
    *,
    axis: int | str = 0,
    nodata: float | None = None,
    threads: int | None = None,
) -> Maxima:
    """Return each segment's smallest value and its index along `axis`, or -1 if it is empty.

    >>> segment_argmin_pool([1, 5, 2, 4, 3], [0, 2, 5]).indices.tolist()
    [0, 2]
    """
    return pool_segments(x, "min", "indices", edges, axis, nodata, threads)
