"""Write a structured array of points as CSV or GeoJSON."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..storage.location import STANDARD_STREAM, Location, printable

_KINDS = {"csv": (STANDARD_STREAM, ".csv", ".txt"), "geojson": (".geojson", ".json")}
_ROWS_AT_ONCE = 1 << 14
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def kind_of(location: Location) -> str:
    """Return "csv" or "geojson", according to the extension."""
    return list(_KINDS)[location.choose("OUTPUT", list(_KINDS.values()))]


def encoded(points: np.ndarray, kind: str) -> Iterator[bytes]:
    """Yield the file's bytes in pieces."""
    names = points.dtype.names or ()
    parts = (points[at : at + _ROWS_AT_ONCE] for at in range(0, len(points), _ROWS_AT_ONCE))
    texts = (_geojson if kind == "geojson" else _csv)(names, parts)
    return (printable(text).encode() for text in texts)


def _csv(names: tuple[str, ...], parts: Iterator[np.ndarray]) -> Iterator[str]:
    yield ",".join(names) + "\n"
    for part in parts:
        rows = zip(*(_csv_cells(part[name]) for name in names), strict=True)
        yield "".join(",".join(row) + "\n" for row in rows)


def _csv_cells(column: np.ndarray) -> list[str]:
    """Format a column. NaN becomes an empty cell."""
    if column.dtype.kind == "U":
        return list(map(_csv_text, column.tolist()))
    return ["" if text == "nan" else text for text in map(str, column)]


def _csv_text(text: str) -> str:
    """Quote a text cell, and put an apostrophe before what a spreadsheet would run as a formula.

    The `csv` module is less safe here: on Python 3.11.7, for one, it leaves a lone CR unquoted, so
    a file name could start a new row.
    """
    text = "'" * text.startswith(_FORMULA_STARTS) + text
    return '"{}"'.format(text.replace('"', '""')) if set(text) & set(',"\r\n') else text


def _geojson(names: tuple[str, ...], parts: Iterator[np.ndarray]) -> Iterator[str]:
    yield '{"type": "FeatureCollection", "features": [\n'
    for number, part in enumerate(parts):
        rows = zip(*(_json_cells(part[name]) for name in names), strict=True)
        features = (_feature(dict(zip(names, row, strict=True))) for row in rows)
        yield ",\n" * (number > 0) + ",\n".join(features)
    yield "\n]}\n"


def _feature(properties: dict[str, Any]) -> str:
    position = [properties["lon"], properties["lat"]]
    point = None if None in position else {"type": "Point", "coordinates": position}
    return json.dumps({"type": "Feature", "geometry": point, "properties": properties})


def _json_cells(column: np.ndarray) -> list[Any]:
    """Convert a column, with the same digits as in CSV. Infinity and NaN become null."""
    if column.dtype.kind == "U":
        return [printable(text) or None for text in column.tolist()]
    numbers = (int(cell) if isinstance(cell, np.integer) else float(str(cell)) for cell in column)
    return [number if math.isfinite(number) else None for number in numbers]
