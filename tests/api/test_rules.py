"""The rules of docs/api.md, each with answers that were worked out without the library."""

import pickle

import awkward
import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_array_equal

import maxpool
from maxpool import adaptive_argmax_pool, adaptive_max_pool, argmax_pool, max_pool

pytestmark = pytest.mark.usefixtures("backend")

GRID = np.array([[1, 3, 2, 0], [4, 6, 5, 1]], np.int16)
GRID.flags.writeable = False


def check(x, values, indices, *arguments, **options):
    found = argmax_pool(x, *arguments, **options)
    assert_array_equal(found.indices, np.array(indices, np.int64), strict=True)
    for pooled in (found.values, max_pool(x, *arguments, **options)):
        assert_array_equal(pooled, np.array(values, pooled.dtype), strict=True)


class ArrayLike:
    def __array__(self, dtype=None, copy=None):
        return GRID


@pytest.mark.parametrize(
    "x",
    [
        GRID.tolist(),
        memoryview(GRID),
        ArrayLike(),
        GRID.view(np.matrix),
        np.asfortranarray(GRID),
        GRID.astype(">i2"),
        np.repeat(GRID, 3, 1)[:, ::3],
        np.rec.fromarrays([GRID.astype("u1"), GRID], names="flag,cell").cell,
    ],
    ids=["list", "buffer", "protocol", "matrix", "fortran", "swapped", "stepped", "field"],
)
def test_anything_that_numpy_reads(x):
    check(x, [[6, 5]], [[5, 6]], 2)
    assert type(max_pool(x, 2)) is np.ndarray
    assert max_pool(x, 2).dtype.isnative


def test_a_broadcast_array():
    check(np.broadcast_to(GRID[1], (4, 4)), [[6, 5]] * 2, [[1, 2], [9, 10]], 2)
    check(np.broadcast_to(7, (2, 4)), [[7, 7]], [[0, 2]], 2)


def test_memory_mapped_input_and_output(tmp_path):
    np.save(tmp_path / "x.npy", GRID)
    x = np.load(tmp_path / "x.npy", mmap_mode="r")
    check(x, [[6, 5]], [[5, 6]], 2)
    out = np.memmap(tmp_path / "out", np.int16, "w+", shape=(1, 2))
    assert max_pool(x, 2, out=out) is out
    assert np.fromfile(tmp_path / "out", np.int16).tolist() == [6, 5]


@pytest.mark.parametrize("window", [1, 3])
def test_the_input_is_neither_changed_nor_shared(rng, window):
    x = awkward.cells(rng, (20, 70), "float32")
    before = x.copy()
    for nodata in (None, 1):
        max_pool(x, window, nodata=nodata)[...] = 9
        argmax_pool(x, window, nodata=nodata).values[...] = 9
    awkward.assert_same_bits(x, before)


def test_maxima():
    found = argmax_pool(np.stack([GRID, 0 * GRID]), 2, axes=(1, 2), nodata=0)
    values, indices = found
    assert values is found.values
    assert indices is found.indices
    wanted = np.int64([[[[1, 1]], [[-1, -1]]], [[[1, 2]], [[-1, -1]]]])
    for maxima in (found, pickle.loads(pickle.dumps(found))):
        assert type(maxima.coords) is tuple
        assert_array_equal(np.stack(maxima.coords), wanted, strict=True)
    assert not hasattr(found, "labels")


@pytest.mark.parametrize(
    ("shape", "window", "axes", "pooled"),
    [
        ((8,), 2, None, (4,)),
        ((6, 6, 8, 8), 2, None, (6, 6, 4, 4)),
        ((6, 8), (2,), None, (6, 4)),
        ((2, 6, 8, 8), np.array([3, 2, 4]), None, (2, 2, 4, 2)),
        ((6, 8, 8), np.uint8(2), 0, (3, 8, 8)),
        ((6, 8, 8), (3, 4), (0, -1), (2, 8, 2)),
        ((4,) * 6, 2, range(6), (2,) * 6),
        ((6, 8, 3), 2, (0, 1), (3, 4, 3)),
        ((6, 8, 3), (2, 2, 3), None, (3, 4, 1)),
        ((4, 8, 4), 2, None, (4, 4, 2)),  # the last two are not quite colour images
        ((6, 8, 5), 2, None, (6, 4, 2)),
    ],
)
def test_which_axes_are_pooled(shape, window, axes, pooled):
    assert max_pool(np.zeros(shape), window, axes=axes).shape == pooled


