import math
import tracemalloc
from itertools import product

import awkward
import numpy as np
import pytest
from numpy import inf, nan
from peak_loops import (
    assert_same_list,
    for_every_axis,
    means_by_loops,
    near,
    peaks_by_loops,
    random_case,
    rough_ground,
    search_in_boxes,
    some_circles,
    terraces,
    valid_cells,
)

from maxpool import local_peaks
from maxpool.peaks import contrast, flats, search, tile


@pytest.mark.parametrize("flats", ["first", "all", "tops"])
@pytest.mark.parametrize("dtype", awkward.DTYPES, ids=str)
def test_peaks_equal_plain_loops(rng, backend, dtype, flats):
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
        if wanted:
            least = cells[awkward.one_of(rng, wanted)]
            strong = local_peaks(x, distances, flats=flats, threshold=least, **options)
            count = sum(cells[at] >= least for at in wanted)
            assert strong.indices.tolist() == found.indices[:count].tolist()


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((70,), [0]),
        ((11, 45), [0, 1]),
        ((2, 8, 20), [1, 2]),
        ((9, 8, 2), [0, 1]),
        ((5, 4, 7), [0, 1, 2]),
    ],
)
def test_flats_that_cross_tiles_equal_plain_loops(rng, backend, shape, axes):
    for _ in range(5):
        x, distances = terraces(rng, shape, rng.integers(1, 5)), rng.integers(0, 4, len(axes))
        wrap = some_circles(rng, x, axes, distances) if rng.random() < 0.3 else []
        options = {"axes": axes, "wrap": wrap, "top": awkward.one_of(rng, [None, None, 2])}
        cells = valid_cells(x, None, wrap)
        sizes = (for_every_axis(x, axes, given) for given in (distances, [1] * len(axes)))
        wanted = sorted(peaks_by_loops(cells, *sizes, "tops"), key=lambda at: -cells[at])
        found = local_peaks(x, distances, **options)
        assert list(zip(*found.coords, strict=True)) == wanted[: options["top"]]
        assert_same_list(search_in_boxes(rng, x, distances, **options), found)


def test_a_window_wider_than_a_vector(rng, compiled, monkeypatch):
    for levels in (2, 6, 40, 10**6):
        x, distances = terraces(rng, (30, 150), levels), (rng.integers(4), rng.integers(7, 40))
        found = local_peaks(x, distances)
        with monkeypatch.context() as patch:
            patch.setenv("MAXPOOL_BACKEND", "numpy")
            assert_same_list(found, local_peaks(x, distances))


def test_one_higher_cell_at_the_far_end_rules_out_a_winding_flat(rng, backend):
    x = np.zeros((41, 40), np.uint8)
    x[::4] = 5
    for row in range(0, 40, 4):
        x[row : row + 4, -1 if row % 8 else 0] = 5
    assert search_in_boxes(rng, x, 1).indices.tolist() == [0]
    x[40, 0] = 6
    assert search_in_boxes(rng, x, 1).indices.tolist() == [1600]


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", "float16", "float32", "float64"])
def test_smoothing_equals_plain_loops(rng, monkeypatch, backend, dtype):
    cases = [((40,), [0]), ((9, 14), [0, 1]), ((12, 3), [0]), ((2, 7, 9), [1, 2])]
    for shape, axes in [*cases, ((7, 6, 2), [0, 1]), ((4, 5, 6), [0, 1, 2])]:
        x = np.ma.masked_invalid(terraces(rng, shape, awkward.one_of(rng, [2, 4, 200])))
        x = awkward.relaid(rng, x.filled(255).astype(dtype))
        distances, halves = rng.integers(0, 3, (2, len(axes)))
        halves[rng.integers(len(axes))] += 1
        rule, wrap = awkward.one_of(rng, ["tops", "tops", "first", "all"]), []
        if rng.random() < 0.3:
            wrap = some_circles(rng, x, axes, np.maximum(distances, halves))
        options = {"axes": axes, "smooth": 2 * halves + 1, "flats": rule, "wrap": wrap}
        options |= {"nodata": 255, "top": awkward.one_of(rng, [None, 3])}
        monkeypatch.setattr(tile, "_POOLING_COST", awkward.one_of(rng, [0, 10**9]))
        found = local_peaks(x, distances, **options)
        assert_same_list(search_in_boxes(rng, x, distances, **options), found)

        cells = valid_cells(x, 255, wrap)
        halves, distances, searched = (
            for_every_axis(x, axes, given) for given in (halves, distances, [1] * len(axes))
        )
        means, wanted = means_by_loops(cells, halves), {}
        for centre in peaks_by_loops(means, distances, searched, rule):
            largest = max(near(cells, centre, halves, order=list), key=cells.get)
            wanted[largest] = max(wanted.get(largest, -inf), means[centre])
        wanted = sorted((-mean, at, cells[at]) for at, mean in wanted.items())[: options["top"]]
        places = zip(*found.coords, strict=True)
        assert list(zip(-found.smoothed, places, found.values, strict=True)) == wanted


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_smoothing_keeps_a_flat_area_flat(backend, dtype):
    x = np.full((50, 300), 0.1, dtype)
    x[:3, :40] = nan
    x[20, 31], x[40, 270] = 0.7, inf
    found = local_peaks(x, 1, smooth=7)
    assert np.transpose(found.coords).tolist() == [[40, 270], [20, 31]]
    assert found.values.tolist() == x[found.coords].tolist()
    assert found.smoothed.tolist() == pytest.approx([inf, 0.1 + 0.6 / 49])
    assert local_peaks(x, 1, smooth=7, threshold=0.2).values.tolist() == [inf]


