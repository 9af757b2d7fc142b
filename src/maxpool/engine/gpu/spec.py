"""What a kernel is compiled for, and its parameters at each launch.

Sizes and strides are parameters, so most new shapes need no new kernel.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import ceil, prod
from typing import Any, NamedTuple

from ...geometry import Axis, ceil_div
from ..cell_type import CellType
from .dims import INPUT, Pass

BLOCK = 128  # threads; whole warps, as shuffles need
WARP = 32
_NARROW_LIMIT = 1 << 30  # below it, 32-bit integers have room for sums and for "no index"


class Spec(NamedTuple):
    """All that a kernel's code depends on."""

    write: Callable[[Any], None]  # writes one thread's work, given its `Thread`
    sides: tuple[Any, ...]  # for each dim, the kernel's own record of how it is tiled
    lanes: tuple[int, ...]  # cells in one access to each array; 0 for strided rows
    group: int  # threads that share one tile
    cells: CellType
    minima: tuple[bool, ...]
    indexed: bool
    earlier_bits: int
    tie_order: tuple[int, ...]
    weighted: tuple[bool, ...]  # whether each dim counts in positions
    number_bits: int


class Pointers(NamedTuple):
    """A kernel's first parameters. Those that it does not use are 0."""

    input: Any
    earlier: Any
    values: Any
    positions: Any
    more_values: Any  # the maxima of "minmax"
    more_positions: Any


class Totals(NamedTuple):
    """The parameters after the pointers."""

    tiles: Any
    nodata: Any
    last_cell: Any  # of a dense input


class Numbers(NamedTuple):
    """The last parameters, repeated for each dim. A reciprocal is a multiplier and a shift."""

    tiles: Any
    tiles_multiplier: Any
    tiles_shift: Any
    divisor_multiplier: Any  # see `Thread.divided`
    divisor_shift: Any
    size: Any
    length: Any
    window: Any
    stride: Any
    before: Any
    weight: Any
    input_stride: Any
    values_stride: Any
    positions_stride: Any


class Kernel(NamedTuple):
    spec: Spec
    blocks: int
    numbers: tuple[int, ...]  # the parameters after the pointers

    @classmethod
    def of(
        cls,
        step: Pass,
        write: Callable[[Any], None],
        sides: Sequence[Any],
        lanes: Sequence[int],
        group: int = 1,
        backward: bool = False,
    ) -> Kernel:
        """Each side's `tile` is a thread's windows along that dim; in the backward pass, cells."""
        axes = [dim.axis for dim in step.dims]
        extents = [axis.size if backward else axis.length for axis in axes]
        tiles = [ceil_div(n, side.tile) for n, side in zip(extents, sides, strict=True)]
        threads = prod(tiles) * group
        reach = max(step.reach, threads)
        if reach >= 1 << 62 or threads >= BLOCK << 31:
            raise ValueError("the window, stride, dilation or padding is too large for a GPU")
        bits = 32 if reach < _NARROW_LIMIT else 64
        numbers = [*Totals(prod(tiles), step.nodata, prod(d.extent(INPUT) for d in step.dims) - 1)]
        for dim, a, count, extent in zip(step.dims, axes, tiles, extents, strict=True):
            divisor = a.stride if isinstance(a, Axis) else extent
            numbers += Numbers._make((
                count, *_reciprocal(count, bits), *_reciprocal(divisor, bits),
                a.size, a.length, a.window, a.stride, a.before, dim.weight, *dim.strides,
            ))  # fmt: skip
        spec = Spec(
            write, tuple(sides), tuple(lanes), group,
            step.cells._replace(index_bits=bits if step.cells.index_bits else 0),
            step.minima, step.indexed, step.earlier_bits, step.tie_order,
            tuple(dim.weight > 0 for dim in step.dims), bits,
        )  # fmt: skip
        return cls(spec, ceil_div(threads, BLOCK), tuple(numbers))


def _reciprocal(divisor: int, bits: int) -> tuple[int, int]:
    """`n * multiplier >> shift` is `n // divisor`, for any signed `n` of `bits` from 0 up."""
    shift = bits - 1 + (divisor - 1).bit_length()
    return ceil_div(1 << shift, divisor), shift


def power_of_two(least: float) -> int:
    """The smallest that is not below `least`."""
    return 1 << max(ceil(least) - 1, 0).bit_length()
