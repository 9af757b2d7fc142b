"""Which cells are missing: CF's flags and valid range, `nodata`, and ODIM's `undetect`."""

from __future__ import annotations

import math
import re
from bisect import bisect_left
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .. import dtypes
from . import packing
from .attributes import Attributes, number, numbers, plain_name, without

FLAGS = ("_FillValue", "missing_value")
# Open Data Cube's and ODIM's, then xradar's name for ODIM's. xarray does not mask these.
OTHER_FLAGS = ("nodata", "undetect", "_Undetect")
LIMITS = ("valid_range", "valid_min", "valid_max")
# Other plain names of a missing value, as `plain_name` spells them. The last three are GPM's,
# Sentinel-2's and ENVI's.
_PLAIN_FLAG = re.compile(
    r"(fill|missing|bad)(val|values?|data)|nodata(val|value)?|undef"
    r"|codemissingvalue|specialvaluenodata|dataignorevalue"
)
_BARE_FLAGS = ("fill", "missing", "bad")  # a small number under such a name is a switch or a count
_LEAST_BARE_FLAG = 99


class Missing(NamedTuple):
    """Cells that equal one of the `flags` or lie beyond a limit. All are of the cells' type."""

    flags: tuple[Any, ...] = ()
    low: Any = None
    high: Any = None

    @classmethod
    def of(cls, attrs: Attributes, stored: np.dtype) -> Missing:
        """For cells of `packing.meant_type(stored, attrs)`. A flag that does not fit is ignored."""
        dtype = np.empty(0, packing.meant_type(stored, attrs)).real.dtype

        def meant(key: str) -> list[Any]:
            return [with_meant_sign(value, stored, dtype) for value in numbers(attrs, key)]

        flags = []
        for value in (value for key in flag_names(attrs) for value in meant(key)):
            with suppress(ValueError):
                flags.append(dtypes.scalar_of(dtype, "nodata", value))
        limits = meant("valid_range")
        if len(limits) != 2:
            limits = [*meant("valid_min"), -math.inf][:1] + [*meant("valid_max"), math.inf][:1]
        if stored.kind in "bc" or limits[0] > limits[1]:
            return cls(tuple(dict.fromkeys(flags)))
        if dtype.kind in "iu" and _are_physical(limits, dtype, attrs):
            limits = _packed(limits, attrs)
        return cls(tuple(dict.fromkeys(flags)), *_in_type(limits, dtype))

    def unpacked(self, attrs: Attributes, dtype: np.dtype) -> Missing:
        """The same rule for cells that xarray has unpacked to `dtype`, as `attrs` say."""

        def physical(limit: Any, outwards: float) -> Any:
            if limit is None:
                return None
            margin = outwards if limit.dtype.kind in "iu" else 0  # half a step absorbs rounding
            return packing.unpacked(float(limit) + margin, attrs, dtype)[()]

        half = 0.5 if dtypes.is_float(dtype) else 0  # integers times an integer are exact
        low, high = physical(self.low, -half), physical(self.high, half)
        if packing.scale_and_offset(attrs)[0] < 0:
            low, high = high, low
        return Missing(tuple(packing.unpacked(self.flags, attrs, dtype)), low, high)

    def nodata(self, dtype: np.dtype) -> Any:
        """One value that can stand for all missing cells; None if none can be missing."""
        if self.flags:
            return self.flags[0]
        if self.low is None and self.high is None:
            return None
        if dtype.kind not in "iu":
            return dtype.type(np.nan)
        return dtype.type(np.iinfo(dtype).max if self.low is None else np.iinfo(dtype).min)

    def unified(self, x: Any, nodata: Any) -> Any:
        """`x`, or a copy of it, in which every missing cell holds `nodata` (None for NaN)."""
        marks = [x == flag for flag in self.flags if flag == flag and flag != nodata]
        marks += [] if self.low is None else [x < self.low]
        marks += [] if self.high is None else [x > self.high]
        if not marks:
            return x
        hidden = marks[0]
        for more in marks[1:]:
            hidden |= more
        return np.where(hidden, x.dtype.type(np.nan if nodata is None else nodata), x)


def flag_names(attrs: Attributes) -> list[str]:
    """The attributes that mark missing cells, the main one first.

    A `_FillValue` overrides `nodata`, unless it is the NaN that xarray gives every float array.
    """
    is_overridden = any(fill == fill for fill in numbers(attrs, "_FillValue"))
    is_overridden &= "undetect" not in attrs  # ODIM's pair always holds
    names = dict.fromkeys([*FLAGS, *OTHER_FLAGS, *plain_flag_names(attrs)])
    return [name for name in names if name in attrs and not (name == "nodata" and is_overridden)]


def plain_flag_names(attrs: Attributes) -> list[str]:
    """List the attributes that mark missing cells under other names, such as `MissingValue`."""

    def is_flag(key: Any) -> bool:
        if (name := plain_name(key)) in _BARE_FLAGS:
            return not 0 <= number(attrs, key, 0) < _LEAST_BARE_FLAG
        return bool(_PLAIN_FLAG.fullmatch(name) and numbers(attrs, key))

    return [key for key in attrs if key not in (*FLAGS, *OTHER_FLAGS) and is_flag(key)]


