"""Convert map projections from and to CF's parameters with pyproj, and find their axes' unit."""

from __future__ import annotations

import json
import math
import re
from contextlib import suppress
from typing import Any

import numpy as np

from .. import extras
from . import units
from .attributes import Attributes, NotUnderstood, number, numbers, text, without
from .georeferencing import WGS84, WKT_ATTRIBUTES
from .units import Unit

_EQUATOR_METRES = 40_075_000
_METRE_IN_WKT = ('"metre",1]', '"metre",1,')
_LATITUDE = "latitude_of_projection_origin"
# Files use the names in each of these two groups interchangeably. pyproj reads only one of them,
# and assumes 0 or 1 if that one is absent.
_LONGITUDES = (
    "longitude_of_projection_origin",
    "longitude_of_central_meridian",
    "straight_vertical_longitude_from_pole",
)
_SCALES = ("scale_factor_at_projection_origin", "scale_factor_at_central_meridian")
_CONES = ("lambert_conformal_conic", "albers_conical_equal_area")
_AZIMUTHAL = (
    "azimuthal_equidistant",
    "lambert_azimuthal_equal_area",
    "orthographic",
    "stereographic",
)
_EARTH = ("semi_major_axis", "earth_radius", "longitude_of_prime_meridian")
_FLATTENING = {"semi_minor_axis", "inverse_flattening", "earth_radius"}
_ROTATED = "rotated_latitude_longitude"
_CRS_NAME = re.compile(
    r"(\w*[_:])?epsg(_?code)?|esri_pe_string|(crs_)?wkt|crs|(pyproj_)?srs|spatial_ref(erence)?"
    r"|proj:projjson|projection|(crs_)?proj4?_?(text|string|str|params|def)?",
    re.IGNORECASE,
)
# This matches a full definition of a CRS, and not a mere name such as "UTM".
_CRS_TEXT = re.compile(r"^(\w+ ?\[|\w+:\S+$|\{)|\+(proj|init)=")


def parsed(crs: str) -> Any:
    pyproj = extras.require("pyproj", "a grid mapping")
    try:
        return pyproj.CRS(crs)
    except pyproj.exceptions.CRSError:
        raise NotUnderstood(f"a CRS that PROJ does not know ({crs[:60]})") from None


def is_projected(crs: str) -> bool:
    return not crs.startswith(("GEOGC", WGS84)) and parsed(crs).is_projected


def stated(mapping: Attributes, axis_unit: Unit | None) -> str | None:
    """Return the CRS of a grid mapping that lacks `crs_wkt`, or None.

    It is taken from a code or WKT in another attribute, else from CF's parameters, else from a PROJ
    string.
    """
    spelled = spelled_out(mapping)
    if spelled and not spelled.startswith("+"):
        return spelled
    try:
        return from_parameters(mapping, axis_unit) or (spelled and parsed(spelled).to_wkt())
    except NotUnderstood:
        if not spelled:
            raise
        return parsed(spelled).to_wkt()


def spelled_out(attrs: Attributes) -> str | None:
    """Return the CRS held by an attribute such as `epsg_code` or `esri_pe_string`, or None.

    A PROJ string is the last choice, and is returned unchanged. Anything else becomes a WKT.
    """
    texts = []
    for key in sorted(filter(_CRS_NAME.fullmatch, map(str, attrs)), key=_is_no_code):
        code = number(attrs, key) if "epsg" in key.lower() or key.lower() == "crs" else None
        value = json.dumps(attrs[key]) if isinstance(attrs[key], dict) else text(attrs, key)
        if _CRS_TEXT.search(value := f"EPSG:{code:.0f}" if code else value):
            texts.append(value)
    for value in sorted(texts, key=lambda value: value.startswith("+")):
        with suppress(NotUnderstood):
            # Strip "+init=", which pyproj warns about.
            crs = parsed(re.sub(r".*\+init=(\S+).*", r"\1", value))
            if crs.is_geographic or crs.is_projected:
                return value if value.startswith("+") and "+init" not in value else crs.to_wkt()
    return None


def _is_no_code(key: str) -> bool:
    return "epsg" not in key.lower()


def geographic_from_parameters(mapping: Attributes) -> str | None:
    """Return the geographic CRS for axes in degrees, or None if the mapping gives none.

    A projection in the mapping is ignored, since it must describe other coordinates.
    """
    is_geographic = text(mapping, "grid_mapping_name") in ("latitude_longitude", _ROTATED)
    if (crs := spelled_out(mapping)) and not parsed(crs).is_derived and not is_projected(crs):
        return parsed(crs).to_wkt()
    return from_parameters(mapping, None) if is_geographic else None


def from_parameters(mapping: Attributes, axis_unit: Unit | None) -> str | None:
    """Build a WKT from a grid mapping's CF parameters, or return None if it has none."""
    kind = text(mapping, "grid_mapping_name")
    if not kind:
        return None
    if kind == "latitude_longitude" and not any(key in mapping for key in _EARTH):
        return WGS84
    pyproj = extras.require("pyproj", "a grid mapping")
    try:
        parameters = {key: np.asarray(value).tolist() for key, value in mapping.items()}
        if kind not in ("latitude_longitude", _ROTATED):
            parameters |= _implied(kind, mapping) | _false_origin(mapping, axis_unit)
        if "semi_major_axis" in mapping and not mapping.keys() & _FLATTENING:
            parameters["earth_radius"] = parameters.pop("semi_major_axis")
        # Hide any WKT attribute from pyproj, which would prefer it to the parameters. A valid WKT
        # would have been used before this function was called.
        return pyproj.CRS.from_cf(without(parameters, WKT_ATTRIBUTES)).to_wkt()
    except (pyproj.exceptions.CRSError, KeyError, TypeError, ValueError) as error:
        cause = f"it lacks {error.args[0]}" if isinstance(error, KeyError) else str(error)[:200]
        raise NotUnderstood(f"a grid mapping, {kind}, that is not understood ({cause})") from None


