"""Lists of peaks, and their order."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .. import dtypes
from .query import Query


class Peaks(NamedTuple):
    values: np.ndarray
    indices: np.ndarray  # in the whole array
    background: np.ndarray | None
    contrast: np.ndarray | None
    found: int  # how many passed a threshold or a least contrast, before `top` cut the list

    def take(self, which: np.ndarray) -> Peaks:
        columns: list[Any] = [None if column is None else column[which] for column in self[:-1]]
        return Peaks._make([*columns, self.found])

    @property
    def sort_key(self) -> np.ndarray:
        """It is lowest for the strongest peak."""
        if self.contrast is not None:
            return -self.contrast
        return -self.values.astype(float) if dtypes.is_float(self.values.dtype) else ~self.values


def no_peaks(dtype: np.dtype, has_rings: bool) -> Peaks:
    background, contrast = np.empty((2, 0)) if has_rings else (None, None)
    return Peaks(np.empty(0, dtype), np.empty(0, np.int64), background, contrast, 0)


def joined(lists: Iterable[Peaks]) -> Peaks:
    *columns, found = zip(*lists, strict=True)
    whole = [None if parts[0] is None else np.concatenate(parts) for parts in columns]
    return Peaks._make([*whole, sum(found)])


def ranked(peaks: Peaks, top: int | None) -> Peaks:
    """The first `top`, by falling contrast or value, and then by index. NaN comes last."""
    if top is not None and top < len(peaks.values):
        sort_key = peaks.sort_key
        peaks = peaks.take(np.flatnonzero(~(sort_key > np.partition(sort_key, top)[top])))
    sort_key = peaks.sort_key
    order = np.argsort(sort_key)  # much faster than `lexsort`, which only ties need
    tied = np.zeros(len(order), bool)
    tied[1:] = ~(sort_key[order[:-1]] < sort_key[order[1:]])
    tied[:-1] |= tied[1:]
    ties = order[tied]
    order[tied] = ties[np.lexsort((peaks.indices[ties], sort_key[ties]))]
    return peaks.take(order[:top])


def shortlisted(peaks: Peaks, top: int | None) -> Peaks:
    """Cut a partial list to its first `top`. A list that is short enough is not sorted."""
    return peaks if top is None or len(peaks.values) <= top else ranked(peaks, top)


def floor_of(peaks: Peaks, query: Query) -> Any:
    """The value that a peak needs to join this shortlist, or None while any peak may."""
    return peaks.values.min() if query.can_prune and len(peaks.values) == query.top else None
