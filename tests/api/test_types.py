"""What a caller's type checker is told."""

from pathlib import Path

import pytest

PROGRAM = """
import dask.array, maxpool, numpy as np, xarray
from numpy.typing import NDArray
from typing_extensions import assert_type

def use(x: NDArray[np.uint8], lazy: dask.array.Array, labelled: xarray.DataArray) -> None:
    assert_type(maxpool.max_pool(x, 2, padding="same"), NDArray[np.uint8])
    assert_type(maxpool.min_pool(lazy, 2), dask.array.Array)
    assert_type(maxpool.max_pool(labelled, 2, axes=("y", "x")), xarray.DataArray)
    assert_type(maxpool.minmax_pool(x, 2, positions=True)[0].values, NDArray[np.uint8])
    assert_type(maxpool.minmax_pool(x, 2)[1], NDArray[np.uint8])
    assert_type(maxpool.argmax_pool(x=x, window=2).values, NDArray[np.uint8])
    assert_type(maxpool.segment_max_pool(x, [0, 2]), NDArray[np.uint8])
    assert_type(maxpool.segment_argmin_pool(labelled, "MS").values, xarray.DataArray)
    assert_type(maxpool.group_argmax_pool(x, [0, 1]).values, NDArray[np.uint8])
    assert_type(maxpool.adaptive_max_pool(x, 1), NDArray[np.uint8])
    assert_type(maxpool.local_peaks(x).values, NDArray[np.uint8])
    found: maxpool.Maxima = maxpool.argmax_pool([[1, 2]], 1)
    maxpool.max_pool(x, 2, pading=1)  # type: ignore[call-overload]
    maxpool.max_pool(x, 2, padding="sane")  # type: ignore[arg-type]
"""


def test_each_kind_of_array_gives_its_own(monkeypatch, tmp_path):
    api = pytest.importorskip("mypy.api")
    monkeypatch.chdir(Path(__file__).parents[2])  # for the project's settings, and its cache
    (tmp_path / "caller.py").write_text(PROGRAM)
    report, errors, status = api.run([str(tmp_path / "caller.py")])
    assert status == 0, report + errors
