"""Georeferencing as attributes: CF's grid mappings, and what GDAL and rioxarray add to them."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any

import numpy as np

from .attributes import Attributes, numbers, text
from .georeferencing import WKT_ATTRIBUTES, ControlPoint, Georeferencing, Transform

USUAL_NAME = "spatial_ref"  # rioxarray looks for this variable even if no attribute names it.
USUAL_NAMES = (USUAL_NAME, "crs", "CRS", "projection", "projected_coordinate_system")
# This matches the start of a WKT, an authority code or a PROJ string.
_CRS = re.compile(r"\w+ ?\[|\w+:\w+|\+\w+=")
# the positions in a `Transform` of GDAL's six geotransform numbers
_GDAL_ORDER = [2, 0, 1, 5, 3, 4]
# Parsing raises these if an attribute is malformed, or means something else.
_MALFORMED = (KeyError, TypeError, ValueError)


def names(attrs: Attributes) -> dict[str, list[str]]:
    """Parse a `grid_mapping` attribute into mapping names, each with any coordinates it lists.

    Only CF's long form, "crs: x y", lists coordinates.
    """
    found: dict[str, list[str]] = {}
    for word in text(attrs, "grid_mapping").replace(":", ": ").split():
        if word.endswith(":") or not found:
            coordinates = found.setdefault(word.rstrip(":"), [])
        else:
            coordinates.append(word)
    return found


def georeferencing(attrs: Attributes) -> Georeferencing:
    """Read the CRS, transform, GCPs and RPCs from the attributes of a grid mapping.

    CF's projection parameters are read separately, by `projections`.
    """
    # GDAL stores the CRS of a Zarr array in `_CRS`.
    by_gdal = attrs["_CRS"] if isinstance(attrs.get("_CRS"), dict) else {}
    texts = [text(attrs, key) for key in (*WKT_ATTRIBUTES, "proj:wkt2", "proj:code")]
    crs = next(filter(_CRS.match, [*texts, text(by_gdal, "wkt")]), None)
    transform = _transform(attrs) or zarr_transform(attrs)
    return Georeferencing(crs, transform, _gcps(attrs), _rpcs(attrs))


def attributes(place: Georeferencing) -> dict[str, str]:
    """Encode georeferencing as the attributes of a grid mapping, as GDAL and rioxarray read it."""
    attrs = dict.fromkeys(WKT_ATTRIBUTES, place.crs) if place.crs else {}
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
    """Read attribute `key` as a transform of 6 or 9 numbers in rasterio's order, or return None."""
    given: Any = attrs.get(key)
    # Only an `Affine` object has `to_gdal`.
    found = list(given) if hasattr(given, "to_gdal") else numbers(attrs, key)
    return tuple(map(float, found[:6])) if len(found) in (6, 9) else None


def zarr_transform(attrs: Attributes) -> Transform | None:
    """Read Zarr's `spatial:transform`, and make it count from the first cell's corner."""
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
