"""Find the chunks of a Dask or Zarr array that a slice covers, and pool a region of the array.

The chunks along an axis are given as a list of their boundaries, such as [0, 100, 200].
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..engine import dispatch
from ..engine.call import Call
from ..engine.passes import Pooled
from ..geometry import Block
from ..maxima import whole_indices


class Piece(NamedTuple):
    """The part of a block that comes from one chunk, along one axis.

    It is copied as `block[place] = chunks[chunk][cut]`.
    """

    chunk: int
    cut: slice
    place: slice


def split(cells: slice, edges: Sequence[int]) -> list[Piece]:
    """Split the slice `cells` at the chunks' `edges`. An empty slice gives one empty piece."""
    if cells.start == cells.stop:
        return [Piece(0, slice(0, 0), slice(0, 0))]
    pieces = []
    for chunk in range(bisect_right(edges, cells.start) - 1, bisect_left(edges, cells.stop)):
        low, high = max(cells.start, edges[chunk]), min(cells.stop, edges[chunk + 1])
        cut = slice(low - edges[chunk], high - edges[chunk])
        pieces.append(Piece(chunk, cut, slice(low - cells.start, high - cells.start)))
    return pieces


def pool_block(cells: np.ndarray, call: Call, block: Block) -> Pooled:
    """Pool `cells`, the region `block.source` of a larger array.

    Return the values and any argmax positions. Indices refer to the larger array.
    """
    values, positions = dispatch.run(cells, call.on(cells, block.plan))
    if call.positions == "indices" and positions is not None:
        positions = whole_indices(positions, block)
    return values, positions
