"""Read the features of a GeoJSON file, or only its polygons.

A mask's polygons are decoded here. On a world coastline `shapely.from_geojson` takes about twice as
long and pyogrio three times, which adds over a tenth to a job.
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
from shapely.errors import ShapelyError

from ...labels.georeferencing import WGS84
from .features import Layer, column_of


class _Object(msgspec.Struct, gc=False):
    """A geometry, a feature, or a collection of either."""

    type: str
    coordinates: msgspec.Raw = msgspec.Raw(b"[]")
    geometry: _Object | None = None
    features: tuple[_Object, ...] = ()
    geometries: tuple[_Object, ...] = ()
    crs: dict[str, Any] | None = None  # Files from before RFC 7946 may name a CRS.


class _Position(msgspec.Struct, array_like=True, gc=False):
    x: float
    y: float  # A third number, the height, is ignored.


_POLYGON = msgspec.json.Decoder(list[list[_Position]])
_MULTIPOLYGON = msgspec.json.Decoder(list[msgspec.Raw])


class _Feature(msgspec.Struct, gc=False):
    """A feature, a collection of features, or a bare geometry."""

    type: str
    geometry: msgspec.Raw = msgspec.Raw(b"null")
    properties: dict[str, Any] | None = None
    id: Any = None  # As in GDAL, an id that is text becomes an attribute.
    features: tuple[_Feature, ...] = ()
    crs: dict[str, Any] | None = None


def read_layers(path: str, has_attributes: bool) -> Iterator[Layer]:
    """Yield the features of a GeoJSON file as a single vector layer.

    If `has_attributes` is False, only geometry is read. Each multipolygon is then split into its
    polygons, and each point or line becomes None.
    """
    with open(path, "rb") as file:
        text = file.read().removeprefix(codecs.BOM_UTF8)
    try:
        yield _features(text) if has_attributes else _polygons(text)
    except (msgspec.MsgspecError, ValueError, RecursionError, ShapelyError) as error:
        raise OSError(f"it is not valid GeoJSON: {error}") from None


def _features(text: bytes) -> Layer:
    root = decode(text, type=_Feature)
    if root.type not in ("Feature", "FeatureCollection"):
        return Layer(_crs(root.crs), shapely.from_geojson([text]), {})
    features = root.features if root.type == "FeatureCollection" else [root]
    texts = (bytes(feature.geometry) for feature in features)
    shapes = shapely.from_geojson(np.array([None if t == b"null" else t for t in texts], object))
    rows = [
        ({"id": f.id} if isinstance(f.id, str) else {}) | (f.properties or {}) for f in features
    ]
    names = dict.fromkeys(name for row in rows for name in row)
    return Layer(
        _crs(root.crs), shapes, {n: column_of([row.get(n) for row in rows]) for n in names}
    )


def _crs(stated: dict[str, Any] | None) -> str:
    named = stated and stated.get("properties")
    return str(named.get("name", named) if isinstance(named, dict) else stated or WGS84)


def _polygons(text: bytes) -> Layer:
    x, y, sizes, owners = array("d"), array("d"), [], []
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
    return Layer(_crs(root.crs), shapes, {})


def _polygon_texts(item: _Object) -> Iterator[msgspec.Raw | bytes]:
    """Yield the undecoded JSON coordinates of each polygon, and "[]" for a point or a line."""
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
