"""Pool a Dask array by group.

Each chunk gives a partial result for every group, and a tree reduction merges those.
"""

from __future__ import annotations

from itertools import accumulate, pairwise, product
from operator import getitem
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from .. import dtypes, limits
from ..arguments import window_plan
from ..engine import dispatch
from ..engine import groups as group_engine
from ..engine.call import Call
from ..engine.grouping import check_numbers
from ..engine.passes import Pooled
from ..engine.request import GroupRequest
from ..geometry import Block
from ..maxima import whole_indices
from . import is_dask
from .dask import for_workers, known_shape

_FAN_IN = 8  # how many partial results one task merges


def pool_groups(x: Any, groups: Any, request: GroupRequest) -> tuple[Call, Any, Any]:
    """Pool by group lazily, and return the validated `Call`, the values and any indices.

    At least one of `x` and `groups` is a Dask array, and the other may be a NumPy array.
    """
    if is_dask(groups):
        known_shape(groups, "groups")
        # Validate the dtype on a dummy array, so that a wrong one raises now and not when the Dask
        # graph is computed.
        dtypes.as_group_numbers(np.zeros(1, groups.dtype))
    else:
        groups = dtypes.as_group_numbers(groups)
    x = x if is_dask(x) else da.from_array(dtypes.as_numbers(x), asarray=False)
    known_shape(x)
    call, size = for_workers(request.call_for(x, groups)), request.checked_size
    chunks = tuple(x.chunks[axis] for axis in call.plan.axes)
    if is_dask(groups):
        size, groups = _count(groups) if size is None else size, groups.rechunk(chunks)
    else:
        size = group_engine.count(groups) if size is None else size
        check_numbers(groups, size)
        groups = da.from_array(groups, chunks)
    return call, *_lazy_results(x, groups, size, call)


def _count(groups: da.Array) -> int:
    """Return the number of groups, by computing the Dask array of group numbers.

    This cannot be left for later, because Dask needs the shape of the result to build its graph.
    """
    blocks = groups.to_delayed().ravel()
    return max(dask.compute(*map(dask.delayed(_count_in_chunk), blocks)))


def _count_in_chunk(groups: Any) -> int:
    return group_engine.count(dtypes.as_group_numbers(groups), threads=1)


def _lazy_results(x: Any, groups: Any, size: int, call: Call) -> tuple[Any, Any]:
    first, stop = call.plan.axes[0], call.plan.axes[-1] + 1
    name = (
        f"group_{'arg' * bool(call.positions)}{call.extreme}_pool-{tokenize(x, groups, size, call)}"
    )
    slices = [[slice(*ends) for ends in pairwise([0, *accumulate(along)])] for along in x.chunks]
    graph: dict[Any, Task] = {}

    def add(key: tuple[Any, ...], *arguments: Any) -> TaskRef:
        graph[key] = Task(key, *arguments)
        return TaskRef(key)

    def pooled(place: tuple[int, ...]) -> TaskRef:
        block = call.plan.block([along[i] for along, i in zip(slices, place, strict=True)])
        inputs = TaskRef((x.name, *place)), TaskRef((groups.name, *place[first:stop]))
        return add((f"part-{name}", *place), _pool_chunk, call, block, size, *inputs)

    for before, after in product(np.ndindex(x.numblocks[:first]), np.ndindex(x.numblocks[stop:])):
        parts = [pooled((*before, *among, *after)) for among in np.ndindex(groups.numblocks)]
        while len(parts) > _FAN_IN:
            key = f"merge-{name}", *before, *after, len(parts)
            parts = [
                add((*key, i), _merge, call, *parts[i : i + _FAN_IN])
                for i in range(0, len(parts), _FAN_IN)
            ]
        add((name, *before, 0, *after), _merge, call, *parts)

    chunks = (*x.chunks[:first], (size,), *x.chunks[stop:])
    limits.check_fits(tuple(map(max, chunks)), call.result_bytes, group_engine.ADVICE)
    empty = np.empty((0,) * len(chunks), call.result_dtype)
    meta = np.ma.MaskedArray(empty) if dtypes.is_masked(x._meta) else empty
    layers = HighLevelGraph.from_collections(name, graph, dependencies=[x, groups])
    pairs = da.Array(layers, name, chunks, meta=meta)
    values = pairs.map_blocks(getitem, 0, meta=meta)
    return values, pairs.map_blocks(
        getitem, 1, meta=empty.astype(np.int64)
    ) if call.positions else None


def _pool_chunk(call: Call, block: Block, size: int, chunk: Any, groups: Any) -> Pooled:
    """Pool one chunk by group on a worker. The returned indices refer to the whole array."""
    cells, numbers = dtypes.as_numbers(chunk), dtypes.as_group_numbers(groups)
    values, indices = group_engine.run(cells, numbers, size, call.on(cells, block.plan))
    return values, None if indices is None else whole_indices(indices, block)


def _merge(call: Call, *parts: Any) -> Pooled:
    """Combine the group maxima of several Dask chunks into one maximum for each group.

    Each of `parts` is a pair of values and flat indices, the latter None if they are not wanted.
    """
    if len(parts) == 1:
        return parts[0]
    values, indices = zip(*parts, strict=True)
    cells = (np.ma.stack if any(map(dtypes.is_masked, values)) else np.stack)(values)
    if call.positions:
        # Sort the candidates by flat index, so that the first wins a tie. Chunk order is not
        # enough, since the rows of 2-D chunks interleave. Viewed as unsigned, the index -1 of an
        # empty group sorts last.
        order = np.stack(indices).view(np.uint64).argsort(axis=0)
        cells, ordered = (np.take_along_axis(each, order, 0) for each in (cells, np.stack(indices)))
    plan = window_plan(cells.shape, len(parts), axes=0)
    winners, which = dispatch.run(cells, call.on(cells, plan))
    if which is None:
        return winners[0], None
    return winners[0], np.take_along_axis(ordered, which, 0)[0]
