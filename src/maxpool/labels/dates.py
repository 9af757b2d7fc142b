"""The date of each layer of an array, and the periods of a calendar. cftime knows the calendars."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np

from .. import extras
from .attributes import Attributes, text
from .coordinates import Coordinate
from .description import Description

PERIODS = ("day", "month", "year")
SECOND, DAY = 10**6, 86_400 * 10**6  # in ticks

_TICKS = "microseconds since 1970-01-01"
_GREGORIAN = "standard", "proleptic_gregorian"  # they agree from the reform on
_REFORM = (date(1582, 10, 15) - date(1970, 1, 1)).days * DAY
_YEAR = r"(?P<year>1[89]\d\d|2[01]\d\d)"  # other digits are taken for some other number
_DATE_IN_A_NAME = re.compile(
    rf"(?<!\d){_YEAR}(?:(?P<dash>-?)(?P<month>\d\d)(?P=dash)(?P<day>\d\d)|(?<=A....)(?P<nth>\d{{3}}))"
    r"(?=(?:\d\d){0,3}(?!\d))"  # a time of day may follow
)


class Dates(NamedTuple):
    ticks: np.ndarray  # int64 microseconds since 1970 began in that calendar
    calendar: str

    def as_objects(self) -> np.ndarray:
        return _cftime().num2date(self.ticks, _TICKS, self.calendar)

    def as_text(self) -> list[str]:
        """Spell the dates in ISO 8601, with their times of day unless all are at midnight."""
        texts = [moment.isoformat() for moment in np.ravel(self.as_objects())]
        return texts if (self.ticks % DAY).any() else [text.partition("T")[0] for text in texts]

    def as_yyyymmdd(self) -> np.ndarray:
        days, which = np.unique(self.ticks // DAY, return_inverse=True)
        dates = self._replace(ticks=days * DAY).as_objects()
        numbers = np.array([d.year * 10_000 + d.month * 100 + d.day for d in dates], np.int32)
        return numbers[which].reshape(self.ticks.shape)

    def as_cf(self) -> tuple[np.ndarray, Attributes]:
        """Return CF's numbers and attributes for the dates.

        The numbers are float64, since xarray decodes missing integers only in the Gregorian
        calendar. In the others it shows a missing time as the epoch, so the epoch is the year 1.
        """
        year = 1970 if self.calendar in _GREGORIAN else 1
        ticks = self.ticks - _ticks(_cftime().datetime(year, 1, 1, calendar=self.calendar))
        unit, size = ("seconds", SECOND) if (ticks % DAY).any() else ("days", DAY)
        attrs = {"units": f"{unit} since {year:04}-01-01", "calendar": self.calendar}
        return ticks // size + ticks % size / size, attrs

    def period_bounds(self, period: str) -> Dates:
        """Return the start of each period that the dates span, and then the end of the last."""
        first, last = int(self.ticks.min()) // DAY * DAY, int(self.ticks.max())
        if period == "day":
            return self._replace(ticks=np.arange(first, last + DAY + 1, DAY))
        start = {"day": 1, "month": 1} if period == "year" else {"day": 1}
        into_the_next = timedelta(366 if period == "year" else 31)
        at = _cftime().num2date(first, _TICKS, self.calendar).replace(**start)
        bounds = [_ticks(at)]
        while bounds[-1] <= last:
            at = (at + into_the_next).replace(**start)
            bounds.append(_ticks(at))
        return self._replace(ticks=np.array(bounds))


def is_time(coordinate: Coordinate) -> bool:
    if units := text(coordinate.attrs, "units"):
        return " since " in units
    return coordinate.is_numeric and coordinate.values.dtype.kind == "M"


def time_name(array: Description, file: str) -> str | None:
    """Name the coordinate that dates the layers. A forecast is dated by the time that it is for."""

    def rank(name: str) -> tuple[bool, ...]:
        standard_name, axis = (text(times[name].attrs, key) for key in ("standard_name", "axis"))
        is_start = standard_name == "forecast_reference_time"
        return standard_name == "time", not is_start, axis == "T", name in ("time", *array.dims)

    times = {name: c for name, c in array.layer_coords.items() if is_time(c)}
    best = [name for name in times if rank(name) == max(map(rank, times))]
    if len(best) > 1:
        raise ValueError(
            f"{file} has the times {' and '.join(best)}; "
            "give the one that dates its layers the standard_name 'time'"
        )
    return best[0] if best else None


def layer_dates(array: Description, file: str) -> Dates | None:
    """Return the date of each layer, if the file has times of its own."""
    if (name := time_name(array, file)) is None:
        return None
    dates = decoded(array.coords[name], f"{name} in {file}")
    return dates._replace(
        ticks=array.per_layer(Coordinate.of(array.coords[name].dims, dates.ticks))
    )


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
    """Return NumPy's times as CF's numbers, for a format that has only those."""
    if " since " in text(coordinate.attrs, "units") or not is_time(coordinate):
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
    if units.startswith("nanoseconds"):  # xarray's finest, which cftime lacks
        values, units = values // 1000, units.replace("nano", "micro", 1)
    calendar = text(coordinate.attrs, "calendar").lower() or "standard"
    try:  # Decoding every value would take seconds for a decade of hours.
        origin, after_one = _cftime().num2date([0, 1], units, calendar)
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"{what} has times in {units!r}, which give no dates: {error}") from None
    start, unit = _ticks(origin), (after_one - origin) // timedelta(microseconds=1)
    if np.abs(values.astype(float) * unit + start).max() > 2**62:
        raise ValueError(f"{what} has times that are over 100,000 years away, or missing")
    if values.dtype.kind == "f":  # to the millisecond, below which there is only rounding
        ticks = np.rint(values.astype(float) * (unit / 1000)).astype(np.int64) * 1000
    else:
        ticks = values.astype(np.int64) * unit
    return Dates(np.asarray(ticks + start), origin.calendar)


def date_in_name(path: str) -> date | None:
    """Return the first date in a file's name that looks like 20240630, 2024-06-30 or A2024182."""
    is_url = "://" in path
    name = re.split(r"[/\\]", (path.partition("?")[0] if is_url else path).rstrip("/\\"))[-1]
    for found in _DATE_IN_A_NAME.finditer(name):
        year = int(found["year"])
        with suppress(ValueError):
            if not found["nth"]:
                return date(year, int(found["month"]), int(found["day"]))
            if (day := date(year, 1, 1) + timedelta(int(found["nth"]) - 1)).year == year:
                return day
    return None


def on_day(day: date, shape: tuple[int, ...]) -> Dates:
    return Dates(np.full(shape, (day - date(1970, 1, 1)).days * DAY, np.int64), "standard")


def in_one_calendar(names: Sequence[str], dates: Sequence[Dates]) -> Dates:
    """Join the `dates` of the files of these `names`, which have to share a calendar."""
    joined = Dates(np.concatenate([each.ticks for each in dates]), dates[0].calendar)
    is_gregorian = joined.calendar in _GREGORIAN and joined.ticks.min() >= _REFORM
    for name, each in zip(names, dates, strict=True):
        if each.calendar not in (_GREGORIAN if is_gregorian else [joined.calendar]):
            raise ValueError(
                f"{name} has the {each.calendar} calendar, and {names[0]} the {joined.calendar} "
                "one; convert them to one first"
            )
    return joined


def _ticks(moment: Any) -> int:
    epoch = _cftime().datetime(1970, 1, 1, calendar=moment.calendar)
    return (moment - epoch) // timedelta(microseconds=1)


def _cftime() -> Any:
    return extras.require("cftime", "working with dates")
