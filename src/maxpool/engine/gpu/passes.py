"""Split GPU pooling into several kernel launches, if one would repeat work or leave the GPU idle.

Each launch (pass) pools one axis, and leaves its maxima and their argmax positions so far in
scratch memory. The next pass pools those maxima, and adds the winner's offset along its own axis to
that winner's position. The last axes are pooled first, so that ties still go to the first cell in
row-major order.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import isqrt, prod

from ...dtypes import offset_dtype
from ...geometry import AnyAxis, Axis, ceil_div, row_major_steps
from .dims import INPUT, VALUES, Dim, Pass, merged

# Pooling is split into several kernel launches if an input cell lies in more windows than this,
# since each window reads the cell again. `_MOST_READS` counts the overlap along all axes together,
# and `_MOST_READS_ALONG_AXIS` along a single axis.
_MOST_READS = 81
_MOST_READS_ALONG_AXIS = 48

# Pooling is also split into several passes if it has fewer windows than `_FEW_WINDOWS`, each of
# more cells than `_LONG`. One pass would then start too few threads to use the GPU's memory
# bandwidth. The `_ACROSS_ROWS` limits apply to every axis but the innermost, since along those axes
# one thread reads a whole window alone.
_FEW_WINDOWS = 1 << 12
_FEW_WINDOWS_ACROSS_ROWS = 1 << 18
_LONG = 1 << 12
_LONG_ACROSS_ROWS = 1 << 6
_WORTH_A_LAUNCH = 1 << 18  # Fewer input cells than this do not repay an extra kernel launch.

# Describes one kernel launch: the index of the axis to pool, the windows along that axis, and how
# much the argmax position grows from one cell to the next along it.
_Move = tuple[int, AnyAxis, int]


def split(whole: Pass) -> list[Pass]:
    dims, order = whole.dims, whole.tie_order
    if not order or not all(dim.axis.always_occupied for dim in dims):
        return [whole]
    reads = prod(dims[i].axis.window / dims[i].axis.stride for i in order)
    taps, windows = prod(d.axis.window for d in dims), prod(d.axis.length for d in dims)
    by_axis = reads > _MOST_READS or _has_too_few_threads(whole, max(order), taps, windows)
    moves = [move for i in reversed(order) for move in _along(whole, i, dims[i].axis)]
    return list(_passes(whole, moves)) if by_axis or len(moves) > len(order) else [whole]


def _has_too_few_threads(whole: Pass, at: int, window: int, windows: int) -> bool:
    in_rows = at == len(whole.dims) - 1
    few, long = (_FEW_WINDOWS, _LONG) if in_rows else (_FEW_WINDOWS_ACROSS_ROWS, _LONG_ACROSS_ROWS)
    return windows < few and window > long and windows * window >= _WORTH_A_LAUNCH


def _along(whole: Pass, at: int, axis: AnyAxis, weight: int | None = None) -> Iterator[_Move]:
    """Yield a description of each kernel launch that is needed to pool axis `at`.

    A long window takes at least two launches. The first pools short pieces of the window, and the
    second takes the maximum of those pieces' results.
    """
    weight = whole.dims[at].weight if weight is None else weight
    if not (gap := _gap(whole, at, axis)):
        yield at, axis, weight
        return
    parts = axis.window // gap
    stride = gap if axis.length == 1 else axis.stride
    count = axis.length + (parts - 1) * gap // stride
    short = Axis(axis.size, count, axis.window - (parts - 1) * gap, stride, 1, axis.before)
    # Skip the first-stage windows that lie wholly in the padding. The second stage, which pools the
    # first stage's maxima, treats their places as its own padding.
    kept = short.occupied()
    count = kept.stop - kept.start
    short = short._replace(length=count, before=axis.before - kept.start * stride)
    joining = Axis(count, axis.length, parts, 1, gap // stride, kept.start)
    yield from _along(whole, at, short, weight)
    yield from _along(whole, at, joining, 0 if whole.indexed else weight * gap)


def _gap(whole: Pass, at: int, axis: AnyAxis) -> int:
    """Return the spacing, in cells, of the short windows into which a long window is split.

    A first pass pools the short windows along axis `at`, and a second combines their maxima. Return
    0 if the window should not be split.
    """
    if not isinstance(axis, Axis) or axis.dilation > 1:
        return 0
    if axis.length == 1:
        others = prod(dim.axis.length for i, dim in enumerate(whole.dims) if i != at)
        part = (_LONG if at == len(whole.dims) - 1 else _LONG_ACROSS_ROWS) // 2
        return part if _has_too_few_threads(whole, at, axis.window, others) else 0
    reads = axis.window // axis.stride
    if reads <= _MOST_READS_ALONG_AXIS or axis.length <= _MOST_READS_ALONG_AXIS:
        return 0
    # A long window is pooled as about `parts` short windows, whose maxima a second pass combines.
    # That pass cannot share loads between neighbouring outputs, so keep `parts` small. Its loads
    # stay aligned if the short windows start a multiple of 4 strides apart.
    parts = min(isqrt(reads) // 2 + 1, 8)
    return reads // parts // 4 * 4 * axis.stride


def _passes(whole: Pass, moves: Sequence[_Move]) -> Iterator[Pass]:
    sizes = [dim.axis.size for dim in whole.dims]
    source = [dim.strides[INPUT] for dim in whole.dims]
    earlier_bits, highest = 0, 0
    for number, (at, windows, weight) in enumerate(moves):
        laid: list[tuple[AnyAxis, int]] = [(Axis(size, size), 0) for size in sizes]
        if number == 0:  # the first pass also subsamples the axes whose window is 1
            picks = ((i, dim) for i, dim in enumerate(whole.dims) if dim.axis.window == 1)
            for i, dim in picks:
                laid[i] = dim.axis, dim.weight
        laid[at] = windows, weight
        sizes = [axis.length for axis, _ in laid]
        highest += sum(((a.size if whole.indexed else a.window) - 1) * w for a, w in laid)
        cells = whole.cells
        targets: list[Sequence[int]] = [dim.strides[VALUES:] for dim in whole.dims]
        if number < len(moves) - 1:
            targets = [(step, step) for step in row_major_steps(sizes)]
            cells = cells._replace(offset_bits=offset_dtype(highest + 1).itemsize * 8)
        parts = zip(laid, source, targets, strict=True)
        dims = merged([Dim(axis, (step, *steps), w) for (axis, w), step, steps in parts])
        yield whole._replace(dims=dims, cells=cells, earlier_bits=earlier_bits)
        source = [steps[0] for steps in targets]
        earlier_bits = cells.offset_bits if cells.index_bits else 0


def result_bytes(step: Pass) -> list[int]:
    """Return the bytes of scratch memory that a pass needs for its values and its positions."""
    count = prod(dim.axis.length for dim in step.dims)
    each = step.cells.bits, step.cells.offset_bits if step.cells.index_bits else 0
    return [ceil_div(count * bits // 8, 256) * 256 for bits in each]
