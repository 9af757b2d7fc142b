"""Validate the arguments of the pooling functions, and build a `Plan` of the windows."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Sequence
from typing import Any, Literal, get_args

import numpy as np

from .geometry import Axis, Plan, SegmentAxis, adaptive_axis

Ints = int | Sequence[int]
Axes = int | str | Sequence[Hashable]
NamedPadding = Literal["valid", "same", "same_lower"]
Padding = int | NamedPadding | Sequence[int | Sequence[int]]

_MOST_COLOUR_CHANNELS = 4


def whole_number(name: str, value: Any, least: int | None = None) -> int:
    try:
        if isinstance(value, bool):
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an int, not {value!r}") from None
    if least is not None and number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    return number


def flag(name: str, value: Any) -> bool:
    if type(value) is not bool and (is_sequence(value) or value not in (True, False)):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def is_sequence(value: Any) -> bool:
    if isinstance(value, int | str | bytes):
        return False
    return isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0


def whole_numbers(name: str, value: Any, least: int | None = None) -> tuple[int, ...]:
    """Check that `value` is an int or a sequence of ints, and return it as a tuple."""
    items = value if is_sequence(value) else [value]
    return tuple(whole_number(name, item, least) for item in items)


def per_axis(name: str, value: Any, count: int, least: int) -> tuple[int, ...]:
    """Check `value`, and return it as one int for each of `count` pooled axes."""
    return whole_numbers(name, _spread(name, value, count), least)


def _spread(name: str, value: Any, count: int) -> Sequence[Any]:
    if not is_sequence(value):
        return (value,) * count
    if len(value) != count:
        raise ValueError(
            f"{name}={value!r} has {len(value)} entries; "
            f"give an int, or one entry for each of the {count} pooled axes"
        )
    return value


def checked_axes(axes: Any, ndim: int) -> tuple[int, ...]:
    """Check that `axes` are in range and increasing, and return them as non-negative indices."""
    given = whole_numbers("axes", axes)
    if not given or not all(-ndim <= axis < ndim for axis in given):
        raise ValueError(
            f"axes={axes!r} does not fit a {ndim}-D array; give axes from {-ndim} to {ndim - 1}"
        )
    result = tuple(axis % ndim for axis in given)
    if list(result) != sorted(set(result)):
        raise ValueError(f"axes={axes!r} must be in increasing order, without repeats")
    return result


def ends_in_colours(shape: tuple[int, ...]) -> bool:
    """Return whether the last three axes look like an image's rows, columns and colours."""
    return len(shape) >= 3 and shape[-1] <= _MOST_COLOUR_CHANNELS < min(shape[-3:-1])


def _unless_it_mixes_colours(plan: Plan, axes: Any) -> Plan:
    """Return `plan`, or raise ValueError if its default axes would pool colour channels together.

    That happens for a batch of channels-last images when the caller gives no `axes`.
    """
    shape, count = plan.shape, len(plan.axes)
    is_meant = axes is not None or count == len(shape)
    keeps_colours = count > 2 and plan.windows[-1].is_identity
    if len(shape) > 3 and ends_in_colours(shape) and not (is_meant or keeps_colours):
        raise ValueError(
            f"an array of shape {shape} looks like a batch of colour images, so the axes to pool "
            f"are ambiguous; pass `axes={len(shape) - 3, len(shape) - 2}` for rows and columns, "
            f"or `axes={plan.axes}` to pool the last axis too"
        )
    return plan


def last_axes(ndim: int, sizes: Any) -> tuple[int, ...] | None:
    """Return the default axes to pool, or None if an array of `ndim` axes has too few.

    They are the last `len(sizes)` axes, or the last two if `sizes` is a single int.
    """
    count = len(sizes) if is_sequence(sizes) else min(ndim, 2)
    return tuple(range(ndim - count, ndim)) if 1 <= count <= ndim else None


def pooled_axes(shape: tuple[int, ...], axes: Any, name: str, sizes: Any) -> tuple[int, ...]:
    """Return the axes to pool: `axes` if given, or else the last axes, one for each of `sizes`.

    An int `sizes` means the last two axes. `name` is the argument that `sizes` came from, such as
    "window", and appears in error messages.
    """
    ndim = len(shape)
    if ndim == 0:
        raise ValueError("x is a single number, of shape (); give an array with at least one axis")
    if axes is not None:
        return checked_axes(axes, ndim)
    if (last := last_axes(ndim, sizes)) is None:
        raise ValueError(
            f"{name}={sizes!r} has {len(sizes)} entries; the shape {shape} takes from 1 to {ndim}"
        )
    if ndim == 3 and len(last) == 2 and ends_in_colours(shape):
        raise ValueError(
            f"an array of shape {shape} looks like a colour image, so the axes to pool are "
            "ambiguous; pass `axes=(0, 1)` for rows and columns, or `axes=(1, 2)` for the last two"
        )
    return last


