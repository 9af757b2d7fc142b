"""Write levels `0`, `1`, ... as OME-Zarr, or by Zarr's `multiscales`, `spatial` and `proj`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ... import extras
from ...boxes import Box
from ...labels import operations
from ...labels.description import Description
from ...reporting import Note
from ...storage.publishing import StoreDraft
from .. import ome
from .writing import NEWEST_FORMAT, as_cf, consolidate, new_dataset, new_group, new_result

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
    axes: Sequence[int]  # in the order in which the store has them

    def __call__(self, box: Box, values: np.ndarray) -> None:
        self.array[tuple(box[axis] for axis in self.axes)] = np.asarray(values).transpose(self.axes)

    def read(self, box: Box) -> np.ndarray:
        return self.array[tuple(box[axis] for axis in self.axes)].transpose(np.argsort(self.axes))


@contextmanager
def pyramid_writer(
    draft: StoreDraft, arrays: Sequence[Description], chunks: Sequence[Sequence[int]], note: Note
) -> Iterator[list[Level]]:
    """Each level has its own `chunks`, and is given boxes of whole ones."""
    if "microscopy" in arrays[0].encoding:
        yield _image(draft, arrays, chunks, note)
    else:
        yield _datasets(draft, arrays, chunks)


def _image(
    draft: StoreDraft, arrays: Sequence[Description], chunks: Sequence[Sequence[int]], note: Note
) -> list[Level]:
    full = arrays[0]
    ranks = [_OME_ORDER.get(ome.scale_of(full, dim).type or "", 1) for dim in full.dims]
    axes = sorted(range(len(ranks)), key=lambda axis: 3 if axis in full.plane else ranks[axis])
    dims = tuple(full.dims[axis] for axis in axes)
    if ranks.count(0) > 1 or ranks.count(1) > 1 or ranks.count(2) > 3:
        note(
            f"OME-Zarr has no place for all of the axes {', '.join(dims)}; a viewer may refuse them"
        )
    elif dims != full.dims:
        note(f"the axes of the pyramid are ({', '.join(dims)}), in the order that OME-Zarr needs")
    images = {str(number): ome.image_of(array) for number, array in enumerate(arrays)}
    described = ome.to_multiscales(dims, images, NEWEST_FORMAT)
    described.get("ome", described)["multiscales"][0]["type"] = "max"
    new_group(draft.path, {**as_cf(full).global_attrs, **described}, NEWEST_FORMAT)
    levels = []
    for name, array, sides in zip(images, arrays, chunks, strict=True):
        array = as_cf(operations.transposed(array, dims)._replace(map_dims=()))
        array = array._replace(attrs={k: v for k, v in array.attrs.items() if k != "coordinates"})
        stored = new_result(draft, name, array, [sides[axis] for axis in axes], NEWEST_FORMAT)
        levels.append(Level(stored, axes))
    return levels


def _datasets(
    draft: StoreDraft, arrays: Sequence[Description], chunks: Sequence[Sequence[int]]
) -> list[Level]:
    levels, layout = [], []
    for number, (array, sides) in enumerate(zip(arrays, chunks, strict=True)):
        array, place = as_cf(operations.with_named_dims(array)), _spatial_attributes(array)
        array = array._replace(global_attrs=_declared({**array.global_attrs, **place}))
        stored = new_dataset(draft, str(number), array, sides, NEWEST_FORMAT)
        levels.append(Level(stored, range(len(sides))))
        entry: dict[str, Any] = {"asset": str(number)}
        entry |= {"derived_from": str(number - 1)} if number else {}
        entry["transform"] = {"scale": [2.0 if number else 1.0] * 2, "translation": [0.0, 0.0]}
        entry |= {key: place[key] for key in ("spatial:shape", "spatial:transform") if key in place}
        layout.append(entry)
    multiscales = {"layout": layout, "resampling_method": "max"}
    attrs = _declared({"multiscales": multiscales, **_spatial_attributes(arrays[0])})
    new_group(draft.path, attrs, NEWEST_FORMAT)
    consolidate(draft.path)
    return levels


def _spatial_attributes(array: Description) -> dict[str, Any]:
    """Return the attributes of `spatial` and `proj`, which can describe only an even grid."""
    place = array.georeferencing
    if not (place.transform and array.has_names):
        return {}
    height, width = array.plane_shape
    corners = [[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]]
    x, y = np.reshape(place.transform, (2, 3)) @ corners
    attrs = {
        "spatial:dimensions": list(array.map_dims),
        "spatial:shape": [height, width],
        "spatial:transform": list(place.transform),
        "spatial:bbox": [x.min(), y.min(), x.max(), y.max()],
        "spatial:registration": "pixel",
    }
    if not place.crs:
        return attrs
    crs = extras.require("pyproj", "a pyramid of a map").CRS(place.crs)
    code = crs.to_authority("EPSG", min_confidence=100)
    return attrs | ({"proj:code": ":".join(code)} if code else {"proj:wkt2": crs.to_wkt()})


def _declared(attrs: dict[str, Any]) -> dict[str, Any]:
    """Add the list of the conventions that the attributes use."""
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
