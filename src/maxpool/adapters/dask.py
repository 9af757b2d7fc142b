"""Pool a Dask array lazily: one task for each chunk that a window starts in."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise, product
from operator import getitem
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from .. import dispatch, dtypes
from ..arguments import whole_number, window_plan
from ..geometry import AnyAxis, Block, Plan
from ..maxima import Maxima, whole_indices

Region = tuple[slice, ...]


class _Piece(NamedTuple):
    """Along one axis: the cells `cut` of input chunk number `chunk` are a block's cells `place`."""

    chunk: int
    cut: slice
    place: slice


class _Run(NamedTuple):
    """Along one axis: the windows of one output chunk, and where their cells are."""

    target: slice
    pieces: list[_Piece]


def pool(
    x: da.Array,
    window: Any,
    stride: Any,
    *,
    nodata: Any,
    out: Any,
    threads: int | None,
    positions: bool,
    **geometry: Any,
) -> da.Array | Maxima:
    plan = window_plan(known_shape(x), window, stride, **geometry)
    values, indices = pool_lazily(
        x, plan, positions=positions, nodata=nodata, out=out, threads=threads
    )
    return Maxima(values, indices, plan.pooled_shape) if positions else values


def known_shape(x: da.Array) -> tuple[int, ...]:
    if any(size != size for size in x.shape):
        raise ValueError(
            f"x of shape {x.shape} has chunks of unknown size; call x.compute_chunk_sizes() first"
        )
    return tuple(map(int, x.shape))


def pool_lazily(
    x: Any, plan: Plan, *, positions: bool, nodata: Any, out: Any, threads: int | None
) -> tuple[Any, Any]:
    """`dispatch.pool` for a Dask array. Every argument is checked now, not inside a task."""
    if out is not None:
        raise ValueError("out must be None when x is lazy; pass the result to dask.array.store")
    dtype = dtypes.result_dtype(x.dtype)
    nodata = dtypes.checked_nodata(dtype, nodata)
    # Dask already gives each core a block.
    threads = 1 if threads is None else whole_number("threads", threads, 1)
    pool_block = partial(_pool_block, positions=positions, nodata=nodata, threads=threads)

    runs = [_runs(axis, sizes) for axis, sizes in zip(plan.every_axis, x.chunks, strict=True)]
    chunks = [[run.target.stop - run.target.start for run in along] for along in runs]
    token = tokenize(x, plan, positions, nodata, threads)
    name = f"{'argmax' if positions else 'max'}_pool-{token}"
    tasks: dict[Any, Task] = {}
    for number in np.ndindex(*map(len, runs)):
        targets, pieces = zip(*map(getitem, runs, number), strict=True)
        sources, cuts, places = zip(*(zip(*p, strict=True) for p in product(*pieces)), strict=True)
        inputs = (TaskRef((x.name, *source)) for source in sources)
        key = (name, *number)
        tasks[key] = Task(key, pool_block, plan.block(targets), cuts, places, *inputs)

    empty = np.empty((0,) * x.ndim, dtype)
    meta = np.ma.MaskedArray(empty) if dtypes.is_masked(x._meta) else empty
    graph = HighLevelGraph.from_collections(name, tasks, dependencies=[x])
    pooled = da.Array(graph, name, tuple(map(tuple, chunks)), meta=meta)
    if not positions:
        return pooled, None
    # Each chunk of `pooled` is a pair here, so values and indices share one pooling task.
    return (
        pooled.map_blocks(getitem, 0, meta=meta, name=f"values-{token}"),
        pooled.map_blocks(getitem, 1, meta=empty.astype(np.int64), name=f"indices-{token}"),
    )


def _runs(axis: AnyAxis, sizes: Sequence[Any]) -> list[_Run]:
    """Give each window to the chunk that holds its first cell."""
    edges = [0, *accumulate(map(int, sizes))]

    def windows_before(edge: int) -> int:
        return bisect_left(range(axis.length), edge, key=lambda i: axis.block(i, i + 1)[0].start)

    stops = sorted({0, *map(windows_before, edges[:-1]), axis.length})
    targets = list(pairwise(stops)) or [(0, 0)]
    return [_Run(slice(*ends), _pieces(axis.block(*ends)[0], edges)) for ends in targets]


def _pieces(cells: slice, edges: list[int]) -> list[_Piece]:
    """`cells`, split at the chunks' `edges`. No cells are one empty piece."""
    if cells.start == cells.stop:
        return [_Piece(0, slice(0, 0), slice(0, 0))]
    pieces = []
    for chunk in range(bisect_right(edges, cells.start) - 1, bisect_left(edges, cells.stop)):
        low, high = max(cells.start, edges[chunk]), min(cells.stop, edges[chunk + 1])
        cut = slice(low - edges[chunk], high - edges[chunk])
        pieces.append(_Piece(chunk, cut, slice(low - cells.start, high - cells.start)))
    return pieces


def _pool_block(
    block: Block, cuts: Sequence[Region], places: Sequence[Region], *chunks: Any, **options: Any
) -> Any:
    """Runs on a worker. The block's values, or its values and whole-array indices."""
    parts = [dtypes.as_numbers(chunk)[cut] for chunk, cut in zip(chunks, cuts, strict=True)]
    cells = parts[0] if len(parts) == 1 else _joined(parts, places, block.plan.shape)
    values, indices = dispatch.pool(cells, block.plan, **options)
    return values if indices is None else (values, whole_indices(indices, block))


def _joined(parts: list[np.ndarray], places: Sequence[Region], shape: tuple[int, ...]) -> Any:
    empty: Any = np.ma.empty if any(map(dtypes.is_masked, parts)) else np.empty
    cells = empty(shape, parts[0].dtype)
    for part, place in zip(parts, places, strict=True):
        cells[place] = part
    return cells
