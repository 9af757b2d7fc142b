"""When each layer of a source was taken, and the periods of a calendar. cftime knows calendars."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np

from .. import extras
from ..formats.metadata import Coordinate
from ..sources.source import Source
from .attributes import Attributes, text
from .layers import layer_axes, layer_numbers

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
_TAGGED_AXIS = "NETCDF_DIM_"


class Dates(NamedTuple):
    ticks: np.ndarray  # int64 microseconds since 1970 began in that calendar
    calendar: str

    def as_objects(self) -> np.ndarray:
        return _cftime().num2date(self.ticks, _TICKS, self.calendar)

    def as_yyyymmdd(self) -> np.ndarray:
        days, which = np.unique(self.ticks // DAY, return_inverse=True)
        dates = self._replace(ticks=days * DAY).as_objects()
        numbers = np.array([d.year * 10_000 + d.month * 100 + d.day for d in dates], np.int32)
        return numbers[which].reshape(self.ticks.shape)

    def as_cf(self) -> tuple[np.ndarray, Attributes]:
        """As float64, since xarray decodes missing integers only in the Gregorian calendar.

        In the others it shows a missing time as the epoch, which so should look like no data.
        """
        year = 1970 if self.calendar in _GREGORIAN else 1
        ticks = self.ticks - _ticks(_cftime().datetime(year, 1, 1, calendar=self.calendar))
        unit, size = ("seconds", SECOND) if (ticks % DAY).any() else ("days", DAY)
        attrs = {"units": f"{unit} since {year:04}-01-01", "calendar": self.calendar}
        return ticks // size + ticks % size / size, attrs

    def period_bounds(self, period: str) -> Dates:
        """The start of every period from the first date's to the last one's, and then its end."""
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


def layer_coordinates(source: Source) -> dict[str, Coordinate]:
    """Those that are the same all over a layer. A raster has them in its bands' tags."""
    if source.cf is not None and source.dims:
        dims = {source.dims[axis] for axis in layer_axes(len(source.shape), source.grid_axes)}
        return {name: c for name, c in source.cf.coordinates.items() if set(c.dims) <= dims}
    if source.metadata is None or len(source.shape) > 3:
        return {}
    tags, found = source.metadata.tags.get(None, {}), {}
    bands = [band.tags.get(None, {}) for band in source.metadata.layers]
    for key in bands[0]:
        if key.startswith(_TAGGED_AXIS):
            name = key.removeprefix(_TAGGED_AXIS)
            attrs = {k.partition("#")[2]: v for k, v in tags.items() if k.startswith(f"{name}#")}
            with suppress(KeyError, ValueError):
                values = np.array([band[key] for band in bands], float).reshape(source.shape[:-2])
                found[name] = Coordinate.of(source.dims[:-2], values, attrs)
    return found


def is_time(coordinate: Coordinate) -> bool:
    return " since " in text(coordinate.attrs, "units") or coordinate.load().dtype.kind == "M"


def time_name(source: Source) -> str | None:
    """The coordinate that dates the layers. A forecast is dated by the time that it is for."""

    def rank(name: str) -> tuple[bool, ...]:
        standard_name, axis = (text(times[name].attrs, key) for key in ("standard_name", "axis"))
        is_start = standard_name == "forecast_reference_time"
        return standard_name == "time", not is_start, axis == "T", name in ("time", *source.dims)

    times = {name: c for name, c in layer_coordinates(source).items() if is_time(c)}
    best = [name for name in times if rank(name) == max(map(rank, times))]
    if len(best) > 1:
        raise ValueError(
            f"{source.name} has the times {' and '.join(best)}; "
            "give the one that dates its layers the standard_name 'time'"
        )
    return best[0] if best else None


def layer_dates(source: Source) -> Dates | None:
    """One for each layer, if the source has times of its own."""
    if (name := time_name(source)) is None:
        return None
    coordinate = layer_coordinates(source)[name]
    dates = decoded(coordinate, f"{name} in {source.name}")
    return dates._replace(ticks=for_each_layer(source, coordinate.dims, dates.ticks))


def for_each_layer(source: Source, dims: Sequence[str], values: np.ndarray) -> np.ndarray:
    """`values` along some `dims` of the layers, repeated along the others."""
    if not dims:
        return np.full(len(layer_numbers(source)), values)
    axes = layer_axes(len(source.shape), source.plane)
    places = np.indices([source.shape[axis] for axis in axes]).reshape(len(axes), -1)
    return values[tuple(places[axes.index(source.dims.index(dim))] for dim in dims)]


def decoded(coordinate: Coordinate, what: str) -> Dates:
    values, units = coordinate.load(), text(coordinate.attrs, "units")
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
    """The first that is spelled like 20240630, 2024-06-30 or A2024182. Folders do not count."""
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
    """The `dates` of the files of these `names`, one after the other."""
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
