"""A plan made ready to run on compiled kernels, for arrays of one type and layout."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ... import dtypes, settings
from ...geometry import Axis, Plan, ceil_div
from .. import passes
from ..memory import memory_order, packed
from ..numpy import window_bounds
from ..passes import Pooled
from . import choice, compiler, kernel, scratch, targets, threads
from .layout import Dim, Layout, arrange, dims_of, is_contiguous, overlap
from .spec import AxisSizes, Cells, Sizes, Spec

Job = Callable[[np.ndarray, np.ndarray | None], Pooled]

_KERNEL = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(kernel.PARAMETERS))

# All in bytes read and written.
_PER_THREAD = 128 << 10  # less is over before a helper can join in
_PER_BAND = 32 << 10, 512 << 10  # enough to repay a band's set-up; little enough to share evenly
_PER_CALL = 256 << 20  # for each thread, before Python gets a chance to see Ctrl-C

_MOST_ROW_AXES = 5
_MOST_OUTER_OVERLAP = 4  # rows folded again and again cost more than a pass of their own
_LONG_WINDOW = 512  # cells along the row: what is left for a second pass is next to nothing

# NumPy's ABI puts the data pointer first after the object header. `x.ctypes.data` takes as long
# as a whole small call.
_DATA_POINTER = object.__basicsize__
_pointer_at = ctypes.c_size_t.from_address


def prepare(
    plan: Plan,
    strides: tuple[int, ...],
    dtype: np.dtype,
    positions: bool,
    nodata: Any,
    most_threads: int,
) -> Job:
    """A function of the array and an optional `out`. Every window must hold a cell."""
    target = targets.runnable(settings.cpu())
    options = dtype, positions, nodata, most_threads
    dims = dims_of(plan, strides, positions)
    if not is_contiguous(dims[-1], dtype.itemsize):
        return partial(_on_a_copy, plan, options, {})
    cells = cells_of(dtype, positions, nodata, max(prod(plan.pooled_shape), 1))
    layout = arrange(dims, dtype.itemsize, choice.lanes_of(cells, target))
    if layout.drift:
        cells = cells_of(dtype, positions, nodata, prod(plan.shape))
    if len(plan.axes) > 1 and _wants_passes(layout):
        together = 2 if len(plan.axes) > 2 else 1
        return partial(_in_passes, passes.split(plan, together), options, {})
    spec = choice.choose(cells, layout, target)
    return KernelJob(spec, target, layout, plan, strides, dtype, nodata, most_threads).run


def cells_of(dtype: np.dtype, positions: bool, nodata: Any, indices: int) -> Cells:
    kind = "bf" if dtypes.is_bfloat16(dtype) else "u" if dtype.kind == "b" else dtype.kind
    if nodata is None or (kind in "iu" and not positions and nodata == dtypes.lowest(dtype)):
        skips = ""
    else:
        skips = "nan" if nodata != nodata else "nodata"
    return Cells.of(kind, dtype.itemsize * 8, positions, indices, skips)


def _wants_passes(layout: Layout) -> bool:
    rows, columns = [dim.axis for dim in layout.rows], layout.columns.axis
    refolded = [axis for axis in rows if axis is not rows[-1] or not choice.slides(axis)]
    folding = [axis for axis in rows if axis.window > 1]
    if len(rows) > _MOST_ROW_AXES:
        return True
    if len(folding) > 1 and prod(map(overlap, refolded)) > _MOST_OUTER_OVERLAP**2:
        return True
    if choice.slides(rows[-1]) and prod(axis.window for axis in rows[:-1]) > _MOST_OUTER_OVERLAP:
        return True
    # Few, huge windows: pooling each input row first gives the threads something to share.
    return bool(folding) and columns.size // columns.length >= _LONG_WINDOW


def _remembered(jobs: dict[Any, Job], plan: Plan, options: tuple[Any, ...], x: np.ndarray) -> Job:
    if (plan, x.strides) not in jobs:
        jobs[plan, x.strides] = prepare(plan, x.strides, *options)
    return jobs[plan, x.strides]


def _on_a_copy(
    plan: Plan,
    options: tuple[Any, ...],
    jobs: dict[Any, Job],
    x: np.ndarray,
    out: np.ndarray | None,
) -> Pooled:
    copy = packed(x, memory_order(x.shape, x.strides))
    return _remembered(jobs, plan, options, copy)(copy, out)


def _in_passes(
    plans: list[Plan],
    options: tuple[Any, ...],
    jobs: dict[Any, Job],
    x: np.ndarray,
    out: np.ndarray | None,
) -> Pooled:
    def pool(part: np.ndarray, plan: Plan) -> Pooled:
        return _remembered(jobs, plan, options, part)(part, None)

    values, indices = passes.run(x, plans, pool)
    return values, None if indices is None else packed(indices, memory_order(x.shape, x.strides))


def axis_sizes(dim: Dim, table: int = 0) -> AxisSizes:
    axis = dim.axis
    stride, before = (axis.stride, axis.before) if isinstance(axis, Axis) else (axis.narrowest, 0)
    return AxisSizes(
        axis.size,
        axis.length,
        axis.window,
        stride,
        axis.dilation,
        before,
        dim.step,
        dim.weight,
        table,
    )


class KernelJob:
    """One kernel, its sizes, and how its work is shared out."""

    def __init__(
        self,
        spec: Spec,
        target: targets.Target,
        layout: Layout,
        plan: Plan,
        strides: tuple[int, ...],
        dtype: np.dtype,
        nodata: Any,
        most_threads: int,
    ) -> None:
        self._address = compiler.address_of(spec, target, partial(kernel.define, spec=spec))
        self._kernel, self._target = _KERNEL(self._address), target
        self._dtype, self._positions = dtype, bool(spec.cells.index_bits)
        order = memory_order(plan.shape, strides)
        self._shape = tuple(plan.out_shape[i] for i in order)
        self._order = order
        self._unorder = None if list(order) == sorted(order) else tuple(np.argsort(order))

        dims = (*layout.rows, layout.columns)
        self._tables = [
            None if isinstance(d.axis, Axis) else np.stack(window_bounds(d.axis), 1) for d in dims
        ]
        tables = [0 if table is None else table.ctypes.data for table in self._tables]
        axes = tuple(map(axis_sizes, dims, tables))
        bits = 0 if nodata is None else int(np.array(nodata).view(f"i{dtype.itemsize}"))
        sizes = scratch.sizes_for(spec, axes, bits, layout.channels.weight, layout.drift)
        self._fields = np.array(sizes.flat(), np.int64)
        self._sizes = self._fields.ctypes.data
        self._scratch_bytes = scratch.needed_bytes(spec, sizes)

        self._units = sizes.rows * sizes.tiles
        refolds = (
            1 if spec.down == "sliding" else max(prod(overlap(d.axis) for d in layout.rows), 1)
        )
        written = prod(self._shape) * (dtype.itemsize + 8 * self._positions)
        work = int(prod(plan.shape) * spec.cells.scratch_bytes * refolds) + written
        self._threads = max(
            min(most_threads, threads.MOST_THREADS, self._units, work // _PER_THREAD), 1
        )
        band_bytes = min(max(work // (16 * self._threads), _PER_BAND[0]), _PER_BAND[1])
        self._band = ceil_div(self._units * band_bytes, work)
        if spec.down == "sliding":  # a band that cuts a block folds that block's rows again
            block = min(scratch.sliding_block(axes[-2]), ceil_div(self._units, self._threads))
            self._band = ceil_div(self._band, block) * block
        bands_per_call = ceil_div(self._units * _PER_CALL, work * self._band)
        self._per_call = bands_per_call * self._band * self._threads

    def run(self, x: np.ndarray, out: np.ndarray | None) -> Pooled:
        """The values are `out` itself if it has their layout and does not overlap `x`."""
        values = None if out is None else out.transpose(self._order)
        if values is None or not values.flags.c_contiguous or np.may_share_memory(values, x):
            values, out = np.empty(self._shape, self._dtype), None
        indices = np.empty(self._shape, np.int64) if self._positions else None
        memory = (
            np.empty(self._scratch_bytes * self._threads, np.uint8) if self._scratch_bytes else None
        )
        addresses = (
            self._sizes,
            _pointer_at(id(x) + _DATA_POINTER).value,
            _pointer_at(id(values) + _DATA_POINTER).value,
            0 if indices is None else _pointer_at(id(indices) + _DATA_POINTER).value,
            0 if memory is None else _pointer_at(id(memory) + _DATA_POINTER).value,
        )
        first = 0
        while first < self._units:
            stop = min(first + self._per_call, self._units)
            if self._threads == 1:
                self._kernel(*addresses, first, stop)
            else:
                threads.crew(self._target).run(
                    self._address,
                    *addresses,
                    self._scratch_bytes,
                    first,
                    stop,
                    self._band,
                    self._threads,
                )
            first = stop
        if self._unorder:
            values = values.transpose(self._unorder)
            indices = None if indices is None else indices.transpose(self._unorder)
        return values if out is None else out, indices
