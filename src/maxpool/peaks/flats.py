"""The NumPy back end for finding summits: flats (plateaus) whose cells all equal their
window's maximum.

Flats are the connected components of a graph. Its nodes are runs of equal cells along the last
searched axis, numbered in row-major order. Node 0 stands for every cell that is below its window's
maximum, so a flat that is joined to node 0 is no summit.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

import numpy as np

from .query import Query, radii

Edges = Iterator[tuple[np.ndarray, np.ndarray]]  # pairs of nodes

_FEW_AXES = 3  # With more axes than this, a cell has too many neighbours to visit them all.


def summits(
    x: np.ndarray, valid: np.ndarray, highest: np.ndarray, query: Query
) -> tuple[np.ndarray, np.ndarray]:
    """Number the flats that lie wholly in `highest`, from 1, in the order of their first cells.

    Returns each cell's number, which is 0 outside those flats, and a mask of the first cells.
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
    """Yield the edges between equal neighbours, in one pass for each direction of neighbour."""
    highest = nodes > 0
    for steps in product((-1, 0, 1), repeat=len(axes)):
        if steps > (0,) * len(axes):
            a, b = _neighbours(x.ndim, dict(zip(axes, steps, strict=True)))
            # Two runs that touch do so at the start of one of them.
            touch = (starts[a] | starts[b]) & (highest[a] | highest[b])
            touch &= (x[a] == x[b]) & valid[a] & valid[b]
            yield nodes[a][touch], nodes[b][touch]


def _edges_by_axis(
    axes: tuple[int, ...], x: np.ndarray, valid: np.ndarray, nodes: np.ndarray
) -> Edges:
    """Yield the edges in one pass for each axis. The window must hold all of a cell's neighbours.

    Any two neighbours share a box of side 2, and a summit's cell is that box's maximum. So it is
    enough to pool such boxes, axis by axis, and to join the equal cells that meet on the way.
    """
    for axis in axes:
        a, b = _neighbours(x.ndim, {axis: 1})
        touch = (x[a] == x[b]) & valid[a] & valid[b] & (nodes[a] != nodes[b])
        yield nodes[a][touch], nodes[b][touch]
        b_wins = valid[b] & ~(valid[a] & (x[a] >= x[b]))
        x, valid, nodes = (np.where(b_wins, grid[b], grid[a]) for grid in (x, valid, nodes))


def _neighbours(ndim: int, steps: dict[int, int]) -> list[tuple[slice, ...]]:
    """Return the slices for two views of an array, the second shifted by `steps` along the
    given axes.
    """
    cuts = {-1: slice(1, None), 0: slice(None), 1: slice(-1)}
    return [tuple(cuts[sign * steps.get(axis, 0)] for axis in range(ndim)) for sign in (1, -1)]


def united(roots: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Join the nodes in `a` to those in `b`, and return the lowest node connected to each node."""
    while (apart := roots[a] != roots[b]).any():
        a, b = roots[a[apart]], roots[b[apart]]
        np.minimum.at(roots, np.maximum(a, b), np.minimum(a, b))
        while not np.array_equal(roots, further := roots[roots]):
            roots = further
    return roots
