"""Lengths and angles in their usual spellings: "km", "100 km", "microradian", "degrees_north"."""

from __future__ import annotations

import math
import re
from functools import lru_cache
from typing import NamedTuple

from .attributes import Attributes, text


class Unit(NamedTuple):
    size: float  # in metres or degrees; negative for degrees west or south
    is_angle: bool = False
    direction: str | None = None  # "y" for degrees north, "x" for degrees east

    @property
    def spelled(self) -> str:
        name = "degrees" if self.is_angle else "m"
        return name if self.size == 1 else f"{self.size!r} {name}"


_METRE, _RADIAN = Unit(1.0), Unit(180 / math.pi, True)
# The keys are patterns for unit names in lower case, in the singular, and without spaces or
# underscores.
_NAMES = {
    "m|meter|metre": _METRE,
    "micron": Unit(1e-6),
    "å|angstrom|ångström": Unit(1e-10),
    "(international)?(ft|foot|feet)": Unit(0.3048),
    "(us|survey|ussurvey)(ft|foot|feet)|(ft|foot|feet)us": Unit(1200 / 3937),
    "in|inch|inche": Unit(0.0254),
    "yd|yard": Unit(0.9144),
    "mi|(international|statute)?mile": Unit(1609.344),
    "nmi|nmile|nauticalmile": Unit(1852.0),
    "rad|radian": _RADIAN,
    "°|(arc|angular|decimal)?deg(ree)?": Unit(1.0, True),
    "(arc|angular)min(ute)?": Unit(1 / 60, True),
    "(arc|angular)sec(ond)?": Unit(1 / 3600, True),
    "grad|grade|gon": Unit(0.9, True),
}
_PREFIXES = {
    "k|kilo": 1e3,
    "h|hecto": 1e2,
    "da|de[ck]a": 1e1,
    "d|deci": 1e-1,
    "c|centi": 1e-2,
    "m|milli": 1e-3,
    "u|µ|μ|micro": 1e-6,
    "n|nano": 1e-9,
    "p|pico": 1e-12,
    "mega": 1e6,
}
_CASE_MATTERS = {"Mm": Unit(1e6), "NM": Unit(1852.0)}
_SIDES = {
    "n|north|lat|latitude": Unit(1.0, True, "y"),
    "e|east|lon|long|longitude": Unit(1.0, True, "x"),
    "south": Unit(-1.0, True, "y"),
    "w|west": Unit(-1.0, True, "x"),
}
_NUMBER = r"10(?:\^|\*\*|(?=[-+]))[-+]?\d\d?|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_WITH_FACTORS = re.compile(rf"(?:({_NUMBER})[ *.×]*)?(.*?)(?: *([*/]) *({_NUMBER}))?", re.DOTALL)


def of(attrs: Attributes) -> Unit | None:
    return parse(text(attrs, "units"))


def in_degrees(attrs: Attributes) -> float:
    """Return the factor that turns a latitude or longitude into degrees north or east."""
    unit = of(attrs)
    return 1.0 if unit is None else unit.size


@lru_cache(256)
def parse(spelling: str) -> Unit | None:
    """Parse a unit of length or angle. Return None for any other unit."""
    found = _WITH_FACTORS.fullmatch(spelling.strip())
    assert found
    before, spelling, operator, after = found.groups("1")
    first, last = (float(re.sub(r"^10(\^|\*\*|(?=[-+]))", "1e", n)) for n in (before, after))
    factor = first / last if operator == "/" and last else first * last
    unit = _CASE_MATTERS.get(spelling) or _named(re.sub(r"[-_ ().]", "", spelling.lower()))
    return unit._replace(size=unit.size * factor) if unit and 0 < factor < math.inf else None


def _named(name: str) -> Unit | None:
    for side, unit in _SIDES.items():
        if re.fullmatch(f"(°|(decimal)?deg(ree)?s?)({side})", name):
            return unit
    for pattern, unit in _NAMES.items():
        # Short symbols take no plural, since "ms" means milliseconds and not metres.
        plural = "s?" if len(name) > 2 else ""
        if re.fullmatch(f"({pattern}){plural}", name):
            return unit
        for prefix, factor in _PREFIXES.items() if unit in (_METRE, _RADIAN) else ():
            if re.fullmatch(f"({prefix})({pattern}){plural}", name):
                return unit._replace(size=unit.size * factor)
    return None
