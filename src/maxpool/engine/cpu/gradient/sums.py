"""The records that describe a CPU kernel for max pooling's backward pass, and its number types."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...llvm.vector import INT, Type, Value, select


class Sums(NamedTuple):
    """The number types of a backward-pass kernel, which sums gradients at the argmax positions."""

    stored: Type  # an unsigned integer type as wide as a gradient
    bfloat16: bool
    position: Type  # the type of the argmax positions: 64 bits for indices, fewer for offsets
    overlapping: bool

    @property
    def by_offsets(self) -> bool:
        return self.position.bits < INT.bits

    def add(self, a: Value, b: Value) -> Value:
        """Add two floats that are given as integer bit patterns, and return the sum's bits.

        The sum is rounded to the operands' type, because PyTorch also rounds after each addition.
        """
        if not self.bfloat16:
            return _add_floats(a, b)
        word = a.type.of("u", 32)
        wide = _add_floats(a.to(word) << 16, b.to(word) << 16)
        rounded = (wide + 0x7FFF + (wide >> 16 & 1)) >> 16
        return select((wide & 0x7FFFFFFF) > 0x7F800000, 0x7FC0, rounded).to(a.type)


def _add_floats(a: Value, b: Value) -> Value:
    return (a.view(a.type.of("f")) + b.view(b.type.of("f"))).view(a.type)


class Offer(NamedTuple):
    """A backward-pass kernel that can handle a given pooling, and the parameters to run it with."""

    # The function that emits the kernel's code. Its arguments are the number types (a `Sums`), the
    # compile-time options in `variant`, the LLVM module and the kernel's name.
    define: Callable[..., None]
    variant: tuple[int, ...]
    # The kernel's run-time parameters, as int64s in rows of four. The function `fields` loads one
    # row.
    sizes: np.ndarray
    units: int  # how many work items each image is split into, for threads to share


def fields(table: Value, row: Value | int) -> list[Value]:
    return [(table + (row * 4 + i) * INT.bytes).load(INT) for i in range(4)]
