"""Prepare a call to run on compiled CPU kernels, as one kernel or as several passes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import prod

import numpy as np

from ...dtypes import offset_dtype
from ...geometry import AnyAxis, Axis, SegmentAxis, ceil_div
from .. import passes
from ..bounds import window_bounds
from ..call import Call
from ..cell_type import CellType
from ..memory import dense_strides, memory_order
from ..passes import Job, Pooled
from . import choice, series, tiling
from .kernel import entry
from .layout import Dim, Layout, arrange, dims_of, overlap
from .numbering import PassLink, numbering, position_count
from .runtime.launch import DATA, Launch, Work, address, host, pointer_at
from .spec import AxisSizes, Spec, Transfer

# Kernels cannot index more cells than this. Only an absurd amount of padding exceeds it.
_MOST_NUMBERS = 1 << 61
_MOST_ROW_AXES = 5
# If a cell lies in more than this many windows along an outer axis, pooling that axis in a separate
# pass is faster (benchmark "Volume").
_MOST_OUTER_OVERLAP = 4
# If pooling shrinks the rows by at least this factor, they are pooled in a pass of their own. The
# second pass, over the other axes, then has almost no work.
_LONG_WINDOW = 512
# To find both extremes, a kernel reads the input twice, in chunks of this size. A chunk is still in
# the CPU cache for the second read (benchmark "minmax_pool").
_READ_TWICE_BYTES = 128 << 10


def prepare(call: Call, trace: choice.Trace = lambda *_: None) -> Job | None:
    """Return a job that runs `call` on compiled kernels, or None if its indices would overflow.

    Every window of `call` must contain at least one input cell.
    """
    try:
        return series.prepare(call) or _prepare(call, PassLink(), trace)
    except OverflowError:
        return None


def _prepare(call: Call, step: PassLink, trace: choice.Trace) -> Job:
    target, plan = host(), call.plan
    weights, scale, lead = numbering(call, step.inner)
    transfer, side_strides = Transfer(step.reads_bits, step.writes_bits, scale), call.mask_strides
    if step.reads_bits:
        side_strides = tuple(s // call.dtype.itemsize * step.reads_bits // 8 for s in call.strides)
    dims = dims_of(call, weights, side_strides)

    def cells_for(numbered: Sequence[Dim]) -> CellType:
        count = sum((dim.axis.size - 1) * dim.weight for dim in numbered) + step.inner * scale
        if call.positions == "offsets":
            count = max(count, plan.taps * step.inner * scale)
        if count > _MOST_NUMBERS:
            raise OverflowError
        cells = CellType.for_call(call, count)
        if cells.offset_bits:
            cells = cells._replace(offset_bits=8 * offset_dtype(plan.taps * step.inner).itemsize)
        return cells._replace(masked=cells.masked or step.gaps).packed_if_roomy(count)

    cells = cells_for(dims)
    lanes, side_bytes = choice.lanes_of(cells, target), transfer.side_bytes(cells)
    layout = arrange(dims, call.dtype.itemsize, lanes, bool(cells.offset_bits), side_bytes)
    if len(plan.axes) > 1 and _wants_passes(layout):
        return _in_passes(call, step, trace)
    cells = cells_for([*layout.rows, layout.columns, layout.channels])
    return KernelJob(call, layout, choice.choose(cells, layout, target, transfer, trace), lead)


def _wants_passes(layout: Layout) -> bool:
    rows, columns = [dim.axis for dim in layout.rows], layout.columns.axis
    refolded = [axis for axis in rows if axis is not rows[-1] or not choice.folds_once(axis)]
    folding = [axis for axis in rows if axis.window > 1]
    most = _MOST_OUTER_OVERLAP
    if len(rows) > _MOST_ROW_AXES:
        return True
    if len(folding) > 1 and prod(map(overlap, refolded)) > most**2:
        return True
    if choice.folds_once(rows[-1]) and prod(axis.window for axis in rows[:-1]) > most:
        return True
    # If the windows are huge, there are too few output rows to divide among threads. Two passes are
    # then faster, since the first pools each input row separately and can use all the threads.
    return bool(folding) and columns.size // columns.length >= _LONG_WINDOW


def _in_passes(call: Call, step: PassLink, trace: choice.Trace) -> Job:
    """Prepare a job that pools in several passes, the last axes first.

    Each later pass reads the values and positions of the pass before it.
    """
    plan, order = call.plan, memory_order(call.plan.shape, call.strides)
    first, *later = passes.split(plan, 2 if len(plan.axes) > 2 else 1)

    def interim_bits(count: int) -> int:
        """Return the width in bits, 16, 32 or 64, for argmax positions that go up to `count`.

        One pass writes these positions and the next reads them, so narrow ones save memory traffic.
        Return 0 if the caller wants no positions.
        """
        return 0 if not call.positions else 16 if count < 1 << 15 else 32 if count < 1 << 31 else 64

    head_count = step.inner * position_count(call, first)
    head_link = step._replace(writes_bits=interim_bits(head_count))
    head = _prepare(call._replace(plan=first), head_link, trace)

    def tail(call: Call) -> list[Job]:
        jobs, inner, gaps = [], head_count, bool(call.positions and call.mask_strides)
        call = call._replace(dtype=call.result_dtype, mask_strides=())
        for part in later:
            strides = dense_strides(part.shape, order, call.dtype.itemsize)
            count = inner * position_count(call, part)
            writes = step.writes_bits if part is later[-1] else interim_bits(count)
            link = PassLink(inner, interim_bits(inner), writes, gaps)
            jobs.append(_prepare(call._replace(plan=part, strides=strides), link, trace))
            inner = count
        return jobs

    return _Passes(head, [tail(each) for each in call.each_extreme])


class _Passes:
    def __init__(self, head: Job, tails: list[list[Job]]) -> None:
        # `head` is the first pass. `tails` has one list of the later passes for each extreme that
        # is wanted: the minimum, the maximum, or both.
        self.head, self.tails = head, tails

    def __call__(self, x: np.ndarray, _: object = None, mask: np.ndarray | None = None) -> Pooled:
        firsts, results = passes.parts(self.head(x, None, mask), len(self.tails)), []
        for (values, positions), jobs in zip(firsts, self.tails, strict=True):
            for job in jobs:
                values, positions = job(values, None, positions)
            results.append((values, positions))
        return passes.together(results)


def kernels_of(job: Job | None) -> list[KernelJob]:
    if isinstance(job, _Passes):
        return [kernel for part in (job.head, *job.tails[0]) for kernel in kernels_of(part)]
    return [job] if isinstance(job, KernelJob) else []


class KernelJob:
    """A compiled pooling kernel, together with its run-time parameters for one array layout.

    Calling the job allocates the results and runs the kernel.
    """

    def __init__(self, call: Call, layout: Layout, spec: Spec, lead: int) -> None:
        self.spec, plan, both = spec, call.plan, call.extreme == "minmax"
        order = memory_order(plan.shape, call.strides)
        self._shape = (2,) * both + tuple(plan.out_shape[i] for i in order)
        self._order = order = (0, *(i + 1 for i in order)) if both else order
        self._unorder = None if list(order) == sorted(order) else tuple(np.argsort(order).tolist())
        self._dtype, self._has_positions = call.result_dtype, bool(call.positions)
        interim = spec.transfer.interim_bits
        offset_bits = 0 if interim else spec.cells.offset_bits
        self._position_dtype = np.dtype(
            f"uint{offset_bits}" if offset_bits else f"int{interim or 64}"
        )

        dims = (*layout.rows, layout.columns)
        # The kernel holds the addresses of these tables, so keep them alive.
        self._tables = [_tables(dim.axis) for dim in dims]
        sizes = tiling.sizes_for(
            spec, tuple(map(_axis_sizes, dims, self._tables)), nodata=call.nodata_integer,
            channel_weight=layout.channels.weight, drift=layout.drift, lead=lead,
        )  # fmt: skip
        once = spec.vertical.folds_once(layout.rows[-1].axis)
        refolds = 1 if once else prod(overlap(dim.axis) for dim in layout.rows)
        read = int(prod(plan.shape) * spec.cells.scratch_bytes * max(refolds, 1))
        windows, units = prod(plan.out_shape), sizes.rows * sizes.tiles
        table, block = sizes.flat(), spec.vertical.block_rows(sizes.axes[-2])
        if both:
            table.append(ceil_div(units * _READ_TWICE_BYTES, read * block) * block)
            table += [windows * self._dtype.itemsize, windows * self._position_dtype.itemsize]
        work = Work(
            (spec, both), partial(entry.define_both if both else entry.define, spec=spec),
            np.array(table, np.int64), units, read + windows * call.result_bytes,
            tiling.needed_bytes(spec, sizes), block,
        )  # fmt: skip
        self.launch = Launch(work, call.threads or 1, call.openmp_library)

    def __call__(
        self, x: np.ndarray, out: np.ndarray | None = None, beside: np.ndarray | None = None
    ) -> Pooled:
        """Pool `x`, and return the values and positions.

        The values are written to `out` if it has the right layout and overlaps no input.
        """
        values = None if out is None or beside is not None else out.transpose(self._order)
        if values is None or not values.flags.c_contiguous or np.may_share_memory(values, x):
            values, out = np.empty(self._shape, self._dtype), None
        positions = np.empty(self._shape, self._position_dtype) if self._has_positions else None
        self.launch.run(
            pointer_at(id(x) + DATA).value,  # This inlines `address(x)`, to save a function call.
            pointer_at(id(values) + DATA).value,
            0 if positions is None else pointer_at(id(positions) + DATA).value,
            0 if beside is None else address(beside),
        )
        if self._unorder:
            values = values.transpose(self._unorder)
            positions = None if positions is None else positions.transpose(self._unorder)
        return values if out is None else out, positions


def _tables(axis: AnyAxis) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return arrays of the windows' start and stop indices, if the windows differ in size.

    Adaptive windows and segments need these tables. For regular windows, return (None, None).
    """
    if isinstance(axis, Axis):
        return None, None
    if isinstance(axis, SegmentAxis):
        return axis.edges, axis.edges[1:]
    first, last = window_bounds(axis)
    return first, last + 1


def _axis_sizes(dim: Dim, tables: Sequence[np.ndarray | None]) -> AxisSizes:
    axis, (starts, stops) = dim.axis, map(address, tables)
    windows = axis.size, axis.length, axis.window, axis.stride, axis.dilation, axis.before
    return AxisSizes(*windows, dim.step, dim.weight, starts, dim.side_step, stops)
