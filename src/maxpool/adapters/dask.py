"""Pool a Dask array lazily, with one task for each input chunk in which a window starts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise, product
from operator import getitem, gt
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from .. import dtypes, limits
from ..boxes import Box
from ..engine.call import Call
from ..engine.passes import Pooled
from ..engine.positions import Converter
from ..engine.request import Request
from ..geometry import Axis, Block, Plan, ceil_div
from . import adaptive, segments
from .pieces import Piece, pool_block, split

Key = tuple[Any, ...]


class _Run(NamedTuple):
    """One output chunk along one axis: its range of outputs, and the input chunks that it reads."""

    target: slice
    # The slices of input chunks that this output chunk reads. The longest slice comes first. The
    # others are halos: the cells that its windows need from neighbouring input chunks.
    pieces: list[Piece]


class LazyConverter(NamedTuple):
    """Lazily converts argmax positions in Dask arrays between indices, offsets and coordinates.

    It is pickled with the result.
    """

    converter: Converter

    @classmethod
    def of(cls, call: Call) -> LazyConverter:
        return cls(Converter.of(for_workers(call)))

    def coords(self, indices: da.Array) -> tuple[da.Array, ...]:
        together = self._each_chunk("coords", np.dtype(np.int64), indices)
        axes = range(len(self.converter.plan.axes))
        return tuple(together.map_blocks(getitem, i, meta=together._meta) for i in axes)

    def offsets(self, indices: da.Array) -> da.Array:
        return self._each_chunk("offsets", dtypes.offset_dtype(self.converter.plan.taps), indices)

    def indices(self, values: da.Array, offsets: da.Array) -> da.Array:
        return self._each_chunk("indices", np.dtype(np.int64), values, offsets)

    def _each_chunk(self, wanted: str, dtype: np.dtype, *given: da.Array) -> da.Array:
        convert, meta = partial(_convert_chunk, self.converter, wanted), (0,) * given[0].ndim
        name = f"{wanted}-{tokenize(self.converter, *given)}"
        return da.map_blocks(convert, *given, meta=np.empty(meta, dtype), name=name)


def _convert_chunk(converter: Converter, wanted: str, *given: Any, block_info: Any = None) -> Any:
    """Convert one chunk of positions on a worker. Indices refer to the whole array."""
    plan, shape, own = converter.plan, list(given[0].shape), []
    for at, axis in zip(plan.axes, plan.windows, strict=True):
        before = axis.before - int(block_info[0]["array-location"][at][0]) * axis.stride
        own.append(Axis(axis.size, shape[at], axis.window, axis.stride, axis.dilation, before))
        shape[at] = axis.size
    part = converter._replace(plan=Plan(tuple(shape), plan.axes, tuple(own)))
    return getattr(part, wanted)(*given)


def pool(x: da.Array, request: Request, out: Any) -> Any:
    call = request.call_for(x, known_shape(x))
    if request.adaptive:
        return request.wrapper(call.plan, Converter.of(call))(run_now(x, call))
    return request.wrapper(call.plan, LazyConverter.of(call))(run(x, call, out))


def known_shape(x: da.Array, name: str = "x") -> tuple[int, ...]:
    if any(size != size for size in x.shape):
        raise ValueError(
            f"{name} of shape {x.shape} has chunks of unknown size; "
            f"call {name}.compute_chunk_sizes() first"
        )
    return tuple(map(int, x.shape))


def for_workers(call: Call) -> Call:
    # Use one thread for each chunk, since Dask already keeps every core busy.
    return call._replace(threads=call.threads or 1)


def run_now(x: da.Array, call: Call) -> Pooled:
    """Run adaptive pooling (to a given output size) on `x`, and return NumPy arrays.

    The result is computed at once and not lazily, since one window may span many chunks.
    """
    return adaptive.run(x, for_workers(call))


def run(x: Any, call: Call, out: Any = None) -> tuple[Any, Any]:
    """Pool a Dask array lazily, and return its values and positions.

    For "minmax", each of the two is a pair for minima and maxima.
    """
    if out is not None:
        raise ValueError("out must be None when x is lazy; pass the result to dask.array.store")
    call = for_workers(call)
    token = tokenize(x, call)
    name = f"{'arg' * bool(call.positions)}{call.extreme}_pool-{token}"
    is_single = not call.positions and call.extreme != "minmax"
    if call.plan.segments:
        tasks, chunks = segments.tasks(x, call, name)
    else:
        # Extra tasks cut out the borders (halos) that neighbouring chunks need, but only if the
        # result is a single array. A result of several arrays already takes three tasks for each
        # chunk, and a fourth would burden Dask's scheduler.
        tasks, chunks = _tasks(x, call, name, f"halos-{token}" if is_single else None)

    empty = np.empty((0,) * x.ndim, call.result_dtype)
    meta = np.ma.MaskedArray(empty) if dtypes.is_masked(x._meta) else empty
    graph = HighLevelGraph.from_collections(name, tasks, dependencies=[x])
    pooled = da.Array(graph, name, tuple(map(tuple, chunks)), meta=meta)
    if is_single:
        return pooled, None

    def each(kind: str, first: int, meta: Any) -> Any:
        """Return the pooled values, or their positions, as a Dask array of their own.

        Each pooling task returns a tuple of arrays, and `first` is the index of the wanted one. For
        "minmax", return two Dask arrays: the minima's from `first`, and the maxima's from the next
        index.
        """
        parts = [
            pooled.map_blocks(getitem, first + i, meta=meta, name=f"{one.extreme}-{kind}-{token}")
            for i, one in enumerate(call.each_extreme)
        ]
        return parts if len(parts) > 1 else parts[0]

    values = each("values", 0, meta)
    if not call.positions:
        return values, None
    return values, each(call.positions, len(call.each_extreme), empty.astype(call.position_dtype))


def _tasks(
    x: Any, call: Call, name: str, halos_name: str | None
) -> tuple[dict[Any, Task], list[Sequence[int]]]:
    """Build one task for each output chunk, and return the tasks and the output's chunk sizes.

    If `halos_name` is given, each input chunk gets an extra task under that name. It cuts out the
    halos that neighbouring chunks need, so that only those cells travel between workers.
    """
    plan, tasks = call.plan, {}
    grid = [_runs(axis, sizes) for axis, sizes in zip(plan.every_axis, x.chunks, strict=True)]
    chunks = [[run.target.stop - run.target.start for run in along] for along in grid]
    largest = tuple(map(max, chunks))
    # Only an output chunk that is larger than the input's can fail to fit in memory.
    if any(map(gt, largest, x.chunksize)):
        limits.check_fits(largest, call.result_bytes, "check the padding")
    keys = product([name], *(range(len(along)) for along in grid))
    pool_pieces = partial(_pool_pieces, call)
    halos: dict[Key, list[Box]] = defaultdict(list)
    for key, runs in zip(keys, product(*grid), strict=True):
        inputs: list[TaskRef] = []
        picks: list[Box | int] = []
        places = []
        for pieces in product(*(run.pieces for run in runs)):
            chunk, cut, place = zip(*pieces, strict=True)
            if halos_name and inputs:
                inputs.append(TaskRef((halos_name, *chunk)))
                picks.append(len(halos[chunk]))
                halos[chunk].append(cut)
            else:
                inputs.append(TaskRef((x.name, *chunk)))
                picks.append(cut)
            places.append(place)
        block = plan.block([run.target for run in runs])
        tasks[key] = Task(key, pool_pieces, block, picks, places, *inputs)
    for chunk, cuts in halos.items():
        key = (halos_name, *chunk)
        tasks[key] = Task(key, _cut_out, cuts, TaskRef((x.name, *chunk)))
    return tasks, [*chunks]


def _runs(axis: Any, sizes: Sequence[Any]) -> list[_Run]:
    """Assign each window along an axis to the input chunk in which it would start without padding.

    If the input chunks are equal and a multiple of the stride, the output chunks are then equal
    too, which Zarr needs.
    """
    edges = [0, *accumulate(map(int, sizes))]
    starts = {min(ceil_div(edge, axis.stride), axis.length) for edge in edges[:-1]}
    targets = list(pairwise(sorted({*starts, axis.length}))) or [(0, 0)]
    return [
        _Run(slice(*ends), _longest_first(split(axis.block(*ends)[0], edges))) for ends in targets
    ]


def _longest_first(pieces: list[Piece]) -> list[Piece]:
    return sorted(pieces, key=lambda piece: piece.cut.start - piece.cut.stop)


def _cut_out(cuts: list[Box], chunk: Any) -> list[np.ndarray]:
    # Copy, since a view would keep the whole chunk alive.
    return [chunk[cut].copy() for cut in cuts]


def _pool_pieces(call: Call, block: Block, *pieces: Any) -> Any:
    """Pool one block on a worker. Return its values, or a tuple of values and then positions."""
    values, positions = pool_block(_cells(block, *pieces), call, block)
    results = (values,) if positions is None else (values, positions)
    if call.extreme == "minmax":
        return tuple(half for both in results for half in both)
    return values if positions is None else results


def _pool_block(block: Block, *pieces: Any, positions: bool, **options: Any) -> Any:
    """Pool one block for a lazy result pickled by version 0.1, whose graph names this function."""
    cells = _cells(block, *pieces)
    call = Call.of(cells, block.plan, positions="indices" if positions else "", **options)
    pooled = pool_block(cells, call, block)
    return pooled if positions else pooled[0]


def _cells(block: Block, picks: list[Any], places: list[Box], *inputs: Any) -> Any:
    parts = [dtypes.as_numbers(held[pick]) for held, pick in zip(inputs, picks, strict=True)]
    if len(parts) == 1:
        return parts[0]
    empty: Any = np.ma.empty if any(map(dtypes.is_masked, parts)) else np.empty
    cells = empty(block.plan.shape, parts[0].dtype)
    for part, place in zip(parts, places, strict=True):
        cells[place] = part
    return cells
