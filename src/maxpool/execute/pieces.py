"""Pool each large input chunk in place, instead of first copying several into one array.

If a chunk's side is not a multiple of the window, an output tile needs several chunks. Copying them
together takes half as long as a fast codec takes to decode them. So such a tile is computed in
pieces: one for the windows inside each chunk, and thin ones for the windows that span two chunks.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise, product
from math import prod
from operator import add
from typing import Any

import numpy as np

from ..boxes import Box, assembled, box_shape, whole_box
from ..geometry import Axis, Block, Plan, ceil_div
from .job import Job, Reduction

# Input chunks smaller than this are copied into one array and pooled together. For them, the copy
# costs less than the Python overhead of pooling each one separately.
_LEAST_CHUNK_BYTES = 4 << 20
# Pooling chunks separately means copying their results together instead of their cells. That saves
# time only if the result is at least this many times smaller than the input.
_LEAST_SHRINKAGE = 4

_Pieces = list[tuple[Box, Sequence[np.ndarray]]]


def in_pieces(job: Job) -> Job:
    """Return a version of `job` that pools each input chunk separately, if that is faster.

    Otherwise return `job` itself. Its `work` function must return a list of arrays.
    """
    source, axes = job.source, job.plan.every_axis
    if not source.chunks or prod(source.chunks) * source.dtype.itemsize < _LEAST_CHUNK_BYTES:
        return job
    if not all(isinstance(axis, Axis) and axis.span <= axis.stride for axis in axes):
        return job
    if prod(axis.stride for axis in axes) < _LEAST_SHRINKAGE:
        return job
    reduction = Reduction(partial(_pieces, job.plan, source.chunks), add, _joined)
    return job._replace(work=partial(_piece, job.work), reduction=reduction)


def _pieces(plan: Plan, chunks: Sequence[int], tile: Block) -> list[Block]:
    """Split an output tile at the edges of the input chunks, and return the pieces largest first.

    In that order, each thread decodes a chunk and pools it while it is still in that core's cache.
    """
    sides = map(_split, plan.every_axis, chunks, tile.source, tile.target)
    targets = sorted(product(*sides), key=lambda target: -prod(box_shape(target)))
    return list(map(plan.block, targets))


def _split(axis: Any, chunk: int, cells: slice, windows: slice) -> list[slice]:
    """Split the range `windows` so that a window which spans two input chunks is on its own."""
    cuts = {windows.start, windows.stop}
    for edge in range(cells.start - cells.start % chunk + chunk, cells.stop, chunk):
        cuts |= {(edge + axis.before) // axis.stride, ceil_div(edge + axis.before, axis.stride)}
    return [slice(*ends) for ends in pairwise(sorted(cuts))]


def _piece(work: Callable[..., Any], x: np.ndarray, block: Block, **engine: Any) -> _Pieces:
    return [(block.target, work(x, block, **engine))]


def _joined(pieces: _Pieces) -> list[np.ndarray]:
    """Assemble a tile's outputs, such as values and indices, from the outputs of its pieces.

    An output may have extra leading axes, which are copied whole.
    """
    along = zip(*(box for box, _ in pieces), strict=True)
    tile = tuple(slice(min(s.start for s in sides), max(s.stop for s in sides)) for sides in along)
    joined = []
    for at, part in enumerate(pieces[0][1]):
        leading = whole_box(part.shape[: part.ndim - len(tile)])
        cells = (((*leading, *box), parts[at]) for box, parts in pieces)
        joined.append(assembled((*leading, *tile), cells))
    return joined
