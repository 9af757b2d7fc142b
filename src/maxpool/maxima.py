"""The result type, and the arithmetic of its indices."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .geometry import Block, row_major_steps


class Maxima:
    """Each window's largest value, and where it came from. Unpacks as `values, indices`.

    `indices` are int64 row-major offsets within the pooled axes of the input, padding not
    counted, and -1 where a window was empty. Only maxpool's functions make these objects.
    """

    def __init__(
        self,
        values: Any,
        indices: Any,
        _pooled_shape: tuple[int, ...],
        _labeller: Callable[[tuple[Any, ...]], dict[Hashable, Any]] | None = None,
    ) -> None:
        self.values = values
        self.indices = indices
        self._pooled_shape = _pooled_shape
        self._labeller = _labeller

    @cached_property
    def coords(self) -> tuple[Any, ...]:
        """The winners' positions, one int64 array for each pooled axis; -1 where there is none."""
        return unravel(self.indices, self._pooled_shape)

    @cached_property
    def labels(self) -> dict[Hashable, Any]:
        """For an xarray input, the winners' coordinate labels along each pooled dimension."""
        if self._labeller is None:
            raise AttributeError("only the maxima of an xarray DataArray have labels; use coords")
        return self._labeller(self.coords)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.values, self.indices))

    def __repr__(self) -> str:
        return f"Maxima(values={self.values!r}, indices={self.indices!r})"


def unravel(indices: Any, shape: Sequence[int]) -> tuple[Any, ...]:
    """Offsets as coordinates, keeping -1. Operators only, so that lazy arrays stay lazy."""
    sizes = [max(size, 1) for size in shape]
    none = indices >> 63  # all ones where the index is -1
    steps = row_major_steps(sizes)
    return tuple(indices // step % size | none for step, size in zip(steps, sizes, strict=True))


def whole_indices(indices: np.ndarray, block: Block) -> np.ndarray:
    """Indices within a block's input, as indices within the whole input."""
    shape, whole = block.plan.pooled_shape, block.whole_pooled_shape
    steps, whole_steps = row_major_steps([max(size, 1) for size in shape]), row_major_steps(whole)
    result = indices + sum(at * step for at, step in zip(block.origin, whole_steps, strict=True))
    for axis in range(1, len(shape)):
        # Each finished run along this axis has passed over the cells outside the block.
        if outside := (whole[axis] - shape[axis]) * whole_steps[axis]:
            result += indices // steps[axis - 1] * outside
    result |= indices >> 63
    return result
