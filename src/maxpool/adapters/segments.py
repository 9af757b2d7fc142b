"""Build the Dask tasks that pool the segments `edges[i]:edges[i + 1]` of an axis.

No task reads more than one chunk, however many a segment spans. A segment's result belongs to the
chunk in which it begins. Each later chunk pools its own part of the segment, and a tree reduction
merges those partial results.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise, product
from typing import Any, NamedTuple

import numpy as np
from dask.task_spec import Task, TaskRef

from .. import dtypes
from ..engine import dispatch
from ..engine.call import Call
from ..geometry import Plan, SegmentAxis
from .pieces import Piece, split

_FAN_IN = 8  # how many partial results one task merges


class _Group(NamedTuple):
    """The segments (index ranges that each pool to one value) that begin in one Dask chunk."""

    edges: np.ndarray  # The segments' edges, relative to the chunk's start and clipped to its end.
    chunk: int
    # The slices of later Dask chunks that the last segment covers, if it extends past this chunk.
    rest: list[Piece]


def tasks(x: Any, call: Call, name: str) -> tuple[dict[Any, Task], list[Sequence[int]]]:
    """Build the tasks that pool `x` by segment, and return them with the output's chunk sizes."""
    (at,), (axis,) = call.plan.axes, call.plan.windows
    assert isinstance(axis, SegmentAxis)
    borders = [0, *accumulate(map(int, x.chunks[at]))]
    groups, graph = _groups(axis.edges, borders), {}
    # Remove the segment edges from the call, or every task would carry a copy of all of them.
    call = call._replace(plan=Plan((), (at,), ()))

    def add(key: tuple[Any, ...], *arguments: Any) -> TaskRef:
        graph[key] = Task(key, *arguments)
        return TaskRef(key)

    def pooled(key: tuple[Any, ...], place: Sequence[int], chunk: int, edges: Any) -> TaskRef:
        source = TaskRef((x.name, *place[:at], chunk, *place[at + 1 :]))
        return add(key, _pool_chunk, call, source, edges, borders[chunk])

    counts = [len(groups) if i == at else count for i, count in enumerate(x.numblocks)]
    for place in product(*map(range, counts)):
        edges, chunk, rest = groups[place[at]]
        if not rest:
            pooled((name, *place), place, chunk, edges)
            continue
        parts = [
            pooled((f"part-{name}", *place, later), place, later, np.array([0, cut.stop]))
            for later, cut, _ in rest
        ]
        while len(parts) > _FAN_IN:
            parts = [
                add((f"merge-{name}", *place, len(parts), i), _merge, call, *parts[i : i + _FAN_IN])
                for i in range(0, len(parts), _FAN_IN)
            ]
        own = pooled((f"part-{name}", *place, chunk), place, chunk, edges)
        add((name, *place), _merge, call, own, *parts)
    sizes = [len(group.edges) - 1 for group in groups]
    return graph, [sizes if i == at else along for i, along in enumerate(x.chunks)]


def _groups(edges: np.ndarray, borders: list[int]) -> list[_Group]:
    """Group the segments with these `edges` by the chunk that they start in.

    `borders` are the edges of the chunks.
    """
    firsts = [*np.searchsorted(edges[:-1], borders[:-1]).tolist(), len(edges) - 1]
    groups = []
    for chunk, (first, stop) in enumerate(pairwise(firsts)):
        if first < stop:
            low, high, end = borders[chunk], borders[chunk + 1], int(edges[stop])
            rest = split(slice(high, end), borders) if end > high else []
            own = np.minimum(edges[first : stop + 1], high) - low
            groups.append(_Group(own, chunk, [piece for piece in rest if piece.cut.stop]))
    return groups or [_Group(np.zeros(1, np.int64), 0, [])]


def _pool_chunk(call: Call, chunk: Any, edges: np.ndarray, origin: int) -> Any:
    """Pool one chunk's segments on a worker. Return the values, and any indices plus `origin`."""
    cells, (at,) = dtypes.as_numbers(chunk), call.plan.axes
    plan = Plan(cells.shape, (at,), (SegmentAxis(cells.shape[at], edges),))
    values, indices = dispatch.run(cells, call.on(cells, plan))
    if indices is None:
        return values
    return values, np.add(indices, origin, out=indices, where=indices >= 0)


def _merge(call: Call, *parts: Any) -> Any:
    """Merge the partial maxima of a segment that spans several chunks, on a worker.

    `parts[0]` holds the results of all the segments that begin in one chunk. The other parts come
    from later chunks, and belong to the last of those segments.
    """
    (at,) = call.plan.axes
    values, indices = zip(*parts, strict=True) if call.positions else (parts, None)
    join = np.ma.concatenate if any(map(dtypes.is_masked, values)) else np.concatenate
    cells = join(values, at)
    edges = np.append(np.arange(values[0].shape[at]), cells.shape[at])
    if indices is None:
        return _pool_chunk(call, cells, edges, 0)
    winners, which = _pool_chunk(call, cells, edges, 0)
    # An empty segment must keep the index -1. `which >> 63` is all ones exactly where `which` is
    # -1.
    return winners, np.take_along_axis(np.concatenate(indices, at), which, at) | which >> 63
