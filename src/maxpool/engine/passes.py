"""Pool in several passes, each over some of the axes.

The last axes are pooled first, so that ties still go to the first cell in row-major order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from ..geometry import Plan, row_major_steps
from .memory import stacked

# The result of pooling: the values, and their argmax positions or None.
Pooled = tuple[np.ndarray, np.ndarray | None]
# A function that runs one planned pooling call. It takes the input array, `out` or None, and
# optionally the input's mask.
Job = Callable[..., Pooled]


def parts(pooled: Pooled, count: int) -> list[Pooled]:
    """Split a "minmax" result (`count` is 2) into minima and maxima. With 1, return `[pooled]`."""
    values, positions = pooled
    if count == 1:
        return [pooled]
    return [(values[i], None if positions is None else positions[i]) for i in range(count)]


def together(results: Sequence[Pooled]) -> Pooled:
    """Stack minima and maxima into one result, keeping their memory order.

    A single result is returned as is.
    """
    if len(results) == 1:
        return results[0]
    values, positions = zip(*results, strict=True)
    return stacked(values), None if positions[0] is None else stacked(positions)


def split(plan: Plan, last_count: int) -> list[Plan]:
    """Split a pooling over several axes into a list of poolings to run one after another.

    The first pools the last `last_count` pooled axes together. Each later one pools one more axis,
    from last to first.
    """
    cut = len(plan.axes) - last_count
    plans = [Plan(plan.shape, plan.axes[cut:], plan.windows[cut:])]
    for i in reversed(range(cut)):
        plans.append(Plan(plans[-1].out_shape, (plan.axes[i],), (plan.windows[i],)))
    return plans


def run(x: np.ndarray, plans: Sequence[Plan], pool: Callable[[np.ndarray, Plan], Pooled]) -> Pooled:
    """Pool `x` in several passes, by calling `pool` on the previous result with each of `plans`.

    Return the final values, and their flat argmax indices over all the pooled axes of `x`.
    """
    values, indices = pool(x, plans[0])
    step = prod(plans[0].pooled_shape)
    for plan in plans[1:]:
        values, winners = pool(values, plan)
        if indices is not None and winners is not None:
            indices = pick(indices, winners, plan.axes[0]) + winners * step
            indices |= winners >> 63
        step *= plan.windows[0].size
    return values, indices


def pick(x: np.ndarray, choices: np.ndarray, axis: int) -> np.ndarray:
    """Do `np.take_along_axis` through one flat index, which is several times faster."""
    inner = row_major_steps(x.shape)[axis]
    outer = prod(x.shape[:axis])
    flat = choices.reshape(outer, -1, inner) * inner + np.arange(inner)
    flat += np.arange(outer).reshape(-1, 1, 1) * (x.shape[axis] * inner)
    return x.take(flat).reshape(choices.shape)
