"""ODIM, the weather radars' HDF5 layout: a `what` group beside or above an array describes it."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from typing import Any

from .attributes import Attributes, number

_ARRAY = re.compile(r"dataset\d+/((data|quality)\d+/){0,2}data")
_KEYS = ("quantity", "gain", "offset", "nodata", "undetect")
_PACKING = {"gain": "scale_factor", "offset": "add_offset"}


def is_array(path: str) -> bool:
    """Known by its path, since many files do not name their convention."""
    return _ARRAY.fullmatch(path) is not None


def attributes(path: str, groups: Mapping[str, Attributes]) -> dict[str, Any]:
    """What the `what` groups say of the array at `path`. The nearest one counts."""
    group, found = posixpath.dirname(path), dict[str, Any]()
    while True:
        what = groups.get(posixpath.join(group, "what"), {})
        found = {key: what[key] for key in _KEYS if key in what} | found
        if not group or "quality" in group:  # a quality field is not packed like its quantity
            return found
        group = posixpath.dirname(group)


def with_cf_packing(attrs: Attributes, *, is_odim: bool = False) -> dict[Any, Any]:
    """`gain` and `offset` under CF's names. Only ODIM's count: a camera has a gain too."""
    if not (is_odim or "undetect" in attrs) or any(key in attrs for key in _PACKING.values()):
        return dict(attrs)
    packing = {new: number(attrs, old) for old, new in _PACKING.items()}
    others = {key: value for key, value in attrs.items() if key not in _PACKING}
    return others | {key: float(value) for key, value in packing.items() if value is not None}