def with_storage_fill(attrs: Attributes, fill: Any, dtype: np.dtype) -> dict[Any, Any]:
    """Declare what an unwritten chunk of Zarr or HDF5 reads as, if that marks missing cells.

    Writers choose 0, 1 and the lowest signed integer for arrays that are all data.
    """
    if dtype.kind not in "iuf" or fill is None or fill != fill or fill in (0, 1):
        return dict(attrs)
    is_lowest = dtype.kind == "i" and fill == np.iinfo(dtype).min
    return dict(attrs) if is_lowest else {"fill_value": fill, **attrs}


def with_inherited_flags(attrs: Attributes, inherited: Attributes) -> dict[Any, Any]:
    """Give an array without a `_FillValue` the missing values that its file or group declares."""
    if any(fill == fill for fill in numbers(attrs, "_FillValue")):
        return dict(attrs)
    flags = [flag for key in flag_names(inherited) for flag in numbers(inherited, key)]
    return (
        {**attrs, "missing_value": numbers(attrs, "missing_value") + flags} if flags else {**attrs}
    )


@lru_cache(64)
def gdal_nodata_range(nodata: float, dtype: np.dtype) -> tuple[Any, Any] | None:
    """The lowest and highest float that GDAL's mask takes for `nodata`; None if only itself."""
    if dtype.kind != "f" or not nodata or not math.isfinite(nodata):
        return None
    size, bits = dtype.type(abs(nodata)), np.dtype(f"i{dtype.itemsize}")
    epsilon = dtype.type(np.finfo(np.float32).eps)  # for float64 too

    def cell(pattern: int) -> Any:
        return bits.type(pattern).view(dtype)

    def is_equal(pattern: int) -> bool:
        x = cell(pattern)
        with np.errstate(over="ignore"):  # GDAL's sum overflows too
            return bool(x == size or abs(x - size) < epsilon * (x + size) * dtype.type(2))

    # Positive floats rise with their bit patterns.
    own, infinity = int(size.view(bits)), int(dtype.type(np.inf).view(bits))
    first = bisect_left(range(own), True, key=is_equal)
    last = own + bisect_left(range(own, infinity), True, key=lambda n: not is_equal(n)) - 1
    return (cell(first), cell(last)) if nodata > 0 else (-cell(last), -cell(first))


def with_stored_limits(attrs: Attributes, stored: np.dtype) -> dict[Any, Any]:
    """`attrs` with its limits as CF wants them: packed, and of the cells' own type."""
    rule, dtype = Missing.of(attrs, stored), packing.meant_type(stored, attrs)
    result = {key: value for key, value in attrs.items() if key not in LIMITS}
    if dtype.kind not in "iuf":
        return result
    ends = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind != "f" else (-np.inf, np.inf)
    low = dtype.type(ends[0]) if rule.low is None else rule.low
    high = dtype.type(ends[1]) if rule.high is None else rule.high
    limits = {"valid_range": np.array([low, high]), "valid_min": low, "valid_max": high}
    return result | {key: value for key, value in limits.items() if key in attrs}


def with_meant_sign(value: Any, stored: np.dtype, meant: np.dtype) -> Any:
    """A flag or limit with `_Unsigned` applied: int8's -1 is 255."""
    if {stored.kind, meant.kind} == {"i", "u"}:
        with suppress(ValueError):
            return dtypes.scalar_of(stored, "nodata", value).astype(meant).item()
    return value


def _are_physical(limits: list[Any], dtype: np.dtype, attrs: Attributes) -> bool:
    """CF wants the limits of packed integers packed, but older archives give them as floats."""
    given = [limit for limit in limits if math.isfinite(limit)]
    if not packing.is_packed(attrs) or not any(isinstance(limit, float) for limit in given):
        return False
    info, actual = np.iinfo(dtype), numbers(attrs, "actual_range")
    if any(limit != int(limit) or not info.min <= limit <= info.max for limit in given):
        return True

    def inside(values: list[Any]) -> bool:
        return all(limits[0] <= value <= limits[1] for value in values)

    return inside(actual) and not inside(_packed(actual, attrs))


def _packed(values: list[Any], attrs: Attributes) -> list[Any]:
    scale, offset = packing.scale_and_offset(attrs)
    return sorted(np.rint((value - offset) / (scale or 1)) for value in values)


def _in_type(limits: list[Any], dtype: np.dtype) -> tuple[Any, Any]:
    """The limits as `dtype`, each None where it excludes no cell."""
    low, high = limits
    if dtype.kind not in "iu":
        first, last = (dtypes.scalar_of(dtype, "valid_range", limit) for limit in limits)
        return first if first > -np.inf else None, last if last < np.inf else None
    info = np.iinfo(dtype)
    return (
        dtype.type(math.ceil(low)) if info.min < low <= info.max else None,
        dtype.type(math.floor(high)) if info.min <= high < info.max else None,
    )


def without_limits(attrs: Attributes) -> dict[Any, Any]:
    """Drop the attributes that say which stored values are missing, for other values than those."""
    return without(attrs, (*LIMITS, *OTHER_FLAGS, *plain_flag_names(attrs)))


def nodata_as(nodata: float | None, stored: np.dtype, wider: np.dtype) -> float | None:
    """Return the nodata value that cells of the type `stored` hold once they are `wider`."""
    if nodata is None or stored.kind == "c":
        return nodata
    held = dtypes.scalar_of(stored, "nodata", nodata).item()  # float32 rounds it
    return float(held) if wider.kind == "f" else held
