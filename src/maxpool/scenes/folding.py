"""The tile job of a composite: each pixel's winner over the first axis of a source."""

from __future__ import annotations

from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..files.boxes import Box, box_shape
from ..files.handles import most_idle
from ..files.samples import missing
from ..files.source import Result, Source
from ..geometry import Axis, Block, Plan
from .execute import Fold, Job
from .winners import pool_tile

NO_LAYER = -1
LAYER_TYPE = np.dtype(np.int32)

_STEP_BYTES = 16 << 20  # read at once, unless one chunk is larger
_FILES_A_STEP = 16


class _Best(NamedTuple):
    """Over the layers so far. Where nothing has won, `values` are missing."""

    values: np.ndarray
    layers: Any  # None unless they are wanted
    area: Box


def fold_job(layers: Source, result: Result, *, files: int, which: bool) -> Job:
    """Its parts are the winning samples, and with `which` the numbers of their layers."""
    count, depth = layers.shape[0], (layers.chunks or (1,))[0]
    folding = _Folding(layers, result.minimum, which)
    steps = partial(_steps, layers, depth, _FILES_A_STEP if files > 1 else count)
    fold = Fold(layers, steps, folding.merge, folding.finish, 4 * files > most_idle())
    step_bytes = max(depth, min(count, _FILES_A_STEP // 4)) * layers.dtype.itemsize
    return Job(result.source, result.plan, folding.step, step_bytes, fold)


def _steps(layers: Source, depth: int, most: int, tile: Block) -> list[Block]:
    """Runs of layers, each a whole number of chunks deep."""
    count, area = layers.shape[0], box_shape(tile.target)
    size = max(min(_STEP_BYTES // (prod(area) * layers.dtype.itemsize), most) // depth, 1) * depth
    runs = (slice(first, min(first + size, count)) for first in range(0, count, size))
    return [_block(run, tile.target) for run in runs]


def _block(run: slice, area: Box) -> Block:
    count = run.stop - run.start
    plan = Plan((count, *box_shape(area)), (0,), (Axis(count, 1, count, count),))
    return Block((run, *area), area, plan, (count,))


class _Folding(NamedTuple):
    layers: Source
    minimum: bool
    which: bool

    def step(self, x: np.ndarray, block: Block, **engine: Any) -> _Best:
        values, offsets = self._winners(x, block, **engine)
        if offsets is not None:
            offsets = offsets.astype(np.min_scalar_type(self.layers.shape[0]), copy=False)
            offsets += offsets.dtype.type(block.source[0].start)
        return _Best(values, offsets, block.target)

    def merge(self, one: _Best, other: _Best) -> _Best:
        is_masked = np.ma.isMaskedArray(one.values) or np.ma.isMaskedArray(other.values)
        both = (np.ma.stack if is_masked else np.stack)([one.values, other.values])
        values, second = self._winners(both, _block(slice(0, 2), one.area), threads=1)
        # Later layers have higher numbers, and `np.where` would branch on every cell.
        layers = np.maximum(one.layers, other.layers * second) if self.which else None
        return _Best(values, layers, one.area)

    def finish(self, best: _Best) -> list[np.ndarray]:
        values, layers, _ = best
        if layers is None:
            return [values]
        numbers = layers.astype(LAYER_TYPE)
        numbers[missing(values, self.layers.nodata)] = NO_LAYER
        return [values, numbers]

    def _winners(self, x: np.ndarray, block: Block, **engine: Any) -> tuple[np.ndarray, Any]:
        found = pool_tile(self.layers, x, block, self.minimum, offsets=self.which, **engine)
        return found.values[0], found.offsets[0] if self.which else None
