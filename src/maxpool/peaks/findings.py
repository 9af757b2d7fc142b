"""Partial results of a peak search, one for each tile, which can be merged in any order."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..boxes import Box, box_shape
from . import contrast, seams
from .query import Query
from .ranking import Peaks, joined, no_peaks, ranked, shortlisted


class Findings(NamedTuple):
    """The partial result of searching some tiles of an array for peaks.

    Each field is a list, so that two partial results are merged by concatenation.
    """

    # The peaks whose plateau and contrast are final, whatever the remaining tiles hold.
    settled: Sequence[Peaks] = ()
    flats: Sequence[seams.OpenFlats] = ()
    # These peaks have no contrast yet, since it depends on the typical noise of their whole image.
    # `samples` holds the peaks from which that noise will be estimated.
    unscored: Sequence[Peaks] = ()
    samples: Sequence[Peaks] = ()
    # Arrays of (image index, count of cells searched) rows. They tell when an image of the batch
    # has been searched completely.
    coverage: Sequence[np.ndarray] = ()

    @property
    def size(self) -> int:
        lists: tuple[Any, ...] = (*self.settled, *self.unscored, *self.samples, *self.coverage)
        return sum(part.size for part in lists) + sum(len(part.link_keys) for part in self.flats)


def of_peaks(peaks: Peaks, query: Query) -> Findings:
    """Wrap the peaks found in one tile as a partial search result.

    Peaks that are already known to miss the final list, as when `top` others are higher, are
    dropped.
    """
    if not peaks.size:
        return Findings()
    if query.ring is None:
        return Findings([shortlisted(peaks, query)])
    unscored = contrast.contenders(contrast.passing(peaks, query), query)
    return Findings(unscored=[unscored], samples=[contrast.sampled(peaks, query)])


def of_box(box: Box, query: Query) -> Findings:
    """Return a partial peak search result that holds no peaks, but marks `box` as searched.

    It holds the number of searched cells in each image of the batch. These counts show when an
    image is complete, which it must be before the contrast of its peaks can be computed.
    """
    if query.ring is None:
        return Findings()
    layers = np.zeros(1, np.int64)
    for axis in query.batch:
        along = np.arange(box[axis].start, box[axis].stop)
        layers = np.add.outer(layers * query.shape[axis], along).ravel()
    cells = np.full_like(layers, prod(box_shape(box)) // len(layers))
    return Findings(coverage=[np.stack([layers, cells], 1)])


def together(parts: Sequence[Findings]) -> Findings:
    return Findings(
        *([one for some in field for one in some] for field in zip(*parts, strict=True))
    )


def combined(parts: Sequence[Findings], query: Query) -> Findings:
    """Merge the partial results of a peak search into one.

    Plateaus are joined across tile edges, and contrasts are computed for images that are now
    complete. Peaks that can no longer be in the final list are dropped.
    """
    found = together(parts)
    with np.errstate(all="ignore"):
        if found.flats:
            closed, flats = seams.merged(found.flats, query)
            found = found._replace(flats=[flats] if len(flats.link_keys) else [])
            found = together([found, of_peaks(closed, query)])
        if found.coverage:
            found = _with_whole_layers_scored(found, query)
    if not found.settled:
        return found
    return found._replace(settled=[shortlisted(joined(found.settled), query)])


def _with_whole_layers_scored(found: Findings, query: Query) -> Findings:
    layers, counts = np.concatenate(found.coverage).T
    layers, numbers = np.unique(layers, return_inverse=True)
    cells = np.zeros_like(layers)
    np.add.at(cells, numbers, counts)
    is_whole = cells == query.layer_cells
    found = found._replace(coverage=[np.stack([layers, cells], 1)[~is_whole]])
    if not found.samples:
        return found

    def parted(peaks: Peaks) -> tuple[Peaks, Peaks]:
        is_ready = np.isin(query.number_along(query.batch, peaks.indices), layers[is_whole])
        return peaks.take(is_ready), peaks.take(~is_ready)

    unscored, sample = joined(found.unscored), contrast.sampled(joined(found.samples), query)
    if is_whole.any():
        (ready, unscored), (whole_sample, sample) = parted(unscored), parted(sample)
        settled = contrast.scored(ready, whole_sample, query)
        found = found._replace(settled=[*found.settled, settled])
    return found._replace(unscored=[contrast.contenders(unscored, query)], samples=[sample])


class Tally:
    """Accumulates the partial results of a peak search as its tiles finish.

    Other threads may read `floor`, the lowest height that is still worth reporting, at any time.
    """

    def __init__(self, query: Query, floor: Any = None) -> None:
        self.query, self._parts = query, [Findings()]
        # No peak lower than this can be in the final list. It is None until such a bound is known.
        self.floor = floor
        # A countdown to the next merge of the partial results. Each new result lowers it by twice
        # its size, and a merge resets it to the merged size. So merges get rarer as they get more
        # expensive.
        self._debt = 0

    def add(self, found: Findings) -> None:
        self._parts.append(found)
        self._debt -= 2 * found.size
        if self._debt <= 0:
            self._debt = self.findings().size

    def findings(self) -> Findings:
        query = self.query
        if len(self._parts) > 1:
            self._parts = [combined(self._parts, query)]
        for peaks in self._parts[0].settled:
            if peaks.size == query.top != 0 and query.ring is None and not query.per:
                lowest = peaks.heights.min()
                self.floor = lowest if self.floor is None else max(self.floor, lowest)
        if self.floor is not None:
            flats = [part.above(self.floor) for part in self._parts[0].flats]
            self._parts[0] = self._parts[0]._replace(flats=flats)
        return self._parts[0]


def result(found: Findings, dtype: np.dtype, query: Query) -> Peaks:
    """Return the final, sorted list of peaks from the merged search results of all tiles."""
    return ranked(joined([no_peaks(dtype, query), *found.settled]), query)
