"""The kernels for long series, against the oracle and between guard pages."""

import awkward
import guards
import numpy as np
import pytest

import maxpool
from maxpool.engine import caches
from maxpool.engine.cpu import series


@pytest.fixture(autouse=True)
def only_these_kernels(monkeypatch):
    monkeypatch.setenv("MAXPOOL_BACKEND", "native")
    monkeypatch.setattr(series, "_LEAST_WINDOW", 256)
    monkeypatch.setattr("maxpool.engine.cpu.job._prepare", None)
    caches.PREPARED.clear()
    yield
    caches.PREPARED.clear()


def draw(rng, dtype):
    x = awkward.cells(rng, (2, int(rng.integers(300, 400))), dtype)
    return x, {"nodata": awkward.nodata_for(rng, x), "axes": 1}


@pytest.mark.parametrize("dtype", awkward.DTYPES, ids=str)
def test_running_extremes(rng, dtype):
    x, options = draw(rng, dtype)
    window = x.shape[1] + int(rng.integers(2))
    options |= {"window": window, "stride": 1, "padding": [(window - 1, 0)]}
    guards.check_between_guards(x, [1, 2], True, minimum=rng.random() < 0.5, **options)


@pytest.mark.parametrize("dtype", awkward.DTYPES, ids=str)
def test_rolling_extremes(rng, monkeypatch, dtype):
    monkeypatch.setattr(series, "_FEWEST_WINDOWS", 2)
    _, options = draw(rng, dtype)
    extreme = awkward.one_of(rng, ["min", "max"])
    for at_end in (0, 1, 0, 1):
        window = int(rng.integers(132, 200))
        x = awkward.cells(rng, (2, int(rng.integers(2 * window, 700))), dtype)
        padding = [awkward.one_of(rng, [0, window - 1, window // 2]) for _ in range(2)]
        options |= {"window": window, "stride": 1, "padding": [padding]}
        with guards.guarded_allocations(at_end):
            found = getattr(maxpool, f"{extreme}_pool")(guards.guarded_copy(x, at_end), **options)
        wanted, _ = awkward.expected(x, True, minimum=extreme == "min", **options)
        awkward.assert_same_values(found, wanted)


@pytest.mark.parametrize("dtype", awkward.DTYPES, ids=str)
def test_envelopes(rng, dtype):
    x, options = draw(rng, dtype)
    for at_end, left_over in enumerate([1, 40]):
        window = x.shape[1] - left_over
        options |= {"window": window, "ceil_mode": True}
        with guards.guarded_allocations(at_end):
            found = maxpool.minmax_pool(guards.guarded_copy(x, at_end), positions=True, **options)
        for (values, indices), minimum in zip(found, (True, False), strict=True):
            wanted = awkward.expected(x, True, minimum=minimum, **options)
            awkward.assert_same_bits(values, wanted[0])
            awkward.assert_same_bits(indices, wanted[1])


def test_an_envelope_of_missing_cells_is_empty():
    x = np.full(900, np.nan, np.float32)
    x[[400, 401]] = -np.inf, np.inf
    lows, highs = maxpool.minmax_pool(x, 300, 150, positions=True, nodata=np.nan)
    assert lows.indices.tolist() == [-1, 400, 400, -1, -1]
    assert highs.indices.tolist() == [-1, 401, 401, -1, -1]
