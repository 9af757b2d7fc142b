"""Divide the work on a large file into tiles that fit in memory and line up with its chunks."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from math import gcd, prod
from typing import NamedTuple

from .. import limits
from ..geometry import AnyAxis, Axis, Block, Plan, ceil_div
from .job import Job

# The target size in bytes of one tile's input and output together. Larger tiles fall out of the
# processor's cache between reading and pooling. With smaller ones, Python's overhead dominates.
_TILE_BYTES = 8 << 20
_HALO_SHARE = 4  # A tile is at least this many times as long as its overlap with the next.
# Tiles are sent to workers in batches, and input on the border of two batches is read by both.
# Batches are kept large enough that the job reads at most this many times the input's size.
_MOST_READ = 1.25

# a rectangular group of tiles, as a range of tile numbers along each axis
Batch = tuple[range, ...]


class Tiling(NamedTuple):
    """A grid of tiles over a job's output, numbered in the order in which the file stores them."""

    plan: Plan
    shape: tuple[int, ...]  # the shape of a tile, in output cells
    fortran: bool
    # For each axis, how many output cells shorter than a full tile the first tile is.
    shift: tuple[int, ...]
    batch: Batch | None = None  # if given, the tiling is restricted to these tiles

    @property
    def ranges(self) -> Batch:
        sides = zip(self.plan.out_shape, self.shift, self.shape, strict=True)
        return self.batch or tuple(range(ceil_div(n + shift, side)) for n, shift, side in sides)

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(map(len, self.ranges))

    @property
    def tiles(self) -> int:
        return prod(self.grid)

    @property
    def cells(self) -> tuple[int, ...]:
        """Return the most cells that a tile reads along each axis."""
        return tuple(map(_cells, self.plan.every_axis, self.shape))

    @property
    def slowest_first(self) -> range:
        return range(len(self.shape))[:: -1 if self.fortran else 1]

    def position(self, number: int) -> tuple[int, ...]:
        """Return the position of a tile in the `grid`."""
        grid, position = self.grid, [0] * len(self.shape)
        for axis in reversed(self.slowest_first):
            number, position[axis] = divmod(number, grid[axis])
        return tuple(position)

    def block(self, number: int) -> Block:
        places = (along[at] for along, at in zip(self.ranges, self.position(number), strict=True))
        return self.plan.block([self._target(*pair) for pair in enumerate(places)])

    def sources(self, axis: int) -> list[slice]:
        """Return, for each tile along `axis`, the slice of the input that the tile needs."""
        windows = self.plan.every_axis[axis]
        targets = (self._target(axis, at) for at in self.ranges[axis])
        return [windows.block(target.start, target.stop)[0] for target in targets]

    def _target(self, axis: int, at: int) -> slice:
        start = at * self.shape[axis] - self.shift[axis]
        return slice(max(start, 0), min(start + self.shape[axis], self.plan.out_shape[axis]))


def tiling_of(job: Job, *, is_regular: bool = True) -> Tiling:
    """Divide a job's output into tiles, which are computed one at a time.

    With `is_regular`, tiles start at multiples of the tile shape, as they must if each becomes a
    chunk of the output file. Otherwise the first tile along an axis may be shortened, so that each
    tile's input ends at a chunk boundary of the input file.
    """
    source, axes = job.source, job.plan.every_axis
    if prod(_cells(axis, 1) for axis in axes) * source.dtype.itemsize > limits.memory_bytes():
        raise ValueError(f"one window of {source.name} is larger than this machine's memory")
    shape = job.tile or tuple(_tile_shape(job))
    shift = [0] * len(axes)
    for at, (axis, side) in enumerate(zip(axes, shape, strict=True)):
        if not is_regular and isinstance(axis, Axis) and axis.stride == 1 and side < axis.length:
            shift[at] = max(axis.span - 1 - axis.before, 0) % side
    return Tiling(job.plan, shape, source.fortran, tuple(shift))


def tile_bytes(job: Job, tiling: Tiling) -> int:
    """Return the memory that a tile needs for its input and for scratch."""
    return prod(tiling.cells) * job.source.dtype.itemsize + prod(tiling.shape) * job.extra_bytes


