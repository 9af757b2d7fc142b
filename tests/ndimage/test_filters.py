"""`maxpool.ndimage` against a plain loop, against SciPy, and under SciPy's own tests."""

import doctest
import inspect
import os
import platform
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import awkward
import guards
import numpy as np
import pytest
import scipy.ndimage

from maxpool import ndimage
from maxpool.engine import footprints, runs
from maxpool.ndimage import borders

PADS = {
    "reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap",
    "constant": "constant",
}  # fmt: skip
MODES = [*PADS, "grid-mirror", "grid-wrap", "grid-constant"]
MERGES = {"maximum_filter": np.maximum, "minimum_filter": np.minimum}


def plain_loop(name, x, footprint, mode, cval, origin):
    """Extend the axes cell by cell, then merge one shifted copy for each cell of the footprint."""
    cells = x.astype(x.dtype.newbyteorder("="))
    for axis, (size, moved) in enumerate(zip(footprint.shape, origin, strict=True)):
        way = PADS[mode if isinstance(mode, str) else mode[axis]]
        widths = size // 2 + moved, (size - 1) // 2 - moved
        numbers = np.pad(np.arange(1, x.shape[axis] + 1), widths, way) - 1
        cells = cells.take(numbers, axis)
        np.moveaxis(cells, axis, 0)[numbers < 0] = cval
    result = None
    for corner in np.argwhere(footprint):
        part = cells[tuple(map(slice, corner, corner + x.shape))]
        with np.errstate(invalid="ignore"):
            result = part if result is None else MERGES[name](result, part)
    return result


def ball(radius, ndim=2):
    return sum(at**2 for at in np.ogrid[(slice(-radius, radius + 1),) * ndim]) <= radius**2


def some_footprint(rng, ndim):
    longest = [0, 70, 14, 6, 4][ndim]
    shape = [awkward.one_of(rng, [1, 2, 3, rng.integers(1, longest)]) for _ in range(ndim)]
    footprint = rng.random(shape) < awkward.one_of(rng, [0.1, 0.5, 0.9, 0.97, 1, 1])
    footprint.flat[rng.integers(footprint.size)] = True
    return footprint


