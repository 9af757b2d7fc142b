"""Build the jobs that write a Zarr pyramid, whose level L has windows of 2^L pixels a side.

The first job reads the input once, tile by tile, and writes the finest few levels. Each tile covers
whole chunks of those levels, so no two workers write the same chunk. Each later job reads the
coarsest level written so far, and writes the next few.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..arguments import window_plan
from ..boxes import Box
from ..execute import Destination, Job, Pyramid
from ..geometry import Block, Plan, ceil_div
from ..labels import operations
from ..labels.description import Description
from ..sources.source import Source, is_complex
from .arguments import Output
from .winners import pool_tile

# These are side lengths in pixels.
_LONGEST_TILE, _LONGEST_CHUNK, _SHORTEST_CHUNK = 2048, 1024, 256
_MOST_TILE_BYTES, _LEAST_TILE_BYTES = 16 << 20, 2 << 20


class _Pass(NamedTuple):
    base: int  # the number of the pyramid level that this pass reads
    made: range  # the numbers of the pyramid levels that this pass writes
    tile: tuple[int, ...]  # the shape of the tiles that this pass reads from pyramid level `base`


def halved(source: Source, output: Output, count: int) -> tuple[Job, Destination]:
    """Plan a Zarr pyramid of levels 0 to `count`, each with half the resolution of the one before.

    Return the job that reads `source` and writes the finest levels, and the description of the
    output. The latter supplies the jobs for any coarser levels.
    """
    array = source.description
    plans = [_plan(source, level) for level in range(count + 1)]
    passes, chunks = [], list[tuple[int, ...]]()
    while len(chunks) <= count:
        base = max(len(chunks) - 1, 0)
        read = source
        if chunks:
            read = source._replace(
                description=array._replace(shape=plans[base].out_shape), chunks=chunks[-1]
            )
        tile, side, depth = _tile(read, count - base)
        passes.append(_Pass(base, range(len(chunks), base + depth + 1), tile))
        for level in passes[-1].made:
            chunks.append(_chunk(read, tile, side >> (level - base), plans[level].out_shape))

    def later(stored: Description, levels: Sequence[Any]) -> Iterator[Job]:
        files = output.location.files if output.location.file.has_latency else ()
        for each in passes[1:]:
            base = operations.pooled_by(stored, plans[each.base])
            level = Source(
                source.name, base, levels[each.base].read, chunks[each.base], files=files
            )
            yield _job(level, each, count)

    pyramid = Pyramid(plans[1:], chunks, later)
    return _job(source, passes[0], count), Destination(*output, array, array.dims, pyramid=pyramid)


def _plan(source: Source, level: int) -> Plan:
    return window_plan(
        source.shape, 2**level, axes=sorted(source.description.plane), ceil_mode=True
    )


def _tile(source: Source, left: int) -> tuple[tuple[int, ...], int, int]:
    """Choose the tile shape for one pass over `source`, with `left` pyramid levels still to write.

    Return the shape, a length in pixels that the tile's height and width are rounded up to a
    multiple of, and the number of coarser levels that this pass computes.
    """
    chunks, plane = source.chunks or (1,) * len(source.shape), source.description.plane

    def shape(side: int) -> list[int]:
        sides = (ceil_div(c, side) * side if at in plane else c for at, c in enumerate(chunks))
        return list(map(min, sides, source.shape))

    side, cell_bytes = _LONGEST_TILE, source.dtype.itemsize
    while side > _SHORTEST_CHUNK and prod(shape(side)) * cell_bytes > _MOST_TILE_BYTES:
        side //= 2
    depth = max((side // _SHORTEST_CHUNK).bit_length() - 1, 1)
    # For complex data, compute every pyramid level directly from the input. Among samples of equal
    # magnitude, the first in the input must win, and an already pooled level no longer shows which
    # one came first.
    if is_complex(source.dtype):
        side, depth = max(side, 2**left), left
    tile = shape(side)
    for axis in reversed(range(len(tile))):
        while axis not in plane and tile[axis] < source.shape[axis]:
            if prod(tile) * cell_bytes >= _LEAST_TILE_BYTES:
                break
            tile[axis] = min(2 * tile[axis], source.shape[axis])
    return tuple(tile), side, min(depth, left)


def _chunk(source: Source, tile: Sequence[int], side: int, shape: Sequence[int]) -> tuple[int, ...]:
    """Choose the Zarr chunk shape of one pyramid level.

    A chunk holds a single band or time step, since map viewers show one at a time. If that would
    make it tiny, it holds as many as `tile` does.
    """
    sides = {axis: min(side, _LONGEST_CHUNK, shape[axis]) for axis in source.description.plane}
    is_tiny = prod(sides.values()) < _SHORTEST_CHUNK**2 // 4
    return tuple(sides.get(axis, length if is_tiny else 1) for axis, length in enumerate(tile))


def _job(source: Source, each: _Pass, count: int) -> Job:
    plans = [_plan(source, n - each.base) if n in each.made else None for n in range(count + 1)]
    work = partial(_parts, source.description, plans)
    return Job(source, _plan(source, 0), work, source.dtype.itemsize, tile=each.tile)


def _parts(
    array: Description, plans: Sequence[Plan | None], x: np.ndarray, tile: Block, **engine: Any
) -> list[tuple[Box, np.ndarray]]:
    def part(plan: Plan) -> tuple[Box, np.ndarray]:
        pairs = zip(tile.target, plan.every_axis, strict=True)
        box = tuple(slice(s.start // a.stride, ceil_div(s.stop, a.stride)) for s, a in pairs)
        return box, pool_tile(array, x, plan.block(box), **engine).values

    return [part(plan) if plan else ((), x[:0]) for plan in plans]
