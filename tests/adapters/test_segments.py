"""Segments of Dask arrays against the oracle, and calendar periods against xarray's `resample`."""

import pickle

import awkward
import numpy as np
import pytest

import maxpool

da = pytest.importorskip("dask.array")
xr = pytest.importorskip("xarray")
dask = pytest.importorskip("dask")


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="sync"):
        yield


def chunk_sizes(rng, size):
    """Some are empty."""
    cuts = np.sort(rng.integers(0, size + 1, awkward.one_of(rng, [0, 1, 3, size])))
    return tuple(np.diff([0, *cuts, size]).tolist())


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int64", "bool"])
def test_any_chunks_give_the_same_result(rng, monkeypatch, dtype):
    monkeypatch.setenv("MAXPOOL_BACKEND", "numpy")
    for _ in range(25):
        shape = [3, 2, 2][: rng.integers(1, 4)]
        axis = int(rng.integers(len(shape)))
        shape[axis] = int(rng.integers(0, 40))
        x = awkward.cells(rng, shape, dtype)
        x = awkward.masked(rng, x) if x.size and rng.random() < 0.4 else x
        options = {"edges": awkward.edges(rng, shape[axis]), "axis": axis}
        options["nodata"], extreme = awkward.nodata_for(rng, x), awkward.one_of(rng, ["min", "max"])
        lazy = da.from_array(x, [chunk_sizes(rng, size) for size in shape], asarray=False)
        found = getattr(maxpool, f"segment_arg{extreme}_pool")(lazy, **options)
        alone = getattr(maxpool, f"segment_{extreme}_pool")(lazy, **options)
        values, indices = awkward.expected(x, minimum=extreme == "min", **options)
        assert alone.shape == found.indices.shape == values.shape
        results = dask.compute(alone, found.values, found.indices, found.coords[0])
        for positions in results[2:]:
            awkward.assert_same_bits(positions, indices)
        for result in results[:2]:
            awkward.assert_same_values(result, values)
            if np.ma.isMaskedArray(x):
                np.testing.assert_array_equal(np.ma.getmaskarray(result), indices < 0)


def test_a_long_segment_is_lazy_and_never_gathered(rng):
    x, read = rng.integers(0, 9, (100, 4)), []

    def chunk(block_info=None):
        start, stop = block_info[None]["array-location"][0]
        read.append(start)
        return x[start:stop]

    lazy = da.map_blocks(chunk, chunks=((1,) * 100, (4,)), meta=x[:0])
    edges = np.array([5, 90])
    found = maxpool.segment_argmax_pool(lazy, edges)
    edges[:] = 0
    assert not read
    assert max(map(len, found.indices.dask.get_all_dependencies().values())) <= 9
    np.testing.assert_array_equal(found.indices.compute(), x[5:90].argmax(0, keepdims=True) + 5)
    assert sorted(read) == list(range(5, 90))


def test_other_edges_are_another_graph():
    x = da.arange(3000, chunks=700)
    edges = np.arange(3001)
    moved = np.where(edges == 1500, 1501, edges)
    names = [maxpool.segment_max_pool(x, one).name for one in (edges, edges.copy(), moved)]
    assert names[0] == names[1] != names[2]


def heat(rng, calendar="standard", **more):
    """Twice a day for 14 months, without a spring, and with a pixel that is often missing."""
    times = xr.date_range("1999-11-17", periods=840, freq="12h", calendar=calendar, **more)
    times = times[np.r_[:200, 450:840]]
    cells = rng.integers(0, 30, (2, len(times), 3)).astype(np.float32)
    cells[0, :500, 0] = cells[rng.random(cells.shape) < 0.1] = np.nan
    coords = {"time": times, "x": [1.5, 2.5, 3.5], "height": 2, "step": ("time", range(590))}
    return xr.DataArray(cells, coords, ("y", "time", "x"), "heat", {"units": "K"})


@pytest.mark.parametrize("frequency", ["10D", "MS", "ME", "QS-DEC", "YS"])
@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
def test_periods_equal_resample(rng, calendar, frequency):
    x, extreme = heat(rng, calendar), awkward.one_of(rng, ["min", "max"])
    given = x.chunk(time=97) if rng.random() < 0.5 else x
    found = getattr(maxpool, f"segment_arg{extreme}_pool")(given, frequency, axis="time")
    alone = getattr(maxpool, f"segment_{extreme}_pool")(given, frequency, axis=1)
    periods = x.drop_vars("step").resample(time=frequency)
    wanted = getattr(periods, extreme)(keep_attrs=True).transpose(*x.dims)
    xr.testing.assert_identical(alone.compute(), wanted)
    xr.testing.assert_identical(found.values.compute(), wanted)

    labels = pickle.loads(pickle.dumps(found)).labels["time"]
    assert (labels.chunks is None) == (alone.chunks is None) == (given.chunks is None)
    dates = periods.map(lambda part: getattr(part, f"idx{extreme}")("time").rename("date"))
    xr.testing.assert_equal(labels.compute(), dates.transpose(*x.dims))
    assert labels.isnull().any()


