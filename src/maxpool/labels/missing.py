"""Find missing cells by CF's fill values and valid range, `nodata`, and ODIM's `undetect`.

A flag is a stored value that marks a cell as missing.
"""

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
# The first two names are Open Data Cube's and ODIM's, and the third is xradar's for `undetect`.
# xarray does not mask these values.
OTHER_FLAGS = ("nodata", "undetect", "_Undetect")
LIMITS = ("valid_range", "valid_min", "valid_max")
# This matches non-CF attribute names for a missing value, once they are in lower case and without
# separators. The last three names come from GPM, Sentinel-2 and ENVI files.
_PLAIN_FLAG = re.compile(
    r"(fill|missing|bad)(val|values?|data)|nodata(val|value)?|undef"
    r"|codemissingvalue|specialvaluenodata|dataignorevalue"
)
# An attribute with one of these names is not taken for a missing value if it is a small,
# non-negative number. `missing = 1`, for example, is more likely a boolean or a count.
_BARE_FLAGS = ("fill", "missing", "bad")
_LEAST_BARE_FLAG = 99


class Missing(NamedTuple):
    """The rule for missing cells: those that equal one of `flags`, or lie outside `low`..`high`."""

    flags: tuple[Any, ...] = ()
    low: Any = None
    high: Any = None

    @classmethod
    def of(cls, attrs: Attributes, stored: np.dtype) -> Missing:
        """Read the missing values and valid range from `attrs`, for cells of the dtype `stored`.

        An `_Unsigned` attribute can change that dtype's signedness. A missing value that the dtype
        cannot hold is ignored.
        """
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
        """Apply the scale and offset in `attrs` to the missing values and the valid range.

        The result suits cells that xarray has already scaled and converted to `dtype`.
        """

        def physical(limit: Any, outwards: float) -> Any:
            if limit is None:
                return None
            # Move an integer limit outwards by 0.5 before scaling it, so that floating-point
            # rounding cannot push a valid cell outside the range.
            margin = outwards if limit.dtype.kind in "iu" else 0
            return packing.unpacked(float(limit) + margin, attrs, dtype)[()]

        # The valid range is widened to allow for rounding only if the cells are unpacked to floats.
        # Unpacking to integers is exact.
        half = 0.5 if dtypes.is_float(dtype) else 0
        low, high = physical(self.low, -half), physical(self.high, half)
        if packing.scale_and_offset(attrs)[0] < 0:
            low, high = high, low
        return Missing(tuple(packing.unpacked(self.flags, attrs, dtype)), low, high)

    def nodata(self, dtype: np.dtype) -> Any:
        """Return one value to stand for all missing cells, or None if no cell can be missing."""
        if self.flags:
            return self.flags[0]
        if self.low is None and self.high is None:
            return None
        if dtype.kind not in "iu":
            return dtype.type(np.nan)
        return dtype.type(np.iinfo(dtype).max if self.low is None else np.iinfo(dtype).min)

    def unified(self, x: Any, nodata: Any) -> Any:
        """Return `x` with every missing cell set to `nodata`, or to NaN if `nodata` is None."""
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
    """Return the names of the attributes that hold missing values, in order of precedence.

    The attribute `nodata` is left out if there is a `_FillValue`, unless that is NaN, which xarray
    adds to every float array by default.
    """
    is_overridden = any(fill == fill for fill in numbers(attrs, "_FillValue"))
    # An `undetect` attribute marks an ODIM radar file, whose `nodata` applies even if it also has a
    # `_FillValue`.
    is_overridden &= "undetect" not in attrs
    names = dict.fromkeys([*FLAGS, *OTHER_FLAGS, *plain_flag_names(attrs)])
    return [name for name in names if name in attrs and not (name == "nodata" and is_overridden)]


def plain_flag_names(attrs: Attributes) -> list[str]:
    """List the attributes that give a missing value under an unusual name, like `MissingValue`."""

    def is_flag(key: Any) -> bool:
        if (name := plain_name(key)) in _BARE_FLAGS:
            return not 0 <= number(attrs, key, 0) < _LEAST_BARE_FLAG
        return bool(_PLAIN_FLAG.fullmatch(name) and numbers(attrs, key))

    return [key for key in attrs if key not in (*FLAGS, *OTHER_FLAGS) and is_flag(key)]


