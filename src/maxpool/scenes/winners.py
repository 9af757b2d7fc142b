"""Pool one tile of a source, by the order of its physical values."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..engine import dispatch
from ..engine.bounds import offsets_of
from ..engine.call import Call, Positions
from ..geometry import Block, Plan
from ..maxima import unravel, whole_indices
from ..sources.samples import fill_value, physical
from ..sources.source import Source, has_empty_windows, is_complex


class Winners(NamedTuple):
    values: np.ndarray  # samples, as stored
    coords: Any  # in the whole source, one array for each pooled axis; None unless asked for
    offsets: Any  # likewise


def pool_tile(
    source: Source,
    x: np.ndarray,
    block: Block,
    minimum: bool = False,
    *,
    coords: bool = False,
    offsets: bool = False,
    **engine: Any,
) -> Winners:
    """`x` is the block's part of `source`. `engine` holds more of the `Call`, such as `threads`."""
    plan = block.plan
    is_in_order = not is_complex(x.dtype) and min(source.packing).scale >= 0
    positions: Positions = "indices" if coords or not is_in_order else "offsets" if offsets else ""
    options: dict[str, Any] = {
        "extreme": "min" if minimum else "max",
        "positions": positions,
        **engine,
    }
    found: Any
    if is_in_order:
        if source.nodata is None and has_empty_windows(plan):
            x = np.ma.asarray(x)  # or empty windows would pass for ones of the worst integer
        nodata = np.nan if source.nodata is None else source.nodata
        values, found = dispatch.run(x, Call.of(x, plan, nodata=nodata, **options))
    else:
        ranks = physical(source, block.source, x)
        _, found = dispatch.run(ranks, Call.of(ranks, plan, nodata=np.nan, **options))
        values = _samples_at(found, x, plan, fill_value(x.dtype, source.nodata, minimum))
    if positions != "indices":
        return Winners(values, None, found)
    where = (
        np.stack(unravel(whole_indices(found, block), block.whole_pooled_shape)) if coords else None
    )
    return Winners(values, where, offsets_of(found, plan) if offsets else None)


def _samples_at(indices: np.ndarray, x: np.ndarray, plan: Plan, fill: Any) -> np.ndarray:
    found = indices >= 0
    where = list(np.nonzero(found))
    for axis, positions in zip(plan.axes, unravel(indices[found], plan.pooled_shape), strict=True):
        where[axis] = positions
    values = np.full(indices.shape, fill, x.dtype)
    values[found] = np.asarray(x)[tuple(where)]
    return np.ma.MaskedArray(values, ~found)
