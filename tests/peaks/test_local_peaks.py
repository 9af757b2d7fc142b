import math
import pickle
from fractions import Fraction
from itertools import pairwise, product

import awkward
import numpy as np
import pytest
from numpy import inf, nan

from maxpool import local_peaks
from maxpool.peaks import search, tops
from maxpool.peaks.query import checked_query
from maxpool.peaks.ranking import floor_of, joined, no_peaks, ranked, shortlisted


class Grid(dict):
    """Python numbers by position, in row-major order."""

    circles: dict  # the length of each axis that wraps


def valid_cells(x, nodata, wrap=()):
    cells = zip(np.ndindex(x.shape), x.ravel().tolist(), strict=True)
    grid = Grid({at: v for at, v in cells if v is not None and v == v and v != nodata})
    grid.circles = {axis: x.shape[axis] for axis in wrap}
    return grid


def near(cells, centre, radii):
    spans = [range(at - radius, at + radius + 1) for at, radius in zip(centre, radii, strict=True)]
    for axis, length in cells.circles.items():
        spans[axis] = sorted({at % length for at in spans[axis]})
    return [at for at in product(*spans) if at in cells]


def flat_of(cells, start, searched):
    flat, edge = {start}, [start]
    while edge:
        equal = {at for at in near(cells, edge.pop(), searched) if cells[at] == cells[start]}
        edge += equal - flat
        flat |= equal
    return flat


def peaks_by_loops(cells, distances, searched, flats):
    winner = {at: max(near(cells, at, distances), key=cells.get) for at in cells}
    highest = [at for at in cells if cells[at] == cells[winner[at]]]
    if flats != "tops":
        return [at for at in highest if flats == "all" or winner[at] == at]
    peaks, seen = [], set()
    for at in highest:
        if at not in seen:
            seen |= (flat := flat_of(cells, at, searched))
            plane = [c for c in cells if all(map(lambda a, b, s: s or a == b, c, at, searched))]
            if flat <= set(highest) and len(flat) < len(plane):
                peaks.append(at)
    return peaks


def ring_by_loops(cells, at, guards, radii):
    """The mean, the contrast and the largest magnitude, in exact arithmetic until the end."""
    places = set(near(cells, at, radii)) - set(near(cells, at, guards))
    ring = [Fraction(cells[place]) for place in places if math.isfinite(cells[place])]
    if not ring:
        return nan, nan, 0
    mean = sum(ring) / len(ring)
    variance = sum((cell - mean) ** 2 for cell in ring) / len(ring)
    if math.isinf(cells[at]):
        contrast = cells[at]
    else:
        excess = Fraction(cells[at]) - mean
        contrast = excess and math.copysign(
            math.sqrt(excess**2 / variance) if variance else inf, excess
        )
    return float(mean), float(contrast), float(max(map(abs, ring)))


def random_case(rng, ndim, dtype):
    x = awkward.cells(rng, rng.integers(1, [40, 15, 7, 5, 4][ndim - 1], ndim), dtype)
    if x.dtype == np.float64:
        x[abs(x) < 1e-300] *= 1e300  # their squares would be zero
    x = awkward.relaid(rng, x)
    nodata = awkward.nodata_for(rng, x)
    if rng.random() < 0.3:
        x = np.ma.MaskedArray(x, rng.random(x.shape) < 0.4)
    axes = sorted(rng.choice(ndim, rng.integers(1, ndim + 1), replace=False).tolist())
    axes = awkward.one_of(rng, [axes, list(range(ndim))])
    return x, rng.integers(0, 3, len(axes)), {"axes": axes, "nodata": nodata}


def some_circles(rng, x, axes, radii):
    """Some of the searched axes that are long enough to wrap."""
    fitting = [axis for axis, r in zip(axes, radii, strict=True) if x.shape[axis] > 2 * r]
    return [axis for axis in fitting if rng.random() < 0.8]


def for_every_axis(x, axes, sizes):
    given = dict(zip(axes, sizes, strict=True))
    return [given.get(axis, 0) for axis in range(x.ndim)]


