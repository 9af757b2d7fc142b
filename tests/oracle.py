"""The slow, obvious twin of the library. It shares no code with it."""

import itertools
import math

import numpy as np


def spread(value, count):
    return list(value) if isinstance(value, list | tuple) else [value] * count


def padding_before(n, span, stride, padding):
    if padding not in ("same", "same_lower"):
        return 0 if padding == "valid" else spread(padding, 2)[0]
    total = max(0, (math.ceil(n / stride) - 1) * stride + span - n)
    return total // 2 if padding == "same" else total - total // 2


def window_cells(n, window, stride, dilation, padding, ceil_mode):
    """For each window along one axis, its cells that are not padding."""
    span = dilation * (window - 1) + 1
    before = padding_before(n, span, stride, padding)
    if padding in ("same", "same_lower"):
        length = math.ceil(n / stride)
    else:
        after = 0 if padding == "valid" else spread(padding, 2)[1]
        room = n + before + after - span
        length = room // stride + 1
        if ceil_mode and padding != "valid" and room % stride and length * stride < before + n:
            length += 1
    starts = [i * stride - before for i in range(length)]
    return [[c for c in range(s, s + span, dilation) if 0 <= c < n] for s in starts]


def default_axes(x, sizes, axes):
    if axes is not None:
        return [axis % x.ndim for axis in spread(axes, 1)]
    count = len(sizes) if isinstance(sizes, list | tuple) else min(x.ndim, 2)
    return list(range(x.ndim - count, x.ndim))


def argmax_pool(
    x, window, stride=None, *, padding=0, dilation=1, ceil_mode=False, axes=None, nodata=None,
    by_ranks=False, minimum=False,
):  # fmt: skip
    axes = default_axes(x, window, axes)
    options = (window, window if stride is None else stride, dilation, padding)
    per_axis = zip(axes, *(spread(option, len(axes)) for option in options), strict=True)
    cells = [window_cells(x.shape[axis], *rest, ceil_mode) for axis, *rest in per_axis]
    return (pool_ranks if by_ranks else pool_cells)(x, axes, cells, nodata, minimum)


def offsets(x, indices, window, stride=None, *, padding=0, dilation=1, axes=None, **_):
    """The place of each of these winners among its window's taps."""
    axes = default_axes(x, window, axes)
    options = (window, window if stride is None else stride, dilation, padding)
    cells = np.unravel_index(np.maximum(indices, 0), [max(x.shape[axis], 1) for axis in axes])
    places, taps = np.zeros(indices.shape, np.int64), 1
    per_axis = zip(axes, cells, *(spread(option, len(axes)) for option in options), strict=True)
    for axis, cell, k, s, d, pad in per_axis:
        before = padding_before(x.shape[axis], d * (k - 1) + 1, s, pad)
        starts = np.indices(indices.shape, sparse=True)[axis] * s - before
        places, taps = places * k + (cell - starts) // d, taps * k
    return np.where(indices < 0, 0, places).astype(np.min_scalar_type(taps - 1))


