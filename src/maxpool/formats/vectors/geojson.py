"""GeoJSON's polygons. A list for each of a million vertices would take longer than the job."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from itertools import compress
from typing import Any

import msgspec
import numpy as np
from msgspec.json import decode

from ...labels.georeferencing import WGS84
from .polygons import LEAST_RING, Layer

_NUMBERS_AND_SPACE = b"0123456789+-.eE \t\r\n"
_NO_BRACKETS = bytes.maketrans(b"[]", b"  ")
_PIECE_BYTES = 1 << 16  # their numbers stay in the processor's cache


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
        vertices, sizes = _closed(*_vertices([ring for _, ring in owned]))
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise OSError(f"it is not sound GeoJSON: {error}") from None
    named = root.crs and root.crs.get("properties")
    crs = str(named.get("name", named) if isinstance(named, dict) else root.crs or WGS84)
    owners = np.array([owner for owner, _ in owned], int)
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


def _vertices(rings: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Those of all the rings' texts, without heights, and how many each ring has."""
    texts, sizes = list(map(bytes, rings)), []
    for at, text in enumerate(texts):
        frame = text.translate(None, _NUMBERS_AND_SPACE)
        size = len(frame) // len(b"[,],")
        if frame != b"[%b[,]]" % (b"[,]," * (size - 1)):  # anything but pairs of numbers
            positions = _POSITIONS.decode(text)
            if min(map(len, positions), default=2) < 2:
                raise ValueError("a position has fewer than two numbers")
            texts[at], size = msgspec.json.encode([xy[:2] for xy in positions]), len(positions)
        sizes.append(size)
    listed, start, parts = b",".join(compress(texts, sizes)), 0, [np.empty(0)]
    while start < len(listed):
        stop = listed.find(b",", start + _PIECE_BYTES) % (len(listed) + 1)  # or else the end
        numbers = _NUMBERS.decode(b"[%b]" % listed[start:stop].translate(_NO_BRACKETS))
        parts.append(np.fromiter(numbers, float, len(numbers)))
        start = stop + 1
    return np.concatenate(parts).reshape(-1, 2), np.array(sizes, int)


def _closed(vertices: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With each ring's first vertex repeated at its end, where the file leaves that out."""
    ends, is_open = sizes.cumsum(), sizes > 0
    firsts = vertices[(ends - sizes)[is_open]]
    is_open[sizes > 0] = differs = (firsts != vertices[ends[is_open] - 1]).any(1)
    if ((sizes > 0) & (sizes + is_open < LEAST_RING)).any():
        raise ValueError("a ring has fewer than three corners")
    if is_open.any():
        vertices = np.insert(vertices, ends[is_open], firsts[differs], axis=0)
    return vertices, sizes + is_open


_POLYGON = msgspec.json.Decoder(list[msgspec.Raw])
_MULTIPOLYGON = msgspec.json.Decoder(list[list[msgspec.Raw]])
_POSITIONS = msgspec.json.Decoder(list[list[float]])
_NUMBERS = msgspec.json.Decoder(list[float])
