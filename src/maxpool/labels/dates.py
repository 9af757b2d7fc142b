"""Decode and encode CF time coordinates, using cftime for the calendars."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from .. import extras
from .attributes import Attributes, text
from .coordinates import Coordinate
from .description import BOUNDS, Description, is_internal, unnamed_dims

SECOND, DAY = 10**6, 86_400 * 10**6  # Times are counted in microseconds, called ticks here.

_TICKS = "microseconds since 1970-01-01"
# These two calendars agree from the Gregorian reform of 1582 on.
_GREGORIAN = "standard", "proleptic_gregorian"
_REFORM = (date(1582, 10, 15) - date(1970, 1, 1)).days * DAY
_CALENDARS = {"": "standard", "360": "360_day", "365": "365_day", "366": "366_day"}
_MONTHS_IN = {"month": 1, "mon": 1, "year": 12, "yr": 12, "common_year": 12}
_ABSOLUTE = "day as %Y%m%d.%f"  # CDO uses this unit for times whose digits spell the date.
# This matches UDUNITS' syntax for time units, which CF adopts. cftime's own parser would silently
# drop the parts that it cannot read.
_UNITS = re.compile(
    r"""(?P<unit>\w+?)s? \s+ since \s+
    (?: (?P<year>-?\d+) [-/] (?P<month>\d\d?) (?: [-/] (?P<day>\d\d?) )?
      | (?P<packed>\d{8}) | (?P<only>\d{1,4}) )
    (?: [t_\s]+ (?P<hour>\d\d?) (?: :? (?P<minute>\d\d?) (?: :? (?P<second>\d\d?(?:\.\d*)?) )? )? )?
    \s* (?: z | utc | gmt )?
    (?: (?P<sign>[-+]|(?<=\s)) (?P<zone_hour>\d\d??) (?: :? (?P<zone_minute>\d\d) )? )?""",
    re.VERBOSE,
)


class Dates(NamedTuple):
    """Times as int64 ticks, which are microseconds since 1970 began in their calendar."""

    ticks: np.ndarray
    calendar: str
    # The start and end of each time's interval, along a last axis of length 2. For an instant, both
    # equal the time itself.
    bounds: np.ndarray | None = None

    @classmethod
    def of(cls, moments: Sequence[datetime]) -> Dates:
        return cls(np.array(moments, "M8[us]").astype(np.int64), "standard")

    @property
    def intervals(self) -> np.ndarray:
        return np.stack([self.ticks] * 2, axis=-1) if self.bounds is None else self.bounds

    def taken(self, index: Any) -> Dates:
        return Dates(self.ticks[index], self.calendar, self.intervals[index])

    def as_objects(self) -> np.ndarray:
        return _cftime().num2date(self.ticks, _TICKS, self.calendar)

    def as_text(self) -> list[str]:
        """Spell the dates in ISO 8601, with their times of day unless all are at midnight."""
        texts = [moment.isoformat() for moment in np.ravel(self.as_objects())]
        return texts if (self.ticks % DAY).any() else [text.partition("T")[0] for text in texts]

    def as_digits(self, with_time_of_day: bool) -> np.ndarray:
        """Return int32 numbers that read YYYYMMDD, or int64 ones that read YYYYMMDDhhmmss."""
        days, which = np.unique(self.ticks // DAY, return_inverse=True)
        dates = Dates(days * DAY, self.calendar).as_objects()
        numbers = np.array([d.year * 10_000 + d.month * 100 + d.day for d in dates], np.int32)
        numbers, seconds = numbers[which].reshape(self.ticks.shape), self.ticks % DAY // SECOND
        clock = seconds // 3600 * 10_000 + seconds // 60 % 60 * 100 + seconds % 60
        return numbers.astype(np.int64) * 10**6 + clock if with_time_of_day else numbers

    def as_cf(self) -> tuple[np.ndarray, Attributes]:
        """Encode the dates as a CF time coordinate, and return its values and attributes.

        The values are float64 so that a missing time can be NaN: xarray decodes missing integer
        times only in the Gregorian calendar. In other calendars xarray shows a missing time as the
        reference date of the units. So that this is not taken for a real date, those calendars
        count from the year 1, or from long after the dates if they begin that early.
        """
        ends = Dates(np.array([self.ticks.min(), self.ticks.max()]), self.calendar)
        first, last = (end.year for end in ends.as_objects())
        year = 1970 if self.calendar in _GREGORIAN else 1 if first > 1 else max(last + 1, 9999)
        ticks = self.ticks - ticks_of(year, 1, self.calendar)
        unit, size = ("seconds", SECOND) if (ticks % DAY).any() else ("days", DAY)
        attrs = {"units": f"{unit} since {year:04}-01-01", "calendar": self.calendar}
        return ticks // size + ticks % size / size, attrs


def is_time(coordinate: Coordinate) -> bool:
    if units := text(coordinate.attrs, "units"):
        return "since" in units.lower().split()[1:-1] or units == _ABSOLUTE
    return coordinate.is_numeric and coordinate.values.dtype.kind == "M"


def time_name(array: Description, file: str) -> str | None:
    """Return the name of the array's time coordinate, or None if it has none.

    For a forecast, the time that is forecast is preferred to the time when the model run began.
    """

    def rank(name: str) -> tuple[bool, ...]:
        standard_name, axis = (text(times[name].attrs, key) for key in ("standard_name", "axis"))
        is_start = standard_name == "forecast_reference_time"
        return standard_name == "time", not is_start, axis == "T", name in ("time", *array.dims)

    times = {
        name: coordinate
        for name, coordinate in array.coords.items()
        if not (is_internal(name) or set(coordinate.dims) & set(array.map_dims))
        and is_time(coordinate)
    }
    best = [name for name in times if rank(name) == max(map(rank, times))]
    if len(best) > 1:
        raise ValueError(
            f"{file} has the times {' and '.join(best)}; "
            "give the one that dates its layers the standard_name 'time'"
        )
    return best[0] if best else None


def layer_dates(array: Description, file: str, layers: np.ndarray | None) -> Dates | None:
    """Return the date and the time bounds of each layer, or None if the layers have no times.

    `layers` holds the indices of the layers that are wanted, or is None for all of them.
    """
    if (name := time_name(array, file)) is None or name not in array.layer_coords:
        return None

    def of_layers(coordinate: Coordinate) -> Coordinate:
        values = array.per_layer(coordinate, layers)
        return Coordinate.of(unnamed_dims(values.ndim), values, coordinate.attrs)

    dates = decoded(of_layers(array.coords[name]), f"{name} in {file}")
    if (bounds := array.coords.get(BOUNDS)) is None:
        return dates
    ends = [of_layers(bounds.take({bounds.dims[-1]: np.array(at)}, ())) for at in (0, 1)]
    if not all(np.isfinite(end.values).all() for end in ends):
        return dates
    low, high = np.sort([decoded(e, f"the bounds of {name} in {file}").ticks for e in ends], axis=0)
    # Ignore bounds that lie far from their times: they are in another unit, or were never filled
    # in.
    reach = 2 * (high - low) + DAY
    is_near = (low - reach <= dates.ticks) & (dates.ticks <= high + reach)
    return dates._replace(bounds=np.stack([low, high], axis=-1)) if is_near.all() else dates


def are_equal(one: Coordinate, other: Coordinate) -> bool:
    """Compare two coordinates: times as instants, and floats to within float32's rounding."""
    if one.shape != other.shape:
        return False
    ours, theirs = comparable(one), comparable(other)
    if np.float32 in (ours.dtype, theirs.dtype) and {ours.dtype.kind, theirs.dtype.kind} == {"f"}:
        return np.allclose(ours, theirs, rtol=2e-7, atol=0, equal_nan=True)
    return np.array_equal(ours, theirs, equal_nan=ours.dtype.kind == theirs.dtype.kind == "f")


