"""Read metadata attributes as numbers or text, whatever type the file stores them in."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

Attributes = Mapping[Any, Any]


class NotUnderstood(ValueError):
    """Metadata that cannot be used. The message is worded to follow "FILE has" in a note."""


def numbers(attrs: Attributes, key: str) -> list[Any]:
    """Return an attribute as a list of Python numbers, which is empty if it holds none."""
    items = np.ravel(np.asarray(attrs.get(key, ()), object)).tolist()
    items = [item.item() if isinstance(item, np.generic) else item for item in items]
    try:
        return [item if isinstance(item, int | float) else float(item) for item in items]
    except (TypeError, ValueError):
        return []


def number(attrs: Attributes, key: str, default: Any = None) -> Any:
    found = numbers(attrs, key)
    return found[0] if len(found) == 1 else default


def text(attrs: Attributes, key: str) -> str:
    value = attrs.get(key)
    return value.strip() if isinstance(value, str) else ""


def plain_name(key: Any) -> str:
    """Spell a name without case or separators, so that `_FillValue` equals "fill value"."""
    return re.sub("[^a-z0-9]", "", str(key).lower())


def without(attrs: Attributes, keys: Collection[Any]) -> dict[Any, Any]:
    return {key: value for key, value in attrs.items() if key not in keys}


def agreed(mappings: Sequence[Attributes]) -> dict[Any, Any]:
    """Return the items that are equal in all `mappings`, recursing into nested mappings."""
    result = {}
    for key, value in mappings[0].items():
        if all(key in mapping for mapping in mappings):
            values = [mapping[key] for mapping in mappings]
            if all(isinstance(each, Mapping) for each in values):
                result[key] = agreed(values)
            elif all(each is value or _is_equal(each, value) for each in values):
                result[key] = value
    return result


def _is_equal(one: Any, other: Any) -> bool:
    """Compare two attribute values by repr, so that arrays compare whole and NaN equals NaN."""
    if isinstance(one, str) or isinstance(other, str):
        return type(one) is type(other) and one == other
    return repr(np.asarray(one, object).tolist()) == repr(np.asarray(other, object).tolist())
