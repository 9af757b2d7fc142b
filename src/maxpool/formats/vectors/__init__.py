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
from ...storage.files import File
from ...storage.location import Location, unpacked_name
from ...storage.packed import unpacked

_GEOJSON = (".geojson", ".json")
_OTHERS = (".gpkg", ".shp", ".shp.zip", ".shz", ".fgb", ".kml")
_SHAPEFILE = (9994).to_bytes(4, "big")
_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj")


class Vectors(NamedTuple):
    layers: list[tuple[str, np.ndarray]]  # the CRS and the shapely polygons of each
    files: tuple[File, ...]


def is_vector(location: Location) -> bool:
    """Go by the name, except for a GeoPackage, which may hold a raster instead."""
    if location.suffix == ".gpkg" and location.is_file:
        import sqlite3

        with ExitStack() as cleanup, suppress(sqlite3.Error):
            address = f"{Path(location.local_copy(cleanup, ignore).path).as_uri()}?immutable=1"
            file = cleanup.enter_context(closing(sqlite3.connect(f"{address}&mode=ro", uri=True)))
            return ("features",) in file.execute("SELECT data_type FROM gpkg_contents").fetchall()
    return unpacked_name(location.name).lower().endswith((*_GEOJSON, *_OTHERS))


def sister_names(location: Location) -> list[str]:
    parts = _SHAPEFILE_PARTS if location.suffix == ".shp" else ()
    stem = Path(location.file_name).stem
    return [stem + ending for part in parts for ending in (part, part.upper())]


def read_polygons(location: Location, note: Note) -> Vectors:
    subject, layers, others = f"the mask {location.name}", [], 0
    with failing_to("read", location.name), library_call(), ExitStack() as cleanup:
        location = unpacked(location, cleanup)
        # OGR would read the missing end of a Shapefile as empty shapes.
        if (head := location.head()).startswith(_SHAPEFILE):
            check_length(location.file.size(), 2 * int.from_bytes(head[24:28], "big"))
        is_geojson = location.suffix in _GEOJSON
        for package in ("msgspec" if is_geojson else "pyogrio", "shapely", "pyproj", "rasterio"):
            extras.require(package, f"reading {location.name}")
        from .polygons import check_layer, polygon_parts

        reader = import_module(".geojson" if is_geojson else ".ogr", __name__)
        found = list(reader.read_layers(location.utf8_path(cleanup)))
    with library_call():
        for crs, shapes in found:
            polygons, count = polygon_parts(shapes)
            others += count
            if len(polygons):
                check_layer(crs, polygons, subject)
                layers.append((crs, polygons))
    if not layers:
        content = "only points or lines, which hold no pixel" if others else "nothing"
        raise ValueError(f"{subject} has no polygons: it holds {content}")
    if others:
        note(f"{subject} also has {others:,} points, lines or empty shapes, which hide nothing")
    if len(layers) > 1:
        note(f"{subject} has {len(layers)} layers of polygons, and all are used")
    companions = [file.sibling(name) for file in location.files for name in sister_names(location)]
    return Vectors(layers, (*location.files, *companions))
