"""What a file of offsets records, so that the maxima can be put back.

Users keep these files, so any change to the tags needs a new version. docs/export.md lists them.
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
from ..labels.georeferencing import ControlPoint, Georeferencing
from ..sources.source import Source
from ..sources.views.values import on_grid_of

_VERSION = "1"
_PREFIX = "MAXPOOL_"
_PAIR = "MAXPOOL_PAIR"
_FROM_ATTRIBUTES = "NC_GLOBAL#"  # what a GeoTIFF puts before the names of global attributes


class Record(NamedTuple):
    """The windows along the rows and the columns of a source, and where it lay."""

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
    tags = {name.removeprefix(_PREFIX): text for name, text in _own_tags(source).items()}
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


def describe(source: Source, plan: Plan, minimum: bool, *, records: bool) -> tuple[Source, Source]:
    """The values and the offsets of one run, marked as a pair. The offsets hold its record."""
    mark = {_PAIR: _digest(source, plan, minimum)}
    tags = dict(mark)
    if records:
        windows: Any = tuple(plan.every_axis[at] for at in source.map_axes or plan.axes)
        tags |= Record(windows, source.georeferencing or Georeferencing()).tags()
    dtype = dtypes.offset_dtype(plan.taps)
    return retagged(source, mark), on_grid_of(source, "offsets", dtype, None, tags)


def _digest(source: Source, plan: Plan, minimum: bool) -> str:
    """The same whenever the same files are pooled in the same way."""
    stats = [os.stat(path) if os.path.exists(path) else None for path in source.files]
    files = [
        (os.path.basename(path), stat and (stat.st_size, stat.st_mtime_ns))
        for path, stat in zip(source.files, stats, strict=True)
    ]
    variable = source.cf and source.cf.variable
    run = files, variable, list(source.band_numbers), source.nodata, plan, minimum
    return hashlib.sha256(repr(run).encode()).hexdigest()[:16]


def are_of_different_runs(values: Source, offsets: Source) -> bool:
    marks = {_own_tags(source).get(_PAIR) for source in (values, offsets)}
    return len(marks - {None}) > 1


def _own_tags(source: Source) -> dict[str, str]:
    tags = dict(source.cf.group_attrs) if source.cf else {}
    tags |= source.metadata.tags.get(None, {}) if source.metadata else {}
    return {n.removeprefix(_FROM_ATTRIBUTES): str(text) for n, text in tags.items() if _is_own(n)}


def _is_own(name: str) -> bool:
    return name.removeprefix(_FROM_ATTRIBUTES).startswith(_PREFIX)


def retagged(source: Source, tags: Mapping[str, str]) -> Source:
    """`source` with these `tags` in place of those of an earlier run, where it can have any."""

    def replaced(old: Mapping[str, str]) -> dict[str, str]:
        return {name: item for name, item in old.items() if not _is_own(name)} | dict(tags)

    metadata, cf = source.metadata, source.cf
    if metadata:
        domains = {**metadata.tags, None: replaced(metadata.tags.get(None, {}))}
        metadata = metadata._replace(tags=domains)
    if cf:
        cf = cf._replace(group_attrs=replaced(cf.group_attrs))
    return source._replace(metadata=metadata, cf=cf)
