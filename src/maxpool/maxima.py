"""The result type, and the arithmetic of its indices."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from .geometry import Block, row_major_steps


class Conversions(Protocol):
    """Converts positions between indices, offsets and coordinates, in one array library."""

    def coords(self, indices: Any) -> tuple[Any, ...]: ...

    def offsets(self, indices: Any) -> Any: ...

    def indices(self, values: Any, offsets: Any) -> Any: ...


class Maxima:
    """Each window's winning value, and where it came from. Unpacks as `values, indices`.

    Only maxpool's functions make these objects.
    """

    # These defaults apply to objects that were pickled by release 0.1.
    _converter: Conversions | None = None
    _has_offsets = False

    def __init__(
        self,
        values: Any,
        indices: Any,
        _pooled_shape: tuple[int, ...],
        _labeller: Callable[[tuple[Any, ...]], dict[Hashable, Any]] | None = None,
        _converter: Conversions | None = None,
        _has_offsets: bool = False,
        _offsets: Any = None,
        *,
        _background: Any = None,
        _contrast: Any = None,
    ) -> None:
        self.values = values
        self._pooled_shape, self._labeller = _pooled_shape, _labeller
        self._converter, self._has_offsets = _converter, _has_offsets
        if _offsets is None:
            self.indices = indices
        else:
            self.offsets = _offsets
        if _background is not None:
            self.background, self.contrast = _background, _contrast

    @cached_property
    def indices(self) -> Any:
        """Flat, row-major int64 indices into the pooled axes; -1 where a window was empty."""
        assert self._converter is not None
        return self._converter.indices(self.values, self.offsets)

    @cached_property
    def offsets(self) -> Any:
        """Each winner's row-major position in its window, padding included; 0 if it is empty."""
        if self._converter is None or not self._has_offsets:
            raise AttributeError(
                "adaptive results, segments, groups and peaks have no offsets; "
                "use indices or coords"
            )
        return self._converter.offsets(self.indices)

    @cached_property
    def coords(self) -> tuple[Any, ...]:
        """The winners' positions, one int64 array for each pooled axis; -1 where there is none."""
        if self._converter is not None:
            return self._converter.coords(self.indices)
        if len(self._pooled_shape) == 1:
            return (self.indices.copy(),)
        return unravel(self.indices, self._pooled_shape)

    @cached_property
    def background(self) -> Any:
        """The mean of the ring around each peak, from `local_peaks(..., background=R)`."""
        raise AttributeError("only local_peaks(..., background=R) gives a background")

    @cached_property
    def contrast(self) -> Any:
        """How many standard deviations of its background ring each peak stands above the mean."""
        raise AttributeError("only local_peaks(..., background=R) gives a contrast")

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
    """Convert flat indices to one coordinate array for each axis, keeping -1 as -1.

    Only operators are used, so lazy arrays stay lazy.
    """
    sizes = [max(size, 1) for size in shape]
    none = indices >> 63  # all ones where the index is -1
    steps = row_major_steps(sizes)
    return tuple(indices // step % size | none for step, size in zip(steps, sizes, strict=True))


def whole_indices(indices: np.ndarray, block: Block) -> np.ndarray:
    """Convert flat indices into a block's input to flat indices into the whole input."""
    shape, whole = block.plan.pooled_shape, block.whole_pooled_shape
    steps, whole_steps = row_major_steps([max(size, 1) for size in shape]), row_major_steps(whole)
    result = indices + sum(at * step for at, step in zip(block.origin, whole_steps, strict=True))
    for axis in range(1, len(shape)):
        # Each step along the axis before this one also skips the cells outside the block.
        if outside := (whole[axis] - shape[axis]) * whole_steps[axis]:
            result += indices // steps[axis - 1] * outside
    result |= indices >> 63
    return result