def _implied(kind: str, mapping: Attributes) -> dict[str, Any]:
    """Return CF projection parameters to add to the grid mapping `mapping` before pyproj reads it.

    They spell out what the file leaves implicit or gives under another name, for which pyproj would
    assume wrong defaults.
    """
    implied: dict[str, Any] = {}
    for names in (_LONGITUDES, _SCALES):
        given = [value for name in names for value in numbers(mapping, name)]
        implied |= {name: given[0] for name in names if given and name not in mapping}
    if not any(name in mapping for name in _LONGITUDES):
        raise KeyError("a central longitude")
    parallels, origin = numbers(mapping, "standard_parallel"), number(mapping, _LATITUDE)
    # A tangent cone is written as a secant cone with the same parallel twice.
    if kind in _CONES and len(parallels) == 1:
        implied["standard_parallel"] = parallels * 2
        implied[_LATITUDE] = parallels[0] if origin is None else origin
    elif origin is None and kind in (*_CONES, *_AZIMUTHAL):
        raise KeyError(_LATITUDE)
    if kind in _CONES and any(number(mapping, name, 1) != 1 for name in _SCALES):
        raise ValueError("CF's cones have no scale factor")
    if kind == "polar_stereographic" and len(parallels) == 1 and origin:
        implied["standard_parallel"] = math.copysign(parallels[0], origin)
    return implied


def _false_origin(mapping: Attributes, axis_unit: Unit | None) -> dict[str, float]:
    """Convert the false easting and northing from the unit of the x and y axes to metres.

    The CF conventions prescribe the axes' unit, but many files with axes in km give metres. So if a
    converted value would exceed the length of the equator, return an empty dict, which leaves the
    file's values in force.
    """
    metres = axis_unit.size if axis_unit and not axis_unit.is_angle else 1
    origin = {key: number(mapping, key, 0) * metres for key in ("false_easting", "false_northing")}
    return origin if max(map(abs, origin.values())) < _EQUATOR_METRES else {}


def to_parameters(crs: str) -> dict[str, Any]:
    """Return the CF parameters of `crs`. An oblique Mercator gets none, as CF lacks its skew."""
    found = parsed(crs)
    return {} if "Oblique Mercator" in found.to_wkt() else found.to_cf()


def unit(crs: str) -> Unit:
    """Return the unit of the CRS's own axes."""
    if crs.startswith("PROJC") and crs.rpartition("UNIT[")[2].startswith(_METRE_IN_WKT):
        return Unit(1.0)  # Answer the usual case without the slow import of pyproj.
    found = parsed(crs)
    size = found.axis_info[0].unit_conversion_factor
    return Unit(round(math.degrees(size), 12), True) if found.is_geographic else Unit(size)


def factor(crs: str, name: str, attrs: Attributes) -> float:
    """Return the factor that converts the values of the axis `name` to the unit of `crs`."""
    if (given := units.of(attrs)) is None:
        return 1
    own = unit(crs)
    if given.is_angle == own.is_angle:
        return 1 if math.isclose(given.size, own.size, rel_tol=1e-12) else given.size / own.size
    if given.is_angle and (height := to_parameters(crs).get("perspective_point_height")):
        # A geostationary satellite's scan angle times its height gives metres.
        return math.radians(given.size) * height
    wanted = "an angle" if own.is_angle else "a length"
    raise NotUnderstood(f"{name} in {text(attrs, 'units')!r}, where its CRS needs {wanted}")


def projected(crs: Any, lons: list[float], lats: list[float]) -> Any:
    """Project longitudes and latitudes on the datum of the pyproj `crs` to its x and y."""
    pyproj = extras.require("pyproj", "a grid mapping")
    return pyproj.Transformer.from_crs(crs.geodetic_crs, crs, always_xy=True).transform(lons, lats)


def to_degrees(crs: str, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the longitudes and latitudes of points, with NaN for those that are off the Earth."""
    pyproj = extras.require("pyproj", "a grid mapping")
    try:
        degrees = np.array(pyproj.Transformer.from_crs(crs, WGS84, always_xy=True).transform(x, y))
    except pyproj.exceptions.ProjError:
        return np.full((2, *x.shape), np.nan)
    return np.where(np.isfinite(degrees), degrees, np.nan)


def metres(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the distances in metres between two sets of (longitude, latitude) points."""
    (lon, lat), (other_lon, other_lat) = np.radians(one), np.radians(other)
    across = np.cos(lat) * np.cos(other_lat) * np.sin((lon - other_lon) / 2) ** 2
    return _EQUATOR_METRES / np.pi * np.sqrt(np.sin((lat - other_lat) / 2) ** 2 + across)
