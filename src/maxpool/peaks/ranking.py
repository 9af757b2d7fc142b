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
    background: Any = None  # the mean of the ring of cells around the peak
    excess: Any = None  # the peak's height above `background`
    deviation: Any = None  # the standard deviation of the ring of cells around the peak
    contrast: Any = None

    @property
    def size(self) -> int:
        return len(self.indices)

    @property
    def heights(self) -> np.ndarray:
        """The peaks' smoothed values if the search smooths, and otherwise their own values.

        Peaks are found in these values, and the threshold applies to them.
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
    """Return the indices of the `count` lowest `keys` in each group, sorted by group and then key.

    Equal keys are ordered by `ties`, and NaN comes last.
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
    # Sort by `keys` alone, and then reorder only the equal keys by `ties`. That is much faster than
    # a `lexsort` of both.
    order = np.argsort(keys)
    in_order, is_tied = keys[order], np.zeros(len(order), bool)
    is_tied[1:] = ~(in_order[:-1] < in_order[1:])
    if is_tied.any():
        is_tied[:-1] |= is_tied[1:]
        tied = order[is_tied]
        tied = tied[np.argsort(ties[tied])]
        order[is_tied] = tied[np.argsort(keys[tied], kind="stable")]
    return order


def ranked(peaks: Peaks, query: Query) -> Peaks:
    """Sort the peaks with the strongest first, and keep the first `query.top`.

    Ties go to the peak with the lower flat index. If `query.per` names axes, such as time, then
    `query.top` peaks are kept for each index along those axes.
    """
    if query.most_repeats > 1:
        peaks = _without_repeats(peaks)
    items = query.number_along(query.per, peaks.indices) if query.per else None
    return peaks.take(lowest_first(peaks.sort_key, peaks.indices, query.top, items))


def _without_repeats(peaks: Peaks) -> Peaks:
    """Of the peaks that are listed at the same cell, keep only the strongest.

    Smoothing causes such duplicates, since it moves each peak to the largest cell in its window.
    """
    ties = [column for column in (peaks.background, -peaks.heights) if column is not None]
    order = np.lexsort((*ties, peaks.sort_key, peaks.indices))
    return peaks.take(order[np.diff(peaks.indices[order], prepend=-1) > 0])


def shortlisted(peaks: Peaks, query: Query) -> Peaks:
    """Keep only the strongest `query.top` of a partial list of peaks, to save memory.

    A shorter list is returned as it is, unsorted.
    """
    return peaks if query.top is None or peaks.size < query.top else ranked(peaks, query)
