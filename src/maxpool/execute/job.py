"""The tile job: what is read, in which tiles, and the work on each. It can be pickled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..boxes import box_shape
from ..geometry import Block, Plan
from ..sources.source import Source


class Fold(NamedTuple):
    """For a tile that depends on more cells than fit in memory, such as every layer of a year.

    It is worked on in short steps, which threads share, and between which Ctrl-C is heard.
    """

    layers: Source  # what the steps read
    steps: Callable[[Block], Sequence[Block]]  # of a tile; at least one
    merge: Callable[[Any, Any], Any]  # the results of earlier steps, and of the next
    finish: Callable[[Any], Any]
    has_many_files: bool = False  # more than can stay open


class Job(NamedTuple):
    """`work(x, block, **engine)` gets the cells of `block.source`, on any thread or worker.

    It passes `engine` on to its `Call`. With a `fold`, `source` only describes the result.
    """

    source: Source
    plan: Plan
    work: Callable[..., Any]
    extra_bytes: int = 0  # that `work` needs for each output cell, beside the cell
    fold: Fold | None = None
    tile: tuple[int, ...] | None = None  # in output cells, if the work needs a certain one

    def steps(self, tile: Block) -> Sequence[Block]:
        return self.fold.steps(tile) if self.fold else [tile]

    def read(self, step: Block) -> np.ndarray:
        source, shape = self.fold.layers if self.fold else self.source, box_shape(step.source)
        # The windows of a block without cells lie wholly in the padding.
        return source.read(step.source) if all(shape) else np.empty(shape, source.dtype)

    def run_tile(self, tile: Block) -> Any:
        """The whole of one tile, on this thread."""
        results = (self.work(self.read(step), step, threads=1) for step in self.steps(tile))
        return self.fold.finish(reduce(self.fold.merge, results)) if self.fold else next(results)
