"""Parse each GRIB field's grid, which GDAL does not report, and interpret GDAL's GRIB tags."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import IO, NamedTuple

import numpy as np

from ...reporting import check_length

TIME_UNITS = "seconds since 1970-01-01"
_SECONDS_IN_UNIT = {0: 60, 1: 3600, 2: 86_400, 10: 10_800, 11: 21_600, 12: 43_200, 254: 1}
# Search this far for the next message, past a bulletin's heading or padding.
_SEARCHED_BYTES = 4096
# An edition 1 message of at least this length may state its length in a larger unit than bytes.
_SCALED_LENGTH = 1 << 23
_LON_LAT, _GAUSSIAN = "longitude-latitude", "Gaussian"
_MOST_GAUSSIAN_ROWS = 16_000  # ECMWF's finest grid has this many rows.
# The names of the kinds of grid, by GRIB edition and then by template number.
_KINDS = {
    1: {0: _LON_LAT, 4: _GAUSSIAN, 10: "rotated", 14: "rotated Gaussian", 90: "space view"}
    | {1: "Mercator", 3: "Lambert", 5: "polar stereographic"}
    | dict.fromkeys([50, 60, 70, 80], "spherical harmonic"),
    2: {0: _LON_LAT, 40: _GAUSSIAN, 1: "rotated", 41: "rotated Gaussian", 90: "space view"}
    | {10: "Mercator", 12: "transverse Mercator", 20: "polar stereographic", 30: "Lambert"}
    | {31: "Albers", 140: "Lambert azimuthal"}
    | {100: "icosahedral", 101: "unstructured", 150: "HEALPix", 204: "curvilinear"}
    | dict.fromkeys([50, 51, 52, 53], "spherical harmonic"),
}
# The byte offset of the scanning mode in the grid section, by edition and then by template.
_SCANNING_AT = {
    1: dict.fromkeys([0, 1, 3, 4, 5, 10, 14, 90], 27),
    2: {0: 71, 1: 71, 40: 71, 41: 71, 10: 59, 12: 59, 20: 64, 30: 64, 31: 64, 90: 63, 140: 63},
}


class Grid(NamedTuple):
    """A field's grid definition section."""

    edition: int
    section: bytes
    # The start and end of the period that the field covers, in seconds after its reference time. It
    # is set only in GRIB edition 1.
    time_range: tuple[int, int] | None = None
    message_start: int = 0  # the offset of the field's message in the file

    @property
    def template(self) -> int:
        return self._at((5, 1), (12, 2))

    @property
    def is_reduced(self) -> bool:
        """Return whether the grid is reduced, so that its rows differ in length."""
        has_rows = self.template in _SCANNING_AT[self.edition]
        return has_rows and self._at((6, 2), (30, 4)) == (0xFFFF, 0xFFFFFFFF)[self.edition - 1]

    @property
    def kind(self) -> str:
        name = _KINDS[self.edition].get(self.template, f"template {self.template}")
        return f"reduced {name}" if self.is_reduced else name

    @property
    def is_raster(self) -> bool:
        return self.template in _SCANNING_AT[self.edition] and not self.is_reduced

    @property
    def is_gaussian(self) -> bool:
        return self.kind == _GAUSSIAN

    @property
    def runs_west(self) -> bool:
        at = _SCANNING_AT[self.edition][self.template]
        return _unsigned(self.section[at : at + 1]) >= 128

    @property
    def is_cropped_view(self) -> bool:
        """Return True if the grid is a geostationary satellite's image of part of the Earth's disc.

        GDAL would georeference such an image wrongly, as if it covered the full disc.
        """
        return self.template == 90 and self._at((34, 4), (72, 8)) != 0

    @property
    def corners(self) -> tuple[float, ...] | None:
        """Return (first lat, first lon, last lat, last lon), or None for a projected grid."""
        if self.kind not in (_LON_LAT, _GAUSSIAN):
            return None
        if self.edition == 1:
            return tuple(_signed(self.section[at : at + 3]) / 1e3 for at in (10, 13, 17, 20))
        angle, parts = _unsigned(self.section[38:42]), _unsigned(self.section[42:46])
        unit = angle / parts if 0 < angle < 0xFFFFFFFF and parts else 1e-6
        return tuple(_signed(self.section[at : at + 4]) * unit for at in (46, 50, 55, 59))

    @property
    def identity(self) -> object:
        """Return a key that is equal for equal grids, ignoring vertical levels and wind flags."""
        if self.is_raster and (corners := self.corners):
            size = self._at((6, 2), (30, 4)), self._at((8, 2), (34, 4))
            return self.kind, size, *(round(degrees % 360, 2) for degrees in corners)
        if self.edition == 1:
            end = self.section[4] - 1 if self.section[3] else None
            return (self.section[5:16] + self.section[17:end]).rstrip(b"\0")
        winds = 54 if self.template in (1, 41) else 46
        return self.section[12:winds] + self.section[winds + 1 :]

    def longitudes(self, count: int) -> np.ndarray:
        """Return the longitudes of the grid's `count` columns, from west to east."""
        _, first, _, last = self.corners or (np.nan,) * 4
        west, east = (last, first) if self.runs_west else (first, last)
        span = east - west if east > west else east - west + 360
        return np.linspace(west, west + span, count)

    def latitudes(self, count: int) -> np.ndarray | None:
        """Return the latitudes of the `count` rows from the north, or None if `count` is wrong."""
        first, _, last, _ = self.corners or (np.nan,) * 4
        north, south = max(first, last), min(first, last)
        if not self.is_gaussian:
            return np.linspace(north, south, count)
        half = self._at((25, 2), (67, 4))
        if not 0 < half <= _MOST_GAUSSIAN_ROWS // 2:
            return None
        # The file's first and last latitudes are rounded. So accept Gaussian latitudes that lie
        # beyond them by `slack` degrees, which is less than a quarter of the row spacing.
        every, slack = gaussian_latitudes(2 * half), 20 / half
        rows = every[(south - slack < every) & (every < north + slack)]
        return rows if len(rows) == count else None

    def _at(self, *places: tuple[int, int]) -> int:
        """Read an unsigned integer from the bytes of the grid definition section.

        `places` holds two (byte offset, length) pairs: one for GRIB edition 1, and one for 2.
        """
        start, length = places[self.edition - 1]
        return _unsigned(self.section[start : start + length])


