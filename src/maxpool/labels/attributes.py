"""Attributes as numbers and text, however their container spells them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

Attributes = Mapping[Any, Any]


class NotUnderstood(ValueError):
    """Metadata that cannot be used. The message completes a note that begins "NAME has"."""


def numbers(attrs: Attributes, key: str) -> list[Any]:
    """The attribute as Python's ints and floats; empty if it is absent or holds anything else."""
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
