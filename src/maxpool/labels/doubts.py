"""Detect attributes that seem to declare a scale, an offset or a nodata value in a nonstandard way.

maxpool cannot apply those with certainty: some producers multiply by their `ScaleFactor` and others
divide, and some subtract the offset first. So a job that needs physical values is refused until the
user passes `scale` or `offset`. A job can still take maxima of the stored values, and it then
copies the attributes to any output whose format can hold them.
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

from . import missing
from .attributes import Attributes, number, numbers, plain_name

_SCALE = re.compile(
    r"(data|value|calibration|radiance|reflectance)?scal(e|ing)factors?|slope|(radiance|reflectance)scales"
)
# An attribute with one of these names may hold a scale factor for the stored values, but it may
# just as well hold the size of a pixel.
_BARE_SCALE = re.compile(r"scale|scaling|multiplier")
_OFFSET = re.compile(r"(data|value|calibration|radiance|reflectance|scaling)?offsets?")
# An attribute with one of these names is always taken for an offset of the stored values. One that
# matches `_OFFSET` is taken for that only if there is a scale attribute too.
_LONE_OFFSET = re.compile(r"addoffset|intercept")
_FLAG = re.compile(r"(?!has|is|qa).*(missing(data|value)|fillvalue|nodata(value)?|outofimage)")
_COUNT = re.compile(r"count|num|percent|pct|fraction")
_FORMULA_NAME = re.compile(r"formula|equation|conversion|calibration|scaling")
_PRODUCT = re.compile(r"\d\)?\s*\*\s*\(?[a-z]|[a-z)]\s*[*/]\s*\(?-?\.?\d", re.IGNORECASE)
_STORED_VALUE = re.compile(r"\b(DN|PV|(raw|stored|pixel)[ _]value)\b")
_TERM = re.compile(r"[\w)](?<!\de)\s*[-+][-+\s(]*[\d.]*[1-9]|[1-9][\d.]*\s*[-+]", re.IGNORECASE)
_NEGATIVE_FACTOR = re.compile(r"(?<!\de)(^|[=(]|[\d.]\s*)\s*-\s*[\d.]+\s*\*|[*/]\s*\(?-")
_LONGEST_FORMULA = 300
_HDF4_MARK = "calibrated_nt"


class Doubts(NamedTuple):
    """The attributes of a file that seem to declare a scale, an offset or a missing value."""

    file: str = ""
    packing: Attributes = {}  # the attributes that may declare a scale or an offset
    needs: tuple[str, ...] = ()  # the arguments that the user must give: "scale", "offset" or both
    flags: Attributes = {}  # the attributes that may declare a nodata value
    may_reverse: bool = False  # True if a larger stored value may be a smaller physical one
    can_be_carried: bool = True  # False if copying these attributes to an output would be wrong

    def refusal(self) -> ValueError:
        quoted = (f"{key} = {value}" for key, value in {**self.packing, **self.flags}.items())
        arguments = " and ".join(
            f"`{name}`" for name in self.needs + ("nodata",) * bool(self.flags)
        )
        formula = " (physical value = stored value * scale + offset)" * bool(self.needs)
        choice = " (the value that means missing, or 'none' if no value does)" * bool(self.flags)
        return ValueError(
            f"{self.file} has {', '.join(quoted)}, which maxpool cannot apply with certainty; "
            f"give {arguments}{choice}{formula}"
        )

    def without_packing(self) -> Doubts:
        return Doubts(self.file, flags=self.flags)


def doubts_about(
    file: str,
    dtype: np.dtype,
    own: Attributes,
    nearby: Attributes,
    applied: tuple[float, float],
    has_nodata: bool,
) -> Doubts:
    """Find scale, offset and nodata attributes that the reader has not applied.

    `own` holds the array's attributes, and `nearby` those of its file and groups. `applied` is the
    scale and offset that the reader has understood.
    """
    is_integer, every = dtype.kind in "iu", {**nearby, **own}
    if applied != (1, 0):
        doubts = _of_hdf4(every, *applied)
    else:
        # For an array of floats, ignore scale factors among the attributes of its file and groups.
        # Those are probably meant for the file's integer arrays.
        doubts = _of_factors(every if is_integer else own, own, is_integer)
    if is_integer and applied == (1, 0) and not doubts.needs:
        doubts = _of_formula(every)
    return doubts._replace(file=file, flags={} if has_nodata else _flags(every, dtype))


def _of_hdf4(attrs: Attributes, scale: float, offset: float) -> Doubts:
    """Return the scale and offset attributes of an HDF4 array as doubtful, if they are ambiguous.

    HDF4 defines the physical value as scale * (stored - offset). But some products mean the CF
    conventions' stored * scale + offset, and others divide by the scale.
    """
    is_read_as_cf = offset != 0 and offset == number(attrs, "add_offset")
    if _HDF4_MARK not in attrs or not (is_read_as_cf or scale > 1):
        return Doubts()
    quoted = {key: attrs[key] for key in ("scale_factor", "add_offset", _HDF4_MARK) if key in attrs}
    needs = ("scale",) * (scale != 1) + ("offset",) * (offset != 0)
    return Doubts(packing=quoted, needs=needs, may_reverse=scale < 0, can_be_carried=False)


def _of_factors(attrs: Attributes, own: Attributes, is_integer: bool) -> Doubts:
    def named(pattern: re.Pattern[str]) -> dict[Any, list[Any]]:
        matching = {key: numbers(attrs, key) for key in attrs if pattern.fullmatch(plain_name(key))}
        return {key: values for key, values in matching.items() if values}

    scales = named(_SCALE)
    for key, values in named(_BARE_SCALE).items() if is_integer else ():
        if len(values) == 1 and (key in own or abs(values[0]) < 1):
            scales[key] = values
    offsets = named(_LONE_OFFSET) | (named(_OFFSET) if scales else {})
    needs = ("scale",) * any(set(values) - {0, 1} for values in scales.values())
    needs += ("offset",) * any(map(any, offsets.values()))
    return Doubts(
        packing={key: attrs[key] for key in scales | offsets if needs},
        needs=needs,
        may_reverse=any(min(values) < 0 for values in scales.values()),
        can_be_carried=all(len(set(values)) == 1 for values in (scales | offsets).values()),
    )


def _of_formula(attrs: Attributes) -> Doubts:
    """Look for an attribute that gives the packing as a formula, such as "GEO=0.5*PV-32"."""
    for key, text in attrs.items():
        name = plain_name(key)
        if not isinstance(text, str) or len(text) > _LONGEST_FORMULA or name == "history":
            continue
        if (_FORMULA_NAME.search(name) or _STORED_VALUE.search(text)) and _PRODUCT.search(text):
            needs = ("scale", "offset") if _TERM.search(text) else ("scale",)
            may_reverse = bool(_NEGATIVE_FACTOR.search(text))
            return Doubts(packing={key: text}, needs=needs, may_reverse=may_reverse)
    return Doubts()


def _flags(attrs: Attributes, dtype: np.dtype) -> dict[Any, Any]:
    return {
        key: value
        for key in attrs
        if _FLAG.fullmatch(name := plain_name(key)) and not _COUNT.search(name)
        for value in missing.Missing.of({"_FillValue": attrs[key]}, dtype).flags[:1]
        if value == value
    }
