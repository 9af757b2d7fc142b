"""From the options of `pool` to a plan: which axes are pooled, and by what windows."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from math import floor, hypot, inf, isclose
from typing import Any, NamedTuple

from ..arguments import Ints, adaptive_plan, is_sequence, whole_numbers, window_plan
from ..geometry import AdaptiveAxis, Plan
from ..labels.alignment import spelled
from ..labels.axes import in_array_order
from ..reporting import Note, UsageError
from ..sources.source import Source
from ..sources.views.bands import bands
from ..sources.views.values import physical
from .arguments import bad_usage

Axes = int | str | Sequence[int | str]
Resolution = float | Sequence[float]

_LARGEST_WINDOW = 2**53  # beyond it, floats cannot count pixels
_SAME_LENGTH = 1e-5  # relative; a pixel's size may come from coordinates stored as float32
_MOST_PIXELS_TO_A_SQUARE = 100


class PoolOptions(NamedTuple):
    """The options that say how to pool. One of the first three is given."""

    window: Ints | None
    size: Ints | None
    resolution: Resolution | None
    stride: Ints | None
    padding: Ints
    trim: bool
    axes: Axes | None
    band: Ints | None

    def check(self) -> None:
        """Whatever can be refused without a look at the input."""
        if sum(option is not None for option in self[:3]) != 1:
            raise UsageError("give exactly one of -k/--window, --size and --resolution")
        with bad_usage():
            is_padded = any(whole_numbers("padding", self.padding, 0))
            for name in ("window", "size", "stride", "band"):
                if (value := getattr(self, name)) is not None and not whole_numbers(name, value, 1):
                    raise ValueError(f"{name} is empty")
            if self.resolution is not None:
                _lengths(self.resolution)
        if self.size is not None and (self.stride is not None or is_padded or self.trim):
            raise UsageError("--size covers the whole extent, so -s, --padding and --trim must go")
        if self.resolution is not None and self.axes is not None:
            raise UsageError("--resolution pools the axes of the map; leave --axes out")

    def lay_over(self, source: Source, note: Note) -> tuple[Source, Plan]:
        """The part of `source` to pool, as it is to be compared, and the plan for it."""
        if self.band is None:
            plan = self._plan(source)
            return _comparable(source, plan, note), plan
        layers, windows = bands(source, whole_numbers("band", self.band)), self._plan_bands(source)
        return layers, Plan(layers.shape, layers.plane, windows)

    def _plan_bands(self, source: Source) -> tuple[Any, ...]:
        plane = source.plane
        plan = (self._replace(axes=sorted(plane)) if self.axes is None else self)._plan(source)
        if not set(plan.axes) <= set(plane):
            raise UsageError("with --band, only rows and columns can be pooled; leave --axes out")
        return tuple(plan.every_axis[axis] for axis in plane)

    def _plan(self, source: Source) -> Plan:
        window = self.window if self.resolution is None else _window_of(self.resolution, source)
        try:
            if self.size is not None:
                return _stretched(
                    adaptive_plan(source.shape, **self._on_axes(source, size=self.size))
                )
            options = self._on_axes(source, window=window, stride=self.stride, padding=self.padding)
            plan = window_plan(source.shape, ceil_mode=not self.trim, **options)
        except (ValueError, TypeError) as error:
            # The library's advice, in the command line's spelling.
            message = str(error).replace("x of shape", "an input of shape")
            for pair in ((0, 1), (1, 2)):
                message = message.replace(f"axes={pair}", "--axes {},{}".format(*pair))
            raise UsageError(message) from None
        if 0 in plan.out_shape:
            advice = "leave --trim out" if self.trim else "add --padding"
            raise ValueError(
                f"the result would be empty: no window fits in {spelled(plan.pooled_shape)} cells; "
                f"give a smaller -k, or {advice}"
            )
        return plan

    def _on_axes(self, source: Source, **options: Any) -> dict[str, Any]:
        """The axes as numbers, by default the map's, and the per-axis `options` in their order.

        The first option, with other than two entries, takes the last axes instead.
        """
        if self.axes is not None:
            return in_array_order(source.dims, self.axes, what=source.name, **options)
        sizes = next(iter(options.values()))
        is_planar = not is_sequence(sizes) or len(sizes) == 2
        return {"axes": source.map_axes if is_planar else None, **options}


def _stretched(plan: Plan) -> Plan:
    """Evenly spaced windows that overlap would be placed by their centres, short of the extent."""
    windows = (
        AdaptiveAxis(a.size, a.length, a.size, a.length) if a.size % a.length else a
        for a in plan.windows
    )
    return plan._replace(windows=tuple(windows))


def _comparable(source: Source, plan: Plan, note: Note) -> Source:
    """`source`, unpacked if the plan compares bands whose stored values mean different things."""
    if 0 in plan.axes and source.scales_differ:
        note(f"the bands of {source.name} differ in scale, so physical values are written")
        return physical(source)
    return source


def _lengths(resolution: Any) -> list[float]:
    lengths = list(map(float, resolution if is_sequence(resolution) else [resolution] * 2))
    if len(lengths) != 2 or not all(0 < length < inf for length in lengths):
        raise ValueError(
            f"--resolution is {resolution}; give a length above 0, or a height and a width"
        )
    return lengths


def _window_of(resolution: Resolution, source: Source) -> tuple[int, ...]:
    """The rows and columns that make a pixel of this size."""
    transform = source.georeferencing.transform if source.georeferencing else None
    pixel = (hypot(*transform[1::3]), hypot(*transform[0::3])) if transform else (0, 0)
    if not all(pixel):
        raise ValueError(
            f"--resolution is in the units of a map, and {source.name} has no pixel size in any; "
            "give -k or --size"
        )
    wanted = _lengths(resolution)
    counts = [length / side for length, side in zip(wanted, pixel, strict=True)]
    if max(counts) >= _LARGEST_WINDOW:
        raise UsageError(
            f"--resolution {_length_text(wanted)} is too large for the pixel of {source.name}, "
            f"{_length_text(pixel)}; it is in the units of the map"
        )
    if all(isclose(count, round(count), rel_tol=_SAME_LENGTH) for count in counts):
        return tuple(map(round, counts))
    raise ValueError(
        f"--resolution {_length_text(wanted)} is not a whole multiple of the pixel of "
        f"{source.name}, {_length_text(pixel)}; the nearest that work are "
        + " and ".join(_nearest(wanted, pixel))
    )


def _nearest(wanted: Sequence[float], pixel: Sequence[float]) -> list[str]:
    """Squares, where one was asked for and a few pixels make one."""
    aspect = Fraction(pixel[0] / pixel[1]).limit_denominator(_MOST_PIXELS_TO_A_SQUARE)
    if wanted[0] == wanted[1] and isclose(aspect, pixel[0] / pixel[1], rel_tol=_SAME_LENGTH):
        pixel = [pixel[0] * aspect.denominator] * 2
    below = [max(floor(length / side), 1) for length, side in zip(wanted, pixel, strict=True)]
    return [
        _length_text([(count + more) * side for count, side in zip(below, pixel, strict=True)])
        for more in (0, 1)
    ]


def _length_text(lengths: Sequence[float]) -> str:
    return "x".join(dict.fromkeys(f"{length:.8g}" for length in lengths))