@pytest.mark.parametrize("flats", ["first", "all", "tops"])
@pytest.mark.parametrize("dtype", awkward.DTYPES, ids=str)
def test_peaks_equal_plain_loops(rng, monkeypatch, backend, dtype, flats):
    for ndim, wraps in product((1, 2, 3), (False, True)):
        x, distances, options = random_case(rng, ndim, dtype)
        axes = options["axes"]
        options["wrap"] = some_circles(rng, x, axes, distances) if wraps else []
        cells = valid_cells(x, options["nodata"], options["wrap"])
        searched = for_every_axis(x, axes, [1] * len(axes))
        wanted = peaks_by_loops(cells, for_every_axis(x, axes, distances), searched, flats)
        found = local_peaks(x, distances, flats=flats, **options)
        assert list(zip(*found.coords, strict=True)) == sorted(wanted, key=lambda at: -cells[at])
        awkward.assert_same_bits(found.values, np.ma.getdata(x).astype(dtype)[found.coords])
        if wanted:  # under a threshold the search may gather windows instead of pooling
            monkeypatch.setattr(search, "_GATHER_COST", awkward.one_of(rng, [0, 0, 10**9]))
            least = cells[awkward.one_of(rng, wanted)]
            strong = local_peaks(x, distances, flats=flats, threshold=least, **options)
            count = sum(cells[at] >= least for at in wanted)
            assert strong.indices.tolist() == found.indices[:count].tolist()


@pytest.mark.parametrize("dtype", awkward.DTYPES, ids=str)
def test_rings_equal_plain_loops(rng, backend, dtype):
    for ndim in (1, 2, 2, 3):
        x, distances, options = random_case(rng, ndim, dtype)
        options["flats"] = awkward.one_of(rng, ["first", "first", "all", "tops"])
        guard = awkward.one_of(rng, [None, rng.integers(0, 4, len(distances))])
        guards = distances if guard is None else guard
        radii = guards + rng.integers(1, 4, len(distances))
        if rng.random() < 0.6:
            options["wrap"] = some_circles(rng, x, options["axes"], np.maximum(radii, distances))
        found = local_peaks(x, distances, background=radii, guard=guard, **options)
        assert sorted(found.indices) == sorted(local_peaks(x, distances, **options).indices)
        order = np.lexsort((found.indices, -found.contrast))
        assert order.tolist() == sorted(order)
        cells = valid_cells(x, options["nodata"], options.get("wrap", ()))
        sizes = [for_every_axis(x, options["axes"], given) for given in (guards, radii)]
        for *at, background, contrast in zip(
            *found.coords, found.background, found.contrast, strict=True
        ):
            mean, wanted, scale = ring_by_loops(cells, tuple(at), *sizes)
            assert background == pytest.approx(mean, abs=1e-14 * scale, nan_ok=True)
            assert contrast == pytest.approx(wanted, rel=1e-11, abs=1e-13, nan_ok=True)


@pytest.mark.parametrize("ndim", [4, 5])
def test_tops_along_many_axes_equal_plain_loops(rng, ndim):
    for _ in range(12):
        shape = rng.integers(2, 10 - ndim, ndim) + (np.arange(ndim) == rng.integers(ndim)) * 5
        x = rng.choice([0, 1, 2, nan], shape, p=[0.1, 0.03, 0.01, 0.86])
        distances = rng.integers(rng.random() < 0.8, 3, ndim)
        wrap = some_circles(rng, x, range(ndim), distances)
        wanted = peaks_by_loops(valid_cells(x, None, wrap), distances, [1] * ndim, "tops")
        found = local_peaks(x, distances, flats="tops", wrap=wrap)
        assert sorted(zip(*found.coords, strict=True)) == wanted


@pytest.mark.parametrize("shape", [(1,) * 9 + (5, 5), (2,) * 10])
def test_tops_takes_at_most_a_pass_for_each_axis(monkeypatch, shape):
    passes, united = [], tops._united
    monkeypatch.setattr(tops, "_united", lambda *edges: passes.append(1) or united(*edges))
    x = np.arange(math.prod(shape)).reshape(shape)
    assert local_peaks(x, 1, flats="tops").indices.tolist() == [x.size - 1]
    assert 0 < len(passes) <= len(shape)


def assert_same_list(found, wanted):
    for name in ("values", "indices", "background", "contrast"):
        np.testing.assert_array_equal(
            *(getattr(one, name, None) for one in (found, wanted)), strict=True
        )


def rough_ground(rng, shape, dtype):
    x = (rng.gamma(2, 3, shape).round(rng.integers(4)) * 10).astype(dtype)
    return np.ma.MaskedArray(x, rng.random(shape) < 0.1)


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint16"])
def test_tiles_threads_and_back_ends_give_the_same_bits(rng, monkeypatch, compiled, dtype):
    cases = [((700,), None), ((90, 75), None), ((60, 50, 3), (0, 1)), ((5, 40, 45), None)]
    for shape, axes in cases:
        x = rough_ground(rng, shape, dtype)
        options = {"min_distance": 1, "background": int(rng.integers(2, 5)), "axes": axes}
        options["flats"] = awkward.one_of(rng, ["first", "first", "all", "tops"])
        options["top"] = awkward.one_of(rng, [None, 20])
        options["guard"] = awkward.one_of(rng, [None, 0])
        options["wrap"] = some_circles(rng, x, axes or range(x.ndim), [4] * len(axes or shape))
        with monkeypatch.context() as patch:
            patch.setenv("MAXPOOL_BACKEND", "numpy")
            wanted = local_peaks(x, **options)
        with monkeypatch.context() as patch:
            patch.setitem(search._TILE_CELLS, "compiled", 300)
            patch.setattr(search, "_TILE_RADII", 2)
            patch.setattr(search, "_PEAKS_AT_ONCE", 25)
            assert_same_list(local_peaks(x, **options, threads=3), wanted)


