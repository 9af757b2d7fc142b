"""Flats that run across the seams between tiles.

A tile cannot judge a flat that leaves it. It reports its own piece, and links between
equal neighbours that the seam parts. Both tiles report each link under the same key, so a link is
forgotten as soon as its twin arrives. Only the seams of unsearched tiles stay in memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..boxes import Box, within
from .flats import united
from .query import Query
from .ranking import Peaks, joined
from .winners import Coords, Heights, marked


class OpenFlats(NamedTuple):
    """Flats, numbered from 1, that are summits as far as they are known."""

    peaks: Peaks  # what to list for each flat, if it stays a summit and keeps its first cell
    firsts: np.ndarray  # the index of each one's first cell
    wins: np.ndarray  # whether that cell wins its window
    sizes: np.ndarray
    link_keys: np.ndarray
    link_heights: np.ndarray
    link_flats: np.ndarray  # the flat at the known end of each link; 0 for one that is no summit

    def above(self, floor: Any) -> OpenFlats:
        """Forget the links below `floor`, because later tiles will not report their twins."""
        kept = self.link_heights >= floor
        return OpenFlats._make([*self[:4], *(column[kept] for column in self[4:])])


def links(heights: Heights, least: Any, query: Query) -> tuple[Coords, np.ndarray] | None:
    """Return the cell and the key of each link that is at least `least` high."""
    cells, (source, target, *_), valid = heights.x, heights.block, heights.valid
    axes = [axis for axis in query.axes if query.shape[axis] > 1]
    data, inside, ends, keys = np.asarray(cells), within(target, source), [], []
    for code, steps in enumerate(product((-1, 0, 1), repeat=len(axes) * (source != target))):
        move = [0] * cells.ndim
        for axis, step in zip(axes, steps, strict=False):
            move[axis] = step
        for box in _leaving(inside, move, cells.shape):
            moved = tuple(slice(s.start + by, s.stop + by) for s, by in zip(box, move, strict=True))
            is_equal = (data[box] == data[moved]) & (data[box] >= least)
            if not is_equal.any():
                continue
            found = marked(is_equal & valid(cells[box]) & valid(cells[moved]))
            here = [at + part.start for at, part in zip(found, box, strict=True)]
            is_needed = ~_have_detours(heights, here, move, query)
            ends.append([at[is_needed] - s.start for at, s in zip(here, inside, strict=True)])
            # A link is known by its earlier cell, and by the direction from there to the later one.
            reverse = 3 ** len(axes) - 1 - code
            earlier = ends[-1] if code > reverse else list(map(np.add, ends[-1], move))
            keys.append(query.indices_of(earlier, target) * 3 ** len(axes) + max(code, reverse))
    if not sum(map(len, keys)):
        return None
    return tuple(map(np.concatenate, zip(*ends, strict=True))), np.concatenate(keys)


def _have_detours(
    heights: Heights, here: list[np.ndarray], move: list[int], query: Query
) -> np.ndarray:
    """Mark the links whose cells are also joined in another way, which both tiles can see."""
    own, last = np.asarray(heights.x)[tuple(here)], query.axes[-1]
    there = list(map(np.add, here, move))

    def is_equal(cell: list[np.ndarray], axis: int, step: Any) -> np.ndarray:
        beside = heights.x[(*cell[:axis], cell[axis] + step, *cell[axis + 1 :])]
        return (np.asarray(beside) == own) & heights.valid(beside)

    first, *others = np.flatnonzero(move)
    if others:  # a slanting link is not needed if its cells are joined round a corner
        return is_equal(here, first, move[first]) | is_equal(there, first, -move[first])
    # Two runs that lie side by side need only the link in their first common column.
    has_before = (here[last] + heights.block.source[last].start > 0) & (first != last)
    step = -has_before.astype(np.int64)
    return has_before & is_equal(here, last, step) & is_equal(there, last, step)


def _leaving(inside: Box, move: Sequence[int], shape: Sequence[int]) -> list[Box]:
    """Return boxes that hold, once each, the cells that this move takes into the halo."""
    rest = [
        slice(max(part.start, -by), min(part.stop, size - by))
        for part, by, size in zip(inside, move, shape, strict=True)
    ]
    boxes = []
    for axis, by in enumerate(move):
        start, stop = rest[axis].start, rest[axis].stop
        if by > 0 and stop == inside[axis].stop:
            edge, rest[axis] = slice(stop - 1, stop), slice(start, stop - 1)
        elif by < 0 and start == inside[axis].start:
            edge, rest[axis] = slice(start, start + 1), slice(start + 1, stop)
        else:
            continue
        boxes.append((*rest[:axis], edge, *rest[axis + 1 :]))
    return boxes


def merged(parts: Sequence[OpenFlats], query: Query) -> tuple[Peaks, OpenFlats]:
    """Join the flats that are linked. Return the peaks of those that are whole, and the others."""
    peaks, firsts, wins, sizes, keys, heights, _ = zip(*parts, strict=True)
    firsts, wins, sizes, keys, heights = map(np.concatenate, (firsts, wins, sizes, keys, heights))
    # In the order of their first cells, the lowest piece of a flat is the one that stands for it.
    order = np.argsort(firsts)
    numbers = np.zeros(len(order) + 1, np.int64)
    numbers[order + 1] = np.arange(1, len(order) + 1)
    before = np.cumsum([0, *(len(part.firsts) for part in parts[:-1])])
    pairs = zip(parts, before, strict=True)
    ends = np.concatenate([numbers[(p.link_flats + n) * (p.link_flats > 0)] for p, n in pairs])

    by_key = np.argsort(keys)
    keys, ends = keys[by_key], ends[by_key]
    twins = np.flatnonzero(keys[1:] == keys[:-1])
    roots = united(np.arange(len(numbers)), ends[twins], ends[twins + 1])
    is_single = np.ones(len(keys), bool)
    is_single[twins] = is_single[twins + 1] = False
    keys, heights, ends = keys[is_single], heights[by_key[is_single]], roots[ends[is_single]]

    totals, is_open = np.zeros(len(roots), np.int64), np.zeros(len(roots), bool)
    np.add.at(totals, roots[1:], sizes[order])
    is_open[ends] = True
    totals, is_open, is_root = totals[1:], is_open[1:], roots[1:] == np.arange(1, len(roots))
    is_peak = is_root & ~is_open & wins[order] & (totals < query.layer_cells)
    every, kept = joined(peaks), order[is_open]
    ends = np.append(0, is_open.cumsum())[ends]
    still_open = OpenFlats(
        every.take(kept), firsts[kept], wins[kept], totals[is_open], keys, heights, ends
    )
    return every.take(order[is_peak]), still_open
