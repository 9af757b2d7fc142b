"""Flats that run across the seams between tiles.

A tile cannot judge a flat that leaves it. It reports its own piece, and a link for each pair of
equal neighbours that the seam parts. Both tiles report each link under the same key, so a link is
forgotten as soon as its twin arrives. Only the seams of unsearched tiles stay in memory.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from ..boxes import Box, within
from .flats import united
from .query import Query
from .ranking import Peaks, joined

Coords = tuple[np.ndarray, ...]


class OpenFlats(NamedTuple):
    """Flats, numbered from 1, that are summits as far as they are known."""

    peaks: Peaks  # what to list for each flat, if it stays a summit and keeps its first cell
    firsts: np.ndarray  # the index of each one's first cell
    wins: np.ndarray  # whether that cell wins its window
    sizes: np.ndarray
    link_keys: np.ndarray
    link_flats: np.ndarray  # the flat at the known end of each link; 0 for one that is no summit


def links(
    cells: np.ndarray, source: Box, target: Box, query: Query, valid: Callable[..., np.ndarray]
) -> tuple[Coords, np.ndarray] | None:
    """Return each link's cell, counted from the corner of `target`, and its key.

    `cells` fill the box `source`, which is the target and a halo.
    """
    axes = [axis for axis in query.axes if query.shape[axis] > 1]
    inside, ends, keys = within(target, source), [], []
    for code, steps in enumerate(product((-1, 0, 1), repeat=len(axes) * (source != target))):
        move = [0] * cells.ndim
        for axis, step in zip(axes, steps, strict=False):
            move[axis] = step
        for box in _leaving(inside, move, cells.shape):
            moved = tuple(slice(s.start + by, s.stop + by) for s, by in zip(box, move, strict=True))
            here, there = cells[box], cells[moved]
            if not (is_equal := np.asarray(here) == np.asarray(there)).any():
                continue
            found = np.nonzero(is_equal & valid(here) & valid(there))
            ends.append([at + s.start for at, s in zip(found, within(box, inside), strict=True)])
            # A link is known by its earlier cell, and by the direction from there to the later one.
            reverse = 3 ** len(axes) - 1 - code
            earlier = ends[-1] if code > reverse else list(map(np.add, ends[-1], move))
            keys.append(query.indices_of(earlier, target) * 3 ** len(axes) + max(code, reverse))
    if not sum(map(len, keys)):
        return None
    return tuple(map(np.concatenate, zip(*ends, strict=True))), np.concatenate(keys)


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
    peaks, firsts, wins, sizes, keys, _ = zip(*parts, strict=True)
    firsts, wins, sizes, keys = map(np.concatenate, (firsts, wins, sizes, keys))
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
    keys, ends = keys[is_single], roots[ends[is_single]]

    totals, is_open = np.zeros(len(roots), np.int64), np.zeros(len(roots), bool)
    np.add.at(totals, roots[1:], sizes[order])
    is_open[ends] = True
    totals, is_open, is_root = totals[1:], is_open[1:], roots[1:] == np.arange(1, len(roots))
    is_peak = is_root & ~is_open & wins[order] & (totals < query.layer_cells)
    every, kept = joined(peaks), order[is_open]
    ends = np.append(0, is_open.cumsum())[ends]
    still_open = OpenFlats(every.take(kept), firsts[kept], wins[kept], totals[is_open], keys, ends)
    return every.take(order[is_peak]), still_open
