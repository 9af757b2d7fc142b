"""Max-pool one tile of an input file, comparing its cells after scale and offset are applied.

In this module, a "winner" is the cell that holds a window's maximum.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..engine import dispatch
from ..engine.bounds import offsets_of
from ..engine.call import Call, Positions
from ..geometry import Block, Plan
from ..labels.description import SCALE, Description
from ..maxima import unravel, whole_indices
from ..sources.samples import fill_value, physical
from ..sources.source import is_complex


class Winners(NamedTuple):
    values: np.ndarray  # the winning cells as stored, without scale or offset
    # This holds the index of each window's maximum in the whole input, with one array for each
    # pooled axis. It is None unless it was requested.
    coords: Any
    offsets: Any  # each maximum's position within its window, or None if not requested


def has_empty_windows(plan: Plan) -> bool:
    """Return True if some window lies wholly in the padding."""
    return any(axis.occupied() != slice(0, axis.length) for axis in plan.windows)


def pool_tile(
    array: Description,
    x: np.ndarray,
    block: Block,
    minimum: bool = False,
    *,
    coords: bool = False,
    offsets: bool = False,
    **engine: Any,
) -> Winners:
    """Pool one tile, and return each window's extreme value and, if requested, its position.

    `array` describes the whole input, `block` says where the tile and its windows lie in it, and
    `x` holds the tile's cells. `engine` holds options for running the kernel, such as `threads`.
    """
    plan = block.plan
    is_in_order = not is_complex(x.dtype) and array.coord(SCALE).values.min() >= 0
    positions: Positions = "indices" if coords or not is_in_order else "offsets" if offsets else ""
    options: dict[str, Any] = {"extreme": "min" if minimum else "max", "positions": positions}
    places: Any
    if is_in_order:
        if array.nodata is None and has_empty_windows(plan):
            # A window that lies wholly in the padding has no maximum. Pooling a masked array masks
            # that result, which would otherwise be the lowest integer and look like data.
            x = np.ma.asarray(x)
        nodata = np.nan if array.nodata is None else array.nodata
        values, places = dispatch.run(x, Call.of(x, plan, nodata=nodata, **options, **engine))
    else:
        ranks = physical(array, block.source, x)
        _, places = dispatch.run(ranks, Call.of(ranks, plan, nodata=np.nan, **options, **engine))
        values = _samples_at(places, x, plan, fill_value(x.dtype, array.nodata, minimum))
    if positions != "indices":
        return Winners(values, None, places)
    where = None
    if coords:
        where = np.stack(unravel(whole_indices(places, block), block.whole_pooled_shape))
    return Winners(values, where, offsets_of(places, plan) if offsets else None)


def _samples_at(indices: np.ndarray, x: np.ndarray, plan: Plan, fill: Any) -> np.ndarray:
    has_winner = indices >= 0
    where, places = list(np.nonzero(has_winner)), unravel(indices[has_winner], plan.pooled_shape)
    for axis, positions in zip(plan.axes, places, strict=True):
        where[axis] = positions
    values = np.full(indices.shape, fill, x.dtype)
    values[has_winner] = np.asarray(x)[tuple(where)]
    return np.ma.MaskedArray(values, ~has_winner)
