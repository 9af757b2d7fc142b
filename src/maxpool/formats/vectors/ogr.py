"""The polygons of a GeoPackage, a Shapefile, or another file that OGR reads."""

from __future__ import annotations

import numpy as np
import pyogrio.raw
import shapely
from shapely import GeometryType

from .polygons import LEAST_RING, Layer


def read_layers(path: str) -> list[Layer]:
    layers = []
    try:
        for name, kind in pyogrio.list_layers(path):
            if kind is not None:
                about, _, wkb, _ = pyogrio.raw.read(path, layer=name, columns=[], force_2d=True)
                layers.append(_layer(about["crs"], shapely.from_wkb(wkb)))
    except (RuntimeError, shapely.errors.ShapelyError) as error:
        raise OSError(str(error)) from None
    return layers


def _layer(crs: str, shapes: np.ndarray) -> Layer:
    while (has_parts := shapely.get_type_id(shapes) >= GeometryType.MULTIPOINT).any():
        shapes = np.concatenate([shapes[~has_parts], shapely.get_parts(shapes[has_parts])])
    kinds = shapely.get_type_id(shapes)
    rings, owners = shapely.get_rings(shapes[kinds == GeometryType.POLYGON], return_index=True)
    sizes = shapely.get_num_coordinates(rings).astype(int)
    kept = sizes >= LEAST_RING
    others = int((kinds != GeometryType.POLYGON).sum())
    return Layer(crs, shapely.get_coordinates(rings[kept]), sizes[kept], owners[kept], others)
