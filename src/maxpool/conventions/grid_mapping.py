"""A placement as attributes: CF's grid mappings, and what GDAL and rioxarray add to them."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any

import numpy as np

from ..geometry import AnyAxis
from .attributes import Attributes, text
from .georeferencing import ControlPoint, Georeferencing, Transform

USUAL_NAME = "spatial_ref"  # rioxarray's, which it looks for even where no attribute names it
_WKT_ATTRIBUTES = ("crs_wkt", "spatial_ref")
_CRS = re.compile(r"\w+ ?\[|\w+:\w+|\+\w+=")  # a WKT, a code or PROJ's parameters
_GDAL_ORDER = [2, 0, 1, 5, 3, 4]  # its six numbers, as places in a transform
_MALFORMED = (KeyError, TypeError, ValueError)  # or somebody else's attribute of the same name


def names(attrs: Attributes) -> dict[str, list[str]]:
    """A variable's grid mappings, with their coordinates in the long form, "crs: x y"."""
    found: dict[str, list[str]] = {}
    for word in text(attrs, "grid_mapping").replace(":", ": ").split():
        if word.endswith(":") or not found:
            coordinates = found.setdefault(word.rstrip(":"), [])
        else:
            coordinates.append(word)
    return found


def georeferencing(attrs: Attributes) -> Georeferencing:
    """What a grid mapping says without CF's parameters and the coordinates."""
    by_gdal = attrs["_CRS"] if isinstance(attrs.get("_CRS"), dict) else {}  # in Zarr
    texts = (*(text(attrs, key) for key in _WKT_ATTRIBUTES), text(by_gdal, "wkt"))
    crs = next(filter(_CRS.match, texts), None)
    return Georeferencing(crs, _transform(attrs), _gcps(attrs), _rpcs(attrs))


def attributes(place: Georeferencing) -> dict[str, str]:
    """The inverse of `georeferencing`."""
    attrs = dict.fromkeys(_WKT_ATTRIBUTES, place.crs) if place.crs else {}
    if place.transform is not None:
        attrs["GeoTransform"] = " ".join(str(float(place.transform[i])) for i in _GDAL_ORDER)
    if place.gcps:
        features = [
            {
                "type": "Feature",
                "properties": {"id": p.id, "info": p.info, "row": p.row, "col": p.col},
                "geometry": {"type": "Point", "coordinates": [p.x, p.y, p.z or 0]},
            }
            for p in place.gcps
        ]
        attrs["gcps"] = json.dumps({"type": "FeatureCollection", "features": features})
    if place.rpcs is not None:
        attrs["rpcs"] = json.dumps(place.rpcs)
    return attrs


def without_transform(attrs: Attributes) -> dict[Any, Any]:
    return {key: item for key, item in attrs.items() if key != "GeoTransform"}


def moved(attrs: Attributes, rows: AnyAxis, cols: AnyAxis) -> dict[Any, Any]:
    """A copy of `attrs` whose transform, GCPs and RPCs describe the pooled grid."""
    if rows.is_identity and cols.is_identity:
        return dict(attrs)
    result = without_transform(attrs)  # if malformed
    result |= attributes(georeferencing(attrs)._replace(crs=None).pooled(rows, cols))
    old = attrs.get("transform")  # from xarray's former `open_rasterio`
    if isinstance(old, tuple | list | np.ndarray) and len(old) in (6, 9):
        new = Georeferencing(transform=tuple(old[:6])).pooled(rows, cols).transform
        result["transform"] = (*(new or ()), *map(float, old[6:]))
    return result


def _transform(attrs: Attributes) -> Transform | None:
    given = attrs.get("GeoTransform", "")
    with suppress(*_MALFORMED):
        numbers = np.array(given.split() if isinstance(given, str) else given, float).reshape(6)
        return tuple(numbers[np.argsort(_GDAL_ORDER)].tolist())
    return None


def _gcps(attrs: Attributes) -> tuple[ControlPoint, ...]:
    with suppress(*_MALFORMED):
        return tuple(map(_control_point, json.loads(attrs["gcps"])["features"]))
    return ()


def _control_point(feature: dict[str, Any]) -> ControlPoint:
    about = feature["properties"]
    point = ControlPoint(about["row"], about["col"], *feature["geometry"]["coordinates"])
    return point._replace(id=about.get("id"), info=about.get("info"))


def _rpcs(attrs: Attributes) -> dict[str, Any] | None:
    with suppress(*_MALFORMED):
        model = json.loads(attrs["rpcs"])
        if all(f"{way}_{part}" in model for way in ("line", "samp") for part in ("off", "scale")):
            return model
    return None
