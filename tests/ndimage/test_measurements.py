"""The measurements of labelled regions equal SciPy's. SciPy's own tests run in test_filters.py."""

import doctest

import awkward
import numpy as np
import pytest
import scipy.ndimage

from maxpool import ndimage

NAMES = ["maximum", "minimum", "maximum_position", "minimum_position", "extrema"]


@pytest.mark.parametrize("name", NAMES)
def test_results_equal_scipys_where_no_values_tie(rng, name):
    for _ in range(30):
        shape = awkward.one_of(rng, [(40,), (6, 7), (3, 4, 5)])
        x = rng.permutation(np.prod(shape)).reshape(shape)
        x = x.astype(awkward.one_of(rng, ["uint8", "int64", "float32"]))
        step = awkward.one_of(rng, [1, 1, -1, 0.5, 1000])
        labels = rng.integers(0, 6, shape[rng.integers(2) - 2 :]) * step
        present = labels.flat[0].item()
        index = awkward.one_of(
            rng, [present, [present], np.arange(-1, 9) * step, [[1, 1], [2, 77]]]
        )
        for arguments in [(x,), (x, abs(labels)), (x, labels, index)]:
            ours, theirs = (
                getattr(module, name)(*arguments) for module in (ndimage, scipy.ndimage)
            )
            assert type(ours) is type(theirs)
            np.testing.assert_equal(ours, theirs)
            assert getattr(ours, "dtype", None) == getattr(theirs, "dtype", None)


def test_the_first_of_equal_values_wins(backend):
    labels = np.arange(400).reshape(20, 20) % 2
    assert ndimage.extrema(np.ones((20, 20)), labels, [1, 0])[2:] == ([(0, 1), (0, 0)],) * 2


@pytest.mark.parametrize("name", NAMES[:2])
@pytest.mark.parametrize("index", [[1, 2, 3, 4], 1, None])
def test_nan_counts_as_in_scipy(name, index):
    arguments = [2, np.nan, np.nan, 5], [1, 1, 2, 3], index
    np.testing.assert_equal(*(getattr(m, name)(*arguments) for m in (ndimage, scipy.ndimage)))


def test_a_single_region_without_cells_is_refused():
    with pytest.raises(ValueError, match="holds no cell"):
        ndimage.maximum([1, 2], [1, 1], 2)


@pytest.mark.parametrize("name", NAMES)
def test_the_example_runs(name):
    function = getattr(ndimage, name)
    (examples,) = doctest.DocTestFinder().find(function, globs={name: function})
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted > failed == 0