def gaussian_latitudes(count: int) -> np.ndarray:
    """Return Gaussian latitudes from the north, as Legendre roots found by Newton's method.

    NumPy's `leggauss` solves a dense eigenproblem, which takes seconds for a modern grid.
    """
    polynomial = np.polynomial.Legendre.basis(count)
    slope = polynomial.deriv()
    sines = np.cos(np.pi * (np.arange(count) + 0.75) / (count + 0.5))
    for _ in range(3):
        sines -= polynomial(sines) / slope(sines)
    return np.degrees(np.arcsin(sines))


def is_at_start(head: bytes) -> bool:
    """Return whether a file's first bytes are GRIB, perhaps after a bulletin's text heading."""
    return re.match(rb"[\0-\4\n\r -~]{0,1024}?GRIB...[\1\2]", head, re.DOTALL) is not None


def grids(file: IO[bytes]) -> Iterator[Grid | None]:
    """Yield the grid of each field in a GRIB file, or None if a field does not define it."""
    start, size = 0, file.seek(0, os.SEEK_END)
    while True:
        file.seek(start)
        head = file.read(_SEARCHED_BYTES)
        if not (found := re.search(rb"GRIB...[\1\2].{8}", head, re.DOTALL)):
            return
        start, head = start + found.start(), found[0]
        length = _unsigned(head[4:7] if head[7] == 1 else head[8:16])
        # Refuse a truncated file, whose last message GDAL would silently drop. A very long edition
        # 1 message cannot be checked, since its stated length may not be in bytes.
        if head[7] == 2 or length < _SCALED_LENGTH:
            check_length(size, start + length)
        if head[7] == 1:
            file.seek(start + 8)
            product = file.read(21)
            file.seek(start + 8 + _unsigned(head[8:11]))
            section = file.read(42)
            yield (
                Grid(1, section[: _unsigned(section[:3])], _time_range(product), start)
                if head[15] & 128
                else None
            )
        else:
            yield from _grids_of_message(file, start, start + length - 4)
        start += max(length, len(head))


def _time_range(product: bytes) -> tuple[int, int] | None:
    """Return the seconds from the reference time to the ends of an interval, in edition 1."""
    unit, first, last, kind = product[17:21].ljust(4, b"\0")
    seconds = _SECONDS_IN_UNIT.get(unit)
    return (first * seconds, last * seconds) if seconds and 2 <= kind <= 5 else None


def _grids_of_message(file: IO[bytes], first: int, end: int) -> Iterator[Grid | None]:
    grid, start = None, first + 16
    while start < end:
        file.seek(start)
        head = file.read(128)
        if len(head) < 5 or (length := _unsigned(head[:4])) < 5:
            return
        if head[4] == 3:
            grid = Grid(2, head[:length], message_start=first)
        elif head[4] == 7:
            yield grid
        start += length


def valid_time(tags: Mapping[str, str]) -> int | None:
    """Return a field's valid time in seconds since 1970 from GDAL's tags, or None."""
    for key in ("GRIB_VALID_TIME", "GRIB_REF_TIME"):  # A satellite image has only a reference time.
        if (found := re.match(r" *(-?\d{1,10})\b", tags.get(key, ""))) and int(found[1]):
            return int(found[1])
    return 0 if tags.get("GRIB_REF_TIME") == "0" else None


def interval(tags: Mapping[str, str], grid: Grid | None) -> list[int | None]:
    """Return the start and the end of the time that a field covers, which may be equal."""
    end, reference = valid_time(tags), valid_time({"GRIB_REF_TIME": tags.get("GRIB_REF_TIME", "")})
    if end is None or reference is None:
        return [end, end]
    if grid and grid.time_range:
        return [reference + seconds for seconds in grid.time_range]
    lead = re.match(r" *-?\d+", tags.get("GRIB_FORECAST_SECONDS", ""))
    # In GRIB edition 2, the reference time plus the forecast time is the start of the period that a
    # field covers. GDAL gives the tag below only to fields of that edition.
    is_edition_2 = "GRIB_PDS_PDTN" in tags
    return [min(reference + int(lead[0]), end) if lead and is_edition_2 else end, end]


def unit(tags: Mapping[str, str]) -> str | None:
    name = tags.get("GRIB_UNIT", "").strip("[]")
    return None if name in ("", "-", "unknown") else {"C": "degC"}.get(name, name)


def layer_name(tags: Mapping[str, str]) -> str:
    """Name a field by time, level and parameter, as in "2020-07-01T12:00:00 85000-ISBL TMP"."""
    seconds = valid_time(tags)
    date = "" if seconds is None else (datetime(1970, 1, 1) + timedelta(0, seconds)).isoformat()
    return " ".join(filter(None, [date, tags.get("GRIB_SHORT_NAME"), tags.get("GRIB_ELEMENT")]))


def _unsigned(data: bytes) -> int:
    return int.from_bytes(data, "big")


def _signed(data: bytes) -> int:
    """Decode a GRIB signed integer, whose first bit is the sign and the rest the magnitude."""
    sign = 1 << 8 * len(data) - 1
    return sign - _unsigned(data) if _unsigned(data) & sign else _unsigned(data)
