"""Hold the features of a vector file as their shapes, and a column for each attribute."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Layer(NamedTuple):
    crs: str
    shapes: np.ndarray  # shapely geometries, with None for a feature that has none
    # a column for each attribute, masked where it is null; text is held as objects
    attributes: dict[str, np.ndarray]


def column_of(values: Sequence[Any]) -> np.ndarray:
    """Make a column of one dtype. None is masked, and a mixture of kinds becomes text."""
    is_null = np.array([value is None for value in values], bool)
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {str} and not is_null.any():
        return np.array(values, object)
    fits = int not in kinds or all(abs(v) < 2**63 for v in values if type(v) is int)
    if kinds and fits and (kinds == {bool} or kinds <= {int, float}):
        dtype = bool if bool in kinds else float if float in kinds else np.int64
        return np.ma.MaskedArray([value or 0 for value in values], is_null, dtype)
    return np.ma.MaskedArray(np.array(list(map(_as_text, values)), object), is_null)


def _as_text(value: Any) -> str:
    if isinstance(value, str | bytes | None):
        return value.hex() if isinstance(value, bytes) else value or ""
    plain = value.tolist() if isinstance(value, np.ndarray) else value
    return json.dumps(plain, ensure_ascii=False) if isinstance(plain, list | dict) else str(plain)


def all_attributes(layers: Sequence[Layer]) -> dict[str, np.ndarray]:
    """Join the attributes of several layers. A layer that lacks one has it masked."""
    if len(layers) == 1:
        return layers[0].attributes
    names = dict.fromkeys(name for layer in layers for name in layer.attributes)
    blanks = [np.full(len(layer.shapes), None) for layer in layers]
    pairs = list(zip(layers, blanks, strict=True))
    return {
        name: column_of(
            [v for one, blank in pairs for v in one.attributes.get(name, blank).tolist()]
        )
        for name in names
    }
