"""The public functions that take the maximum or minimum of each group of labelled cells."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .hints import gives_maxima, gives_values
from .maxima import Maxima
from .routing import pool_groups

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@gives_values
def group_max_pool(
    x: Any,
    groups: ArrayLike,
    size: int | None = None,
    *,
    axis: int | str = 0,
    nodata: float | None = None,
    threads: int | None = None,
) -> Any:
    """Return the largest value of each group, in the type of `x`.

    >>> group_max_pool([1, 5, 2, 4, 3], [2, 0, 2, 0, -1], nodata=-9).tolist()
    [5, -9, 2]

    Args:
        x: An array of numbers: NumPy (plain or masked), Dask, xarray, or nested lists.
        groups: A group number for each position, in any order. Its shape is that of as many axes
            of `x` as it has, from `axis` on. A negative or masked number belongs to no group.
        size: The number of groups, which replace those axes in the result; by default the largest
            number plus one. A number from `size` up raises ValueError.
        axis: The first grouped axis. For a DataArray it may be a name.
        nodata: Skip cells of this value, and NaN. An empty group has this value, or else the
            type's lowest.
        threads: The most threads to use; by default `MAXPOOL_NUM_THREADS`, else every core.
    """
    return pool_groups(x, groups, size, "max", "", axis, nodata, threads)


@gives_values
def group_min_pool(
    x: Any,
    groups: ArrayLike,
    size: int | None = None,
    *,
    axis: int | str = 0,
    nodata: float | None = None,
    threads: int | None = None,
) -> Any:
    """Return the smallest value of each group. The arguments are `group_max_pool`'s.

    >>> group_min_pool([[1, 8], [5, 7], [2, 6]], [1, 0, 1]).tolist()
    [[5, 7], [1, 6]]
    """
    return pool_groups(x, groups, size, "min", "", axis, nodata, threads)


@gives_maxima
def group_argmax_pool(
    x: Any,
    groups: ArrayLike,
    size: int | None = None,
    *,
    axis: int | str = 0,
    nodata: float | None = None,
    threads: int | None = None,
) -> Maxima:
    """Return the largest value of each group, and where it is. See `group_max_pool`.

    >>> found = group_argmax_pool([[1, 3, 2], [4, 6, 5]], [[0, 0, 1], [0, 1, 1]])
    >>> found.values.tolist(), [c.tolist() for c in found.coords]
    ([4, 6], [[1, 1], [0, 1]])

    Positions count within the grouped axes. Of equal values the first in row-major order wins,
    and an empty group has index -1.
    """
    return pool_groups(x, groups, size, "max", "indices", axis, nodata, threads)


@gives_maxima
def group_argmin_pool(
    x: Any,
    groups: ArrayLike,
    size: int | None = None,
    *,
    axis: int | str = 0,
    nodata: float | None = None,
    threads: int | None = None,
) -> Maxima:
    """Return the smallest value of each group, and where it is. See `group_argmax_pool`.

    >>> group_argmin_pool([1, 5, 2, 4, 3], [2, 0, 2, 0, -1]).indices.tolist()
    [3, -1, 0]
    """
    return pool_groups(x, groups, size, "min", "indices", axis, nodata, threads)
