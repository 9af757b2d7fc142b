"""Find the plateaus that are peaks, with NumPy.

A plateau (or flat) is a connected area of equal cells. It is a peak (or summit) if each of its
cells equals the maximum of the window around that cell.

Plateaus are found as the connected components of a graph. Its nodes are runs of equal cells along
the last searched axis, numbered in row-major order. Node 0 stands for every cell that is below its
window's maximum, so a plateau that is joined to node 0 is no peak.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

import numpy as np

from .query import Query, radii

# Each item is two arrays of graph nodes, with an edge from `a[i]` to `b[i]`.
Edges = Iterator[tuple[np.ndarray, np.ndarray]]

_FEW_AXES = 3  # With more axes than this, a cell has too many neighbours to visit them all.


def summits(
    x: np.ndarray, valid: np.ndarray, highest: np.ndarray, query: Query
) -> tuple[np.ndarray, np.ndarray]:
    """Label the plateaus (connected equal cells) that lie wholly within the mask `highest`.

    Return an array of labels, and a mask of each plateau's first cell. Labels count from 1 in
    row-major order, and all other cells get 0.
    """
    axes = tuple(axis for axis in query.axes if x.shape[axis] > 1) or query.axes[-1:]
    left, right = _neighbours(x.ndim, {axes[-1]: 1})
    starts = np.ones(x.shape, bool)
    starts[right] = (
        (x[left] != x[right]) | (valid[left] != valid[right]) | (highest[left] != highest[right])
    )
    firsts = starts & highest
    count = np.count_nonzero(firsts)
    nodes = np.zeros(x.shape, np.min_scalar_type(count))
    nodes[firsts] = np.arange(1, count + 1, dtype=nodes.dtype)
    np.maximum.accumulate(nodes, axes[-1], out=nodes)
    nodes *= highest

    if len(axes) > _FEW_AXES and all(radii(query.window)[axis] for axis in axes):
        edges = _edges_by_axis(axes, x, valid, nodes)
    else:
        edges = _edges_by_neighbour(axes, x, valid, nodes, starts)
    roots = np.arange(count + 1, dtype=nodes.dtype)
    for a, b in edges:
        roots = united(roots, a, b)
    is_root = roots == np.arange(count + 1)
    firsts[firsts] = is_root[1:]
    return (is_root.cumsum() - 1).astype(nodes.dtype)[roots][nodes], firsts


def _edges_by_neighbour(
    axes: tuple[int, ...], x: np.ndarray, valid: np.ndarray, nodes: np.ndarray, starts: np.ndarray
) -> Edges:
    """Yield pairs of graph nodes whose cells are equal and adjacent, one direction at a time."""
    highest = nodes > 0
    for steps in product((-1, 0, 1), repeat=len(axes)):
        if steps > (0,) * len(axes):
            a, b = _neighbours(x.ndim, dict(zip(axes, steps, strict=True)))
            # A run is a stretch of equal cells in one row. If two runs are adjacent, the first cell
            # of one is adjacent to the other run. So test only pairs that include a run's first
            # cell.
            touch = (starts[a] | starts[b]) & (highest[a] | highest[b])
            touch &= (x[a] == x[b]) & valid[a] & valid[b]
            yield nodes[a][touch], nodes[b][touch]


def _edges_by_axis(
    axes: tuple[int, ...], x: np.ndarray, valid: np.ndarray, nodes: np.ndarray
) -> Edges:
    """Yield the pairs of `nodes` (ids of runs of equal cells) that belong to the same plateau.

    This takes one pass for each axis, instead of one for each of a cell's 3**n - 1 neighbours. Each
    pass compares the cells that are adjacent along one axis, yields the equal pairs, and keeps the
    larger cell of each pair for the next pass. Diagonal neighbours thus meet in a later pass.

    That finds every pair on a peak only if the peak window covers all of a cell's neighbours, since
    then no adjacent cell is higher and can displace a cell of the peak.
    """
    for axis in axes:
        a, b = _neighbours(x.ndim, {axis: 1})
        touch = (x[a] == x[b]) & valid[a] & valid[b] & (nodes[a] != nodes[b])
        yield nodes[a][touch], nodes[b][touch]
        b_wins = valid[b] & ~(valid[a] & (x[a] >= x[b]))
        x, valid, nodes = (np.where(b_wins, grid[b], grid[a]) for grid in (x, valid, nodes))


def _neighbours(ndim: int, steps: dict[int, int]) -> list[tuple[slice, ...]]:
    """Return two index tuples `a` and `b` such that `x[b]` holds the neighbours of `x[a]`.

    `steps` maps an axis to the neighbour's offset along it: -1, 0 or 1.
    """
    cuts = {-1: slice(1, None), 0: slice(None), 1: slice(-1)}
    return [tuple(cuts[sign * steps.get(axis, 0)] for axis in range(ndim)) for sign in (1, -1)]


def united(roots: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Union-find: join node `a[i]` to `b[i]`, and return each node's lowest connected node."""
    while (apart := roots[a] != roots[b]).any():
        a, b = roots[a[apart]], roots[b[apart]]
        np.minimum.at(roots, np.maximum(a, b), np.minimum(a, b))
        while not np.array_equal(roots, further := roots[roots]):
            roots = further
    return roots
