"""Georeferencing as attributes: CF's grid mappings, and what GDAL and rioxarray add to them."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any

import numpy as np

from .attributes import Attributes, numbers, text
from .georeferencing import ControlPoint, Georeferencing, Transform

USUAL_NAME = "spatial_ref"  # rioxarray's, which it looks for even where no attribute names it
USUAL_NAMES = (USUAL_NAME, "crs", "CRS", "projection", "projected_coordinate_system")
_WKT_ATTRIBUTES = ("crs_wkt", "spatial_ref")
_CRS = re.compile(r"\w+ ?\[|\w+:\w+|\+\w+=")  # a WKT, a code or PROJ's parameters
_GDAL_ORDER = [2, 0, 1, 5, 3, 4]  # where a transform has each of GDAL's six numbers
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
    """The WKT, transform, GCPs and RPCs in a grid mapping. `projections` reads CF's parameters."""
    by_gdal = attrs["_CRS"] if isinstance(attrs.get("_CRS"), dict) else {}  # in Zarr
    texts = [text(attrs, key) for key in (*_WKT_ATTRIBUTES, "proj:wkt2", "proj:code")]
    crs = next(filter(_CRS.match, [*texts, text(by_gdal, "wkt")]), None)
    transform = _transform(attrs) or zarr_transform(attrs)
    return Georeferencing(crs, transform, _gcps(attrs), _rpcs(attrs))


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


def affine(attrs: Attributes, key: str) -> Transform | None:
    """An attribute that holds a transform in rasterio's order, with or without its last row."""
    given: Any = attrs.get(key)
    found = list(given) if hasattr(given, "to_gdal") else numbers(attrs, key)  # an Affine
    return tuple(map(float, found[:6])) if len(found) in (6, 9) else None


def zarr_transform(attrs: Attributes) -> Transform | None:
    """Zarr's `spatial:transform`, counted from the first cell's corner like every other."""
    transform = affine(attrs, "spatial:transform")
    if transform is None or attrs.get("spatial:transform_type", "affine") != "affine":
        return None
    if attrs.get("spatial:registration") != "node":
        return transform
    a, b, c, d, e, f = transform
    return a, b, c - (a + b) / 2, d, e, f - (d + e) / 2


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
