"""Write and read the metadata tags of the file that holds each maximum's offset in its window.

`unpool` needs these tags to put the maxima back where they came from. Users keep such files, so any
change to the tags must raise `_VERSION`. docs/export.md lists the tags.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .. import dtypes
from ..geometry import Axis, Plan
from ..labels.description import Description
from ..labels.georeferencing import ControlPoint, Georeferencing
from ..sources.source import Source

_VERSION = "1"
_PREFIX = "MAXPOOL_"
_PAIR = "MAXPOOL_PAIR"
_FROM_ATTRIBUTES = "NC_GLOBAL#"  # A GeoTIFF puts this before the names of global attributes.


class Record(NamedTuple):
    """What an offsets file records: the row and column windows, and the input's georeferencing."""

    windows: tuple[Axis, ...]
    georeferencing: Georeferencing

    def tags(self) -> dict[str, str]:
        place = self.georeferencing
        grid = {name: getattr(place, name) for name in ("crs", "transform", "gcps", "rpcs")}
        grid["centres"] = place.centres and [centres.tolist() for centres in place.centres]
        sizes, lengths, windows, strides, _, paddings = zip(*self.windows, strict=True)
        values = {
            "WINDOW": windows,
            "STRIDE": strides,
            "PADDING": paddings,
            "POOLED_SIZE": lengths,
            "SOURCE_SIZE": sizes,
            "SOURCE_GRID": {name: item for name, item in grid.items() if item},
        }
        tags = {_PREFIX + name: json.dumps(value) for name, value in values.items()}
        return {f"{_PREFIX}OFFSETS_VERSION": _VERSION, **tags}


def read_record(source: Source) -> Record | None:
    tags = {
        name.removeprefix(_PREFIX): text for name, text in _own_tags(source.description).items()
    }
    version = tags.get("OFFSETS_VERSION")
    if version is None:
        return None
    if version != _VERSION:
        raise ValueError(
            f"{source.name} holds offsets in version {version} of their format, and this maxpool "
            f"reads version {_VERSION}; upgrade it"
        )

    def pair(name: str, least: int) -> tuple[int, int]:
        rows, cols = json.loads(tags[name])
        if not all(type(size) is int and least <= size < 1 << 62 for size in (rows, cols)):
            raise ValueError(f"{name} is {tags[name]}")
        return rows, cols

    try:
        sizes = [pair(name, 1) for name in ("SOURCE_SIZE", "POOLED_SIZE", "WINDOW", "STRIDE")]
        windows = tuple(map(Axis, *sizes, (1, 1), pair("PADDING", 0)))
        return Record(windows, _georeferencing(json.loads(tags["SOURCE_GRID"])))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"the {_PREFIX} tags of {source.name} are damaged: {error!r}") from None


def _georeferencing(grid: dict) -> Georeferencing:
    transform, centres = grid.get("transform"), grid.get("centres")
    return Georeferencing(
        grid.get("crs"),
        transform and tuple(np.array(transform, float).reshape(6).tolist()),
        tuple(ControlPoint(*point) for point in grid.get("gcps", ())),
        grid.get("rpcs"),
        centres and (np.array(centres[0], float), np.array(centres[1], float)),
    )


def described_pair(
    source: Source, values: Description, plan: Plan, minimum: bool
) -> tuple[Description, Description]:
    """Return the metadata of `pool`'s two outputs: the maxima, and their offsets in the windows.

    Both get the same hash as a tag, so that `unpool` can tell that they belong together. The
    offsets follow the input's cell order, so neither output may be flipped north-up or have its
    axes reordered.
    """
    array, mark = source.description, {_PAIR: _digest(source, plan, minimum)}
    tags = dict(mark)
    if array.map_dims and set(plan.axes) <= set(array.plane):
        windows: Any = tuple(plan.every_axis[axis] for axis in array.plane)
        tags |= Record(windows, array.georeferencing).tags()
    values = values._replace(encoding={**values.encoding, "north_up": False, "has_offsets": True})
    offsets = values.with_other_values("offsets", dtypes.offset_dtype(plan.taps), None, tags)
    return retagged(values, mark), offsets


def _digest(source: Source, plan: Plan, minimum: bool) -> str:
    """Return a hash that is equal whenever the same files are pooled in the same way."""
    stats = [os.stat(f.path) if f.path and os.path.exists(f.path) else None for f in source.files]
    files = [
        (file.file_name, stat and (stat.st_size, stat.st_mtime_ns))
        for file, stat in zip(source.files, stats, strict=True)
    ]
    array = source.description
    run = files, array.name, list(array.layer_numbers), array.nodata, plan, minimum
    return hashlib.sha256(repr(run).encode()).hexdigest()[:16]


def are_of_different_runs(values: Source, offsets: Source) -> bool:
    marks = {_own_tags(source.description).get(_PAIR) for source in (values, offsets)}
    return len(marks - {None}) > 1


def _own_tags(array: Description) -> dict[str, str]:
    # Look in the array's own attributes too, since a bare Zarr array has no global ones.
    tags = {**array.attrs, **array.global_attrs}
    return {n.removeprefix(_FROM_ATTRIBUTES): str(text) for n, text in tags.items() if _is_own(n)}


def _is_own(name: str) -> bool:
    return name.removeprefix(_FROM_ATTRIBUTES).startswith(_PREFIX)


def retagged(array: Description, tags: Mapping[str, str]) -> Description:
    """Replace the array's MAXPOOL_ tags, which come from an earlier run, by `tags`."""
    attrs, others = (
        {k: v for k, v in old.items() if not _is_own(k)}
        for old in (array.attrs, array.global_attrs)
    )
    return array._replace(attrs=attrs, global_attrs=others | dict(tags))
