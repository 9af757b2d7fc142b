"""Sets of pixels, stored as runs. A run is a stretch of pixels in one row."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..boxes import Box, box_shape


class Runs(NamedTuple):
    """Numbered sets of pixels, such as zones, in run-length encoding.

    Run `i` covers the columns `starts[i]:stops[i]` of row `rows[i]`, and belongs to the set with
    the number `numbers[i]`.
    """

    numbers: np.ndarray
    rows: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    @classmethod
    def joined(cls, parts: Iterable[Runs]) -> Runs:
        return cls(*map(np.concatenate, zip(np.empty((4, 0), np.int64), *parts, strict=True)))

    @classmethod
    def of_labels(cls, labels: np.ndarray, area: Box) -> Runs:
        """Find the runs of equal values, other than 0, in the `labels` of an area."""
        is_start = np.ones(labels.shape, bool)
        np.not_equal(labels[:, 1:], labels[:, :-1], out=is_start[:, 1:])
        first = np.flatnonzero(is_start)
        rows, cols = np.divmod(first, labels.shape[1])
        starts, lengths = cols + area[1].start, np.diff(first, append=labels.size)
        runs = cls(labels[rows, cols], rows + area[0].start, starts, starts + lengths)
        return runs.picked(runs.numbers != 0)

    def picked(self, which: np.ndarray) -> Runs:
        return Runs(*(column[which] for column in self))

    def within(self, area: Box) -> Runs:
        rows, cols = area
        starts, stops = np.maximum(self.starts, cols.start), np.minimum(self.stops, cols.stop)
        is_inside = (self.rows >= rows.start) & (self.rows < rows.stop) & (starts < stops)
        return Runs(self.numbers, self.rows, starts, stops).picked(is_inside)

    def merged(self, area: Box) -> Runs:
        """Sort the pixel runs in `area` by set number, row and column, and join those that touch.

        Only runs of the same set and row are joined.
        """
        (height, width), (top, left) = box_shape(area), (side.start for side in area)
        lines = (self.numbers * height + self.rows - top) * (width + 1) - left
        # The runs' starts and stops can be sorted separately. The union of the runs then has a gap
        # wherever `stops[n] < starts[n + 1]`.
        starts, stops = (np.sort(lines + ends, kind="stable") for ends in self[2:])
        is_first = np.ones(len(starts), bool)
        is_first[1:] = starts[1:] > stops[:-1]
        starts, stops = starts[is_first], stops[np.roll(is_first, -1)]
        lines, cols = np.divmod(starts, width + 1)
        numbers, rows = np.divmod(lines, height)
        return Runs(numbers, rows + top, cols + left, cols + left + stops - starts)

    def offsets(self, area: Box) -> np.ndarray:
        """Return where each run starts among the pixels of `area`, counted in row-major order."""
        return (self.rows - area[0].start) * box_shape(area)[1] + self.starts - area[1].start

    def covered(self, area: Box) -> np.ndarray:
        """Return an array for `area` that is True in any of the runs."""
        union = self._replace(numbers=np.zeros_like(self.rows)).merged(area)
        shape, first = box_shape(area), union.offsets(area)
        ends = np.column_stack([first, first + union.stops - union.starts]).ravel()
        is_run = np.zeros(len(ends) + 1, bool)  # Gaps and runs alternate, beginning with a gap.
        is_run[1::2] = True
        return is_run.repeat(np.diff(ends, prepend=0, append=shape[0] * shape[1])).reshape(shape)


def counted_on(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Join ranges of whole numbers: starts of [3, 7] and counts of [2, 3] give [3, 4, 7, 8, 9]."""
    numbers = (starts - counts.cumsum() + counts).repeat(counts)
    numbers += np.arange(len(numbers))
    return numbers
