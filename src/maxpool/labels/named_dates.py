"""Find a date in text: in a file's path, or in the name of a band."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

# Only the years 1800 to 2199 are recognised, so that other numbers are not taken for dates.
_YEAR = r"(?:1[89]|2[01])\d\d"
_MARK = r"[^\da-zA-Z]"
_DATE = re.compile(
    rf"""(?<!\d) (?P<year>{_YEAR}) (?:
        (?:{_MARK}|m) (?P<month>\d\d) (?:{_MARK}|d)? (?P<day>\d\d) (?!\d)
      | (?:{_MARK}|d|doy) (?P<nth>\d\d\d) (?![\da-su-zA-SU-Z])
      | (?P<run>\d{{3,}})
    )""",
    re.VERBOSE,
)
_CLOCK = re.compile(
    rf"(?:[Tt]|{_MARK}[TtS]?)(\d\d)(?:([-:.h_]?)(\d\d)(?:(?:\2|m)(\d\d))?)?(?:[Zzhs]|UTC)?(?![^\W_])"
)
# These satellite products have several dates in their names, such as the processing date. Each
# named group captures the acquisition time.
_PRODUCTS = re.compile(
    r"""(?<![^\W_]) (?:
        L[COTEM]0\d_L\w{3}_\d{6}_ (?P<landsat>\d{8})
      | L[COTEM]0\d_(?:CU|AK|HI)_\d{6}_ (?P<landsat_tile>\d{8})
      | L[COTEM]\d{7} (?P<landsat_scene>\d{7}) [A-Z]{3}
      | S[1-6][A-DP][-_] [-\w]*? (?P<sentinel>\d{8}T\d{6})
      | A (?P<modis>\d{7} (?:\.\d{4}(?!\d))? ) \.
      | G\d\d_s (?P<goes>\d{13}) \d
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_CODES = {"Y": r"\d{4}", "y": r"\d\d", "j": r"\d{1,3}", "f": r"\d{1,6}", "%": "%"}
_CODES |= dict.fromkeys("mdHIMS", r"\d\d?") | {
    "b": "[A-Za-z]{3}",
    "B": "[A-Za-z]+",
    "p": "[APap][Mm]",
}
_ADVICE = "give the date's pattern with `dates`, as in `dates='tmax_%Y-%m'`"


class NoDateError(ValueError):
    """Raised if a path holds no date at all. That is common, so callers need not report it."""


def checked_pattern(pattern: object) -> str | None:
    """Validate and return the user's `dates` option, a strftime pattern that must have a year."""
    if pattern is None:
        return None
    codes = set(re.findall("%(.?)", pattern)) if isinstance(pattern, str) else set()
    if not (isinstance(pattern, str) and codes & {"Y", "y"} and codes <= _CODES.keys()):
        known = " ".join(f"%{code}" for code in _CODES)
        raise ValueError(f"`dates` is {pattern!r}; it needs a year, and may use the codes {known}")
    return pattern


def date_in_path(file: str, pattern: str | None = None) -> datetime:
    """Return the date in a file's name, or else in its folders. `pattern` is a strftime pattern."""
    path = re.sub(r"^\w+://[^/]*|\?.*", "", file) if "://" in file else file
    path = path.replace("\\", "/").rstrip("/")
    for part in (path.rpartition("/")[2], path):
        try:
            moment = _only(_by_pattern(part, pattern)) if pattern else _date_in(part)
        except ValueError as error:
            raise ValueError(
                f"{file} has no time of its own, and its path {error}; {_ADVICE}"
            ) from None
        if moment:
            return moment
    if pattern:
        raise ValueError(f"`dates={pattern!r}` matches no date in {file}")
    raise NoDateError(
        f"{file} has no time of its own, nor a date in its path such as 2024-06-30; {_ADVICE}"
    )


def dates_in_names(names: Sequence[str]) -> list[datetime]:
    """Return the date in each name, or an empty list unless every name has exactly one."""
    moments = []
    with suppress(ValueError):
        for name in names:
            if (moment := _date_in(name)) is None:
                break
            moments.append(moment)
    return moments if len(moments) == len(names) else []


def _date_in(name: str) -> datetime | None:
    if products := [next(filter(None, found.groups())) for found in _PRODUCTS.finditer(name)]:
        with suppress(ValueError):
            return _of_digits(re.sub(r"\D", "", products[-1]))
    moments = []
    matches = [(match, moment) for match in _DATE.finditer(name) if (moment := _of_match(match))]
    ends = [match.start() for match, _ in matches[1:]] + [len(name)]
    for (match, moment), end in zip(matches, ends, strict=False):
        if len(match["run"] or "") < 5 and (clock := _CLOCK.match(name[:end], match.end())):
            with suppress(ValueError):
                hour, minute, second = (int(clock[group] or 0) for group in (1, 3, 4))
                moment = moment.replace(hour=hour, minute=minute, second=second)
        moments.append(moment)
    whole = {match[0] for match, _ in matches if len(match[0]) % 2 == 0}
    for run in set(re.findall(r"\d{9,}", name)) - whole:
        hidden = (_of_match(_DATE.fullmatch(run[at : at + 8])) for at in range(len(run) - 7))
        if any(hidden):
            raise ValueError(f"may hide a date in the digits {run}")
    return _only(moments)


def _of_match(match: re.Match[str] | None) -> datetime | None:
    with suppress(ValueError):
        return _of_digits("".join(filter(None, match.groups()))) if match else None
    return None


def _of_digits(digits: str) -> datetime:
    """Parse digits of the form YYYYMMDD or YYYYDDD, optionally followed by a time of day."""
    length = 7 if len(digits) % 2 else 8
    year, clock = int(digits[:4]), digits[length:]
    if length == 8:
        day = datetime(year, int(digits[4:6]), int(digits[6:8]))
    elif (day := datetime(year, 1, 1) + timedelta(int(digits[4:7]) - 1)).year != year:
        raise ValueError("the year has no such day")
    if len(clock) > 6 or (length, len(clock)) == (7, 2):
        raise ValueError("the digits run on")
    hour, minute, second = (int(clock[at : at + 2] or 0) for at in (0, 2, 4))
    return day.replace(hour=hour, minute=minute, second=second)


def _by_pattern(text: str, pattern: str) -> list[datetime]:
    """Return the dates in `text` that match the strftime `pattern`.

    A match that starts or ends in the middle of a longer string of digits counts only if there is
    no better match.
    """
    pattern = pattern.replace("\\", "/")
    pieces = re.split("%(.)", pattern)
    regex = "".join(
        _CODES[piece] if at % 2 else re.escape(piece) for at, piece in enumerate(pieces)
    )

    def moments(guarded: str) -> Iterator[datetime]:
        for match in re.finditer(f"(?=({guarded}))", text):
            with suppress(ValueError):
                yield datetime.strptime(match[1], pattern)

    edge = r"(?!(?<=\d)\d)"  # This matches anywhere except between two digits.
    return [*moments(edge + regex + edge)] or [*moments(edge + regex)] or [*moments(regex)]


def _only(moments: Sequence[datetime]) -> datetime | None:
    """Return the first of `moments`, or None. Raise ValueError if they fall on different days."""
    days = [str(day) for day in dict.fromkeys(moment.date() for moment in moments)]
    if days[1:]:
        raise ValueError(f"could mean {' or '.join(days)}")
    return moments[0] if moments else None
