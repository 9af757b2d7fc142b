"""Between a rasterio dataset and the plain records of its metadata and georeferencing."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.enums import ColorInterp
from rasterio.rpc import RPC

from ...labels.axes import geographic_direction
from ...labels.georeferencing import WGS84, ControlPoint, Georeferencing
from ...labels.grid_attributes import without_shape
from ..metadata import Band, Metadata, Tags, without

# These describe the input's storage or its pixels, so they would be false of the output.
_STALE_DOMAINS = re.compile(r"IMAGE_STRUCTURE|(DERIVED_)?SUBDATASETS|RPC|GEOLOCATION|rio_.*|\w+:.*")
_STALE_TAGS = re.compile(r"STATISTICS_.*|OVR_RESAMPLING_ALG|NODATA_VALUES|TIFFTAG_M..SAMPLEVALUE")


def read_metadata(dataset: Any) -> Metadata:
    fields = (dataset.descriptions, dataset.units, dataset.scales, dataset.offsets)
    colours = [colour.name for colour in dataset.colorinterp]
    bands = tuple(map(Band, *fields, colours, [_tags(dataset, n) for n in dataset.indexes]))
    try:
        palette = dataset.colormap(1) if colours[0] == "palette" else None
    except ValueError:
        palette = None
    return Metadata(bands, _tags(dataset, 0), palette)


def write_metadata(dataset: Any, metadata: Metadata) -> None:
    descriptions, units, scales, offsets, colours, band_tags = zip(*metadata.bands, strict=True)
    if set(colours) - {"undefined", "gray"}:
        dataset.colorinterp = [ColorInterp[colour] for colour in colours]
    if metadata.palette:
        dataset.write_colormap(1, metadata.palette)
    dataset.descriptions = [text or "" for text in descriptions]
    dataset.units = [text or "" for text in units]
    dataset.scales, dataset.offsets = scales, offsets
    for number, domains in enumerate((metadata.tags, *band_tags)):
        for domain, tags in domains.items():
            # GDAL ignores the case of a name, and these two are rasterio's own arguments.
            named = {k.upper() if k in ("ns", "bidx") else k: v for k, v in tags.items()}
            dataset.update_tags(number, domain, **named)


def _tags(dataset: Any, band: int) -> Tags:
    domains = [name for name in dataset.tag_namespaces(band) if not _STALE_DOMAINS.fullmatch(name)]
    tags = {name: without_shape(dataset.tags(band, name)) for name in (None, *domains)}
    return without(_STALE_TAGS, tags)


def read_georeferencing(dataset: Any) -> Georeferencing:
    gcps, gcp_crs = dataset.gcps
    rpcs = dataset.rpcs.to_dict() if dataset.rpcs else None
    if not dataset.transform.is_identity:
        crs = _wkt(dataset.crs) or (WGS84 if _has_axes_in_degrees(dataset) else None)
        return Georeferencing(crs, tuple(dataset.transform)[:6], (), rpcs)
    points = tuple(ControlPoint(p.row, p.col, p.x, p.y, p.z, p.id, p.info) for p in gcps)
    return Georeferencing(_wkt(gcp_crs if gcps else dataset.crs), None, points, rpcs)


def write_georeferencing(dataset: Any, place: Georeferencing) -> None:
    crs = CRS.from_user_input(place.crs) if place.crs else CRS()
    if place.gcps:
        dataset.gcps = (control_points(place.gcps), crs)
        if dataset.tags().get("AREA_OR_POINT") == "Point":
            # With this tag, GDAL 3.10 reads control points back a whole pixel off.
            dataset.update_tags(AREA_OR_POINT="Area")
    elif crs:
        dataset.crs = crs
    if place.transform is not None:
        dataset.transform = Affine(*place.transform)
    if place.rpcs is not None:
        dataset.rpcs = RPC(**place.rpcs)


def control_points(points: Sequence[ControlPoint]) -> list[GroundControlPoint]:
    return [GroundControlPoint(*point) for point in points]


def _wkt(crs: CRS | None) -> str | None:
    return crs.to_wkt() if crs else None


def _has_axes_in_degrees(dataset: Any) -> bool:
    """What GDAL has made of a NetCDF file may say so only in the units that it copied."""
    units = [text for name, text in dataset.tags().items() if name.endswith("#units")]
    ways = {geographic_direction(None, {"units": text}) for text in units}
    return ways >= {"x", "y"} and not dataset.tags(ns="GEOLOCATION")
