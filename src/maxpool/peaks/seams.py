"""Join the plateaus (flats) that cross the edges (seams) between tiles.

A tile cannot tell whether a plateau that continues beyond it is a peak. So it reports its own piece
of the plateau, and a link for each pair of equal neighbours across the edge. Both tiles report a
link under the same key, so the link is discarded once both reports have arrived. Only the links to
tiles that are not yet searched stay in memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from operator import add, sub
from typing import Any, NamedTuple

import numpy as np

from ..boxes import Box, within
from .flats import united
from .padded import Coords
from .query import Query
from .ranking import Peaks, joined
from .winners import Heights


class OpenFlats(NamedTuple):
    """Plateaus (connected equal cells) that may be peaks, but reach into tiles not yet searched.

    They are numbered from 1.
    """

    # The peak to report for each plateau, if the plateau proves to be one. If pieces from several
    # tiles are joined, the entry of the piece that comes first in row-major order is used.
    peaks: Peaks
    firsts: np.ndarray  # the flat index of each plateau's first cell in row-major order
    # For each plateau: True if its first cell in row-major order is the argmax of the peak-search
    # window centred on that cell. Only then can the plateau be a peak.
    wins: np.ndarray
    sizes: np.ndarray
    link_keys: np.ndarray
    link_heights: np.ndarray
    # For each pair of equal cells across a tile edge: the number of the plateau that holds the cell
    # in the searched tile, or 0 if that plateau is known not to be a peak.
    link_flats: np.ndarray

    def above(self, floor: Any) -> OpenFlats:
        """Forget the pairs of equal cells across tile edges that are lower than `floor`.

        Each pair is kept until the tile on its other side reports it too. Later tiles skip cells
        below `floor`, so they would never report these pairs.
        """
        kept = self.link_heights >= floor
        return OpenFlats._make([*self[:4], *(column[kept] for column in self[4:])])


def links(heights: Heights, least: Any, query: Query) -> tuple[Coords, np.ndarray] | None:
    """Find the pairs of equal neighbours that straddle a tile's edge and are at least `least` high.

    Return the coordinates of each pair's cell inside the tile, and a key that the neighbouring tile
    also computes for that pair. Return None if there are no such pairs.
    """
    cells, (source, target, *_) = heights.x, heights.block
    axes = [axis for axis in query.axes if query.shape[axis] > 1]
    inside, ends, earlier, directions = within(target, source), [], [], []
    for code, steps in enumerate(product((-1, 0, 1), repeat=len(axes) * (source != target))):
        move = [0] * cells.ndim
        for axis, step in zip(axes, steps, strict=False):
            move[axis] = step
        for box in _leaving(inside, move, cells.shape):
            if (is_link := _needed_links(heights, box, move, least, query.axes[-1])) is None:
                continue
            corner = [[part.start] for part in within(box, inside)]
            ends.append(np.add(np.unravel_index(np.flatnonzero(is_link), is_link.shape), corner))
            # The key of a pair of cells must be the same from both tiles. So it is made from the
            # cell that is first in row-major order, and the direction from there to the other cell.
            reverse = 3 ** len(axes) - 1 - code
            earlier.append(ends[-1] if code > reverse else ends[-1] + np.array(move)[:, None])
            directions.append(np.full(ends[-1].shape[1], max(code, reverse)))
    if not ends:
        return None
    origins = query.indices_of(tuple(np.concatenate(earlier, 1)), target)
    return tuple(np.concatenate(ends, 1)), origins * 3 ** len(axes) + np.concatenate(directions)


def _needed_links(
    heights: Heights, box: Box, move: list[int], least: Any, last: int
) -> np.ndarray | None:
    """Mark the cells of `box` that equal their neighbour at offset `move`, in the next tile.

    Return None if there are none. A pair is left out if its cells are also connected by another
    path that both tiles can see, since one link is enough to join a plateau.
    """
    data, has_markers = np.asarray(heights.x), heights.has_markers

    def is_equal(box: Box, steps: Sequence[int]) -> np.ndarray:
        moved = tuple(slice(s.start + by, s.stop + by) for s, by in zip(box, steps, strict=True))
        are_equal = data[box] == data[moved]
        return are_equal & heights.valid(heights.x[moved]) if has_markers else are_equal

    is_link = is_equal(box, move)
    if not is_link.any() or not (is_link := is_link & (data[box] >= least)).any():
        return None
    first, *others = (axis for axis, by in enumerate(move) if by)
    along = [by * (axis == first) for axis, by in enumerate(move)]
    # Two diagonal neighbours need no link if an equal cell that is adjacent to both connects them.
    if others:
        is_link &= ~(is_equal(box, along) | is_equal(box, list(map(sub, move, along))))
    # If equal cells run along both sides of the tile edge, one pair is enough to connect the two
    # runs. So drop a pair if the pair in the previous column has the same value.
    elif first != last:
        skip = int(box[last].start + heights.block.source[last].start == 0)
        later = (*box[:last], slice(box[last].start + skip, box[last].stop), *box[last + 1 :])
        back = [-(axis == last) for axis in range(len(move))]
        has_detour = is_equal(later, back) & is_equal(later, list(map(add, move, back)))
        is_link[within(later, box)] &= ~has_detour
    if has_markers:
        is_link &= heights.valid(heights.x[box])
    return is_link if is_link.any() else None


def _leaving(inside: Box, move: Sequence[int], shape: Sequence[int]) -> list[Box]:
    """Return the tile's cells whose neighbour at offset `move` lies in the halo around the tile.

    `shape` is the shape of the tile with its halo, and `inside` is the tile's position in that. The
    result is a list of disjoint boxes.
    """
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
    """Join the pieces of plateaus that are connected across tile edges.

    Return the peaks among the plateaus that are now complete, and the plateaus that still continue
    into unsearched tiles.
    """
    peaks, firsts, wins, sizes, keys, heights, _ = zip(*parts, strict=True)
    firsts, wins, sizes, keys, heights = map(np.concatenate, (firsts, wins, sizes, keys, heights))
    # Label the pieces in the order of their first cells. Union-find keeps the lowest label, so each
    # plateau is then represented by the piece that holds its first cell.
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
