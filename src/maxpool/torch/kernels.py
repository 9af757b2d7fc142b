# mypy: allow-untyped-defs
"""The Triton kernels. Every tensor is seen as (batch, channel, depth, height, width).

A program fills one tile of the result. Its columns run along the result's innermost axis, so
stores coalesce, and the divisions that place a cell are done once for each row.
`cuda.py` makes the constants `AXES` and `TILE`.
"""

import triton
import triton.language as tl


@triton.jit
def _tile(shape, TILE: tl.constexpr):
    """This program's cells of a tensor of `shape`: their five coordinates, and which exist."""
    ROWS: tl.constexpr = TILE[0]
    COLUMNS: tl.constexpr = TILE[1]
    CHANNELS_LAST: tl.constexpr = TILE[2]
    RANK: tl.constexpr = TILE[3]
    WIDE: tl.constexpr = TILE[4]
    tile = tl.program_id(0)
    if WIDE:
        tile = tile.to(tl.int64)
    width = shape[1] if CHANNELS_LAST else shape[4]
    across = (width + COLUMNS - 1) // COLUMNS
    column = tile % across * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    row = tile // across * ROWS + tl.arange(0, ROWS)[:, None]
    d, h = row * 0, row * 0
    if CHANNELS_LAST:
        c, w, row = column, row % shape[4], row // shape[4]
    if RANK > 1:
        h, row = row % shape[3], row // shape[3]
    if RANK > 2:
        d, row = row % shape[2], row // shape[2]
    if not CHANNELS_LAST:
        w, c, row = column, row % shape[1], row // shape[1]
    return row, c, d, h, w, (row < shape[0]) & (column < width)


@triton.jit
def _offset(steps, n, c, d, h, w):
    return n * steps[0] + c * steps[1] + d * steps[2] + h * steps[3] + w * steps[4]


@triton.jit
def _cells(window, size, length, AXIS: tl.constexpr):
    """A window's first tap, which may be padding, and the position that ends its real cells."""
    if AXIS[1] == 0:
        start, stop = window * size // length, ((window + 1) * size + length - 1) // length
    else:
        start, stop = window * AXIS[1] - AXIS[3], size
    return start, stop


@triton.jit
def _windows(cell, size, length, AXIS: tl.constexpr):
    """The range of the windows whose span covers a cell."""
    if AXIS[1] == 0:
        start, stop = cell * length // size, ((cell + 1) * length + size - 1) // size
    else:
        start = tl.maximum(cell + AXIS[3] - AXIS[4] + AXIS[1], 0) // AXIS[1]
        stop = tl.minimum((cell + AXIS[3]) // AXIS[1] + 1, length)
    return start, stop


@triton.jit
def forward(
    x, values, indices, shape, out_shape, steps, out_steps, AXES: tl.constexpr, TILE: tl.constexpr
):
    """Visit each window's cells in row-major order. `indices` may be None."""
    n, c, od, oh, ow, exists = _tile(out_shape, TILE)
    d0, d_stop = _cells(od, shape[2], out_shape[2], AXES[0])
    h0, h_stop = _cells(oh, shape[3], out_shape[3], AXES[1])
    w0, w_stop = _cells(ow, shape[4], out_shape[4], AXES[2])

    STORED: tl.constexpr = x.dtype.element_ty
    LOWEST: tl.constexpr = float("-inf") if STORED.is_floating() else STORED.get_int_min_value()
    # The 16-bit floats widen exactly.
    COMPARED: tl.constexpr = tl.float32 if STORED.is_bf16() or STORED.is_fp16() else STORED
    best = tl.full(exists.shape, LOWEST, COMPARED)
    winner = tl.full(exists.shape, -1, n.dtype)
    for i in range(AXES[0][0]):
        d = d0 + i * AXES[0][2]
        for j in range(AXES[1][0]):
            h = h0 + j * AXES[1][2]
            in_row = exists & (d >= 0) & (d < d_stop) & (h >= 0) & (h < h_stop)
            for k in range(AXES[2][0]):
                w = w0 + k * AXES[2][2]
                real = in_row & (w >= 0) & (w < w_stop)
                value = tl.load(x + _offset(steps, n, c, d, h, w), real).to(COMPARED)
                # Not `>`: a NaN wins too, unless one already has.
                wins = ~(value <= best) & (best == best)
                if indices is not None:
                    wins |= winner < 0
                    winner = tl.where(real & wins, (d * shape[3] + h) * shape[4] + w, winner)
                best = tl.where(real & wins, value, best)

    at = _offset(out_steps, n, c, od, oh, ow)
    tl.store(values + at, best.to(STORED), exists)
    if indices is not None:
        tl.store(indices + at, winner.to(tl.int64), exists)


@triton.jit
def backward(
    grad,
    indices,
    result,
    shape,
    out_shape,
    grad_steps,
    index_steps,
    steps,
    AXES: tl.constexpr,
    TILE: tl.constexpr,
):
    """Each cell sums the gradients of the windows that it won: no atomics, so a fixed order."""
    n, c, d, h, w, exists = _tile(shape, TILE)
    d0, d_stop = _windows(d, shape[2], out_shape[2], AXES[0])
    h0, h_stop = _windows(h, shape[3], out_shape[3], AXES[1])
    w0, w_stop = _windows(w, shape[4], out_shape[4], AXES[2])
    own = (d * shape[3] + h) * shape[4] + w

    STORED: tl.constexpr = grad.dtype.element_ty
    SUMMED: tl.constexpr = tl.float64 if STORED.is_fp64() else tl.float32
    total = tl.full(exists.shape, 0, SUMMED)
    for i in range(AXES[0][0]):
        od = d0 + i
        for j in range(AXES[1][0]):
            oh = h0 + j
            in_row = exists & (od < d_stop) & (oh < h_stop)
            for k in range(AXES[2][0]):
                ow = w0 + k
                covers = in_row & (ow < w_stop)
                winner = tl.load(indices + _offset(index_steps, n, c, od, oh, ow), covers)
                share = tl.load(grad + _offset(grad_steps, n, c, od, oh, ow), covers)
                total += tl.where(covers & (winner.to(own.dtype) == own), share.to(SUMMED), 0)
    tl.store(result + _offset(steps, n, c, d, h, w), total.to(STORED), exists)
