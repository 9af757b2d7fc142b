"""Recognise the attributes that describe a raster's grid, such as its transform or pixel size.

Pooling makes them wrong, so they are updated or dropped. All other attributes are kept as they are.
"""

from __future__ import annotations

import re
from typing import Any

from ..geometry import AnyAxis
from . import grid_mapping, units
from .attributes import Attributes, number, numbers, without
from .centring import footprint
from .georeferencing import Georeferencing, Transform

_OF_THE_MAP = re.compile(
    r"""
    # GDAL, rioxarray, STAC and Zarr's conventions
      geo_?transform(_\w+)? | affine(_transform)? | gcps | rpcs | bbox | gsd | geobox
    | spatial:(?!dimensions$|registration$|transform_type$).*
    | proj:(bbox|centroid|geometry|shape|transform)
    # Pixel sizes
    | (\w+_)?(spatial|horizontal|grid|pixel|[xy]|lat(itude)?|lon(gitude)?)
        _?(res(olution)?|spacing|step)
    | res(olution)?_?[xy] | (d|delta_?)([xy]|lat|lon) | (cell|pixel)_?(size|width|height)\w*
    | physicalsize[xy](unit)? | (tifftag|exif)_(\w*resolution(unit)?|pixel[xy]dimension)
    # Extents: ACDD's, and those of NASA's and GDAL's NetCDF files
    | geospatial_(l(at|on)_(min|max)|bounds) | (north|south|east|west)(ern)?_?most_\w+
    | (north|south|east|west)_?bounding_?coordinate | (sw|ne)_point_l\w+ | number_of_(lines|columns)
    | [xy]llc(orner|enter) | ncols | nrows | structmetadata.* | \w*gridheader
    # WRF, ODIM and cfgrib
    | (west-east|south-north)_(grid_dimension|patch_\w+) | grid_(d[xy]|n[xy]|[xy]0[01])
    | [xy](scale|size) | (ll|ul|ur|lr)_(lat|lon|x|y) | rscale | rstart | nbins | nrays
    | grib_(n[xyij]?|d[xy]in\w+|numberofpoints|pl|[ij](direction|scans)\w+|\w+gridpoint\w*)
    """,
    re.IGNORECASE | re.VERBOSE,
)
_OF_EVERY_AXIS = re.compile(
    r"multiscales | ome | _chunksizes | element_size_um | voxel_?size\w* | physical_?pixel_?sizes?"
    r"| physicalsizez(unit)?",
    re.IGNORECASE | re.VERBOSE,
)
# Attributes with these names do not always describe the raster's grid: consider transform="log" or
# resolution="0.1 K". They count as doing so only if their values are numbers, lengths or angles.
_OF_THE_MAP_IF_MEASURED = re.compile(
    "transform|res|resolution(_in_met(er|re)s)?|bounds|extent|spec|shape|spacing", re.IGNORECASE
)
# OME, ImageJ, tifffile and other programs keep axes and pixel sizes in a TIFF's description.
_OME_OR_IMAGEJ = re.compile(r"\AImageJ=|<(\w+:)?OME\b")
_OTHER_LAYOUTS = re.compile(r'\A(SCIFIO=|Aperio|shape=|<\?xml|<MetaData>)|"shape":')
_OF_A_COORDINATE = ("actual_range", "bounds", "climatology", "edges")
_TIFF_UNIT = "TIFFTAG_RESOLUTIONUNIT"
_STEPS = ("resolution", "res", "step", "spacing")
_AFFINES = ("transform", "proj:transform", "spatial:transform")


def describes_the_map(key: Any, value: Any) -> bool:
    # GDAL names a variable's attributes "variable#attribute".
    key = key.rpartition("#")[2] if isinstance(key, str) else key
    if _OF_THE_MAP_IF_MEASURED.fullmatch(str(key)):
        words = (
            re.findall(r"[^\W\d]+", re.sub(r"\de[-+]?\d", "0", value))
            if isinstance(value, str)
            else []
        )
        return not words or any(map(units.parse, words))
    if key == "area":  # Satpy stores its grid as an object under "area".
        return hasattr(value, "get_lonlats")
    return isinstance(key, str) and _OF_THE_MAP.fullmatch(key) is not None


