"""Read vector files: GeoJSON, and through OGR formats such as GeoPackage and Shapefile."""

from __future__ import annotations

import re
import zipfile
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
from .features import Layer, all_attributes

_GEOJSON = (".geojson", ".json")
_GEOJSON_START = re.compile(
    rb'(\xef\xbb\xbf)?\s*{.*"(Feature|FeatureCollection|\w*Polygon)"', re.DOTALL
)
_OTHERS = (".gpkg", ".shp", ".shp.zip", ".shz", ".fgb", ".kml")
_SHAPEFILE = (9994).to_bytes(4, "big")
_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")


class Vectors(NamedTuple):
    layers: list[tuple[str, np.ndarray]]  # each layer's CRS and its array of shapely polygons
    files: tuple[File, ...]


def is_vector(location: Location) -> bool:
    """Recognise a vector file by its content or name. A raster GeoPackage is not one."""
    if (head := location.head()).startswith(b"SQLite format"):
        import sqlite3

        with ExitStack() as cleanup, suppress(sqlite3.Error):
            address = f"{Path(location.local_copy(cleanup, ignore).path).as_uri()}?immutable=1"
            file = cleanup.enter_context(closing(sqlite3.connect(f"{address}&mode=ro", uri=True)))
            return ("features",) in file.execute("SELECT data_type FROM gpkg_contents").fetchall()
    if head.startswith(_SHAPEFILE) or _is_geojson(location) or _zipped_shapefile(location):
        return True
    return unpacked_name(location.name).lower().endswith((*_GEOJSON, *_OTHERS))


def _is_geojson(location: Location) -> bool:
    return location.suffix in _GEOJSON or bool(_GEOJSON_START.match(location.head()))


def _zipped_shapefile(location: Location) -> str | None:
    """Return the name of the Shapefile in a zip archive, if it holds exactly one."""
    if not location.head().startswith(b"PK\x03\x04"):
        return None
    with (
        suppress(zipfile.BadZipFile),
        location.file.open() as file,
        zipfile.ZipFile(file) as archive,
    ):
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
        shapefiles = [name for name in names if name.lower().endswith(".shp")]
        return shapefiles[0] if len(shapefiles) == 1 else None
    return None


def sister_names(location: Location) -> list[str]:
    """Return the names of a Shapefile's companion files. Other formats have none."""
    parts = _SHAPEFILE_PARTS if location.suffix == ".shp" else ()
    stem = Path(location.file_name).stem
    return [stem + ending for part in parts for ending in (part, part.upper())]


def read_features(
    location: Location, subject: str, note: Note
) -> tuple[list[Layer], dict[str, np.ndarray], tuple[File, ...]]:
    """Return the layers that have features, the attributes of them all, and the files read."""
    layers = [layer for layer in _layers(location, has_attributes=True) if len(layer.shapes)]
    if not layers:
        raise ValueError(f"{subject} has no features")
    if len(layers) > 1:
        note(f"{subject} has {len(layers)} layers, whose features are numbered one after another")
    return layers, all_attributes(layers), _files(location)


def _layers(location: Location, has_attributes: bool) -> list[Layer]:
    with failing_to("read", location.name), library_call(), ExitStack() as cleanup:
        location = unpacked(location, cleanup)
        # OGR would read the missing end of a Shapefile as empty shapes.
        if (head := location.head()).startswith(_SHAPEFILE):
            check_length(location.file.size(), 2 * int.from_bytes(head[24:28], "big"))
        is_geojson, member = _is_geojson(location), _zipped_shapefile(location)
        if (
            has_attributes
            and (member or head.startswith(_SHAPEFILE))
            and not _has_table(location, member)
        ):
            raise OSError("its attributes are in a .dbf file, which is not beside its .shp file")
        for package in ("msgspec" if is_geojson else "pyogrio", "shapely", "pyproj"):
            extras.require(package, f"reading {location.name}")
        reader = import_module(".geojson" if is_geojson else ".ogr", __name__)
        path = location.utf8_path(cleanup)
        path = f"/vsizip/{{{path}}}/{member}" if member else path
        return list(reader.read_layers(path, has_attributes))


def _has_table(location: Location, member: str | None) -> bool:
    if member:
        with zipfile.ZipFile(location.path) as archive:
            return f"{member[:-4]}.dbf".lower() in map(str.lower, archive.namelist())
    stem = Path(location.file.file_name).stem
    return any(location.file.sibling(stem + ending).exists() for ending in (".dbf", ".DBF"))


def _files(location: Location) -> tuple[File, ...]:
    companions = [file.sibling(name) for file in location.files for name in sister_names(location)]
    return (*location.files, *companions)


def read_polygons(location: Location, note: Note) -> Vectors:
    subject, layers, others = f"the mask {location.name}", [], 0
    found = _layers(location, has_attributes=False)
    with library_call():
        from .polygons import check_layer, polygon_parts

        for crs, shapes, _ in found:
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
    return Vectors(layers, _files(location))
