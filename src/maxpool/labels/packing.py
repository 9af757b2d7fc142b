"""How stored numbers stand for physical ones: a scale, an offset, and a sign."""

from __future__ import annotations

from typing import Any

import numpy as np

from .attributes import Attributes, number, text

FACTORS = ("scale_factor", "add_offset")
ATTRIBUTES = (*FACTORS, "_Unsigned")
_ODIM_NAMES = {"gain": "scale_factor", "offset": "add_offset"}


def scale_and_offset(attrs: Attributes) -> tuple[float, float]:
    return float(number(attrs, "scale_factor", 1)), float(number(attrs, "add_offset", 0))


def is_packed(attrs: Attributes) -> bool:
    return "scale_factor" in attrs or "add_offset" in attrs


def unpacked(values: Any, attrs: Attributes, dtype: np.dtype) -> np.ndarray:
    """Apply the scale and offset in `attrs` in `dtype`, with the same rounding as xarray."""
    result = np.array(values, dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        for key, apply in (("scale_factor", np.multiply), ("add_offset", np.add)):
            if number(attrs, key) is not None:
                # Keep the attribute's dtype, since a float32 factor rounds unlike a float64 one.
                given = np.asarray(attrs[key])
                factor = given.flat[0] if given.dtype.kind == "f" else number(attrs, key)
                apply(result, attrs[key] if type(attrs[key]) is float else factor, out=result)
    return result


def meant_type(stored: np.dtype, attrs: Attributes) -> np.dtype:
    """Return the dtype that `_Unsigned` declares, since classic NetCDF has only signed integers."""
    kind = {"true": "u", "false": "i"}.get(text(attrs, "_Unsigned").lower())
    return np.dtype(f"{kind}{stored.itemsize}") if kind and stored.kind in "iu" else stored


def with_cf_names(attrs: Attributes, *, is_odim: bool = False) -> dict[Any, Any]:
    """Rename weather radar attributes `gain` and `offset` to CF's `scale_factor` and `add_offset`.

    Other data keeps them, since there `gain` may mean something else, such as a camera setting.
    """
    if not (is_odim or "undetect" in attrs) or any(key in attrs for key in _ODIM_NAMES.values()):
        return dict(attrs)
    packing = {new: number(attrs, old) for old, new in _ODIM_NAMES.items()}
    others = {key: value for key, value in attrs.items() if key not in _ODIM_NAMES}
    return others | {key: float(value) for key, value in packing.items() if value is not None}
