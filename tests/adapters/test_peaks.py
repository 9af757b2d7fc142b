"""`local_peaks` on Dask arrays and DataArrays."""

import pickle

import awkward
import numpy as np
import pytest

from maxpool import local_peaks

da = pytest.importorskip("dask.array")
xr = pytest.importorskip("xarray")


def listed(found):
    columns = found.values, found.indices, *found.coords, found.background, found.contrast
    assert all(type(column) is np.ndarray for column in columns)
    return [column.tobytes() for column in columns]


@pytest.mark.parametrize("flats", ["first", "all", "tops"])
def test_any_chunking_gives_the_same_list(rng, flats):
    for shape, axes in [((60,), None), ((23, 31), None), ((3, 14, 12), (1, 2)), ((9, 2), None)]:
        x = rng.gamma(2, 3, shape).round(rng.integers(3)).astype(awkward.one_of(rng, "fdH"))
        if rng.random() < 0.5:
            x = np.ma.MaskedArray(x, rng.random(shape) < 0.2)
        cuts = (np.sort(rng.integers(0, size + 1, 3)) for size in shape)
        chunks = tuple(
            tuple(np.diff([0, *at, n]).tolist()) for at, n in zip(cuts, shape, strict=True)
        )
        options = {"axes": axes, "flats": flats, "background": 4, "nodata": 2}
        options["top"] = awkward.one_of(rng, [None, 5])
        options["smooth"] = awkward.one_of(rng, [1, 3])
        options["guard"] = awkward.one_of(rng, [None, 0, 2])
        long = [axis for axis in axes or range(len(shape)) if shape[axis] >= 9]
        options["wrap"] = [axis for axis in long if rng.random() < 0.7]
        lazy = da.from_array(x, chunks, asarray=False)
        assert listed(local_peaks(lazy, 1, **options)) == listed(local_peaks(x, 1, **options))


def test_a_dask_array_is_read_once_and_never_held_whole(monkeypatch):
    from maxpool.peaks import chunks

    made, searched, search = [], [], chunks.search_block

    def make(block_id):
        made.append(block_id)
        return np.arange(400.0).reshape(20, 20) + sum(block_id)

    def spy(x, *arguments, **options):
        searched.append(x.size)
        return search(x, *arguments, **options)

    monkeypatch.setattr(chunks, "search_block", spy)
    x = da.map_blocks(make, chunks=((20,) * 3,) * 2, meta=np.empty((0, 0)))
    assert local_peaks(x, 2, top=1).indices.tolist() == [3599]
    assert len(made) == len(searched) == 9 and max(searched) == 24 * 24


def test_a_dask_array_without_cells():
    assert local_peaks(da.zeros((0, 4)), background=5).contrast.shape == (0,)


@pytest.mark.parametrize("chunks", [None, 2])
def test_names_labels_and_missing_cells(chunks):
    cells = np.int16([[1, 0, 5, 0, 900, 3], [-9, 0, 0, 7, 0, 99]])
    attrs = {"_FillValue": 99, "valid_range": [0, 500]}
    x = xr.DataArray(cells, {"day": ["mon", "tue"]}, ("day", "x"), attrs=attrs)
    x = x.chunk(chunks) if chunks else x
    found = pickle.loads(pickle.dumps(local_peaks(x, 1, axes="x", threshold=1)))
    assert found.values.tolist() == [7, 5, 3, 1] and found.indices.tolist() == [9, 2, 5, 0]
    assert found.labels["day"].tolist() == ["tue", "mon", "mon", "mon"]
    found = local_peaks(x, (1, 0), axes=("x", "day"), background=(2, 1), threshold=1)
    assert listed(found) == listed(local_peaks(x, (0, 1), background=(1, 2), threshold=1))
    with pytest.raises(ValueError, match="must name dimensions"):
        local_peaks(x, axes="time")


@pytest.mark.parametrize("chunks", [None, 4])
def test_a_storm_on_the_seam_is_listed_once(rng, chunks):
    cells = rng.random((9, 36))
    cells[4, [-1, 0]] = 50
    x = xr.DataArray(cells, {"lon": np.arange(0, 360, 10)}, ("lat", "lon"))
    x = x.chunk(chunks) if chunks else x
    assert local_peaks(x, 1, threshold=2).labels["lon"].tolist() == [0, 350]
    found = local_peaks(
        x, 1, threshold=2, axes=("lon", "lat"), wrap="lon", background=(6, 3), guard=(4, 1)
    )
    assert found.labels["lon"].tolist() == [0]
    wanted = local_peaks(cells, 1, threshold=2, wrap=1, background=(3, 6), guard=(1, 4))
    assert listed(found) == listed(wanted)
    with pytest.raises(ValueError, match="wrap='x' must name dimensions"):
        local_peaks(x, wrap="x")


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
def test_a_negative_scale_makes_the_lowest_cells_the_peaks(dtype):
    x = xr.DataArray(np.array([22, 30, 5, 30, 20, 30, 9, 30], dtype), attrs={"scale_factor": -1})
    found = local_peaks(x, 1, background=2, threshold=5)
    assert (found.values.tolist(), found.values.dtype) == ([5], dtype)
    wanted = local_peaks(30 - x.values, 1, background=2, threshold=25)
    assert (found.background.tolist(), found.contrast.tolist()) == ([21], wanted.contrast.tolist())
    assert local_peaks(x, 1, smooth=3, top=1).smoothed.tolist() == pytest.approx([55 / 3])


@pytest.mark.parametrize("chunks", [None, 3])
def test_per_takes_a_name(rng, chunks):
    x = xr.DataArray(rng.random((4, 9, 8)), dims=("joint", "y", "x"))
    found = local_peaks(x.chunk(chunks) if chunks else x, 1, axes=("y", "x"), per="joint", top=1)
    assert found.values.tolist() == x.max(("y", "x")).values.tolist()
