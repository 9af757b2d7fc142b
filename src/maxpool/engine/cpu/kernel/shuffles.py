"""Build one vector from the lanes of several."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from ...llvm.vector import Value
from ...order import Best

BLOCK_BITS = 128  # x86 shuffles are cheapest within blocks of this size

Lanes = TypeVar("Lanes", Value, Best)


def joined(parts: Sequence[Lanes]) -> Lanes:
    """Concatenate vectors of equal length. `len(parts)` must be a power of two."""
    while len(parts) > 1:
        first = parts[0]
        picks = range(2 * (first.lanes if isinstance(first, Best) else first.type.lanes))
        parts = [a.shuffle(picks, b) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def picked(parts: Sequence[Best], sources: Sequence[tuple[int, int]]) -> Best:
    """Gather lanes of several vectors into one.

    If `sources[i]` is `(p, n)`, then lane `i` of the result is lane `n` of `parts[p]`.
    """
    width = parts[0].lanes
    used = sorted({part for part, _ in sources})
    # If all the source lanes have different lane indices, the vectors can be combined by cheap
    # blends, followed by a single permutation.
    blends = len({lane for _, lane in sources}) == len(sources)
    slots = [lane for _, lane in sources] if blends else range(len(sources))
    picks: list[int | None] = [None] * width
    result = parts[used[0]]
    for part in used:
        for slot, (source, lane) in zip(slots, sources, strict=True):
            if source == part:
                picks[slot] = width + lane
        result = result.shuffle(picks, parts[part])
        picks = [None if pick is None else slot for slot, pick in enumerate(picks)]
    return result.shuffle(slots)