def with_storage_fill(attrs: Attributes, fill: Any, dtype: np.dtype) -> dict[Any, Any]:
    """Add a Zarr or HDF5 array's fill value to `attrs` as a missing value, if it looks like one.

    The fills 0, 1 and the lowest signed integer are ignored, since writers use them for arrays
    without missing cells.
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
    own = numbers(attrs, "missing_value")
    return {**attrs, "missing_value": own + flags} if flags else dict(attrs)


@lru_cache(64)
def gdal_nodata_range(nodata: float, dtype: np.dtype) -> tuple[Any, Any] | None:
    """Return the range of floats that GDAL treats as equal to `nodata`, or None if only itself."""
    if dtype.kind != "f" or not nodata or not math.isfinite(nodata):
        return None
    size, bits = dtype.type(abs(nodata)), np.dtype(f"i{dtype.itemsize}")
    epsilon = dtype.type(np.finfo(np.float32).eps)  # GDAL uses float32's epsilon for float64 too.

    def cell(pattern: int) -> Any:
        return bits.type(pattern).view(dtype)

    def is_equal(pattern: int) -> bool:
        x = cell(pattern)
        # The sum below can overflow near the largest float. It does so in GDAL too, whose result
        # this must match.
        with np.errstate(over="ignore"):
            return bool(x == size or abs(x - size) < epsilon * (x + size) * dtype.type(2))

    # Search for the lowest and highest float that GDAL treats as equal to nodata. Positive floats
    # sort like their bit patterns, so the binary search runs over those integers.
    own, infinity = int(size.view(bits)), int(dtype.type(np.inf).view(bits))
    first = bisect_left(range(own), True, key=is_equal)
    last = own + bisect_left(range(own, infinity), True, key=lambda n: not is_equal(n)) - 1
    return (cell(first), cell(last)) if nodata > 0 else (-cell(last), -cell(first))


def with_stored_limits(attrs: Attributes, stored: np.dtype) -> dict[Any, Any]:
    """Return `attrs` with the valid range as CF requires: in stored units and the cells' dtype.

    Stored units are those before `scale_factor` and `add_offset` are applied.
    """
    rule, dtype = Missing.of(attrs, stored), packing.meant_type(stored, attrs)
    result = without(attrs, LIMITS)
    if dtype.kind not in "iuf":
        return result
    ends = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind != "f" else (-np.inf, np.inf)
    low = dtype.type(ends[0]) if rule.low is None else rule.low
    high = dtype.type(ends[1]) if rule.high is None else rule.high
    limits = {"valid_range": np.array([low, high]), "valid_min": low, "valid_max": high}
    return result | {key: value for key, value in limits.items() if key in attrs}


def with_meant_sign(value: Any, stored: np.dtype, meant: np.dtype) -> Any:
    """Reinterpret a missing value or limit under `_Unsigned`, so that int8's -1 becomes 255."""
    if {stored.kind, meant.kind} == {"i", "u"}:
        with suppress(ValueError):
            return dtypes.scalar_of(stored, "nodata", value).astype(meant).item()
    return value


def _are_physical(limits: list[Any], dtype: np.dtype, attrs: Attributes) -> bool:
    """Return whether a valid range is given in physical units, not in packed ones.

    CF requires packed limits, but older archives give physical ones as floats.
    """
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
    """Convert (low, high) limits to `dtype`, with None for a limit that excludes nothing."""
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
    """Drop the attributes for the valid range and for non-CF missing values.

    They are in stored units, so they may be wrong for derived cells, such as scaled ones.
    """
    return without(attrs, (*LIMITS, *OTHER_FLAGS, *plain_flag_names(attrs)))


def nodata_as(nodata: float | None, stored: np.dtype, wider: np.dtype) -> float | None:
    """Return what `nodata` becomes when cells of the dtype `stored` are cast to `wider`."""
    if nodata is None or stored.kind == "c":
        return nodata
    # Round `nodata` to the stored dtype first. A float32 cell that holds -9999.9 does not equal the
    # float64 -9999.9 after it is widened.
    held = dtypes.scalar_of(stored, "nodata", nodata).item()
    return float(held) if wider.kind == "f" else held
