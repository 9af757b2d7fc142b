"""Whether the inputs of a composite belong together, and notes where they may not."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ...formats.metadata import Coordinate
from ...labels import dates
from ...labels.attributes import text
from ...reporting import Note
from ...sources.source import Source
from .steps import TIME, Choice, Steps, labels

_OVER_TIME = "--over time joins them along it"
_MOST_LISTED = 5


def check_same_bands(part: Steps, first: Steps, choice: Choice) -> None:
    name, other = part.whole.name, first.whole.name
    has_axes = choice.names_an_axis and not (part.step.metadata or first.step.metadata)
    if has_axes and part.step.dims and first.step.dims and _axes(part) != _axes(first):
        raise ValueError(
            f"the axes that stay are ({_axes(part)}) in {name}, and ({_axes(first)}) in {other}"
        )
    if part.shown != first.shown:
        joins = not choice.names_an_axis and _times_differ([part, first])
        raise ValueError(
            f"the number of bands is {part.shown} in {name} and {first.shown} in {other}; "
            + (f"they differ in time, and {_OVER_TIME}" if joins else "choose with --band")
        )
    if choice.names_an_axis and first.shown > 1:
        ours, theirs = dates.layer_coordinates(part.step), dates.layer_coordinates(first.step)
        for key in (key for key in ours if key in theirs and key not in ("band", *part.folded)):
            if ours[key].dims and not is_same(ours[key], theirs[key]):
                raise ValueError(
                    f"{name} differs from {other} in {key}, which is not folded, "
                    "so their layers do not pair"
                )


def is_same(one: Coordinate, other: Coordinate) -> bool:
    ours, theirs = one.load(), other.load()
    if ours.shape != theirs.shape:
        return False
    if dates.is_time(one) and dates.is_time(other):
        with suppress(ValueError):
            return np.array_equal(dates.decoded(one, "").ticks, dates.decoded(other, "").ticks)
    if ours.dtype.kind in "iuf" and theirs.dtype.kind in "iuf":  # to float32's rounding
        is_rounded = np.float32 in (ours.dtype, theirs.dtype)
        return np.allclose(ours, theirs, rtol=2e-7 if is_rounded else 0, atol=0, equal_nan=True)
    return ours.tolist() == theirs.tolist()


def note_what_is_folded(parts: Sequence[Steps], choice: Choice, note: Note) -> None:
    first = parts[0]
    if len(parts) == len(first.table) == 1:
        hint = (
            "; --over names an axis to fold" if first.shown > 1 and not choice.names_an_axis else ""
        )
        note(f"{first.whole.name} gives one layer only, so the composite is a copy of it{hint}")
    elif choice.is_flat and len(axes := _mixed_axes(first)) > 1:
        note(
            f"the layers of {first.whole.name} differ in {' and '.join(axes)}, which are all "
            "folded together; --over AXIS folds only one"
        )
    elif not choice.names_an_axis and first.shown > 1:
        hint = f"; they differ in time, and {_OVER_TIME}" if _times_differ(parts) else ""
        if hint or not choice.by:
            how = "ranked as one layer" if choice.by else "combined band by band"
            note(f"each input has {first.shown} bands, which are {how}{hint}")
    if (level := _differing_level(parts)) and (choice.names_an_axis or _times_differ(parts)):
        note(
            f"the inputs differ in {level} too, which is folded with the rest; "
            "give those of one level, or of one time, with --over"
        )
    for what, of_layers in (("unit", units), ("parameter", _parameters)):
        table = np.concatenate([of_layers(p.whole)[p.table[:, : p.shown]] for p in parts])
        kinds = max(([*filter(None, dict.fromkeys(column))] for column in table.T), key=len)
        if len(kinds) > 1:
            listed = ", ".join(kinds[:_MOST_LISTED]) + ", ..." * (len(kinds) > _MOST_LISTED)
            note(
                f"the layers differ in {what} ({listed}), and are compared as bare numbers; "
                "choose like ones with --band, or fold one axis with --over"
            )


def units(whole: Source) -> np.ndarray:
    """Of each layer; empty where none is stated."""
    if whole.metadata and any(found := [band.unit or "" for band in whole.metadata.layers]):
        return np.array([unit.strip() for unit in found], object)
    return _of_variable(whole, "units")


def _parameters(whole: Source) -> np.ndarray:
    if (own := dates.layer_coordinates(whole).get("parameter")) and own.load().dtype.kind in "OU":
        return dates.for_each_layer(whole, own.dims, own.load()).astype(object)
    return _of_variable(whole, "standard_name")


def _of_variable(whole: Source, key: str) -> np.ndarray:
    value = np.array(text(whole.cf.attrs, key) if whole.cf else "", object)
    return dates.for_each_layer(whole, (), value)


def _axes(part: Steps) -> str:
    sizes = zip(part.step.dims[:-2], part.step.shape, strict=False)
    return ", ".join(f"{dim}: {size}" for dim, size in sizes)


def _mixed_axes(part: Steps) -> list[str]:
    """Those along which the chosen layers differ."""
    whole, indices = part.whole, part.table[:, 0]
    places = {name: values[indices] for name, values in labels(whole).items()}
    if len(whole.dims) > 3:
        places = dict(zip(whole.dims, np.unravel_index(indices, whole.shape[:-2]), strict=False))
    return [name for name, values in places.items() if len(np.unique(values)) > 1]


def _differing_level(parts: Sequence[Steps]) -> str | None:
    """A height or pressure of which each input has its own, and which was not to be folded."""
    first, *others = (dates.layer_coordinates(part.step) for part in parts)
    for name, own in first.items():
        is_level = name == "level" or "positive" in own.attrs or text(own.attrs, "axis") == "Z"
        if is_level and not all(is_same(own, other.get(name, own)) for other in others):
            return name
    return None


def _times_differ(parts: Sequence[Steps]) -> bool:
    """Whether they have times of their own, or steps along an axis of that name, that differ."""
    seen: set[object] = set()
    for part in parts:
        try:
            own = dates.layer_dates(part.whole)
        except ValueError:  # they are not needed here
            own = None
        if own:
            seen.add(own.ticks[part.table].tobytes())
        elif TIME in part.whole.dims:
            seen.add(part.whole.shape[part.whole.dims.index(TIME)])
    return len(seen) > 1
