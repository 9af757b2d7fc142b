"""Groups of Dask arrays against the oracle, and of DataArrays against xarray's `groupby`."""

import pickle

import awkward
import numpy as np
import oracle
import pytest

import maxpool

da = pytest.importorskip("dask.array")
xr = pytest.importorskip("xarray")
dask = pytest.importorskip("dask")


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    monkeypatch.setenv("MAXPOOL_BACKEND", "numpy")
    with dask.config.set(scheduler="sync"):
        yield


def chunked(rng, x):
    """Some chunks are empty."""
    cuts = (np.sort(rng.integers(0, size + 1, rng.integers(4))) for size in x.shape)
    sizes = [
        tuple(np.diff([0, *at, size]).tolist()) for at, size in zip(cuts, x.shape, strict=True)
    ]
    return da.from_array(x, sizes, asarray=False)


@pytest.mark.parametrize("dtype", ["float32", "uint8", "bool"])
def test_any_chunks_give_the_same_result(rng, dtype):
    for _ in range(10):
        before, grouped, after = (
            awkward.one_of(rng, shapes) for shapes in ([(), (2,)], [(30,), (5, 7)], [(), (3,)])
        )
        x, groups = (
            awkward.cells(rng, before + grouped + after, dtype),
            rng.integers(-1, 6, grouped),
        )
        x = awkward.masked(rng, x) if rng.random() < 0.4 else x
        options = {"size": 7, "axis": len(before), "nodata": awkward.nodata_for(rng, x)}
        extreme = awkward.one_of(rng, ["min", "max"])
        values, indices = oracle.group_argmax_pool(x, groups, minimum=extreme == "min", **options)
        lazy = chunked(rng, x), chunked(rng, groups)
        given = awkward.one_of(rng, [lazy, lazy, (lazy[0], groups), (x, lazy[1])])
        found = getattr(maxpool, f"group_arg{extreme}_pool")(*given, **options)
        alone = getattr(maxpool, f"group_{extreme}_pool")(*given, **options)
        assert alone.shape == found.indices.shape == values.shape
        results = dask.compute(alone, found.values, found.indices, found.coords[-1])
        awkward.assert_same_bits(results[2], indices)
        awkward.assert_same_bits(results[3], np.where(indices < 0, -1, indices % grouped[-1]))
        for result in results[:2]:
            awkward.assert_same_values(result, values)
            if np.ma.isMaskedArray(x):
                np.testing.assert_array_equal(np.ma.getmaskarray(result), indices < 0)


def test_only_a_missing_size_makes_dask_compute():
    def fail(chunk):
        raise AssertionError("computed")

    groups = da.from_array(np.array([0, 3, 3, -1]), 2)
    x, unread = (array.map_blocks(fail, meta=array._meta) for array in (da.ones(4), groups))
    assert maxpool.group_argmax_pool(x, unread, 5).coords[0].shape == (5,)
    assert maxpool.group_max_pool(x, groups).shape == (4,)
    with pytest.raises(ValueError, match="has the number 3"):
        maxpool.group_max_pool(x, [0, 3, 3, 0], 3)
    with pytest.raises(ValueError, match="has the number 3"):
        maxpool.group_max_pool(da.ones(4), groups, 3).compute()
    with pytest.raises(TypeError, match="give integers"):
        maxpool.group_max_pool(x, groups / 2, 3)


@pytest.fixture
def heat(rng):
    cells = rng.random((4, 5, 6), np.float32)
    cells[0, :2] = np.nan
    coords = {"time": xr.date_range("2020-01-01", periods=4), "y": np.arange(5.0)[::-1]}
    return xr.DataArray(cells, coords, ("time", "y", "x"), "heat", {"units": "K"})


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_data_array_equals_groupby(heat, is_lazy):
    zones = xr.DataArray(np.arange(30).reshape(5, 6) // 8, {"y": heat.y}, ("y", "x"), "zone")
    expected = heat.groupby(zones).max(keep_attrs=True).transpose("time", "zone")
    x = heat.chunk(2) if is_lazy else heat
    for pooled in (
        maxpool.group_max_pool(x, zones.T),
        maxpool.group_max_pool(x.transpose("y", "time", "x"), zones).T,
        maxpool.group_max_pool(x, zones.data, axis="y").rename(group="zone"),
    ):
        assert (pooled.chunks is not None) == is_lazy
        xr.testing.assert_identical(pooled.compute(), expected)
    found = pickle.loads(pickle.dumps(maxpool.group_argmax_pool(x, zones, axis="y")))
    assert found.indices[0, 0] == -1 and np.isnan(found.labels["y"][0, 0])
    at = {dim: labels[1].compute() for dim, labels in found.labels.items()}
    np.testing.assert_array_equal(heat[1].sel(y=at["y"]).isel(x=at["x"].astype(int)), expected[1])


def test_the_labels_of_months_are_their_hottest_days(heat):
    found = maxpool.group_argmax_pool(heat, heat.time.dt.month)
    assert found.values.dims == ("month", "y", "x")
    np.testing.assert_array_equal(found.labels["time"].sel(month=1), heat.idxmax("time"))


def test_declared_missing_cells_and_a_negative_scale_count():
    x = xr.DataArray(np.int16([5, -99, 3, 4]), attrs={"_FillValue": -99, "scale_factor": -2.0})
    assert maxpool.group_max_pool(x, [0, 1, 0, 0]).values.tolist() == [3, -99]


@pytest.mark.parametrize("is_lazy", [False, True])
def test_an_empty_group_is_an_empty_window_and_keeps_the_type(is_lazy):
    x = xr.DataArray(np.int16([5, 3]))
    x = x.chunk(1) if is_lazy else x
    pooled = maxpool.group_max_pool(x, [1, 1])
    assert pooled.dtype == np.int16 and pooled.values.tolist() == [-32768, 5]
    assert maxpool.group_max_pool(x, [1, 1], nodata=-1).values.tolist() == [-1, 5]
    np.testing.assert_array_equal(maxpool.group_max_pool(x.astype(float), [1, 1]), [np.nan, 5])


def test_groups_that_do_not_fit_the_labels_are_refused(heat):
    zones = xr.zeros_like(heat[0], int)
    with pytest.raises(ValueError, match="different coordinates along 'y'"):
        maxpool.group_max_pool(heat, zones.sortby("y"))
    with pytest.raises(ValueError, match="not among the dimensions of `groups`"):
        maxpool.group_max_pool(heat, zones, axis="time")
    with pytest.raises(TypeError, match="x is a Dataset"):
        maxpool.group_max_pool(heat.to_dataset(), zones)
