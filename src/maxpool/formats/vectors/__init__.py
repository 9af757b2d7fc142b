"""Read the polygons of a vector file: GeoJSON, or through OGR a GeoPackage or a Shapefile."""

from __future__ import annotations

from contextlib import ExitStack, closing, suppress
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ... import extras
from ...forking import library_call
from ...reporting import Note, check_length, failing_to, ignore
from ...storage.location import Location, file_size, unpacked_name
from ...storage.packed import unpacked
from ..registry import local_file
from .polygons import Layer, Polygons

_GEOJSON = (".geojson", ".json")
_OTHERS = (".gpkg", ".shp", ".shp.zip", ".shz", ".fgb", ".kml")
_SHAPEFILE = (9994).to_bytes(4, "big")
_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj")


class Vectors(NamedTuple):
    layers: list[Polygons]
    files: tuple[str, ...]


def is_vector(location: Location) -> bool:
    """A GeoPackage may hold a raster instead."""
    if location.suffix == ".gpkg" and location.url:
        with local_file(location.name, ignore) as copy:
            return is_vector(copy)
    if location.suffix == ".gpkg" and location.is_file:
        import sqlite3

        address = f"{Path(location.path).as_uri()}?mode=ro&immutable=1"
        with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as file:
            return ("features",) in file.execute("SELECT data_type FROM gpkg_contents").fetchall()
    return unpacked_name(location.name).lower().endswith((*_GEOJSON, *_OTHERS))


def sister_names(location: Location) -> list[str]:
    parts = _SHAPEFILE_PARTS if location.suffix == ".shp" else ()
    stem = Path(location.file_name).stem
    return [stem + ending for part in parts for ending in (part, part.upper())]


def read_polygons(location: Location, note: Note) -> Vectors:
    name = location.name
    with failing_to("read", name), ExitStack() as cleanup:
        location = unpacked(location, cleanup)
        found = _read_layers(location, cleanup)
    layers = [Polygons.of(layer) for layer in found if len(layer.sizes)]
    others = sum(layer.others for layer in found)
    if not layers:
        what = "only points or lines, which hold no pixel" if others else "nothing"
        raise ValueError(f"the mask {name} has no polygons: it holds {what}")
    if others:
        note(
            f"the mask {name} also has {others:,} points, lines or empty shapes, which mark nothing"
        )
    if len(layers) > 1:
        note(f"the mask {name} has {len(layers)} layers of polygons, and all are used")
    for layer in layers:
        _check(layer, name, note)
    parts = _SHAPEFILE_PARTS if location.suffix == ".shp" else ()
    sisters = [str(Path(file).with_suffix(part)) for file in location.files for part in parts]
    return Vectors(layers, (*location.files, *sisters))


def _check(polygons: Polygons, name: str, note: Note) -> None:
    if not np.isfinite(polygons.bounds).all():
        raise ValueError(f"the mask {name} has a vertex that is not a finite number")
    if not polygons.crs:
        raise ValueError(f"the mask {name} has no CRS; give it one, as with ogr2ogr -a_srs")
    with library_call():
        pyproj = extras.require("pyproj", "a mask of polygons")
        try:
            crs = pyproj.CRS(polygons.crs)
        except pyproj.exceptions.CRSError:
            raise ValueError(f"the mask {name} has an unknown CRS, {polygons.crs!r}") from None
        if crs.is_engineering or crs.name.startswith("Undefined"):  # as a GeoPackage says it
            raise ValueError(f"the mask {name} has an unknown CRS, {crs.name!r}")
        if not crs.is_geographic or crs.axis_info[0].unit_name.lower() != "degree":
            return
    x, y = abs(polygons.bounds).reshape(2, 2, -1).max((0, 2))
    if x > 720 or y > 90.001:
        raise ValueError(
            f"the mask {name} is in degrees, longitude first, but its x reaches {x:.10g} and its y "
            f"{y:.10g}; give it its true CRS, as with ogr2ogr -s_srs CRS -t_srs EPSG:4326"
        )
    if (polygons.bounds[2] - polygons.bounds[0]).max() > 180:
        lon, lat = polygons.vertices.T
        steps = abs(np.diff(lon))
        steps[polygons.sizes.cumsum()[:-1] - 1] = 0  # from one ring to the next
        if ((steps > 180) & (steps < 359.999) & (abs(lat[1:]) < 90)).any():
            note(
                f"the mask {name} has edges over 180 degrees long, which go the long way round; "
                "to cross the antimeridian, cut a polygon there or count on past 180"
            )


def _read_layers(location: Location, cleanup: ExitStack) -> list[Layer]:
    is_geojson = location.suffix in _GEOJSON
    if (head := location.head()).startswith(_SHAPEFILE):  # OGR reads a missing end as empty shapes
        check_length(file_size(location.path), 2 * int.from_bytes(head[24:28], "big"))
    with library_call():
        for package in ("msgspec",) if is_geojson else ("pyogrio", "shapely"):
            extras.require(package, f"reading {location.name}")
        reader = import_module(".geojson" if is_geojson else ".ogr", __name__)
        return reader.read_layers(location.utf8_path(cleanup))
