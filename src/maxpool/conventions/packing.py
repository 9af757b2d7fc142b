"""How stored numbers stand for physical ones: a scale, an offset, and a sign."""

from __future__ import annotations

import numpy as np

from .attributes import Attributes, number, text

ATTRIBUTES = ("scale_factor", "add_offset", "_Unsigned")


def scale_and_offset(attrs: Attributes) -> tuple[float, float]:
    return float(number(attrs, "scale_factor", 1)), float(number(attrs, "add_offset", 0))


def is_packed(attrs: Attributes) -> bool:
    return "scale_factor" in attrs or "add_offset" in attrs


def meant_type(stored: np.dtype, attrs: Attributes) -> np.dtype:
    """The type that the bits are meant as. Classic NetCDF has signed integers only."""
    kind = {"true": "u", "false": "i"}.get(text(attrs, "_Unsigned").lower())
    return np.dtype(f"{kind}{stored.itemsize}") if kind and stored.kind in "iu" else stored
