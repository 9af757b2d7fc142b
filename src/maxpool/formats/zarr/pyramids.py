"""Write levels `0`, `1`, ... as OME-Zarr, or by Zarr's `multiscales`, `spatial` and `proj`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ... import extras
from ...boxes import Box
from ...labels.georeferencing import Georeferencing
from ...reporting import Note, ignore
from ...sources.source import Result
from ...storage.publishing import StoreDraft
from .. import ome
from ..cf import USUAL_VARIABLE, FileOrder
from ..metadata import CFMetadata
from .metadata import NEWEST_FORMAT
from .writing import cf_of, consolidate, new_dataset, new_group, new_result

_OME_ORDER = {"time": 0, "space": 2}  # a channel, or any other axis, comes between
_CONVENTIONS = {  # by name: its repository, its identifier and what it is for
    "multiscales": (
        "zarr-conventions/multiscales",
        "d35379db-88df-4056-af3a-620245f8e347",
        "Multiscale layout of zarr datasets",
    ),
    "spatial:": (
        "zarr-conventions/spatial",
        "689b58e2-cf7b-45e0-9fff-9cfc0883d6b4",
        "Spatial coordinate information",
    ),
    "proj:": (
        "zarr-experimental/geo-proj",
        "f17cb550-5864-4468-aeb7-f3180cfb622f",
        "Coordinate reference system information for geospatial data",
    ),
}


class Level(NamedTuple):
    """A `Write` that can also read what it has written."""

    array: Any
    order: FileOrder

    def __call__(self, box: Box, values: np.ndarray) -> None:
        self.order.writing(self.array.__setitem__)(box, values)

    def read(self, box: Box) -> np.ndarray:
        return self.array[self.order.sorted(box)].transpose(np.argsort(self.order.axes))


@contextmanager
def pyramid_writer(
    draft: StoreDraft, results: Sequence[Result], chunks: Sequence[Sequence[int]], note: Note
) -> Iterator[list[Level]]:
    """Each level has its own `chunks`, and is given boxes of whole ones."""
    create = _image if results[0].source.microscopy else _datasets
    yield create(draft, results, chunks, note)


def _image(
    draft: StoreDraft, results: Sequence[Result], chunks: Sequence[Sequence[int]], note: Note
) -> list[Level]:
    source, cf = results[0].source, cf_of(results[0], note)
    image = source.microscopy
    assert image
    ranks = [_OME_ORDER.get(image.scale(dim).type or "", 1) for dim in source.dims]
    axes = sorted(range(len(ranks)), key=lambda axis: 3 if axis in source.plane else ranks[axis])
    order = FileOrder(tuple(axes), None)
    dims = order.sorted(source.dims)
    if ranks.count(0) > 1 or ranks.count(1) > 1 or ranks.count(2) > 3:
        note(
            f"OME-Zarr has no place for all of the axes {', '.join(dims)}; a viewer may refuse them"
        )
    elif dims != source.dims:
        note(f"the axes of the pyramid are ({', '.join(dims)}), in the order that OME-Zarr needs")
    levels = {str(n): image.pooled(source.dims, r.plan.every_axis) for n, r in enumerate(results)}
    described = ome.to_multiscales(dims, levels, NEWEST_FORMAT)
    described.get("ome", described)["multiscales"][0]["type"] = "max"
    new_group(draft.path, {**cf.group_attrs, **described}, NEWEST_FORMAT)
    attrs = {key: value for key, value in cf.attrs.items() if key != "coordinates"}
    arrays = [
        new_result(draft, name, result, order, sides, dims, attrs, NEWEST_FORMAT)
        for name, result, sides in zip(levels, results, chunks, strict=True)
    ]
    return [Level(array, order) for array in arrays]


def _datasets(
    draft: StoreDraft, results: Sequence[Result], chunks: Sequence[Sequence[int]], note: Note
) -> list[Level]:
    levels, layout, places = [], [], []
    for number, (result, sides) in enumerate(zip(results, chunks, strict=True)):
        cf = _named(cf_of(result, ignore if number else note), result)
        places.append(place := _placed(result))
        cf = cf._replace(group_attrs=_declared({**cf.group_attrs, **place}))
        array = new_dataset(draft, str(number), result, cf, sides, NEWEST_FORMAT)
        levels.append(Level(array, FileOrder.of(result)))
        entry: dict[str, Any] = {"asset": str(number)}
        entry |= {"derived_from": str(number - 1)} if number else {}
        entry["transform"] = {"scale": [2.0 if number else 1.0] * 2, "translation": [0.0, 0.0]}
        layout.append(
            entry | {k: place[k] for k in ("spatial:shape", "spatial:transform") if k in place}
        )
    multiscales = {"layout": layout, "resampling_method": "max"}
    new_group(draft.path, _declared({"multiscales": multiscales, **places[0]}), NEWEST_FORMAT)
    consolidate(draft.path)
    return levels


def _named(cf: CFMetadata, result: Result) -> CFMetadata:
    """xarray opens only an array that has names."""
    plane = dict(zip(result.source.plane, "yx", strict=True))
    dims = tuple(plane.get(axis, f"dim_{axis}") for axis in range(len(result.shape)))
    return cf._replace(variable=cf.variable or USUAL_VARIABLE, dims=cf.dims or dims)


def _placed(result: Result) -> dict[str, Any]:
    """The attributes of `spatial` and `proj`. They describe only an even grid."""
    source = result.source
    if not (source.georeferencing and source.georeferencing.transform and source.map_dims):
        return {}
    place = source.georeferencing.pooled(*(result.plan.every_axis[a] for a in source.plane))
    assert place.transform
    height, width = (result.shape[axis] for axis in source.plane)
    corners = [[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]]
    x, y = np.reshape(place.transform, (2, 3)) @ corners
    return {
        "spatial:dimensions": list(source.map_dims),
        "spatial:shape": [height, width],
        "spatial:transform": list(place.transform),
        "spatial:bbox": [x.min(), y.min(), x.max(), y.max()],
        "spatial:registration": "pixel",
        **_projection(place),
    }


def _projection(place: Georeferencing) -> dict[str, str]:
    if not place.crs:
        return {}
    crs = extras.require("pyproj", "a pyramid of a map").CRS(place.crs)
    code = crs.to_authority("EPSG", min_confidence=100)
    return {"proj:code": ":".join(code)} if code else {"proj:wkt2": crs.to_wkt()}


def _declared(attrs: dict[str, Any]) -> dict[str, Any]:
    """With the list of the conventions that they use."""
    used = [
        {
            "uuid": uuid,
            "schema_url": f"https://raw.githubusercontent.com/{home}/refs/tags/v1/schema.json",
            "spec_url": f"https://github.com/{home}/blob/v1/README.md",
            "name": name,
            "description": description,
        }
        for name, (home, uuid, description) in _CONVENTIONS.items()
        if any(key.startswith(name) for key in attrs)
    ]
    return {**attrs, "zarr_conventions": used} if used else attrs
