"""A `Maxima` as a notebook shows it: printed, and as a pandas table."""

import numpy as np
import pytest

import maxpool

pd = pytest.importorskip("pandas")
X = np.array([[1, 3, 2, 0], [4, 6, 5, 1]], np.uint8)


def test_maxima_print_their_coordinates():
    assert repr(maxpool.argmax_pool(X, 2)).endswith("coords=(array([[1, 1]]), array([[1, 2]])))")


@pytest.mark.parametrize("library", ["numpy", "dask.array"])
def test_each_maximum_has_a_row_and_an_empty_window_has_none(library):
    x = pytest.importorskip(library).asarray(np.stack([X, X * (X == 5)]))
    table = maxpool.argmax_pool(x, 2, nodata=0, compact=True).to_dataframe()
    assert table.to_dict("list") == {"value": [6, 5, 5], "row": [1, 1, 1], "col": [1, 2, 2]}
    assert table.index.tolist() == [(0, 0, 0), (0, 0, 1), (1, 0, 1)]
    assert table["value"].dtype == np.uint8


def test_groups_and_volumes():
    table = maxpool.group_argmax_pool(np.ma.masked_equal([7, 9, 2], 9), [2, 2, 0]).to_dataframe()
    assert table.to_dict("index") == {0: {"value": 2, "index": 2}, 2: {"value": 7, "index": 0}}
    table = maxpool.argmax_pool(X.reshape(2, 2, 2), (2, 2, 2)).to_dataframe()
    assert table.to_dict("list") == {"value": [6], "axis_0": [1], "axis_1": [0], "axis_2": [1]}


def test_peaks_bring_their_contrast():
    found = maxpool.local_peaks([70, 80, 90, 80, 50, 4, 2, 1, 9, 1, 4], 1, background=2, top=2)
    table = found.to_dataframe()
    assert list(table) == ["value", "index", "background", "contrast"]
    assert table["contrast"].tolist() == found.contrast.tolist()
    assert "smoothed" in maxpool.local_peaks(X, smooth=3).to_dataframe()
    assert maxpool.local_peaks(X, threshold=99).to_dataframe().shape == (0, 3)


def test_a_data_array_brings_its_labels():
    xr = pytest.importorskip("xarray")
    days = pd.date_range("2024-01-30", periods=4)
    x = xr.DataArray(X, {"station": ["Oslo", "Rome"], "time": days})
    assert maxpool.segment_argmax_pool(x, "MS", axis="time").to_dataframe().to_dict("list") == {
        "value": [3, 2, 6, 5],
        "time_index": [1, 2, 1, 2],
        "station": ["Oslo", "Oslo", "Rome", "Rome"],
        "time": [*days[[1, 2, 1, 2]]],
    }
    assert maxpool.local_peaks(x).to_dataframe().iloc[0].tolist() == [6, 1, 1, "Rome", days[1]]
