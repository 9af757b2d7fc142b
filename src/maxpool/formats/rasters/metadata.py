"""Convert a GDAL raster's metadata to maxpool's format-independent `Description` of an array.

The module `profile` does the reverse. `Description.encoding` receives what only raster formats use:
the colour interpretations and palette, the tags outside GDAL's default metadata domain, and the
data type and nodata value that the file declares.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ...labels import dates
from ...labels.axes import geographic_direction
from ...labels.coordinates import Coordinate
from ...labels.dating import dated_by_names
from ...labels.description import (
    BOUNDS,
    BOUNDS_DIM,
    DEFAULTS,
    NAME,
    NUMBER,
    OFFSET,
    SCALE,
    TAGS,
    UNITS,
    Description,
)
from ...labels.georeferencing import WGS84, ControlPoint, Georeferencing
from ...labels.grid_attributes import without_grid, without_shape

# A raster's tags, grouped by GDAL's metadata domain. None is the default domain.
Tags = Mapping[str | None, Mapping[str, str]]

# GDAL stores a band's coordinates in band tags with this prefix, such as NETCDF_DIM_time. It stores
# a coordinate's attributes in the file's tags, such as time#units.
COORDINATE_TAG = "NETCDF_DIM_"
BOUNDS_TAGS = ("TIME_BOUNDS_START", "TIME_BOUNDS_END")

# These GDAL metadata domains and tags describe how the input is stored, or hold statistics or
# positions of its pixels. They would be wrong for an output, so they are not copied.
_STALE_DOMAINS = re.compile(r"IMAGE_STRUCTURE|(DERIVED_)?SUBDATASETS|RPC|GEOLOCATION|rio_.*|\w+:.*")
_STALE_TAGS = re.compile(
    r"STATISTICS_.*|OVR_RESAMPLING_ALG|NODATA_VALUES|TIFFTAG_M..SAMPLEVALUE|(.*#)?actual_range"
)
_ENVI_GRID = ("samples", "lines", "map_info", "geo_points", "x_start", "y_start")


def described(dataset: Any, numbers: Sequence[int], dtype: np.dtype, nodata: Any) -> Description:
    """Describe the array that holds the raster's bands with the given `numbers`, counted from 1.

    Its axes are (band, y, x). If there is only one band, the array has no band axis.
    """
    layer_dims = ("band",) if len(numbers) > 1 else ()
    layer_shape = (len(numbers),) * len(layer_dims)

    def along_bands(values: Sequence[Any], dtype: Any = None) -> Coordinate:
        return Coordinate.of(layer_dims, np.array(values, dtype).reshape(layer_shape))

    coords = {NUMBER: along_bands(numbers)}
    columns = {SCALE: dataset.scales, OFFSET: dataset.offsets}
    columns |= {UNITS: dataset.units, NAME: dataset.descriptions}
    for name, column in columns.items():
        values = [DEFAULTS[name] if column[n - 1] is None else column[n - 1] for n in numbers]
        if set(values) != {DEFAULTS[name]}:
            coords[name] = along_bands(values, None if name in (SCALE, OFFSET) else object)
    domains, band_tags = _tags(dataset, 0), [_tags(dataset, number) for number in numbers]
    tags, plain = domains.pop(None, {}), [each.setdefault(None, {}) for each in band_tags]
    for key in [key for key in plain[0] if key.startswith(COORDINATE_TAG)]:
        if values := _taken_numbers(plain, key):
            name = key.removeprefix(COORDINATE_TAG)
            keys = [other for other in tags if other.startswith(f"{name}#")]
            attrs = {other.partition("#")[2]: tags.pop(other) for other in keys}
            coords[name] = along_bands(values)._replace(attrs=attrs)
    ends = [_taken_numbers(plain, key) for key in BOUNDS_TAGS]
    if all(ends) and (times := [c for c in coords.values() if dates.is_time(c)]):
        bounds = np.transpose(ends).reshape(*layer_shape, 2)
        coords[BOUNDS] = Coordinate.of((*layer_dims, BOUNDS_DIM), bounds, times[0].attrs)
    coords[TAGS] = along_bands(band_tags, object)

    types, interpretations = dataset.dtypes, dataset.colorinterp
    colours = {n: interpretations[n - 1].name.replace("alpha", "undefined") for n in numbers}
    encoding = {
        "colours": tuple(colours.items()),
        "domains": domains,
        "nodata": repr(nodata),
        "variable": plain[0].get("NETCDF_VARNAME", ""),
        "is_complex_integer": all(types[number - 1] == "complex_int16" for number in numbers),
    }
    if interpretations[numbers[-1] - 1].name == "alpha":
        encoding["last_band_was_alpha"] = True
    if dataset.driver != "GTiff" or dataset.compression is not None:
        encoding["compressed"] = True
    with suppress(ValueError):  # A band may claim to have a palette that the file lacks.
        if colours.get(1) == "palette":
            encoding["palette"] = tuple(dataset.colormap(1).values())
    array = Description(
        (*layer_dims, "y", "x"),
        (*layer_shape, *dataset.shape),
        dtype,
        coords=coords,
        global_attrs=tags,
        encoding=encoding,
        map_dims=("y", "x"),
        georeferencing=read_georeferencing(dataset),
        nodata=nodata,
    )
    return dated_by_names(array, layer_dims, coords[NAME].values) if NAME in coords else array


def _taken_numbers(band_tags: Sequence[dict[str, str]], key: str) -> list[Any]:
    """Remove a tag from every band and return its numbers, if every band has it as a number."""
    for parse in (int, float):
        with suppress(KeyError, ValueError):
            values = [parse(tags[key]) for tags in band_tags]
            for tags in band_tags:
                del tags[key]
            return values
    return []


def _tags(dataset: Any, band: int) -> dict[str | None, dict[str, str]]:
    """Return the tags of band number `band`, or of the file if it is 0, by GDAL metadata domain.

    Tags that describe the pixel grid would be wrong after pooling, so they are dropped. Those of
    the file's default domain are kept, because a later step updates them for the pooled grid.
    """
    domains = [name for name in dataset.tag_namespaces(band) if not _STALE_DOMAINS.fullmatch(name)]
    result = {}
    for domain in (None, *domains):
        tags = (without_grid if band or domain else without_shape)(dataset.tags(band, domain))
        stale = _ENVI_GRID if domain == "ENVI" else ()
        if tags := {
            k: v for k, v in tags.items() if k not in stale and not _STALE_TAGS.fullmatch(k)
        }:
            result[domain] = tags
    return result


def read_georeferencing(dataset: Any) -> Georeferencing:
    gcps, gcp_crs = dataset.gcps
    rpcs = dataset.rpcs.to_dict() if dataset.rpcs else None
    if not dataset.transform.is_identity:
        crs = _wkt(dataset.crs) or (WGS84 if _has_axes_in_degrees(dataset) else None)
        return Georeferencing(crs, tuple(dataset.transform)[:6], (), rpcs)
    points = tuple(ControlPoint(p.row, p.col, p.x, p.y, p.z, p.id, p.info) for p in gcps)
    return Georeferencing(_wkt(gcp_crs if gcps else dataset.crs), None, points, rpcs)


def _wkt(crs: Any) -> str | None:
    return crs.to_wkt() if crs else None


def _has_axes_in_degrees(dataset: Any) -> bool:
    """Return whether the tags that GDAL copied from NetCDF give both axes in degrees."""
    units = [text for name, text in dataset.tags().items() if name.endswith("#units")]
    ways = {geographic_direction(None, {"units": text}) for text in units}
    return ways >= {"x", "y"} and not dataset.tags(ns="GEOLOCATION")
