"""A coordinate: values along some dimensions of an array, which are read when they are needed."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..boxes import Box, Read, box_shape, read_joined, whole_box
from ..geometry import AnyAxis, Axis
from . import centring, grid_attributes, missing, packing, positions, units
from .attributes import Attributes, agreed, without
from .axes import geographic_direction
from .missing import Missing

_ENCODING = (*missing.FLAGS, *missing.OTHER_FLAGS, *missing.LIMITS, *packing.ATTRIBUTES)
_SAMPLED_STEPS = 5
_LARGEST_DEGREES = {"y": 90.001, "x": 720}


class Coordinate(NamedTuple):
    """A lazily read coordinate. Its values have scale and offset applied, and NaN if missing."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    read: Read
    attrs: Attributes = {}
    is_numeric: bool = True  # False for text and other objects, which cannot be interpolated
    is_in_memory: bool = False

    @classmethod
    def of(cls, dims: Sequence[str], values: Any, attrs: Attributes | None = None) -> Coordinate:
        values = np.asarray(values)
        read, is_numeric = partial(_read_array, values), values.dtype.kind in "iufmM"
        return cls(tuple(dims), values.shape, read, attrs or {}, is_numeric, True)

    @classmethod
    def spaced(cls, dim: str, size: int, origin: float, attrs: Attributes) -> Coordinate:
        """Make the coordinate `origin + step * arange(size)` along `dim`.

        The step is `attrs["step"]`. If that is None, the step is unknown, and 1 is used.
        """
        return cls.of((dim,), origin + (attrs["step"] or 1) * np.arange(size, dtype=float), attrs)

    @classmethod
    def joined(cls, parts: Sequence[Coordinate]) -> Coordinate:
        """Join coordinates along their first dimension."""
        first, starts = parts[0], np.cumsum([0, *(part.shape[0] for part in parts)]).tolist()
        if all(part.is_in_memory for part in parts):
            return cls.of(first.dims, np.concatenate([part.values for part in parts]), first.attrs)
        read = partial(read_joined, [part.read for part in parts], starts)
        return first._replace(shape=(starts[-1], *first.shape[1:]), read=read, is_in_memory=False)

    @property
    def values(self) -> np.ndarray:
        return self.read(whole_box(self.shape))

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.dims, self.shape, strict=True))

    def mapped(self, change: Callable[[Any], Any], shape: Sequence[int] = ()) -> Coordinate:
        """Return a coordinate that lazily applies `change` to all values, giving a new `shape`."""
        read = partial(_read_mapped, self, change)
        return self._replace(shape=tuple(shape or self.shape), read=read, is_in_memory=False)

    def broadcast(self, sizes: Mapping[str, int]) -> Coordinate:
        """Broadcast the values to the dimensions in `sizes`, in that order."""
        read = partial(_read_broadcast, self, tuple(sizes))
        return self._replace(dims=tuple(sizes), shape=tuple(sizes.values()), read=read)

    def take(self, places: Mapping[str, np.ndarray], dims: Sequence[str]) -> Coordinate:
        """Index the dimensions in `places` by their index arrays, whose own axes become `dims`."""
        if not (axes := [axis for axis, dim in enumerate(self.dims) if dim in places]):
            return self
        indices = [np.asarray(places[self.dims[axis]]) for axis in axes]
        others = [pair for pair in self.sizes.items() if pair[0] not in places]
        new = zip(dims, indices[0].shape, strict=True)
        sizes = dict([*others[: axes[0]], *new, *others[axes[0] :]])
        read = partial(_read_taken, self.read, axes, indices)
        taken = self._replace(dims=tuple(sizes), shape=tuple(sizes.values()), read=read)
        return Coordinate.of(taken.dims, taken.values, self.attrs) if self.is_in_memory else taken

    def varies(self, dims: Sequence[str]) -> bool:
        return self.collapsed([dim for dim in self.dims if dim in dims]) is None

    def collapsed(self, dims: Sequence[str]) -> Coordinate | None:
        """Drop `dims` if the values do not change along them, and otherwise return None.

        Empty strings are ignored in the comparison. Values that are dicts never count as a change:
        they are reduced to the entries on which they agree.
        """
        result = self
        for dim in dims:
            values = np.moveaxis(result.values, result.dims.index(dim), -1)
            if (common := _common(values)) is None:
                return None
            result = Coordinate.of([d for d in result.dims if d != dim], common, self.attrs)
        return result

    def fixed_position(self, dims: Sequence[str]) -> Coordinate | None:
        """Drop `dims`, such as time, from an array of per-pixel longitudes or latitudes.

        Return None if the pixels' positions change along `dims`. The whole array may be too large
        to read, so only a few slices along each of `dims` are compared with the first.
        """
        result = self
        for dim in dims:
            places = np.unique(np.linspace(0, result.sizes[dim] - 1, _SAMPLED_STEPS, dtype=int))
            first, *others = (result.take({dim: place}, ()) for place in places)
            result = Coordinate.of(first.dims, first.values, self.attrs) if others else first
            if not all(positions.agree(result.values, other.values) for other in others):
                return None
        return result

    def pooled(
        self,
        name: str,
        windows: Mapping[str, AnyAxis],
        lone_step: float | None,
        partner: Coordinate | None,
    ) -> Coordinate:
        """Interpolate at the centres of the `windows`, as `centring.pooled` does.

        `partner` holds the latitudes that belong to 2-D longitudes, or the reverse.
        """
        other = partial(_read_degrees, partner.broadcast(self.sizes)) if partner else None
        along = [windows.get(dim) or Axis(size, size) for dim, size in self.sizes.items()]
        change = partial(centring.pooled, name, self.dims, self.attrs, windows, lone_step, other)
        attrs = grid_attributes.of_pooled_coordinate(self.attrs, along)
        return self.mapped(change, [axis.length for axis in along])._replace(attrs=attrs)

    def respaced(self, windows: AnyAxis) -> Coordinate | None:
        """Return the coordinate of the centres of `windows`, for an evenly spaced coordinate.

        Return None if the spacing, `attrs["step"]`, is unknown.
        """
        if (step := self.attrs["step"]) is None:
            return None
        start, length = centring.footprint(windows)
        origin = self.values[0] + step * (start + (length - 1) / 2)
        attrs = {**self.attrs, "step": step * length}
        return Coordinate.spaced(self.dims[0], windows.length, origin, attrs)


