"""Sort time steps into the days, months, seasons or years of their calendar."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np

from .dates import DAY, Dates, ticks_of

Period = Literal["day", "month", "season", "year"]

_MONTHS = {"day": 0, "month": 1, "season": 3, "year": 12}
PERIODS = tuple(_MONTHS)
_MOST_EMPTY_PERIODS = 100_000  # With daily periods, this allows a gap of 270 years.


class Periods(NamedTuple):
    """Consecutive calendar periods that cover some time steps, and the steps in each period."""

    # The first day of each period. `starts.bounds` holds the time span that each period's data
    # covers, or the whole period if the data has no time bounds.
    starts: Dates
    limits: np.ndarray  # the time at which each period begins, then the end of the last period
    order: np.ndarray  # the indices of the steps, sorted by time
    # Period `i` holds the time steps whose indices are `order[edges[i] : edges[i + 1]]`.
    edges: np.ndarray

    def stamps(self, dates: Dates) -> Dates:
        """Return, for each time step, the date to report if that step holds its period's maximum.

        That is the step's own time, unless this lies outside the period, as when January's mean is
        dated 1 February. The start of the step's interval is then used. `dates` must be sorted by
        `self.order`.
        """
        shape = (-1, *[1] * (dates.ticks.ndim - 1))
        period = np.repeat(np.arange(len(self.starts.ticks)), np.diff(self.edges)).reshape(shape)
        is_inside = np.searchsorted(self.limits, dates.ticks, "right") - 1 == period
        return Dates(np.where(is_inside, dates.ticks, dates.intervals[..., 0]), dates.calendar)


class Every(NamedTuple):
    """A kind of calendar period: day, month, season or year."""

    name: str
    # The month, from 1 to 12, from which periods are counted. It is 12 for seasons, so that they
    # begin in December, March, June and September.
    first_month: int = 1

    @classmethod
    def of(cls, every: Any, year_start: Any = None) -> Every | None:
        """Build a kind of period from the user's arguments, or return None if `every` is None.

        `every` is "day", "month", "season" or "year". `year_start` is the month that begins a year.
        """
        if every is not None and every not in PERIODS:
            raise ValueError(f"`every` must be one of {', '.join(PERIODS)}, not {every!r}")
        if year_start is not None and every != "year":
            raise ValueError("`year_start` needs `every='year'`")
        if year_start is not None and (year_start not in range(1, 13) or year_start is True):
            raise ValueError(f"`year_start` must be a month from 1 to 12, not {year_start!r}")
        return every and cls(every, 12 if every == "season" else int(year_start or 1))

    def periods(self, dates: Dates) -> Periods:
        """Group time steps into periods, each by the midpoint of the interval that it covers."""
        starts, ends = dates.intervals.T
        middles = starts + (ends - starts) // 2
        order = np.argsort(middles, kind="stable")
        days = (int(middles.max()) - int(middles.min())) // DAY
        if days / (30.4 * _MONTHS[self.name] or 1) > len(middles) + _MOST_EMPTY_PERIODS:
            raise ValueError(
                f"the dates span {days:,} days, or about {days // 365:,} years, which is past the "
                f"limit of {_MOST_EMPTY_PERIODS:,} {self.name}s without a layer; check the times"
            )
        limits = self._limits(Dates(middles[order[[0, -1]]], dates.calendar))
        edges = np.searchsorted(middles[order], limits)
        spans = np.stack([limits[:-1], limits[1:]], axis=1)
        filled = np.flatnonzero(np.diff(edges))
        firsts = edges[filled]
        has_bounds = np.logical_and.reduceat((starts < ends)[order], firsts)
        covered = (
            np.minimum.reduceat(starts[order], firsts),
            np.maximum.reduceat(ends[order], firsts),
        )
        spans[filled[has_bounds]] = np.transpose(covered)[has_bounds]
        return Periods(Dates(limits[:-1], dates.calendar, spans), limits, order, edges)

    def _limits(self, ends: Dates) -> np.ndarray:
        """Return the boundaries of the calendar periods that span the two dates in `ends`.

        They are the start of each period, followed by the end of the last period.
        """
        if self.name == "day":
            return np.arange(ends.ticks[0] // DAY * DAY, ends.ticks[1] + DAY + 1, DAY)
        length = _MONTHS[self.name]
        first, last = (12 * end.year + end.month - 1 for end in ends.as_objects())
        first -= (first - self.first_month + 1) % length
        months = range(first, last + length + 1, length)
        return np.array([ticks_of(at // 12, at % 12 + 1, ends.calendar) for at in months])