@pytest.mark.parametrize(
    ("options", "indices"),
    [
        ({"window": 2}, [1, 3]),
        ({"window": 2, "ceil_mode": True}, [1, 3, 4]),
        ({"window": 2, "padding": 1, "ceil_mode": True}, [0, 2, 4]),
        ({"window": 2, "padding": [(0, 1)]}, [1, 3, 4]),
        ({"window": 2, "padding": 3}, [-1, 0, 2, 4, -1]),
        ({"window": 2, "padding": "valid", "ceil_mode": True}, [1, 3]),
        ({"window": 2, "padding": "same"}, [1, 3, 4]),
        ({"window": 2, "padding": "same_lower"}, [0, 2, 4]),
        ({"window": 2, "stride": 1, "dilation": 3}, [3, 4]),
        ({"window": 2, "stride": 1, "dilation": 3, "padding": "same"}, [2, 3, 4, 2, 3]),
        ({"window": 1, "stride": 3, "ceil_mode": True}, [0, 3]),
        ({"window": 6}, []),
        ({"window": 6, "ceil_mode": True}, [4]),
        ({"window": 10**30}, []),
        ({"window": 2, "stride": 10**30}, [1]),
        ({"window": 10**30, "padding": "same"}, [4]),
        ({"window": 3, "stride": 2, "dilation": 10**30, "padding": "same"}, [0, 2, 4]),
    ],
)
def test_where_the_windows_lie(options, indices):
    rising = np.arange(-9.0, -4.0)  # negative, so that padding with zeros would win
    check(rising, [rising[i] if i >= 0 else -inf for i in indices], indices, **options)


def test_arrays_without_cells():
    check(np.zeros((0, 4, 4)), np.zeros((0, 2, 2)), np.zeros((0, 2, 2)), 2)
    check(np.zeros(0), [-inf], [-1], 2, padding=1)
    assert adaptive_argmax_pool(np.zeros(0), 2).indices.tolist() == [-1, -1]


@pytest.mark.parametrize("order", "CF")
def test_a_tie_goes_to_the_smallest_row(order):
    check(np.array([[0, 1], [1, 0]], order=order), [[1]], [[1]], 2)


def test_the_first_of_two_zeros_wins():
    values, indices = argmax_pool([-0.0, 0.0, 0.0, -0.0], 2)
    assert (np.signbit(values).tolist(), indices.tolist()) == ([True, False], [0, 2])


def test_the_first_nan_wins():
    check([inf, nan, nan, 1, 2, 3], [nan, 3], [1, 5], 3)


def test_nodata():
    x = [9, 1, nan, 2, 9, nan, nan, nan]
    check(x, [1, 2, 9, 9], [1, 3, -1, -1], 2, nodata=9)
    check(x, [9, 2, 9, nan], [0, 3, 4, -1], 2, nodata=nan)
    check(np.float32([0.1, 0]), [0], [1], 2, nodata=0.1)
    check(np.float16([-inf, -inf]), [-inf], [-1], 2, nodata=-3.4e38)
    check(np.uint8([0, 0, 255, 1]), [0, 255], [0, 2], 2, nodata=nan)
    check(np.uint8([0, 0, 255, 1]), [0, 1], [0, 3], 2, nodata=255.0)
    check(np.uint64([2**64 - 1, 2**64 - 2]), [2**64 - 2], [1], 2, nodata=2**64 - 1)


@pytest.mark.parametrize(
    ("dtype", "lowest"), [("bool", False), ("int8", -128), ("uint16", 0), ("float32", -inf)]
)
def test_a_window_of_lowest_values_is_not_empty(dtype, lowest):
    check(np.full(2, lowest, dtype), [lowest] * 2, [-1, 0], 2, padding=[(3, 0)])


