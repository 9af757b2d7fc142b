"""What each release pickled: `argmax_pool([[1, 3, 2, 0], [4, 6, 5, 1]], 2)` in each kind of array.

From 0.2.0 on, the compact result follows the plain one.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest

RELEASES = sorted(Path(__file__).with_name("pickles").iterdir())


@pytest.mark.parametrize("library", ["numpy", "xarray", "dask"])
@pytest.mark.parametrize("path", RELEASES, ids=lambda path: path.stem)
def test_pickled_maxima_load(path, library):
    saved = pickle.loads(path.read_bytes())
    for name in ("numpy", library):  # none promises to read what a later version of it wrote
        pytest.importorskip(name, "2.0" if name == "numpy" else saved[name][0])
    for found in pickle.loads(saved[library][1]):
        parts = [np.asarray(part).tolist() for part in (*found, *found.coords)]
        assert parts == [[[6, 5]], [[5, 6]], [[1, 1]], [[1, 2]]]
        if library == "xarray":
            assert found.labels["x"].values.tolist() == [[1, 2]]
        if path.stem != "0.1.0":
            assert np.asarray(found.offsets).tolist() == [[3, 2]]