def _read_array(values: np.ndarray, box: Box) -> np.ndarray:
    index: Any = (*box, ...)  # The ellipsis makes a scalar come back as a 0-D array.
    return values[index]


def _read_degrees(coordinate: Coordinate) -> Any:
    return coordinate.values * units.in_degrees(coordinate.attrs)


def _read_mapped(coordinate: Coordinate, change: Callable[[Any], Any], box: Box) -> np.ndarray:
    values = change(coordinate.values)
    return values if box_shape(box) == values.shape else values[box]


def _read_broadcast(coordinate: Coordinate, dims: tuple[str, ...], box: Box) -> np.ndarray:
    axes, shape = list(map(dims.index, coordinate.dims)), box_shape(box)
    values = coordinate.read(tuple(box[axis] for axis in axes))
    values = values.transpose(np.argsort(axes).tolist())  # Dask accepts no array of axes.
    sides = [size if axis in axes else 1 for axis, size in enumerate(shape)]
    return np.broadcast_to(values.reshape(sides), shape)


def _read_taken(read: Read, axes: list[int], indices: list[np.ndarray], box: Box) -> np.ndarray:
    first, count = axes[0], indices[0].ndim
    wanted = [at[box[first : first + count]] for at in indices]
    sides = [*box[:first], *box[first + count :]]
    for axis, at in zip(axes, wanted, strict=True):
        sides.insert(axis, slice(int(at.min()), int(at.max()) + 1))
    picks: Any = (*(at - at.min() for at in wanted), ...)
    values = np.moveaxis(read(tuple(sides)), axes, range(len(axes)))[picks]
    return np.moveaxis(values, range(count), range(first, first + count))


def _common(values: np.ndarray) -> np.ndarray | None:
    """Reduce the last axis to the one value that it repeats, or return None if its values differ.

    Empty strings are ignored, and dicts are reduced to the entries on which they agree.
    """
    if values.dtype.kind not in "OU":
        first = values[..., :1]
        is_same = (values == first) | ((values != values) & (first != first))
        return first[..., 0] if is_same.all() else None
    result = np.empty(values.shape[:-1], values.dtype)
    for at in np.ndindex(result.shape):
        items = [item for item in values[at].tolist() if item != ""] or [""]
        if isinstance(items[0], Mapping):
            items = [agreed(items)]
        if any(item != items[0] for item in items):
            return None
        result[at] = items[0]
    return result


def decoded(name: Hashable, data: Any, attrs: Attributes) -> Any:
    """Apply a coordinate's scale and offset (NumPy or Dask), and turn missing values into NaN.

    A 1-D coordinate ignores its valid range, since files often declare -180 to 180 for longitudes
    that run from 0 to 360.
    """
    if data.dtype.kind not in "iuf":
        return data
    stored = data.dtype.newbyteorder("=")
    rule, data = Missing.of(attrs, stored), data.astype(packing.meant_type(stored, attrs))
    rule = rule if data.ndim > 1 else Missing(rule.flags)
    hidden = np.isin(data, rule.flags)
    hidden = hidden if rule.low is None else hidden | (data < rule.low)
    hidden = hidden if rule.high is None else hidden | (data > rule.high)
    if packing.is_packed(attrs):
        scale, offset = packing.scale_and_offset(attrs)
        data = data.astype(float) * scale + offset
    # An impossible longitude or latitude, such as -999, is an undeclared missing value.
    if data.ndim > 1 and (way := geographic_direction(name, attrs)):
        hidden = hidden | (abs(data * units.in_degrees(attrs)) > _LARGEST_DEGREES[way])
    is_lazy = not isinstance(hidden, np.ndarray | np.generic)
    if (rule != Missing() or data.dtype.kind == "f") if is_lazy else hidden.any():
        return np.where(hidden, np.nan, data)
    return data


def decoded_attributes(attrs: Attributes) -> dict[Any, Any]:
    """Return `attrs` without the packing and missing-value attributes that `decoded` applies."""
    return without(attrs, _ENCODING)