@pytest.mark.parametrize("flats", ["first", "all"])
@pytest.mark.parametrize("ring", [{}, {"background": 5, "guard": 3}, {"background": 1, "guard": 0}])
def test_a_search_box_by_box_gives_the_same_list(rng, backend, flats, ring):
    """As a file is searched: with a floor, and the far side of a circle read when needed."""
    x = rough_ground(rng, (40, 50), "uint16") // 40
    options = {"top": 30, "flats": flats, "wrap": awkward.one_of(rng, [1, (0, 1)]), **ring}
    query = checked_query(x.shape, 2, **options)
    found = no_peaks(x.dtype, query.has_rings)
    edges = [0, 1, 17, 39, 40], [0, 3, 20, 49, 50]
    for target in product(*([slice(*ends) for ends in pairwise(along)] for along in edges)):
        block = query.reach.block(target)
        part = search.search_block(
            x[block.source], block, query, nodata=None, threads=1,
            floor=floor_of(found, query), read=x.__getitem__,
        )  # fmt: skip
        found = shortlisted(joined([found, part]), query.top)
    assert_same_list(ranked(found, query.top), local_peaks(x, 2, **options))


@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64"])
def test_top_and_threshold_only_cut_the_list(rng, monkeypatch, compiled, dtype):
    monkeypatch.setitem(search._TILE_CELLS, "compiled", 20_000)
    for slope, noise in [(0, 200), (0.4, 4), (0.4, 1), (0, 2)]:
        x = (np.indices((200, 300)).sum(0) * slope + rng.random((200, 300)) * noise).astype(dtype)
        x[rng.random(x.shape) < 0.01] = 255
        every = local_peaks(x, 2, nodata=255)
        for top in (1, 7, 40):
            found = local_peaks(x, 2, nodata=255, top=top)
            assert found.indices.tolist() == every.indices[:top].tolist()
        found = local_peaks(x, 2, nodata=255, threshold=every.values[0] - 1)
        assert found.indices.tolist() == every.indices[every.values >= every.values[0] - 1].tolist()


def test_a_guard_keeps_a_long_ship_out_of_its_own_ring(rng):
    x = rng.normal(20, 2, (60, 60))
    x[28:31, 20:40] += 100
    assert local_peaks(x, 3, background=8, top=1, threshold=100).contrast[0] < 8
    assert local_peaks(x, 3, background=25, guard=20, top=1).contrast[0] > 40


@pytest.mark.parametrize(
    ("dtype", "level"), [("float32", 10**6), ("float64", 10**12), ("int64", -(2**62))]
)
def test_rings_are_accurate_far_from_zero_and_beside_huge_values(rng, backend, dtype, level):
    x = (level + rng.integers(-100, 101, (40, 40))).astype(dtype)
    x[20, 20] = x[3, 30] = np.iinfo(dtype).max if dtype == "int64" else 1e30
    found, cells = local_peaks(x, 2, background=6), valid_cells(x, None)
    places = zip(*found.coords, strict=True)
    means, contrasts, _ = np.transpose([ring_by_loops(cells, at, (2, 2), (6, 6)) for at in places])
    np.testing.assert_allclose(found.background, means, rtol=1e-13)
    np.testing.assert_allclose(found.contrast, contrasts, rtol=1e-12)


@pytest.mark.parametrize("level", [0.1, 1e6 + 0.1, -1e300])
def test_a_constant_ring_has_no_deviation(backend, level):
    x = np.full((21, 65), level)
    x[9:12, 29:32] = x[9:12, 49:52] = nan
    x[10, 10], x[10, 30], x[10, 50] = abs(level) * 3, level, -abs(level) * 3
    found = local_peaks(x, 1, background=7, flats="all")
    by_index = dict(
        zip(found.indices, zip(found.background, found.contrast, strict=True), strict=True)
    )
    assert [by_index[650 + col] for col in (10, 30, 50)] == [(level, c) for c in (inf, 0, -inf)]


