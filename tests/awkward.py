"""Seeded generators of awkward arrays and options, and the comparison with the oracle."""

import math

import ml_dtypes
import numpy as np
import oracle

import maxpool

FLOATS = ["float16", "float32", "float64", ml_dtypes.bfloat16]
INTEGERS = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
DTYPES = [np.dtype(name) for name in FLOATS + INTEGERS]


def one_of(rng, choices):
    return choices[rng.integers(len(choices))]


def special_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([low, low + 1, 0, 1, high // 2 + 1, high - 1, high], dtype)
    tiny = float(ml_dtypes.finfo(dtype).smallest_subnormal)
    return np.array([-np.inf, -1.5, -tiny, -0.0, 0.0, tiny, 1, np.inf, np.nan, -np.nan]).astype(
        dtype
    )


def cells(rng, shape, dtype):
    """Distinct values, heavy ties or a few rare extremes, so that every cell can matter."""
    dtype = np.dtype(dtype)
    specials = special_values(dtype)
    style = rng.integers(3)
    if style == 0 or dtype.kind == "b":
        few = rng.choice(specials, rng.integers(1, 5))
        return rng.choice(few, shape, p=rng.dirichlet(np.full(len(few), 0.5)))
    if dtype.kind in "iu":
        x = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    else:
        x = (rng.standard_normal(shape) - rng.integers(4)).astype(dtype)
    return np.where(rng.random(shape) < 0.03 * (style - 1), rng.choice(specials, shape), x)


def relaid(rng, x):
    """The same cells in another memory layout."""
    style = rng.integers(11)
    if style == 0:
        order = rng.permutation(x.ndim)
        return x.transpose(order).copy().transpose(np.argsort(order))
    if style == 1:
        return np.pad(x, 1)[(slice(1, -1),) * x.ndim]
    if style == 2:
        axis = rng.integers(x.ndim)
        return np.flip(np.flip(x, axis).copy(), axis)
    if style == 3 and x.dtype.kind != "V":
        return x.astype(x.dtype.newbyteorder())
    if style == 4:
        return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)
    if style in (5, 6):
        steps = [one_of(rng, [1, 1, -1, 2]) for _ in x.shape[1:]]
        return gapped(x, [*steps, one_of(rng, [-1, -1, 2, 3, -2, 4, 11])])
    return x


def gapped(x, steps):
    """A view of the same cells that takes these steps through a larger array."""
    larger = np.zeros([n * abs(step) for n, step in zip(x.shape, steps, strict=True)], x.dtype)
    view = larger[tuple(slice(None, None, step) for step in steps)]
    view[...] = x
    return view


def masked(rng, x):
    """With single cells hidden, or most of them, by a mask of its own layout."""
    mask = rng.random(x.shape) < one_of(rng, [0.2, 0.2, 0.9, 0.999])
    return np.ma.MaskedArray(x, relaid(rng, mask) if rng.random() < 0.5 else mask)


def nodata_for(rng, x):
    if rng.random() < 0.6:
        return None
    if x.size and rng.random() < 0.7:
        return np.ma.getdata(x).flat[rng.integers(x.size)].item()
    return np.nan


def windows(rng, ndim, longest=90):
    """A shape, and options for pooling it, that the oracle gets through quickly."""
    while True:
        count = int(rng.integers(1, min(ndim, 4) + 1))
        axes = sorted(rng.choice(ndim, count, replace=False).tolist())
        shape = [int(one_of(rng, [1, 2, 3, 4, 7, rng.integers(1, longest)])) for _ in range(ndim)]
        for axis in axes:
            shape[axis] = int(rng.integers(1, one_of(rng, [9, 25, longest])))
        window = [int(one_of(rng, [1, 2, 2, 3, 3, 4, 5, 6, 8, 11, 19, shape[a]])) for a in axes]
        stride = [one_of(rng, [k, k, 1, 1, 2, 3, 4, 9]) for k in window]
        dilation = [one_of(rng, [1] * 8 + [2, 3]) for _ in axes]
        pairs = [[int(p) for p in rng.integers(0, k + 2, 2)] for k in window]
        padding = one_of(rng, [0, 0, 0, 1, pairs, pairs, "same", "same_lower", "valid"])
        visits = math.prod(shape) * math.prod(map(lambda k, s: max(k / s, 1), window, stride))
        if visits < 40_000 and math.prod(window) < 3000:
            return tuple(shape), {
                "window": window, "stride": stride, "dilation": dilation, "padding": padding,
                "ceil_mode": bool(rng.integers(2)), "axes": axes,
            }  # fmt: skip


def adaptive(rng, ndim, longest=90):
    """A shape, and options for pooling it adaptively: to fewer cells, as many, or more."""
    shape, options = windows(rng, ndim, longest)
    lengths = (shape[axis] for axis in options["axes"])
    size = [int(one_of(rng, [1, 2, 7, n, n + 2, *rng.integers(1, n + 1, 3)])) for n in lengths]
    return shape, {"size": size, "axes": options["axes"]}


def edges(rng, size):
    """Those of empty, short and long segments. They need not reach the ends of the axis."""
    count = one_of(rng, [1, 2, size // 40, size // 9, size // 2, 2 * size]) + 1
    drawn = rng.integers(0, size + 1, count + 1)
    drawn[:2] = one_of(rng, [(0, size), drawn[:2]])
    return np.sort(drawn.repeat(rng.choice([1, 1, 1, 2], count + 1)))


def prefix_for(options):
    return "adaptive_" if "size" in options else "segment_" if "edges" in options else ""


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    bits = f"u{expected.itemsize}"
    np.testing.assert_array_equal(np.asarray(actual).view(bits), expected.view(bits))


def assert_same_values(actual, expected):
    """Either zero and any NaN will do."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    as_type = expected.dtype if expected.dtype.kind in "biu" else np.float64
    np.testing.assert_array_equal(np.asarray(actual).astype(as_type), expected.astype(as_type))


def expected(x, by_ranks=False, **options):
    pool = getattr(oracle, f"{prefix_for(options)}argmax_pool")
    return pool(x, **options, by_ranks=by_ranks)


def check(x, threads=None, wanted=None, minimum=False, compact=False, **options):
    """Compare the pooling functions with the oracle; `size` or `edges` picks their kind."""
    prefix, extreme = prefix_for(options), "min" if minimum else "max"
    values, indices = wanted or expected(x, minimum=minimum, **options)
    asked = options | {"threads": threads}
    try:
        more = {"compact": True} if compact and not prefix else {}
        found = getattr(maxpool, f"{prefix}arg{extreme}_pool")(x, **asked, **more)
        if not prefix and (compact or x.size < 10_000):
            assert_same_bits(found.offsets, oracle.offsets(x, indices, **options))
        assert_same_bits(found.indices, indices)
        assert_same_bits(found.values, values)
        pooled = getattr(maxpool, f"{prefix}{extreme}_pool")(x, **asked)
        assert_same_values(pooled, values)
        for result in (pooled, found.values) if np.ma.isMaskedArray(x) else ():
            np.testing.assert_array_equal(np.ma.getmaskarray(result), indices < 0)
    except AssertionError as error:
        mask = f", mask strides {x.mask.strides}" if np.ma.isMaskedArray(x) else ""
        case = f"{x.dtype} {x.shape}, strides {x.strides}{mask}, {minimum=}, {compact=}, {asked}"
        raise AssertionError(case) from error
