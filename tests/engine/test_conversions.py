"""Coordinates, indices and offsets, each worked out from another on demand."""

import awkward
import guards
import numpy as np
import pytest

from maxpool import argmax_pool
from maxpool.engine import positions
from maxpool.engine.positions import Converter
from maxpool.geometry import Axis, Plan


def check(x, **options):
    """Against what the pooling kernels write themselves, and NumPy's own unravelling."""
    full, compact = (argmax_pool(x, **options, compact=flag) for flag in (False, True))
    shape = [x.shape[axis] for axis in options["axes"]]
    coords = np.where(full.indices < 0, -1, np.unravel_index(np.maximum(full.indices, 0), shape))
    for at_end in (0, 1):
        with guards.guarded_allocations(at_end):
            found = argmax_pool(x, **options, threads=3)
            awkward.assert_same_bits(np.array(found.coords), coords)
            awkward.assert_same_bits(found.offsets, compact.offsets)
            found = argmax_pool(x, **options, threads=3, compact=True)
            awkward.assert_same_bits(found.indices, full.indices)


def test_small_results(rng, compiled):
    for _ in range(15):
        shape, options = awkward.windows(rng, rng.integers(1, 5))
        x = awkward.relaid(rng, awkward.cells(rng, shape, "int32"))
        check(x, **options, nodata=awkward.nodata_for(rng, x))


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((200_003,), {"window": 3, "stride": 2, "padding": 1, "axes": [0]}),
        ((301, 1037), {"window": (3, 4), "stride": 2, "dilation": 2, "padding": 2, "axes": [0, 1]}),
        ((2, 90, 93, 7), {"window": 17, "stride": 1, "padding": "same", "axes": [1, 2]}),
        ((61, 3, 59, 67), {"window": (2, 1, 3), "ceil_mode": True, "axes": [0, 2, 3]}),
    ],
)
def test_large_results_are_converted_by_a_kernel(rng, monkeypatch, shape, options):
    monkeypatch.setenv("MAXPOOL_BACKEND", "native")
    monkeypatch.setattr(positions.Converter, "_with_numpy", lambda *_: pytest.fail("NumPy ran"))
    x = rng.integers(0, 4, shape, np.uint8)
    check(x, **options, nodata=0)
    check(np.asfortranarray(x), **options)


@pytest.mark.parametrize("columns", [1, 3, 2**15, 46_337, 2**30 - 1, 2**30 + 1, 2**31 - 1, 2**40])
def test_coordinates_are_exact_in_the_largest_planes(rng, backend, columns):
    rows = max((2**31 - 1) // columns, 1)
    starts = np.array([0, 1, rows // 2, rows - 1, *rng.integers(rows, size=60)]) % rows * columns
    indices = np.stack([starts, starts + columns - 1])
    plan = Plan((rows, columns), (0, 1), (Axis(rows, 2), Axis(columns, 64)))
    np.testing.assert_array_equal(Converter(plan).coords(indices), np.divmod(indices, columns))


def test_coords_follow_indices_that_the_caller_has_thinned(backend):
    found = argmax_pool(np.arange(24).reshape(4, 6), 2)
    found.indices = found.indices[found.values > 20]
    assert [along.tolist() for along in found.coords] == [[3, 3], [3, 5]]
