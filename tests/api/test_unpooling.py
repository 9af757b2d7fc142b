import awkward
import guards
import numpy as np
import pytest

from maxpool import argmax_pool, max_unpool, segment_argmax_pool


@pytest.mark.parametrize("dtype", awkward.DTYPES, ids=str)
def test_each_winner_goes_back_to_its_cell(rng, dtype):
    for ndim in range(1, 5):
        shape, options = awkward.windows(rng, ndim)
        x = awkward.relaid(rng, awkward.cells(rng, shape, dtype))
        found = argmax_pool(x, **options, nodata=awkward.nodata_for(rng, x))
        wanted = np.ones(shape, dtype)
        for out in np.argwhere(found.indices >= 0):
            cell = out.copy()
            cell[options["axes"]] = [along[tuple(out)] for along in found.coords]
            wanted[tuple(cell)] = x[tuple(cell)]
        awkward.assert_same_bits(max_unpool(*found, shape, axes=options["axes"], fill=1), wanted)


def test_the_last_of_equal_indices_wins_in_any_layout():
    values, indices = np.array([[1, 9], [3, 4]], order="F"), np.array([[2, 0], [0, -1]], order="F")
    assert max_unpool(values, indices, (2, 2)).tolist() == [[3, 0], [1, 0]]


@pytest.mark.parametrize("axis", [0, 1])
def test_one_pooled_axis_of_two_has_to_be_named(rng, axis):
    x = rng.random((6, 8))
    for found in (argmax_pool(x, 2, axes=axis), segment_argmax_pool(x, [0, 1, 6], axis=axis)):
        with pytest.raises(ValueError, match=f"`axes={axis}`"):
            max_unpool(*found, x.shape)


@pytest.mark.parametrize(
    ("shape", "window"), [((6, 8), (1, 2)), ((6, 8), (2, 1)), ((1, 8), (1, 2))]
)
def test_two_pooled_axes_need_no_names_though_one_keeps_its_length(rng, shape, window):
    found = argmax_pool(rng.random(shape), window)
    assert (max_unpool(*found, shape).flat[found.indices] == found.values).all()


def test_a_masked_result_goes_back_too():
    x = np.ma.MaskedArray([1.0, 2.0, 3.0, 4.0], [0, 1, 1, 1])
    unpooled = max_unpool(*argmax_pool(x, 2), 4, fill=np.nan)
    np.testing.assert_array_equal(unpooled, [1, np.nan, np.nan, np.nan])


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"indices": [[0, 8]]}, ValueError, "indices holds 8; accepted are 0 to 7"),
        ({"indices": [[0, -2]]}, ValueError, "indices holds -2"),
        ({"indices": np.uint64([[0, 2**64 - 1]])}, ValueError, f"indices holds {2**64 - 1}"),
        ({"indices": [[0.0, 1.0]]}, TypeError, "indices has type float64; give integers"),
        ({"indices": [0, 1]}, ValueError, r"values has shape \(1, 2\) and indices \(2,\)"),
        ({"values": [["a", "b"]]}, TypeError, "values has type"),
        ({"shape": (1, 2, 4)}, ValueError, "axes is required"),
        ({"shape": (2, -4)}, ValueError, "shape must be at least 0, not -4"),
        ({"shape": 8}, ValueError, r"shape=\(8,\) does not fit"),
        ({"shape": ()}, ValueError, r"shape=\(\) does not fit"),
        ({"axes": 1}, ValueError, r"shape=\(2, 4\) does not fit"),
        ({"fill": np.nan}, ValueError, "fill=nan does not fit int"),
    ],
)
def test_bad_arguments(change, error, message):
    with pytest.raises(error, match=message):
        max_unpool(**{"values": [[6, 5]], "indices": [[5, 6]], "shape": (2, 4)} | change)


def plain_loop(values, indices, shape, axes, fill):
    result = np.full(shape, fill, values.dtype.newbyteorder("="))
    moved = [np.moveaxis(one, axes, range(len(axes))) for one in (result, values, indices)]
    for plane in np.ndindex(moved[0].shape[len(axes) :]):
        cells, given, places = (one[(..., *plane)] for one in moved)
        flat = cells.flatten()
        for value, index in zip(given.flat, places.flat, strict=True):
            if index >= 0:
                flat[index] = value
        cells[...] = flat.reshape(cells.shape)
    return result


@pytest.mark.parametrize("indices_are", ["in order", "anywhere", "mostly -1"])
@pytest.mark.parametrize(
    ("pooled_shape", "shape", "axes"),
    [
        ((50_021,), (170_003,), [0]),
        ((3, 101, 129), (3, 200, 257), [1, 2]),
        ((1999, 3, 3), (1999, 7, 7), [1, 2]),
        ((2, 61, 67, 5), (2, 120, 131, 5), [1, 2]),
        ((90, 3, 101), (50, 3, 40), [0, 2]),
    ],
)
def test_threads_keep_the_last_of_equal_indices(
    rng, backend, monkeypatch, pooled_shape, shape, axes, indices_are
):
    monkeypatch.setenv("MAXPOOL_NUM_THREADS", "3")
    values = awkward.relaid(rng, awkward.cells(rng, pooled_shape, rng.choice(list("bedfH"))))
    indices = rng.integers(-1, np.prod([shape[axis] for axis in axes]), pooled_shape)
    if indices_are != "anywhere":
        indices = np.sort(indices, None).reshape(pooled_shape)
    if indices_are == "mostly -1":
        indices[: len(indices) // 2] = indices[rng.random(pooled_shape) < 0.5] = -1
    wanted = plain_loop(values, indices, shape, axes, 7)
    for at_end in (0, 1):
        given = [guards.guarded_copy(one, at_end) for one in (values, indices)]
        with guards.guarded_allocations(at_end):
            awkward.assert_same_bits(max_unpool(*given, shape, axes=axes, fill=7), wanted)


@pytest.mark.parametrize("index", [-2, 5000, -(2**63), 2**63 - 1])
@pytest.mark.parametrize("at", [0, 4100, -1])
def test_one_bad_index_among_many_is_found(backend, index, at):
    indices = np.zeros((3, 2001), np.int64)
    indices.flat[at] = index
    with pytest.raises(ValueError, match=f"indices holds {index}; accepted are 0 to 4999"):
        max_unpool(np.ones(indices.shape), indices, (3, 5000), axes=1)


def test_a_result_too_large_to_need_filling_is_zero_elsewhere(monkeypatch):
    monkeypatch.setenv("MAXPOOL_BACKEND", "native")
    for fill in (0.0, -0.0):
        cells = max_unpool([[1.0, 2.0]], [[4_999_999, 3]], (2000, 2500), fill=fill).ravel()
        assert cells[[3, -1]].tolist() == [2, 1]
        assert np.count_nonzero(cells) == 2
        assert np.signbit(cells[4:-1]).all() == np.signbit(fill)
