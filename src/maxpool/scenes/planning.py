"""Turn the options of `pool` into a plan: which axes are pooled, and by what windows."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from math import floor, hypot, inf, isclose
from typing import Any, NamedTuple

from ..arguments import Axes, Ints, adaptive_plan, is_sequence, whole_numbers, window_plan
from ..geometry import AdaptiveAxis, Plan
from ..labels.alignment import spelled
from ..labels.axes import in_array_order
from ..reporting import Note, UsageError, bad_usage
from ..sources import views
from ..sources.source import Source
from .arguments import positive_numbers

Resolution = float | Sequence[float]

_LARGEST_WINDOW = 2**53  # Beyond this, floats cannot count pixels exactly.
# Lengths within this relative tolerance are equal, since a pixel size may come from float32.
_SAME_LENGTH = 1e-5
# If pixels are not square, an error message may suggest a resolution at which several of them form
# a square. That square is at most this many pixels high.
_MOST_PIXELS_TO_A_SQUARE = 100


class PoolOptions(NamedTuple):
    """The options for pooling a file. Exactly one of `window`, `size` and `resolution` is set."""

    window: Ints | None
    size: Ints | None
    resolution: Resolution | None
    stride: Ints | None
    padding: Ints
    trim: bool
    axes: Axes | None
    band: Ints | None

    def check(self) -> None:
        """Raise UsageError for options that are invalid whatever the input is."""
        if sum(option is not None for option in self[:3]) != 1:
            raise UsageError("give exactly one of `window`, `size` and `resolution`")
        with bad_usage():
            is_padded = any(whole_numbers("padding", self.padding, 0))
            for name in ("window", "size", "stride", "band"):
                if (value := getattr(self, name)) is not None:
                    positive_numbers(name, value)
            if self.resolution is not None:
                _lengths(self.resolution)
        if self.size is not None and (self.stride is not None or is_padded or self.trim):
            raise UsageError(
                "`size` covers the whole extent, so leave out `stride`, `padding` and `trim`"
            )
        if self.resolution is not None and self.axes is not None:
            raise UsageError("`resolution` pools the axes of the map; leave `axes` out")

    def lay_over(self, source: Source, note: Note) -> tuple[Source, Plan]:
        """Return `source` reduced to the chosen bands, and the plan of the windows that pool it.

        If bands with different scale factors are pooled together, they are converted to physical
        values.
        """
        array = source.description
        if self.band is None:
            plan = self._plan(source)
            if array.scales_differ([array.dims[axis] for axis in plan.axes]):
                note(f"the bands of {source.name} differ in scale, so physical values are written")
                source = views.physical(source)
            return source, plan
        plan = (self._replace(axes=array.plane_dims) if self.axes is None else self)._plan(source)
        if not set(plan.axes) <= set(array.plane):
            raise UsageError("with `band`, only rows and columns can be pooled; leave `axes` out")
        layers, plane = views.bands(source, whole_numbers("band", self.band)), sorted(array.plane)
        dims = layers.description.dims
        layers = views.transposed(layers, [*dims[: -len(plane)], *(array.dims[at] for at in plane)])
        axes = tuple(range(len(dims)))[-len(plane) :]
        return layers, Plan(layers.shape, axes, tuple(plan.every_axis[axis] for axis in plane))

    def _plan(self, source: Source) -> Plan:
        window = self.window if self.resolution is None else _window_of(self.resolution, source)
        with bad_usage():
            if self.size is not None:
                options = self._on_axes(source, size=self.size)
                return _stretched(adaptive_plan(source.shape, **options))
            options = self._on_axes(source, window=window, stride=self.stride, padding=self.padding)
            plan = window_plan(source.shape, ceil_mode=not self.trim, **options)
        if 0 in plan.out_shape:
            advice = "leave `trim` out" if self.trim else "add `padding`"
            raise ValueError(
                f"the result would be empty: no window fits in {spelled(plan.pooled_shape)} cells; "
                f"give a smaller `window`, or {advice}"
            )
        return plan

    def _on_axes(self, source: Source, **options: Any) -> dict[str, Any]:
        """Return keyword arguments for a plan: `axes` as numbers, and `options` in the same order.

        The first option is the window or the output size. If the user gave no axes, and that option
        is one number or a pair, the y and x axes are pooled.
        """
        array, sizes = source.description, next(iter(options.values()))
        is_planar = self.axes is None and (not is_sequence(sizes) or len(sizes) == 2)
        axes = array.map_dims or None if is_planar else self.axes
        return in_array_order(array.dims, axes, what=source.name, **options)


def _stretched(plan: Plan) -> Plan:
    """Use adaptive windows on each axis whose input length is not a multiple of its output length.

    `adaptive_plan` may have replaced them by regular, overlapping windows over the same cells. With
    those, the georeferenced result would not cover the input's whole extent.
    """
    windows = (
        AdaptiveAxis(a.size, a.length, a.size, a.length) if a.size % a.length else a
        for a in plan.windows
    )
    return plan._replace(windows=tuple(windows))


def _lengths(resolution: Any) -> list[float]:
    lengths = list(map(float, resolution if is_sequence(resolution) else [resolution] * 2))
    if len(lengths) != 2 or not all(0 < length < inf for length in lengths):
        raise ValueError(
            f"`resolution` is {resolution}; give a length above 0, or a height and a width"
        )
    return lengths


def _window_of(resolution: Resolution, source: Source) -> tuple[int, ...]:
    """Return the window, in rows and columns, that gives output pixels of size `resolution`."""
    transform = source.description.georeferencing.transform
    pixel = (hypot(*transform[1::3]), hypot(*transform[0::3])) if transform else (0, 0)
    if not all(pixel):
        raise ValueError(
            f"`resolution` is in map units, and {source.name} has no georeferenced pixel size; "
            "give `window` or `size`"
        )
    wanted = _lengths(resolution)
    counts = [length / side for length, side in zip(wanted, pixel, strict=True)]
    if max(counts) >= _LARGEST_WINDOW:
        raise UsageError(
            f"`resolution={_length_text(wanted)}` is too large for the pixel of {source.name}, "
            f"{_length_text(pixel)}; it is in the units of the map"
        )
    if all(isclose(count, round(count), rel_tol=_SAME_LENGTH) for count in counts):
        return tuple(map(round, counts))
    raise ValueError(
        f"`resolution={_length_text(wanted)}` is not a whole multiple of the pixel of "
        f"{source.name}, {_length_text(pixel)}; the nearest that work are "
        + " and ".join(_nearest(wanted, pixel))
    )


def _nearest(wanted: Sequence[float], pixel: Sequence[float]) -> list[str]:
    """Suggest two resolutions near `wanted` that are whole multiples of the pixel size `pixel`.

    If `wanted` has equal height and width, so do the suggestions, provided that some small number
    of rows and columns of pixels forms a square.
    """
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