def describes_every_axis(key: Any, value: Any) -> bool:
    if isinstance(value, str) and _OME_OR_IMAGEJ.search(value):
        return True
    if str(key).lower().endswith("imagedescription"):
        return _OTHER_LAYOUTS.search(str(value)) is not None
    return _OF_EVERY_AXIS.fullmatch(str(key)) is not None


def without_grid(attrs: Attributes) -> dict[Any, Any]:
    """Return `attrs` without any attribute that describes the grid."""
    return {k: v for k, v in without_shape(attrs).items() if not describes_the_map(k, v)}


def without_shape(attrs: Attributes) -> dict[Any, Any]:
    """Drop the attributes that record the sizes or spacings of all axes, such as `voxel_size`.

    They would be wrong after the array is pooled or cropped along any axis.
    """
    return {key: value for key, value in attrs.items() if not describes_every_axis(key, value)}


def pooled(
    attrs: Attributes, rows: AnyAxis, cols: AnyAxis, place: Georeferencing | None = None
) -> dict[Any, Any]:
    """Return `attrs` as they should be after pooling by the windows `rows` and `cols`.

    Attributes that describe the raster's grid, such as its transform, are updated where possible
    and otherwise dropped. `place` is the georeferencing after pooling, if known. It takes
    precedence over a transform in `attrs`, which may be stale.
    """
    if rows.is_identity and cols.is_identity and not (place and "GeoTransform" in attrs):
        return dict(attrs)
    moved = place or grid_mapping.georeferencing(attrs).pooled(rows, cols)
    new: dict[str, Any] = grid_mapping.attributes(moved._replace(crs=None))
    new |= {key: [rows.length, cols.length] for key in ("spatial:shape", "proj:shape")}
    stated = {key: grid_mapping.affine(attrs, key) for key in _AFFINES}
    for key, old in (stated | {"spatial:transform": grid_mapping.zarr_transform(attrs)}).items():
        if old and (transform := (place or Georeferencing(None, old).pooled(rows, cols)).transform):
            new[key] = _like(attrs[key], transform)
    height, width = (abs(footprint(axis)[1]) for axis in (rows, cols))
    if len(sizes := numbers(attrs, "res")) == 2:
        new["res"] = (sizes[0] * width, sizes[1] * height)
    for key, length in (("TIFFTAG_XRESOLUTION", width), ("TIFFTAG_YRESOLUTION", height)):
        if count := number(attrs, key):
            new |= {key: count / length, _TIFF_UNIT: attrs.get(_TIFF_UNIT)}
    if "spatial:transform" in new:
        new["spatial:registration"] = "pixel"
    kept = without_grid(attrs) | new
    return {key: kept[key] for key in attrs if key in kept}


def of_pooled_coordinate(attrs: Attributes, windows: list[AnyAxis]) -> dict[Any, Any]:
    """Return a coordinate's attributes as they should be after pooling.

    `windows` gives the pooling windows along each of its dimensions. A spacing such as `step` is
    rescaled, and attributes that become wrong, such as `actual_range`, are dropped.
    """
    if all(axis.is_identity for axis in windows):
        return dict(attrs)
    result = without(without_grid(attrs), (*_OF_A_COORDINATE, *_STEPS))
    for key in _STEPS:
        if len(windows) == 1 and (step := number(attrs, key)) is not None:
            result[key] = step * abs(footprint(windows[0])[1])
    return result


def _like(old: Any, transform: Transform) -> Any:
    """Return `transform` in the form of `old`: a list, a tuple or an Affine, of the same length."""
    if hasattr(old, "to_gdal"):
        return type(old)(*transform)
    numbers = (*transform, 0.0, 0.0, 1.0)[: len(old)]
    return list(numbers) if isinstance(old, list) else numbers
