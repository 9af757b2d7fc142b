"""Segments against the oracle, on both back ends, and between guard pages."""

import pickle
import sys
import types
from itertools import pairwise

import awkward
import numpy as np
import pytest
from guards import check_between_guards

import maxpool
from maxpool.engine import caches


def drawn(rng, dtype):
    ndim = int(rng.integers(1, 4))
    shape = [int(awkward.one_of(rng, [1, 2, 3, 5, 17, 40])) for _ in range(ndim)]
    axis = int(rng.integers(-ndim, ndim))
    shape[axis] = int(
        rng.integers(1, awkward.one_of(rng, [4, 40, 12_000 * shape[axis] // np.prod(shape) + 2]))
    )
    x = awkward.relaid(rng, awkward.cells(rng, shape, dtype))
    x = awkward.masked(rng, x) if rng.random() < 0.3 else x
    options = {"edges": awkward.edges(rng, shape[axis]), "axis": axis}
    return x, options | {"nodata": awkward.nodata_for(rng, x), "minimum": rng.random() < 0.4}


@pytest.mark.parametrize("dtype", awkward.DTYPES, ids=str)
def test_numpy_equals_plain_loops(rng, monkeypatch, dtype):
    monkeypatch.setenv("MAXPOOL_BACKEND", "numpy")
    for _ in range(20):
        x, options = drawn(rng, dtype)
        awkward.check(x, **options)


@pytest.mark.parametrize("dtype", awkward.DTYPES, ids=str)
def test_kernels_equal_plain_loops(rng, compiled, numpy_calls, dtype):
    for _ in range(2):
        x, options = drawn(rng, dtype)
        check_between_guards(x, [1, 2], **options)
    assert not numpy_calls


@pytest.mark.parametrize("shape", [(300_000,), (100_000, 3), (6000, 64), (70, 9001)], ids=str)
def test_threads_share_many_segments_and_a_long_one(rng, monkeypatch, shape):
    monkeypatch.setenv("MAXPOOL_BACKEND", "native")
    x = rng.integers(0, 50, shape).astype(np.float32)
    edges = np.append(np.sort(rng.integers(1, len(x) // 2, len(x) // 20)), len(x))
    parts = [x[start:stop] for start, stop in pairwise(edges)]
    none = np.full(shape[1:], -1)
    indices = [p.argmax(0) + at if len(p) else none for p, at in zip(parts, edges, strict=False)]
    values = np.array([part.max(0, initial=-np.inf) for part in parts])
    check = {"wanted": (values, np.array(indices, np.int64)), "edges": edges}
    awkward.check(x, 3, **check)


@pytest.mark.parametrize(
    ("shape", "edges"),
    [((0, 3), [0, 0, 0]), ((4, 0), [0, 1, 4]), ((4, 3), [2]), ((4, 3), [4, 4]), ((1,), [0, 1])],
)
def test_next_to_nothing(backend, shape, edges):
    x = np.ones(shape, np.int16)
    awkward.check(x, edges=edges)
    awkward.check(np.ma.masked_equal(x, 0), edges=edges, nodata=7, minimum=True)


def test_the_result_keeps_the_order_of_axes_in_memory(backend):
    found = maxpool.segment_argmax_pool(np.ones((9, 5), order="F"), [0, 2, 9])
    assert found.values.flags.f_contiguous and found.indices.flags.f_contiguous


def test_positions_have_their_other_forms_and_pickle():
    found = pickle.loads(pickle.dumps(maxpool.segment_argmax_pool([1, 5, 2, 4], [0, 2, 2, 4])))
    assert [along.tolist() for along in found.coords] == [[1, -1, 3]]
    assert maxpool.max_unpool(*found, 4).tolist() == [0, 5, 0, 4]
    with pytest.raises(AttributeError, match="segments"):
        _ = found.offsets


@pytest.mark.parametrize("dtype", ["u1", ">i4", "u8"])
def test_edges_of_any_integer_type_and_layout(backend, dtype):
    edges = np.array([5, 9, 2, 9, 0], dtype)[::-2]
    assert maxpool.segment_max_pool([1, 5, 2, 4, 3], edges).tolist() == [5, 4]


def test_the_cache_keeps_few_edges_and_tells_them_apart(backend):
    caches.PREPARED.clear()
    maxpool.segment_argmax_pool(np.ma.masked_less(np.arange(5000), 2), np.arange(5001))
    assert not caches.PREPARED
    x, edges = np.array([1, 5, 2]), np.array([0, 1, 3])
    assert maxpool.segment_max_pool(x, edges).tolist() == [1, 5]
    edges[1] = 2
    assert maxpool.segment_max_pool(x, edges).tolist() == [5, 2]
    assert maxpool.segment_max_pool(x, [0, 1, 3]).tolist() == [1, 5]
    assert len(caches.PREPARED) == 2


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"edges": [0, 3, 2]}, ValueError, r"never decrease, but edges\[1:3\] is \[3, 2\]"),
        ({"edges": np.array([3, 2], "u8")}, ValueError, "never decrease"),
        ({"edges": [-1, 2]}, ValueError, "edges holds -1; accepted are 0 to 4"),
        ({"edges": [0, 5]}, ValueError, "edges holds 5"),
        ({"edges": np.array([0, 1 << 63], "u8")}, ValueError, "edges holds 9223372036854775808"),
        ({"edges": []}, ValueError, r"edges has shape \(0,\)"),
        ({"edges": 2}, ValueError, r"edges has shape \(\)"),
        ({"edges": [0, 1.5]}, TypeError, "edges has type float64"),
        ({"edges": [False, True]}, TypeError, "edges has type bool"),
        ({"edges": [0, [1, 2]]}, TypeError, "edges must be"),
        ({"edges": "MS"}, TypeError, "needs x to be an xarray DataArray"),
        ({"edges": [0], "axis": 2}, ValueError, "axis=2 does not fit a 2-D array"),
        ({"edges": [0], "axis": "time"}, TypeError, "axis must be an int"),
        ({"edges": [0], "threads": 0}, ValueError, "threads"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        maxpool.segment_max_pool(np.zeros((4, 2)), **options)


def test_a_cuda_array_is_refused_by_name(monkeypatch):
    cupy = types.SimpleNamespace(ndarray=type("ndarray", (), {}))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    with pytest.raises(TypeError, match="CUDA device, where segment_argmin_pool does not run"):
        maxpool.segment_argmin_pool(cupy.ndarray(), [0, 1])
