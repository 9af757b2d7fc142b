"""A refusal names the argument, its value, and what is accepted."""

import tracemalloc

import numpy as np
import pytest

import maxpool

X = np.zeros((6, 8), np.uint8)
READ_ONLY = np.broadcast_to(X[0, 0], (3, 4))
FUNCTIONS = [
    maxpool.max_pool,
    maxpool.argmax_pool,
    maxpool.adaptive_max_pool,
    maxpool.adaptive_argmax_pool,
    maxpool.local_peaks,
]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"window": 0}, ValueError, "window must be at least 1, not 0"),
        ({"window": (2, -1)}, ValueError, "window must be at least 1, not -1"),
        ({"window": 2.0}, TypeError, "window must be an int, not 2.0"),
        ({"window": "2"}, TypeError, "window must be an int, not '2'"),
        ({"window": True}, TypeError, "window must be an int, not True"),
        ({"window": None}, TypeError, "window must be an int, not None"),
        ({"window": ()}, ValueError, r"window=\(\) .* from 1 to 2"),
        ({"window": [2, 2, 2]}, ValueError, r"window=\[2, 2, 2\] .* from 1 to 2"),
        ({"window": (2, 2), "axes": 0}, ValueError, r"window=\(2, 2\) .* 1 pooled"),
        ({"stride": 0}, ValueError, "stride must be at least 1, not 0"),
        ({"stride": (1,)}, ValueError, r"stride=\(1,\) .* 2 pooled axes"),
        ({"dilation": 0}, ValueError, "dilation must be at least 1, not 0"),
        ({"padding": -1}, ValueError, "padding must be at least 0, not -1"),
        ({"padding": 0.5}, TypeError, "padding must be an int, not 0.5"),
        ({"padding": "full"}, ValueError, "padding='full' .* 'valid', 'same', 'same_lower'"),
        ({"padding": [(1, 1, 1), 0]}, ValueError, r"padding=.* \(before, after\) pairs"),
        ({"ceil_mode": "no"}, TypeError, "ceil_mode must be True or False, not 'no'"),
        ({"axes": 2}, ValueError, "axes=2 .* from -2 to 1"),
        ({"axes": ()}, ValueError, r"axes=\(\) .* from -2 to 1"),
        ({"axes": (1, 0)}, ValueError, r"axes=\(1, 0\) must be in increasing order"),
        ({"axes": (1, -1)}, ValueError, r"axes=\(1, -1\) .* without repeats"),
        ({"axes": "y"}, TypeError, "axes must be an int, not 'y'"),
        ({"nodata": -1}, ValueError, "nodata=-1 does not fit uint8.* 0 to 255"),
        ({"nodata": 0.5}, ValueError, "nodata=0.5 does not fit uint8.* whole number"),
        ({"nodata": np.inf}, ValueError, "nodata=inf does not fit uint8"),
        ({"nodata": "0"}, TypeError, "nodata must be a real number, not '0'"),
        ({"threads": 0}, ValueError, "threads must be at least 1, not 0"),
        ({"threads": 1.5}, TypeError, "threads must be an int, not 1.5"),
        ({"out": X}, ValueError, r"out .* shape \(6, 8\); .* shape \(3, 4\)"),
        ({"out": np.zeros((3, 4))}, ValueError, "out has type float64 .* uint8"),
        ({"out": READ_ONLY}, ValueError, "out is read-only"),
        ({"out": []}, TypeError, "out is a list"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        maxpool.max_pool(X, **{"window": 2} | options)


@pytest.mark.parametrize(("good", "bad"), [(2, 2.0), (1, True), ((2, 2), (2.0, 2))])
def test_a_good_call_does_not_excuse_an_equal_bad_one(good, bad):
    maxpool.max_pool(X, good)
    with pytest.raises(TypeError, match="window must be an int"):
        maxpool.max_pool(X, bad)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_bad_arrays(function):
    for dtype in ("complex64", "object", "U1", "S1", "datetime64[s]", "timedelta64[s]", "i1,i1"):
        with pytest.raises(TypeError, match=r"x has type .* accepted are bool, integers"):
            function(np.zeros((4, 4), dtype), 2)
    with pytest.raises(ValueError, match="x is not a rectangular array"):
        function([[1, 2], [3]], 2)
    with pytest.raises(ValueError, match="x is a single number"):
        function(5, 2)


@pytest.mark.parametrize("function", FUNCTIONS[:4])
@pytest.mark.parametrize(("shape", "sizes"), [((5, 5, 4), 2), ((40, 30, 1), (2, 2))])
def test_a_colour_image_is_ambiguous(function, shape, sizes):
    with pytest.raises(ValueError, match=r"axes=\(0, 1\)"):
        function(np.zeros(shape), sizes)


def test_a_bad_adaptive_size():
    with pytest.raises(ValueError, match="size must be at least 1, not 0"):
        maxpool.adaptive_max_pool(X, (2, 0))


@pytest.mark.parametrize(
    "call",
    [
        lambda: maxpool.max_pool(X, 2, padding=10**8),
        lambda: maxpool.argmax_pool(X, 2, padding=10**30),
        lambda: maxpool.max_pool(np.ma.MaskedArray(X), 2, padding=10**8),
        lambda: maxpool.max_pool(X[:0], 1, padding=(0, 10**30)),
        lambda: maxpool.adaptive_max_pool(X, 10**8),
        lambda: maxpool.max_unpool([[1]], [[0]], (10**8, 10**8)),
        lambda: maxpool.max_pool(np.broadcast_to(X[0, 0], (10**8, 10**8)), 2),
        lambda: maxpool.local_peaks(np.broadcast_to(X[0, 0], (10**8, 10**8))),
    ],
)
def test_an_impossible_size_is_refused_before_anything_is_allocated(backend, call):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"a result of shape .* needs .* GiB"):
            call()
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "value", "accepted"),
    [
        ("MAXPOOL_BACKEND", "gpu", "auto, native or numpy"),
        ("MAXPOOL_NUM_THREADS", "0", "at least 1"),
        ("MAXPOOL_NUM_THREADS", "many", "whole number"),
        ("MAXPOOL_CPU", "haswel", "give one such as"),
    ],
)
def test_bad_settings(monkeypatch, name, value, accepted):
    monkeypatch.setenv("MAXPOOL_BACKEND", "native")
    maxpool.max_pool(X, 2)  # a remembered call must not hide the change
    monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=f"{name}.*{value}.*{accepted}"):
        maxpool.max_pool(X, 2)


def test_a_bare_pair_of_paddings_for_one_axis_is_explained():
    with pytest.raises(ValueError, match=r"give `padding=\[\(before, after\)\]`"):
        maxpool.max_pool([1, 2, 3], 2, padding=(1, 0))
