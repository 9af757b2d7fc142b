"""Pooling by group equals plain loops, for every type, layout, kernel and number of threads."""

import tracemalloc

import awkward
import guards
import numpy as np
import oracle
import pytest
from awkward import one_of

import maxpool
from maxpool.engine import caches, numpy_groups
from maxpool.engine.cpu import groups as kernels

NUMBER_TYPES = ["int64", "int32", "int16", "int8", "uint8", "uint16", "uint32", "uint64"]


@pytest.fixture
def small_pieces(monkeypatch):
    """Cut even a small array into parts, stretches and blocks, and share it among threads."""
    monkeypatch.setattr(kernels, "_PART_BYTES", 1)
    monkeypatch.setattr(kernels, "_STRETCH_BYTES", 64)
    monkeypatch.setattr(kernels, "_COPIED_CELLS", 300)
    monkeypatch.setattr(kernels, "_VIEWED_CELLS", 2000)
    monkeypatch.setattr(numpy_groups, "_BLOCK_CELLS", 300)
    monkeypatch.setattr("maxpool.engine.cpu.runtime.launch._PER_THREAD", 1)
    caches.PREPARED.clear()
    yield
    caches.PREPARED.clear()


def numbers(rng, shape, size, dtype):
    """Group numbers at random, sorted or in runs. Some groups are empty, and some cells in none."""
    count, lowest = int(np.prod(shape)), -2 if np.dtype(dtype).kind == "i" else 0
    drawn = rng.integers(lowest, size, count)
    runs = drawn.repeat(rng.integers(1, 40, count))[:count]
    return one_of(rng, [drawn, np.sort(drawn), runs, runs]).astype(dtype).reshape(shape)


def check(x, groups, size, minimum, thread_counts=(1, 2, 3), **options):
    values, indices = oracle.group_argmax_pool(x, groups, size, minimum=minimum, **options)
    extreme, first = "min" if minimum else "max", None
    for threads in thread_counts:
        given = [guards.guarded_copy(array, threads % 2) for array in (x, groups)]
        with guards.guarded_allocations(threads % 2):
            found, pooled = (
                getattr(maxpool, name)(*given, size, threads=threads, **options)
                for name in (f"group_arg{extreme}_pool", f"group_{extreme}_pool")
            )
        awkward.assert_same_bits(found.indices, indices)
        awkward.assert_same_bits(found.values, values)
        awkward.assert_same_values(pooled, values)
        first = np.asarray(pooled) if first is None else first
        awkward.assert_same_bits(pooled, first)
        for result in (pooled, found.values) if np.ma.isMaskedArray(x) else ():
            np.testing.assert_array_equal(np.ma.getmaskarray(result), indices < 0)


def check_random_case(rng, dtype, columns):
    grouped = one_of(rng, [(int(rng.integers(1, 90)),), (9, 13)] if columns else [(700,), (9, 70)])
    before = one_of(rng, [(), (), (3,), (2, 1)])
    size = int(rng.integers(1, one_of(rng, [4, 100]) if columns else 18))
    x = awkward.relaid(rng, awkward.cells(rng, (*before, *grouped, *columns), dtype))
    x = awkward.masked(rng, x) if rng.random() < 0.25 else x
    groups = awkward.relaid(rng, numbers(rng, grouped, size, one_of(rng, NUMBER_TYPES)))
    check(x, groups, size, rng.random() < 0.5, axis=len(before), nodata=awkward.nodata_for(rng, x))


@pytest.mark.parametrize("dtype", awkward.DTYPES, ids=str)
def test_groups_equal_plain_loops(rng, dtype, backend, small_pieces):
    check_random_case(rng, dtype, columns=())
    check_random_case(rng, dtype, one_of(rng, [(1,), (3,), (16,), (2, 11), (71,), (135,)]))


