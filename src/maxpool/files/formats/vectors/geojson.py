"""GeoJSON's polygons. A list for each of a million vertices would take longer than the job."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from msgspec.json import decode

from ....conventions.georeferencing import WGS84
from .polygons import LEAST_RING, Layer

_NUMBERS_AND_SPACE = b"0123456789+-.eE \t\r\n"


class _Object(msgspec.Struct, gc=False):
    """A geometry, a feature, or a collection of either."""

    type: str
    coordinates: msgspec.Raw = msgspec.Raw(b"[]")
    geometry: _Object | None = None
    features: tuple[_Object, ...] = ()
    geometries: tuple[_Object, ...] = ()
    crs: dict[str, Any] | None = None  # from before RFC 7946


def read_layers(path: str) -> list[Layer]:
    with open(path, "rb") as file:
        text = file.read().removeprefix(codecs.BOM_UTF8)
    try:
        root = decode(text, type=_Object)
        shapes = list(_shapes(root))
        owned = [(owner, ring) for owner, rings in enumerate(shapes) for ring in rings or ()]
        rings = [_ring(bytes(ring)) for _, ring in owned]
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise OSError(f"it is not sound GeoJSON: {error}") from None
    named = root.crs and root.crs.get("properties")
    crs = str(named.get("name", named) if isinstance(named, dict) else root.crs or WGS84)
    sizes, owners = np.array(list(map(len, rings)), int), np.array([at for at, _ in owned], int)
    vertices = np.concatenate([np.empty((0, 2)), *rings])
    return [Layer(crs, vertices, sizes[sizes > 0], owners[sizes > 0], shapes.count(None))]


def _shapes(item: _Object) -> Iterator[list[msgspec.Raw] | None]:
    """The rings of each polygon, and None for each other shape."""
    if item.type in ("Feature", "FeatureCollection", "GeometryCollection"):
        for member in filter(None, (item.geometry, *item.features, *item.geometries)):
            yield from _shapes(member)
    elif item.type == "Polygon":
        yield _POLYGON.decode(item.coordinates)
    elif item.type == "MultiPolygon":
        yield from _MULTIPOLYGON.decode(item.coordinates)
    elif item.type.removeprefix("Multi") in ("Point", "LineString"):
        yield None
    else:
        raise ValueError(f"it has the unknown type {item.type!r}")


def _ring(text: bytes) -> np.ndarray:
    """Without heights, and closed."""
    frame = text.translate(None, _NUMBERS_AND_SPACE)
    if frame == b"[%b[,]]" % (b"[,]," * (len(frame) // 4 - 1)):  # pairs only: read them as one list
        numbers = _NUMBERS.decode(b"[%b]" % text.translate(None, b"[]"))
    else:
        positions = _POSITIONS.decode(text)
        if min(map(len, positions), default=2) < 2:
            raise ValueError("a position has fewer than two numbers")
        numbers = [number for position in positions for number in position[:2]]
    if numbers[:2] != numbers[-2:]:
        numbers += numbers[:2]
    if 0 < len(numbers) < 2 * LEAST_RING:
        raise ValueError("a ring has fewer than three corners")
    return np.fromiter(numbers, float, len(numbers)).reshape(-1, 2)


_POLYGON = msgspec.json.Decoder(list[msgspec.Raw])
_MULTIPOLYGON = msgspec.json.Decoder(list[list[msgspec.Raw]])
_POSITIONS = msgspec.json.Decoder(list[list[float]])
_NUMBERS = msgspec.json.Decoder(list[float])