def _paddings(padding: Any, count: int) -> list[tuple[int, int] | str]:
    if isinstance(padding, str):
        if padding not in get_args(NamedPadding):
            raise ValueError(
                f"padding={padding!r} is unknown; give 'valid', 'same', 'same_lower' or sizes"
            )
        return [(0, 0) if padding == "valid" else padding] * count
    if count == 1 and is_sequence(padding) and len(padding) == 2:
        raise ValueError(
            f"padding={padding!r} has 2 entries, but only one axis is pooled; "
            "to pad its two ends differently, give `padding=[(before, after)]`"
        )
    pairs: list[tuple[int, int] | str] = []
    for item in _spread("padding", padding, count):
        if is_sequence(item) and len(item) != 2:
            raise ValueError(f"padding={padding!r} must hold ints or (before, after) pairs")
        before, after = per_axis("padding", item, 2, least=0)
        pairs.append((before, after))
    return pairs


def window_plan(
    shape: tuple[int, ...],
    window: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    axes: Ints | None = None,
) -> Plan:
    """Check the arguments of `max_pool`, and return the plan of its windows."""
    pooled = pooled_axes(shape, axes, "window", window)
    count = len(pooled)
    windows = per_axis("window", window, count, least=1)
    strides = windows if stride is None else per_axis("stride", stride, count, least=1)
    dilations = per_axis("dilation", dilation, count, least=1)
    paddings = _paddings(padding, count)
    rounds_up = flag("ceil_mode", ceil_mode) and not isinstance(padding, str)
    options = zip(pooled, windows, strides, dilations, paddings, strict=True)
    laid = (Axis.padded(shape[i], k, s, d, pad, rounds_up) for i, k, s, d, pad in options)
    return _unless_it_mixes_colours(Plan(shape, pooled, tuple(laid)), axes)


def adaptive_plan(shape: tuple[int, ...], size: Ints, axes: Ints | None = None) -> Plan:
    """Check the arguments of `adaptive_max_pool`, and return the plan of its windows."""
    pooled = pooled_axes(shape, axes, "size", size)
    lengths = per_axis("size", size, len(pooled), least=1)
    laid = (adaptive_axis(shape[i], length) for i, length in zip(pooled, lengths, strict=True))
    return _unless_it_mixes_colours(Plan(shape, pooled, tuple(laid)), axes)


def one_axis(axis: Any, shape: tuple[int, ...]) -> int:
    """Check the argument `axis` against `shape`, and return it as a non-negative index."""
    (last,) = pooled_axes(shape, -1, "axis", axis)
    if not -last - 1 <= whole_number("axis", axis) <= last:
        raise ValueError(
            f"axis={axis!r} does not fit a {last + 1}-D array; give one from {-last - 1} to {last}"
        )
    return operator.index(axis) % len(shape)


def segment_plan(shape: tuple[int, ...], edges: Any, axis: Any) -> Plan:
    """Check the arguments of `segment_max_pool`, and return the plan of its segments."""
    at = one_axis(axis, shape)
    return Plan(shape, (at,), (SegmentAxis(shape[at], _checked_edges(edges, shape[at])),))


def _checked_edges(edges: Any, size: int) -> np.ndarray:
    """Check segment edges and return them as int64.

    The result is a copy, since kernels trust it and the caller might change the original.
    """
    if isinstance(edges, str):
        raise TypeError(f"edges={edges!r} is a frequency, which needs x to be an xarray DataArray")
    try:
        given = np.asarray(edges).copy()
    except (TypeError, ValueError) as error:
        raise TypeError(f"edges must be a list or array of ints on the host: {error}") from None
    if given.ndim != 1 or not given.size:
        raise ValueError(f"edges has shape {given.shape}; give a flat list of one or more ints")
    if given.dtype.kind not in "iu":
        raise TypeError(f"edges has type {given.dtype}; give ints from 0 to {size}")
    if (falls := given[1:] < given[:-1]).any():
        i = int(falls.argmax())
        raise ValueError(
            f"edges must never decrease, but edges[{i}:{i + 2}] is {given[i : i + 2].tolist()}"
        )
    for edge in (int(given[0]), int(given[-1])):
        if not 0 <= edge <= size:
            raise ValueError(f"edges holds {edge}; accepted are 0 to {size}, the axis's length")
    return given.astype(np.int64, copy=False)


def group_plan(shape: tuple[int, ...], groups: Any, axis: Any) -> Plan:
    """Check the arguments of `group_max_pool`, and return a `Plan` that names the axes to pool.

    These are the `groups.ndim` axes of the input that begin at `axis`.
    """
    at = one_axis(axis, shape)
    if not groups.ndim or groups.shape != shape[at : at + groups.ndim]:
        raise ValueError(
            f"`groups` has shape {groups.shape}, but from `axis={at}` on `x` has shape "
            f"{shape[at:]}; give one group number for each position along the grouped axes"
        )
    cells = tuple(Axis(size, size) for size in groups.shape)
    return Plan(shape, tuple(range(at, at + groups.ndim)), cells)
