"""Validate a filter's arguments. Errors have the same types as SciPy's, but our own messages."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .. import dtypes
from .borders import Reach

_MODES = {name: name for name in ("reflect", "constant", "nearest", "mirror", "wrap")}
_MODES |= {"grid-mirror": "reflect", "grid-constant": "constant", "grid-wrap": "wrap"}

_AxisError = getattr(np, "exceptions", np).AxisError  # NumPy 1.25 moved AxisError to `exceptions`.


class Window(NamedTuple):
    reaches: dict[int, Reach]  # maps each filtered axis to how far the window reaches along it
    # The footprint has as many axes as the input. It is None if the window is a solid rectangle.
    footprint: np.ndarray | None = None


def line(ndim: int, size: Any, axis: Any, mode: Any, origin: Any) -> Window:
    """Check the arguments of a 1-D filter, and return its window."""
    return Window({_checked_axis(axis, ndim): _reach(size, origin, mode)})


def window(ndim: int, size: Any, footprint: Any, mode: Any, origin: Any, axes: Any) -> Window:
    """Check the arguments of an N-D filter, and return its window."""
    if footprint is not None:
        footprint = np.array(footprint, bool)
        if not footprint.any():
            raise ValueError("All-zero footprint is not supported; make at least one cell true")
        size = footprint.shape
    elif size is None:
        raise RuntimeError("no footprint provided; give size or footprint")
    axes = _checked_axes(axes, ndim)
    origins = _per_axis("origin", origin, len(axes))
    if footprint is None or footprint.all():
        sizes, modes = _per_axis("size", size, len(axes)), _per_axis("mode", mode, len(axes))
        along = zip(axes, sizes, origins, modes, strict=True)
        return Window({axis: _reach(int(k), at, way) for axis, k, at, way in along if k > 1})
    if footprint.ndim != len(axes):
        raise RuntimeError(f"footprint.ndim ({footprint.ndim}) must match len(axes) ({len(axes)})")
    if _is_sequence(mode):
        raise RuntimeError("A sequence of modes is not supported for a footprint with gaps")
    # As in SciPy, the order of `axes` never transposes the footprint. It reorders the origins only
    # if `axes` omits some axis.
    footprint = np.expand_dims(footprint, [axis for axis in range(ndim) if axis not in axes])
    placed = zip(axes if len(axes) < ndim else range(ndim), origins, strict=True)
    return Window({axis: _reach(footprint.shape[axis], at, mode) for axis, at in placed}, footprint)


def warn_if_both(size: Any, footprint: Any) -> None:
    if size is not None and footprint is not None:
        warnings.warn("ignoring size because footprint is set", UserWarning, stacklevel=3)


def checked_input(input: Any) -> np.ndarray:
    dtypes.check_on_host(input, "input")
    x = np.asarray(dtypes.readable_by_numpy(input))
    if x.dtype.kind in "cSU":
        raise TypeError(f"input has type {x.dtype}; give real numbers")
    return x


def checked_output(output: Any, x: np.ndarray) -> np.ndarray | None:
    """Check `output`, and return the array to write to, or None to allocate one like the input."""
    if output is None:
        return None
    if isinstance(output, str) and not issubclass(np.dtype(output).type, np.number):
        raise RuntimeError(f"output must have numeric dtype, not {output!r}")
    if isinstance(output, type | np.dtype | str):
        return np.empty(x.shape, output)
    out = np.asarray(output)
    if out.shape != x.shape:
        raise RuntimeError(f"output shape not correct: it is {out.shape}, and input's {x.shape}")
    if not out.flags.writeable:
        raise ValueError("output is read-only; give a writable array, or a type")
    return out


def number_type(name: str, dtype: np.dtype) -> np.dtype:
    try:
        return dtypes.result_dtype(dtype, name)
    except TypeError as error:
        raise RuntimeError(error) from None


def _checked_axis(axis: Any, ndim: int) -> int:
    number = _index("axis", axis)
    if not -ndim <= number < ndim:
        raise _AxisError(f"axis {number} is out of range for a {ndim}-D input")
    return number % ndim


def _checked_axes(axes: Any, ndim: int) -> list[int]:
    """Check `axes`, and return them as non-negative numbers in the order given."""
    if axes is None:
        return list(range(ndim))
    if not np.isscalar(axes) and not isinstance(axes, Iterable):
        raise ValueError(f"axes must be an integer, iterable of integers, or None, not {axes!r}")
    result = [_checked_axis(axis, ndim) for axis in (axes if np.iterable(axes) else [axes])]
    if len(set(result)) < len(result):
        raise ValueError(f"axes must be unique, not {axes!r}")
    return result


def _per_axis(name: str, value: Any, count: int) -> list[Any]:
    if not _is_sequence(value):
        return [value] * count
    if len(items := list(value)) != count:
        raise RuntimeError(
            f"{name}={value!r}: a sequence argument must have length equal to input rank, "
            f"or to len(axes), which is {count}"
        )
    return items


def _is_sequence(value: Any) -> bool:
    return not isinstance(value, int | str) and np.iterable(value)


def _reach(size: Any, origin: Any, mode: Any) -> Reach:
    """Check one axis's size, origin and mode, and return how far the window reaches each way."""
    if size < 1:
        raise RuntimeError(f"incorrect filter size {size!r}; give at least 1")
    size = _index("size", size)
    before = size // 2 + _index("origin", origin)
    if not 0 <= before < size:
        raise ValueError(
            f"invalid origin {origin} for size {size}; give {-(size // 2)} to {(size - 1) // 2}"
        )
    if not isinstance(mode, str) or mode not in _MODES:
        raise RuntimeError(f"boundary mode not supported: {mode!r}; give {', '.join(_MODES)}")
    return Reach(before, size - 1 - before, _MODES[mode])


def _index(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name}={value!r} cannot be interpreted as an integer") from None


def cval_in(dtype: np.dtype, cval: Any) -> Any:
    """Convert `cval` to `dtype`. For integer types it is truncated and clipped to the range."""
    if not hasattr(cval, "__float__") or np.iscomplexobj(cval):
        raise TypeError(f"cval must be a real number, not {cval!r}")
    number: int | float = float(cval)
    with suppress(TypeError):
        number = operator.index(cval)  # Keep integers beyond 2⁵³ exact.
    if dtypes.is_float(dtype):
        return dtypes.scalar_of(dtype, "cval", number)
    low, high = int(dtypes.lowest(dtype)), int(dtypes.highest(dtype))
    return dtype.type(int(min(max(low, number), high)))
