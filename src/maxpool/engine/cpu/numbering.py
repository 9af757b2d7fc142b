"""How a kernel numbers cells, so that the first of a window has the smallest number.

For indices the number is the index. For offsets a step along an axis weighs as much as a tap
there, so a winner's number less that of its window's corner is its offset, times a `scale`.
"""

from __future__ import annotations

from math import lcm, prod
from typing import NamedTuple

from ...geometry import Plan, row_major_steps
from ..call import Call


class PassLink(NamedTuple):
    """How one pass is linked to those before and after it."""

    inner: int = 1  # how many distinct positions the earlier passes can give
    reads_bits: int = 0  # of those positions
    writes_bits: int = 0  # of its own, if a later pass reads them
    gaps: bool = False  # the positions that it reads may be -1, for a window that was wholly masked


class Numbering(NamedTuple):
    weights: tuple[int, ...]  # for each pooled axis
    scale: int = 1  # makes whole numbers of dilated taps' weights
    lead: int = 0  # for the taps that are padding in every window, which kernels leave out


def numbering(call: Call, inner: int) -> Numbering:
    windows = call.plan.windows
    if call.positions != "offsets":
        unit = inner if call.positions else 0
        return Numbering(tuple(unit * step for step in row_major_steps(call.plan.pooled_shape)))
    scale = lcm(*(axis.dilation for axis in windows if axis.window > 1))
    weights, lead = [], 0
    for axis, step in zip(windows, row_major_steps([a.window for a in windows]), strict=True):
        tight, weight = axis.tightened(), inner * step * scale // axis.dilation
        weights.append(weight if tight.window > 1 else 0)
        lead += (axis.before - tight.before) * weight
    return Numbering(tuple(weights), scale, lead)


def position_count(call: Call, plan: Plan) -> int:
    """How many different positions pooling by `plan` can give."""
    return plan.taps if call.positions == "offsets" else prod(plan.pooled_shape)