def comparable(coordinate: Coordinate) -> np.ndarray:
    """Return a coordinate's values, with times in a form that does not depend on their units."""
    if not is_time(coordinate):
        return coordinate.values
    try:
        return decoded(coordinate, "").ticks
    except ValueError:
        return np.char.add(coordinate.values.astype(str), text(coordinate.attrs, "units"))


def as_numbers(coordinate: Coordinate) -> Coordinate:
    """Convert a datetime64 coordinate to CF's numeric times. Others are returned unchanged."""
    if text(coordinate.attrs, "units") or not is_time(coordinate):
        return coordinate
    seconds = (coordinate.values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    attrs = {**coordinate.attrs, "units": "seconds since 1970-01-01"}
    return Coordinate.of(coordinate.dims, seconds, attrs)


def decoded(coordinate: Coordinate, what: str) -> Dates:
    values, units = coordinate.values, text(coordinate.attrs, "units")
    if values.dtype.kind not in "iufM" or not np.isfinite(values).all():
        raise ValueError(f"{what} has missing times, so its layers cannot be dated")
    if values.dtype.kind == "M":
        return Dates(values.astype("M8[us]").astype(np.int64), "proleptic_gregorian")
    calendar = text(coordinate.attrs, "calendar").lower().replace("no_leap", "noleap")
    try:
        calendar = (
            _cftime().datetime(1970, 1, 1, calendar=_CALENDARS.get(calendar, calendar)).calendar
        )
        return Dates(np.asarray(_ticks(values, units, calendar)), calendar)
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"{what} has times in {units!r}, which give no dates: {error}") from None


