"""Hold lists of peaks, and sort them with the strongest first."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .. import dtypes
from .query import Query


class Peaks(NamedTuple):
    """A table of peaks, with one array for each column.

    Columns that the search does not give are None.
    """

    values: np.ndarray
    indices: np.ndarray  # flat indices in the whole array
    smoothed: Any = None
    background: Any = None  # the ring's mean
    excess: Any = None  # the peak's height above the ring's mean
    deviation: Any = None  # the ring's standard deviation
    contrast: Any = None

    @property
    def size(self) -> int:
        return len(self.indices)

    @property
    def heights(self) -> np.ndarray:
        """The values that were searched and that a threshold applies to: the smoothed ones,
        if any.
        """
        return self.values if self.smoothed is None else self.smoothed

    @property
    def sort_key(self) -> np.ndarray:
        """A key for each peak that sorts the strongest first."""
        strengths = self.heights if self.contrast is None else self.contrast
        if not dtypes.is_float(strengths.dtype):
            return ~strengths
        return -strengths if strengths.itemsize > 2 else -strengths.astype(np.float32)

    def take(self, which: Any) -> Peaks:
        return Peaks._make([None if column is None else column[which] for column in self])


def no_peaks(dtype: np.dtype, query: Query) -> Peaks:
    """Return an empty table of peaks with the columns of the query's result."""
    smoothed = None if query.square is None else np.empty(0)
    figures = None if query.ring is None else np.empty(0)
    return Peaks(np.empty(0, dtype), np.empty(0, np.int64), smoothed, figures, contrast=figures)


def joined(lists: Iterable[Peaks]) -> Peaks:
    """Concatenate one or more tables of peaks.

    Those that are not empty must have the same columns.
    """
    lists = list(lists)
    filled = [peaks for peaks in lists if peaks.size] or lists[:1]
    if len(filled) == 1:
        return filled[0]
    columns = zip(*filled, strict=True)
    return Peaks._make([None if parts[0] is None else np.concatenate(parts) for parts in columns])


def lowest_first(
    keys: np.ndarray, ties: np.ndarray, count: int | None, groups: np.ndarray | None = None
) -> np.ndarray:
    """Return the positions of the `count` lowest keys of each group, group by group.

    Equal keys come in the order of their `ties`, and NaN comes last.
    """
    if groups is not None and len(groups) and (groups != groups[0]).any():
        order = lowest_first(keys, ties, None)
        narrow = groups.astype(np.min_scalar_type(groups.max()))  # Narrow integers sort faster.
        order = order[np.argsort(narrow[order], kind="stable")]
        if count is None or count >= len(order):
            return order
        is_kept, groups = np.ones(len(order), bool), narrow[order]
        is_kept[count:] = groups[count:] != groups[: len(order) - count]
        return order[is_kept]
    if count is not None and count < len(keys):
        low = np.flatnonzero(~(keys > np.partition(keys, count)[count]))
        return low[lowest_first(keys[low], ties[low], None)[:count]]
    order = np.argsort(keys)  # much faster than `lexsort`, which only ties need
    in_order, is_tied = keys[order], np.zeros(len(order), bool)
    is_tied[1:] = ~(in_order[:-1] < in_order[1:])
    if is_tied.any():
        is_tied[:-1] |= is_tied[1:]
        tied = order[is_tied]
        tied = tied[np.argsort(ties[tied])]
        order[is_tied] = tied[np.argsort(keys[tied], kind="stable")]
    return order


def ranked(peaks: Peaks, query: Query) -> Peaks:
    """Sort the peaks by strength and then by index, and keep the first `top` for each item
    of `per`.
    """
    if query.most_repeats > 1:
        peaks = _without_repeats(peaks)
    items = query.number_along(query.per, peaks.indices) if query.per else None
    return peaks.take(lowest_first(peaks.sort_key, peaks.indices, query.top, items))


def _without_repeats(peaks: Peaks) -> Peaks:
    """Keep only the strongest of the peaks whose smoothing squares have the same largest cell."""
    ties = [column for column in (peaks.background, -peaks.heights) if column is not None]
    order = np.lexsort((*ties, peaks.sort_key, peaks.indices))
    return peaks.take(order[np.diff(peaks.indices[order], prepend=-1) > 0])


def shortlisted(peaks: Peaks, query: Query) -> Peaks:
    """Cut a partial list of peaks to those that may be in the result.

    A list shorter than `top` is not sorted.
    """
    return peaks if query.top is None or peaks.size < query.top else ranked(peaks, query)
