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

    starts: Dates  # the first day of each period; its bounds are the span that its steps cover
    limits: np.ndarray  # the time at which each period begins, then the end of the last period
    order: np.ndarray  # the indices of the steps, sorted by time
    edges: np.ndarray  # period `i` holds the steps `order[edges[i] : edges[i + 1]]`

    def stamps(self, dates: Dates) -> Dates:
        """Return the time to report for each step. `dates` must be sorted as `self.order` says.

        A step reports its own time, or the start of its interval if its time lies in another
        period.
        """
        shape = (-1, *[1] * (dates.ticks.ndim - 1))
        period = np.repeat(np.arange(len(self.starts.ticks)), np.diff(self.edges)).reshape(shape)
        is_inside = np.searchsorted(self.limits, dates.ticks, "right") - 1 == period
        return Dates(np.where(is_inside, dates.ticks, dates.intervals[..., 0]), dates.calendar)


class Every(NamedTuple):
    """A kind of calendar period: day, month, season or year."""

    name: str
    first_month: int = 1  # a month in which such a period begins

    @classmethod
    def of(cls, every: Any, year_start: Any = None) -> Every | None:
        """Check the arguments `every` and `year_start`."""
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
        """Return the start of each period between two dates, and then the end of the last."""
        if self.name == "day":
            return np.arange(ends.ticks[0] // DAY * DAY, ends.ticks[1] + DAY + 1, DAY)
        length = _MONTHS[self.name]
        first, last = (12 * end.year + end.month - 1 for end in ends.as_objects())
        first -= (first - self.first_month + 1) % length
        months = range(first, last + length + 1, length)
        return np.array([ticks_of(at // 12, at % 12 + 1, ends.calendar) for at in months])
