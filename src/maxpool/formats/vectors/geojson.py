"""Read the polygons of a GeoJSON file.

On a world coastline `shapely.from_geojson` takes about twice as long and pyogrio three times, which
adds over a tenth to a job. shapely also refuses a ring that is not closed.
"""

from __future__ import annotations

import codecs
from array import array
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import shapely
from msgspec.json import decode

from ...labels.georeferencing import WGS84


class _Object(msgspec.Struct, gc=False):
    """A geometry, a feature, or a collection of either."""

    type: str
    coordinates: msgspec.Raw = msgspec.Raw(b"[]")
    geometry: _Object | None = None
    features: tuple[_Object, ...] = ()
    geometries: tuple[_Object, ...] = ()
    crs: dict[str, Any] | None = None  # files from before RFC 7946 may name one


class _Position(msgspec.Struct, array_like=True, gc=False):
    x: float
    y: float  # a height after this is ignored


_POLYGON = msgspec.json.Decoder(list[list[_Position]])
_MULTIPOLYGON = msgspec.json.Decoder(list[msgspec.Raw])


def read_layers(path: str) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the CRS and the shapes. A point or a line is given as None."""
    with open(path, "rb") as file:
        text = file.read().removeprefix(codecs.BOM_UTF8)
    x, y, sizes, owners = array("d"), array("d"), [], []
    try:
        root = decode(text, type=_Object)
        polygons = list(_polygon_texts(root))
        for owner, polygon in enumerate(polygons):
            for ring in filter(None, _POLYGON.decode(polygon)):
                x.fromlist([position.x for position in ring])
                y.fromlist([position.y for position in ring])
                sizes.append(len(ring))
                owners.append(owner)
        shapes = np.full(len(polygons), None)
        if sizes:
            rings = shapely.linearrings(x, y, indices=np.arange(len(sizes)).repeat(sizes))
            shapely.polygons(rings, indices=owners, out=shapes)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise OSError(f"it is not valid GeoJSON: {error}") from None
    named = root.crs and root.crs.get("properties")
    yield str(named.get("name", named) if isinstance(named, dict) else root.crs or WGS84), shapes


def _polygon_texts(item: _Object) -> Iterator[msgspec.Raw | bytes]:
    """Yield the coordinates of each polygon, not yet decoded, and none for any other shape."""
    if item.type in ("Feature", "FeatureCollection", "GeometryCollection"):
        for member in filter(None, (item.geometry, *item.features, *item.geometries)):
            yield from _polygon_texts(member)
    elif item.type == "Polygon":
        yield item.coordinates
    elif item.type == "MultiPolygon":
        yield from _MULTIPOLYGON.decode(item.coordinates)
    elif item.type.removeprefix("Multi") in ("Point", "LineString"):
        yield b"[]"
    else:
        raise ValueError(f"it has the unknown type {item.type!r}")
