"""Tell whether two spellings, such as "m/s" and "metres per second", are the same unit."""

from __future__ import annotations

import re
from collections import Counter
from functools import lru_cache

from . import units

_UNSTATED = ("", "-", "none", "n/a", "na", "unknown", "undefined")
_DEGREE = r"(?:°|º|deg(?:ree)?s?)[ _.]*"
# Temperature units are replaced first, because their spellings may contain spaces.
_TEMPERATURES = {
    re.compile(rf"(?i)(?:{_DEGREE})?kelvins?|{_DEGREE}k\b"): "K",
    re.compile(rf"(?i)(?:{_DEGREE})?(?:celsius|centigrade)|{_DEGREE}c\b|^c$|℃"): "degC",
    re.compile(rf"(?i)(?:{_DEGREE})?fahrenheit|{_DEGREE}f\b|^f$|℉"): "degF",
}
_NAMES = {
    "k": "K",
    "s|sec|second": "s",
    "min|minute": "min",
    "h|hr|hour": "h",
    "d|day": "d",
    "mon|month": "month",
    "a|y|yr|year": "year",
    "kg|kilogram": "kg",
    "g|gram": "g",
    "pa|pascal": "Pa",
    "hpa|hectopascal|mb|mbar|millibar": "hPa",
    "w|watt": "W",
    "j|joule": "J",
    "db|decibel": "dB",
    "%|percent|percentage|pct": "%",
    "kt|kn|knot": "knot",
    "1|unitless|dimensionless|fraction": "",
}
_SUPERSCRIPTS = str.maketrans("⁻¹²³⁴−", "-1234-")
_FACTOR = re.compile(r"(/?)\s*(\(|\)|[^\W\d]+|%|\d+(?:\.\d+)?(?:e-?\d+)?)\^?([-+]?\d+)?")


@lru_cache(256)
def canonical(spelling: str) -> frozenset[tuple[object, int]] | None:
    """Return a key that is equal for all spellings of a unit, or None if no unit is stated."""
    text = spelling.strip().strip("[]")
    if text.lower() in _UNSTATED:
        return None
    if length := units.parse(text):
        return frozenset([(length, 1)])
    for pattern, symbol in _TEMPERATURES.items():
        text = pattern.sub(symbol, text)
    text = re.sub(r"(?i)\bper\b", "/", text.replace("**", "^").replace("_", " "))
    text = text.translate(_SUPERSCRIPTS)
    powers: Counter[object] = Counter()
    signs = [1]  # This stack holds the sign of the exponents inside each open bracket.
    for slash, name, power in _FACTOR.findall(text):
        sign = -signs[-1] if slash else signs[-1]
        if name in "()":
            signs = [*signs, sign] if name == "(" else signs[:-1] or [1]
        elif factor := _symbol(name):
            powers[factor] += sign * int(power or 1)
    return frozenset((symbol, power) for symbol, power in powers.items() if power)


def _symbol(name: str) -> object:
    for pattern, symbol in _NAMES.items():
        if re.fullmatch(f"({pattern}){'s?' * (len(name) > 2)}", name.lower()):
            return symbol
    return units.parse(name) or (name.lower() if len(name) > 2 else name)
