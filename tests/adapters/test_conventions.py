"""Each library's arrays are pooled by its own conventions for missing values and axes."""

import numpy as np
import pytest

import maxpool
from maxpool import ndimage

pd = pytest.importorskip("pandas")
xr = pytest.importorskip("xarray")


@pytest.mark.parametrize("dtype", ["float32", "float64", "Float64", "Int64", "UInt8", object])
@pytest.mark.parametrize("container", [pd.Series, pd.Index, pd.array])
def test_pandas_missing_values_are_skipped(container, dtype):
    x = container([1, None, 3, 2, None, None], dtype=dtype)
    found = maxpool.argmax_pool(x, 2)
    assert found.indices.tolist() == [0, 2, -1]
    assert found.values[:2].tolist() == [1, 3]
    assert np.ma.masked_invalid(found.values).mask.tolist() == [False, False, True]
    assert maxpool.min_pool(x, 3).tolist() == [1, 2]
    assert maxpool.segment_max_pool(x, [0, 2, 6]).tolist() == [1, 3]
    assert maxpool.adaptive_max_pool(x, 1).tolist() == [3]
    assert maxpool.group_max_pool(x, [0, 0, 1, 1, 1, 0]).tolist() == [1, 3]
    assert maxpool.local_peaks(x, 2).indices.tolist() == [2]


def test_nullable_integers_stay_exact():
    large = 2**62 + 1
    frame = pd.DataFrame({"a": pd.array([large, None], "Int64"), "b": [large - 1, 4]})
    assert maxpool.max_pool(frame, 2).tolist() == [[large]]
    assert maxpool.max_pool(frame["a"], 2).tolist() == [large]
    assert maxpool.max_pool(frame.assign(a=[np.nan, 7.5], b=[1, 2]), 2).tolist() == [[7.5]]
    with pytest.raises(TypeError, match="x has type"):
        maxpool.max_pool(frame.assign(a=["north", "south"]), 2)


def test_a_list_of_masked_arrays_keeps_its_masks():
    row = np.ma.masked_equal([1, 99], 99)
    assert maxpool.max_pool([row, [2, 3]], 2).tolist() == [[3]]
    assert maxpool.max_pool([(row, row)], 2).tolist() == [[[1]]]
    assert maxpool.segment_max_pool([row, row], [0, 2]).tolist() == [[1, None]]


@pytest.mark.parametrize(
    "function", [maxpool.max_pool, maxpool.local_peaks, ndimage.maximum_filter]
)
def test_a_tensor_that_requires_a_gradient_is_refused(function):
    torch = pytest.importorskip("torch")
    x = torch.arange(4.0, requires_grad=True)
    with pytest.raises(RuntimeError, match=r"pass x\.detach\(\), or use maxpool\.torch"):
        function(x, 2)
    with torch.no_grad():
        function(x, 2)


def test_tensors_may_be_bfloat16_and_have_no_colours_last():
    torch = pytest.importorskip("torch")
    x = torch.tensor([1.5, 9999, 2, 4], dtype=torch.bfloat16)
    assert maxpool.max_pool(x, 2, nodata=9999).tolist() == [1.5, 4]
    assert maxpool.segment_max_pool(x, [0, 1, 4], nodata=9999).tolist() == [1.5, 4]
    assert maxpool.local_peaks(x, 1, nodata=9999).indices.tolist() == [3, 0]
    assert ndimage.minimum_filter(x, 3).tolist() == [1.5, 1.5, 2, 2]
    assert maxpool.max_pool(torch.ones(2, 8, 6, 4), 2).shape == (2, 8, 3, 2)
    assert maxpool.adaptive_max_pool(torch.ones(8, 6, 4), 2).shape == (8, 2, 2)


@pytest.mark.parametrize(
    ("dims", "coords"),
    [
        (("lat", "lon", "time"), {}),
        (("y", "x", "band"), {}),
        (
            ("j", "i", "k"),
            {"j": ("j", range(8), {"axis": "Y"}), "i": ("i", range(6), {"axis": "X"})},
        ),
        (("j", "i", "k"), {"nav_lat": (("j", "i"), np.ones((8, 6)))}),
    ],
)
def test_a_data_array_is_pooled_over_its_map(rng, dims, coords):
    x = xr.DataArray(rng.random((8, 6, 4)), coords, dims, name="heat")
    wanted = maxpool.max_pool(x.values, (4, 2), axes=(0, 1))
    np.testing.assert_array_equal(maxpool.max_pool(x, (4, 2)), wanted)
    np.testing.assert_array_equal(maxpool.max_pool(x.to_dataset(), (4, 2))["heat"], wanted)
    assert maxpool.min_pool(x.transpose(dims[1], dims[2], dims[0]), 2).shape == (3, 4, 4)
    assert maxpool.adaptive_max_pool(x, 1).shape == (1, 1, 4)
    assert maxpool.max_pool(x, (2,)).shape == (8, 6, 2)


def test_a_data_array_without_a_map_is_pooled_over_its_last_axes():
    x = xr.DataArray(np.zeros((8, 6, 6)), dims=("lat", "level", "time"))
    assert maxpool.max_pool(x, 2).shape == (8, 3, 3)
