"""Write a pyramid as OME-Zarr, or with the Zarr conventions `multiscales`, `spatial` and `proj`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ... import extras
from ...boxes import Box
from ...labels import operations
from ...labels.attributes import without
from ...labels.description import Description
from ...reporting import Note
from ...storage.publishing import StoreDraft
from .. import ome
from .conventions import declared
from .writing import NEWEST_FORMAT, as_cf, consolidate, new_dataset, new_group, new_result


class Level(NamedTuple):
    """Writes boxes to one level of a Zarr pyramid when called, and can read them back."""

    array: Any
    axes: Sequence[int]  # the result's axes, in the order in which the store has them

    def __call__(self, box: Box, values: np.ndarray) -> None:
        self.array[tuple(box[axis] for axis in self.axes)] = np.asarray(values).transpose(self.axes)

    def read(self, box: Box) -> np.ndarray:
        return self.array[tuple(box[axis] for axis in self.axes)].transpose(np.argsort(self.axes))


@contextmanager
def pyramid_writer(
    draft: StoreDraft, arrays: Sequence[Description], chunks: Sequence[Sequence[int]], note: Note
) -> Iterator[list[Level]]:
    """Create a Zarr pyramid, and yield a writer for each level. Each must be given whole chunks."""
    if "microscopy" in arrays[0].encoding and (dims := ome.zarr_order(arrays[0])):
        yield _image(draft, arrays, chunks, dims)
    else:
        yield _datasets(draft, list(map(ome.with_spacing_as_coordinates, arrays)), chunks)


def _image(
    draft: StoreDraft,
    arrays: Sequence[Description],
    chunks: Sequence[Sequence[int]],
    dims: Sequence[str],
) -> list[Level]:
    full, images = arrays[0], {}
    axes = list(map(full.dims.index, dims))
    for number, array in enumerate(arrays):
        image, factor = ome.image_of(array), 2.0**number
        # If the image has no physical pixel size, give each pyramid level's scale in pixels of the
        # full-resolution level: 1, 2, 4 and so on.
        unknown = [dim for dim in full.plane_dims if not image.scale(dim).size]
        factors = dict.fromkeys(unknown, ome.Scale("space", factor, None, (factor - 1) / 2))
        images[str(number)] = image._replace(scales={**image.scales, **factors})
    described = ome.to_multiscales(dims, images, NEWEST_FORMAT)
    described.get("ome", described)["multiscales"][0]["type"] = "max"
    new_group(draft.path, {**as_cf(full).global_attrs, **described}, NEWEST_FORMAT)
    levels = []
    for name, array, sides in zip(images, arrays, chunks, strict=True):
        array = as_cf(operations.transposed(array, dims)._replace(map_dims=()))
        array = array._replace(attrs=without(array.attrs, ["coordinates"]))
        stored = new_result(draft, name, array, [sides[axis] for axis in axes], NEWEST_FORMAT)
        levels.append(Level(stored, axes))
    return levels


def _datasets(
    draft: StoreDraft, arrays: Sequence[Description], chunks: Sequence[Sequence[int]]
) -> list[Level]:
    levels, layout = [], []
    for number, (array, sides) in enumerate(zip(arrays, chunks, strict=True)):
        array, place = as_cf(operations.with_named_dims(array)), _spatial_attributes(array)
        array = array._replace(global_attrs=declared({**array.global_attrs, **place}))
        stored = new_dataset(draft, str(number), array, sides, NEWEST_FORMAT)
        levels.append(Level(stored, range(len(sides))))
        entry: dict[str, Any] = {"asset": str(number)}
        entry |= {"derived_from": str(number - 1)} if number else {}
        entry["transform"] = {"scale": [2.0 if number else 1.0] * 2, "translation": [0.0, 0.0]}
        entry |= {key: place[key] for key in ("spatial:shape", "spatial:transform") if key in place}
        layout.append(entry)
    multiscales = {"layout": layout, "resampling_method": "max"}
    attrs = declared({"multiscales": multiscales, **_spatial_attributes(arrays[0])})
    new_group(draft.path, attrs, NEWEST_FORMAT)
    consolidate(draft.path)
    return levels


def _spatial_attributes(array: Description) -> dict[str, Any]:
    """Return georeferencing attributes in the Zarr conventions named `spatial` and `proj`.

    The result is empty for a grid without a geotransform, which those conventions cannot describe.
    """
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
