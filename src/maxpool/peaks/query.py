"""Check the arguments of `local_peaks`, and hold them as a `Query`."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from .. import dtypes
from ..arguments import Ints, per_axis, pooled_axes, whole_number, whole_numbers, window_plan
from ..geometry import Axis, Block, Plan, ceil_div, row_major_steps

Flats = Literal["first", "all", "tops"]
FLATS = get_args(Flats)
_MOST_UNNAMED_AXES = 3


class Ring(NamedTuple):
    """The background around a peak: the cells within radius `outer` but beyond radius `inner`.

    Both fields hold one radius for every axis of the array.
    """

    inner: list[int]
    outer: list[int]


class Query(NamedTuple):
    window: Plan  # the window in which a peak must be the maximum
    # Like `window`, but with `flats="tops"` its radius is at least 1, since following a plateau of
    # equal cells needs each cell's direct neighbours.
    near: Plan
    # A window wide enough for everything that is computed about a peak: the comparison with its
    # neighbours, the smoothing and the background ring. Tiles overlap by its radius.
    reach: Plan
    square: Plan | None  # the square that `smooth` averages over
    ring: Ring | None
    wrap: tuple[int, ...]  # the axes that wrap around, such as longitude
    # The unsearched axes along which peaks are ranked separately. With a time axis here, the `top`
    # highest peaks are kept for each time step.
    per: tuple[int, ...]
    flats: str
    threshold: int | float | None
    min_contrast: int | float | None
    top: int | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.window.shape

    @property
    def axes(self) -> tuple[int, ...]:
        """The axes that are searched for peaks. The others are batch axes, which index layers."""
        return self.window.axes

    @property
    def batch(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(len(self.shape)) if axis not in self.axes)

    @property
    def layer_cells(self) -> int:
        return math.prod(self.window.pooled_shape)

    @property
    def whole(self) -> Block:
        return self.reach.block([slice(0, size) for size in self.shape])

    @property
    def most_repeats(self) -> int:
        """Return the largest number of peaks that can be reported at the same cell.

        It is 1 without the option `smooth`. With it, peaks are found in a smoothed image and then
        moved to the largest nearby input cell, so several can land on one cell.
        """
        if self.square is None:
            return 1
        gaps = [1 if self.flats == "all" else radius + 1 for radius in radii(self.window)]
        return math.prod(map(ceil_div, (axis.window for axis in self.square.every_axis), gaps))

    def number_along(self, axes: Sequence[int], indices: np.ndarray) -> np.ndarray:
        """Convert flat indices in the whole array to flat indices in the shape of `axes` alone.

        With the batch axes as `axes`, for example, this gives the number of each cell's image.
        """
        numbers, steps = np.zeros_like(indices), row_major_steps(self.shape)
        for axis in axes:
            if (size := self.shape[axis]) > 1:
                lines = indices // steps[axis]
                numbers = numbers * size + (lines - lines // size * size)  # `%` is much slower
        return numbers

    def indices_of(self, coords: Sequence[np.ndarray], box: Sequence[slice]) -> np.ndarray:
        """Convert `coords`, relative to the region `box`, to flat indices in the whole array."""
        indices = np.zeros(len(coords[0]), np.int64)
        for axis, step in enumerate(row_major_steps(self.shape)):
            along = coords[axis] + box[axis].start
            indices += (along % self.shape[axis] if axis in self.wrap else along) * step
        return indices

    def with_halo(self, plan: Plan, target: Sequence[slice]) -> Block:
        """Return a `Block` whose source is the region `target` plus the halo that `plan` needs.

        Along a periodic axis, the source may run past the array's ends. Along the others it is
        clipped.
        """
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
    flats: str = "tops",
    background: Ints | None = None,
    min_contrast: float | None = None,
    guard: Ints | None = None,
    wrap: Ints | None = None,
    smooth: Ints = 1,
    per: Ints | None = None,
) -> Query:
    if axes is None and len(shape) > _MOST_UNNAMED_AXES:
        raise ValueError(
            f"an array of shape {shape} is probably a batch, so the axes to search are ambiguous; "
            f"pass `axes={len(shape) - 2, len(shape) - 1}` for the last two, or name others"
        )
    axes = pooled_axes(shape, range(len(shape)) if axes is None else axes, "axes", axes)
    distances = widest = per_axis("min_distance", min_distance, len(axes), least=0)
    if not isinstance(flats, str) or flats not in FLATS:
        raise ValueError(f"flats={flats!r} is unknown; give 'first', 'all' or 'tops'")
    sides = per_axis("smooth", smooth, len(axes), least=1)
    if not all(side % 2 for side in sides):
        raise ValueError(f"`smooth={smooth!r}` must be odd, so that its square has a middle cell")
    halves = [side // 2 for side in sides]
    near = [max(distance, int(flats == "tops")) for distance in distances]
    reach, ring = list(map(operator.add, near, halves)), None
    if background is not None:
        name, given = ("min_distance", min_distance) if guard is None else ("guard", guard)
        inner = per_axis(name, given, len(axes), least=0)
        outer = per_axis("background", background, len(axes), least=0)
        if any(map(operator.le, outer, inner)):
            raise ValueError(
                f"`background={background!r}` leaves no ring; "
                f"it must be larger than `{name}={given!r}` along every axis"
            )
        ring = Ring(*(radii(_centred(shape, axes, edge)) for edge in (inner, outer)))
        reach, widest = list(map(max, reach, outer)), tuple(map(max, distances, outer))
    for name, value in {"guard": guard, "min_contrast": min_contrast}.items():
        if value is not None and ring is None:
            raise ValueError(f"`{name}={value!r}` needs `background`, the ring's radius")
    spans = dict(zip(axes, map(max, widest, halves), strict=True))
    return Query(
        window=_centred(shape, axes, distances),
        near=_centred(shape, axes, near),
        reach=_centred(shape, axes, reach),
        square=_centred(shape, axes, halves) if any(halves) else None,
        ring=ring,
        wrap=() if wrap is None else _circles(wrap, shape, spans),
        per=() if per is None else _batch_axes(per, len(shape), axes),
        flats=flats,
        threshold=_limit("threshold", threshold),
        min_contrast=_limit("min_contrast", min_contrast),
        top=None if top is None else whole_number("top", top, 0),
    )


def _batch_axes(per: Ints, ndim: int, searched: tuple[int, ...]) -> tuple[int, ...]:
    axes = sorted(axis + ndim * (axis < 0) for axis in whole_numbers("per", per))
    batch = set(range(ndim)) - set(searched)
    if len(batch & set(axes)) < len(axes):
        others = f"they are {(*sorted(batch),)}" if batch else "give `axes` to leave some out"
        raise ValueError(f"per={per!r} must name axes that are not searched, each once; {others}")
    return tuple(axes)


def _circles(wrap: Ints, shape: tuple[int, ...], reach: dict[int, int]) -> tuple[int, ...]:
    """Validate the argument `wrap`, and return the periodic axes that it names.

    `reach` maps each searched axis to the largest window radius along it. A periodic axis must be
    at least as long as that window.
    """
    if isinstance(wrap, bool):
        raise TypeError(f"`wrap={wrap}` must name the axes whose ends meet, as in `wrap=-1`")
    axes = sorted(axis + len(shape) * (axis < 0) for axis in whole_numbers("wrap", wrap))
    if len(reach.keys() & axes) < len(axes):
        raise ValueError(f"wrap={wrap!r} must name searched axes, each once; they are {(*reach,)}")
    for axis in axes:
        if shape[axis] < (side := 2 * reach[axis] + 1):
            raise ValueError(
                f"wrap makes axis {axis} a circle of {shape[axis]} cells, shorter than the window "
                f"or ring of {side}; give a smaller min_distance, background or smooth"
            )
    return tuple(axes)


def _centred(shape: tuple[int, ...], axes: tuple[int, ...], radii: Sequence[int]) -> Plan:
    """Return the plan of a sliding window with these `radii`, centred on each cell.

    A radius is cut to the axis's length minus 1, since a larger one covers no more cells.
    """
    cut = (min(radius, max(shape[axis] - 1, 0)) for axis, radius in zip(axes, radii, strict=True))
    return window_plan(shape, [2 * radius + 1 for radius in cut], 1, "same", axes=axes)


def radii(plan: Plan) -> list[int]:
    """Return how far a window reaches from its centre, along every axis of the array."""
    return [axis.window // 2 for axis in plan.every_axis]


def _limit(name: str, value: Any) -> int | float | None:
    number = None if value is None else dtypes.real_number(name, value)
    if number != number:
        raise ValueError(f"{name}=nan would keep no peak; give a number or None")
    return number


def least_passing(dtype: np.dtype, limit: int | float | None) -> Any:
    """Return the lowest value of `dtype` that is at least `limit`, or None if there is none.

    For a float type the limit is first rounded to that type, like nodata.
    """
    if limit is None:
        return dtypes.lowest(dtype)
    if not dtypes.is_float(dtype):
        # Use Python integers, because a comparison with a float would round 64-bit ones.
        if limit > (1 if dtype.kind == "b" else np.iinfo(dtype).max):
            return None
        limit = math.ceil(max(limit, int(dtypes.lowest(dtype))))
    return dtypes.scalar_of(dtype, "threshold", limit)
