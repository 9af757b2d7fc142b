"""Refuse to compare layers that hold different quantities, such as kelvins and metres."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from .attributes import text
from .coordinates import Coordinate
from .description import NAME, SPACING, UNITS, Description
from .unit_spellings import canonical

_MOST_LISTED = 5
_LEVEL_NAMES = ("level", "lev", "plev", "pressure", "pressure_level", "depth", "height", "altitude")

# This pairs an array's description with the indices of some of its layers, which are its 2-D
# images, such as bands or time steps. The indices may form a 2-D table. Each column of that table
# then lists layers that are compared with each other, and with that column's layers in the other
# arrays.
Layers = tuple[Description, np.ndarray]


def check_alike(groups: Sequence[Layers], advice: str, named: Collection[str] = ()) -> None:
    """Raise ValueError if the bands or time steps to be compared measure different things.

    They must agree in unit, GRIB parameter and microscope channel. `named` lists the axes that the
    user explicitly asked to reduce, and parameters or channels may differ along those. `advice` is
    added to the error message.
    """
    _check(groups, "unit", _units, f"{advice}, or convert them to one unit", canonical)
    if "parameter" not in named:
        _check(groups, "parameter", _parameters, advice)
    if not any(dim in named for array, _ in groups for dim in _channel_dims(array)):
        _check(groups, "channel", _channels, advice)


def check_same_level(groups: Sequence[Layers], reduced: Collection[str]) -> None:
    """Raise ValueError if the images to be compared lie at different vertical levels.

    A level is a height, a depth or a pressure. Levels may differ if their axis is in `reduced`, the
    names of the axes that the user asked to take the maximum over.
    """
    for name, level in groups[0][0].layer_coords.items():
        is_level = "positive" in level.attrs or text(level.attrs, "axis") == "Z"
        if (is_level or name.lower() in _LEVEL_NAMES) and not {name, *level.dims} & {*reduced}:

            def levels(array: Description, at: np.ndarray, name: str = name) -> np.ndarray:
                if name not in array.layer_coords:
                    return np.full(at.shape, "")
                values = array.per_layer(name, at)
                return np.char.mod("%.6g", values) if values.dtype.kind in "iuf" else values

            _check(groups, name, levels, f"give inputs of one {name}, or add {name} to `over`")


def _check(
    groups: Sequence[Layers],
    what: str,
    labels_of: Callable[[Description, np.ndarray], np.ndarray],
    advice: str,
    key: Callable[[str], Any] = lambda label: label or None,
) -> None:
    """Raise ValueError if the bands or time steps to be compared differ in a property.

    `what` names the property, such as "unit", and `labels_of` returns its value for each of them.
    `key` normalises those values before they are compared. It returns None for an unknown value,
    which matches any other.
    """
    tables = [labels_of(array, at).astype(object).reshape(len(at), -1) for array, at in groups]
    for column in {tuple(dict.fromkeys(labels)) for labels in np.concatenate(tables).T.tolist()}:
        kinds = [*{key(label): label for label in column if key(label) is not None}.values()]
        if kinds[1:]:
            listed = ", ".join(kinds[:_MOST_LISTED]) + ", ..." * (len(kinds) > _MOST_LISTED)
            raise ValueError(
                f"the layers differ in {what} ({listed}), so they cannot be compared; {advice}"
            )


def _units(array: Description, at: np.ndarray) -> np.ndarray:
    return array.per_layer(UNITS, at)


def _parameters(array: Description, at: np.ndarray) -> np.ndarray:
    if "parameter" in array.layer_coords and not array.coords["parameter"].is_numeric:
        return array.per_layer("parameter", at)
    return np.full(at.shape, "")


def _channel_dims(array: Description) -> list[str]:
    """Return the dimensions that hold a microscope's channels. RGB samples do not count."""
    spacings = {dim: array.coords.get(SPACING + dim) for dim in array.layer_sizes if dim != "band"}
    return [dim for dim, c in spacings.items() if c and c.attrs["type"] == "channel"]


def _channels(array: Description, at: np.ndarray) -> np.ndarray:
    """Return the microscope channel of each 2-D image of `array` whose index is in `at`.

    A channel is given by its name, or else by its number. An array without channels gives "".
    """
    for dim in _channel_dims(array):
        if NAME in array.coords:
            return array.per_layer(NAME, at)
        if array.sizes[dim] > 1:
            numbers = np.arange(1, array.sizes[dim] + 1).astype(str)
            return array.per_layer(Coordinate.of((dim,), numbers), at)
    return np.full(at.shape, "")
