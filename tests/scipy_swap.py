"""A pytest plugin for SciPy's own tests: it puts maxpool's functions in the place of SciPy's.

    PYTHONPATH=tests pytest -p scipy_swap --pyargs scipy.ndimage.tests.test_filters \\
        scipy.ndimage.tests.test_measurements

It keeps the tests that name one of them, and runs each on both back ends.
"""

import inspect
import re

import pytest
import scipy.ndimage
from scipy._lib import _array_api

import maxpool.ndimage

_OURS = re.compile(r"m(ax|in)imum_filter|ndimage\.(m(ax|in)imum|extrema)")

for name in maxpool.ndimage.__all__:
    theirs, ours = getattr(scipy.ndimage, name), getattr(maxpool.ndimage, name)
    if table := getattr(_array_api, "xp_capabilities_table", None):  # its decorators look there
        table[ours] = table[theirs]
    setattr(scipy.ndimage, name, ours)


@pytest.fixture(autouse=True, params=["numpy", "native"])
def maxpool_backend(request, monkeypatch):
    monkeypatch.setenv("MAXPOOL_BACKEND", request.param)


def _uses_ours(item, sources):
    given = [value for value in item.callspec.params.values() if inspect.isfunction(value)]
    if given:
        return any(_OURS.match(function.__name__) for function in given)
    return sources[item.function]


def pytest_collection_modifyitems(items):
    functions = {item.function for item in items}
    sources = {function: _OURS.search(inspect.getsource(function)) for function in functions}
    items[:] = [item for item in items if _uses_ours(item, sources)]
