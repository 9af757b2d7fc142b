"""`Maxima`, the result of the argmax functions, and conversions of its flat indices."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

import numpy as np

from . import dtypes
from .geometry import Block, row_major_steps

if TYPE_CHECKING:
    import pandas

_Values = TypeVar("_Values", covariant=True)


class Conversions(Protocol):
    """Converts argmax positions between flat indices, offsets within windows and coordinates.

    Each array library (NumPy, Dask, CUDA) has its own implementation.
    """

    def coords(self, indices: Any) -> tuple[Any, ...]: ...

    def offsets(self, indices: Any) -> Any: ...

    def indices(self, values: Any, offsets: Any) -> Any: ...


class Maxima(Generic[_Values]):
    """Each window's winning value, and where it came from. Unpacks as `values, indices`.

    Only maxpool's functions make these objects.
    """

    # These defaults apply to objects that were pickled by release 0.1.
    _converter: Conversions | None = None
    _has_offsets = False

    def __init__(
        self,
        values: _Values,
        indices: Any,
        _pooled_shape: tuple[int, ...],
        _labeller: Callable[[tuple[Any, ...]], dict[Hashable, Any]] | None = None,
        _converter: Conversions | None = None,
        _has_offsets: bool = False,
        _offsets: Any = None,
        *,
        _background: Any = None,
        _contrast: Any = None,
        _smoothed: Any = None,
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
        if _smoothed is not None:
            self.smoothed = _smoothed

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
        """How far each peak stands above the mean of its ring, in units of the noise there."""
        raise AttributeError("only local_peaks(..., background=R) gives a contrast")

    @cached_property
    def smoothed(self) -> Any:
        """The mean of the square around each peak, from `local_peaks(..., smooth=K)`."""
        raise AttributeError("only local_peaks(..., smooth=K) gives smoothed values")

    @cached_property
    def labels(self) -> dict[Hashable, Any]:
        """For an xarray input, the winners' coordinate labels along each pooled dimension."""
        if self._labeller is None:
            raise AttributeError("only the maxima of an xarray DataArray have labels; use coords")
        return self._labeller(self.coords)

    def to_dataframe(self) -> pandas.DataFrame:
        """Return a pandas table with a row for each maximum. Empty windows have no row.

        The columns are `value` and the coordinates, then a DataArray's labels, and whichever of
        `background`, `contrast` and `smoothed` the peaks have. The table's index is each row's
        position in `values`.
        """
        import pandas

        indices = _on_host(self.indices)
        at = np.nonzero(indices >= 0)
        labels = self.labels if self._labeller else {}
        coords = unravel(indices[at], self._pooled_shape)
        names = {1: ["index"], 2: ["row", "col"]}.get(len(coords))
        if len(labels) == len(coords):
            names = [f"{dim}_index" for dim in labels]
        columns: dict[Hashable, Any] = {"value": _on_host(self.values)[at]}
        columns |= zip(names or [f"axis_{i}" for i in range(len(coords))], coords, strict=True)
        values: Any = self.values
        for dim, along in zip(getattr(values, "dims", ()), at, strict=False):
            if dim not in labels:
                columns[dim] = values[dim].values[along]
        columns |= {dim: np.asarray(winners)[at] for dim, winners in labels.items()}
        for name in ("background", "contrast", "smoothed"):
            if name in vars(self):
                columns[name] = getattr(self, name)[at]
        index = pandas.MultiIndex.from_arrays(at) if len(at) > 1 else pandas.Index(at[0])
        return pandas.DataFrame(columns, index)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.values, self.indices))

    def __repr__(self) -> str:
        return f"Maxima(values={self.values!r}, indices={self.indices!r}, coords={self.coords!r})"


def _on_host(array: Any) -> np.ndarray:
    """Copy a CUDA, Dask, xarray or other array to a NumPy array. A lazy array is computed."""
    if dtypes.is_cuda(array):
        array = array.cpu() if hasattr(array, "cpu") else array.get()
    cells = np.asarray(dtypes.as_numbers(array))
    return cells.astype(np.float32) if dtypes.is_bfloat16(cells.dtype) else cells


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
        # Rows are longer in the whole array than in the block, so add the difference in length for
        # each row that precedes the index. The same goes for planes and higher axes.
        if outside := (whole[axis] - shape[axis]) * whole_steps[axis]:
            result += indices // steps[axis - 1] * outside
    result |= indices >> 63
    return result
