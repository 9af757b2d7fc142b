"""Define the integer that a kernel carries with each value, to record where a maximum came from.

The integer is the dot product of a cell's coordinates with a weight for each axis. It grows in
row-major order within a window, so the smallest one wins a tie.

If the caller wants flat indices, the integer is the flat index itself. If the caller wants offsets
within the window, the weights come from the window's shape: (3, 1) for a 3×3 window. The integer of
the maximum, minus that of the window's first cell, is then the offset times `scale`.
"""

from __future__ import annotations

from math import lcm, prod
from typing import NamedTuple

from ...geometry import Plan, row_major_steps
from ..call import Call


class PassLink(NamedTuple):
    """Describes the argmax positions that one pass of a multi-pass pooling reads and writes."""

    # The number of different argmax positions along the axes that earlier passes have pooled.
    inner: int = 1
    reads_bits: int = 0  # bit width of the positions that this pass reads, or 0 for none
    writes_bits: int = 0  # bit width of the positions that it writes for a later pass, or 0
    # True if an earlier pass may have written the position -1, which marks a wholly masked window.
    gaps: bool = False


class Numbering(NamedTuple):
    weights: tuple[int, ...]  # how much a cell's index grows with one step along each pooled axis
    # An axis's weight is divided by its dilation. All weights are first multiplied by this factor,
    # so that those divisions are exact.
    scale: int = 1
    # Kernels shorten the window if its first cells are padding wherever it is placed. This number
    # is added to each maximum's offset, so that the offset refers to the original, full window.
    lead: int = 0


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
    """Return how many different values the argmax can take when pooling by `plan`."""
    return plan.taps if call.positions == "offsets" else prod(plan.pooled_shape)