def test_masked_arrays():
    x = np.ma.MaskedArray([9, -128, 7, 7, 5, 1], [1, 0, 1, 1, 0, 0], np.int8, fill_value=42)
    values, indices = argmax_pool(x, 2)
    assert (values.tolist(), indices.tolist()) == ([-128, None, 5], [1, -1, 4])
    assert values.filled().tolist() == [-128, 42, 5]
    assert max_pool(x, 2, nodata=5).tolist() == [-128, None, 1]
    assert adaptive_max_pool(x, 3).tolist() == [-128, None, 5]
    assert max_pool(np.ma.MaskedArray([1, 2]), 2, padding=2).tolist() == [None, 2, None]


def test_adaptive_windows():
    rising = np.arange(5)
    for size, firsts, lasts in [
        (3, [0, 1, 3], [1, 3, 4]),
        (6, [0, 0, 1, 2, 3, 4], [0, 1, 2, 3, 4, 4]),
    ]:
        assert adaptive_argmax_pool(-rising, size).indices.tolist() == firsts
        assert adaptive_max_pool(rising, size).tolist() == lasts
    assert adaptive_max_pool(np.zeros((5, 6, 7)), 2).shape == (5, 2, 2)
    assert adaptive_max_pool(np.zeros((5, 6, 7)), (2,)).shape == (5, 6, 2)


def test_out_in_any_layout(rng):
    x = rng.random((8, 70), np.float32)
    frame = np.zeros((8, 37), np.float32)
    for out in (np.zeros((4, 35), "f4"), np.zeros((35, 4), "f4").T, frame[::-2, 1:-1]):
        assert max_pool(x, 2, out=out) is out
        assert_array_equal(out, x.reshape(4, 2, 35, 2).max(axis=(1, 3)))
    assert np.count_nonzero(frame) == 4 * 35


def test_out_may_overlap_the_input(rng):
    x = rng.random((40, 70), np.float32)
    wanted, _ = awkward.expected(x, window=3, stride=1, padding="same")
    max_pool(x, 3, 1, padding="same", out=x)
    assert_array_equal(x, wanted)


def test_out_and_masks():
    x = np.ma.MaskedArray([1, 2, 3, 4], [0, 1, 1, 1])
    plain, masked = np.zeros(2, int), np.ma.masked_all(2, int)
    assert max_pool(x, 2, out=plain).tolist() == [1, None]
    assert plain[0] == 1
    assert max_pool(x, 2, out=masked) is masked
    assert masked.tolist() == [1, None]
    assert max_pool(x.data, 2, out=masked).tolist() == [2, 4]


@pytest.mark.parametrize("name", ["max_pool", "argmin_pool", "minmax_pool", "adaptive_max_pool"])
def test_a_batch_of_colour_images_needs_its_axes(name):
    pool, batch = getattr(maxpool, name), np.ones((2, 6, 6, 3))
    for sizes in (2, (2, 2), (2, 2, 2)):
        with pytest.raises(ValueError, match=r"batch of colour images.*`axes=\(1, 2\)`"):
            pool(batch, sizes)
    pool(batch, 2, axes=(2, 3))
    pool(batch, (2, 2, 3 if "adaptive" in name else 1))
    pool(batch, (1, 2, 2, 2))
    pool(np.ones((2, 4, 6, 3)), 2)


@pytest.mark.parametrize("pool", [maxpool.argmax_pool, maxpool.argmin_pool])
@pytest.mark.parametrize(
    ("dtype", "bits"),
    [("f2", 0x7C01), ("f2", 0xFD55), ("f4", 0x7F80_0001), ("f8", 0x7FF << 52 | 1)],
)
def test_a_signalling_nan_keeps_its_bits(backend, pool, dtype, bits):
    x = np.ones((4, 64), dtype)
    x.view(f"u{x.itemsize}")[1, 9] = bits
    found = pool(x, 2)
    assert (found.values.view(f"u{x.itemsize}")[0, 4], found.indices[0, 4]) == (bits, 73)
