"""Peaks by plain loops, and random cases to compare them on."""

import math
from fractions import Fraction
from itertools import pairwise, product

import awkward
import numpy as np
from numpy import inf, nan

from maxpool.peaks import findings, search
from maxpool.peaks.query import checked_query


class Grid(dict):
    """Python numbers by position, in row-major order."""

    circles: dict  # the length of each axis that wraps
    shape: tuple


def valid_cells(x, nodata, wrap=()):
    cells = zip(np.ndindex(x.shape), x.ravel().tolist(), strict=True)
    grid = Grid({at: v for at, v in cells if v is not None and v == v and v != nodata})
    grid.circles, grid.shape = {axis: x.shape[axis] for axis in wrap}, x.shape
    return grid


def near(cells, centre, radii, order=sorted):
    spans = [range(at - radius, at + radius + 1) for at, radius in zip(centre, radii, strict=True)]
    for axis, length in cells.circles.items():
        spans[axis] = order(dict.fromkeys(at % length for at in spans[axis]))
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
            layer_size = math.prod(n for n, s in zip(cells.shape, searched, strict=True) if s)
            is_blank = len(flat) == layer_size > 1
            if flat <= set(highest) and winner[at] == at and not is_blank:
                peaks.append(at)
    return peaks


def means_by_loops(cells, halves):
    means = Grid()
    means.circles, means.shape = cells.circles, cells.shape
    for at in cells:
        square = [Fraction(cells[place]) for place in near(cells, at, halves)]
        means[at] = float(sum(square) / len(square))
    return means


def ring_by_loops(cells, at, guards, radii, height):
    """The mean, the excess of `height`, the deviation and the largest magnitude."""
    places = set(near(cells, at, radii)) - set(near(cells, at, guards))
    ring = [Fraction(cells[place]) for place in places if math.isfinite(cells[place])]
    if not ring:
        return nan, nan, nan, 0
    mean = sum(ring) / len(ring)
    variance = sum((cell - mean) ** 2 for cell in ring) / len(ring)
    excess = height if math.isinf(height) else float(Fraction(height) - mean)
    return float(mean), excess, math.sqrt(variance), float(max(map(abs, ring)))


def contrasts_by_loops(rings, values, is_integer):
    """The contrast of each peak of one layer."""
    varied = [number for number, ring in enumerate(rings) if ring[2] > 0]
    usual = sorted(rings[n][2] for n in varied)[(len(varied) - 1) * 3 // 4] if varied else 0
    levels = sorted({float(values[number]) for number in varied})
    step = min((high - low for low, high in pairwise(levels)), default=inf)
    if is_integer:
        usual, step = max(usual, 0.5), 1
    for _, excess, deviation, _ in rings:
        most = 2 * max(deviation, 2 * step) if deviation or is_integer else inf
        noise = math.hypot(deviation, min(usual, most)) / math.sqrt(2)
        yield excess and (excess / noise if noise else excess * inf)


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


def assert_same_list(found, wanted):
    for name in ("values", "indices", "background", "contrast", "smoothed"):
        np.testing.assert_array_equal(
            *(getattr(one, name, None) for one in (found, wanted)), strict=True
        )


def rough_ground(rng, shape, dtype):
    x = rng.gamma(2, 3, shape).round(rng.integers(4)) * 10
    x = (x * 100 - 20_000 if dtype == "int16" else x).astype(dtype)
    return np.ma.MaskedArray(x, rng.random(shape) < 0.1)


def search_in_boxes(rng, x, min_distance, nodata=None, **options):
    """Search as a file is: in boxes of any size and order, with a floor, and a way to read more."""
    query = checked_query(x.shape, min_distance, **options)
    tally = findings.Tally(query)
    edges = [sorted({0, size, *rng.integers(0, size, 2).tolist()}) for size in x.shape]
    boxes = list(product(*([slice(*ends) for ends in pairwise(along)] for along in edges)))
    for number in rng.permutation(len(boxes)):
        block = query.reach.block(boxes[number])
        engine = {"nodata": nodata, "threads": 1, "floor": tally.floor, "read": x.__getitem__}
        tally.add(search.search_block(x[block.source], block, query, **engine))
    assert not any(len(part.link_keys) for part in tally.findings().flats)
    return findings.result(tally.findings(), x.dtype.newbyteorder("="), query)


def terraces(rng, shape, levels=3):
    """Winding flats of a few heights, with some missing cells."""
    x = rng.random(shape)
    for axis in range(len(shape)):
        x = x + np.roll(x, 1, axis) * rng.integers(2)
    x = np.floor(levels * (x / x.max()) ** rng.integers(1, 4) * 0.999).astype("float32")
    x[rng.random(shape) < awkward.one_of(rng, [0, 0, 0.05, 0.5])] = nan
    return x