def _ticks(values: np.ndarray, units: str, calendar: str) -> np.ndarray:
    """Convert CF time values to microseconds since 1970.

    This is vectorised, since cftime takes seconds to decode a decade of hours.
    """
    if units == _ABSOLUTE:
        digits = values.astype(np.int64)
        months = _month_starts(digits // 10_000 * 12 + digits // 100 % 100 - 1, calendar)
        return months + (digits % 100 - 1) * DAY + _rounded(values - digits, DAY)
    if (given := _UNITS.fullmatch(units.lower())) is None:
        raise ValueError("its reference time is not understood")
    packed, unit = given["packed"] or "", given["unit"]
    year = int(given["year"] or given["only"] or packed[:4])
    month, day = int(given["month"] or packed[4:6] or 1), int(given["day"] or packed[6:] or 1)
    hour, minute, second, zone_hour, zone_minute = (
        float(given[part] or 0) for part in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    zone = (-1 if given["sign"] == "-" else 1) * (zone_hour * 60 + zone_minute)
    clock = round(((hour * 60 + minute - zone) * 60 + second) * SECOND)
    start = ticks_of(year, month, calendar, day) + clock
    if unit == "nanosecond":  # xarray writes nanoseconds, which cftime does not know.
        values, unit = values // 1000, "microsecond"
    length = _length_of(unit)
    if np.abs(values.astype(float) * length + start).max() > 2**62:
        raise ValueError("they are over 100,000 years away, or missing")
    if unit not in _MONTHS_IN:
        return start + _rounded(values, length)
    # Whole months are counted as calendar months, not as a fixed length.
    months = np.round(values.astype(float) * _MONTHS_IN[unit], 6)
    whole = np.floor(months).astype(np.int64)
    starts, ends = (_month_starts(year * 12 + month - 1 + whole + n, calendar) for n in (0, 1))
    into_month = np.minimum((day - 1) * DAY, ends - starts - DAY) + clock
    return starts + into_month + _rounded((months - whole) * (ends - starts), 1)


def _length_of(unit: str) -> int:
    """Return the microseconds in a unit of time, which must be named in the singular."""
    if unit in (*_MONTHS_IN, "week"):
        return 7 * DAY if unit == "week" else _MONTHS_IN[unit] * 31 * DAY
    # The parser strips a final "s" from units as a plural ending, so "ms" and "us" arrive as "m"
    # and "u".
    name = {"m": "millisecond", "u": "microsecond"}.get(unit, unit)
    first, second = _cftime().num2date([0, 1], f"{name} since 2000-01-01")
    return (second - first) // timedelta(microseconds=1)


def _rounded(values: np.ndarray, length: int) -> np.ndarray:
    """Convert `values`, counted in a unit of `length` microseconds, to int64 microseconds.

    If `values` are floats, the results are rounded to whole milliseconds.
    """
    if values.dtype.kind != "f":
        return values.astype(np.int64) * length
    return np.rint(values.astype(float) * (length / 1000)).astype(np.int64) * 1000


def _month_starts(months: np.ndarray, calendar: str) -> np.ndarray:
    """Return the microsecond at which each month begins, given as 12 * year + month - 1."""
    distinct, which = np.unique(months, return_inverse=True)
    starts = [ticks_of(number // 12, number % 12 + 1, calendar) for number in distinct.tolist()]
    return np.array(starts)[which].reshape(np.shape(months))


def ticks_of(year: int, month: int, calendar: str, day: int = 1) -> int:
    epoch = _cftime().datetime(1970, 1, 1, calendar=calendar)
    moment = _cftime().datetime(
        year, month, day, calendar=calendar, has_year_zero=epoch.has_year_zero
    )
    return (moment - epoch) // timedelta(microseconds=1)


def in_one_calendar(names: Sequence[str], dates: Sequence[Dates]) -> Dates:
    """Concatenate the dates of several files, or raise ValueError if their calendars differ."""
    ticks, calendar = np.concatenate([each.ticks for each in dates]), dates[0].calendar
    is_gregorian = calendar in _GREGORIAN and ticks.min() >= _REFORM
    for name, each in zip(names, dates, strict=True):
        if each.calendar not in (_GREGORIAN if is_gregorian else [calendar]):
            raise ValueError(
                f"{name} has the {each.calendar} calendar, and {names[0]} the {calendar} "
                "one; convert them to one first"
            )
    return Dates(ticks, calendar, np.concatenate([each.intervals for each in dates]))


def _cftime() -> Any:
    return extras.require("cftime", "working with dates")
