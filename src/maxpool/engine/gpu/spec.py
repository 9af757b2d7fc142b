"""A GPU kernel's compile-time settings (`Spec`), and the parameters passed at each launch.

Sizes and strides are launch parameters, so most new shapes need no new kernel.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import ceil, prod
from typing import Any, NamedTuple

from ...geometry import Axis, ceil_div
from ..cell_type import CellType
from .dims import INPUT, Pass

BLOCK = 128  # threads in a CUDA block; warp shuffles need this to be a multiple of 32
WARP = 32
# A kernel whose indices stay below this uses 32-bit integers. The spare bits leave room for sums,
# and for the sentinel index that marks skipped cells.
_NARROW_LIMIT = 1 << 30


class Spec(NamedTuple):
    """Everything that a GPU kernel's code depends on. It is the key of the kernel cache."""

    write: Callable[[Any], None]  # emits the code of one thread, given its `Thread`
    # One record for each axis, which says how many cells one thread handles along it, and how. Each
    # kind of kernel defines its own record class, named `Side`.
    sides: tuple[Any, ...]
    # How many elements one load or store moves, for the input, the output values and the argmax
    # positions. It is 0 for an array whose rows are not contiguous.
    lanes: tuple[int, ...]
    group: int  # how many threads cooperate on the same windows
    cells: CellType
    minima: tuple[bool, ...]
    indexed: bool
    earlier_bits: int
    tie_order: tuple[int, ...]
    # For each axis, whether the coordinate along it enters into the reported argmax position.
    weighted: tuple[bool, ...]
    number_bits: int


class Pointers(NamedTuple):
    """The array addresses that a kernel takes as its first parameters. Unused ones are 0."""

    input: Any
    earlier: Any
    values: Any
    positions: Any
    more_values: Any  # receives the maxima when a call finds both minima and maxima
    more_positions: Any


class Totals(NamedTuple):
    """The GPU kernel's scalar parameters that do not belong to one axis.

    In the kernel's parameter list they come after the array addresses.
    """

    tiles: Any
    nodata: Any
    # The number of input cells minus 1. Loads from a contiguous input are clamped to this offset.
    last_cell: Any


class Numbers(NamedTuple):
    """The GPU kernel's scalar parameters for one array axis.

    They end the kernel's parameter list, and are repeated for each axis. Each pair of
    `*_multiplier` and `*_shift` lets the kernel divide an integer without a division instruction.
    """

    tiles: Any
    tiles_multiplier: Any
    tiles_shift: Any
    # `n * divisor_multiplier >> divisor_shift` divides `n` by the pooling stride, or for adaptive
    # windows by the length of the axis, without a slow division instruction.
    divisor_multiplier: Any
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
    numbers: tuple[int, ...]  # the kernel's scalar arguments: a `Totals`, then a `Numbers` per axis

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
        """Build the compile-time settings, CUDA block count and parameters for one kernel launch.

        `step` describes the pooling to do, and `write` emits one thread's code. `sides[i].tile` is
        how many outputs one thread computes along axis `i`, or if `backward` is set, how many input
        gradients.
        """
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
    """Return a multiplier and a shift such that `n * multiplier >> shift == n // divisor`.

    This holds for every non-negative `n` that fits a signed integer of `bits` bits.
    """
    shift = bits - 1 + (divisor - 1).bit_length()
    return ceil_div(1 << shift, divisor), shift


def power_of_two(least: float) -> int:
    """Return the smallest power of two that is not below `least`."""
    return 1 << max(ceil(least) - 1, 0).bit_length()
