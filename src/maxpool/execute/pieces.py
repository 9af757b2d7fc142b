"""Pool large chunks where they lie in memory, instead of copying them into one tile.

If the window does not divide a chunk's side, a tile spans several chunks. Joining them takes half
as long as a fast codec takes to decode them. So such a tile is computed in pieces: one for the
windows inside each chunk, and thin ones for the windows across their edges.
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

# Copying a smaller chunk is faster than handling its pieces in Python.
_LEAST_CHUNK_BYTES = 4 << 20
# Pieces save time only if the results, which are joined instead, are this many times smaller.
_LEAST_SHRINKAGE = 4

_Pieces = list[tuple[Box, Sequence[np.ndarray]]]


def in_pieces(job: Job) -> Job:
    """Return a job that pools each chunk separately if that is faster, and otherwise `job`.

    The job's `work` must return a list of arrays.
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
    """List large pieces first, so that each thread decodes a chunk and pools it from its cache."""
    sides = map(_split, plan.every_axis, chunks, tile.source, tile.target)
    targets = sorted(product(*sides), key=lambda target: -prod(box_shape(target)))
    return list(map(plan.block, targets))


def _split(axis: Any, chunk: int, cells: slice, windows: slice) -> list[slice]:
    """Cut a run of `windows` before and after each one that lies across the edge of a chunk."""
    cuts = {windows.start, windows.stop}
    for edge in range(cells.start - cells.start % chunk + chunk, cells.stop, chunk):
        cuts |= {(edge + axis.before) // axis.stride, ceil_div(edge + axis.before, axis.stride)}
    return [slice(*ends) for ends in pairwise(sorted(cuts))]


def _piece(work: Callable[..., Any], x: np.ndarray, block: Block, **engine: Any) -> _Pieces:
    return [(block.target, work(x, block, **engine))]


def _joined(pieces: _Pieces) -> list[np.ndarray]:
    """Join each part of the pieces' results. A part may have further axes before the job's."""
    along = zip(*(box for box, _ in pieces), strict=True)
    tile = tuple(slice(min(s.start for s in sides), max(s.stop for s in sides)) for sides in along)
    joined = []
    for at, part in enumerate(pieces[0][1]):
        leading = whole_box(part.shape[: part.ndim - len(tile)])
        cells = (((*leading, *box), parts[at]) for box, parts in pieces)
        joined.append(assembled((*leading, *tile), cells))
    return joined
