"""Write a table of points as CSV, GeoJSON or GeoPackage."""

from __future__ import annotations

import csv
import io
import json
import math
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from .. import extras
from ..forking import library_call
from ..reporting import failing_to
from ..storage.location import STANDARD_STREAM, Location, printable
from ..storage.publishing import Outputs

_KINDS = {
    "csv": (STANDARD_STREAM, ".csv", ".txt"),
    "geojson": (".geojson", ".json"),
    "gpkg": (".gpkg",),
}
SUFFIXES = tuple(suffix for suffixes in _KINDS.values() for suffix in suffixes)
KINDS_ON_THE_MAP = ("geojson", "gpkg")  # These formats need the columns `lon` and `lat`.
_ROWS_AT_ONCE = 1 << 14
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# In cells that are joined by NUL characters, this finds a cell that needs quotes or that starts
# like a spreadsheet formula.
_SPECIAL = re.compile(r'[,"\r\n]|\0[=+\-@\t]')

# Maps each column's name to its cells. Masked and NaN cells are written as empty.
Columns = dict[str, np.ndarray]


def kind_of(location: Location) -> str:
    """Return "csv", "geojson" or "gpkg", according to the extension."""
    kind = list(_KINDS)[location.choose("OUTPUT", list(_KINDS.values()))]
    if kind == "gpkg":
        with library_call():
            extras.require("pyogrio", "a GeoPackage")
    return kind


def is_csv(location: Location) -> bool:
    return location.suffix in (STANDARD_STREAM, ".csv")


def stage(location: Location, outputs: Outputs) -> Path | None:
    """Return the temporary path to write a table to, or None for standard output.

    A replaced GeoPackage's journal files are removed too, since they would damage the new one.
    """
    if location.kind == "stream":
        return None
    file, endings = location.file, ("-wal", "-shm", "-journal") * (location.suffix == ".gpkg")
    journals = [file.sibling(file.file_name + ending) for ending in endings]
    return outputs.stage(location.name, stale=lambda: journals)


def write(table: Columns | np.ndarray, location: Location, path: Path | None, layer: str) -> None:
    """Write the table to `path`, or print it if that is None. `layer` names a GeoPackage layer."""
    columns = table if isinstance(table, dict) else {n: table[n] for n in table.dtype.names or ()}
    if (kind := kind_of(location)) == "gpkg":
        pieces = _geopackage(columns, layer)
    else:
        texts = (_geojson if kind == "geojson" else _csv)(columns)
        pieces = (printable(text).encode() for text in texts)
    if path is None:
        sys.stdout.buffer.writelines(pieces)
        return
    with failing_to("write", location.name), open(path, "wb") as file:
        file.writelines(pieces)


def _parts(columns: Columns) -> Iterator[list[np.ndarray]]:
    for start in range(0, len(next(iter(columns.values()))), _ROWS_AT_ONCE):
        yield [column[start : start + _ROWS_AT_ONCE] for column in columns.values()]


def _is_text(column: np.ndarray) -> bool:
    """Return whether a column holds text. An object column is judged by its first cell."""
    return column.dtype.kind == "U" or any(isinstance(cell, str) for cell in np.asarray(column)[:1])


def _texts(column: np.ndarray) -> list[str]:
    """Format a column's numbers or dates with the fewest digits that read back exactly."""
    cells = np.asarray(column)
    is_short = cells.dtype.kind in "iub" or cells.dtype == float
    texts = list(map(repr, cells.tolist()) if is_short else map(str, cells))
    for at in np.flatnonzero(np.ma.getmaskarray(column) | (cells != cells)).tolist():
        texts[at] = ""
    return texts


def _csv(columns: Columns) -> Iterator[str]:
    yield ",".join(_csv_texts(list(columns))) + "\n"
    for part in _parts(columns):
        cells = (
            _csv_texts(np.ma.filled(c, "").tolist()) if _is_text(c) else _texts(c) for c in part
        )
        yield "\n".join(map(",".join, zip(*cells, strict=True))) + "\n"


def _csv_texts(texts: list[str]) -> list[str]:
    """Quote CSV cells that need it, and prefix an apostrophe to any that looks like a formula."""
    if not _SPECIAL.search("\0" + "\0".join(texts)):
        return texts
    # `writerow` returns the result of `write`, which here is the line without its CR LF ending.
    # With any other ending, the csv module would not quote a cell that holds a lone CR.
    quoted = csv.writer(SimpleNamespace(write=lambda line: line[:-2])).writerow
    return [text and quoted(["'" * text.startswith(_FORMULA_STARTS) + text]) for text in texts]


def _geojson(columns: Columns) -> Iterator[str]:
    yield '{"type": "FeatureCollection", "features": [\n'
    for number, part in enumerate(_parts(columns)):
        rows = zip(*map(_json_cells, part), strict=True)
        features = (_feature(dict(zip(columns, row, strict=True))) for row in rows)
        yield ",\n" * (number > 0) + ",\n".join(features)
    yield "\n]}\n"


def _feature(properties: dict[str, Any]) -> str:
    position = [properties["lon"], properties["lat"]]
    point = None if None in position else {"type": "Point", "coordinates": position}
    return json.dumps({"type": "Feature", "geometry": point, "properties": properties})


def _json_cells(column: np.ndarray) -> list[Any]:
    """Convert a column, with the same digits as in CSV. Infinity and empty cells become null."""
    if _is_text(column) or column.dtype.kind == "M":
        texts = column.tolist() if _is_text(column) else _texts(column)
        return [printable(text) if text else None for text in texts]
    if column.dtype.kind in "biu":
        return column.tolist()
    numbers = (int(t) if t.lstrip("-").isdigit() else float(t or "nan") for t in _texts(column))
    return [number if math.isfinite(number) else None for number in numbers]


def _geopackage(columns: Columns, layer: str) -> Iterator[bytes]:
    def unused(name: str) -> str:
        return unused(f"{name}_") if name in map(str.lower, columns) else name

    lon, lat = (np.ma.filled(columns[name], np.nan) for name in ("lon", "lat"))
    file = io.BytesIO()
    with library_call():
        import pyogrio.raw
        import shapely

        pyogrio.raw.write(
            file,
            shapely.to_wkb(np.where(np.isnan(lon + lat), np.array(None), shapely.points(lon, lat))),
            list(map(_field, columns.values())),
            list(columns),
            field_mask=list(map(np.ma.getmaskarray, columns.values())),
            layer=layer,
            driver="GPKG",
            geometry_type="Point",
            crs="EPSG:4326",
            dataset_options={"VERSION": "1.2"},  # Older QGIS warns about any later version.
            layer_options={"FID": unused("fid"), "GEOMETRY_NAME": unused("geom")},
        )
    yield file.getvalue()


def _field(column: np.ndarray) -> np.ndarray:
    """Give a column one of GeoPackage's types."""
    cells = np.asarray(column)
    if _is_text(column):
        return np.array(list(map(printable, cells.tolist())), object)
    if cells.dtype.kind == "u" and cells.max(initial=0) < 2**63:
        return cells.astype(np.int64)
    return cells if cells.dtype.kind in "biM" or cells.dtype == np.float32 else cells.astype(float)
