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
    # For each axis, a `Side` record from the kernel's module says what one thread does along it.
    sides: tuple[Any, ...]
    # The vector width in elements for the input, values and positions, or 0 for an array whose rows
    # are not contiguous.
    lanes: tuple[int, ...]
    group: int  # how many threads cooperate on the same windows
    cells: CellType
    minima: tuple[bool, ...]
    indexed: bool
    earlier_bits: int
    tie_order: tuple[int, ...]
    weighted: tuple[bool, ...]  # whether each axis adds a term to the argmax positions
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
    """The kernel parameters that apply to the whole array. They follow the `Pointers`."""

    tiles: Any
    nodata: Any
    last_cell: Any  # the offset of the input's last cell, if the input is contiguous


class Numbers(NamedTuple):
    """The kernel parameters that describe one dim.

    They come last, once for each dim. Each multiplier and shift together replace an integer
    division.
    """

    tiles: Any
    tiles_multiplier: Any
    tiles_shift: Any
    # This multiplier and the shift below replace the division in `Thread.divided`.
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
    numbers: tuple[int, ...]  # the values of the `Totals` and `Numbers` parameters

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
        """Build the `Spec`, CUDA block count and launch parameters for the pooling pass `step`.

        `sides[i].tile` is how many outputs one thread computes along axis `i`. In the backward pass
        it is how many input cells the thread handles.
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
