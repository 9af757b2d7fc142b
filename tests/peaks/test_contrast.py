import pickle

import awkward
import numpy as np
import pytest
from numpy import inf, nan
from peak_loops import (
    assert_same_list,
    contrasts_by_loops,
    for_every_axis,
    means_by_loops,
    random_case,
    ring_by_loops,
    search_in_boxes,
    some_circles,
    valid_cells,
)

from maxpool import local_peaks
from maxpool.peaks import contrast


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
        places, layers = list(zip(*found.coords, strict=True)), {}
        for number, at in enumerate(places):
            layers.setdefault(tuple(np.delete(at, options["axes"])), []).append(number)
        for members in layers.values():
            values = [cells[places[number]] for number in members]
            rings = [ring_by_loops(cells, places[n], *sizes, cells[places[n]]) for n in members]
            for background, (mean, *_, scale) in zip(found.background[members], rings, strict=True):
                assert background == pytest.approx(mean, abs=1e-14 * scale, nan_ok=True)
            wanted = list(contrasts_by_loops(rings, values, dtype.kind in "biu"))
            np.testing.assert_allclose(found.contrast[members], wanted, 1e-11, 1e-13)


def test_with_smoothing_the_mean_is_compared_with_the_plain_ring(rng, backend):
    x = rng.integers(0, 200, (14, 30), np.uint8)
    found, cells = local_peaks(x, 2, smooth=3, background=4), valid_cells(x, None)
    means = means_by_loops(cells, (1, 1))
    centres = local_peaks(np.reshape(list(means.values()), x.shape), 2).coords
    rings = [
        ring_by_loops(cells, at, (2, 2), (4, 4), means[at]) for at in zip(*centres, strict=True)
    ]
    wanted = sorted(contrasts_by_loops(rings, found.values, True), reverse=True)
    np.testing.assert_allclose(found.contrast, wanted, 1e-12)


@pytest.mark.parametrize(("dtype", "scale"), [("uint8", 1), ("float32", 1 / 255), ("float64", 1e6)])
@pytest.mark.parametrize("bumps", [[(20, 20)], [(20, 20), (20, 26)]])
def test_one_grey_level_above_a_flat_ring_does_not_rank_first(rng, dtype, scale, bumps):
    x = rng.normal(100, 4, (120, 120)).round()
    x[:40, :40], x[80, 80] = 100, 140
    x[tuple(np.transpose(bumps))] += 1
    found = local_peaks((x * scale).astype(dtype), background=10)
    assert found.indices[0] == 80 * 120 + 80 and found.contrast[0] == pytest.approx(10, rel=0.1)
    assert found.contrast[found.indices == 20 * 120 + 20] < 1


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_a_ship_on_calm_sea_stands_out_beside_much_rough_land(rng, dtype):
    x = rng.normal(1000, 100, (200, 200))
    x[:, 170:] = rng.normal(50, 2, (200, 30))
    x[100, 185] = 80
    assert local_peaks(x.astype(dtype), background=10, top=1).indices.tolist() == [100 * 200 + 185]


@pytest.mark.parametrize("more", [{}, {"smooth": 5}, {"flats": "all"}])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_top_and_limits_only_cut_the_list(rng, monkeypatch, dtype, more):
    monkeypatch.setattr(contrast, "_SAMPLE", 40)
    monkeypatch.setattr(contrast, "_SPARE", 0)
    x = (rng.random((2, 60, 90)) ** 4 * np.geomspace(1, 250, 90)).astype(dtype)
    x[:, 30:, :45], x[:, 33::6, :45:6] = 3, rng.integers(4, 7, (5, 8))
    options = {"axes": (1, 2), "background": 3, **more}
    every = local_peaks(x, 1, **options)
    heights = getattr(every, "smoothed", every.values)
    for cut, passes in [
        ({"top": 5}, slice(5)),
        ({"top": 60}, slice(60)),
        ({"min_contrast": every.contrast[9]}, every.contrast >= every.contrast[9]),
        *[({"threshold": 20}, heights >= 20)] * ("smooth" not in more),
    ]:
        found = search_in_boxes(rng, x, 1, **options, **cut)
        assert found.indices.tolist() == every.indices[passes].tolist() != []
        assert found.contrast.tolist() == every.contrast[passes].tolist()
    alone = local_peaks(x[1], 1, background=3, **more)
    assert alone.contrast.tolist() == every.contrast[every.coords[0] == 1].tolist()


def test_a_guard_keeps_a_long_ship_out_of_its_own_ring(rng):
    x = rng.normal(20, 2, (60, 60))
    x[28:31, 20:40] += 100
    assert local_peaks(x, 3, background=8, top=1, threshold=100).contrast[0] < 8
    assert local_peaks(x, 3, background=25, guard=20, top=1).contrast[0] > 25


@pytest.mark.parametrize(
    ("dtype", "level"), [("float32", 10**6), ("float64", 10**12), ("int64", -(2**62))]
)
def test_rings_are_accurate_far_from_zero_and_beside_huge_values(rng, backend, dtype, level):
    x = (level + rng.integers(-100, 101, (40, 40))).astype(dtype)
    x[20, 20] = x[3, 30] = np.iinfo(dtype).max if dtype == "int64" else 1e30
    found, cells = local_peaks(x, 2, background=6), valid_cells(x, None)
    places = zip(*found.coords, strict=True)
    rings = [ring_by_loops(cells, at, (2, 2), (6, 6), cells[at]) for at in places]
    np.testing.assert_allclose(found.background, [ring[0] for ring in rings], rtol=1e-13)
    wanted = list(contrasts_by_loops(rings, found.values, dtype == "int64"))
    np.testing.assert_allclose(found.contrast, wanted, rtol=1e-12)


@pytest.mark.parametrize("level", [0.1, 1e6 + 0.1, -1e300])
def test_floats_whose_rings_are_all_constant_have_no_noise(backend, level):
    x = np.full((21, 65), level)
    x[10, 10] = abs(level) * 3
    found = local_peaks(x, 1, background=7)
    assert (found.background.tolist(), found.contrast.tolist()) == ([level], [inf])


def test_contrast_orders_the_list():
    #    a bright ridge     a faint spot    no ring
    x = np.ma.masked_equal([70, 80, 90, 80, 50, 1, 2, 1, 9, 1, 3, 0, 0, 0, 99], 0)
    found = local_peaks(x, 1, background=2)
    assert found.indices.tolist() == [2, 8, 6, 10, 14]
    np.testing.assert_array_equal(found.background, [60, 2.5, 29.5, 9, nan])
    # The usual deviation is 10, but it counts for at most twice a ring's own, or four steps.
    noise = np.hypot([10, 0.5, 20.5, 0], [10, 4, 10, 4]) / np.sqrt(2)
    np.testing.assert_allclose(found.contrast, [*np.divide([30, 6.5, -27.5, -6], noise), nan])
    assert local_peaks(x, 1, background=2, min_contrast=2.9).indices.tolist() == [2]
    assert local_peaks(x, 1, background=2, min_contrast=-inf).indices.tolist() == [2, 8, 6, 10]
    assert local_peaks(x, 1, background=2, threshold=5, top=3).indices.tolist() == [2, 8, 14]
    assert_same_list(pickle.loads(pickle.dumps(found)), found)


def test_equal_contrasts_come_by_index(rng, backend):
    patch = rng.integers(0, 9, (11, 11))
    patch[5, 5] = 30
    x = np.block([[patch + 7, patch], [patch.T + 1000, patch[::-1]]])
    assert local_peaks(x, 1, background=5, top=4).indices.tolist() == [115, 126, 357, 368]