def some_options(rng, x, footprint):
    modes = [awkward.one_of(rng, list(PADS)) for _ in range(x.ndim)]
    moves = [int(rng.integers(-(size // 2), (size + 1) // 2)) for size in footprint.shape]
    return {
        "footprint": footprint,
        "mode": modes if footprint.all() else modes[0],
        "cval": x.flat[rng.integers(x.size)].item(),
        "origin": awkward.one_of(rng, [moves, [0] * x.ndim]),
    }


def check(rng, x, footprint):
    name, options = awkward.one_of(rng, list(MERGES)), some_options(rng, x, footprint)
    wanted = plain_loop(name, x, **options)
    for at_end in (0, 1):
        with guards.guarded_allocations(at_end):
            found = getattr(ndimage, name)(guards.guarded_copy(x, at_end), **options)
        try:
            awkward.assert_same_values(found, wanted)
        except AssertionError as error:
            raise AssertionError(f"{name} {x.dtype} {x.shape} {x.strides} {options}") from error


def check_small(rng, dtype):
    ndim = int(rng.integers(1, 5))
    longest = [0, 3000, 90, 25, 10][ndim]
    shape = [awkward.one_of(rng, [1, 2, 3, *rng.integers(1, longest, 4)]) for _ in range(ndim)]
    check(rng, awkward.relaid(rng, awkward.cells(rng, shape, dtype)), some_footprint(rng, ndim))


@pytest.mark.parametrize("dtype", awkward.DTYPES, ids=str)
def test_numpy_back_end(rng, monkeypatch, dtype):
    monkeypatch.setenv("MAXPOOL_BACKEND", "numpy")
    for _ in range(25):
        check_small(rng, dtype)


@pytest.mark.parametrize("dtype", awkward.DTYPES, ids=str)
def test_compiled_kernels(rng, compiled, monkeypatch, dtype):
    monkeypatch.setattr(footprints, "_with_numpy", lambda *_: pytest.fail("NumPy ran"))
    for _ in range(3):
        check_small(rng, dtype)


LARGE = {
    "disk": ((301, 533), ball(7)),
    "ring": ((211, 397), ball(9) & ~np.pad(ball(6), 3)),
    "cross": ((523, 601), ball(1)),
    "colours": ((190, 231, 3), ball(4)[..., None]),
    "small planes": ((301, 14, 14), ball(2)[None]),
    "ball": ((60, 71, 83), ball(2, 3)),
    "tall runs": ((403, 301), np.array([[True, False, True]] * 40)),
    "comb": ((150_001,), np.arange(300) % 101 < 90),
    "box": ((301, 533), np.ones((6, 9), bool)),
}


@pytest.mark.parametrize("name", LARGE)
def test_large_arrays_on_several_threads_and_in_patches(rng, backend, monkeypatch, name):
    monkeypatch.setenv("MAXPOOL_NUM_THREADS", "3")
    monkeypatch.setattr(borders, "_PATCH_BYTES", 100_000)
    shape, footprint = LARGE[name]
    x = awkward.cells(rng, shape, awkward.one_of(rng, ["float32", "uint8", "int16", "float64"]))
    check(rng, x, footprint)
    check(rng, np.flip(x).T, footprint.T)


def test_results_and_types_are_scipys(rng, monkeypatch):
    monkeypatch.setenv("MAXPOOL_BACKEND", "numpy")
    for _ in range(400):
        ndim = int(rng.integers(1, 4))
        x = rng.integers(-99, 99, rng.integers(7, 12, ndim)).astype(rng.choice(list("?bHlfd")))
        axes = rng.permutation(ndim)[: rng.integers(1, ndim + 1)].tolist()
        footprint = rng.random(rng.integers(3, 7, len(axes))) < awkward.one_of(rng, [0.7, 1])
        footprint.flat[0] = True
        options = {
            "footprint": footprint, "axes": axes, "origin": rng.integers(-1, 2, len(axes)).tolist(),
            "mode": awkward.one_of(rng, MODES), "cval": 1,
            "output": awkward.one_of(rng, [None, None, np.uint8, "int16", ">f8"]),
        }  # fmt: skip
        # C does not say what a negative float becomes, and SciPy passes integers through floats.
        wraps = x.dtype.kind != "f" and platform.machine().lower() in ("x86_64", "amd64")
        if options["output"] is np.uint8 and not wraps:
            x = abs(x)
        name = awkward.one_of(rng, list(MERGES))
        found, wanted = (getattr(one, name)(x, **options) for one in (ndimage, scipy.ndimage))
        np.testing.assert_array_equal(found, wanted, f"{name} {x.dtype} {options}", strict=True)


X, GAPPED = np.arange(12.0).reshape(3, 4), [[1, 0, 0], [0, 0, 1]]


def outcome(function, x, options):
    try:
        result = function(x, **options)
    except Exception as error:
        return type(error)
    return result.dtype, result.shape, result.tolist()


@pytest.mark.parametrize(
    ("x", "options"),
    [
        *((x, {"size": 3}) for x in (3.0, X[:0], X * 1j, X.astype(object), X.astype(str))),
        *((X, {"size": size}) for size in (None, 0, -1, 1, 2.7, "a", (2, 2, 2), (0, 2), 10**4)),
        *((X, {"size": 3, "axes": axes}) for axes in ((), -1, 2, 1.5, (0, -2), object(), [1, 0])),
        *((X, {"size": 3, "axis": axis}) for axis in (0, 2, -3, 1.0)),
        *((X, {"size": 3, "origin": origin}) for origin in (2, -2, 1.0, (0, 1), (0, 0, 0))),
        *((X, {"size": 3, "mode": mode}) for mode in ("edge", None, ["wrap"], ["wrap", "mirror"])),
        *((X, {"size": 3, "cval": cval}) for cval in ("a", None, 1j, np.float32(2))),
        *((X, {"size": 3, "output": out}) for out in (complex, "bool", int, X.T, X.tolist())),
        (X, {"size": 3, "output": np.broadcast_to(0.0, X.shape)}),
        *((X, {"footprint": given}) for given in ([], [[0]], [1, 0, 1], [1, 1, 1], [[0.5, 0]])),
        (X, {"footprint": GAPPED, "mode": ["wrap", "wrap"]}),
        (X, {"footprint": GAPPED, "origin": (1, 0)}),
        (X[:0], {"footprint": GAPPED}),
    ],
)
def test_odd_arguments_end_as_in_scipy(x, options):
    for name in ndimage.__all__:
        ours, theirs = getattr(ndimage, name), getattr(scipy.ndimage, name)
        assert outcome(ours, x, options) == outcome(theirs, x, options), name


@pytest.mark.parametrize("name", ndimage.__all__)
def test_signatures_are_scipys_and_examples_run(name):
    def parameters(module):
        listed = inspect.signature(getattr(module, name)).parameters.values()
        return [(one.name, one.kind, one.default) for one in listed]

    assert parameters(ndimage) == parameters(scipy.ndimage)
    (examples,) = doctest.DocTestFinder().find(getattr(ndimage, name), globs=vars(ndimage))
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted > failed == 0


def test_a_footprint_overrides_size_with_a_warning():
    with pytest.warns(UserWarning, match="ignoring size") as caught:
        found = ndimage.maximum_filter(X, 9, GAPPED)
    assert caught[0].filename == __file__
    np.testing.assert_array_equal(found, ndimage.maximum_filter(X, footprint=GAPPED))


@pytest.mark.parametrize("window", [{"size": 4}, {"footprint": ball(2)}])
def test_output_may_be_any_view_even_of_the_input(rng, backend, window):
    cells = rng.random((61, 70))
    wanted = scipy.ndimage.maximum_filter(cells[1:], mode="wrap", **window)
    for view in (lambda x: x[1:], lambda x: x[:-1], lambda x: x[:0:-1], lambda x: x[1:].copy("F")):
        x = cells.copy()
        out = view(x)
        assert ndimage.maximum_filter(x[1:], output=out, mode="wrap", **window) is out
        np.testing.assert_array_equal(out, wanted)


def test_wide_integers_stay_exact_in_cval_too(backend):
    x = np.array([2**63 + 1, 2**63 + 2, 5, 0], np.uint64)
    found = ndimage.maximum_filter1d(x, 2, origin=-1, mode="constant", cval=2**64 - 3)
    assert found.tolist() == [2**63 + 2, 2**63 + 2, 5, 2**64 - 3]


def test_a_window_far_longer_than_the_array_needs_no_memory():
    for mode in PADS:
        assert ndimage.maximum_filter1d([1, 3, 2], 10**15, mode=mode).tolist() == [3, 3, 3]


def test_a_disk_costs_in_proportion_to_its_height():
    for radius in (5, 15, 100):
        assert runs.loads(runs.passes_for(ball(radius), (4096, 1))) < 3 * (2 * radius + 1)


@pytest.mark.parametrize("mode", PADS)
@pytest.mark.parametrize("window", [{"size": 4}, {"size": 31}, {"footprint": ball(5)}])
def test_the_input_is_not_copied(mode, window):
    x = np.zeros((1500, 1500), np.float32)
    out = ndimage.maximum_filter(x, mode=mode, **window)
    tracemalloc.start()
    ndimage.maximum_filter(x, output=out, mode=mode, **window)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes // 4


def test_scipy_is_not_imported(fresh_python):
    script = "maxpool.ndimage.maximum_filter([1], 3); print('scipy' in sys.modules)"
    assert fresh_python(script) == "False"


def test_scipys_own_tests_pass_with_these_functions_in_place(tmp_path):
    settings = {"PYTHONPATH": str(Path(__file__).parents[1]), "PYTHONDONTWRITEBYTECODE": "1"}
    command = ["-m", "pytest", "-q", "-p", "scipy_swap", "-p", "no:cacheprovider", "--pyargs"]
    modules = "filters", "measurements"
    done = subprocess.run(
        [sys.executable, *command, *(f"scipy.ndimage.tests.test_{m}" for m in modules)],
        cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True,
    )  # fmt: skip
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) > 300