def test_kernels_for_other_processors(rng, compiled, small_pieces):
    for columns in [(), (37,)]:
        check_random_case(rng, one_of(rng, awkward.DTYPES), columns)


def test_the_worst_value_is_not_taken_for_an_empty_group(backend):
    for shape in [(200,), (200, 20)]:
        found = maxpool.group_argmax_pool(np.zeros(shape, np.uint16), np.arange(200) // 100 * 2)
        assert found.indices.reshape(3, -1)[:, -1].tolist() == [0, -1, 100]


@pytest.mark.parametrize("shape", [(3000,), (3000, 20)])
@pytest.mark.parametrize("bad", [np.int64(5), np.int64(1 << 62), np.uint64((1 << 64) - 1)], ids=str)
def test_a_number_from_size_up_is_refused(backend, small_pieces, shape, bad):
    for where in (0, 1007, slice(1600, 1700), 2999):
        groups = np.full(3000, 4, bad.dtype)
        groups[where] = bad
        with pytest.raises(ValueError, match=f"the number {bad}, but the size .* is 5"):
            maxpool.group_argmax_pool(np.zeros(shape, np.float32), groups, 5, threads=2)


@pytest.mark.parametrize(
    ("groups", "options", "error", "message"),
    [
        ([0, 1], {}, ValueError, r"shape \(2,\), but from `axis=0` on `x` has shape \(3, 2\)"),
        (0, {}, ValueError, "one group number for each position"),
        ([0.0, 1.0, 2.0], {}, TypeError, "give integers"),
        (["a", "b", "a"], {}, TypeError, "give integers.* turns names into such numbers"),
        ([0, 1, 2], {"size": -1}, ValueError, "size must be at least 0"),
        ([0, 1, 2], {"size": 0}, ValueError, "has the number 2"),
        ([0, 1, 2], {"axis": 2}, ValueError, "does not fit a 2-D array"),
        ([0, 1, 1 << 60], {}, ValueError, "number the groups from 0"),
    ],
)
def test_bad_arguments_are_named(groups, options, error, message):
    with pytest.raises(error, match=message):
        maxpool.group_max_pool(np.zeros((3, 2)), groups, **options)


def test_empty_inputs_and_cells_in_no_group():
    assert maxpool.group_max_pool(np.zeros((0, 2)), []).shape == (0, 2)
    assert maxpool.group_max_pool(np.zeros((2, 0)), [0, 3]).shape == (4, 0)
    assert maxpool.group_max_pool([1, 2], [-1, -5]).shape == (0,)
    assert maxpool.group_argmax_pool(np.zeros(0), [], 2).indices.tolist() == [-1, -1]
    hidden = np.ma.MaskedArray(np.array([0, 0, 200], np.uint8), [False, True, True])
    assert maxpool.group_max_pool([1, 2, 3], hidden).tolist() == [1]
    assert maxpool.group_max_pool([1, 2, 3], [True, False, True]).tolist() == [2, 3]


def test_a_label_image_pools_every_step_of_a_cube(rng):
    cube, labels = rng.random((3, 1024, 1025)), np.arange(1024 * 1025).reshape(1024, -1) // 7001
    found = maxpool.group_argmax_pool(cube, labels, axis=1)
    assert found.values.shape == (3, labels.max() + 1)
    np.testing.assert_array_equal(cube[(np.arange(3)[:, None], *found.coords)], found.values)
    np.testing.assert_array_equal(found.values[:, 5], cube[:, labels == 5].max(axis=1))


@pytest.mark.parametrize("layout", [lambda x: x, lambda x: x[::-1, 1:], np.asfortranarray])
def test_memory_does_not_grow_with_the_rows(backend, layout):
    x, groups = layout(np.zeros((500_000, 4), np.float64)), np.arange(500_000, dtype=np.int32) % 9
    maxpool.group_argmax_pool(x[:1000], groups[:1000])
    tracemalloc.start()
    maxpool.group_argmax_pool(x, groups)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 << 20
