"""The package as a newcomer meets it: its examples, and what importing it brings along."""

import doctest

import pytest

import maxpool


@pytest.mark.parametrize("name", sorted(set(maxpool.__all__) - {"Maxima"}))
def test_each_function_has_an_example_that_runs(name):
    function = getattr(maxpool, name)
    (examples,) = doctest.DocTestFinder().find(function, globs={name: function})
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted > failed == 0


def test_pooling_imports_no_extra(fresh_python):
    script = """
        maxpool.argmax_pool([[0.5] * 600] * 600, 2).coords
        print(*{name.partition(".")[0] for name in sys.modules} - sys.stdlib_module_names)
    """
    extras = {"dask", "distributed", "ml_dtypes", "rasterio", "torch", "cupy", "xarray", "zarr"}
    imported = set(fresh_python(script).split())
    assert "llvmlite" in imported
    assert not imported & {*extras, "click", "pandas"}
