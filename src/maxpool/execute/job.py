"""`Job`, a picklable description of a computation that workers carry out tile by tile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..boxes import box_shape
from ..geometry import Block, Plan
from ..sources.source import Source


class Reduction(NamedTuple):
    """How to compute an output tile whose input is too large for memory, such as a year of images.

    The input is split into small blocks (`steps`), which are computed on several threads and then
    merged. Ctrl-C can interrupt the job between two blocks.
    """

    # Splits an output tile into one or more blocks, each of which is read and computed separately.
    steps: Callable[[Block], Sequence[Block]]
    # Combines two partial results: that of a tile's blocks so far, and that of its next block.
    merge: Callable[[Any, Any], Any]
    # Turns the merged results of all of a tile's blocks into the output for that tile.
    finish: Callable[[Any], Any]
    has_many_files: bool = False  # true if the input has more files than can stay open


class Job(NamedTuple):
    """An input, the windows over it, and the function that computes one tile of the result.

    A tile is a rectangular region of the result, given as a `Block`. `work(x, block, **engine)` may
    run on any thread or worker. `x` holds the input cells in `block.source`, and `engine` holds
    options that `work` passes on to the pooling engine's `Call`. With a `reduction`, `work` is
    called for each of the smaller blocks that a tile is split into, and `plan` only gives the
    result's shape.
    """

    source: Source
    plan: Plan
    work: Callable[..., Any]
    extra_bytes: int = 0  # the bytes of scratch memory that `work` needs for each output cell
    reduction: Reduction | None = None
    tile: tuple[int, ...] | None = None  # a tile shape in output cells, if `work` requires one
    # Tiles are sized to cover at least this shape of input cells. None means the source's chunk
    # shape.
    chunks: tuple[int, ...] | None = None

    def steps(self, tile: Block) -> Sequence[Block]:
        return self.reduction.steps(tile) if self.reduction else [tile]

    def read(self, step: Block) -> np.ndarray:
        source, shape = self.source, box_shape(step.source)
        # If all the windows of this step lie in the padding, it covers no input cell to read.
        return source.read(step.source) if all(shape) else np.empty(shape, source.dtype)