def adaptive_argmax_pool(x, size, *, axes=None, nodata=None, by_ranks=False, minimum=False):
    axes = default_axes(x, size, axes)
    cells = [
        [range(i * x.shape[axis] // m, -(-(i + 1) * x.shape[axis] // m)) for i in range(m)]
        for axis, m in zip(axes, spread(size, len(axes)), strict=True)
    ]
    return (pool_ranks if by_ranks else pool_cells)(x, axes, cells, nodata, minimum)


def segment_argmax_pool(x, edges, *, axis=0, nodata=None, by_ranks=False, minimum=False):
    cells = [[range(start, stop) for start, stop in itertools.pairwise(map(int, edges))]]
    return (pool_ranks if by_ranks else pool_cells)(x, [axis % x.ndim], cells, nodata, minimum)


def type_rules(x, nodata, minimum=False):
    """The result's type, `nodata` in it, and the value of an empty window."""
    dtype = x.dtype.newbyteorder("=") if not x.dtype.isnative else x.dtype
    floats = dtype.kind not in "biu"
    if nodata is not None:
        nodata = None if nodata != nodata and not floats else dtype.type(nodata)
    lowest = -np.inf if floats else 0 if dtype.kind == "b" else np.iinfo(dtype).min
    highest = np.inf if floats else 1 if dtype.kind == "b" else np.iinfo(dtype).max
    return dtype, nodata, (highest if minimum else lowest) if nodata is None else nodata


def pool_cells(x, axes, cells, nodata, minimum=False):
    """Visit each window's cells in row-major order, and keep the first largest."""
    dtype, nodata, empty = type_rules(x, nodata, minimum)
    last = range(x.ndim - len(axes), x.ndim)
    data = np.moveaxis(np.ma.getdata(x).astype(dtype), axes, last)
    masked = np.moveaxis(np.ma.getmaskarray(x), axes, last)
    outer, sizes = data.shape[: -len(axes)], data.shape[-len(axes) :]
    shape = (*outer, *map(len, cells))
    values = np.full(shape, empty, dtype)
    indices = np.full(shape, -1, np.int64)
    steps = [math.prod(sizes[i + 1 :]) for i in range(len(sizes))]
    offsets = [[[c * s for c in w] for w in axis] for axis, s in zip(cells, steps, strict=True)]
    windows = [list(map(sum, itertools.product(*w))) for w in itertools.product(*offsets)]
    skipped = None if nodata is None else nodata.item()
    for plane in np.ndindex(*outer):
        flat, hidden = data[plane].ravel(), masked[plane].ravel().tolist()
        numbers = flat.tolist()
        for out, window in zip(np.ndindex(*map(len, cells)), windows, strict=True):
            best = -1
            for index in window:
                v = numbers[index]
                if hidden[index] or (nodata is not None and (v != v or v == skipped)):
                    continue
                better = v < numbers[best] if minimum else v > numbers[best]
                if best < 0 or better or (v != v and numbers[best] == numbers[best]):
                    best = index
            if best >= 0:
                values[plane + out], indices[plane + out] = flat[best], best
    return np.moveaxis(values, last, axes), np.moveaxis(indices, last, axes)


def pool_ranks(x, axes, cells, nodata, minimum=False):
    """`pool_cells` for large arrays: rank all cells, then find each window's top rank."""
    dtype, nodata, empty = type_rules(x, nodata, minimum)
    last = range(x.ndim - len(axes), x.ndim)
    data = np.moveaxis(np.ma.getdata(x).astype(dtype), axes, last)
    flat = data.ravel()
    numbers = flat if dtype.kind in "biu" else flat.astype(np.float64)
    # A stable sort from the far end puts NaN on top, and the first of equal cells above the rest.
    keys = numbers if not minimum else ~numbers if dtype.kind in "biu" else -numbers
    rising = flat.size - 1 - np.argsort(keys[::-1], kind="stable")
    ranks = np.empty(flat.size, np.int32)
    ranks[rising] = np.arange(flat.size)
    if nodata is not None:
        ranks[(numbers != numbers) | (numbers == nodata.astype(numbers.dtype))] = -1
    ranks = ranks.reshape(data.shape)
    ranks[np.moveaxis(np.ma.getmaskarray(x), axes, last)] = -1
    for axis, windows in zip(last, cells, strict=True):
        lines = np.ascontiguousarray(np.moveaxis(ranks, axis, 0))
        tops = np.full((len(windows), *lines.shape[1:]), -1, np.int32)
        for tap in map(np.array, itertools.zip_longest(*windows, fillvalue=-1)):
            tops[tap >= 0] = np.maximum(tops[tap >= 0], lines[tap[tap >= 0]])
        ranks = np.moveaxis(tops, 0, axis)
    values = flat[rising[ranks]]
    indices = rising[ranks] % math.prod(x.shape[axis] for axis in axes)
    values[ranks < 0], indices[ranks < 0] = empty, -1
    return np.moveaxis(values, last, axes), np.moveaxis(indices, last, axes)


def group_argmax_pool(x, groups, size, *, axis=0, nodata=None, by_ranks=False, minimum=False):
    """Flatten the grouped axes, and pool each group's cells as one window."""
    groups, axis = np.asarray(groups), axis % x.ndim
    members = [[] for _ in range(size)]
    for index, group in enumerate(groups.ravel().tolist()):
        if group >= 0:
            members[group].append(index)
    flat = x.reshape(*x.shape[:axis], groups.size, *x.shape[axis + groups.ndim :])
    return (pool_ranks if by_ranks else pool_cells)(flat, [axis], [members], nodata, minimum)
