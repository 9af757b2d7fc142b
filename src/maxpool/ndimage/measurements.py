"""SciPy's `maximum`, `minimum`, their positions and `extrema`, computed by group pooling."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import dtypes
from ..engine import groups as group_engine
from ..engine.call import Extreme
from ..routing import pool_groups


def maximum(input: Any, labels: Any = None, index: Any = None) -> Any:
    """Return the largest value of each labelled region.

    >>> maximum([[1, 5], [7, 2]], labels=[[1, 1], [2, 2]], index=[2, 1]).tolist()
    [7, 5]

    Args:
        input: An array of numbers.
        labels: A label for each cell. Without it, the whole array is one region.
        index: One label, for which a single number is returned, or several. A label among several
            that no cell has gives 0. By default, all positive labels together are one region.
    """
    return _Regions(input, labels, index).values("max")


def minimum(input: Any, labels: Any = None, index: Any = None) -> Any:
    """Return the smallest value of each labelled region. The arguments are `maximum`'s.

    >>> minimum([[1, 5], [7, 2]], labels=[[1, 1], [2, 2]], index=[2, 1]).tolist()
    [2, 1]
    """
    return _Regions(input, labels, index).values("min")


def maximum_position(input: Any, labels: Any = None, index: Any = None) -> Any:
    """Return where each region's first largest value is. The arguments are `maximum`'s.

    >>> maximum_position([[1, 5], [7, 2]], labels=[[1, 1], [2, 2]], index=[2, 1])
    [(1, 0), (0, 1)]
    """
    return _Regions(input, labels, index).winners("max")[1]


def minimum_position(input: Any, labels: Any = None, index: Any = None) -> Any:
    """Return where each region's first smallest value is. The arguments are `maximum`'s.

    >>> minimum_position([[1, 5], [7, 2]], labels=[[1, 1], [2, 2]], index=2)
    (1, 1)
    """
    return _Regions(input, labels, index).winners("min")[1]


def extrema(input: Any, labels: Any = None, index: Any = None) -> tuple[Any, Any, Any, Any]:
    """Return the minima, the maxima, and the positions of each. The arguments are `maximum`'s.

    >>> extrema([[1, 5], [7, 2]])[2:]
    ((0, 0), (1, 0))
    """
    regions = _Regions(input, labels, index)
    (lows, low_positions), (highs, high_positions) = regions.winners("min"), regions.winners("max")
    return lows, highs, low_positions, high_positions


class _Regions:
    """The regions that SciPy's `labels` and `index` select, renumbered as groups counted from 0."""

    def __init__(self, input: Any, labels: Any, index: Any) -> None:
        x = dtypes.as_numbers(input, "input")
        labels, index = (np.asarray(1), None) if labels is None else (np.asarray(labels), index)
        self._is_single = index is None or np.isscalar(index)
        if self._is_single:
            chosen = labels > 0 if index is None else labels == index
            groups, self._size, self._wanted = np.asarray(chosen).view(np.uint8), 2, np.array(1)
        else:
            groups, self._size, self._wanted = _numbered(labels, np.asarray(index))
        self._shape = np.broadcast_shapes(x.shape, groups.shape)
        self._x = np.atleast_1d(x if x.shape == self._shape else np.broadcast_to(x, self._shape))
        self._groups = np.broadcast_to(groups, self._x.shape)

    def values(self, extreme: Extreme) -> Any:
        return self._measured(extreme)[0][()]

    def winners(self, extreme: Extreme) -> tuple[Any, Any]:
        """Return each region's maximum or minimum, and its coordinates as a tuple."""
        values, indices = self._measured(extreme)
        if not self._shape:
            return values[()], [()] * indices.size if indices.ndim else ()
        along = (part.tolist() for part in np.unravel_index(indices.ravel(), self._shape))
        positions = list(zip(*along, strict=True))
        return values[()], positions if indices.ndim else positions[0]

    def _measured(self, extreme: Extreme) -> tuple[np.ndarray, np.ndarray]:
        """Return each wanted region's value and flat index. Both are 0 where it has no cell."""
        values, indices = self._pooled(extreme, None)
        if extreme == "min" and not self._is_single and (values != values).any():
            # With several labels, SciPy finds minima by sorting, which puts NaN last. Match that:
            # NaN is a region's minimum only if the region holds nothing else.
            others, found = self._pooled(extreme, np.nan)
            values, indices = others, np.where(found < 0, indices, found)
        if self._is_single and indices < 0:
            raise ValueError("the region holds no cell, so it has no minimum or maximum")
        return np.where(indices < 0, values.dtype.type(0), values), np.maximum(indices, 0)

    def _pooled(self, extreme: Extreme, nodata: float | None) -> tuple[np.ndarray, np.ndarray]:
        found = pool_groups(self._x, self._groups, self._size, extreme, "indices", 0, nodata, None)
        return np.asarray(found.values)[self._wanted], found.indices[self._wanted]


def _numbered(labels: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, int, np.ndarray]:
    """Renumber SciPy's `labels` as small group numbers, counted from 0.

    Return each cell's group, the number of groups, and the group of each label listed in `index`.
    """
    if labels.dtype.kind in "iu" and index.dtype.kind in "iu" and index.min(initial=0) >= 0:
        count = group_engine.count(labels)
        # If the labels are small, use them directly as group numbers. Any label in `index` that
        # exceeds all of `labels` is mapped to one extra, empty group.
        if count <= labels.size:
            return labels, count + 1, np.minimum(index.astype(np.uint64), count).astype(np.intp)
    distinct, wanted = np.unique(index, return_inverse=True)
    if not distinct.size:
        return np.full(labels.shape, -1, np.int8), 0, wanted.reshape(index.shape)
    nearest = np.minimum(np.searchsorted(distinct, labels), distinct.size - 1)
    groups = np.where(distinct[nearest] == labels, nearest, -1)
    return groups, distinct.size, wanted.reshape(index.shape)