def test_contrast_orders_the_list():
    #    a bright ridge     a faint spot    no ring
    x = [70, 80, 90, 80, 50, 1, 2, 1, 9, 1, 3, nan, nan, nan, 99]
    found = local_peaks(x, 1, background=2)
    assert found.indices.tolist() == [8, 2, 6, 10, 14]
    np.testing.assert_array_equal(found.background, [2.5, 60, 29.5, 9, nan])
    np.testing.assert_allclose(found.contrast, [13, 3, -27.5 / 20.5, -inf, nan])
    assert local_peaks(x, 1, background=2, min_contrast=3).indices.tolist() == [8, 2]
    assert local_peaks(x, 1, background=2, min_contrast=-inf).indices.tolist() == [8, 2, 6, 10]
    assert local_peaks(x, 1, background=2, threshold=10, top=1).indices.tolist() == [2]
    assert_same_list(pickle.loads(pickle.dumps(found)), found)


def test_equal_contrasts_come_by_index(rng, backend):
    patch = rng.integers(0, 9, (11, 11))
    patch[5, 5] = 30
    x = np.block([[patch * 3 + 7, patch], [patch.T + 1000, patch[::-1] * 7]])
    assert local_peaks(x, 1, background=5, top=4).indices.tolist() == [115, 126, 357, 368]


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
        (np.arange(108).reshape(6, 6, 3), {"axes": (0, 1)}, [107, 106, 105]),
        ([2, 2, 0, 1, 1, 1, 1, 3], {"min_distance": 1, "flats": "all"}, [7, 0, 1, 3, 4, 5]),
        ([2, 2, 0, 1, 1, 1, 1, 3], {"min_distance": 1, "flats": "first"}, [7, 0, 3]),
        ([2, 2, 0, 1, 1, 1, 1, 3], {"min_distance": 1, "flats": "tops"}, [7, 0]),
        ([7, 0, 0, 0, 8], {"min_distance": 1, "wrap": 0, "threshold": 1}, [4]),
        ([7, 0, 0, 0, 7], {"min_distance": 1, "wrap": -1, "threshold": 1}, [0]),
        ([7, 0, 0, 7, 7], {"min_distance": 1, "wrap": 0, "flats": "tops"}, [0]),
        ([7, 8, 0, 0, 7], {"min_distance": 1, "wrap": 0, "flats": "tops"}, [1]),
        ([[5]], {"flats": "tops"}, []),
        ([4, 4, nan], {"flats": "tops"}, []),
        ([4, nan, 4], {"flats": "tops"}, [0, 2]),
        ([[4, 4], [0, 1]], {"flats": "tops", "axes": 1}, [3]),
        (np.zeros((0, 3)), {"flats": "tops", "background": 4}, []),
        ([1, 3, 2, 0, 0], {"min_distance": 1, "background": 10**20}, [1]),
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
        ({"background": 3}, ValueError, "background=3 .* larger than min_distance=3"),
        ({"background": (9, 2)}, ValueError, "along every axis"),
        ({"background": 4.5}, TypeError, "background must be an int, not 4.5"),
        ({"min_contrast": 2}, ValueError, "min_contrast=2 needs background"),
        ({"min_contrast": nan, "background": 5}, ValueError, "min_contrast=nan"),
        ({"flats": "some"}, ValueError, "flats='some' .* 'first', 'all' or 'tops'"),
        ({"axes": 2}, ValueError, "axes=2 does not fit"),
        ({"guard": 2}, ValueError, "guard=2 needs background"),
        ({"guard": 5, "background": 5}, ValueError, "background=5 .* larger than guard=5"),
        ({"guard": -1, "background": 5}, ValueError, "guard must be at least 0"),
        ({"wrap": 1}, ValueError, "axis 1 a circle of 4 cells, shorter than the window .* of 7"),
        ({"wrap": 0, "min_distance": 1, "background": 2}, ValueError, "ring of 5"),
        ({"wrap": 0, "axes": 1}, ValueError, r"wrap=0 must name searched axes.* \(1,\)"),
        ({"wrap": (1, -1)}, ValueError, "each once"),
        ({"wrap": -3}, ValueError, "wrap=-3 must name"),
        ({"wrap": True}, TypeError, "wrap must be an int, not True"),
        ({"threads": 0}, ValueError, "threads must be at least 1"),
        ({"threshold": nan}, ValueError, "threshold=nan"),
        ({"threshold": "1"}, TypeError, "threshold must be a real number, not '1'"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        local_peaks(np.zeros((4, 4)), **options)


def test_without_a_compiler_numpy_gives_the_list(fresh_python):
    script = """
        import warnings
        from maxpool.engine import caches
        caches.MOST_CODE = 0
        x = np.zeros((600, 600), np.float32)
        x[::2], x[301, 77] = 2, 50
        with warnings.catch_warnings(record=True) as seen:
            found = maxpool.local_peaks(x, background=5, top=1)
        print(found.indices[0], len(seen), seen[0].category.__name__)
    """
    assert fresh_python(script) == f"{301 * 600 + 77} 1 RuntimeWarning"
