"""Read the polygons of a vector file: GeoJSON, or through OGR a GeoPackage or a Shapefile."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ... import extras
from ...conventions.georeferencing import WGS84
from ..handles import library_call
from ..location import Location, unpacked_name
from ..packed import unpacked
from ..reporting import FileError, Note, failing_to

_GEOJSON = (".geojson", ".json")
_OTHERS = (".gpkg", ".shp", ".shp.zip", ".shz", ".fgb", ".kml")
_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj")
_LEAST_RING = 4  # a triangle, and its first vertex again
_POLYGON, _FIRST_COLLECTION = 3, 4  # among shapely's types


class Polygons(NamedTuple):
    """Closed rings, one after another. A polygon's first ring is its shell, the rest its holes."""

    crs: str
    vertices: np.ndarray  # (count, 2)
    sizes: np.ndarray  # of each ring
    owners: np.ndarray  # the polygon of each ring
    bounds: np.ndarray  # (4, rings): least x and y, greatest x and y

    @classmethod
    def of(cls, crs: str, vertices: np.ndarray, sizes: np.ndarray, owners: np.ndarray) -> Polygons:
        starts = sizes.cumsum() - sizes
        ends = [way.reduceat(vertices, starts).T for way in (np.minimum, np.maximum)]
        return cls(crs, vertices, sizes, owners, np.concatenate(ends))

    def within(self, bounds: np.ndarray) -> Polygons:
        """The same inside `bounds`, but without the rings and vertices that change nothing there.

        Unlike clipping, this moves no edge, and needs no valid polygon.
        """
        low, high = bounds[:2], bounds[2:]
        meets = (high >= self.bounds[:2].T).all(1) & (low <= self.bounds[2:].T).all(1)
        sizes, vertices = self.sizes[meets], self.vertices
        vertices = vertices if meets.all() else vertices[meets.repeat(self.sizes)]
        # Of a run of vertices that lie beyond the same sides, the two ends are enough.
        beyond = np.zeros(len(vertices), np.uint8)
        for along, least, most in zip(vertices.T, low, high, strict=True):
            beyond = 4 * beyond + (along < least) + 2 * (along > most).view(np.uint8)
        kept, starts = beyond == 0, sizes.cumsum() - sizes
        kept[1:-1] |= (beyond[1:-1] != beyond[:-2]) | (beyond[1:-1] != beyond[2:])
        for at in (starts, starts + 1, starts + 2, starts + sizes - 1):  # each stays a ring
            kept[at] = True
        sizes = np.add.reduceat(kept, starts, dtype=np.int64)
        return Polygons(self.crs, vertices[kept], sizes, self.owners[meets], self.bounds[:, meets])

    def shifted(self, x: float) -> Polygons:
        step = np.array([x, 0])
        bounds = self.bounds + np.tile(step, 2)[:, None]
        return self._replace(vertices=self.vertices + step, bounds=bounds)

    def as_lists(self) -> list[list[list[list[float]]]]:
        found: dict[int, list[Any]] = {}
        rings = np.split(self.vertices, self.sizes.cumsum()[:-1])
        for owner, ring in zip(self.owners.tolist(), rings, strict=True):
            found.setdefault(owner, []).append(ring.tolist())
        return list(found.values())


class Vectors(NamedTuple):
    layers: list[Polygons]
    files: tuple[str, ...]


def is_vector(location: Location) -> bool:
    """A GeoPackage may hold a raster instead."""
    if location.suffix == ".gpkg" and location.is_file:
        address = f"{Path(location.path).as_uri()}?mode=ro&immutable=1"
        with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as file:
            return ("features",) in file.execute("SELECT data_type FROM gpkg_contents").fetchall()
    return unpacked_name(location.name).lower().endswith((*_GEOJSON, *_OTHERS))


