import awkward
import numpy as np
import pytest
from numpy import inf, nan

from maxpool import local_peaks


def peaks_by_loops(x, distances, nodata):
    """The indices of the cells that win their own window, strongest first."""
    options = {"window": [2 * d + 1 for d in distances], "stride": 1, "padding": distances}
    _, winners = awkward.expected(x, **options, nodata=nan if nodata is None else nodata)
    numbers = np.ma.getdata(x).ravel().tolist()
    peaks = [i for i, winner in enumerate(winners.flat) if i == winner]
    return sorted(peaks, key=lambda i: -numbers[i])


@pytest.mark.parametrize("dtype", awkward.DTYPES, ids=str)
def test_random_arrays(rng, backend, dtype):
    for ndim in (1, 2, 3):
        x = awkward.relaid(rng, awkward.cells(rng, rng.integers(1, 13, ndim), dtype))
        if rng.random() < 0.3:
            x = np.ma.MaskedArray(x, rng.random(x.shape) < 0.4)
        distances, nodata = rng.integers(0, 3, ndim).tolist(), awkward.nodata_for(rng, x)
        found = local_peaks(x, distances, nodata=nodata)
        assert found.indices.tolist() == peaks_by_loops(x, distances, nodata)
        awkward.assert_same_bits(found.values, np.ma.getdata(x).astype(dtype)[found.coords])


@pytest.mark.parametrize(
    ("x", "options", "indices"),
    [
        ([5, 0, 0, 4, 0, 0, 0, 3], {}, [0, 7]),
        ([2, 2, 2, 2, 2], {"min_distance": 1}, [0]),
        ([nan, 1, nan, nan, nan, -inf], {"min_distance": 1}, [1, 5]),
        ([9, 1, 9, 9], {"min_distance": 1, "nodata": 9}, [1]),
        ([1, 3, 2], {"min_distance": 10**20}, [1]),
        ([1, 3, 2, 3], {"min_distance": 0}, [1, 3, 2, 0]),
        ([1, 3, 2, 3], {"min_distance": 0, "top": 1}, [1]),
        ([1, 3, 2, 3], {"min_distance": 0, "top": 0}, []),
        ([1, 3, 2, 3], {"min_distance": 0, "threshold": 2}, [1, 3, 2]),
        ([1, 3, 2, 3], {"min_distance": 0, "threshold": 2.5}, [1, 3]),
        (np.uint8([0, 255]), {"min_distance": 0, "threshold": -inf}, [1, 0]),
        (np.uint8([0, 255]), {"min_distance": 0, "threshold": 256}, []),
        (np.int64([2**62, 2**62 + 1]), {"min_distance": 0, "threshold": 2**62 + 1}, [1]),
        (np.float32([0.7]), {"threshold": 0.7}, [0]),
        (np.zeros((0, 3), np.uint8), {"threshold": -1}, []),
        (np.arange(108).reshape(6, 6, 3), {}, [107]),
    ],
)
def test_which_cells_are_peaks(x, options, indices):
    found = local_peaks(x, **options)
    np.testing.assert_array_equal(found.indices, np.int64(indices), strict=True)
    np.testing.assert_array_equal(found.values, np.ravel(x)[indices], strict=True)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"min_distance": -1}, ValueError, "min_distance must be at least 0, not -1"),
        ({"min_distance": (1,)}, ValueError, r"min_distance=\(1,\) .* 2 pooled axes"),
        ({"top": -1}, ValueError, "top must be at least 0, not -1"),
        ({"threshold": nan}, ValueError, "threshold=nan"),
        ({"threshold": "1"}, TypeError, "threshold must be a real number, not '1'"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        local_peaks(np.zeros((4, 4)), **options)
