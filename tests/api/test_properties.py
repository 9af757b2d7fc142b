"""Random arrays and options against the oracle. `pytest --seed N` draws other cases."""

import ctypes

import awkward
import numpy as np
import pytest
from guards import check_between_guards, guarded_allocations, guarded_copy

import maxpool

# Large enough for several threads, and where a row is long, for several tiles.
LARGE = {
    "2x2": ((301, 1037), {"window": 2}),
    "8x8 with edges": ((531, 555), {"window": 8, "ceil_mode": True}),
    "6x6": ((250, 1203), {"window": 6}),
    "3x3/2 padded planes": ((3, 9, 112, 112), {"window": 3, "stride": 2, "padding": 1}),
    "3x3/1 long rows": ((9, 33_001), {"window": 3, "stride": 1, "padding": "same"}),
    "31x31/1": ((401, 613), {"window": 31, "stride": 1, "padding": "same"}),
    "13x40/2 long rows": ((29, 9001), {"window": (13, 40), "stride": 2, "padding": 5}),
    "dilated": ((400, 700), {"window": (3, 4), "stride": (1, 2), "dilation": (5, 3)}),
    "colour": ((30, 3301, 3), {"window": 2, "axes": (0, 1), "ceil_mode": True}),
    "channels last": ((2, 45, 47, 67), {"window": 3, "stride": 2, "padding": 1, "axes": (1, 2)}),
    "channels last 9x9/1": ((40, 170, 37), {"window": 9, "stride": 1, "axes": (0, 1)}),
    "narrow planes": ((2, 370, 20, 20), {"window": 5, "stride": 1, "padding": 2}),
    "narrow colour": (
        (41, 150, 11, 3),
        {"window": (4, 3), "stride": 1, "padding": 1, "axes": (1, 2)},
    ),
    "channels last 5x4/3": ((3, 61, 59, 43), {"window": (5, 4), "stride": 3, "axes": (1, 2)}),
    "narrow planes 2x2": ((1499, 14, 14), {"window": 2}),
    "global": ((3, 2011, 7, 7), {"window": 7}),
    "volume": ((2, 17, 90, 93), {"window": (2, 3, 2), "stride": 2, "ceil_mode": True}),
    "volume 5x5x5/1": ((30, 90, 101), {"window": (5, 5, 5), "stride": 1}),
    "signal": ((270_001,), {"window": 5, "stride": 4}),
    "signal by 1000": ((2, 150_500), {"window": (1000,), "ceil_mode": True}),
    "time series": ((70, 61, 67), {"window": 12, "stride": 5, "axes": 0}),
    "long signal by 23": ((70_001,), {"window": 1100, "stride": 23, "padding": 700}),
    "five long signals": ((9001, 5), {"window": 1100, "stride": 2, "axes": 0}),
    "tall and dilated": ((500, 301), {"window": 40, "stride": 2, "dilation": 3, "axes": 0}),
    "colours by 13": ((27, 4001, 3), {"window": 13, "axes": (0, 1), "ceil_mode": True}),
    "dilated by 21": ((3, 70_001), {"window": (21,), "stride": 50, "dilation": 3}),
    "tiny planes": ((9001, 4, 4), {"window": (2, 2)}),
    "volume 15x15x15/1": ((40, 41, 60), {"window": (15, 15, 15), "stride": 1, "padding": 3}),
    "one window": ((523, 601), {"window": (523, 601)}),
    "adaptive": ((517, 619), {"size": (130, 47)}),
    "adaptive long rows": ((7, 40_009), {"size": (3, 9001)}),
    "adaptive channels last": ((2, 61, 59, 41), {"size": 7, "axes": (1, 2)}),
}


def small_case(rng, dtype, adaptive):
    shape, options = (awkward.adaptive if adaptive else awkward.windows)(rng, rng.integers(1, 6))
    x = awkward.relaid(rng, awkward.cells(rng, shape, dtype))
    return x, options | {"nodata": awkward.nodata_for(rng, x), "minimum": rng.random() < 0.4}


@pytest.mark.parametrize("dtype", awkward.DTYPES, ids=str)
def test_numpy_back_end(rng, monkeypatch, dtype):
    monkeypatch.setenv("MAXPOOL_BACKEND", "numpy")
    for turn in range(32):
        x, options = small_case(rng, dtype, adaptive=turn % 4 == 0)
        awkward.check(x, **options, compact=turn % 2)


@pytest.mark.parametrize("dtype", awkward.DTYPES, ids=str)
def test_compiled_kernels(rng, compiled, dtype):
    for turn in range(5):
        x, options = small_case(rng, dtype, adaptive=turn == 0)
        check_between_guards(x, [1, 3], **options, compact=turn % 2)


@pytest.mark.parametrize("name", LARGE)
def test_compiled_kernels_on_large_arrays(rng, compiled, numpy_calls, name):
    shape, options = LARGE[name]
    dtype = awkward.one_of(rng, ["float32"] * 4 + awkward.DTYPES)
    x = awkward.relaid(rng, awkward.cells(rng, shape, dtype))
    x = awkward.masked(rng, x) if rng.random() < 0.3 else x
    minimum, compact = rng.random(2) < 0.4
    options = options | {"nodata": awkward.nodata_for(rng, x), "minimum": minimum}
    check_between_guards(x, [1, 1, 2, 5], True, compact, **options)
    assert not numpy_calls