@pytest.mark.parametrize("more", [{}, {"background": 3}, {"smooth": 3}])
def test_each_item_of_per_gets_its_own_top(rng, backend, more):
    for axes, per in [((2, 3), 0), ((2, 3), (0, 1)), ((2, 3), 1), ((0, 1), -1), ((1, 2), (3, 0))]:
        x = terraces(rng, (4, 5, 6, 7), awkward.one_of(rng, [3, 1000]))
        options = {"axes": axes, "threshold": awkward.one_of(rng, [None, 1]), **more}
        every, top = local_peaks(x, 1, **options), awkward.one_of(rng, [None, 1, 4])
        items = list(zip(*(every.coords[axis] for axis in sorted(np.ravel(per) % 4)), strict=True))
        wanted = [
            index
            for item in sorted(set(items))
            for index in [i for i, at in zip(every.indices, items, strict=True) if at == item][:top]
        ]
        found = local_peaks(x, 1, top=top, per=per, **options)
        assert found.indices.tolist() == wanted
        assert_same_list(search_in_boxes(rng, x, 1, top=top, per=per, **options), found)


@pytest.mark.parametrize("ring", [{}, {"background": 3}])
def test_memory_does_not_grow_with_the_array(rng, monkeypatch, ring):
    monkeypatch.setenv("MAXPOOL_BACKEND", "native")
    monkeypatch.setitem(search._TILE_CELLS, "compiled", 1 << 15)
    x = rng.integers(0, 50, (8192, 256), np.uint8)
    x[:, :100] = 60  # one flat runs through every tile
    held = []
    for rows in (256, 2048, 8192):
        tracemalloc.start()
        local_peaks(x[:rows], 1, top=10, threads=1, **ring)
        held.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert held[2] < 1.3 * held[1]


@pytest.mark.parametrize("ndim", [4, 5])
def test_tops_along_many_axes_equal_plain_loops(rng, backend, ndim):
    for _ in range(3):
        shape = rng.integers(2, 10 - ndim, ndim) + (np.arange(ndim) == rng.integers(ndim)) * 5
        x = rng.choice([0, 1, 2, nan], shape, p=[0.1, 0.03, 0.01, 0.86])
        distances = rng.integers(rng.random() < 0.8, 3, ndim)
        wrap = some_circles(rng, x, range(ndim), distances)
        wanted = peaks_by_loops(valid_cells(x, None, wrap), distances, [1] * ndim, "tops")
        found = local_peaks(x, distances, axes=range(ndim), wrap=wrap)
        assert sorted(zip(*found.coords, strict=True)) == wanted


@pytest.mark.parametrize("shape", [(1,) * 9 + (5, 5), (2,) * 10])
def test_tops_takes_at_most_a_pass_for_each_axis(monkeypatch, shape):
    monkeypatch.setenv("MAXPOOL_BACKEND", "numpy")
    passes, united = [], flats.united
    monkeypatch.setattr(flats, "united", lambda *edges: passes.append(1) or united(*edges))
    x = np.arange(math.prod(shape)).reshape(shape)
    assert local_peaks(x, 1, axes=range(x.ndim)).indices.tolist() == [x.size - 1]
    assert 0 < len(passes) <= len(shape)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16", "uint16"])
def test_tiles_threads_and_back_ends_give_the_same_bits(rng, monkeypatch, compiled, dtype):
    cases = [((700,), None), ((90, 75), None), ((60, 50, 3), (0, 1)), ((5, 40, 45), None)]
    for shape, axes in cases:
        x = rough_ground(rng, shape, dtype)
        options = {"min_distance": 1, "background": int(rng.integers(2, 5)), "axes": axes}
        options["flats"] = awkward.one_of(rng, ["first", "all", "tops", "tops"])
        options["top"] = awkward.one_of(rng, [None, 20])
        options["guard"] = awkward.one_of(rng, [None, 0])
        options["smooth"] = awkward.one_of(rng, [1, 3, 7])
        options["wrap"] = some_circles(rng, x, axes or range(x.ndim), [4] * len(axes or shape))
        monkeypatch.setattr(contrast, "_SAMPLE", 30)
        with monkeypatch.context() as patch:
            patch.setenv("MAXPOOL_BACKEND", "numpy")
            wanted = local_peaks(x, **options)
        with monkeypatch.context() as patch:
            patch.setitem(search._TILE_CELLS, "compiled", 300)
            patch.setattr(search, "_TILE_RADII", 2)
            patch.setattr(tile, "_PEAKS_AT_ONCE", 25)
            assert_same_list(local_peaks(x, **options, threads=3), wanted)


