"""The description of a job, which can be pickled and sent to workers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..boxes import box_shape
from ..geometry import Block, Plan
from ..sources.source import Source


class Reduction(NamedTuple):
    """How to compute a tile whose input does not fit in memory, such as every layer of a year.

    The tile is computed in short steps, which run on several threads. Ctrl-C can interrupt the job
    between two steps.
    """

    steps: Callable[[Block], Sequence[Block]]  # splits a tile into one step or more
    merge: Callable[[Any, Any], Any]  # combines the result of the earlier steps with the next one
    finish: Callable[[Any], Any]  # turns the merged result into the tile's result
    has_many_files: bool = False  # true if the input has more files than can stay open


class Job(NamedTuple):
    """An input, the windows over it, and the function that computes one tile of the result.

    A tile is a box of the result, given as a `Block`. `work(x, block, **engine)` gets the input
    cells of `block.source`, on any thread or worker, and passes `engine` on to its `Call`. With a
    `reduction`, it gets one step at a time, and `plan` only says how large the result is.
    """

    source: Source
    plan: Plan
    work: Callable[..., Any]
    extra_bytes: int = 0  # the scratch memory that `work` needs for each output cell
    reduction: Reduction | None = None
    tile: tuple[int, ...] | None = None  # a tile shape in output cells, if `work` requires one
    # the smallest block of input for a tile to cover; by default the source's chunks
    chunks: tuple[int, ...] | None = None

    def steps(self, tile: Block) -> Sequence[Block]:
        return self.reduction.steps(tile) if self.reduction else [tile]

    def read(self, step: Block) -> np.ndarray:
        source, shape = self.source, box_shape(step.source)
        # An empty block has nothing to read, since its windows lie wholly in the padding.
        return source.read(step.source) if all(shape) else np.empty(shape, source.dtype)