@pytest.mark.parametrize("name", ["31x31/1", "signal", "one window", "adaptive"])
def test_numpy_back_end_on_large_arrays(rng, monkeypatch, name):
    monkeypatch.setenv("MAXPOOL_BACKEND", "numpy")
    shape, options = LARGE[name]
    x = awkward.cells(rng, shape, awkward.one_of(rng, awkward.DTYPES))
    awkward.check(x, wanted=awkward.expected(x, True, **options), **options)


@pytest.mark.parametrize(
    ("dtype", "channels", "options"),
    [
        ("float32", (), {"window": 2}),
        ("uint8", (3,), {"window": 2}),
        ("int16", (), {"window": 3, "stride": 2, "padding": 1}),
        ("float64", (), {"window": (2, 6), "ceil_mode": True}),
        ("float32", (), {"window": 9, "stride": 1, "padding": "same", "nodata": 1}),
    ],
)
def test_rows_that_end_anywhere_in_a_vector(rng, compiled, dtype, channels, options):
    for width in range(64, 130):
        x = awkward.cells(rng, (5, width, *channels), dtype)
        check_between_guards(x, [1, 1], True, **options, axes=(0, 1))


@pytest.mark.parametrize("dtype", ["float32", "int16"])
@pytest.mark.parametrize("padding", [(2, 2), (0, 4), (3, 0)])
def test_narrow_planes_of_every_width(rng, compiled, dtype, padding):
    for width in range(3, 45):
        x = awkward.cells(rng, (2, 9, width), dtype)
        check_between_guards(x, [1, 1], True, window=(3, 5), stride=1, padding=(1, padding))


@pytest.mark.parametrize("dtype", ["uint8", "int16"])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("window", [(8, 8), (8, 9), (2, 33), (128, 128), (128, 129)], ids=str)
def test_windows_at_the_limits_of_narrow_taps(rng, monkeypatch, dtype, order, window):
    """The last cell of a window has the largest tap, and an empty window must stay above it."""
    monkeypatch.setenv("MAXPOOL_BACKEND", "native")
    x = np.zeros((3 * window[0], 35 * window[1]), dtype, order)
    x[window[0] - 1 :: window[0], window[1] - 1 :: window[1]] = rng.integers(0, 3, (3, 35))
    for nodata in (None, 0):
        for compact in (False, True):
            check_between_guards(x, [1], True, compact, window=window, nodata=nodata)


@pytest.mark.parametrize("dtype", awkward.DTYPES, ids=str)
def test_masked_arrays(rng, backend, dtype):
    for turn in range(4):
        x, options = small_case(rng, dtype, adaptive=turn == 0)
        check_between_guards(awkward.masked(rng, x), [1, 3], **options, compact=turn % 2)


@pytest.mark.parametrize("name", [name for name, case in LARGE.items() if "window" in case[1]])
def test_both_extremes_at_once_equal_each_alone(rng, backend, name):
    shape, options = LARGE[name]
    x = awkward.relaid(rng, awkward.cells(rng, shape, awkward.one_of(rng, awkward.DTYPES)))
    x = awkward.masked(rng, x) if rng.random() < 0.3 else x
    options, positions = options | {"nodata": awkward.nodata_for(rng, x)}, rng.random() < 0.5
    with guarded_allocations(at_end=True):
        both = maxpool.minmax_pool(x, **options, positions=positions)
    for got, pool in zip(both, (maxpool.argmin_pool, maxpool.argmax_pool), strict=True):
        values, indices = pool(x, **options)
        if positions:
            awkward.assert_same_bits(got.indices, indices)
        got = got.values if positions else got
        awkward.assert_same_values(got, np.asarray(values))
        np.testing.assert_array_equal(np.ma.getmask(got), np.ma.getmask(values))


def test_the_oracle_for_large_arrays_equals_the_plain_loop(rng):
    for turn, dtype in enumerate(awkward.DTYPES * 10):
        x, options = small_case(rng, dtype, adaptive=turn % 4 == 0)
        pairs = zip(*(awkward.expected(x, fast, **options) for fast in (True, False)), strict=True)
        for by_ranks, by_loops in pairs:
            awkward.assert_same_bits(by_ranks, by_loops)


@pytest.mark.parametrize("at_end", [False, True])
def test_the_guards_are_unreadable_and_surround_the_results(monkeypatch, tmp_path, at_end):
    monkeypatch.setenv("MAXPOOL_BACKEND", "native")
    x = guarded_copy(np.ones((10, 70), np.float32), at_end)
    with guarded_allocations(at_end):
        values, indices = maxpool.argmax_pool(x, 2)
    with open(tmp_path / "copy", "wb", buffering=0) as file:
        for array in (x, values, indices):
            outside = array.ctypes.data + (array.nbytes if at_end else -1)
            with pytest.raises(OSError, match=r"Bad address|Invalid argument"):
                file.write((ctypes.c_char * 1).from_address(outside))