@pytest.mark.parametrize("flats", ["first", "all", "tops"])
@pytest.mark.parametrize("ring", [{}, {"background": 5, "guard": 3}, {"background": 1, "guard": 0}])
def test_a_search_box_by_box_gives_the_same_list(rng, backend, flats, ring):
    x = rough_ground(rng, (40, 50), "uint16") // 40
    options = {"top": 30, "flats": flats, "wrap": awkward.one_of(rng, [1, (0, 1)]), **ring}
    assert_same_list(search_in_boxes(rng, x, 2, **options), local_peaks(x, 2, **options))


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


@pytest.mark.parametrize(
    ("x", "options", "indices"),
    [
        ([5, 0, 0, 4, 0, 0, 0, 3], {}, [0, 7]),
        ([2, 2, 2, 2, 2], {"min_distance": 1}, []),
        ([2, 2, 2, 2, 2], {"min_distance": 1, "flats": "first"}, [0]),
        ([2, 0, 2, 0, 0, 2], {"min_distance": 2}, [0, 5]),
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
        ([[5]], {}, [0]),
        ([4, 4, nan], {}, [0]),
        ([4, nan, 4], {}, [0]),
        ([4, nan, 4], {"min_distance": 1}, [0, 2]),
        ([[4, 4], [0, 1]], {"flats": "tops", "axes": 1}, [3]),
        (np.zeros((0, 3)), {"flats": "tops", "background": 4}, []),
        ([1, 3, 2, 0, 0], {"min_distance": 1, "background": 10**20}, [1]),
    ],
)
def test_which_cells_are_peaks(backend, x, options, indices):
    found = local_peaks(x, **options)
    np.testing.assert_array_equal(found.indices, np.int64(indices), strict=True)
    np.testing.assert_array_equal(found.values, np.ravel(x)[indices], strict=True)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"min_distance": -1}, ValueError, "min_distance must be at least 0, not -1"),
        ({"min_distance": (1,)}, ValueError, r"min_distance=\(1,\) .* 2 pooled axes"),
        ({"top": -1}, ValueError, "top must be at least 0, not -1"),
        ({"background": 3}, ValueError, "`background=3` .* larger than `min_distance=3`"),
        ({"background": (9, 2)}, ValueError, "along every axis"),
        ({"background": 4.5}, TypeError, "background must be an int, not 4.5"),
        ({"min_contrast": 2}, ValueError, "`min_contrast=2` needs `background`"),
        ({"min_contrast": nan, "background": 5}, ValueError, "min_contrast=nan"),
        ({"flats": "some"}, ValueError, "flats='some' .* 'first', 'all' or 'tops'"),
        ({"axes": 2}, ValueError, "axes=2 does not fit"),
        ({"guard": 2}, ValueError, "`guard=2` needs `background`"),
        ({"guard": 5, "background": 5}, ValueError, "`background=5` .* than `guard=5`"),
        ({"guard": -1, "background": 5}, ValueError, "guard must be at least 0"),
        ({"wrap": 1}, ValueError, "axis 1 a circle of 4 cells, shorter than the window .* of 7"),
        ({"wrap": 0, "min_distance": 1, "background": 2}, ValueError, "ring of 5"),
        ({"wrap": 0, "axes": 1}, ValueError, r"wrap=0 must name searched axes.* \(1,\)"),
        ({"wrap": (1, -1)}, ValueError, "each once"),
        ({"wrap": -3}, ValueError, "wrap=-3 must name"),
        ({"wrap": True}, TypeError, "`wrap=True` must name the axes"),
        ({"smooth": 4}, ValueError, "`smooth=4` must be odd"),
        ({"smooth": (3, 0)}, ValueError, "smooth must be at least 1"),
        ({"per": 0}, ValueError, "per=0 must name axes that are not searched.* `axes`"),
        ({"per": (0, -2), "axes": 1}, ValueError, r"each once; they are \(0,\)"),
        ({"threads": 0}, ValueError, "threads must be at least 1"),
        ({"threshold": nan}, ValueError, "threshold=nan"),
        ({"threshold": "1"}, TypeError, "threshold must be a real number, not '1'"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        local_peaks(np.zeros((4, 4)), **options)


def test_four_axes_need_to_be_named():
    with pytest.raises(ValueError, match=r"`axes=\(2, 3\)`"):
        local_peaks(np.zeros((2, 3, 8, 8)))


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
