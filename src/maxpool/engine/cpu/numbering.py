"""Number the cells for a kernel, so that the first cell of a window has the smallest number.

For indices, a cell's number is its index. For offsets, a step along an axis adds as much as one tap
along that axis adds to an offset. A winner's number minus the number of its window's corner is then
its offset, times `scale`.
"""

from __future__ import annotations

from math import lcm, prod
from typing import NamedTuple

from ...geometry import Plan, row_major_steps
from ..call import Call


class PassLink(NamedTuple):
    """How one pass is linked to those before and after it."""

    inner: int = 1  # how many distinct positions the earlier passes can give
    reads_bits: int = 0  # bit width of the positions that this pass reads, or 0 for none
    writes_bits: int = 0  # bit width of the positions that it writes for a later pass, or 0
    gaps: bool = False  # whether the positions read may be -1, for a window that was wholly masked


class Numbering(NamedTuple):
    weights: tuple[int, ...]  # how much a step along each pooled axis adds to a cell's number
    scale: int = 1  # a common factor that keeps the weights of dilated axes whole numbers
    lead: int = 0  # corrects offsets for leading taps that are always padding, which kernels skip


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
    """Return how many different positions pooling by `plan` can give."""
    return plan.taps if call.positions == "offsets" else prod(plan.pooled_shape)