def batches(job: Job, tiling: Tiling, wanted_tiles: int) -> Iterator[Batch]:
    """Group the tiles into rectangular batches, of at most `wanted_tiles` tiles if possible.

    Input that neighbouring tiles both need is read once within a batch, but twice if the tiles are
    in different batches. So batches stay larger than wanted if smaller ones would make the job read
    more than `_MOST_READ` times the input's size.
    """
    axes, grid = job.plan.every_axis, tiling.grid
    chunks = job.chunks or job.source.chunks or (1,) * len(axes)
    # For each axis, estimate the fraction of the input that is read twice because of one boundary
    # between batches. Unless the tiles' inputs end at chunk boundaries (`shift` is not 0), their
    # overlap may touch one more chunk.
    cut_costs = [
        (ceil_div(halo(axis), chunk) + (not shift)) * chunk / axis.size if halo(axis) > 0 else 0
        for axis, chunk, shift in zip(axes, chunks, tiling.shift, strict=True)
    ]

    def times_read(sides: list[int]) -> float:
        cuts = (ceil_div(count, side) - 1 for count, side in zip(grid, sides, strict=True))
        return prod(1 + count * cost for count, cost in zip(cuts, cut_costs, strict=True))

    sides = list(grid)
    while prod(sides) > wanted_tiles:
        cuttable = (at for at in tiling.slowest_first if sides[at] > 1)
        halved = ([*sides[:at], ceil_div(sides[at], 2), *sides[at + 1 :]] for at in cuttable)
        if times_read(best := min(halved, key=times_read)) > _MOST_READ:
            break
        sides = best
    starts = [range(0, count, side) for count, side in zip(grid, sides, strict=True)]
    for corner in product(*starts):
        yield tuple(
            range(n)[at : at + side] for n, at, side in zip(grid, corner, sides, strict=True)
        )


def _tile_shape(job: Job) -> list[int]:
    """Choose a tile shape that fits the memory budget, made of whole chunks if possible."""
    source, axes = job.source, job.plan.every_axis
    chunks, cell_bytes = job.chunks or source.chunks or (1,) * len(axes), source.dtype.itemsize

    def fits(tile: list[int], budget: int) -> bool:
        read = prod(map(_cells, axes, tile)) * cell_bytes
        return read + prod(tile) * (cell_bytes + job.extra_bytes) <= budget

    tile = list(map(_aligned_length, axes, chunks))
    if not fits(tile, _HALO_SHARE * _TILE_BYTES):
        tile = list(map(_least_length, axes, chunks))
    # Grow along the contiguous axis first, so that a tile is a few long reads.
    for i in range(len(axes)) if source.fortran else reversed(range(len(axes))):
        while tile[i] < axes[i].length:
            larger = [*tile[:i], min(2 * tile[i], axes[i].length), *tile[i + 1 :]]
            if not fits(larger, _TILE_BYTES):
                return tile
            tile = larger
    return tile


def _cells(axis: AnyAxis, length: int) -> int:
    """Return the most cells that `length` neighbouring windows need."""
    return min((length - 1) * axis.stride + axis.span, axis.size)


def halo(axis: AnyAxis) -> int:
    """Return how many cells neighbouring windows share. It is negative if they leave a gap."""
    return _cells(axis, 1) - axis.stride


def _least_length(axis: AnyAxis, chunk: int) -> int:
    """Return the shortest acceptable tile length along `axis`, counted in windows.

    The tile's input must be as long as a file chunk of `chunk` cells, and several times as long as
    its overlap with the next tile's input.
    """
    return min(ceil_div(max(chunk, _HALO_SHARE * halo(axis)), axis.stride), axis.length)


def _aligned_length(axis: AnyAxis, chunk: int) -> int:
    """Return a tile length, in windows, that makes tiles start at boundaries of the file's chunks.

    It is the shortest such length that is at least `_least_length`, or else the whole axis. A chunk
    has `chunk` cells along `axis`.
    """
    period = chunk // gcd(chunk, axis.stride)
    return min(ceil_div(_least_length(axis, chunk), period) * period, axis.length)
