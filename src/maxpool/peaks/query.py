"""What a caller asked `local_peaks` for, checked."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import dtypes
from ..arguments import Ints, per_axis, pooled_axes, whole_number, whole_numbers, window_plan
from ..geometry import Axis, Block, Plan

FLATS = ("first", "all", "tops")


class Ring(NamedTuple):
    """The cells within `outer` of a peak but beyond `inner`. Each has a radius for every axis."""

    inner: list[int]
    outer: list[int]


class Query(NamedTuple):
    window: Plan  # what a peak must win
    reach: Plan  # the window or the ring's outer edge, whichever is larger: it sets a tile's halo
    ring: Ring | None
    wrap: tuple[int, ...]  # the axes that are circles
    flats: str
    threshold: int | float | None
    min_contrast: int | float | None
    top: int | None

    @property
    def has_rings(self) -> bool:
        return self.ring is not None

    @property
    def whole(self) -> Block:
        return self.reach.block([slice(0, size) for size in self.reach.shape])

    @property
    def can_prune(self) -> bool:
        """Whether a full list rules out lower values. Under a threshold they are still counted."""
        return bool(self.top) and self.threshold is None and not self.has_rings

    def with_halo(self, plan: Plan, target: Sequence[slice]) -> Block:
        """`plan.block(target)`, but along a circle the source runs on past the array's ends."""
        block = plan.block(target)
        source, windows = list(block.source), dict(zip(plan.axes, block.plan.windows, strict=True))
        for axis in self.wrap:
            radius, part = windows[axis].window // 2, target[axis]
            length = part.stop - part.start
            source[axis] = slice(part.start - radius, part.stop + radius)
            windows[axis] = Axis(length + 2 * radius, length, 2 * radius + 1)
        shape = tuple(part.stop - part.start for part in source)
        return block._replace(
            source=tuple(source), plan=Plan(shape, plan.axes, tuple(windows.values()))
        )


def checked_query(
    shape: tuple[int, ...],
    min_distance: Ints,
    *,
    threshold: float | None = None,
    top: int | None = None,
    axes: Any = None,
    flats: str = "first",
    background: Ints | None = None,
    min_contrast: float | None = None,
    guard: Ints | None = None,
    wrap: Ints | None = None,
) -> Query:
    axes = pooled_axes(shape, range(len(shape)) if axes is None else axes, "axes", axes)
    distances = reach = per_axis("min_distance", min_distance, len(axes), least=0)
    ring = None
    if background is not None:
        name, given = ("min_distance", min_distance) if guard is None else ("guard", guard)
        inner = per_axis(name, given, len(axes), least=0)
        outer = per_axis("background", background, len(axes), least=0)
        if any(map(operator.le, outer, inner)):
            raise ValueError(
                f"background={background!r} leaves no ring; "
                f"it must be larger than {name}={given!r} along every axis"
            )
        ring = Ring(*(radii(_centred(shape, axes, edge)) for edge in (inner, outer)))
        reach = tuple(map(max, distances, outer))
    for name, value in {"guard": guard, "min_contrast": min_contrast}.items():
        if value is not None and ring is None:
            raise ValueError(f"{name}={value!r} needs background, the ring's radius")
    if not isinstance(flats, str) or flats not in FLATS:
        raise ValueError(f"flats={flats!r} is unknown; give 'first', 'all' or 'tops'")
    return Query(
        _centred(shape, axes, distances),
        _centred(shape, axes, reach),
        ring,
        () if wrap is None else _circles(wrap, shape, dict(zip(axes, reach, strict=True))),
        flats,
        _limit("threshold", threshold),
        _limit("min_contrast", min_contrast),
        None if top is None else whole_number("top", top, 0),
    )


def _circles(wrap: Ints, shape: tuple[int, ...], reach: dict[int, int]) -> tuple[int, ...]:
    """The axes that `wrap` names. `reach` has the radius along each searched axis."""
    axes = sorted(axis + len(shape) * (axis < 0) for axis in whole_numbers("wrap", wrap))
    if len(reach.keys() & axes) < len(axes):
        raise ValueError(f"wrap={wrap!r} must name searched axes, each once; they are {(*reach,)}")
    for axis in axes:
        if shape[axis] < (side := 2 * reach[axis] + 1):
            raise ValueError(
                f"wrap makes axis {axis} a circle of {shape[axis]} cells, shorter than the window "
                f"or ring of {side}; give a smaller min_distance or background"
            )
    return tuple(axes)


def _centred(shape: tuple[int, ...], axes: tuple[int, ...], radii: Sequence[int]) -> Plan:
    """A window centred on each cell, no larger than the array needs."""
    cut = (min(radius, max(shape[axis] - 1, 0)) for axis, radius in zip(axes, radii, strict=True))
    return window_plan(shape, [2 * radius + 1 for radius in cut], 1, "same", axes=axes)


def radii(plan: Plan) -> list[int]:
    """How far a window reaches from its centre, along every axis of the array."""
    return [axis.window // 2 for axis in plan.every_axis]


def _limit(name: str, value: Any) -> int | float | None:
    number = None if value is None else dtypes.real_number(name, value)
    if number != number:
        raise ValueError(f"{name}=nan would keep no peak; give a number or None")
    return number


def least_passing(dtype: np.dtype, limit: int | float | None) -> Any:
    """The lowest value of `dtype` that is at least `limit`, or None if it has none.

    For a float type the limit is first rounded to that type, like nodata.
    """
    if limit is None:
        return dtypes.lowest(dtype)
    if not dtypes.is_float(dtype):
        # As Python integers, because 64-bit ones do not survive a comparison with a float.
        if limit > (1 if dtype.kind == "b" else np.iinfo(dtype).max):
            return None
        limit = math.ceil(max(limit, int(dtypes.lowest(dtype))))
    return dtypes.scalar_of(dtype, "threshold", limit)