def test_days_are_those_of_the_time_zone(rng):
    x = heat(rng, tz="Australia/Sydney").drop_vars("step")
    wanted = x.resample(time="D").max().transpose(*x.dims)
    xr.testing.assert_equal(maxpool.segment_max_pool(x, "D", axis="time"), wanted)


def test_a_fill_value_is_skipped_and_marks_an_empty_period():
    times = np.array(["2024-01-05", "2024-01-09", "2024-03-01"], "M8[ns]")
    x = xr.DataArray(np.int16([99, 4, 7]), {"time": times}, attrs={"_FillValue": 99})
    x.time.attrs = {"standard_name": "time", "bounds": "time_bnds"}
    result = maxpool.segment_max_pool(x, "MS")
    assert result.values.tolist() == [4, 99, 7] and result.attrs == x.attrs
    assert result.time.attrs == {"standard_name": "time"}
    assert maxpool.segment_max_pool(x[:0], "MS").shape == (0,)


@pytest.mark.parametrize("chunks", [None, 1])
@pytest.mark.parametrize("dtype", ["int16", "uint8", "int64", "bool"])
def test_an_empty_period_of_integers_is_nan(dtype, chunks):
    times = np.array(["2024-01-05", "2024-01-09", "2024-03-01"], "M8[ns]")
    x = xr.DataArray(np.array([[0, 1], [1, 1], [0, 0]], dtype), {"time": times}, ("time", "x"))
    x = x.chunk(chunks) if chunks else x
    found = maxpool.segment_argmax_pool(x, "MS")
    np.testing.assert_array_equal(found.values, [[1, 1], [np.nan, np.nan], [0, 0]])
    np.testing.assert_array_equal(maxpool.segment_min_pool(x, "MS")[:, 0], [0, np.nan, 0])
    assert found.indices.values.tolist() == [[1, 0], [-1, -1], [2, 2]]
    assert maxpool.segment_max_pool(x, "YS").dtype == dtype


def test_an_empty_period_never_rounds_the_others():
    x = xr.DataArray([2**60 + 1])
    with pytest.raises(ValueError, match="give `nodata`"):
        maxpool.segment_max_pool(x, [0, 0, 1])
    assert maxpool.segment_max_pool(x, [0, 0, 1], nodata=0).values.tolist() == [0, 2**60 + 1]


def test_given_edges_drop_what_described_their_axis():
    crs = xr.Variable((), 0, {"crs_wkt": "EPSG:32633", "GeoTransform": "0 10 0 0 0 -10"})
    coords = {"y": [-5.0, -15, -25], "x": [5.0, 15], "spatial_ref": crs}
    x = xr.DataArray([[[1, 6], [2, 5], [3, 4]]], coords, ("band", "y", "x"))
    found = maxpool.segment_argmax_pool(x, [0, 1, 3], axis="y")
    assert set(found.values.coords) == {"x", "spatial_ref"}
    assert found.values.spatial_ref.attrs == {"crs_wkt": "EPSG:32633"}
    assert found.labels["y"].values.tolist() == [[[-5, -5], [-25, -15]]]
    assert maxpool.segment_max_pool(x, [0, 1]).spatial_ref.attrs == crs.attrs
    assert "GeoTransform" in x.spatial_ref.attrs


@pytest.mark.parametrize(
    ("change", "frequency", "axis", "message"),
    [
        (lambda x: x, "MS", 0, "needs times along the axis, and 'y' has none"),
        (lambda x: x, "MS", "day", "axis='day' must name a dimension"),
        (lambda x: x, "monthly", "time", "edges='monthly' is not a frequency"),
        (lambda x: x[:, ::-1], "MS", "time", "sortby"),
        (lambda x: x.assign_coords(time=x.time.shift(time=1)), "MS", "time", "missing"),
    ],
)
def test_bad_times_are_named(rng, change, frequency, axis, message):
    with pytest.raises(ValueError, match=message):
        maxpool.segment_max_pool(change(heat(rng)), frequency, axis=axis)


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
@pytest.mark.parametrize("frequency", ["0D", "-1D"])
def test_a_period_must_have_a_length(rng, calendar, frequency):
    with pytest.raises(ValueError, match=f"edges='{frequency}' is not a frequency"):
        maxpool.segment_max_pool(heat(rng, calendar), frequency, axis="time")


def test_a_dataset_is_refused(rng):
    with pytest.raises(TypeError, match="give a variable"):
        maxpool.segment_max_pool(heat(rng).to_dataset(), "MS", axis="time")