def read_polygons(location: Location, note: Note) -> Vectors:
    name = location.name
    with failing_to("read", name), ExitStack() as cleanup:
        location = unpacked(location, cleanup)
        found = list((_geojson if location.suffix in _GEOJSON else _through_ogr)(location))
    layers = [Polygons.of(*layer) for layer, _ in found if len(layer[2])]
    others = sum(count for _, count in found)
    if not layers:
        what = "only points or lines, which hold no pixel" if others else "nothing"
        raise ValueError(f"the mask {name} has no polygons: it holds {what}")
    if others:
        note(f"the mask {name} also has {others:,} points or lines, which mark nothing")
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


# A layer's CRS, vertices, sizes and owners; and how many of its shapes are no polygons.
_Layer = tuple[tuple[str, np.ndarray, np.ndarray, np.ndarray], int]


def _geojson(location: Location) -> Iterator[_Layer]:
    with open(location.path, "rb") as file:
        text = file.read()
    try:
        root = json.loads(text)
        crs = root["crs"]["properties"]["name"] if root.get("crs") else WGS84  # before RFC 7946
        shapes = list(_shapes(root))
        polygons = (polygon for polygon in shapes if polygon is not None)
        rings = [(owner, _ring(ring)) for owner, own in enumerate(polygons) for ring in own if ring]
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise FileError(f"the mask {location.name} is not sound GeoJSON: {cause}") from None
    vertices = np.concatenate([np.empty((0, 2)), *(ring for _, ring in rings)])
    sizes, owners = np.array([(len(ring), owner) for owner, ring in rings], int).reshape(-1, 2).T
    yield (str(crs), vertices, sizes, owners), shapes.count(None)


def _shapes(item: dict[str, Any] | None) -> Iterator[list[Any] | None]:
    """The rings of each polygon, and None for each other shape."""
    if item is None:
        return
    kind = item["type"]
    if kind == "Feature":
        yield from _shapes(item["geometry"])
    elif kind in ("FeatureCollection", "GeometryCollection"):
        members = item["features" if kind == "FeatureCollection" else "geometries"]
        yield from chain.from_iterable(map(_shapes, members))
    elif kind in ("Polygon", "MultiPolygon"):
        yield from [item["coordinates"]] if kind == "Polygon" else item["coordinates"]
    elif kind.removeprefix("Multi") in ("Point", "LineString"):
        yield None
    else:
        raise ValueError(f"it has the unknown type {kind!r}")


def _ring(positions: list[list[float]]) -> np.ndarray:
    """Without heights, and closed."""
    ring = np.array([[at[0] for at in positions], [at[1] for at in positions]], float).T
    ring = ring if (ring[0] == ring[-1]).all() else np.vstack([ring, ring[:1]])
    if len(ring) < _LEAST_RING:
        raise ValueError("a ring has fewer than three corners")
    return ring


def _through_ogr(location: Location) -> Iterator[_Layer]:
    with library_call(), ExitStack() as cleanup:
        ogr = extras.require("pyogrio", f"reading {location.name}")
        shapely = extras.require("shapely", f"reading {location.name}")
        path = location.utf8_path(cleanup)
        try:
            for layer, kind in ogr.list_layers(path):
                if kind is not None:
                    about, _, wkb, _ = ogr.raw.read(path, layer=layer, columns=[], force_2d=True)
                    yield _of_shapes(shapely, about["crs"], shapely.from_wkb(wkb))
        except (RuntimeError, shapely.errors.ShapelyError) as error:
            raise OSError(str(error)) from None


def _of_shapes(shapely: Any, crs: str, shapes: np.ndarray) -> _Layer:
    shapes = shapely.get_parts(shapes)
    while (shapely.get_type_id(shapes) >= _FIRST_COLLECTION).any():
        shapes = shapely.get_parts(shapes)
    is_polygon = shapely.get_type_id(shapes) == _POLYGON
    rings, owners = shapely.get_rings(shapes[is_polygon], return_index=True)
    sizes = shapely.get_num_coordinates(rings).astype(int)
    is_ring = sizes >= _LEAST_RING
    layer = crs, shapely.get_coordinates(rings[is_ring]), sizes[is_ring], owners[is_ring]
    return layer, int((~is_polygon).sum())
